"""A file or a pipe of events, in any format, read in bounded memory."""

import contextlib
import io
import itertools
import os
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING

from stream_perc.decode.settings import EventSettings
from stream_perc.files import formats
from stream_perc.files.chunk import Chunk
from stream_perc.files.column_roles import ColumnRoles
from stream_perc.files.csv_blocks import CsvReader
from stream_perc.files.json_document import read_document
from stream_perc.files.libsvm import read_libsvm
from stream_perc.files.lines import read_json_lines
from stream_perc.files.settings import FileSettings
from stream_perc.files.stream import BLOCK, CountingReader, decompressed, newlines, utf8

if TYPE_CHECKING:
    from stream_perc.files.parquet import ParquetReader


class EventFile:
    """Entering it reads enough to know the format and a table's columns. `-` is standard input.

    `chunks` may be called once, or any number of times with `reread`, for which a pipe is first copied to
    a temporary file.
    """

    def __init__(
        self, path: Path, settings: FileSettings, events: EventSettings, reread: bool = False
    ) -> None:
        self.events = events
        """The fields as this file's events name them: a column's number has become its name."""
        self.columns: ColumnRoles | None = None
        self.warnings: list[str] = []
        self._path, self._settings, self._reread = path, settings, reread
        self._open = contextlib.ExitStack()
        self._parquet: ParquetReader | None = None
        self._peeked_text: Iterator[bytes] | None = None

    def __enter__(self) -> "EventFile":
        with self._open as opening:
            self._file = opening.enter_context(
                io.FileIO(0, closefd=False) if str(self._path) == "-" else io.FileIO(self._path)
            )
            if self._reread and not self._file.seekable():
                spool = opening.enter_context(_spooled(iter(lambda: self._file.read(BLOCK), b"")))
                self._file = io.FileIO(spool.fileno(), closefd=False)
            self._origin = self._file.tell() if self._file.seekable() else None
            self._detect()
            self._open = opening.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def _detect(self) -> None:
        start, pieces = _peeked(self._bytes(), bool)
        if (self._settings.format or ("parquet" if start.startswith(formats.PARQUET) else None)) == "parquet":
            self._open_parquet(pieces)
            return
        formats.refuse_unsupported(start)
        head, self._peeked_text = _peeked(self._text(pieces), formats.enough_to_detect)
        self._read = self._reader(self._settings.format or formats.text_format(head, self._path), head)

    def _open_parquet(self, pieces: Iterator[bytes]) -> None:
        from stream_perc.files.parquet import ParquetReader

        # Parquet is read from its end, so a pipe or a compressed file has to be copied first.
        direct = self._origin == 0 and os.pread(self._file.fileno(), 4, 0) == formats.PARQUET
        self._parquet = ParquetReader(
            self._file if direct else self._open.enter_context(_spooled(pieces)), self.events
        )
        self.columns, self.events = self._parquet.columns, self._parquet.columns.events

    def _reader(self, format: str, head: bytes) -> Callable[[Iterable[bytes]], Iterator[Chunk]]:
        if format != "csv":
            return {"libsvm": read_libsvm, "json": read_document, "jsonl": read_json_lines}[format]
        table = CsvReader(head, self._settings, self.events)
        self.columns, self.events, self.warnings = table.columns, table.columns.events, table.warnings
        return table.read

    def _bytes(self) -> Iterator[bytes]:
        if self._origin is not None:
            self._file.seek(self._origin)
        self._counted = CountingReader(self._file)
        return decompressed(self._counted)

    def _text(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        return newlines(utf8(pieces, self._settings.encoding))

    def chunks(self) -> Iterator[Chunk]:
        if self._parquet:
            return self._parquet.chunks()
        pieces, self._peeked_text = self._peeked_text or self._text(self._bytes()), None
        return self._read(pieces)

    def progress(self) -> float | None:
        """The fraction of the file that has been read; None for a pipe."""
        if self._parquet:
            return self._parquet.progress
        status = os.fstat(self._file.fileno())
        size = status.st_size if stat.S_ISREG(status.st_mode) else 0
        return self._counted.position / size if size else None


def _peeked(pieces: Iterator[bytes], enough: Callable[[bytes], bool]) -> tuple[bytes, Iterator[bytes]]:
    """The start of the pieces, and all of them still to be read."""
    head = b""
    for piece in pieces:
        if enough(head := head + piece):
            break
    return head, itertools.chain([head], pieces)


@contextlib.contextmanager
def _spooled(pieces: Iterable[bytes]) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as spool:
        spool.writelines(pieces)
        spool.seek(0)
        yield spool

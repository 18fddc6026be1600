"""Files, folders, archives and workbooks as one sequence of members, each a stream of bytes or a sheet."""

import contextlib
import io
import os
import re
import stat
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from stream_perc.errors import UserError
from stream_perc.files import archives, listing, stream
from stream_perc.files.archives import Entry, Expansion
from stream_perc.files.csv_rows import CsvRow
from stream_perc.files.output import STDIO
from stream_perc.files.workbook import is_workbook, sheets_of

_MAGIC_BYTES = 265
"""A tar's mark ends here."""


@dataclass(frozen=True)
class Location:
    name: str | None
    """For messages, which need none if a command has just one plain file."""
    path: str
    inner: str = ""
    """The path inside the command's argument, with a slash after it."""
    unrelated: bool = False
    """It has siblings, and their names do not say that they are parts of one whole."""
    start: float = 0.0
    share: float = 1.0
    """With `start`, its stretch of the progress bar."""

    def entry(self, name: str, index: int, count: int) -> "Location":
        path, share = f"{self.path}/{listing.printable(name)}", self.share / count
        return Location(path, path, f"{self.inner}{name}/", self.unrelated, self.start + index * share, share)

    @contextlib.contextmanager
    def naming(self) -> Iterator[None]:
        """Name it in any message of the block."""
        try:
            yield
        except UserError as error:
            raise UserError(f"{self.name}: {error}" if self.name else str(error)) from None


@dataclass(frozen=True)
class Packed:
    """A stream of bytes, which may be read in pieces or else as a file."""

    pieces: Iterator[bytes]
    fraction: Callable[[], float | None]
    """How much has been read."""
    expansion: Expansion
    cleanup: contextlib.ExitStack
    layers: int = 0
    on_disk: io.FileIO | None = None
    """The same bytes, if they are a whole file."""
    head: bytes = b""

    def seekable(self) -> IO[bytes]:
        if self.on_disk:
            size = os.fstat(self.on_disk.fileno()).st_size
            self.expansion.packed = lambda: size
            self.on_disk.seek(0)
            return self.on_disk
        # Deeper layers have been counted already.
        pieces = self.expansion.counted(self.pieces) if self.layers == 1 else self.pieces
        return self.cleanup.enter_context(stream.spooled(pieces))


Member = tuple[Location, Packed | Iterator[CsvRow]]


class Members:
    """A member can be read until the next is asked for. Nothing is written to disk under its name.

    With `reread`, pipes are copied to temporary files that last as long as `cleanup`.
    """

    def __init__(
        self, paths: Sequence[Path], patterns: Sequence[str], reread: bool, cleanup: contextlib.ExitStack
    ) -> None:
        self.warnings: list[str] = []
        self._paths, self._patterns = paths, patterns
        self._names: dict[str, None] = {}
        """What the patterns could have matched."""
        self._streams: dict[Path, tuple[io.FileIO, int | None]] = {}
        """Those that cannot be opened again, each with its starting position."""
        for path in paths:
            if path == STDIO or stat.S_IFMT(path.stat().st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
                if path in self._streams:
                    raise UserError(f"{path} can be given only once")
                file = cleanup.enter_context(
                    io.FileIO(0, closefd=False) if path == STDIO else io.FileIO(path)
                )
                if reread and not file.seekable():
                    spool = cleanup.enter_context(stream.spooled(stream.pieces_of(file.read)))
                    file = io.FileIO(spool.fileno(), closefd=False)
                self._streams[path] = file, file.tell() if file.seekable() else None

    def __iter__(self) -> Generator[Member, None, None]:
        count, found = len(self._paths), False
        for i, path in enumerate(self._paths):
            name = "standard input" if path == STDIO else listing.printable(str(path))
            at = Location(name if count > 1 else None, name, start=i / count, share=1 / count)
            for member in self._folder(at, path) if path != STDIO and path.is_dir() else self._file(at, path):
                found = True
                yield member
        if not found:
            raise UserError(f"--member matches none of: {listing.some_of(list(self._names))}")

    def _folder(self, at: Location, folder: Path) -> Iterator[Member]:
        for name, inside in self._chosen(at, listing.in_order(listing.files_under(folder))):
            yield from self._file(inside, folder / name)

    def _file(self, at: Location, path: Path) -> Iterator[Member]:
        with contextlib.ExitStack() as cleanup:
            file, origin = self._streams.get(path) or (cleanup.enter_context(io.FileIO(path)), 0)
            if origin is not None:
                file.seek(origin)
            counted = stream.CountingReader(file)
            pieces = stream.pieces_of(io.BufferedReader(counted).read1)
            expansion, whole = Expansion(lambda: counted.position), file if origin == 0 else None
            yield from self._unpacked(at, Packed(pieces, counted.fraction, expansion, cleanup, 0, whole))

    def _unpacked(self, at: Location, packed: Packed) -> Iterator[Member]:
        with at.naming():
            packed = _decompressed(packed)
            is_zip = re.match(archives.ZIP, packed.head)
            if is_archive := is_zip or re.match(archives.TAR, packed.head):
                file = packed.seekable()
                entries = (archives.zip_entries if is_zip else archives.tar_entries)(file, packed.expansion)
        if not is_archive:
            yield at, packed
        elif is_zip and is_workbook(entries):
            with at.naming():
                packed.expansion.add(sum(entry.size for entry in entries.values()))
                sheets = packed.cleanup.enter_context(sheets_of(file, entries))
            yield from ((inside, sheets[name]) for name, inside in self._chosen(at, list(sheets)))
        else:
            yield from self._archive(at, packed, entries, compressed=bool(is_zip))

    def _archive(
        self, at: Location, packed: Packed, entries: dict[str, Entry], compressed: bool
    ) -> Iterator[Member]:
        chosen = self._chosen(at, listing.in_order(entries))
        with at.naming():
            packed.expansion.add(sum(entries[name].size for name, _ in chosen) if compressed else 0)
        for name, inside in chosen:
            with contextlib.ExitStack() as cleanup:
                with inside.naming():
                    file = cleanup.enter_context(entries[name].open())
                tally = stream.Tally(stream.pieces_of(file.read), entries[name].size)
                entry = Packed(tally.pieces, tally.fraction, packed.expansion, cleanup, packed.layers + 1)
                yield from self._unpacked(inside, entry)

    def _chosen(self, at: Location, names: list[str]) -> list[tuple[str, Location]]:
        with replace(at, name=at.path).naming():
            chosen, left_out = listing.choose(names, self._patterns, at.inner)
            if not chosen and not (self._patterns and names):
                only = f", only {listing.some_of(names)}; name one with --member" if names else ""
                raise UserError(f"it holds no data{only}")
        if self._patterns:
            self._names |= dict.fromkeys(at.inner + name for name in names)
        if left_out:
            self.warnings.append(f"Left out of {at.path}: {listing.some_of(left_out)}. --member chooses.")
        if keys := listing.partition_keys(chosen):
            self.warnings.append(
                f"The values of {listing.some_of(keys)} in the folder names of {at.path} are not read."
            )
        if not listing.are_numbered(chosen):
            at = replace(at, unrelated=True)
            if not self._patterns:
                order = listing.some_of(chosen)
                self.warnings.append(f"{at.path} is read as one stream: {order}. --member chooses.")
        return [(name, at.entry(name, i, len(chosen))) for i, name in enumerate(chosen)]


def _decompressed(packed: Packed) -> Packed:
    """With its head. A file's own compression has no limit, since it streams and takes no room."""
    while True:
        archives.check_layers(packed.layers)
        head, pieces = stream.peeked(packed.pieces, lambda head: len(head) >= _MAGIC_BYTES or b"\n" in head)
        plain = stream.decompressed(head, pieces)
        if plain is None:
            return replace(packed, pieces=pieces, head=head)
        plain = packed.expansion.counted(plain) if packed.layers else plain
        packed = replace(packed, pieces=plain, layers=packed.layers + 1, on_disk=None)

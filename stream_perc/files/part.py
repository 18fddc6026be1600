"""One member of the input, with the reader that its content calls for."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import PurePath

from stream_perc.decode.settings import EventSettings
from stream_perc.files import formats
from stream_perc.files.arff import ArffReader
from stream_perc.files.chunk import Chunk
from stream_perc.files.column_roles import ColumnRoles
from stream_perc.files.csv_blocks import CsvReader
from stream_perc.files.csv_rows import CsvRow
from stream_perc.files.json_document import read_document
from stream_perc.files.libsvm import read_libsvm
from stream_perc.files.lines import read_json_lines
from stream_perc.files.members import Member, Packed
from stream_perc.files.settings import FileSettings
from stream_perc.files.sniffer import find_layout, layout_of_sheet
from stream_perc.files.stream import newlines, peeked, utf8


class Part:
    """Making it reads enough to know the format and a table's columns. Its rows are numbered from 1.

    `marks` keeps the last decimal mark for each delimiter, for a later table whose own rows do not tell.
    """

    chunks: Iterator[Chunk]

    def __init__(
        self, member: Member, settings: FileSettings, events: EventSettings, marks: dict[str, str | None]
    ) -> None:
        self.location, content = member
        self.columns: ColumnRoles | None = None
        self.warnings: list[str] = []
        self.blank, self._marks = False, marks
        self.fraction: Callable[[], float | None] = lambda: None
        """How much has been read, if that is known."""
        self._settings, self._events = settings, events
        with self.location.naming():
            if not isinstance(content, Packed):
                self.format = "xlsx"
                self._open_sheet(content)
            elif binary := formats.binary_format(content.head, settings.format):
                self.format = binary
                (self._open_parquet if binary == "parquet" else self._open_avro)(content)
            else:
                self._open_text(content)

    def _open_sheet(self, rows: Iterator[CsvRow]) -> None:
        head = list(itertools.islice(rows, formats.HEAD_LINES))
        layout = layout_of_sheet(head, self._settings, self._events.label)
        table = CsvReader(layout, self._settings, self._events)
        self.columns, self.warnings = table.columns, table.warnings
        self.chunks = table.read_sheet(itertools.chain(head, rows))

    def _open_parquet(self, content: Packed) -> None:
        from stream_perc.files.parquet import ParquetReader

        reader = ParquetReader(content.seekable(), self._events)
        self.columns, self.chunks, self.fraction = reader.columns, reader.chunks(), lambda: reader.progress

    def _open_avro(self, content: Packed) -> None:
        from stream_perc.files.avro import read_avro

        self.chunks, self.fraction = read_avro(content.pieces), content.fraction

    def _open_text(self, content: Packed) -> None:
        settings, events = self._settings, self._events
        head, pieces = peeked(newlines(utf8(content.pieces, settings.encoding)), formats.enough_to_detect)
        self.fraction = content.fraction
        self.blank = not head or (head.isspace() and not formats.enough_to_detect(head))
        name = PurePath(self.location.path)
        self.format = "jsonl" if self.blank else settings.format or formats.text_format(head, name)
        if self.format == "csv":
            layout = find_layout(head, settings, events.label)
            table = CsvReader(layout, settings, events, self._marks.get(layout.delimiter))
            self._marks[layout.delimiter] = table.decimal_mark
        elif self.format == "arff":
            table = ArffReader(head, settings, events)
        else:
            read = {"libsvm": read_libsvm, "json": read_document, "jsonl": read_json_lines}[self.format]
            self.chunks = read(pieces)
            return
        self.columns, self.warnings, self.chunks = table.columns, table.warnings, table.read(pieces)

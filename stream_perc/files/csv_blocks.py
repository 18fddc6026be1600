"""CSV, TSV and their kin.

A block of regular lines goes through pyarrow, or is just cut at its delimiters if it has no quotes. Any other
is read row by row.
"""

import bisect
import itertools
from collections.abc import Generator, Iterable, Iterator
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from stream_perc.core.arrays import Bytes, Flags, Longs, Spans
from stream_perc.core.swar import cuts
from stream_perc.decode.arrow_columns import unpack_strings
from stream_perc.decode.events import Rejection
from stream_perc.decode.rejections import MAX_BYTES
from stream_perc.decode.settings import EventSettings
from stream_perc.decode.tables import Grid, Table
from stream_perc.files import numerals
from stream_perc.files.chunk import Chunk
from stream_perc.files.column_roles import ColumnRoles
from stream_perc.files.csv_rows import CsvDialect, CsvRow, as_bytes, as_text
from stream_perc.files.lines import split
from stream_perc.files.settings import FileSettings
from stream_perc.files.sniffer import CsvLayout
from stream_perc.files.stream import blocks

if TYPE_CHECKING:
    import pyarrow as pa

_QUOTE, _FEED = b'"\n'
_MOST_CELLS = 1 << 18
"""In one run of rows read one by one, since even a short bad row takes a place in every column."""
_REPEATED_HEADER = Rejection("malformed", "the row repeats the header")

Cells: TypeAlias = "pa.RecordBatch | Grid"
_Run: TypeAlias = tuple[Cells, Longs, dict[int, Rejection]]
"""The cells, each row's line, and the rejections by row."""


class CsvReader:
    def __init__(
        self,
        layout: CsvLayout,
        settings: FileSettings,
        events: EventSettings,
        earlier_mark: str | None = None,
    ) -> None:
        self._layout = layout
        self._width = len(layout.header)
        self._dialect = CsvDialect(layout.delimiter, self._width)
        self.columns = ColumnRoles(layout.header, events)
        names, events = self.columns.names, self.columns.events
        verbatim = {events.label, *events.id, *events.copy, *events.ignore, *events.categorical}
        self._numeric = [i for i, name in enumerate(names) if name not in verbatim]
        self.decimal_mark = settings.decimal or numerals.decimal_mark(
            layout.sample, self._numeric, layout.delimiter, earlier_mark
        )
        self.warnings = numerals.unit_warnings(layout.sample, names, self._numeric)
        named = [number for number, cell in enumerate(layout.header, 1) if cell.strip()]
        self._least_cells = max(named, default=self._width)

    def read(self, pieces: Iterable[bytes]) -> Iterator[Chunk]:
        return _numbered(self._runs(_skip_lines(blocks(pieces), self._layout.skipped)))

    def read_sheet(self, rows: Iterable[CsvRow]) -> Iterator[Chunk]:
        body = (row.padded(self._width) for row in rows if row.line >= self._layout.skipped and not row.blank)
        if self.decimal_mark == "comma":
            body = (self._with_decimal_commas(row) for row in body)
        runs = iter(lambda: list(itertools.islice(body, 1 + _MOST_CELLS // self._width)), [])
        return _numbered(self._run(some, 1) for some in runs)

    def _with_decimal_commas(self, row: CsvRow) -> CsvRow:
        if isinstance(row.cells, Rejection):
            return row
        return row._replace(cells=numerals.with_decimal_commas(row.cells, self._numeric))

    def _runs(self, blocks: Iterable[bytearray]) -> Iterator[_Run]:
        line, partial = self._layout.skipped + 1, b""
        for block in blocks:
            block[:0] = partial
            lines = split(block)
            if (cells := self._regular(block, lines)) is not None:
                partial = b""
                yield cells, np.arange(line, line + lines.size), {}
            else:
                partial = yield from self._row_by_row(block, line, ended=False)
            line += lines.size - partial.count(b"\n")
        yield from self._row_by_row(partial, line, ended=True)

    def _batch(self, arrays: "list[pa.Array]") -> "pa.RecordBatch":
        import pyarrow as pa

        for i in self._numeric[: bisect.bisect_left(self._numeric, len(arrays))]:
            arrays[i] = numerals.standardised(arrays[i], self.decimal_mark)
        return pa.RecordBatch.from_arrays(arrays, self.columns.names[: len(arrays)])

    def _regular(self, block: bytearray, lines: Spans) -> "Cells | None":
        """The cells, if each of the block's lines is one whole row, with no stray quote."""
        delimiter = self._layout.delimiter
        if delimiter == " " or lines.length.max() > MAX_BYTES:
            return None
        if (
            b'"' not in block
            and block.isascii()
            and numerals.are_standard(block, delimiter, self.decimal_mark)
        ):
            return self._cut(lines)
        return self._parsed(block, lines) if _quotes_enclose_cells(block, lines, ord(delimiter)) else None

    def _cut(self, lines: Spans) -> Grid | None:
        text, width = lines.data, self._width
        edges = cuts((text == ord(self._layout.delimiter)) | (text == _FEED))
        if not np.array_equal(edges[width::width], lines.start + lines.length):
            return None
        columns = ((text, edges[j:-1:width] + 1, edges[j + 1 :: width]) for j in range(width))
        return (
            None if self._has_blank_or_header(columns, lines.size) else Grid(self.columns.names, text, edges)
        )

    def _parsed(self, block: bytearray, lines: Spans) -> "pa.RecordBatch | None":
        import pyarrow as pa
        import pyarrow.csv

        names = list(map(str, range(self._width)))
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(pa.py_buffer(block)),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=names),
                pyarrow.csv.ParseOptions(delimiter=self._layout.delimiter),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), check_utf8=not block.isascii()
                ),
            )
        except pa.ArrowInvalid:
            return None
        if table.num_rows != lines.size:
            return None
        (batch,) = table.to_batches()
        return (
            None
            if self._has_blank_or_header(map(_bounded, batch.columns), lines.size)
            else self._batch(batch.columns)
        )

    def _has_blank_or_header(self, columns: Iterable[tuple[Bytes, Longs, Longs]], size: int) -> bool:
        """Whether some row may be blank or repeat the header. Each column rules more rows out."""
        blank = header = np.arange(size)
        for (data, starts, ends), name in zip(columns, self._layout.header, strict=True):
            blank = blank[_may_be(b"", data, starts[blank], ends[blank])]
            header = header[_may_be(name.strip().encode(), data, starts[header], ends[header])]
            if not len(blank) + len(header):
                return False
        return True

    def _row_by_row(self, block: bytes | bytearray, line: int, ended: bool) -> Generator[_Run, None, bytes]:
        """Returns the start of a row that a later block will finish."""
        text, done = as_text(block), 0
        rows = self._dialect.rows(text, ended)
        while some := list(itertools.islice(rows, 1 + _MOST_CELLS // self._width)):
            done = some[-1].end
            if filled := [row for row in some if not row.blank]:
                yield self._run(filled, line)
        return as_bytes(text[done:])

    def _run(self, rows: list[CsvRow], line: int) -> _Run:
        """It has only the columns that some row reaches, so that short rows cost little under any header."""
        fitted = [
            row.cells if isinstance(row.cells, Rejection) else self._fit_to_header(row.cells) for row in rows
        ]
        rejections = {i: row for i, row in enumerate(fitted) if isinstance(row, Rejection)}
        filled = ([""] if isinstance(row, Rejection) else row for row in fitted)
        columns = itertools.zip_longest(*filled, fillvalue="")
        return (
            self._batch(list(map(_strings, columns))),
            np.array([line + row.line for row in rows]),
            rejections,
        )

    def _fit_to_header(self, cells: list[str]) -> list[str] | Rejection:
        """Empty cells at the end of a row or of the header come of stray delimiters."""
        if cells == self._layout.header:
            return _REPEATED_HEADER
        if len(cells) < self._least_cells or "".join(cells[self._width :]).strip():
            return Rejection("malformed", f"expected {self._width} cells, but found {len(cells)}")
        return cells[: self._width]


def _numbered(runs: Iterable[_Run]) -> Iterator[Chunk]:
    first = 1
    for cells, lines, rejections in runs:
        yield Chunk(Table(cells, np.arange(first, first + len(lines)), rejections), lines)
        first += len(lines)


def _skip_lines(blocks: Iterable[bytearray], lines: int) -> Iterator[bytearray]:
    for block in blocks:
        while lines and block:
            del block[: block.index(b"\n") + 1]
            lines -= 1
        if block:
            yield block


def _quotes_enclose_cells(block: bytearray, lines: Spans, delimiter: int) -> bool:
    """Whether each quote opens a cell, closes one or is doubled, so that any reader takes them alike."""
    if b'"' not in block:
        return True
    text = lines.data
    quotes = cuts(text == _QUOTE)[1:]
    # A block ends with a line feed, which so stands before its first byte too.
    outside = np.concatenate([text[quotes[::2] - 1], text[quotes[1::2] + 1]])
    sound = (outside == delimiter) | (outside == _FEED) | (outside == _QUOTE)
    return len(quotes) % 2 == 0 and bool(sound.all())


def _bounded(column: "pa.Array") -> tuple[Bytes, Longs, Longs]:
    """A column's text, and where each cell starts and ends."""
    data, bounds = unpack_strings(column)
    return data if len(data) else np.zeros(1, np.uint8), bounds[:-1], bounds[1:]


def _may_be(text: bytes, data: Bytes, starts: Longs, ends: Longs) -> Flags:
    """The cells that could be `text` with spaces around it, going by their last byte."""
    last = np.where(ends > starts, data[ends - 1], 0)
    return (last <= ord(" ")) | (last == text[-1] if text else False)


def _strings(cells: Iterable[str]) -> "pa.Array":
    """`pa.array` would do, but for importing pandas to look for its types."""
    import pyarrow as pa

    encoded = [cell.encode() for cell in cells]
    bounds = np.fromiter(itertools.accumulate(map(len, encoded), initial=0), np.int32)
    return pa.StringArray.from_buffers(len(encoded), pa.py_buffer(bounds), pa.py_buffer(b"".join(encoded)))

"""What the first lines of a delimited table tell: its delimiter, and where its header and its rows are."""

import itertools
import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from stream_perc.decode.events import Rejection
from stream_perc.errors import UserError
from stream_perc.files.column_roles import folded
from stream_perc.files.csv_rows import CsvDialect, CsvRow, as_text
from stream_perc.files.formats import HEAD_LINES
from stream_perc.files.numerals import NUMBER
from stream_perc.files.settings import FileSettings

_TITLE_ROWS = 30
_SAMPLED_CELLS, _LEAST_SAMPLED_ROWS = 20_000, 3
_SNIFFED_LINES, _SNIFFED_BYTES = 40, 1 << 17
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\n', re.IGNORECASE)


class CsvLayout(NamedTuple):
    delimiter: str
    header: list[str]
    """Empty cells where the table has none."""
    skipped: int
    """The lines before the first row."""
    sample: list[tuple[int, list[str]]]
    """The first whole rows, each with its line from 1."""


def find_layout(head: bytes, settings: FileSettings, label: str) -> CsvLayout:
    lines = as_text(head).split("\n", HEAD_LINES)[:HEAD_LINES]
    text = "\n".join(lines) + "\n"
    hint = _EXCEL_HINT.match(text)
    delimiter = settings.delimiter or (hint[1] if hint and hint[1].isascii() else _sniff(lines))
    width = _commonest_width(CsvDialect(delimiter, None), text)
    rows = list(CsvDialect(delimiter, width).rows(text))[bool(hint) :]
    return _layout(rows, width, delimiter, settings, label, lambda end: text.count("\n", 0, end))


def layout_of_sheet(rows: list[CsvRow], settings: FileSettings, label: str) -> CsvLayout:
    """A sheet's rows end at their last filled cell, and a row's `end` is its line from 1."""
    width = max((len(row.cells) for row in rows if isinstance(row.cells, list)), default=1)
    return _layout([row.padded(width) for row in rows], width, "\t", settings, label, int)


def _layout(
    rows: list[CsvRow],
    width: int,
    delimiter: str,
    settings: FileSettings,
    label: str,
    lines_to: Callable[[int], int],
) -> CsvLayout:
    top = _top_row(rows, width, label if settings.header else None)
    if isinstance(top.cells, Rejection):
        raise UserError(f"the file cannot be read as a table, at line {top.line + 1}: {top.cells.message}")
    header = top.cells if settings.header else [""] * len(top.cells)
    skipped = lines_to(top.end) if settings.header else top.line
    sample = [
        (row.line + 1, row.cells)
        for row in rows
        if row.line >= skipped and isinstance(row.cells, list) and len(row.cells) == len(header)
    ]
    del sample[max(_LEAST_SAMPLED_ROWS, _SAMPLED_CELLS // len(header)) :]
    if settings.header and not _names(header, label) and _is_data(header, [cells for _, cells in sample]):
        raise UserError(
            f"line {top.line + 1} looks like data, not a header: give --no-header and the --label column's"
            f" number, from 1 to {len(header)}; or, if it is a header, give --label by name"
        )
    return CsvLayout(delimiter, header, skipped, sample)


def _sniff(lines: list[str]) -> str:
    """With none of the usual delimiters, the cells are taken to be separated by spaces."""
    sample = "\n".join(lines[:_SNIFFED_LINES])[:_SNIFFED_BYTES]
    present = [delimiter for delimiter in ",;\t|" if delimiter in sample] or [" "]
    if len(present) == 1:
        return present[0]
    import clevercsv

    sample = sample.replace("\0", "").encode(errors="replace").decode()
    dialect = clevercsv.Detector().detect(sample, delimiters=present, method="consistency")
    if dialect is None or not dialect.delimiter:
        raise UserError("cannot tell what separates the table's cells; name the --delimiter")
    return str(dialect.delimiter)


def _commonest_width(dialect: CsvDialect, text: str) -> int:
    widths = Counter(
        len(row.cells) for row in dialect.rows(text) if isinstance(row.cells, list) and not row.blank
    )
    return max(widths, key=lambda width: (widths[width] * (width > 1), width), default=1)


def _top_row(rows: list[CsvRow], width: int, label: str | None) -> CsvRow:
    """The row that names the label; else the first that is as wide as the table and is not a padded title."""
    candidates = [(row, row.cells) for row in rows[:_TITLE_ROWS] if isinstance(row.cells, list)]
    for row, cells in candidates:
        if label and _names(cells, label) and len(cells) >= max(width - 1, min(width, 2)):
            return row
    for row in rows[:_TITLE_ROWS]:
        if isinstance(row.cells, Rejection):
            if label:
                return row
        elif len(row.cells) == width and sum(bool(cell.strip()) for cell in row.cells) > (width > 2):
            return row
    raise UserError(f"no table starts in the first {_TITLE_ROWS} lines; name the --format or the --delimiter")


def _names(cells: list[str], label: str) -> bool:
    return not label.isdecimal() and folded(label) in map(folded, cells)


def _is_data(header: list[str], rows: list[list[str]]) -> bool:
    """Names do not recur in their own columns; and if they are numbers, such as years, then they rise."""
    numbers = [float(cell.replace("−", "-")) for cell in map(str.strip, header) if NUMBER.fullmatch(cell)]
    if len(numbers) > 2 and all(a < b for a, b in itertools.pairwise(numbers)):
        return False
    others = (row for row in rows if row != header)
    return bool(numbers) or any(
        name.strip() and name == cell for row in others for name, cell in zip(header, row, strict=True)
    )

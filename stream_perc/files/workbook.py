"""Excel workbooks. A sheet's cells are written as text, and then read as those of a CSV file are."""

import contextlib
import datetime
import itertools
import warnings
from collections.abc import Callable, Collection, Iterator
from functools import cache, partial
from typing import IO, Any

from stream_perc.decode.events import Rejection
from stream_perc.decode.parts import is_caused_by_record
from stream_perc.errors import UserError
from stream_perc.files.csv_rows import CsvRow
from stream_perc.files.numerals import StoredNumber

_MAX_ROWS = 1 << 20
"""Excel's own limit."""

# These are about styles and extensions that it would lose in saving.
warnings.filterwarnings("ignore", module="openpyxl")


def is_workbook(entries: Collection[str]) -> bool:
    """Whether a zip is an office document of some kind."""
    return "[Content_Types].xml" in entries or ("mimetype" in entries and "content.xml" in entries)


@contextlib.contextmanager
def sheets_of(file: IO[bytes], entries: Collection[str]) -> Iterator[dict[str, Iterator[CsvRow]]]:
    """The rows of each visible sheet that has any."""
    if not any(name.startswith("xl/workbook") and name.endswith(".xml") for name in entries):
        raise UserError("the file is an office document, but not an xlsx workbook; save it as xlsx or CSV")
    import openpyxl

    load = partial(openpyxl.load_workbook, file, read_only=True, keep_links=False)
    with _readable():
        book, formulas = load(data_only=True), cache(load)
    with contextlib.closing(book):
        visible = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
        rows = {sheet.title: _rows(sheet, formulas) for sheet in visible}
        first = {title: next(rest, None) for title, rest in rows.items()}
        yield {title: itertools.chain([row], rows[title]) for title, row in first.items() if row}


def _numbered(sheet: Any) -> Iterator[tuple[int, Any]]:
    sheet.reset_dimensions()  # many writers state them wrongly
    return enumerate(sheet.iter_rows(max_row=_MAX_ROWS))


def _rows(sheet: Any, formulas: Callable[[], Any]) -> Iterator[CsvRow]:
    """A formula that was never calculated looks like an empty cell, so those are looked up in `formulas`."""
    from openpyxl.cell.read_only import EMPTY_CELL

    written = None
    with _readable():
        for line, row in _numbered(sheet):
            cells = list(map(_text, row))
            empty = [c for c in row if c.value is None and c is not EMPTY_CELL and c.data_type == "n"]
            if empty:
                written = written or _numbered(formulas()[sheet.title])
                same = next(other for number, other in written if number == line)
                empty = [cell for cell in empty if same[cell.column - 1].data_type == "f"]
            while cells and not cells[-1]:
                cells.pop()
            if empty:
                cause = f"the formula in {empty[0].coordinate} has no saved value"
                yield CsvRow(
                    Rejection("malformed", f"{cause}; save the file in a spreadsheet"), line, line + 1
                )
            elif cells:
                yield CsvRow(cells, line, line + 1)


def _text(cell: Any) -> str:
    value = cell.value
    if value is None or cell.data_type == "e":
        return ""
    if cell.data_type == "b":
        return "true" if value else "false"
    if cell.data_type != "d":
        return StoredNumber(value) if cell.data_type == "n" else str(value)
    if isinstance(value, datetime.timedelta):
        return str(value.total_seconds())
    is_day = isinstance(value, datetime.datetime) and value.time() == datetime.time()
    return str((value.date() if is_day and "h" not in cell.number_format.lower() else value).isoformat())


@contextlib.contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # openpyxl raises errors of many unrelated types
        if not isinstance(error, OSError) and not is_caused_by_record(error):
            raise
        cause = str(error).partition("\n")[0]
        raise UserError(f"the workbook is damaged: {cause}") from None

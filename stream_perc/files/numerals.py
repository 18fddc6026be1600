"""Numbers as spreadsheets write them: with a decimal comma, or with their thousands grouped."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from stream_perc.decode.normalization import normalized
from stream_perc.errors import UserError

if TYPE_CHECKING:
    import pyarrow as pa

NUMBER = re.compile(r"[-−+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")

_GAPS = "\u00a0\u202f'’"
_MARKED = (
    "^ *[-−+]?(?:[1-9][0-9]?[0-9]?(?:[{groups}][0-9][0-9][0-9])+(?:[{mark}][0-9]+)?|[0-9]*[{mark}][0-9]+)"
    "(?:[eE][-+]?[0-9]+)? *$"
)
_PATTERNS = {
    "point": _MARKED.format(mark=".", groups="," + _GAPS),
    "comma": _MARKED.format(mark=",", groups="." + _GAPS),
}
"""The numbers that have a mark of some kind in them, by their decimal mark. `1,234` is in both."""
_ASCII_SIGNS = b",'"
_SIGNS = re.compile(f",|{'|'.join(_GAPS)}".encode())
_WITH_UNIT = re.compile(r"[-−–(]?[$€£¥]? ?[0-9][0-9., ]*(?:[-)%]| ?[$€£¥]| [^\W\d]{1,4})?")

SampleRows = Sequence[tuple[int, Sequence[str]]]
"""Rows, each with its line."""


class StoredNumber(str):
    """The text of a sheet's cell that holds a number. It has a decimal point, whatever was typed."""


def decimal_mark(
    sample: SampleRows, columns: Iterable[int], delimiter: str, earlier: str | None = None
) -> str | None:
    """The mark that most of these columns' unambiguous cells use; else that of an `earlier` part, if any."""
    votes: Counter[str] = Counter()
    ambiguous = None
    point, comma = (re.compile(_PATTERNS[name]).match for name in ("point", "comma"))
    for column in columns:
        for line, cells in sample:
            cell = cells[column]
            if isinstance(cell, StoredNumber):
                continue
            if point(cell) and comma(cell):
                ambiguous = ambiguous or ("," in cell and (line, cell))
            elif point(cell) or comma(cell):
                votes["point" if point(cell) else "comma"] += 1
    if votes:
        return max(("point", "comma"), key=votes.__getitem__)
    if earlier:
        return earlier
    if ambiguous and delimiter != ",":
        line, cell = ambiguous
        raise UserError(
            f"{cell!r} on line {line} can be read two ways; give --decimal comma or --decimal point"
        )
    return "point" if delimiter == "," else None


def with_decimal_commas(cells: list[str], columns: Iterable[int]) -> list[str]:
    """A sheet's row, with the stored numbers of these columns written as the typed ones are."""
    cells = cells.copy()
    for i in columns:
        if isinstance(cells[i], StoredNumber):
            cells[i] = cells[i].replace(".", ",")
    return cells


def are_standard(rows: bytearray, delimiter: str, mark: str | None) -> bool:
    """Whether `standardised` would surely change no cell of these rows, which are unquoted ASCII."""
    return mark != "comma" and not any(sign in rows for sign in _ASCII_SIGNS if sign != ord(delimiter))


def standardised(cells: "pa.Array", mark: str | None) -> "pa.Array":
    """The cells, with their numbers written as JSON has them.

    With no mark known, a comma is taken for it only in a cell that can be read no other way.
    """
    data = cells.buffers()[2]
    if data is None or not (mark == "comma" or _has_sign(data.to_pybytes())):
        return cells
    import pyarrow.compute as pc

    marked = pc.match_substring_regex(cells, _PATTERNS[mark or "comma"])
    if mark is None:
        marked = pc.and_not(marked, pc.match_substring_regex(cells, _PATTERNS["point"]))
    if not marked.true_count:
        return cells
    bare = pc.replace_substring_regex(cells, f"[{',' if mark == 'point' else '.'}{_GAPS}]", "")
    return pc.if_else(marked, pc.replace_substring(bare, ",", "."), cells)


def _has_sign(data: bytes) -> bool:
    return any(sign in data for sign in _ASCII_SIGNS) or (not data.isascii() and bool(_SIGNS.search(data)))


def unit_warnings(sample: SampleRows, names: Sequence[str], columns: Iterable[int]) -> list[str]:
    """A warning for each column of numbers in which some have a unit, a currency or an unusual sign."""
    warnings = []
    plain = re.compile("|".join([NUMBER.pattern, *_PATTERNS.values()])).fullmatch
    for column in columns:
        filled = [(line, cell) for line, cells in sample if (cell := cells[column].strip())]
        odd = [(line, cell) for line, cell in filled if not plain(cell)]
        with_unit = [(line, cell) for line, cell in odd if _has_unit(cell)]
        if with_unit and 10 * (len(odd) - len(with_unit)) <= len(filled):
            line, cell = with_unit[0]
            warnings.append(
                f"{cell!r} in column {names[column]}, line {line}, is read as a level and not as a number."
                " If it is one, write it with plain digits, a leading minus and no unit."
            )
    return warnings


def _has_unit(cell: str) -> bool:
    """Bare digits with dots or spaces between them are dates, versions or telephone numbers."""
    return bool(_WITH_UNIT.fullmatch(normalized("NFKC", cell))) and not re.fullmatch(r"[0-9., ]+", cell)

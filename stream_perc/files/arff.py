"""Weka's ARFF: a header of attributes, and then rows that are dense, as in CSV, or sparse."""

import dataclasses
import re
from collections.abc import Iterator

from stream_perc.core.arrays import Spans
from stream_perc.decode.events import Rejection
from stream_perc.decode.settings import EventSettings
from stream_perc.errors import UserError
from stream_perc.files.csv_blocks import Cells, CsvReader
from stream_perc.files.csv_rows import CsvDialect, CsvRow, as_text, row_problem
from stream_perc.files.formats import ARFF_DATA
from stream_perc.files.settings import FileSettings
from stream_perc.files.sniffer import CsvLayout

_QUOTED = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]++)\s*+(\S.*)", re.IGNORECASE)
_UNCOMMENTED = re.compile(rf"""(?:(?<![^\s,{{])(?:{_QUOTED})|[^%]|(?<=[^\s'"}}])%)*+""")
_VALUE = re.compile(rf"""\s*+((?:\d++\s++)?(?:{_QUOTED})|(?!['"])[^,\t]*+) *+(?:,|\t|$)""")
_WEIGHT = re.compile(r",\s*+\{\s*+[\d.]++\s*+\}$")
_ESCAPE = re.compile(r"\\(.)")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}
_SYNTAX = "'\"%{\t"
"""A row with none of these is just values and commas."""
_HAS_SYNTAX = re.compile(f"[{_SYNTAX}]").search
_BAD_QUOTE = Rejection("malformed", "a quote is not closed, or text follows it")
_BAD_PAIRS = Rejection(
    "malformed", "the sparse row is not {index value, ...}, with each attribute once at most"
)


class ArffReader(CsvReader):
    """Values are read as the same table's are in CSV, whatever types the header gives."""

    def __init__(self, head: bytes, settings: FileSettings, events: EventSettings) -> None:
        if not (data := ARFF_DATA.search(head)):
            raise UserError("the ARFF header does not end with a line @data")
        lines = as_text(head[: data.start()]).split("\n")
        attributes = list(filter(None, (_attribute(line.strip(), n) for n, line in enumerate(lines, 1))))
        if not attributes:
            raise UserError("the ARFF header has no @attribute")
        names, zeros = map(list, zip(*attributes, strict=True))
        layout = CsvLayout(",", names, len(lines), [])
        super().__init__(layout, dataclasses.replace(settings, decimal="point"), events)
        self._dialect = _ArffDialect(zeros, self.warnings)

    def _regular(self, block: bytearray, lines: Spans) -> "Cells | None":
        return (
            None if any(sign in block for sign in f"{_SYNTAX}?".encode()) else super()._regular(block, lines)
        )


def _attribute(line: str, number: int) -> tuple[str, str] | None:
    """Its name, and its value in a sparse row that leaves it out."""
    if not line or line.lower().startswith(("%", "@relation")):
        return None
    if problem := row_problem(line):
        raise UserError(f"the ARFF header cannot be read, at line {number}: {problem.message}")
    if not (match := _ATTRIBUTE.fullmatch(line)):
        raise UserError(f"line {number} of the ARFF header is not `@attribute NAME TYPE`")
    name, kind = _unquoted(match[1]), match[2]
    if kind.lower().startswith("relational"):
        raise UserError(f"the attribute {name!r} is relational; convert the file to JSON Lines")
    if kind.startswith("{"):
        first = _VALUE.match(kind[1:].rpartition("}")[0])
        return name, _unquoted(first[1].strip()) if first else ""
    return name, "0" if kind.lower().startswith(("numeric", "real", "integer")) else ""


def _unquoted(value: str) -> str:
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
        return _ESCAPE.sub(lambda match: _ESCAPED.get(match[1], match[1]), value[1:-1])
    return "" if value == "?" else value


def _values(text: str) -> list[str] | None:
    """With their quotes. None if those are broken."""
    if not _HAS_SYNTAX(text):
        return list(map(str.strip, text.split(",")))
    values, at = [], 0
    while at < len(text):
        if not (match := _VALUE.match(text, at)):
            return None
        values.append(match[1].strip())
        at = match.end()
    return values


class _ArffDialect(CsvDialect):
    def __init__(self, zeros: list[str], warnings: list[str]) -> None:
        super().__init__(",", len(zeros))
        self._zeros, self._warnings = zeros, warnings

    def rows(self, text: str, ended: bool = True) -> Iterator[CsvRow]:
        end = 0
        for number, line in enumerate(text.split("\n")[:-1]):
            end += len(line) + 1
            row = line.strip()
            yield CsvRow([] if row.startswith("%") else row_problem(row) or self._cells(row), number, end)

    def _cells(self, row: str) -> list[str] | Rejection:
        if "%" in row and (kept := _UNCOMMENTED.match(row)):
            row = kept[0].rstrip()
        if row.endswith("}") and (weight := _WEIGHT.search(row)):
            row = row[: weight.start()].rstrip()
            if not self._warnings:
                self._warnings.append("The ARFF file gives its rows weights, which are ignored.")
        if row.startswith("{"):
            return self._dense(row[1:-1].replace("\t", " ").strip()) if row.endswith("}") else _BAD_PAIRS
        values = _values(row)
        return _BAD_QUOTE if values is None else list(map(_unquoted, values))

    def _dense(self, pairs: str) -> list[str] | Rejection:
        if (values := _values(pairs) if pairs else []) is None:
            return _BAD_QUOTE
        cells = self._zeros.copy()
        try:
            given = {int(index): value for index, value in (pair.split(None, 1) for pair in values)}
            for index, value in given.items():
                cells[index] = _unquoted(value)
        except (ValueError, IndexError):
            return _BAD_PAIRS
        return cells if len(given) == len(values) and min(given, default=0) >= 0 else _BAD_PAIRS

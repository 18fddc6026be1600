"""The rows of a delimited table, one at a time: the slow way, which copes with anything."""

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

from stream_perc.decode.events import Rejection
from stream_perc.decode.rejections import MAX_BYTES, Fault, rejection

_SPARE_CELLS = 64
_UNCLOSED = Rejection("malformed", "a quote is not closed")
_NOT_UTF8 = Rejection("encoding", "the row is not UTF-8; name the file's --encoding, such as cp1252")
_UNDECODED = re.compile("[\udc80-\udcff]")

csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))


class CsvRow(NamedTuple):
    cells: list[str] | Rejection
    line: int
    """Counted from 0 at the start of the text."""
    end: int
    """The position in the text after the row."""

    @property
    def blank(self) -> bool:
        return isinstance(self.cells, list) and not "".join(self.cells).strip(" \t")

    def padded(self, width: int) -> "CsvRow":
        cells = self.cells
        return self._replace(cells=cells + [""] * (width - len(cells))) if isinstance(cells, list) else self


def as_text(data: bytes | bytearray) -> str:
    return data.decode(errors="surrogateescape")


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


class CsvDialect:
    """Quotes are those of RFC 4180, and a quoted cell may span lines. A stray quote harms only its own line.

    `width` is the number of columns, if known. Few more cells than that are sought across lines, which keeps
    the time linear however the quotes lie.
    """

    def __init__(self, delimiter: str, width: int | None) -> None:
        self.delimiter, self._width = delimiter, width
        mark, pad = re.escape(delimiter), "" if delimiter == " " else " *"
        opened = f'{pad}"(?:[^"]++|"")*+'
        cell = f'(?:{opened}"{pad}|(?!{pad}")[^{mark}\\n]*+)'
        before = f"(?:{cell}{mark}){{0,{width + _SPARE_CELLS if width else ''}}}+"
        self._whole, self._open = re.compile(f"{before}{cell}\\n"), re.compile(f"{before}{opened}")

    def rows(self, text: str, ended: bool = True) -> Iterator[CsvRow]:
        """Unless the file has `ended`, this stops before a row that later lines may finish."""
        at = line = 0
        while at < len(text):
            end = text.index("\n", at) + 1
            cells: list[str] | Rejection
            if text.find('"', at, end) < 0:
                cells = self._split(text[at:end])
            elif (whole := self._whole.match(text, at, at + MAX_BYTES + 1)) and (
                cells := self._quoted(whole[0])
            ):
                end = whole.end()
            elif not ended and len(text) - at <= MAX_BYTES and self._open.fullmatch(text, at):
                return
            else:
                cells = self._with_stray_quote(text[at:end])
            yield CsvRow(row_problem(text[at:end]) or cells, line, end)
            at, line = end, line + text.count("\n", at, end)

    def _split(self, line: str) -> list[str]:
        return line.split() if self.delimiter == " " else line[:-1].split(self.delimiter)

    def _parse(self, row: str) -> list[str]:
        row = row.strip() if self.delimiter == " " else row
        return next(csv.reader([row], delimiter=self.delimiter, skipinitialspace=True))

    def _quoted(self, row: str) -> list[str]:
        """The cells, or none if the quotes that join several lines look like an accident."""
        cells = self._parse(row)
        if row.count("\n") == 1:
            return cells
        width = self._width or len(cells)
        each_fits = {line.count("\t") for line in row[:-1].split("\n")} == {width - 1}
        if (self.delimiter == "\t" and each_fits) or len(cells) < width or any(cells[width:]):
            return []
        return cells

    def _with_stray_quote(self, line: str) -> list[str] | Rejection:
        """Tab-separated text is mostly written with no quoting at all, so there a stray quote is a letter."""
        if len(line) > MAX_BYTES or self.delimiter == "\t":
            return self._split(line)
        cells = self._parse(line)
        return _UNCLOSED if cells[-1].endswith("\n") else cells


def row_problem(row: str) -> Rejection | None:
    if len(row if row.isascii() else as_bytes(row)) > MAX_BYTES + 1:
        return rejection(Fault.TOO_LARGE)
    return None if row.isascii() or not _UNDECODED.search(row) else _NOT_UTF8

"""What every reader gives."""

from dataclasses import replace
from typing import NamedTuple

from stream_perc.core.arrays import Longs
from stream_perc.core.records import Records
from stream_perc.decode.parts import Source as Source


class Chunk(NamedTuple):
    """A run of rows, numbered from 1 through the input. Blank lines, titles and the header are not rows."""

    rows: Source
    lines: Longs | None
    """The line on which each row starts, in a format that has lines."""
    file: str | None = None
    """The file or member that they are from, unless the input is one plain file."""
    before: int = 0
    """The count of rows in the files before it."""

    def within(self, file: str | None, before: int) -> "Chunk":
        """With its rows numbered on from those of earlier files, since the numbers may serve as ids."""
        rows = self.rows
        if before and isinstance(rows, Records):
            rows = rows._replace(offset=rows.offset + before)
        elif before and not isinstance(rows, Records):
            rows = replace(rows, numbers=rows.numbers + before)
        return Chunk(rows, self.lines, file, before)

    def place(self, i: int) -> dict[str, int | str]:
        row = int((self.rows.offset if isinstance(self.rows, Records) else self.rows.numbers)[i])
        place: dict[str, int | str] = {"row": row}
        if self.file:
            place |= {"file": self.file, "row_in_file": row - self.before}
        return place if self.lines is None else place | {"line": int(self.lines[i])}

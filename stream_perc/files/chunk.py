"""What every reader gives."""

from typing import NamedTuple

from stream_perc.core.arrays import Longs
from stream_perc.core.records import Records
from stream_perc.decode.parts import Source as Source


class Chunk(NamedTuple):
    """A run of rows, numbered from 1 through the file. Blank lines, titles and the header are not rows."""

    rows: Source
    lines: Longs | None
    """The line on which each row starts, in a format that has lines."""

    def place(self, i: int) -> dict[str, int]:
        numbers = self.rows.offset if isinstance(self.rows, Records) else self.rows.numbers
        return {"row": int(numbers[i])} | ({} if self.lines is None else {"line": int(self.lines[i])})

"""The values of a batch's events, each under its field's dotted name."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_perc.core.arrays import Bytes, Floats, Ints, Longs
from stream_perc.decode.name_table import NameTable

SHORT, SENTENCE, MISSING_MARKER, DATE, UUID, PERSONAL, CATEGORY = range(7)
"""The kinds of string. All are trimmed, and none is empty.

A MISSING_MARKER may stand for a missing number, a DATE may have a time, and a UUID is any long run of
hexadecimal digits. A PERSONAL string is too short for a sentence, but may hold an address or a phone number.
A CATEGORY is from a categorical field, and is a level whatever it looks like.
"""

CELL = np.dtype(
    [("start", "u4"), ("length", "i4"), ("field", "i4"), ("kind", "i4"), ("first", "i8"), ("digest", "i8")],
    align=True,
)
"""A string: its position in `Cells.text`, and its field's number in `Cells.fields`.

Cells with the same `first`, which is the position of the earliest of them, are alike in all else.
"""


class Numbers(NamedTuple):
    """Event i has the finite `value[k]` in `field[k]`, for k from `start[i]` up to `end[i]`."""

    start: Longs
    end: Longs
    field: Ints
    value: Floats

    @classmethod
    def blank(cls, events: int, room: int) -> "Numbers":
        start, end = np.zeros((2, events), np.int64)
        return cls(start, end, np.empty(room, np.int32), np.empty(room))

    def largest(self) -> Floats:
        """Each event's largest number, without its sign; 0 if it has none."""
        sizes = np.abs(np.append(self.value[: self.end.max(initial=0)], 0))
        highest = np.maximum.reduceat(sizes, np.stack([self.start, self.end], axis=1).ravel())[::2]
        return np.where(self.end > self.start, highest, 0)


class Cells(NamedTuple):
    """Event i has the strings from `bounds[i]` up to `bounds[i + 1]`. Only a list's strings share a field."""

    numbers: Numbers
    bounds: Longs
    strings: NDArray[np.void]
    text: Bytes
    fields: NameTable
    width: Longs
    """The most features that each event can make: one for each cell, and one for each byte of its strings."""

    @property
    def nbytes(self) -> int:
        """About the memory that is in use, with what a part costs however small it is."""
        numbers = int(self.numbers.end.max(initial=0)) * (self.numbers.field.itemsize + 8)
        names = sum(array.nbytes for array in self.fields)
        return numbers + names + self.strings.nbytes + self.text.nbytes + 128 * len(self.width) + 8192


_NONE, _NO_TEXT = np.zeros(0, np.int64), np.empty(0, np.uint8)
NO_CELLS = Cells(Numbers.blank(0, 0), _NONE, np.empty(0, CELL), _NO_TEXT, NameTable.empty(), _NONE)

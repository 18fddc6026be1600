"""The latest examples, in runs of a fixed length: the last that is whole, and the one under way."""

from collections import deque
from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Ints, Rows

_MOST_PARTS = 256


class Segment(NamedTuple):
    rows: Rows
    columns: tuple[Ints, ...]
    """A number for each row, such as its label."""

    @classmethod
    def concat(cls, parts: "deque[Segment] | list[Segment]") -> "Segment":
        rows, columns = zip(*parts, strict=True)
        return cls(Rows.concat(rows), tuple(map(np.concatenate, zip(*columns, strict=True))))

    @property
    def size(self) -> int:
        return self.rows.size

    def take(self, cut: slice) -> "Segment":
        return Segment(self.rows.take(cut), tuple(column[cut] for column in self.columns))


class SlidingWindow:
    """Most runs are never read, so it holds views of the batches, which must not change, and copies late."""

    _parts: deque[Segment]

    def __init__(self, length: int, most_entries: int, columns: int) -> None:
        """A run ends after `length` examples, or as soon as it has `most_entries`."""
        self._length, self._most_entries = length, most_entries
        self.turns = 0
        """How many runs it has seen end."""
        nothing = Segment(Rows.dense(np.zeros((0, 0))), (np.zeros(0, np.int32),) * columns)
        self.restore(nothing, nothing)

    def extend(self, part: Segment) -> list[Segment]:
        """Returns the examples that are no longer held, oldest first."""
        self._parts.append(part)
        surplus = self._last + self._current + part.size
        self._count(part.rows)
        surplus -= self._last + self._current
        dropped = []
        while surplus:
            oldest = self._parts.popleft()
            if oldest.size > surplus:
                self._parts.appendleft(oldest.take(slice(surplus, None)))
                oldest = oldest.take(slice(surplus))
            dropped.append(oldest)
            surplus -= oldest.size
        if len(self._parts) > _MOST_PARTS:
            self.held()
        return dropped

    def held(self) -> Segment:
        if len(self._parts) > 1:
            self._parts = deque([Segment.concat(self._parts)])
        return self._parts[0]

    def latest(self) -> Segment:
        """The last whole run, or the one under way until one is whole."""
        return self.held().take(slice(self._last or None))

    @property
    def whole(self) -> bool:
        return self._last > 0

    def runs(self) -> list[Segment]:
        """Compact copies of the last run and the one under way."""
        return [
            Segment.concat([self.held().take(cut)]) for cut in (slice(self._last), slice(self._last, None))
        ]

    def restore(self, last: Segment, current: Segment) -> None:
        self._parts = deque([last, current])
        self._last, self._current, self._entries = last.size, current.size, len(current.rows.data)

    def _count(self, rows: Rows) -> None:
        start, bounds, size = 0, rows.indptr, rows.size
        while start < size:
            stop, before = min(start + self._length - self._current, size), bounds.item(start) - self._entries
            if bounds.item(stop) - before >= self._most_entries:
                stop = int(np.searchsorted(bounds, before + self._most_entries))
            self._current, self._entries = self._current + stop - start, bounds.item(stop) - before
            if self._current == self._length or self._entries >= self._most_entries:
                self._last, self._current, self._entries = self._current, 0, 0
                self.turns += 1
            start = stop

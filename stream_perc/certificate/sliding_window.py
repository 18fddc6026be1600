"""The latest examples, in windows of a fixed length: the last complete one, and the one under way."""

from typing import Generic

import numpy as np

from stream_perc.core.arrays import Longs
from stream_perc.core.buffers import C, RowBuffer
from stream_perc.core.state import Part, Stateful, Value, require


class SlidingWindow(Stateful, Generic[C]):
    """It holds views of the batches, which must not change.

    Most windows are never read, and not copying them takes a fifth off the time of `learn_many`.
    """

    schema = {
        "buffer": Part(),
        "last_size": Value(int),
        "current_entries": Value(int, at="_current_entries"),
    }

    def __init__(self, buffer: RowBuffer[C], length: int, max_entries: int) -> None:
        """A window ends after `length` examples, or as soon as it has `max_entries`."""
        self.buffer, self._length, self._max_entries = buffer, length, max_entries
        self.last_size = self._current_entries = 0
        self.completed = 0
        """How many windows it has seen end since it was made."""

    def extend(self, examples: C, indptr: Longs) -> list[C]:
        """`indptr` is that of the examples' rows. Returns those that are no longer held, oldest first."""
        start, size, current = 0, examples.size, self.buffer.size - self.last_size
        while start < size:
            stop, before = (
                min(start + self._length - current, size),
                indptr.item(start) - self._current_entries,
            )
            if indptr.item(stop) - before >= self._max_entries:
                stop = int(np.searchsorted(indptr, before + self._max_entries))
            current, self._current_entries = current + stop - start, indptr.item(stop) - before
            if current == self._length or self._current_entries >= self._max_entries:
                self.last_size, current, self._current_entries = current, 0, 0
                self.completed += 1
            start = stop
        self.buffer.append(examples)
        return self.buffer.drop_oldest(self.buffer.size - self.last_size - current)

    def clear(self) -> None:
        self.buffer.clear()
        self.last_size = self._current_entries = 0

    def latest(self) -> C:
        """The last complete window, or the one under way until one is complete."""
        window: C = self.buffer.held.take(slice(self.last_size or None))
        return window

    def rebuild(self) -> None:
        require(0 <= self.last_size <= self.buffer.size, "last_size: does not fit the buffer")

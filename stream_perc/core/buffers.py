"""The storage for recent examples. How many to keep, and which, is for each user to decide.

>>> buffer = ExampleBuffer()
>>> for first in (0, 3):
...     buffer.append(Examples.of(Rows.dense(np.eye(3)), np.arange(first, first + 3, dtype=np.int32)))
>>> [part.labels.tolist() for part in buffer.drop_oldest(4)]
[[0, 1, 2], [3]]
>>> buffer.held.labels.tolist()
[4, 5]
"""

from collections import deque
from collections.abc import Sequence
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np

from stream_perc.core.arrays import Longs, Rows
from stream_perc.core.examples import STORED_COLUMNS, Examples
from stream_perc.core.state import Group, Stateful

MAX_PARTS = 256
"""More parts than this are merged, since in small ones the Python objects outweigh the rows."""


class Columnar(Protocol):
    """Rows with a value in each of several columns, such as `Examples`."""

    @property
    def size(self) -> int: ...

    def take(self, which: Longs | slice) -> Any: ...

    @classmethod
    def concat(cls, parts: Sequence[Any]) -> Self: ...


C = TypeVar("C", bound=Columnar)


class RowBuffer(Stateful, Generic[C]):
    """Rows in order of arrival, in parts that are merged only when they are read.

    A subclass gives its `schema` one field, with `at="held"`.
    """

    def __init__(self, empty: C) -> None:
        self._empty = self.held = empty

    @property
    def held(self) -> C:
        """All the rows. Later changes to the buffer leave what this returned as it is."""
        if len(self._parts) != 1:
            self.held = self._empty.concat(self._parts or [self._empty])
        return self._parts[0]

    @held.setter
    def held(self, rows: C) -> None:
        self._parts: deque[C] = deque([rows] if rows.size else [self._empty])
        self.size = rows.size

    def append(self, rows: C, which: Longs | None = None) -> None:
        """Copy in the rows at these positions. With none, hold `rows` itself, which must not change."""
        if not self.size:
            self._parts.clear()
        self._parts.append(rows if which is None else rows.concat([rows.take(which)]))
        self.size += self._parts[-1].size
        if len(self._parts) > MAX_PARTS:
            self.held = self._empty.concat(self._parts)

    def keep(self, which: Longs) -> None:
        """Drop all but the rows at these positions, and free their memory."""
        self.held = self._empty.concat([self.held.take(which)])

    def drop_oldest(self, count: int) -> list[C]:
        """Copies nothing. Returns the rows dropped, oldest first."""
        dropped = []
        while count > 0:
            oldest = self._parts.popleft()
            if oldest.size > count:
                self._parts.appendleft(oldest.take(slice(count, None)))
                oldest = oldest.take(slice(count))
            dropped.append(oldest)
            count, self.size = count - oldest.size, self.size - oldest.size
        return dropped

    def clear(self) -> None:
        self.held = self._empty


class ExampleBuffer(RowBuffer[Examples]):
    """A restored one knows neither the kinds of its features nor the origins of its examples."""

    schema = {"examples": Group(Examples.of, STORED_COLUMNS, at="held")}

    def __init__(self) -> None:
        super().__init__(Examples.of(Rows.empty(), np.zeros(0, np.int32)))

"""Room for copies of examples, so that none of them holds on to the batch that it came in."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_perc.core.arrays import Bytes, Floats, Ints, Longs, Rows, Spans, grown
from stream_perc.core.examples import Origins
from stream_perc.core.jit import noalloc_kernel
from stream_perc.core.state import State


class Column:
    """An array that grows at its end."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._array, self.size = np.ascontiguousarray(array), len(array)

    @property
    def values(self) -> NDArray[Any]:
        return self._array[: self.size]

    def extend(self, values: NDArray[Any]) -> None:
        self._room(len(values))[:] = values

    def extend_runs(self, source: NDArray[Any], start: Longs, length: Longs, total: int) -> None:
        """Append these runs of `source`, whose lengths come to `total`."""
        _copy_runs(source.view(np.uint8), start, length, source.itemsize, self._room(total).view(np.uint8))

    def _room(self, count: int) -> NDArray[Any]:
        self.size += count
        if self.size > len(self._array):
            self._array = grown(self._array, self.size)
        return self._array[self.size - count : self.size]


class RowBuffer:
    """Rows that grow at their end."""

    def __init__(self, rows: Rows | None = None) -> None:
        rows = rows or Rows(np.zeros(1, np.int64), np.zeros(0, np.int32), np.zeros(0))
        self._bounds, self._feature, self._value = (
            Column(rows.indptr),
            Column(rows.indices),
            Column(rows.data),
        )

    @property
    def rows(self) -> Rows:
        return Rows(self._bounds.values, self._feature.values, self._value.values)

    @property
    def entries(self) -> int:
        return self._value.size

    def extend_with(self, rows: Rows, which: Longs) -> None:
        start = rows.indptr[which]
        length = rows.indptr[which + 1] - start
        self._bounds.extend(np.cumsum(length) + self.entries)
        total = int(self._bounds.values[-1]) - self.entries
        self._feature.extend_runs(rows.indices, start, length, total)
        self._value.extend_runs(rows.data, start, length, total)

    def clear(self) -> None:
        self._bounds.size, self._feature.size, self._value.size = 1, 0, 0


def picked(rows: Rows, which: Longs) -> Rows:
    """`rows.take(which)`, at the speed of a copy."""
    shelf = RowBuffer()
    shelf.extend_with(rows, which)
    return shelf.rows


class Cases(NamedTuple):
    """Examples with all that it takes to name them in a witness."""

    scaled: Rows
    raw: Rows
    origins: Origins
    labels: Ints
    rival: Ints
    """The class that the perceptron updated against, or -1."""
    shrink: Floats
    position: Longs
    """How many examples came before."""

    def take(self, cut: slice) -> "Cases":
        columns = self.labels[cut], self.rival[cut], self.shrink[cut], self.position[cut]
        return Cases(self.scaled.take(cut), self.raw.take(cut), self.origins.take(cut), *columns)


class CaseBuffer:
    """Cases that grow at their end."""

    _TYPES = (np.int64, np.bool_, np.int32, np.int64, np.int32, np.int32, np.float64, np.int64)

    def __init__(self) -> None:
        self._scaled, self._raw, self._ids = RowBuffer(), RowBuffer(), Column(np.zeros(0, np.uint8))
        self._columns = [Column(np.zeros(0, kind)) for kind in self._TYPES]

    @property
    def size(self) -> int:
        return self._columns[0].size

    @property
    def bytes(self) -> int:
        return int(bytes_of(self._scaled.entries + self._raw.entries, self._ids.size))

    @property
    def cases(self) -> Cases:
        length, literal, partition, offset, *rest = (column.values for column in self._columns)
        size = np.maximum(length, 0)
        origins = Origins(Spans(self._ids.values, np.cumsum(size) - size, length), literal, partition, offset)
        return Cases(self._scaled.rows, self._raw.rows, origins, *rest)

    def extend_with(self, cases: Cases, which: Longs) -> None:
        ids = cases.origins.ids
        self._scaled.extend_with(cases.scaled, which)
        self._raw.extend_with(cases.raw, which)
        length = np.maximum(ids.length[which], 0)
        self._ids.extend_runs(ids.data, ids.start[which], length, int(length.sum()))
        columns: list[np.ndarray] = [ids.length, *cases.origins[1:], *cases[3:]]
        for column, values in zip(self._columns, columns, strict=True):
            column.extend(values[which])

    def clear(self) -> None:
        self._scaled.clear()
        self._raw.clear()
        for column in (self._ids, *self._columns):
            column.size = 0

    def state(self) -> State:
        rows = {"scaled": list(self._scaled.rows), "raw": list(self._raw.rows)}
        return {**rows, "ids": self._ids.values, "columns": [column.values for column in self._columns]}

    def restore(self, state: State) -> None:
        self._scaled, self._raw = RowBuffer(Rows(*state["scaled"])), RowBuffer(Rows(*state["raw"]))
        self._ids, self._columns = Column(state["ids"]), list(map(Column, state["columns"]))


def sizes(cases: Cases, which: Longs) -> Longs:
    """The bytes that each of these cases takes on a shelf."""
    entries = sum(rows.indptr[which + 1] - rows.indptr[which] for rows in (cases.scaled, cases.raw))
    return np.asarray(bytes_of(entries, np.maximum(cases.origins.ids.length[which], 0)))


def bytes_of(entries: Longs | int, id_bytes: Longs | int) -> Longs | int:
    return 12 * entries + id_bytes


@noalloc_kernel
def _copy_runs(source: Bytes, start: Longs, length: Longs, itemsize: int, target: Bytes) -> None:
    at, i = 0, 0
    while i < len(start):
        first, stop = start[i], start[i]
        while i < len(start) and start[i] == stop:
            stop += length[i]
            i += 1
        run = source[first * itemsize : stop * itemsize]
        room = target[at:]
        for k in range(len(run)):
            room[k] = run[k]
        at += len(run)

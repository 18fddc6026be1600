"""The array types in which a batch travels, with no Python object for each event."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int32]
Longs: TypeAlias = NDArray[np.int64]
Bytes: TypeAlias = NDArray[np.uint8]
Flags: TypeAlias = NDArray[np.bool_]

A = TypeVar("A", bound=NDArray[Any])


def grown(array: A, *shape: int) -> A:
    """The array itself if its leading axes reach `shape`, else a copy padded with zeros.

    The first axis grows by at least a half, so that growing it often costs linear time.
    """
    if all(map(operator.ge, array.shape, shape)):
        return array
    sizes = [max(have, need) for have, need in zip(array.shape, shape, strict=False)]
    if shape[0] > len(array):
        sizes[0] = max(shape[0], len(array) * 3 // 2)
    larger: Any = np.zeros((*sizes, *array.shape[len(sizes) :]), array.dtype)
    larger[tuple(slice(have) for have in array.shape)] = array
    return larger  # type: ignore[no-any-return]


def trimmed(array: A) -> A:
    """A view without the zeros at the end of the first axis, which `grown` puts back."""
    # `any` along a short axis is several times slower than this search.
    last = array.astype(bool).tobytes().rfind(1)
    rows = last // (array.size // len(array)) + 1 if last >= 0 else 0
    return array[:rows]  # type: ignore[return-value]


def ragged(starts: Longs, lengths: Longs) -> tuple[Longs, Longs]:
    """For runs laid end to end: their new boundaries, and the old position of every element."""
    bounds = np.zeros(len(starts) + 1, np.int64)
    np.cumsum(lengths, out=bounds[1:])
    return bounds, np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], lengths)


class Spans(NamedTuple):
    """Byte strings that lie anywhere in one writable buffer. A length of -1 is a null."""

    data: Bytes
    start: Longs
    length: Longs

    @classmethod
    def of(cls, items: Sequence[bytes | None]) -> Self:
        length = np.array([-1 if item is None else len(item) for item in items], np.int64)
        size = np.maximum(length, 0)
        data = np.frombuffer(bytearray().join(filter(None, items)), np.uint8)
        return cls(data, np.cumsum(size) - size, length)

    @classmethod
    def nulls(cls, size: int) -> Self:
        return cls(np.zeros(0, np.uint8), np.zeros(size, np.int64), np.full(size, -1, np.int64))

    @classmethod
    def concat(cls, parts: Sequence["Spans"]) -> "Spans":
        if all(part.data is parts[0].data for part in parts):
            data, shifts = parts[0].data, [0] * len(parts)
        else:
            data = np.concatenate([part.data for part in parts])
            shifts = np.cumsum([0, *(len(part.data) for part in parts[:-1])]).tolist()
        start = np.concatenate([part.start + shift for part, shift in zip(parts, shifts, strict=True)])
        return cls(data, start, np.concatenate([part.length for part in parts]))

    @property
    def size(self) -> int:
        return len(self.start)

    def at(self, i: int) -> bytes | None:
        start, length = self.start[i], self.length[i]
        return None if length < 0 else self.data[start : start + length].tobytes()

    def take(self, which: Longs | slice) -> "Spans":
        return Spans(self.data, self.start[which], self.length[which])

    def compact(self) -> "Spans":
        """A copy with the strings end to end."""
        bounds, source = ragged(self.start, np.maximum(self.length, 0))
        return Spans(self.data[source], bounds[:-1], self.length.copy())

    def tolist(self) -> list[bytes | None]:
        return [self.at(i) for i in range(self.size)]


class Rows(NamedTuple):
    """Sparse vectors in CSR form: row i is `indices[k]`, `data[k]` for k in `indptr[i]:indptr[i + 1]`.

    Features rise within a row and values are finite. A number that is present has an entry even when it is
    zero, so an absent entry is a missing value. `indptr[0]` need not be 0.
    """

    indptr: Longs
    indices: Ints
    data: Floats

    @classmethod
    def empty(cls, size: int = 0) -> Self:
        """This many rows, with no entries."""
        return cls(np.zeros(size + 1, np.int64), np.zeros(0, np.int32), np.zeros(0))

    @classmethod
    def dense(cls, matrix: Floats, columns: Ints | None = None) -> Self:
        count, width = matrix.shape
        indices = np.tile(np.arange(width, dtype=np.int32) if columns is None else columns, count)
        data = np.require(matrix, np.float64, ["C", "W", "O"]).ravel()
        return cls(np.arange(count + 1) * width, indices, data)

    @classmethod
    def concat(cls, parts: Sequence["Rows"]) -> Self:
        lengths = np.concatenate([[0], *(np.diff(part.indptr) for part in parts)])
        used = [(part, slice(part.indptr[0], part.indptr[-1])) for part in parts]
        indices = np.concatenate([part.indices[cut] for part, cut in used])
        return cls(np.cumsum(lengths), indices, np.concatenate([part.data[cut] for part, cut in used]))

    @property
    def size(self) -> int:
        return len(self.indptr) - 1

    def take(self, which: Longs | slice) -> "Rows":
        """A slice is a view; positions make a compact copy."""
        if isinstance(which, slice):
            start, stop, _ = which.indices(self.size)
            return Rows(self.indptr[start : stop + 1], self.indices, self.data)
        starts = self.indptr[which]
        indptr, source = ragged(starts, self.indptr[which + 1] - starts)
        return Rows(indptr, self.indices.take(source), self.data.take(source))

    def mapped(self, numbers: Ints) -> "Rows":
        """Compact rows with feature j as `numbers[j]`, rising again, and without those that become -1."""
        feature, row = numbers[self.indices], np.repeat(np.arange(self.size), np.diff(self.indptr))
        order = np.lexsort((feature, row))
        order = order[feature[order] >= 0]
        return Rows(np.searchsorted(row[order], np.arange(self.size + 1)), feature[order], self.data[order])

"""The array types in which a batch travels, with no Python object for each event."""

import json
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int32]
Longs: TypeAlias = NDArray[np.int64]
Bytes: TypeAlias = NDArray[np.uint8]
Flags: TypeAlias = NDArray[np.bool_]

State: TypeAlias = dict[str, Any]
"""What a part of the model stores: JSON values, arrays of numbers, and dicts and lists of those.

It is a function of the events alone, so arrays are cut to the part in use, never to their capacity.
"""

A = TypeVar("A", bound=NDArray[Any])
_MANY = 256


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
    used = np.flatnonzero(array.any(axis=tuple(range(1, array.ndim))))
    return array[: used[-1] + 1 if len(used) else 0]  # type: ignore[return-value]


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
    """Sparse vectors: row i is `feature[k]`, `value[k]` for k from `bounds[i]` up to `bounds[i + 1]`.

    Features rise within a row and values are finite. A number that is present has an entry even when it is
    zero, so an absent entry is a missing value. `bounds[0]` need not be 0.
    """

    bounds: Longs
    feature: Ints
    value: Floats

    @classmethod
    def dense(cls, matrix: Floats, columns: Ints | None = None) -> Self:
        count, width = matrix.shape
        feature = np.tile(np.arange(width, dtype=np.int32) if columns is None else columns, count)
        return cls(
            np.arange(count + 1) * width, feature, np.require(matrix, np.float64, ["C", "W", "O"]).ravel()
        )

    @classmethod
    def concat(cls, parts: Sequence["Rows"]) -> Self:
        lengths = np.concatenate([[0], *(np.diff(part.bounds) for part in parts)])
        used = [(part, slice(part.bounds[0], part.bounds[-1])) for part in parts]
        feature = np.concatenate([part.feature[cut] for part, cut in used])
        return cls(np.cumsum(lengths), feature, np.concatenate([part.value[cut] for part, cut in used]))

    @property
    def size(self) -> int:
        return len(self.bounds) - 1

    def take(self, which: Longs | slice) -> "Rows":
        """A slice is a view; positions make a compact copy."""
        if isinstance(which, slice):
            start, stop, _ = which.indices(self.size)
            return Rows(self.bounds[start : stop + 1], self.feature, self.value)
        starts = self.bounds[which]
        lengths = self.bounds[which + 1] - starts
        if len(which) > _MANY and (width := int(lengths.max())) == lengths.min() > 0:
            # Rows of one length are copied whole, which is several times as quick.
            feature = sliding_window_view(self.feature, width)[starts].ravel()
            value = sliding_window_view(self.value, width)[starts].ravel()
            return Rows(np.arange(len(which) + 1) * width, feature, value)
        bounds, source = ragged(starts, lengths)
        return Rows(bounds, self.feature.take(source), self.value.take(source))

    def mapped(self, numbers: Ints) -> "Rows":
        """Compact rows with feature j as `numbers[j]`, rising again, and without those that become -1."""
        feature, row = numbers[self.feature], np.repeat(np.arange(self.size), np.diff(self.bounds))
        order = np.lexsort((feature, row))
        order = order[feature[order] >= 0]
        return Rows(np.searchsorted(row[order], np.arange(self.size + 1)), feature[order], self.value[order])


_ID_DECODER = json.JSONDecoder(
    parse_int=lambda text: int(text) if len(text) <= 20 and -(2**63) <= int(text) < 2**64 else text,
    parse_float=lambda text: float(text) if repr(float(text)) == text else text,
    parse_constant=str,
)
"""Ids are compared as text, so a number that 64 bits would not give back as it was written stays text."""


class Origins(NamedTuple):
    """Which record each row came from."""

    ids: Spans
    """The id as UTF-8 text. Null where there is no id field: it is then `partition:offset`, or the offset."""
    literal: Flags
    """The id's text is JSON as it stands (a number, or the list of a composite id), not a string."""
    partition: Ints
    """-1 in a file."""
    offset: Longs
    """In a file, the row's number from 1."""

    @classmethod
    def numbered(cls, size: int, first: int = 1) -> Self:
        partition = np.full(size, -1, np.int32)
        return cls(Spans.nulls(size), np.zeros(size, np.bool_), partition, np.arange(first, first + size))

    @classmethod
    def concat(cls, parts: Sequence["Origins"]) -> Self:
        ids, *columns = zip(*parts, strict=True)
        return cls(Spans.concat([part.compact() for part in ids]), *map(np.concatenate, columns))

    def take(self, which: Longs | slice) -> "Origins":
        return Origins(self.ids.take(which), self.literal[which], self.partition[which], self.offset[which])

    def state(self) -> State:
        return {"ids": list(self.ids), "columns": list(self[1:])}

    @classmethod
    def restored(cls, state: State) -> Self:
        return cls(Spans(*state["ids"]), *state["columns"])

    def describe(self, i: int) -> dict[str, Any]:
        """The record's id as a JSON value, with its partition and offset if it came from a log."""
        text, partition, offset = self.ids.at(i), int(self.partition[i]), int(self.offset[i])
        place = {"partition": partition, "offset": offset} if partition >= 0 else {}
        if text is None:
            return {"id": f"{partition}:{offset}" if place else offset, **place}
        return {"id": _ID_DECODER.decode(text.decode()) if self.literal[i] else text.decode(), **place}


NUMBER, LEVEL, WORD, HASHED = range(4)
"""The kinds of feature. A level or tag has the value 1; a hashed feature stands for many names."""


class Batch(NamedTuple):
    """Examples in raw units, each to be predicted and then, if it has a label, learned from."""

    rows: Rows
    labels: Ints
    """Classes are numbered from 0 in the order first learned. -1 asks only for a prediction."""
    classes: int
    """At least 2, above every label, and never less than in an earlier batch."""
    kinds: Bytes
    """The kind of every feature in `rows`, and perhaps of later ones: its length must decide nothing."""
    origins: Origins
    lapsed: Flags | None = None
    """The rows for which the latest labels are too old to hint at the next, if there are any."""

    def take(self, which: Longs | slice) -> "Batch":
        rows, origins = self.rows.take(which), self.origins.take(which)
        lapsed = None if self.lapsed is None else self.lapsed[which]
        return Batch(rows, self.labels[which], self.classes, self.kinds, origins, lapsed)

    @classmethod
    def concat(cls, parts: Sequence["Batch"]) -> Self:
        """A copy that holds on to none of the parts' buffers, with the classes and kinds of the last."""
        rows, labels, classes, kinds, origins, _ = zip(*parts, strict=True)
        return cls(Rows.concat(rows), np.concatenate(labels), classes[-1], kinds[-1], Origins.concat(origins))

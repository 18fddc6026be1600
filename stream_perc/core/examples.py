"""The one type that carries examples from the decoder to the learners."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self, Unpack

import numpy as np

from stream_perc.core.arrays import Bytes, Flags, Ints, Longs, Rows, Spans
from stream_perc.core.state import Array, Csr, Dimension, FieldOptions, Group, require

_ID_DECODER = json.JSONDecoder(
    parse_int=lambda text: int(text) if len(text) <= 20 and -(2**63) <= int(text) < 2**64 else text,
    parse_float=lambda text: float(text) if repr(float(text)) == text else text,
    parse_constant=str,
)
"""Ids are compared as text, so a number that 64 bits would not give back as it was written stays text."""


def take_columns(columns: Iterable[Any], which: Longs | slice) -> list[Any]:
    """These rows of each column. A column is an array, None, or a type with `take` and `concat`."""
    return [
        column[which] if isinstance(column, np.ndarray) else column and column.take(which)
        for column in columns
    ]


def concat_columns(parts: Iterable[Iterable[Any]]) -> list[Any]:
    """Each column of the parts, copied end to end. One that is None must be so in every part."""
    return [_concat(column) for column in zip(*parts, strict=True)]


def _concat(pieces: Sequence[Any]) -> Any:
    if all(piece is None for piece in pieces):
        return None
    return np.concatenate(pieces) if isinstance(pieces[0], np.ndarray) else pieces[0].concat(pieces)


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
        return Origins(*take_columns(self, which))

    def describe(self, i: int) -> dict[str, Any]:
        """The record's id as a JSON value, with its partition and offset if it came from a log."""
        text, partition, offset = self.ids.at(i), int(self.partition[i]), int(self.offset[i])
        place = {"partition": partition, "offset": offset} if partition >= 0 else {}
        if text is None:
            return {"id": f"{partition}:{offset}" if place else offset, **place}
        return {"id": _ID_DECODER.decode(text.decode()) if self.literal[i] else text.decode(), **place}


class StoredOrigins(Group):
    """The schema field for `Origins`."""

    def __init__(self, rows: Dimension = "rows", **options: Unpack[FieldOptions]) -> None:
        ids = {"bytes": Array(np.uint8, None, at="data"), "lengths": Array(np.int64, rows, at="length")}
        columns = {"literal": np.bool_, "partition": np.int32, "offset": np.int64}
        schema = {name: Array(dtype, rows) for name, dtype in columns.items()}
        super().__init__(Origins, {"ids": Group(_end_to_end, ids), **schema}, **options)

    def dump(self, value: Any, hashed_only: bool) -> Any:
        return super().dump(value._replace(ids=value.ids.compact()), hashed_only)


def _end_to_end(data: Bytes, length: Longs) -> Spans:
    size = np.maximum(length, 0)
    require(size.max(initial=0) <= size.sum() == len(data), "has lengths that do not match its bytes")
    return Spans(data, np.cumsum(size) - size, length)


NUMBER, LEVEL, WORD, HASHED = range(4)
"""The kinds of feature. A level or tag has the value 1; a hashed feature stands for many names."""


class Examples(NamedTuple):
    """Examples in raw units, each to be predicted and then, if it has a label, learned from.

    Every field after `kinds` is a column with a value for each row, which `take` and `concat` carry along.
    """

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
    member_predictions: Ints | None = None
    """Where an ensemble is to write the class that each of its reported members predicts."""

    @classmethod
    def of(cls, rows: Rows, labels: Ints, **columns: Any) -> Self:
        """Examples apart from their stream: they have no kinds, and by default their origins are numbers."""
        classes, kinds = max(int(labels.max(initial=0)) + 1, 2), np.zeros(0, np.uint8)
        return cls(rows, labels, classes, kinds, Origins.numbered(rows.size))._replace(**columns)

    @property
    def size(self) -> int:
        return len(self.labels)

    def take(self, which: Longs | slice) -> "Examples":
        rows, labels, classes, kinds, *columns = self
        return Examples(rows.take(which), labels[which], classes, kinds, *take_columns(columns, which))

    @classmethod
    def concat(cls, parts: Sequence["Examples"]) -> Self:
        """A copy that holds on to none of the parts' buffers, with the kinds of the last.

        It drops `lapsed` and `member_predictions`, which are only for the moment when each row came.
        """
        unlapsed = (part._replace(lapsed=None, member_predictions=None) for part in parts)
        rows, labels, *columns = concat_columns(part[:2] + part[4:] for part in unlapsed)
        return cls(rows, labels, max(part.classes for part in parts), parts[-1].kinds, *columns)


STORED_COLUMNS = {"rows": Csr("rows"), "labels": Array(np.int32, "rows", within=(-1, None))}
"""What a buffer stores of its examples. `Examples.of` takes them back by name."""

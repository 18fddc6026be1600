"""The one type that carries examples from the decoder to the learners."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from stream_perc.core.arrays import Bytes, Flags, Ints, Longs, Rows, Spans
from stream_perc.core.state import State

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


class Examples(NamedTuple):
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

    def take(self, which: Longs | slice) -> "Examples":
        rows, origins = self.rows.take(which), self.origins.take(which)
        lapsed = None if self.lapsed is None else self.lapsed[which]
        return Examples(rows, self.labels[which], self.classes, self.kinds, origins, lapsed)

    @classmethod
    def concat(cls, parts: Sequence["Examples"]) -> Self:
        """A copy that holds on to none of the parts' buffers, with the classes and kinds of the last."""
        rows, labels, classes, kinds, origins, _ = zip(*parts, strict=True)
        return cls(Rows.concat(rows), np.concatenate(labels), classes[-1], kinds[-1], Origins.concat(origins))

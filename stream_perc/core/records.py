"""Records as they come from a broker or from the lines of a file."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from stream_perc.core.arrays import Flags, Ints, Longs, Spans

NO_TIME = -(2**63)


class Records(NamedTuple):
    """Records in the order in which they are to be processed, from any number of partitions."""

    values: Spans
    keys: Spans
    partition: Ints
    """-1 in a file."""
    offset: Longs
    """In a file, the row's number from 1."""
    timestamp: Longs
    """Milliseconds since 1970, or NO_TIME."""
    is_label: Flags
    """The record is from the label topic."""
    headers: Spans | None = None
    """Each record's as Kafka stores them, for `headers.header_values`. None if no record has any."""

    @classmethod
    def of(cls, values: Spans, first: int = 1) -> Self:
        """Rows of a file, numbered from `first`."""
        size = values.size
        partition, timestamp = np.full(size, -1, np.int32), np.full(size, NO_TIME)
        offset = np.arange(first, first + size)
        return cls(values, Spans.nulls(size), partition, offset, timestamp, np.zeros(size, np.bool_))

    @classmethod
    def concat(cls, parts: Sequence["Records"]) -> "Records":
        if len(parts) == 1:
            return parts[0]
        values, keys, *columns, _ = zip(*parts, strict=True)
        partition, offset, timestamp, is_label = map(np.concatenate, columns)
        headers = None
        if any(part.headers is not None for part in parts):
            headers = Spans.concat([part.headers or Spans.nulls(part.size) for part in parts])
        return cls(Spans.concat(values), Spans.concat(keys), partition, offset, timestamp, is_label, headers)

    @property
    def size(self) -> int:
        return len(self.offset)

    def take(self, which: Longs | slice) -> "Records":
        columns = self.partition[which], self.offset[which], self.timestamp[which], self.is_label[which]
        headers = None if self.headers is None else self.headers.take(which)
        return Records(self.values.take(which), self.keys.take(which), *columns, headers)

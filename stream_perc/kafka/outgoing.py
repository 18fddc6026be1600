"""Records on their way to a topic, and the limit on their size."""

import time
from collections.abc import Iterator, Mapping
from typing import NamedTuple, Self

import numpy as np

from stream_perc.core.arrays import Ints, Longs, Spans

DEFAULT_BATCH_LIMIT = 1_048_588
"""Kafka's default for `max.message.bytes`."""
FRAMING = 512
"""More than a batch's header and the lengths within one record take, for up to 40 headers."""


def size_limit(config: Mapping[str, str]) -> int:
    """The most bytes in one record of a topic with these settings. A batch must also fit in a segment."""
    batch = int(config.get("max.message.bytes", DEFAULT_BATCH_LIMIT))
    return min(batch, int(config.get("segment.bytes", batch))) - FRAMING


class Outgoing(NamedTuple):
    values: Spans
    keys: Spans
    headers: Mapping[str, Spans]
    timestamps: Longs

    @classmethod
    def of(
        cls, values: Spans, keys: Spans | None, headers: Mapping[str, Spans] | None, timestamps: Longs | None
    ) -> Self:
        if timestamps is None:
            timestamps = np.full(values.size, time.time_ns() // 1_000_000)
        return cls(values, Spans.nulls(values.size) if keys is None else keys, headers or {}, timestamps)

    def largest(self) -> int:
        """The most bytes that one record's key, value and headers add up to."""
        parts = self.values, self.keys, *self.headers.values()
        sizes = np.sum([np.maximum(part.length, 0) for part in parts], axis=0)
        return int(sizes.max(initial=0)) + sum(len(name.encode()) for name in self.headers)

    def by_partition(self, partition: int | Ints) -> Iterator[tuple[int, Longs]]:
        """Each partition's number, with the positions of its records in their order."""
        if not self.values.size:
            return
        if not isinstance(partition, np.ndarray):
            yield partition, np.arange(self.values.size)
            return
        order = np.argsort(partition, kind="stable")
        for which in np.split(order, np.flatnonzero(np.diff(partition[order])) + 1):
            yield int(partition[which[0]]), which

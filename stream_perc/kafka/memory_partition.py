"""One partition of the in-process broker."""

import bisect
import itertools

import numpy as np

from stream_perc.core.arrays import Longs, Spans
from stream_perc.core.headers import encode_headers
from stream_perc.core.records import Records
from stream_perc.kafka.interface import Fetched, Offset, OutOfRange, Partition
from stream_perc.kafka.outgoing import Outgoing

_RECORD_BYTES, _BATCH_BYTES = 53, 2000
"""What the columns take for each record, and their Python objects for each batch."""


class MemoryPartition:
    """Past `retention` bytes the oldest records go, or if it is compacted, those whose key came again."""

    def __init__(self, name: Partition, compacted: bool, retention: float) -> None:
        self.name = name
        self.batches: list[Records] = []
        """None of them is empty."""
        self.start = self.end = 0
        self._compacted, self._retention = compacted, retention
        self._bytes = self._bytes_compacted = 0

    def append(self, outgoing: Outgoing, which: Longs) -> None:
        values, keys = outgoing.values.take(which).compact(), outgoing.keys.take(which).compact()
        number = np.full(len(which), self.name.number, np.int32)
        batch = Records.of(values, self.end)._replace(
            keys=keys, partition=number, timestamp=outgoing.timestamps[which]
        )
        if outgoing.headers:
            own = {name: spans.take(which) for name, spans in outgoing.headers.items()}
            batch = batch._replace(headers=encode_headers(own, len(which)))
        self.batches.append(batch)
        self.end += batch.size
        self._bytes += batch_bytes(batch)
        if not self._compacted:
            while self._bytes > self._retention and len(self.batches) > 1:
                self.delete_before(int(self.batches[1].offset[0]))
        elif self._bytes > max(self._retention, 2 * self._bytes_compacted):
            self.compact()

    def offset(self, at: Offset | int) -> int:
        if isinstance(at, Offset):
            return self.start if at is Offset.EARLIEST else self.end
        for batch in self.batches:
            if len(later := batch.offset[(batch.timestamp >= at) & (batch.offset >= self.start)]):
                return int(later[0])
        return self.end

    def read(self, position: int, budget: int) -> Fetched | None:
        if not self.start <= position <= self.end:
            raise OutOfRange(self.name, position)
        end = self.offset(Offset.LAST_STABLE)
        if position >= end:
            return None
        parts, reached = [], end
        first = bisect.bisect_left(self.batches, position, key=lambda batch: batch.offset[-1])
        for batch in itertools.islice(self.batches, first, None):
            if batch.offset[0] >= end or budget <= 0:
                reached = min(int(batch.offset[0]), end)
                break
            parts.append(batch.take(slice(np.searchsorted(batch.offset, position), None)))
            budget -= batch_bytes(batch)
        return Fetched(self.name, Records.concat(parts or [Records.of(Spans.nulls(0))]), reached, end)

    def delete_before(self, offset: int) -> None:
        self.start = max(self.start, offset)
        while self.batches and self.batches[0].offset[-1] < self.start:
            self._bytes -= batch_bytes(self.batches.pop(0))

    def compact(self) -> None:
        """Keep only the last record of each key, unless it is a tombstone."""
        seen: set[bytes | None] = set()
        kept = []
        for batch in reversed(self.batches):
            live = batch.values.length >= 0
            for i, key in reversed(list(enumerate(batch.keys.tolist()))):
                live[i] &= key not in seen
                seen.add(key)
            if live.any():
                kept.append(batch.take(np.flatnonzero(live)))
        self.batches = kept[::-1]
        self._bytes = self._bytes_compacted = sum(map(batch_bytes, self.batches))


def batch_bytes(batch: Records) -> int:
    headers = 0 if batch.headers is None else len(batch.headers.data)
    return len(batch.values.data) + len(batch.keys.data) + headers + _RECORD_BYTES * batch.size + _BATCH_BYTES

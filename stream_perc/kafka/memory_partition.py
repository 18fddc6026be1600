"""One partition of the in-process broker."""

import bisect
import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Longs, Spans
from stream_perc.core.records import Records
from stream_perc.kafka.interface import Fetched, Offset, OutOfRange, Partition
from stream_perc.kafka.outgoing import Outgoing

_RECORD_BYTES, _BATCH_BYTES = 53, 2000
"""What the columns take for each record, and their Python objects for each batch."""


@dataclass(eq=False)
class Transaction:
    committed: bool | None = None
    """None while it is open."""


class StoredBatch(NamedTuple):
    """Records that were sent together, or with none, a transaction's marker. No reader sees headers."""

    start: int
    stop: int
    records: Records
    transaction: Transaction

    @property
    def bytes(self) -> int:
        data = len(self.records.values.data) + len(self.records.keys.data)
        return data + _RECORD_BYTES * self.records.size + _BATCH_BYTES


_NOTHING = Records.of(Spans.nulls(0))


class MemoryPartition:
    """Past `retention` bytes the oldest records go, or if it is compacted, those whose key came again."""

    def __init__(self, name: Partition, compacted: bool, retention: int | None) -> None:
        self.name = name
        self.batches: list[StoredBatch] = []
        self._compacted, self._retention = compacted, retention
        self._open: dict[Transaction, int] = {}
        self._start = self._end = self._bytes = self._bytes_compacted = 0

    def append(self, outgoing: Outgoing, which: Longs, transaction: Transaction) -> None:
        size = len(which)
        records = Records(
            outgoing.values.take(which).compact(),
            outgoing.keys.take(which).compact(),
            np.full(size, self.name.number, np.int32),
            np.arange(self._end, self._end + size),
            outgoing.timestamps[which],
            np.zeros(size, np.bool_),
        )
        if transaction.committed is None:
            self._open.setdefault(transaction, self._end)
        self._add(StoredBatch(self._end, self._end + size, records, transaction))

    def mark(self, transaction: Transaction) -> None:
        """End a transaction with a marker, which takes up an offset."""
        if self._open.pop(transaction, None) is not None:
            self._add(StoredBatch(self._end, self._end + 1, _NOTHING, transaction))

    def offset(self, at: Offset | int) -> int:
        stable = min(self._open.values(), default=self._end)
        if isinstance(at, Offset):
            return {
                Offset.EARLIEST: self._start,
                Offset.LAST_STABLE: stable,
                Offset.HIGH_WATERMARK: self._end,
            }[at]
        for batch in self.batches:
            offsets = batch.records.offset[
                (batch.records.timestamp >= at) & (batch.records.offset >= self._start)
            ]
            if len(offsets):
                return min(int(offsets[0]), stable)
        return stable

    def read(self, position: int, budget: int) -> Fetched | None:
        if not self._start <= position <= self._end:
            raise OutOfRange(self.name, position)
        end = self.offset(Offset.LAST_STABLE)
        if position >= end:
            return None
        parts, reached = [], end
        first = bisect.bisect_right(self.batches, position, key=lambda batch: batch.stop)
        for batch in itertools.islice(self.batches, first, None):
            if batch.start >= end or budget <= 0:
                reached = min(batch.start, end)
                break
            if batch.transaction.committed and batch.records.size:
                parts.append(batch.records.take(slice(np.searchsorted(batch.records.offset, position), None)))
                budget -= batch.bytes
        return Fetched(self.name, Records.concat(parts or [_NOTHING]), reached, end)

    def delete_before(self, offset: int) -> None:
        self._start = max(self._start, offset)
        while self.batches and self.batches[0].stop <= self._start:
            self._bytes -= self.batches.pop(0).bytes

    def compact(self) -> None:
        """Keep only the last record of each key, unless it is a tombstone."""
        end = self.offset(Offset.LAST_STABLE)
        seen: set[bytes | None] = set()
        kept = []
        for batch in reversed(self.batches):
            if batch.start >= end:
                kept.append(batch)
            elif batch.transaction.committed:
                live = np.zeros(batch.records.size, np.bool_)
                for i, key in reversed(list(enumerate(batch.records.keys.tolist()))):
                    live[i] = key not in seen and batch.records.values.length[i] >= 0
                    seen.add(key)
                if len(which := np.flatnonzero(live)):
                    kept.append(batch._replace(records=batch.records.take(which)))
        self.batches = kept[::-1]
        self._bytes = self._bytes_compacted = sum(batch.bytes for batch in kept)

    def _add(self, batch: StoredBatch) -> None:
        self.batches.append(batch)
        self._end = batch.stop
        self._bytes += batch.bytes
        if self._retention is None:
            return
        if self._compacted:
            if self._bytes > max(self._retention, 2 * self._bytes_compacted):
                self.compact()
            return
        end = min(self.offset(Offset.LAST_STABLE), batch.start)
        while self._bytes > self._retention and self.batches[0].stop <= end:
            self.delete_before(self.batches[0].stop)

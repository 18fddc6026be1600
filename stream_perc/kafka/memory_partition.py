"""One partition of the in-process log."""

import bisect
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Longs, Spans
from stream_perc.core.records import Records
from stream_perc.kafka.interface import Fetched, Offset, OutOfRange, Partition
from stream_perc.kafka.outgoing import Outgoing

_RECORD_BYTES, _RUN_BYTES = 53, 2000
"""What the columns take for each record, and their Python objects for each run."""


@dataclass(eq=False)
class Transaction:
    committed: bool | None = None
    """None while it is open."""


class StoredBatch(NamedTuple):
    """Records that were sent together, or with none, the marker that ends a transaction."""

    start: int
    stop: int
    records: Records
    headers: dict[str, Spans]
    transaction: Transaction

    @property
    def bytes(self) -> int:
        parts = self.records.values, self.records.keys, *self.headers.values()
        return sum(len(part.data) for part in parts) + _RECORD_BYTES * self.records.size + _RUN_BYTES


_NOTHING = Records.of(Spans.nulls(0))


class MemoryPartition:
    """Past `retention` bytes the oldest records go, or if it is compacted, those whose key came again."""

    def __init__(self, name: Partition, compacted: bool, retention: int | None) -> None:
        self.name = name
        self.runs: list[StoredBatch] = []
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
        headers = {name: spans.take(which).compact() for name, spans in outgoing.headers.items()}
        if transaction.committed is None:
            self._open.setdefault(transaction, self._end)
        self._add(StoredBatch(self._end, self._end + size, records, headers, transaction))

    def mark(self, transaction: Transaction) -> None:
        """End a transaction with a marker, which takes up an offset."""
        if self._open.pop(transaction, None) is not None:
            self._add(StoredBatch(self._end, self._end + 1, _NOTHING, {}, transaction))

    def offset(self, at: Offset | int) -> int:
        stable = min(self._open.values(), default=self._end)
        if isinstance(at, Offset):
            return {
                Offset.EARLIEST: self._start,
                Offset.LAST_STABLE: stable,
                Offset.HIGH_WATERMARK: self._end,
            }[at]
        for run in self.runs:
            offsets = run.records.offset[(run.records.timestamp >= at) & (run.records.offset >= self._start)]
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
        for index in range(
            bisect.bisect_right(self.runs, position, key=lambda run: run.stop), len(self.runs)
        ):
            run = self.runs[index]
            if run.start >= end or budget <= 0:
                reached = min(run.start, end)
                break
            if run.transaction.committed and run.records.size:
                parts.append(run.records.take(slice(np.searchsorted(run.records.offset, position), None)))
                budget -= run.bytes
        return Fetched(self.name, Records.concat(parts or [_NOTHING]), reached, end)

    def delete_before(self, offset: int) -> None:
        self._start = max(self._start, offset)
        while self.runs and self.runs[0].stop <= self._start:
            self._bytes -= self.runs.pop(0).bytes

    def compact(self) -> None:
        """Keep only the last record of each key, unless it is a tombstone."""
        end = self.offset(Offset.LAST_STABLE)
        seen: set[bytes | None] = set()
        kept = []
        for run in reversed(self.runs):
            if run.start >= end:
                kept.append(run)
            elif run.transaction.committed:
                live = np.zeros(run.records.size, np.bool_)
                for i, key in reversed(list(enumerate(run.records.keys.tolist()))):
                    live[i] = key not in seen and run.records.values.length[i] >= 0
                    seen.add(key)
                if len(which := np.flatnonzero(live)):
                    headers = {name: spans.take(which) for name, spans in run.headers.items()}
                    kept.append(run._replace(records=run.records.take(which), headers=headers))
        self.runs = kept[::-1]
        self._bytes = self._bytes_compacted = sum(run.bytes for run in kept)

    def _add(self, run: StoredBatch) -> None:
        self.runs.append(run)
        self._end = run.stop
        self._bytes += run.bytes
        if self._retention is None:
            return
        if self._compacted:
            if self._bytes > max(self._retention, 2 * self._bytes_compacted):
                self.compact()
            return
        while self._bytes > self._retention and self.runs[0].stop <= min(
            self.offset(Offset.LAST_STABLE), run.start
        ):
            self.delete_before(self.runs[0].stop)

"""Buffers of fetched records, and reading given ranges of offsets."""

from collections.abc import Sequence

import numpy as np

from stream_perc.core.arrays import Spans
from stream_perc.core.records import Records
from stream_perc.kafka.interface import Broker, Offset, OutOfRange, Partition, Unreadable
from stream_perc.service.context import Check
from stream_perc.service.state_records import OffsetRange

NO_RECORDS = Records.of(Spans.nulls(0))

_FULL_BYTES = 1 << 20
"""A partition is paused while this much of it is buffered, so that memory stays bounded."""


def concat(parts: Sequence[Records]) -> Records:
    """Records end to end, copying only the slice of each part's buffer that it uses."""
    parts = [part for part in parts if part.size]
    if len(parts) < 2:
        return parts[0] if parts else NO_RECORDS
    return Records.concat(
        [
            p._replace(
                values=_trimmed(p.values), keys=_trimmed(p.keys), headers=p.headers and _trimmed(p.headers)
            )
            for p in parts
        ]
    )


def memory_bytes(records: Records) -> int:
    """An estimate, which allows 64 bytes for each record's columns."""
    headers = 0 if records.headers is None else records.headers.length.sum()
    return int(records.values.length.sum() + records.keys.length.sum() + headers) + 64 * records.size


def _trimmed(spans: Spans) -> Spans:
    used = spans.length > 0
    if not used.any():
        return Spans(spans.data[:0], np.zeros_like(spans.start), spans.length)
    start = spans.start[used]
    low, high = start.min(), (start + spans.length[used]).max()
    return Spans(spans.data[low:high], np.where(used, spans.start - low, 0), spans.length)


class PartitionBuffer:
    """One partition's records from offset `start` up to `position`."""

    def __init__(self, start: int) -> None:
        self.start = self.position = start
        self.records = NO_RECORDS

    @property
    def full(self) -> bool:
        return memory_bytes(self.records) > _FULL_BYTES

    def add(self, records: Records, position: int) -> None:
        self.records, self.position = concat([self.records, records]), position

    def pop(self, stop: int) -> Records:
        """The records below this offset."""
        cut = int(np.searchsorted(self.records.offset, stop))
        head, self.records = self.records.take(slice(cut)), self.records.take(slice(cut, None))
        self.start = stop
        return head


class RangeReader:
    """Reads ranges of offsets, cheaply when each begins where the last one ended."""

    def __init__(self, broker: Broker) -> None:
        self._broker, self._reader = broker, broker.reader()
        self._buffers: dict[Partition, PartitionBuffer] = {}

    def read(self, ranges: Sequence[OffsetRange], check: Check) -> list[Records]:
        """What is left of each range. No two may be of one partition."""
        stops = {part.partition: part.stop for part in ranges}
        for part in ranges:
            buffer = self._buffers.get(part.partition)
            if buffer is None or buffer.start != part.start:
                self._buffers[part.partition] = PartitionBuffer(part.start)
                self._reader.seek({part.partition: part.start})
        while short := [p for p, stop in stops.items() if self._buffers[p].position < stop]:
            check()
            self._reader.pause([p for p, buffer in self._buffers.items() if p not in short and buffer.full])
            self._reader.resume(short)
            if not self._fetch():
                ends = self._broker.offsets(short, Offset.HIGH_WATERMARK)
                stops |= {p: min(stops[p], end) for p, end in ends.items()}
        return [self._buffers[part.partition].pop(part.stop) for part in ranges]

    def drop(self, *partitions: Partition) -> None:
        """Stop reading these partitions, or else all."""
        gone = [p for p in self._buffers if p in partitions or not partitions]
        self._reader.drop(gone)
        for partition in gone:
            del self._buffers[partition]

    def close(self) -> None:
        self._reader.close()

    def _fetch(self) -> bool:
        try:
            parts = self._reader.poll(0.5)
        except OutOfRange as error:
            start = self._broker.offsets([error.partition], Offset.EARLIEST)[error.partition]
            if start <= error.offset:
                # Seeking clears the error, for when the log has grown to that offset.
                self._skip(error.partition, error.offset)
                self._reader.pause([error.partition])
                return False
            self._skip(error.partition, start)
            return True
        except Unreadable as error:
            self._skip(error.partition, error.resume)
            return True
        for part in parts:
            self._buffers[part.partition].add(part.records, part.position)
        return bool(parts)

    def _skip(self, partition: Partition, position: int) -> None:
        self._buffers[partition].position = position
        self._reader.seek({partition: position})

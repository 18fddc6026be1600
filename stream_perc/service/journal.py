"""A journal entry: how it is drawn up as records are processed, and how it puts them in order again."""

from collections.abc import Sequence

import numpy as np
import xxhash
import zstandard

from stream_perc.core.arrays import Longs, Spans
from stream_perc.core.records import Records
from stream_perc.kafka.interface import Partition
from stream_perc.service.record_buffers import joined, weight
from stream_perc.service.state_records import Entry, Positions, Range


def sources(records: Records) -> Longs:
    """A number for each record's topic and partition, as `source` gives it."""
    return 2 * records.partition.astype(np.int64) + records.is_label


def source(partition: Partition, topic: str) -> int:
    """`topic` is the input topic; any other holds labels."""
    return 2 * partition.number + (partition.topic != topic)


def marked(records: Records, partition: Partition, topic: str) -> Records:
    if partition.topic == topic:
        return records
    return records._replace(is_label=np.ones(records.size, np.bool_))


def after(positions: Positions, records: Records, topic: str) -> Positions:
    """The positions once these records have been processed."""
    partitions = {source(partition, topic): partition for partition in positions}
    stops = np.zeros(max(partitions) + 1, np.int64)
    np.maximum.at(stops, sources(records), records.offset + 1)
    return positions | {
        partition: int(stops[number]) for number, partition in partitions.items() if stops[number]
    }


class Checksums:
    """Neither depends on how the records were cut into batches."""

    def __init__(self) -> None:
        self._input, self._predictions = xxhash.xxh3_64(), xxhash.xxh3_64()

    def add(self, records: Records, predictions: Spans) -> None:
        columns = sources(records), records.offset, records.timestamp, records.values.length
        self._input.update(np.column_stack(columns).astype("<i8", copy=False).ravel().data)
        self._predictions.update(predictions.data.data)

    def digests(self) -> tuple[str, str]:
        return self._input.hexdigest(), self._predictions.hexdigest()


class Draft:
    """The entry for the commit under way."""

    def __init__(self, topic: str, positions: Positions) -> None:
        self.positions = positions
        self.mixed: dict[str, Range] = {}
        self.size = self.weight = 0
        self._topic, self._before = topic, positions
        self._sources = [np.zeros(0, np.int64)]
        self._checksums = Checksums()

    @property
    def empty(self) -> bool:
        return not self.mixed and self.positions == self._before

    def add(self, records: Records, predictions: Spans) -> None:
        self.size += records.size
        self.weight += weight(records)
        self._sources.append(sources(records))
        self._checksums.add(records, predictions)

    def entry(self) -> Entry:
        moved = {source(p, self._topic): p for p, at in self.positions.items() if at != self._before[p]}
        numbers = sorted(moved)
        order = np.searchsorted(numbers, np.concatenate(self._sources))
        sizes = np.bincount(order, minlength=len(numbers)).tolist()
        partitions = [moved[number] for number in numbers]
        ranges = [
            Range(p, self._before[p], self.positions[p], n) for p, n in zip(partitions, sizes, strict=True)
        ]
        interleaved = (np.diff(order) < 0).any()
        of_input, of_predictions = self._checksums.digests()
        return Entry(
            mixed=self.mixed,
            ranges=ranges,
            order=zstandard.compress(order.astype("<u2").tobytes(), 1) if interleaved else b"",
            input_checksum=of_input,
            predictions_checksum=of_predictions,
        )


def in_order(entry: Entry, parts: Sequence[Records], topic: str) -> Records:
    """The records of an entry's ranges as they were processed. Any that are gone leave their turns empty."""
    pairs = list(zip(entry.ranges, parts, strict=True))
    records = joined([marked(part, span.partition, topic) for span, part in pairs])
    if not entry.order or any(part.size > span.size for span, part in pairs):
        return records
    turns = np.argsort(np.frombuffer(zstandard.decompress(entry.order), "<u2"), kind="stable")
    ends = np.cumsum([span.size for span in entry.ranges])
    taken = [turns[end - part.size : end] for end, part in zip(ends, parts, strict=True)]
    return records.take(np.argsort(np.concatenate(taken), kind="stable"))

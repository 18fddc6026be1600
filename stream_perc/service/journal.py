"""A journal entry: how it is built as records are processed, and how a replay puts them in order again."""

from collections.abc import Sequence

import numpy as np
import xxhash
import zstandard

from stream_perc.core.arrays import Longs, Spans
from stream_perc.core.records import Records
from stream_perc.kafka.interface import Offsets, Partition
from stream_perc.service.record_buffers import concat, memory_bytes
from stream_perc.service.state_records import JournalEntry, OffsetRange
from stream_perc.settings import ModelSettings


def source_ids(records: Records) -> Longs:
    """A number for each record's topic and partition, as `source_id` gives it."""
    return 2 * records.partition.astype(np.int64) + records.is_label


def source_id(partition: Partition, topic: str) -> int:
    """`topic` is the input topic; any other holds labels."""
    return 2 * partition.number + (partition.topic != topic)


def mark_labels(records: Records, partition: Partition, topic: str) -> Records:
    if partition.topic == topic:
        return records
    return records._replace(is_label=np.ones(records.size, np.bool_))


def offsets_after(offsets: Offsets, records: Records, topic: str) -> Offsets:
    """The offsets once these records have been processed."""
    partitions = {source_id(partition, topic): partition for partition in offsets}
    stops = np.zeros(max(partitions) + 1, np.int64)
    np.maximum.at(stops, source_ids(records), records.offset + 1)
    return {p: int(stops[number]) or offsets[p] for number, p in partitions.items()}


class Checksums:
    """Neither depends on how the records were cut into batches."""

    def __init__(self) -> None:
        self._input, self._predictions = xxhash.xxh3_64(), xxhash.xxh3_64()

    def add(self, records: Records, predictions: Spans) -> None:
        columns = source_ids(records), records.offset, records.timestamp, records.values.length
        self._input.update(np.column_stack(columns).astype("<i8", copy=False).ravel().data)
        self._predictions.update(predictions.data.data)

    def digests(self) -> tuple[str, str]:
        return self._input.hexdigest(), self._predictions.hexdigest()


class EntryBuilder:
    """The entry for the commit under way."""

    def __init__(self, topic: str, offsets: Offsets) -> None:
        self.offsets = offsets
        self.model_updates: dict[int, OffsetRange] = {}
        self.size = self.input_bytes = 0
        self._topic, self._before = topic, offsets
        self._source_ids = [np.zeros(0, np.int64)]
        self._checksums = Checksums()

    @property
    def empty(self) -> bool:
        return not self.model_updates and self.offsets == self._before

    def add(self, records: Records, predictions: Spans) -> None:
        self.size += records.size
        self.input_bytes += memory_bytes(records)
        self._source_ids.append(source_ids(records))
        self._checksums.add(records, predictions)

    def build(self, settings: ModelSettings | None = None) -> JournalEntry:
        moved = {source_id(p, self._topic): p for p, at in self.offsets.items() if at != self._before[p]}
        numbers = sorted(moved)
        order = np.searchsorted(numbers, np.concatenate(self._source_ids))
        sizes = np.bincount(order, minlength=len(numbers)).tolist()
        partitions = zip(map(moved.__getitem__, numbers), sizes, strict=True)
        ranges = [OffsetRange(p, self._before[p], self.offsets[p], size) for p, size in partitions]
        interleaved = (np.diff(order) < 0).any()
        of_input, of_predictions = self._checksums.digests()
        return JournalEntry(
            settings=settings,
            model_updates=self.model_updates,
            ranges=ranges,
            order=zstandard.compress(order.astype("<u2").tobytes(), 1) if interleaved else b"",
            input_checksum=of_input,
            predictions_checksum=of_predictions,
        )


def replay_order(entry: JournalEntry, parts: Sequence[Records], topic: str) -> Records:
    """The records of an entry's ranges as they were processed. Any that are gone are left out."""
    pairs = list(zip(entry.ranges, parts, strict=True))
    records = concat([mark_labels(part, span.partition, topic) for span, part in pairs])
    if not entry.order or any(part.size > span.size for span, part in pairs):
        return records
    places = np.argsort(np.frombuffer(zstandard.decompress(entry.order), "<u2"), kind="stable")
    ends = np.cumsum([span.size for span in entry.ranges])
    taken = [places[end - part.size : end] for end, part in zip(ends, parts, strict=True)]
    return records.take(np.argsort(np.concatenate(taken), kind="stable"))

"""The sync topic, `{name}.mix`, where each task of a parallel service sends its report and model update.

A message is cut into records with the keys TASK/PART/PARTS/FORMAT. Readers pass over a format that is newer
than theirs, as release 0.2.0 does over any such key, so that old members live through a rolling update.
"""

import threading
from contextlib import closing, suppress
from typing import Any, NamedTuple

import msgspec

from stream_perc.core.arrays import Spans
from stream_perc.core.records import Records
from stream_perc.kafka.interface import BrokerError, Offset, OutOfRange, Partition, Unreadable
from stream_perc.persistence.format_1 import topics as format_1
from stream_perc.service.context import Check, Context
from stream_perc.service.errors import DamagedRecord
from stream_perc.service.record_buffers import RangeReader
from stream_perc.service.state_records import FORMAT, OffsetRange, Versioned, decode, split
from stream_perc.service.thread_group import ThreadGroup
from stream_perc.service.topics import partitions_in


class SyncHeader(Versioned):
    generation: str
    report: dict[str, Any]


class SyncMessage(NamedTuple):
    header: SyncHeader
    model_update: bytes
    offsets: OffsetRange


def encode_message(
    task: int, generation: str, report: dict[str, Any], model_update: bytes, size_limit: int
) -> tuple[Spans, Spans]:
    """The values and keys of a message's records."""
    chunks = split(msgspec.json.encode(SyncHeader(generation, report)) + b"\n" + model_update, size_limit)
    keys = [f"{task}/{part}/{len(chunks)}/{FORMAT}".encode() for part in range(len(chunks))]
    return Spans.of(chunks), Spans.of(keys)


def model_update_in(records: Records, task: int) -> bytes | None:
    message = _MessageAssembler().add(Partition("", 0), records).get(task)
    return message.model_update if message else None


class _MessageAssembler:
    def __init__(self) -> None:
        self._begun: dict[int, tuple[int, list[bytes]]] = {}

    def add(self, partition: Partition, records: Records) -> dict[int, SyncMessage]:
        """The latest message of each task that these records complete."""
        messages = {}
        for i, (key, offset) in enumerate(zip(records.keys.tolist(), records.offset.tolist(), strict=True)):
            with suppress(ValueError, DamagedRecord):
                task, part, parts, version = map(int, format_1.sync_key(key or b"").split(b"/"))
                begun = self._begun.pop(task, None)
                start, chunks = begun if begun and part else (offset, [])
                if part != len(chunks) or version > FORMAT:
                    continue
                chunks.append(records.values.at(i) or b"")
                if len(chunks) < parts:
                    self._begun[task] = start, chunks
                    continue
                header, _, update = b"".join(chunks).partition(b"\n")
                offsets = OffsetRange(partition, start, offset + 1, parts)
                messages[task] = SyncMessage(decode(header, SyncHeader), update, offsets)
        return messages


class SyncTopic:
    """The latest message of every task. One thread of each process keeps it current."""

    def __init__(self, context: Context) -> None:
        self.loaded = threading.Event()
        self._context = context
        self._messages: dict[int, SyncMessage] = {}

    def latest(self, generation: str) -> dict[int, SyncMessage]:
        return {task: m for task, m in sorted(self._messages.items()) if m.header.generation == generation}

    def run(self, threads: ThreadGroup) -> None:
        while not threads.stopping.is_set():
            try:
                self._follow(threads)
            except (OutOfRange, Unreadable):
                threads.stopping.wait(0.1)
            except BrokerError as error:
                self._context.metrics.set_problem("sync", str(error))
                threads.stopping.wait(1)

    def _follow(self, threads: ThreadGroup) -> None:
        broker, topic = self._context.broker, self._context.settings.topics.mix
        partitions, assembler = partitions_in(broker.describe(topic)), _MessageAssembler()
        tasks = range(broker.describe(self._context.settings.topic).partitions)
        starts = broker.offsets(partitions, Offset.EARLIEST)
        ends = broker.offsets(partitions, Offset.LAST_STABLE)
        with closing(RangeReader(broker)) as ranges:
            for p in partitions:
                expected = set(tasks[p.number :: len(partitions)])
                self._read_tail(ranges, OffsetRange(p, starts[p], ends[p], 0), expected, threads.check)
        self.loaded.set()
        with closing(broker.reader()) as reader:
            reader.seek(ends)
            while not threads.stopping.is_set():
                self._context.metrics.set_problem("sync", None)
                for part in reader.poll(0.5):
                    self._messages = self._messages | assembler.add(part.partition, part.records)

    def _read_tail(self, reader: RangeReader, whole: OffsetRange, tasks: set[int], check: Check) -> None:
        """Read ever more of a partition's tail, until it holds a message of each of these tasks."""
        start, length = whole.stop, 4
        messages: dict[int, SyncMessage] = {}
        while start > whole.start and not tasks <= messages.keys():
            start, length = max(whole.start, whole.stop - length), length * 4
            (records,) = reader.read([whole._replace(start=start)], check)
            messages = _MessageAssembler().add(whole.partition, records)
        reader.drop()
        self._messages = self._messages | messages

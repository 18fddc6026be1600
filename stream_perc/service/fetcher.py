"""An active task's first thread: it fetches records, puts them in order, and decodes them."""

import queue
import time
from contextlib import closing
from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Longs
from stream_perc.core.records import Records
from stream_perc.decode.events import LATE_LABEL, Events
from stream_perc.kafka.interface import (
    BrokerUnavailable,
    Fetched,
    MissingTopic,
    Offset,
    Offsets,
    OutOfRange,
    Partition,
    Reader,
    Unreadable,
    ids_differ,
)
from stream_perc.service.context import Context
from stream_perc.service.journal import mark_labels, offsets_after
from stream_perc.service.ordering import TimeMerger
from stream_perc.service.record_buffers import NO_RECORDS, concat
from stream_perc.service.recovery import Recovered
from stream_perc.service.thread_group import ThreadGroup

_HOUR = 3_600_000
"""Without --label-wait, a record dated this many milliseconds after its neighbours holds none of them up."""
_PAUSE_SECONDS, _PARALLEL_PAUSE_SECONDS, _THROTTLED_PAUSE_SECONDS = 0.025, 0.1, 2.0
"""Between fetches at the end of the log, where each costs a commit. A parallel group has many tasks."""
_TOPIC_CHECK_SECONDS = 0.05
"""Topic ids are checked after a silence this long, which is less than it takes to replace a topic."""


class _TopicRecreated(Exception):
    """What was fetched may be from another topic of the same name."""


class FetchProgress(NamedTuple):
    offsets: Offsets
    leader_epochs: dict[Partition, int]
    """Those of the latest records fetched."""
    backlog: int
    """The offsets in the log beyond those fetched."""


class InputBatch(NamedTuple):
    records: Records
    events: Events | None
    """None when only offsets have moved."""
    progress: FetchProgress
    """Where the partitions stand after these records."""
    decode_seconds: float


class Fetcher:
    def __init__(self, context: Context, threads: ThreadGroup, recovered: Recovered) -> None:
        pipeline, position = recovered.replica.pipeline, recovered.replica.position
        self.batches: queue.Queue[InputBatch] = queue.Queue(1)
        self.batch_size = 64
        """The most records in a batch. The learning thread sets it."""
        self.needs_recovery = False
        """An offset is no longer in the log, or its topic is gone."""
        self._context, self._threads, self._pipeline = context, threads, pipeline
        self._pause = _PARALLEL_PAUSE_SECONDS if context.settings.parallel else _PAUSE_SECONDS
        self._unchecked: list[Fetched] = []
        self._broker, self._topic = context.broker, context.settings.topic
        self._offsets, self._topic_ids = position.offsets, position.topic_ids
        self._leader_epochs, self._last_fetched, self._backlog = recovered.leader_epochs, 0.0, 0
        self._merger: TimeMerger | None = None
        if len(self._offsets) > 1 and (context.settings.label_topic or pipeline.settings.label_wait):
            self._merger = self._new_merger()

    def run(self, name: str) -> None:
        metrics, threads = self._context.metrics, self._threads
        with closing(self._broker.reader()) as reader:
            reader.seek(self._offsets, self._leader_epochs)
            try:
                while not threads.stopping.is_set():
                    try:
                        threads.stopping.wait(self._fetch_once(reader))
                        metrics.set_problem(name, None)
                    except BrokerUnavailable as error:
                        metrics.set_problem(name, str(error))
                        threads.stopping.wait(0.5)
            except (OutOfRange, MissingTopic, _TopicRecreated):
                self.needs_recovery = True
            finally:
                metrics.set_problem(name, None)

    def _fetch_once(self, reader: Reader) -> float:
        """Returns the seconds to pause before the next."""
        parts = self._poll(reader, 0.02 if self._merger and self._merger.holding else 0.5)
        self._leader_epochs = self._leader_epochs | {part.partition: part.leader_epoch for part in parts}
        began, self._backlog = time.monotonic(), sum(max(part.end - part.position, 0) for part in parts)
        if parts and not self._merger:
            offsets = {part.partition: part.position for part in parts}
            self._decode(concat([part.records for part in parts]), offsets)
            if self._merger:
                parts = [self._not_emitted(part) for part in parts]
        if self._merger and (parts or self._merger.holding):
            self._merge(self._merger, reader, parts)
        if not parts or self._backlog:
            return 0
        pause = _THROTTLED_PAUSE_SECONDS if self._broker.throttle.request_quota else self._pause
        return began + pause - time.monotonic()

    def _poll(self, reader: Reader, timeout: float) -> list[Fetched]:
        try:
            parts = self._unchecked = self._unchecked or reader.poll(timeout)
        except Unreadable as error:
            self._context.metrics.warn("unreadable", f"{error}, and were passed over")
            reader.seek({error.partition: error.resume})
            return [Fetched(error.partition, NO_RECORDS, error.resume, error.resume)]
        if parts:
            if time.monotonic() - self._last_fetched > _TOPIC_CHECK_SECONDS:
                self._check_topics({part.partition.topic for part in parts})
            self._last_fetched, self._unchecked = time.monotonic(), []
        return [p._replace(records=mark_labels(p.records, p.partition, self._topic)) for p in parts]

    def _check_topics(self, topics: set[str]) -> None:
        """A fetch names its topic, so it reads on from the old offset in one that was made again."""
        if any(ids_differ(self._broker.describe(topic).id, self._topic_ids[topic]) for topic in topics):
            raise _TopicRecreated

    def _merge(self, merger: TimeMerger, reader: Reader, parts: list[Fetched]) -> None:
        for part in parts:
            merger.add(part)
        records, offsets = merger.release(self._broker.offsets(self._offsets, Offset.LAST_STABLE))
        full = merger.full()
        reader.pause(full)
        reader.resume(self._offsets.keys() - full)
        if offsets != self._offsets:
            self._decode(records, offsets)

    def _decode(self, records: Records, final: Offsets) -> None:
        """Emit records in batches. At the first late label it stops, for the rest to be merged by time."""
        at = 0
        while True:
            began = time.thread_time()
            part = records.take(slice(at, at + self.batch_size))
            at += part.size
            events = self._pipeline.decode(part) if part.size else None
            unmerged = not self._merger and len(self._offsets) > 1
            if events and unmerged and (events.record_kind == LATE_LABEL).any():
                self._merger = self._new_merger()
                return
            reached = final if at == records.size else offsets_after(self._offsets, part, self._topic)
            self._offsets = {**self._offsets, **reached}
            progress = FetchProgress(self._offsets, self._leader_epochs, self._backlog)
            self._threads.put(self.batches, InputBatch(part, events, progress, time.thread_time() - began))
            if at == records.size:
                return

    def _not_emitted(self, part: Fetched) -> Fetched:
        sent = int(np.searchsorted(part.records.offset, self._offsets[part.partition]))
        return part._replace(records=part.records.take(slice(sent, None)))

    def _new_merger(self) -> TimeMerger:
        wait = self._pipeline.settings.label_wait or _HOUR
        return TimeMerger(self._offsets, self._topic, wait, self._times)

    def _times(self, records: Records) -> Longs:
        if self._pipeline.settings.events.time is None:
            return records.timestamp
        return self._pipeline.decode(records).time

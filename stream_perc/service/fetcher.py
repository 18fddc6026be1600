"""A lane's first thread: it fetches records, puts them in order, and decodes them."""

import queue
import time
from collections.abc import Callable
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
    OutOfRange,
    Partition,
    Reader,
    Unreadable,
    ids_differ,
)
from stream_perc.service.context import Context
from stream_perc.service.journal import after, marked
from stream_perc.service.ordering import TimeOrder
from stream_perc.service.record_buffers import NOTHING, joined
from stream_perc.service.replica import Replica
from stream_perc.service.state_records import Positions
from stream_perc.service.thread_group import ThreadGroup

_HOUR = 3_600_000
_THROTTLED_PAUSE_SECONDS = 2.0
_SILENCE_SECONDS = 0.05
"""Less than it takes to delete a topic, make it again and write to it."""


class _Recreated(Exception):
    """What was fetched may be from another topic of the same name."""


class FetchProgress(NamedTuple):
    positions: Positions
    leader_epochs: dict[Partition, int]
    """Those of the latest records fetched."""
    backlog: int
    """The offsets in the log beyond those fetched."""


class InputBatch(NamedTuple):
    records: Records
    events: Events | None
    """None when only positions have moved."""
    progress: FetchProgress
    """Where the partitions stand after these records."""
    seconds: float
    """The CPU time of decoding."""


class Fetcher:
    def __init__(self, context: Context, replica: Replica, pause: float) -> None:
        pipeline, positions = replica.pipeline, replica.positions
        self.pieces: queue.Queue[InputBatch] = queue.Queue(1)
        self.size = 64
        """The most records in a piece. The model's thread sets it."""
        self.lost = False
        """A position is no longer in the log, which only a new opening can settle."""
        self._context, self._pipeline, self._pause = context, pipeline, pause
        self._epochs = dict(replica.leader_epochs)
        self._unchecked: list[Fetched] = []
        self._topic = context.settings.topic
        self._positions, self._topic_ids = dict(positions), replica.topic_ids
        self._heard, self._backlog = 0.0, 0
        self._order: TimeOrder | None = None
        if len(positions) > 1 and (context.settings.label_topic or pipeline.settings.label_wait):
            self._order = self._time_order()

    def run(self, crew: ThreadGroup, name: str) -> None:
        meter = self._context.meter
        with closing(self._context.log.reader()) as reader:
            reader.seek(self._positions, self._epochs)
            try:
                while not crew.dismissed.is_set():
                    try:
                        crew.dismissed.wait(self._round(reader, lambda piece: crew.put(self.pieces, piece)))
                        meter.wait_out(name, None)
                    except BrokerUnavailable as error:
                        meter.wait_out(name, str(error))
                        crew.dismissed.wait(0.5)
            except (OutOfRange, MissingTopic, _Recreated):
                self.lost = True
            finally:
                meter.wait_out(name, None)

    def _round(self, reader: Reader, hand_on: Callable[[InputBatch], None]) -> float:
        """Returns the seconds to pause, since at the end of the log each round costs a fetch and a commit."""
        parts = self._poll(reader, 0.02 if self._order and self._order.holding else 0.5)
        self._epochs = self._epochs | {part.partition: part.leader_epoch for part in parts}
        began, self._backlog = time.monotonic(), sum(max(part.end - part.position, 0) for part in parts)
        if parts and not self._order:
            positions = {part.partition: part.position for part in parts}
            self._cut(joined([part.records for part in parts]), positions, hand_on)
            if self._order:
                parts = [self._unsent(part) for part in parts]
        if self._order and (parts or self._order.holding):
            self._merge(self._order, reader, parts, hand_on)
        if not parts or self._backlog:
            return 0
        pause = _THROTTLED_PAUSE_SECONDS if self._context.log.throttle.request_quota else self._pause
        return began + pause - time.monotonic()

    def _poll(self, reader: Reader, timeout: float) -> list[Fetched]:
        try:
            parts = self._unchecked = self._unchecked or reader.poll(timeout)
        except Unreadable as error:
            self._context.meter.warn("unreadable", f"{error}, and were passed over")
            reader.seek({error.partition: error.resume})
            return [Fetched(error.partition, NOTHING, error.resume, error.resume)]
        if parts:
            if time.monotonic() - self._heard > _SILENCE_SECONDS:
                self._check_topics({part.partition.topic for part in parts})
            self._heard, self._unchecked = time.monotonic(), []
        return [part._replace(records=marked(part.records, part.partition, self._topic)) for part in parts]

    def _check_topics(self, topics: set[str]) -> None:
        """A fetch names its topic, so it reads on from the old offset in one that was made again."""
        if any(ids_differ(self._context.log.describe(topic).id, self._topic_ids[topic]) for topic in topics):
            raise _Recreated

    def _merge(
        self, order: TimeOrder, reader: Reader, parts: list[Fetched], hand_on: Callable[[InputBatch], None]
    ) -> None:
        for part in parts:
            order.add(part)
        records, positions = order.release(self._context.log.offsets(self._positions, Offset.LAST_STABLE))
        full = order.full()
        reader.pause(full)
        reader.resume(self._positions.keys() - full)
        if positions != self._positions:
            self._cut(records, positions, hand_on)

    def _cut(self, records: Records, final: Positions, hand_on: Callable[[InputBatch], None]) -> None:
        """Hand records on in pieces. At the first late label it stops, for the rest to be ordered."""
        at = 0
        while True:
            began = time.thread_time()
            part = records.take(slice(at, at + self.size))
            at += part.size
            events = self._pipeline.decode(part) if part.size else None
            if (
                events
                and not self._order
                and len(self._positions) > 1
                and (events.record_kind == LATE_LABEL).any()
            ):
                self._order = self._time_order()
                return
            self._positions = (
                self._positions | final if at == records.size else after(self._positions, part, self._topic)
            )
            progress = FetchProgress(self._positions, self._epochs, self._backlog)
            hand_on(InputBatch(part, events, progress, time.thread_time() - began))
            if at == records.size:
                return

    def _unsent(self, part: Fetched) -> Fetched:
        sent = int(np.searchsorted(part.records.offset, self._positions[part.partition]))
        return part._replace(records=part.records.take(slice(sent, None)))

    def _time_order(self) -> TimeOrder:
        wait = self._pipeline.settings.label_wait or _HOUR
        return TimeOrder(self._positions, self._topic, wait, self._times)

    def _times(self, records: Records) -> Longs:
        if self._pipeline.settings.events.time is None:
            return records.timestamp
        return self._pipeline.decode(records).time

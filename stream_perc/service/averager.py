"""When a task of a parallel service sends its model update, and averages the others' in."""

import math
import time
from typing import Any

from stream_perc.core.arrays import Spans
from stream_perc.kafka.congestion import CongestionWindow
from stream_perc.service.context import Context
from stream_perc.service.replica import Replica
from stream_perc.service.state_records import OffsetRange
from stream_perc.service.sync_topic import SyncTopic, encode_message

_MIN_LABELS, _GROWTH = 100, 1.25
"""A new model changes fast, so it synchronizes whenever it has learned a quarter more."""
_CPU_FRACTION, _BYTES_A_SECOND, _MAX_INTERVAL_SECONDS = 0.01, 1 << 20, 10
"""It also does so once a second, or less often where that would cost more than this."""


class Averager:
    """The clock may decide when to synchronize, because each averaging is journalled."""

    def __init__(self, context: Context, task_id: str, sync_topic: SyncTopic, replica: Replica) -> None:
        self.partition = context.partition_for(context.settings.topics.mix, task_id)
        self.records_read = 0
        self._size_limit = context.broker.size_limit(self.partition.topic)
        self._task, self._sync_topic = int(task_id), sync_topic
        self._generation, self._pipeline = replica.position.generation, replica.pipeline
        self._report: dict[str, Any] = {}
        self._records_reported = -1
        self._averaged: dict[int, OffsetRange] = {}
        self._next_time, self._next_version, self._averaging_seconds = -math.inf, 0, 0.0

    @property
    def has_grown(self) -> bool:
        return self._pipeline.version >= self._next_version

    @property
    def due(self) -> bool:
        return self.has_grown or time.monotonic() >= self._next_time

    @property
    def max_batch(self) -> int:
        """Small enough that a backlog is not learned in one go, before any averaging."""
        return max(_MIN_LABELS, max(self._pipeline.version, self.records_read) // 8)

    def message(self, window: CongestionWindow) -> tuple[Spans, Spans] | None:
        """The values and keys to send, if the task has read anything since its last report."""
        began, on_timer, message = time.thread_time(), time.monotonic() >= self._next_time, None
        if self._records_reported < self.records_read:
            if on_timer:  # The report is the dearest part, so growth alone does not renew it.
                self._report, self._records_reported = self._pipeline.report(), self.records_read
            update = self._pipeline.model_update()
            message = encode_message(self._task, self._generation, self._report, update, self._size_limit)
        if on_timer:
            size = len(message[0].data) if message else 0
            cpu_seconds = time.thread_time() - began + self._averaging_seconds
            interval = min(max(cpu_seconds / _CPU_FRACTION, size / _BYTES_A_SECOND, 1), _MAX_INTERVAL_SECONDS)
            if window.congested:
                # The window is then about a second's worth, and predictions need most of it.
                interval = max(interval, 4 * size / window.bytes)
            self._next_time = time.monotonic() + interval
        return message

    def average(self) -> dict[int, OffsetRange]:
        """Average the others' latest model updates in, if any is new, and return where they lie."""
        began, pipeline = time.thread_time(), self._pipeline
        others = self._sync_topic.latest(self._generation)
        others.pop(self._task, None)
        ranges = {task: message.offsets for task, message in others.items()}
        is_new = bool(ranges) and ranges != self._averaged and not pipeline.settings.freeze
        if is_new:
            pipeline.average({task: message.model_update for task, message in others.items()})
            self._averaged = ranges
        self._averaging_seconds = time.thread_time() - began
        self._next_version = max(pipeline.version + _MIN_LABELS, int(pipeline.version * _GROWTH))
        return ranges if is_new else {}

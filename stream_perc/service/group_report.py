"""One report for a parallel group, which any member can give."""

import threading
import time
from typing import Any

from stream_perc.evaluation.group_report import group_report
from stream_perc.persistence import model_updates
from stream_perc.service.state_records import OffsetRange
from stream_perc.service.sync_topic import SyncTopic

_CPU_FRACTION, _MAX_AGE_SECONDS = 1 / 30, 10
"""The search for a witness across partitions is dear, so a report is kept for a while."""
_MISROUTED_LABELS = (
    "Under --parallel a late label meets its event only in the same partition number. Key both by id, "
    "and give librdkafka's producers partitioner=murmur2_random, to hash as Java, feed and /events do."
)


class GroupReporter:
    def __init__(self, sync_topic: SyncTopic) -> None:
        self._sync_topic = sync_topic
        self._lock = threading.Lock()
        self._sources: list[OffsetRange] = []
        self._report: dict[str, Any] | None = None
        self._expires = 0.0

    def report(self, generation: str) -> dict[str, Any] | None:
        """None until a task has sent a message."""
        with self._lock:
            messages = self._sync_topic.latest(generation)
            sources = [message.offsets for message in messages.values()]
            if sources and sources != self._sources and time.monotonic() >= self._expires:
                began = time.thread_time()
                reports = {task: message.header.report for task, message in messages.items()}
                updates = (model_updates.load(message.model_update) for message in messages.values())
                self._report = group_report(reports, updates)
                # Producers that hash keys differently send at least half of the labels to the wrong task.
                join = self._report["join"]
                if 2 * (join["unmatched"] - join["earlier_records"]) >= max(join["joined"], 20):
                    self._report["warnings"].append(_MISROUTED_LABELS)
                # The first search may load kernels, which says nothing of the next.
                seconds = time.thread_time() - began if self._sources else 0
                age = min(seconds / _CPU_FRACTION, _MAX_AGE_SECONDS)
                self._sources, self._expires = sources, time.monotonic() + age
            return self._report

"""A process's own counters, latencies, warnings and problems."""

import logging
import threading
import time
from collections import Counter, deque
from typing import Any

import numpy as np

from stream_perc.core.arrays import Floats

logger = logging.getLogger("stream_perc.service")

_BOUNDS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.5, 1.0, 2.5, 10.0, 60.0, 600.0]
_RATE_SECONDS = 5
_RECOVERY_COUNTS = "recoveries", "inexact_recoveries", "damaged_snapshots"
_INPUT_FAULTS = "aged_out", "compacted", "recreated", "truncated", "partitions_added", "unreadable"


class LatencyHistogram:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts = np.zeros(len(_BOUNDS) + 1, np.int64)
        self._sum = 0.0

    def observe(self, seconds: Floats | float) -> None:
        values = np.atleast_1d(seconds)
        counts = np.bincount(np.searchsorted(_BOUNDS, values), minlength=len(self._counts))
        with self._lock:
            self._counts += counts
            self._sum += float(values.sum())

    def report(self) -> dict[str, Any]:
        """The counts are not cumulative. The last, one past the upper bounds, has no bound."""
        with self._lock:
            return {"bounds": list(_BOUNDS), "counts": self._counts.tolist(), "sum": self._sum}


class ServiceMetrics:
    """Shared by all threads."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._counts: Counter[str] = Counter()
        self.snapshot_bytes = 0
        self.stopping = False
        """Problems are then not logged, since nothing is tried again."""
        self.latency = {name: LatencyHistogram() for name in ("end_to_end", "step", "commit")}
        self._lock = threading.Lock()
        self._warnings: dict[str, str] = {}
        self._problems: dict[str, str] = {}
        self._recent: deque[tuple[float, int]] = deque()

    def count(self, name: str) -> None:
        with self._lock:
            self._counts[name] += 1

    def warn(self, name: str, sentence: str) -> None:
        """Count a fault, log it, and keep the latest of its kind for the report."""
        logger.warning("%s", sentence)
        with self._lock:
            self._counts[name] += 1
            self._warnings[name] = sentence

    def warnings(self) -> list[str]:
        with self._lock:
            return list(self._warnings.values())

    def set_problem(self, thread: str, problem: str | None) -> None:
        """Note what holds a thread up, or that nothing does. A lasting problem is logged once."""
        with self._lock:
            before = set(self._problems.values())
            self._problems.pop(thread, None)
            if problem:
                self._problems[thread] = problem
            if self.stopping:
                return
            if problem and problem not in before:
                logger.warning("%s; trying again", problem)
            elif before and not self._problems:
                logger.info("working again")

    def problem(self) -> str | None:
        with self._lock:
            return next(iter(self._problems.values()), None)

    def committed(self, records: int, seconds: float) -> None:
        self.latency["commit"].observe(seconds)
        with self._lock:
            self._counts["commits"] += 1
            self._recent.append((time.monotonic(), records))
            self._drop_old_commits()

    def report(self) -> dict[str, Any]:
        """Counts are this process's, since it started."""
        with self._lock:
            self._drop_old_commits()
            return {
                "events_per_second": sum(records for _, records in self._recent) / _RATE_SECONDS,
                "uptime_seconds": time.monotonic() - self._started,
                "commits": self._counts["commits"],
                "snapshots": self._counts["snapshots"],
                "snapshot_bytes": self.snapshot_bytes,
                **{name: self._counts[name] for name in _RECOVERY_COUNTS},
                "mixes": self._counts["mixes"],
                "input_faults": {fault: self._counts[fault] for fault in _INPUT_FAULTS},
                "latency": {name: histogram.report() for name, histogram in self.latency.items()},
            }

    def _drop_old_commits(self) -> None:
        while self._recent and self._recent[0][0] < time.monotonic() - _RATE_SECONDS:
            self._recent.popleft()

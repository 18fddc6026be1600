"""What a process counts and says about its own work."""

import logging
import threading
import time
from collections import Counter, deque

import numpy as np

from stream_perc.core.arrays import Floats
from stream_perc.service.status import Histogram

logger = logging.getLogger("stream_perc.service")

_BOUNDS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.5, 1.0, 2.5, 10.0, 60.0, 600.0]
_RATE_SECONDS = 5


class Durations:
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

    def histogram(self) -> Histogram:
        with self._lock:
            return {"bounds": list(_BOUNDS), "counts": self._counts.tolist(), "sum": self._sum}


class ServiceMetrics:
    """Shared by all threads."""

    def __init__(self) -> None:
        self.started = time.monotonic()
        self.counts: Counter[str] = Counter()
        self.snapshot_bytes = 0
        self.quiet = False
        """Once the service is stopping, nothing is tried again."""
        self.end_to_end, self.step, self.commit = Durations(), Durations(), Durations()
        self._lock = threading.Lock()
        self._warnings: dict[str, str] = {}
        self._problems: dict[str, str] = {}
        self._recent: deque[tuple[float, int]] = deque()

    def count(self, name: str) -> None:
        with self._lock:
            self.counts[name] += 1

    def warn(self, name: str, sentence: str) -> None:
        """Count a fault, log it, and keep the latest of its kind for the report."""
        logger.warning("%s", sentence)
        with self._lock:
            self.counts[name] += 1
            self._warnings[name] = sentence

    def warnings(self) -> list[str]:
        with self._lock:
            return list(self._warnings.values())

    def wait_out(self, who: str, problem: str | None) -> None:
        """Note what holds a thread up, or that nothing does. A lasting problem is logged once."""
        with self._lock:
            before = set(self._problems.values())
            self._problems.pop(who, None)
            if problem:
                self._problems[who] = problem
            if self.quiet:
                return
            if problem and problem not in before:
                logger.warning("%s; trying again", problem)
            elif before and not self._problems:
                logger.info("working again")

    def problem(self) -> str | None:
        with self._lock:
            return next(iter(self._problems.values()), None)

    def committed(self, records: int, seconds: float) -> None:
        self.commit.observe(seconds)
        with self._lock:
            self.counts["commits"] += 1
            self._recent.append((time.monotonic(), records))
            self._forget()

    def rate(self) -> float:
        with self._lock:
            self._forget()
            return sum(records for _, records in self._recent) / _RATE_SECONDS

    def _forget(self) -> None:
        while self._recent and self._recent[0][0] < time.monotonic() - _RATE_SECONDS:
            self._recent.popleft()

"""What the probes rest on. The service's watching thread observes, so a thread that is stuck has no say."""

import time
from collections import deque

STALL_SECONDS = 120.0
"""Twice the default transaction timeout, for which a dead writer can hold up a restore."""
STANDBY_LAG_SECONDS = 30.0
_RETRIES = 3
_MOST_ENDS = 10_000


class Watchdog:
    """Notices work that makes no progress while Kafka can be reached."""

    def __init__(self) -> None:
        self.stalled = False
        self._failures = 0
        self._seen: tuple[object, object] | None = None
        self._since = 0.0

    def observe(self, done: object, under_way: object = None) -> None:
        """While there is work: any values that change with what is done for good, and with what is begun.

        The second counts only for a few attempts, or restoring and failing in turn would pass for progress.
        """
        if self._seen is None or done != self._seen[0]:
            self._since, self._failures = time.monotonic(), 0
        elif under_way != self._seen[1] and self._failures < _RETRIES:
            self._since = time.monotonic()
        self._seen, self.stalled = (done, under_way), time.monotonic() - self._since > STALL_SECONDS

    def failed(self) -> None:
        self._failures += 1

    def reset(self) -> None:
        """There is no work, or none can be expected."""
        self._seen, self.stalled = None, False


class StandbyLag:
    """For how long the state topic has held something that a standby has not applied."""

    def __init__(self) -> None:
        self._ends: deque[tuple[int, float]] = deque()

    def observe(self, end: int, applied: int) -> None:
        while self._ends and not applied < self._ends[0][0] <= end:
            self._ends.popleft()
        if end > (self._ends[-1][0] if self._ends else applied) and len(self._ends) < _MOST_ENDS:
            self._ends.append((end, time.monotonic()))

    def seconds(self, applied: int) -> float:
        return next((time.monotonic() - seen for end, seen in self._ends.copy() if end > applied), 0.0)

"""What the probes rest on. The monitor thread updates it, so it stays true while other threads are stuck."""

import operator
import time
from collections import deque

STALL_SECONDS = 120.0
"""Twice the default transaction timeout, for which a dead writer can hold up a restore."""
STANDBY_LAG_SECONDS = 30.0
_NO_WORK = object()
_MAX_ENDS = 10_000


class Watchdog:
    """Notices work that makes no progress while Kafka can be reached."""

    def __init__(self) -> None:
        self.stalled = False
        self._done: object = _NO_WORK
        self._furthest: tuple[int, ...] = ()
        self._learned, self._failed, self._since = 0, False, 0.0

    def observe(self, done: object, restored: tuple[int, ...] = (), learned: int = 0) -> None:
        """Call it while there is work. `done` changes with what is done for good.

        A long restore or batch is progress too, but doing it again after a failure is not. So the counts in
        `restored` must pass their highest, and `learned` counts only until a failure.
        """
        now, further = time.monotonic(), any(map(operator.gt, restored, self._furthest))
        if done != self._done:
            self._since, self._failed, self._furthest = now, False, restored
        elif further or (learned != self._learned and not self._failed):
            self._since, self._furthest = now, tuple(map(max, restored, self._furthest))
        self._done, self._learned, self.stalled = done, learned, now - self._since > STALL_SECONDS

    def failed(self) -> None:
        self._failed = True

    def reset(self) -> None:
        """There is no work, or none can be expected."""
        self._done, self.stalled = _NO_WORK, False


class StandbyLag:
    """For how long the state topic has held something that a standby has not applied."""

    def __init__(self) -> None:
        self._ends: deque[tuple[int, float]] = deque()

    def observe(self, end: int, applied: int) -> None:
        while self._ends and not applied < self._ends[0][0] <= end:
            self._ends.popleft()
        if end > (self._ends[-1][0] if self._ends else applied) and len(self._ends) < _MAX_ENDS:
            self._ends.append((end, time.monotonic()))

    def seconds(self, applied: int) -> float:
        return next((time.monotonic() - seen for end, seen in self._ends.copy() if end > applied), 0.0)

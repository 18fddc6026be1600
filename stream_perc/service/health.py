"""What the probes rest on. The service's watching thread observes, so a thread that is stuck has no say."""

import operator
import time
from collections import deque

STALL_SECONDS = 120.0
"""Twice the default transaction timeout, for which a dead writer can hold up a restore."""
STANDBY_LAG_SECONDS = 30.0
_RETRIES = 3
_NOTHING = object()
_MOST_ENDS = 10_000


class Watchdog:
    """Notices work that makes no progress while Kafka can be reached."""

    def __init__(self) -> None:
        self.stalled = False
        self._done: object = _NOTHING
        self._under_way: tuple[int, ...] = ()
        self._furthest: tuple[int, ...] = ()
        self._failures, self._since = 0, 0.0

    def observe(self, done: object, under_way: tuple[int, ...] = ()) -> None:
        """While there is work: a value that changes with what is done for good, and counts of what is begun.

        After a few failures the counts must pass their highest, or restoring and failing in turn would do.
        """
        now, further = time.monotonic(), any(map(operator.gt, under_way, self._furthest))
        if done != self._done:
            self._since, self._failures, self._furthest = now, 0, under_way
        elif further or (under_way != self._under_way and self._failures < _RETRIES):
            self._since = now
        self._done, self._under_way, self._furthest = (
            done,
            under_way,
            tuple(map(max, under_way, self._furthest)),
        )
        self.stalled = now - self._since > STALL_SECONDS

    def failed(self) -> None:
        self._failures += 1

    def reset(self) -> None:
        """There is no work, or none can be expected."""
        self._done, self.stalled = _NOTHING, False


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

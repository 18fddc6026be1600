"""Keeping requests to a size that a quota or a slow link lets through in time."""

import math
import threading
import time

SLOW_SECONDS = 2.0
"""A request quota alone delays a request by a second at most, and smaller ones would not help there."""
_QUICK_SECONDS = 0.5
"""A transfer this quick could be twice the size and still be far from slow."""
_FIRST_BYTES = 256 << 10
_QUOTA_MEMORY_SECONDS = 600
_BACKOFF = 30
"""For this many times a request's throttle, fewer requests are made."""


class Throttle:
    """When brokers have throttled this process's connections, under a quota. Any thread may use it."""

    def __init__(self) -> None:
        self.seconds = 0.0
        """For how long at least one connection has been throttled, in all."""
        self._until = self._request_quota_until = -math.inf
        self._lock = threading.Lock()

    @property
    def request_quota(self) -> bool:
        """Requests have lately been throttled for their number. Whatever can wait should then do so.

        Over that quota every fetch comes back empty, and heartbeats and admin calls alone can exceed it.
        """
        return time.monotonic() < self._request_quota_until

    def note(self, seconds: float, moves_records: bool = True) -> None:
        """Only a request quota throttles a request that moves no records."""
        with self._lock:
            now = time.monotonic()
            self.seconds += max(now + seconds - max(self._until, now), 0)
            self._until = max(self._until, now + seconds)
            if not moves_records:
                self._request_quota_until = max(self._request_quota_until, now + _BACKOFF * min(seconds, 1))

    def within(self, seconds: float) -> bool:
        return time.monotonic() - self._until < seconds


class CongestionWindow:
    """How many bytes to move at once. As in TCP, it grows while it is filled quickly, and else shrinks.

    A quota lets ten seconds' worth through at full speed and then demands the time back. So while one is in
    force, quick transfers prove little, and the window doubles once a second instead of once a transfer.
    """

    def __init__(self, throttle: Throttle, least: int, most: int) -> None:
        self.bytes = _FIRST_BYTES
        self._throttle, self._least, self._most = throttle, least, most
        self._adapted = time.monotonic()

    @property
    def congested(self) -> bool:
        return self.bytes < _FIRST_BYTES

    def adapt(self, size: int, seconds: float) -> None:
        """Adjust the window after a transfer of this many bytes."""
        now = time.monotonic()
        elapsed, self._adapted = now - self._adapted, now
        if seconds > SLOW_SECONDS and size >= self._least:
            self.resize(min(size, self.bytes) / seconds)
        elif 2 * size < self.bytes:
            # What the path took a while ago says little of now.
            self.resize(min(self.bytes, max(0.9 * self.bytes, 4 * size, _FIRST_BYTES)))
        elif seconds > _QUICK_SECONDS:
            # The time may be all latency, which a larger window would not add to.
            self.resize(1.1 * self.bytes if seconds < SLOW_SECONDS else self.bytes)
        else:
            cautious = self._throttle.within(_QUOTA_MEMORY_SECONDS)
            self.resize(self.bytes * 2 ** (min(elapsed, 1) if cautious else 1))

    def resize(self, size: float) -> None:
        self.bytes = int(min(max(size, self._least), self._most))

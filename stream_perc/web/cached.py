"""Answers that cost the model's time, shared between all who ask."""

import asyncio
import time
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

MAX_AGE_SECONDS = 15.0
MAX_WAIT_SECONDS = 2.0


class Cached(Generic[T]):
    """Calls `fetch` on another thread, one call at a time, and seldom enough to keep to `cpu_fraction`."""

    def __init__(self, fetch: Callable[[], T], cpu_fraction: float, min_age: float) -> None:
        self._fetch, self._cpu_fraction, self._min_age = fetch, cpu_fraction, min_age
        self._latest: asyncio.Future[T] | None = None
        self._expires = 0.0

    async def get(self) -> T:
        if self._latest is None or (self._latest.done() and time.monotonic() >= self._expires):
            self._latest = asyncio.ensure_future(asyncio.to_thread(self._timed))
        return await asyncio.shield(self._latest)

    async def current(self) -> T:
        """An answer begun after this call, unless that would mean waiting over MAX_WAIT_SECONDS."""
        if self._latest and not self._latest.done():
            await asyncio.wait([self._latest])
        if (seconds := self._expires - time.monotonic()) <= MAX_WAIT_SECONDS:
            await asyncio.sleep(seconds + 0.002)
        return await self.get()

    def offer(self, value: T) -> None:
        """Use a value that has just been fetched in some other way."""
        if self._latest is None or self._latest.done():
            self._latest = asyncio.get_running_loop().create_future()
            self._latest.set_result(value)

    def _timed(self) -> T:
        # A failure is not kept. CPU time leaves out the wait for the model's lock.
        start = time.thread_time()
        value = self._fetch()
        seconds = (time.thread_time() - start) / self._cpu_fraction
        self._expires = time.monotonic() + min(max(seconds, self._min_age), MAX_AGE_SECONDS)
        return value

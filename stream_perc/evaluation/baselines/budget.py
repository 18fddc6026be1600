"""Which labelled rows the slow baselines may see."""

import math
import threading
import time
from collections.abc import Callable
from typing import Protocol

import numpy as np

from stream_perc.core.arrays import Longs
from stream_perc.core.examples import Examples

FILE_LABELS = 20_000
FILE_EFFORT = 40 * FILE_LABELS

WHOLE_SHARE = 0.5
SAMPLE_SHARE = 0.07
"""Of one core: river sees a stream whole if that takes under the first share, and else gets the second.

It is far slower than the model, so a stream that it can follow leaves the service all but idle.
"""
BURST_SECONDS = 0.5
_FEWEST = 64
_MEMORY_SECONDS = 2.0


def effort(batch: Examples) -> Longs:
    """What river spends on each row, in units of about one feature of a stream with two classes."""
    units: Longs = (np.diff(batch.rows.indptr) + 10) * batch.classes // 2
    return units


class Budget(Protocol):
    def choose(self, batch: Examples) -> Longs:
        """The positions of the rows to show."""

    def charge(self, units: int, seconds: float) -> None:
        """Rows of this much effort turned out to take this long."""


class Everything:
    def choose(self, batch: Examples) -> Longs:
        return np.arange(batch.rows.size)

    def charge(self, units: int, seconds: float) -> None:
        pass


class Beginning(Everything):
    """A file's first labels, and fewer if they are wide or of many classes. No clock decides."""

    def __init__(self) -> None:
        self._labels, self._effort = FILE_LABELS, FILE_EFFORT

    def choose(self, batch: Examples) -> Longs:
        if self._labels == 0:
            return np.arange(0)
        spent = np.cumsum(effort(batch)[: self._labels])
        count = int(np.searchsorted(spent, self._effort, side="right"))
        self._labels = self._labels - count if count == batch.rows.size else 0
        self._effort -= int(spent[-1])
        return np.arange(count)


class Paced:
    """Every row while there is time for it, and then an even sample. Any thread may use it."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._then = clock, clock()
        self._demand = 0.0
        """The share of a core that every row of late would have taken."""
        self._credit = BURST_SECONDS
        self._price = 2e-6
        """Seconds for a unit of effort, as lately seen."""
        self._lock = threading.Lock()

    def choose(self, batch: Examples) -> Longs:
        size = batch.rows.size
        with self._lock:
            self._earn()
            each = float(effort(batch).mean()) * self._price
            self._demand += size * each / _MEMORY_SECONDS
            count = min(size, int(self._credit / each))
            if self._credit == BURST_SECONDS:
                count = max(count, 1)
            elif count < min(size, _FEWEST):
                count = 0
            self._credit -= count * each
        return np.arange(count) * size // max(count, 1)

    def charge(self, units: int, seconds: float) -> None:
        with self._lock:
            self._credit -= seconds - units * self._price
            self._price += min(1.0, units / 20_000) * (seconds / units - self._price)

    def _earn(self) -> None:
        now = self._clock()
        elapsed, self._then = now - self._then, now
        self._demand *= math.exp(-elapsed / _MEMORY_SECONDS)
        share = WHOLE_SHARE if self._demand < WHOLE_SHARE else SAMPLE_SHARE
        self._credit = min(self._credit + share * elapsed, BURST_SECONDS)

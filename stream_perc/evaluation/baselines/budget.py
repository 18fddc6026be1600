"""Which rows the slow baselines may see."""

import math
import threading
import time
from collections.abc import Callable

import numpy as np

from stream_perc.core.arrays import Longs
from stream_perc.core.examples import Examples

FILE_LABELS = 20_000
FILE_COST = 40 * FILE_LABELS
"""river takes about a second for these, at up to 30 features and two classes."""

WHOLE_SHARE = 0.5
SAMPLE_SHARE = 0.07
"""Of one core: river sees a stream whole if that takes under the first share, and else gets the second.

It is far slower than the model, so a stream that it can follow leaves the service all but idle.
"""
BURST_SECONDS = 0.5
_FEWEST = 64
"""Credit is saved up for this many rows, since each sample has a fixed cost."""
_MEMORY_SECONDS = 2.0


def cost(batch: Examples) -> Longs:
    """What river spends on each row, in units of about one feature of a stream with two classes."""
    units: Longs = (np.diff(batch.rows.indptr) + 10) * batch.classes // 2
    return units


class SampleBudget:
    """This one allows every row."""

    limited = False

    def choose(self, costs: Longs) -> Longs:
        """The positions of the rows to show, given the cost of each."""
        return np.arange(len(costs))

    def record(self, units: int, seconds: float) -> None:
        """Rows of this cost turned out to take this long."""


class FileBudget(SampleBudget):
    """A file's first rows, and fewer if they are wide or of many classes. It depends on no clock."""

    limited = True

    def __init__(self) -> None:
        self._labels, self._cost = FILE_LABELS, FILE_COST

    def choose(self, costs: Longs) -> Longs:
        if self._labels == 0 or len(costs) == 0:
            return np.arange(0)
        spent = np.cumsum(costs[: self._labels])
        count = int(np.searchsorted(spent, self._cost, side="right"))
        self._labels = self._labels - count if count == len(costs) else 0
        self._cost -= int(spent[-1])
        return np.arange(count)


class CpuBudget(SampleBudget):
    """A token bucket of CPU seconds: every row while it lasts, and then an even sample. Thread-safe."""

    limited = True

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._refilled = clock, clock()
        self._demand = 0.0
        """The share of a core that every row of late would have taken."""
        self._credit = BURST_SECONDS
        self._unit_seconds = 2e-6
        """A moving average of the time that a unit of cost takes."""
        self._lock = threading.Lock()

    def choose(self, costs: Longs) -> Longs:
        if (size := len(costs)) == 0:
            return np.arange(0)
        with self._lock:
            self._refill()
            each = float(costs.mean()) * self._unit_seconds
            self._demand += size * each / _MEMORY_SECONDS
            count = min(size, int(self._credit / each))
            if self._credit == BURST_SECONDS:
                count = max(count, 1)
            elif count < min(size, _FEWEST):
                count = 0
            self._credit -= count * each
        return np.arange(count) * size // max(count, 1)

    def record(self, units: int, seconds: float) -> None:
        with self._lock:
            self._credit -= seconds - units * self._unit_seconds
            self._unit_seconds += min(1.0, units / 20_000) * (seconds / units - self._unit_seconds)

    def _refill(self) -> None:
        now = self._clock()
        elapsed, self._refilled = now - self._refilled, now
        self._demand *= math.exp(-elapsed / _MEMORY_SECONDS)
        share = WHOLE_SHARE if self._demand < WHOLE_SHARE else SAMPLE_SHARE
        self._credit = min(self._credit + share * elapsed, BURST_SECONDS)

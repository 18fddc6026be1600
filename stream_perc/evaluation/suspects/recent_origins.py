"""Which record each of the latest labels belongs to."""

from typing import Any

import numpy as np

from stream_perc.core.arrays import Longs, Spans, ragged
from stream_perc.core.examples import Origins, StoredOrigins
from stream_perc.core.jit import noalloc_kernel
from stream_perc.core.state import Stateful, Value, require

WINDOW = 1 << 14
"""How many labels are remembered. Each adds about 40 bytes to a snapshot."""
ID_BYTES = 64 * WINDOW
"""Where ids are longer than 64 bytes, fewer are remembered."""


class RecentOrigins(Stateful):
    """A ring buffer. Labels are numbered from 0, and an id's `start` counts all the bytes before it."""

    schema = {"count": Value(int), "origins": StoredOrigins(at="_held")}

    def __init__(self) -> None:
        self.count = self._bytes = 0
        ids = Spans(np.zeros(ID_BYTES, np.uint8), np.zeros(WINDOW, np.int64), np.zeros(WINDOW, np.int64))
        self._ring = Origins.numbered(WINDOW)._replace(ids=ids)
        self._oldest = 0
        """The first label that a restored state held."""

    def append(self, batch: Origins) -> None:
        self._bytes = _append(self._ring, batch, self.count, self._bytes)
        self.count += batch.ids.size

    def describe(self, number: int, now: int, batch: Origins) -> dict[str, Any] | None:
        """A label's record, unless it is forgotten by the label `now`. `batch` is the next to be appended."""
        at = number - self.count
        since = int(np.maximum(batch.ids.length[max(at, 0) : now - self.count], 0).sum())
        if at >= 0:
            return batch.describe(at) if since <= ID_BYTES else None
        since += self._bytes - int(self._ring.ids.start[number % WINDOW])
        kept = number >= self._oldest and since <= ID_BYTES
        return self._take(np.array([number % WINDOW])).describe(0) if kept else None

    def _take(self, slots: Longs) -> Origins:
        taken = self._ring.take(slots)
        bounds, source = ragged(taken.ids.start, np.maximum(taken.ids.length, 0))
        return taken._replace(ids=Spans(taken.ids.data[source % ID_BYTES], bounds[:-1], taken.ids.length))

    @property
    def _held(self) -> Origins:
        slots = np.arange(max(self.count - WINDOW, self._oldest), self.count) % WINDOW
        return self._take(slots[self._bytes - self._ring.ids.start[slots] <= ID_BYTES])

    @_held.setter
    def _held(self, held: Origins) -> None:
        require(held.ids.size <= self.count, "origins: has more rows than there were labels")
        self.count = self._oldest = self.count - held.ids.size
        self.append(held)


@noalloc_kernel
def _append(ring: Origins, batch: Origins, count: int, written: int) -> int:
    for i in range(len(batch.offset)):
        slot, start, length = np.uint64((count + i) % WINDOW), batch.ids.start[i], batch.ids.length[i]
        ring.ids.start[slot], ring.ids.length[slot], ring.literal[slot] = written, length, batch.literal[i]
        ring.partition[slot], ring.offset[slot] = batch.partition[i], batch.offset[i]
        for k in range(length):
            ring.ids.data[np.uint64(written % ID_BYTES)] = batch.ids.data[np.uint64(start + k)]
            written += 1
    return written

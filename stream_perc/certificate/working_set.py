"""The bounded set of examples that the tracker keeps: those most likely to decide the margin."""

import math
from typing import NamedTuple

import numpy as np

from stream_perc.certificate.case_buffer import CaseBuffer, Cases, sizes
from stream_perc.certificate.constraints import Combination
from stream_perc.core.arrays import Floats, Ints, Longs, Rows
from stream_perc.core.jit import noalloc_kernel
from stream_perc.core.state import State

CAPACITY = 6000
MAX_BYTES = 40_000_000
KEPT = 2 / 3
"""The share of either limit that is left after an eviction."""
SPREAD = 1 / 6
"""The share of the examples held that stay, however far they are, as an even sample of the stream. Without
them, a class that came early would be judged only against the classes that had come by then."""

_SLOTS = 1 << 14
_GOLDEN = (math.sqrt(5) - 1) / 2


class Eviction(NamedTuple):
    support: Combination
    """As numbered now."""
    cut: bool
    """The support itself did not fit."""


class WorkingSet:
    """Distinct examples, in order of arrival.

    An example's slack is the angle through which the best separator would have to turn for the example to
    touch the margin. Those of least slack are kept.
    """

    def __init__(self) -> None:
        self.shelf = CaseBuffer()
        self.reach = math.inf
        """The slack below which an example is admitted."""
        self._share = 1.0
        self._table = np.zeros(_SLOTS)

    @property
    def full(self) -> bool:
        return self.shelf.size >= CAPACITY or self.shelf.bytes >= MAX_BYTES

    def admit(self, cases: Cases, slack: Floats) -> int:
        """Offer the first cases, one for each slack. Returns how many it looked at before it was full."""
        wanted = slack < self.reach
        if self.reach < math.inf:
            wanted |= _lot(cases.position[: len(slack)]) < self._share
        which = np.flatnonzero(wanted)
        if not len(which):
            return len(slack)
        room = CAPACITY - self.shelf.size, MAX_BYTES - self.shelf.bytes
        count = _keep_new(self._table, cases.scaled, cases.labels, which, sizes(cases, which), room)
        if count:
            self.shelf.extend_with(cases, which[:count])
        return int(which[count - 1]) + 1 if self.full else len(slack)

    def evict(self, slack: Floats, support: Combination, sample_only: bool) -> Eviction:
        """Keep the support, then the sample, then the examples of least slack, while there is room."""
        cases, lots = self.shelf.cases, _lot(self.shelf.cases.position)
        quota = int(len(lots) * (KEPT if sample_only else SPREAD))
        self._share = min(self._share, float(np.partition(lots, quota)[quota]))
        weight = np.bincount(support.example, support.weight, len(lots))
        tier = np.where(weight > 0, 0, np.where(lots < self._share, 1, 2))
        order = np.lexsort((np.where(weight > 0, -weight, slack), tier))
        fitting = np.searchsorted(np.cumsum(sizes(cases, order)), KEPT * MAX_BYTES)
        count = max(min(int(fitting), int(KEPT * CAPACITY)), 1)
        self.reach = -math.inf if sample_only else float(slack[order[count:]].min())

        kept = np.sort(order[:count])
        number = np.full(len(lots), -1)
        number[kept] = np.arange(count)
        self.shelf = CaseBuffer()
        self.shelf.extend_with(cases, kept)
        self._index()
        left = support._replace(example=number[support.example])
        inside = np.flatnonzero(left.example >= 0)
        return Eviction(left.take(inside).convex(), len(inside) < support.size)

    def clear(self) -> None:
        self.shelf.clear()
        self.reach, self._share = math.inf, 1.0
        self._table.fill(0)

    def state(self) -> State:
        return {"shelf": self.shelf.state(), "limits": np.array([self.reach, self._share])}

    def restore(self, state: State) -> None:
        self.shelf.restore(state["shelf"])
        self.reach, self._share = state["limits"].tolist()
        self._index()

    def _index(self) -> None:
        cases, size = self.shelf.cases, self.shelf.size
        self._table.fill(0)
        _keep_new(self._table, cases.scaled, cases.labels, np.arange(size), np.zeros(size, int), (size, 1))


def _lot(position: Longs) -> Floats:
    """A number in [0, 1) for each position, spread evenly over any run or regular pattern of them."""
    turns = position * _GOLDEN
    return np.asarray(turns - np.floor(turns))


@noalloc_kernel
def _keep_new(
    table: Floats, rows: Rows, labels: Ints, which: Longs, size: Longs, room: tuple[int, int]
) -> int:
    """Move the examples not yet in the table to the front of `which`, while room (examples, bytes) lasts.

    Repeats would crowd everything else out. An example's key is a random projection of it.
    """
    count = used = 0
    for t in range(len(which)):
        if count >= room[0] or used >= room[1]:
            break
        i, key = which[t], 0.0
        for k in range(np.uint64(rows.indptr[i]), np.uint64(rows.indptr[i + 1])):
            mixed = (np.int64(rows.indices[k]) + 1 + (np.int64(labels[i]) << 21)) * 1597334677 & 0xFFFFFFFF
            key += rows.data[k] * ((mixed ^ mixed >> 15) * 1935289751 >> 20)
        key = key or labels[i] + 1.0
        slot = int(math.frexp(key)[0] * 2.0**45) % _SLOTS
        while table[slot] != 0 and table[slot] != key:
            slot = (slot + 1) % _SLOTS
        if table[slot] == 0:
            table[slot], which[count] = key, i
            count, used = count + 1, used + size[t]
    return count

"""The bounded set of examples that the tracker keeps: those most likely to decide the margin."""

import math
from typing import NamedTuple

import numpy as np

from stream_perc.certificate.case_buffer import CaseBuffer, Cases
from stream_perc.certificate.constraints import Combination, renumbered
from stream_perc.core.arrays import Flags, Floats, Ints, Longs, Rows
from stream_perc.core.elementary import golden_fraction
from stream_perc.core.jit import noalloc_kernel
from stream_perc.core.state import Part, Stateful, Value, require
from stream_perc.features.vocabulary import having
from stream_perc.learners.linear.perceptron import entries

CAPACITY = 6000
MAX_BYTES = 40_000_000
"""These bound the time of a solve, and the size of a snapshot."""
KEPT = 2 / 3
"""The share of either limit that is left after an eviction."""
SAMPLED = 1 / 6
"""The share of the examples held that stay, however far they are, as an even sample of the stream. Without
them, a class that came early would be judged only against the classes that had come by then."""

_SLOTS = 1 << 14


class Shape(NamedTuple):
    examples: int
    features: int
    dimensions: int
    """At least the rank: the features, the bias among them, with those that one example alone has as one."""


class WorkingSet(Stateful):
    """Distinct examples, in order of arrival.

    An example's slack is the angle through which the best separator would have to turn for the example to
    touch the margin. Those of least slack are kept.
    """

    schema = {"buffer": Part(), "max_slack": Value(float), "sample_rate": Value(float, at="_sample_rate")}

    def __init__(self) -> None:
        self.buffer = CaseBuffer()
        self.max_slack = math.inf
        """The slack below which an example is admitted."""
        self._sample_rate = 1.0
        self._hashes, self._bytes = np.zeros(_SLOTS), 0

    @property
    def full(self) -> bool:
        return self.buffer.size >= CAPACITY or self._bytes >= MAX_BYTES

    def shape(self) -> Shape:
        cases = self.buffer.held
        rows = renumbered(cases.raw)[0]
        present = rows.data != 0
        feature, example = (
            rows.indices[present],
            np.repeat(np.arange(rows.size), np.diff(rows.indptr))[present],
        )
        uses, bias = np.bincount(feature), int((cases.scaled.indices[:1] == 0).any())
        dimensions = int(np.count_nonzero(uses > 1)) + len(np.unique(example[uses[feature] == 1])) + bias
        return Shape(cases.size, int(np.count_nonzero(uses)), dimensions)

    def admit(self, cases: Cases, slack: Floats) -> int:
        """Offer the first cases, one for each slack. Returns how many it looked at before it was full."""
        wanted = slack < self.max_slack
        if self.max_slack < math.inf:
            wanted |= golden_fraction(cases.position[: len(slack)]) < self._sample_rate
        which = np.flatnonzero(wanted)
        if not len(which):
            return len(slack)
        room = CAPACITY - self.buffer.size, MAX_BYTES - self._bytes
        count, used = _keep_new(self._hashes, cases.scaled, cases.labels, which, cases.nbytes(which), room)
        if count:
            self.buffer.append(cases.take(which[:count]))
            self._bytes += used
        return int(which[count - 1]) + 1 if self.full else len(slack)

    def evict(self, slack: Floats, support: Combination, sample_only: bool) -> tuple[Combination, bool]:
        """Keep the support, then the sample, then the examples of least slack, while there is room.

        Returns the support as it is numbered now, and whether part of it had to go.
        """
        cases, keys = self.buffer.held, golden_fraction(self.buffer.held.position)
        quota = int(len(keys) * (KEPT if sample_only else SAMPLED))
        self._sample_rate = min(self._sample_rate, float(np.partition(keys, quota)[quota]))
        weight = np.bincount(support.example, support.weight, len(keys))
        tier = np.where(weight > 0, 0, np.where(keys < self._sample_rate, 1, 2))
        order = np.lexsort((np.where(weight > 0, -weight, slack), tier))
        fitting = np.searchsorted(np.cumsum(cases.nbytes(order)), KEPT * MAX_BYTES)
        count = max(min(int(fitting), int(KEPT * CAPACITY)), 1)
        self.max_slack = -math.inf if sample_only else float(slack[order[count:]].min())
        return self._keep(np.sort(order[:count]), support)

    def forget_features(self, scaled: Flags, support: Combination) -> tuple[Combination, bool]:
        """Drop the examples that have any of these features, and admit others. Returns as `evict` does."""
        dropped = having(self.buffer.held.scaled, scaled)
        if not dropped.any():
            return support, False
        self.max_slack = math.inf
        return self._keep(np.flatnonzero(~dropped), support)

    def _keep(self, kept: Longs, support: Combination) -> tuple[Combination, bool]:
        number = np.full(self.buffer.size, -1)
        number[kept] = np.arange(len(kept))
        self.buffer.held = self.buffer.held.take(kept)
        self.rebuild()
        left = support._replace(example=number[support.example])
        inside = np.flatnonzero(left.example >= 0)
        return left.take(inside).convex(), len(inside) < support.size

    def clear(self) -> None:
        self.buffer.clear()
        self.max_slack, self._sample_rate = math.inf, 1.0
        self.rebuild()

    def rebuild(self) -> None:
        cases, every = self.buffer.held, np.arange(self.buffer.size)
        require(cases.size <= CAPACITY, "buffer: has too many examples")
        self._bytes = int(cases.nbytes(every).sum())
        self._hashes.fill(0)
        _keep_new(self._hashes, cases.scaled, cases.labels, every, np.zeros_like(every), (cases.size, 1))


@noalloc_kernel
def _keep_new(
    table: Floats, rows: Rows, labels: Ints, which: Longs, size: Longs, room: tuple[int, int]
) -> tuple[int, int]:
    """Move the examples not yet in the table to the front of `which`, while room (examples, bytes) lasts.

    Returns their number and bytes. The table keeps out repeats, which would crowd out everything else.
    An example's key is a random projection of it.
    """
    count = used = 0
    for t in range(len(which)):
        if count >= room[0] or used >= room[1]:
            break
        i, key = which[t], 0.0
        for k in entries(rows, i):
            mixed = (np.int64(rows.indices[k]) + 1 + (np.int64(labels[i]) << 21)) * 1597334677 & 0xFFFFFFFF
            key += rows.data[k] * ((mixed ^ mixed >> 15) * 1935289751 >> 20)
        key = key or labels[i] + 1.0
        slot = int(math.frexp(key)[0] * 2.0**45) % _SLOTS
        while table[slot] != 0 and table[slot] != key:
            slot = (slot + 1) % _SLOTS
        if table[slot] == 0:
            table[slot], which[count] = key, i
            count, used = count + 1, used + size[t]
    return count, used

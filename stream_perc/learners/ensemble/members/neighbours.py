"""Nearest neighbours among recent examples."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stream_perc.core.arrays import Floats, Ints, Longs
from stream_perc.core.elementary import exp, log
from stream_perc.core.jit import inline_subroutine, noalloc_kernel
from stream_perc.core.kernel_types import Index
from stream_perc.learners.ensemble.dense_window import ABSENT, WINDOW, Dense, DenseWindow, recall
from stream_perc.learners.growing import Stored

Singles: TypeAlias = NDArray[np.float32]

VOTERS = 32
PLACES = 1 << 14
"""Above the most examples searched."""
WORK = 12288
"""Multiplications for one search, for each class up to eight."""
CLIP = 3.5
"""The most deviations by which one column counts."""


class Memory(NamedTuple):
    points: Singles
    """By column, then by example. Row 0 is each example's squared length."""
    labels: Ints
    size: Longs
    reach: int
    weights: Floats
    distances: Singles
    bits: Ints
    """The same memory as `distances`."""
    query: Singles
    """The row in hand, as an example."""
    active: Ints
    votes: Floats


class Neighbours(Stored):
    """Searches the latest `reach` examples, with each column stretched by its relevance."""

    stored = ("weights", "reach", "size")

    def __init__(self) -> None:
        self.weights = np.zeros(0)
        self.reach = 0
        self.size = np.zeros(1, np.int64)

    def review(self, columns: DenseWindow, relevance: Floats, classes: int, share: float) -> None:
        """The search gets this share of its full reach."""
        self.weights = np.sqrt(relevance)
        present = int(np.count_nonzero(columns.window[columns.latest(8)] != ABSENT)) // 8
        full = min(WORK * min(classes, 8) // (present + 4), WINDOW - 2048)
        self.reach = max(int(share * full), 256)
        self.size[0] = min(self.reach, columns.seen[0])

    def load(self, columns: DenseWindow, room: int) -> None:
        """Copy the examples out of the window, with room for more."""
        rows = columns.latest(int(self.size[0]))
        # An odd number of cache lines, so that the columns do not all fall in one set of the cache.
        capacity = (len(rows) + room) // 32 * 32 + 112
        points, distances = _aligned(len(self.weights) + 1, capacity), _aligned(1, capacity)[0]
        labels, active = np.zeros(capacity, np.int32), np.zeros(len(points), np.int32)
        work = (
            distances,
            distances.view(np.int32),
            np.zeros(len(points), np.float32),
            active,
            np.zeros(VOTERS),
        )
        self.memory = Memory(points, labels, self.size, self.reach, self.weights, *work)
        _load(self.memory, columns.view(), rows)


def _aligned(rows: int, columns: int) -> Singles:
    """Zeros that begin on a cache line, so that no vector read from them straddles two."""
    room = np.zeros(rows * columns + 16, np.float32)
    start = -room.ctypes.data % 64 // 4
    return room[start : start + rows * columns].reshape(rows, columns)


@noalloc_kernel
def _load(memory: Memory, dense: Dense, rows: Longs) -> None:
    for s in range(len(rows)):
        recall(dense, rows[s])
        _keep(memory, _stretch(memory, dense.standard[0]), dense.labels[rows[s]], s)


@inline_subroutine
def _stretch(memory: Memory, x: Floats) -> int:
    """Make x the query, list its columns that are not zero, and return their number."""
    query, columns, active = memory.query, memory.active, 0
    for a in range(len(memory.weights)):
        query[a + 1] = memory.weights[a] * min(max(x[a + 1], -CLIP), CLIP)
    for a in range(1, len(memory.points)):
        columns[np.uint64(active)] = a
        active += query[a] != 0
    square = np.float32(0)
    for k in range(active):
        square += query[np.uint32(columns[k])] * query[np.uint32(columns[k])]
    query[0] = square
    return active


@inline_subroutine
def _keep(memory: Memory, active: int, label: Index, place: int) -> None:
    """Write the query as an example, in a place that holds zeros."""
    s = np.uint64(place)
    memory.points[0, s], memory.labels[s] = memory.query[0], label
    for k in range(active):
        a = np.uint32(memory.active[k])
        memory.points[a, s] = memory.query[a]


@inline_subroutine
def poll(memory: Memory, x: Floats, label: Index, sharp: Floats, smooth: Floats) -> None:
    """Two log votes, of the very nearest and of a wider circle. Then x is kept if it has a label."""
    size, active = memory.size[0], _stretch(memory, x)
    start = max(0, size - memory.reach) // 16 * 16
    _measure(memory, active, start, size)
    _vote(memory, _nearest(memory.bits, size - start), memory.labels[start:], sharp, smooth)
    for c in range(len(sharp)):
        sharp[c], smooth[c] = log(sharp[c] + 0.02), log(smooth[c] + 0.2)
    if label >= 0:
        _keep(memory, active, label, size)
        memory.size[0] += 1


@inline_subroutine
def retract(memory: Memory, size: int) -> None:
    """Forget any examples past this number."""
    while memory.size[0] > size:
        memory.size[0] -= 1
        for a in range(len(memory.points)):
            memory.points[a, memory.size[0]] = 0


@inline_subroutine
def _vote(memory: Memory, voters: int, labels: Ints, sharp: Floats, smooth: Floats) -> None:
    for c in range(len(sharp)):
        sharp[c] = smooth[c] = 0.0
    distances, places, votes = memory.distances, memory.bits, memory.votes
    least, total = np.float32(1e30), 0.0
    for v in range(voters):
        least = min(least, distances[v])
        total += distances[v]
    # Distances count from the nearest, in units of their mean, so no bandwidth need be known.
    unit = 1 / (total / max(voters, 1) - least + 1e-9)
    for v in range(voters):
        votes[v] = exp(-1.2 * (distances[v] - least) * unit)
    if len(sharp) > 2:
        for v in range(voters):
            label = np.uint32(labels[np.uint32(places[v] & (PLACES - 1))])
            smooth[label] += votes[v]
            sharp[label] += (votes[v] * votes[v] * votes[v]) ** 2
        return
    # Two classes are summed in registers, which is quicker than in the arrays.
    all_smooth = all_sharp = second_smooth = second_sharp = 0.0
    for v in range(voters):
        second, vote = labels[np.uint32(places[v] & (PLACES - 1))], votes[v]
        sixth = (vote * vote * vote) ** 2
        all_smooth, second_smooth = all_smooth + vote, second_smooth + second * vote
        all_sharp, second_sharp = all_sharp + sixth, second_sharp + second * sixth
    smooth[0], smooth[1] = all_smooth - second_smooth, second_smooth
    sharp[0], sharp[1] = all_sharp - second_sharp, second_sharp


@inline_subroutine
def _measure(memory: Memory, active: int, start: int, size: int) -> None:
    """|x - p|² = |x|² + |p|² - 2x·p for each example p, from x's non-zero columns, four at a time."""
    bits, lengths, square = memory.bits, memory.points[0, start:], memory.query[0]
    # Whole vectors are quicker than a ragged end, and the few distances too many are never read.
    count = (size - start + 63) // 64 * 64
    for k in range(0, max(active, 1), 4):
        (xa, pa), (xb, pb) = _term(memory, k, active, start), _term(memory, k + 1, active, start)
        (xc, pc), (xd, pd) = _term(memory, k + 2, active, start), _term(memory, k + 3, active, start)
        last = k + 4 >= active
        for s in range(0 if k else count):
            product = (xa * pa[s] + xb * pb[s]) + (xc * pc[s] + xd * pd[s])
            bits[s] = _marked(lengths[s] + square - product, s, last)
        for s in range(count if k else 0):
            product = (xa * pa[s] + xb * pb[s]) + (xc * pc[s] + xd * pd[s])
            bits[s] = _marked(np.int32(bits[s]).view(np.float32) - product, s, last)


@inline_subroutine
def _marked(distance: np.float32, place: int, whole: bool) -> np.int32:
    """A distance's bits. Once it is whole, the lowest of them give way to its place."""
    bits = np.float32(distance).view(np.int32)
    return np.int32(max(bits, np.int32(0)) & -PLACES | place) if whole else bits


@inline_subroutine
def _term(memory: Memory, k: int, active: int, start: int) -> tuple[np.float32, Singles]:
    """Twice the query's k-th active value, and the examples'. Past the last, 0 and a column already read."""
    a = memory.active[min(k, active - 1)] if active else 0
    return np.float32(2 * (k < active)) * memory.query[a], memory.points[a, start:]


@inline_subroutine
def _nearest(bits: Ints, count: int) -> int:
    """Leave the nearest of each of VOTERS groups at the front.

    Positive floats order as their bits do. Folding the list in half has no branch, unlike a heap.
    """
    while count > VOTERS:
        half = max(VOTERS, (count + 1) // 2)
        upper = bits[half:]
        for s in range(count - half):
            bits[s] = min(bits[s], upper[s])
        count = half
    return count

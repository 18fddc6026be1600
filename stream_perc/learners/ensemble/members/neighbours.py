"""Nearest neighbours among recent examples, for many classes and for clusters."""

from typing import NamedTuple, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from stream_perc.core.arrays import Floats, Ints, Longs
from stream_perc.core.elementary import exp, log
from stream_perc.core.jit import inline_subroutine, noalloc_kernel, subroutine
from stream_perc.core.kernel_types import Index, LabelledRows
from stream_perc.core.state import Array, Value, require
from stream_perc.learners.ensemble.dense_window import ABSENT, BLOCK, WINDOW, WindowArrays, scale_columns
from stream_perc.learners.ensemble.member import (
    REVIEW_INTERVAL,
    EnsembleMember,
    Forgotten,
    MemberBlock,
    MemberReview,
    MemberRow,
    SharedFeatures,
)
from stream_perc.learners.ensemble.members.forest import Forest
from stream_perc.learners.ensemble.stacker import Prior
from stream_perc.learners.forgetting import ClassMap

Singles: TypeAlias = NDArray[np.float32]

VOTERS = 32
PLACES = 1 << 14
"""Above the most examples searched."""
WORK = 12288
"""Multiplications for one search, for each class up to eight."""
CLIP = 3.5
"""The most deviations by which one column counts."""
DECISIVE = 40.0
"""After a short trial under the tightest budget, the evidence that pays for the full search."""


class NeighbourArrays(NamedTuple):
    points: Singles
    """By column, then by example. Row 0 is each example's squared length."""
    labels: Ints
    size: Longs
    size_ahead: Longs
    """With the examples of the block that `step` has yet to reach."""
    search_size: int
    weights: Floats
    distances: Singles
    bits: Ints
    """The same memory as `distances`."""
    query: Singles
    active: Ints
    """The query's columns that are not zero."""
    votes: Floats
    block_scores: Floats


class Neighbours(EnsembleMember):
    """Distance-weighted nearest neighbours (Dudani, 1976) among the latest `search_size` examples.

    Each column is stretched by its importance to the forest. There are two votes: of the very nearest, and of
    a wider circle.
    """

    name, priors = "neighbours", {"sharp": Prior(0.25), "smooth": Prior(0.0)}
    cost, short_trial, needs_columns = 60, "slow", True
    schema = {
        "weights": Array(float, None),
        "search_size": Value(int),
        "size": Array(np.int64, 1, within=(0, WINDOW + 1)),
    }

    def __init__(self, shared: SharedFeatures) -> None:
        super().__init__(shared)
        self.weights, self.search_size, self.size = np.zeros(0), 0, np.zeros(1, np.int64)
        self._arrays: NeighbourArrays | None = None

    def rebuild(self) -> None:
        require(len(self.weights) <= self.shared.window.width, "weights: has too many columns")
        require(0 < self.search_size <= WINDOW, "search_size: is out of range")
        self._arrays = None

    def arrays(self, examples: LabelledRows, budget: float) -> NeighbourArrays:
        self._arrays = self._arrays or self._copy_from_window()
        return self._arrays

    @staticmethod
    @subroutine
    def look_ahead(arrays: NeighbourArrays, block: MemberBlock) -> None:
        """Score the whole block while the points are in the processor's cache."""
        while arrays.size_ahead[0] > arrays.size[0]:  # The last block was cut short.
            arrays.size_ahead[0] -= 1
            for a in range(len(arrays.points)):
                arrays.points[a, arrays.size_ahead[0]] = 0
        for r in range(len(block.labels)):
            size, active = arrays.size_ahead[0], _set_query(arrays, block.scaled[r])
            start = max(0, size - arrays.search_size) // 16 * 16
            _measure(arrays, active, start, size)
            sharp, smooth = arrays.block_scores[r, 0], arrays.block_scores[r, 1]
            _vote(arrays, _nearest(arrays.bits, size - start), arrays.labels[start:], sharp, smooth)
            for c in range(len(sharp)):
                sharp[c], smooth[c] = log(sharp[c] + 0.02), log(smooth[c] + 0.2)
            if block.labels[r] >= 0:
                _store_query(arrays, active, block.labels[r], size)
                arrays.size_ahead[0] += 1

    @staticmethod
    @inline_subroutine
    def step(arrays: NeighbourArrays, row: MemberRow, scores: Floats) -> None:
        votes = arrays.block_scores[row.position]
        for c in range(scores.shape[1]):
            scores[0, c], scores[1, c] = votes[0, c], votes[1, c]
        arrays.size[0] += row.label >= 0

    def add_classes(self) -> None:
        if self._arrays:
            self._arrays = self._arrays._replace(block_scores=np.empty((BLOCK, 2, self.shared.classes)))

    def forget_features(self, forgotten: Forgotten) -> None:
        if len(columns := forgotten.columns[forgotten.columns < len(self.weights)]):
            self.weights, self._arrays = np.delete(self.weights, columns), None

    def remap_classes(self, class_map: ClassMap) -> None:
        self.size[0], self._arrays = min(self.size[0], self.shared.window.n_seen[0]), None

    def review(self, review: MemberReview) -> None:
        if not review.enabled:
            return
        window, evidence = self.shared.window, review.short_trial_evidence
        share = 1.0 if evidence is None else min(max(evidence / (review.budget * DECISIVE), 1 / 4), 1.0)
        present = int(np.count_nonzero(window.values[window.latest(8)] != ABSENT)) // 8
        full = min(WORK * min(self.shared.classes, 8) // (present + 4), WINDOW - REVIEW_INTERVAL)
        self.weights = np.sqrt(cast(Forest, review.members[Forest.name]).importances())
        self.search_size = max(int(share * full), 256)
        self.size[0], self._arrays = min(self.search_size, window.n_seen[0]), None

    def _copy_from_window(self) -> NeighbourArrays:
        window, size, height = self.shared.window, int(self.size[0]), len(self.weights) + 1
        # An odd number of cache lines, so that the columns do not all fall in one set of the cache.
        capacity = (size + REVIEW_INTERVAL) // 32 * 32 + 112
        examples = _aligned(height, capacity), np.zeros(capacity, np.int32), self.size, self.size.copy()
        query = np.zeros(height, np.float32), np.zeros(height, np.int32)
        distances = _aligned(1, capacity)[0]
        votes = np.zeros(VOTERS), np.empty((BLOCK, 2, self.shared.classes))
        search = self.search_size, self.weights, distances, distances.view(np.int32)
        arrays = NeighbourArrays(*examples, *search, *query, *votes)
        _load(arrays, window.arrays(), window.latest(size))
        return arrays


def _aligned(rows: int, columns: int) -> Singles:
    """Zeros that begin on a cache line, so that no vector read from them straddles two."""
    room = np.zeros(rows * columns + 16, np.float32)
    start = -room.ctypes.data % 64 // 4
    return room[start : start + rows * columns].reshape(rows, columns)


@noalloc_kernel
def _load(arrays: NeighbourArrays, window: WindowArrays, rows: Longs) -> None:
    for s in range(len(rows)):
        scale_columns(window, window.values[rows[s]], window.scaled[0])
        _store_query(arrays, _set_query(arrays, window.scaled[0]), window.labels[rows[s]], s)


@inline_subroutine
def _set_query(arrays: NeighbourArrays, x: Floats) -> int:
    """Make x the query, list its columns that are not zero, and return their number."""
    query, columns, active = arrays.query, arrays.active, 0
    for a in range(len(arrays.weights)):
        query[a + 1] = arrays.weights[a] * min(max(x[a + 1], -CLIP), CLIP)
    for a in range(1, len(arrays.points)):
        columns[np.uint64(active)] = a
        active += query[a] != 0
    square = np.float32(0)
    for k in range(active):
        square += query[np.uint32(columns[k])] * query[np.uint32(columns[k])]
    query[0] = square
    return active


@inline_subroutine
def _store_query(arrays: NeighbourArrays, active: int, label: Index, place: int) -> None:
    """Write the query as an example, in a place that holds zeros."""
    s = np.uint64(place)
    arrays.points[0, s], arrays.labels[s] = arrays.query[0], label
    for k in range(active):
        a = np.uint32(arrays.active[k])
        arrays.points[a, s] = arrays.query[a]


@inline_subroutine
def _vote(arrays: NeighbourArrays, voters: int, labels: Ints, sharp: Floats, smooth: Floats) -> None:
    for c in range(len(sharp)):
        sharp[c] = smooth[c] = 0.0
    distances, places, votes = arrays.distances, arrays.bits, arrays.votes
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
def _measure(arrays: NeighbourArrays, active: int, start: int, size: int) -> None:
    """|x - p|² = |x|² + |p|² - 2x·p for each example p, from x's non-zero columns, four at a time."""
    bits, lengths, square = arrays.bits, arrays.points[0, start:], arrays.query[0]
    # Whole vectors are quicker than a ragged end, and the few distances too many are never read.
    count = (size - start + 63) // 64 * 64
    for k in range(0, max(active, 1), 4):
        (xa, pa), (xb, pb) = _term(arrays, k, active, start), _term(arrays, k + 1, active, start)
        (xc, pc), (xd, pd) = _term(arrays, k + 2, active, start), _term(arrays, k + 3, active, start)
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
def _term(arrays: NeighbourArrays, k: int, active: int, start: int) -> tuple[np.float32, Singles]:
    """Twice the query's k-th active value, and the examples'. Past the last, 0 and a column already read."""
    a = arrays.active[min(k, active - 1)] if active else 0
    return np.float32(2 * (k < active)) * arrays.query[a], arrays.points[a, start:]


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

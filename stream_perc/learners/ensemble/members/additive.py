"""The terms of an additive model: each number also names its range and, if it is whole, its value."""

import math
from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Bytes, Floats, Ints, Longs, grown
from stream_perc.core.elementary import log, squash
from stream_perc.core.examples import NUMBER, WORD
from stream_perc.core.jit import inline_subroutine
from stream_perc.core.kernel_types import ALL, MET, Index, LabelledRows, Vector
from stream_perc.core.state import State
from stream_perc.features.running_scaler import COUNT, FIRST, KIND, ScalerArrays
from stream_perc.learners.growing import CELLS, Stored, fitted, room_for

SLOTS = 1 << 20
BIAS, BLANK = 0, 1
"""BLANK stands for the terms that no label has taught."""
PARTS = 3
"""The most terms for one feature."""
SPARE = 2048
NARROW = 64
"""In a row of more numbers than this, they get no ranges."""

# A term's value is also the prior deviation of its effect on the score.
INTERCEPT, LEVEL, SLOPE, RANGE, FINE_RANGE, CODE, BAG = 2.0, 0.7, 0.4, 0.3, 0.2, 0.5, 5.0


class Terms(NamedTuple):
    term: Ints
    """By hash slot, 0 if it has none."""
    slot: Ints
    """By term."""
    size: Longs
    most: int
    weights: Floats
    counts: Floats
    row: Vector
    holders: Floats
    """By entry of the bag in hand, how many rows have had its feature."""


class Additive(Stored):
    """Numbers terms as they first come. The last quarter of the numbers is shared by all that come later.

    It holds two tables by term and class: the weights of a logistic model, and the counts of naive Bayes.
    """

    stored = ("size",)
    by_feature = ("weights", "counts")

    def __init__(self) -> None:
        self.term, self.slot = np.zeros(SLOTS, np.int32), np.zeros(BLANK + 1, np.int32)
        self.size = np.full(1, BLANK + 1)
        self.weights = np.zeros((0, 2, 2))
        self.counts = np.zeros((0, 2, 2))

    def view(self, classes: int, longest: int) -> Terms:
        """With room for SPARE new terms, and then for a row of this many entries."""
        most = CELLS // 4 // max(room_for(classes), 4)
        needed = int(self.size[0]) + SPARE + PARTS * longest + 1
        needed = most if needed > most * 3 // 4 else needed
        self.weights, self.counts = (fitted(t[:most], needed, classes) for t in (self.weights, self.counts))
        self.slot = grown(self.slot, needed)
        row = Vector.empty(PARTS * longest + 1)
        return Terms(self.term, self.slot, self.size, most, self.weights, self.counts, row, np.empty(longest))

    def state(self) -> State:
        return super().state() | {"slot": self.slot[: self.size[0]]}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.slot = state["slot"].copy()
        self.term[self.slot[BLANK + 1 :]] = np.arange(BLANK + 1, len(self.slot))


@inline_subroutine
def expand(terms: Terms, scale: ScalerArrays, standard: Vector, examples: LabelledRows, i: int) -> None:
    """Put the terms of row i, given its standard values, in `terms.row`: first those of features met."""
    row, raw, kinds = terms.row, examples.data[examples.indptr[i] :], examples.kinds
    learned = examples.labels[i] >= 0
    row.feature[0], row.value[0], row.size[ALL] = BIAS, INTERCEPT, 1
    numbers, words, sparse = _census(scale, standard, kinds, learned)
    square = 25.0  # A short text is not stretched to the full length: it says less.
    for met in (True, False):
        for k in range(0 if met else standard.size[ALL]):
            numbers += standard.feature[k] < 0 and kinds[np.uint32(~standard.feature[k])] == NUMBER
        start, wide = row.size[ALL], sparse or numbers > NARROW
        if words or wide or not met:
            square += _add_bag(terms, scale, standard, kinds, met, wide, learned)
            stretch = BAG / math.sqrt(square)
            for at in range(np.uint64(start), np.uint64(row.size[ALL])):
                row.value[at] *= stretch
        if words + numbers * wide < standard.size[ALL]:
            _add_fields(row, standard, raw, kinds, met, 0 if wide else numbers)
        if met:
            row.size[MET] = row.size[ALL]
        if standard.size[MET] == standard.size[ALL]:
            break
    _number(terms, learned)


@inline_subroutine
def _census(scale: ScalerArrays, standard: Vector, kinds: Bytes, learned: bool) -> tuple[int, int, bool]:
    """The numbers and words met, and whether the numbers are many and mostly rare, as words' weights are."""
    numbers, words, taught, count, first = 0, 0, 0, 0.0, 0.0
    for k in range(standard.size[ALL]):
        if standard.feature[k] < 0:
            continue
        j = np.uint32(standard.feature[k])
        numbers += kinds[j] == NUMBER
        words += kinds[j] == WORD
        if scale.table[j, KIND] == NUMBER:
            taught += 1
            count += scale.table[j, COUNT]
            first += scale.table[j, FIRST]
    chances = taught * (scale.seen[0] - learned) - first
    return numbers, words, taught > 4 and count - taught * learned < chances / 3


@inline_subroutine
def _add_bag(
    terms: Terms, scale: ScalerArrays, standard: Vector, kinds: Bytes, met: bool, wide: bool, learned: bool
) -> float:
    """Words, and the numbers of a wide row, by inverse document frequency. Returns their squared length."""
    start, holders, size = terms.row.size[ALL], terms.holders, np.uint64(0)
    feature, value = terms.row.feature[start:], terms.row.value[start:]
    for k in range(standard.size[ALL]):
        j = np.uint32(max(standard.feature[k], ~standard.feature[k]))
        if (standard.feature[k] >= 0) == met and (kinds[j] == WORD or (kinds[j] == NUMBER and wide)):
            feature[size], value[size], holders[size] = _place(j), standard.value[k], scale.table[j, COUNT]
            size += np.uint64(1)
    # The logarithms have a loop of their own, which takes several at a time.
    square, rows = 0.0, scale.seen[0] - learned + 2.0
    for k in range(size):
        value[k] = squash(value[k]) * (0.5 + log(rows / (holders[k] - learned + 1)))
    for k in range(size):
        square += value[k] * value[k]
    terms.row.size[ALL] += np.int64(size)
    return square


@inline_subroutine
def _add_fields(row: Vector, standard: Vector, raw: Floats, kinds: Bytes, met: bool, numbers: int) -> None:
    """Levels, and the numbers if any are counted. Past 24 numbers, each weighs less."""
    feature, value, end = row.feature, row.value, np.uint64(row.size[ALL])
    unit, one, two = min(1.0, math.sqrt(24 / max(numbers, 1))), np.uint64(1), np.uint64(2)
    for k in range(standard.size[ALL]):
        j, z = np.uint32(max(standard.feature[k], ~standard.feature[k])), squash(standard.value[k])
        if (standard.feature[k] >= 0) != met or kinds[j] == WORD:
            continue
        place = _place(j)
        if kinds[j] != NUMBER:
            feature[end], value[end] = place, z * LEVEL
            end += one
        elif numbers:
            feature[end], value[end] = place, z * SLOPE * unit
            feature[end + one], value[end + one] = place + int(z + 9.5), RANGE * unit
            if raw[k] == np.floor(raw[k]) and abs(raw[k]) < 1e18:
                feature[end + two], value[end + two] = place + 128 + int(raw[k]) % SLOTS, CODE * unit
            else:
                feature[end + two], value[end + two] = place + int(4 * z + 64), FINE_RANGE * unit
            end += one + two
    row.size[ALL] = end


@inline_subroutine
def _place(feature: Index) -> int:
    """Where a feature's terms begin among the slots, by Knuth's multiplicative hash."""
    return int(np.int64(feature) * 2654435761 >> 12) & (SLOTS - 1)


@inline_subroutine
def _number(terms: Terms, learned: bool) -> None:
    """Turn the row's slots into terms."""
    term, slot, size, most, _, _, row, _ = terms
    own = most * 3 // 4
    full = size[0] + row.size[MET] > own
    for k in range(1, row.size[ALL]):
        s = np.uint32(row.feature[k] & (SLOTS - 1))
        if 0 < term[s] < own:
            row.feature[k] = term[s]
        elif full or size[0] >= own:
            row.feature[k] = own + s % (most - own)
        elif learned:
            row.feature[k] = term[s] = size[0]
            slot[size[0]] = s
            size[0] += 1
        else:
            row.feature[k] = BLANK

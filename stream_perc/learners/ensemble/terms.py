"""A row as terms: levels, words by tf-idf, and for each number its slope, its range and its whole value."""

import math
from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Bytes, Floats, Ints, Longs, grown
from stream_perc.core.elementary import log, squash
from stream_perc.core.examples import NUMBER, WORD
from stream_perc.core.jit import inline_subroutine
from stream_perc.core.kernel_types import ALL, KNOWN, Index, LabelledRows, SparseVector
from stream_perc.core.state import Array, Stateful
from stream_perc.features.running_scaler import COUNT, FIRST, KIND, ScalerArrays
from stream_perc.learners.class_incremental import MAX_CELLS, class_capacity, grown_table

SLOTS = 1 << 20
BIAS, BLANK = 0, 1
"""BLANK stands for the terms that have not come with a label."""
TERMS_PER_FEATURE = 3
SPARE_TERMS = 2048
"""A kernel stops after numbering this many new terms, for the tables to grow."""
RARE = 1 << 14
"""A feature that has come less than once in this many labels gives up its terms when the table is crowded."""
NARROW = 64
"""In a row of more numbers than this, they get no ranges."""

# A term's value is also the prior deviation of its effect on the score.
INTERCEPT, LEVEL, SLOPE, RANGE, FINE_RANGE, CODE, BAG = 2.0, 0.7, 0.4, 0.3, 0.2, 0.5, 5.0


class TermArrays(NamedTuple):
    term_of: Ints
    """By hash slot, 0 if it has none."""
    slot_of: Ints
    feature_of: Ints
    """By term, the feature that it first came with."""
    size: Longs
    capacity: int
    row: SparseVector
    row_features: Ints
    """For each term of the current row, its feature."""
    row_counts: Floats
    """For each word of the current row, how many rows have had it."""
    damping: Floats
    """For each entry of the current row: see `running_scaler.damp`."""


class KeptTerms(NamedTuple):
    """The terms that remain after others are dropped. They are numbered anew, in the same order."""

    old_numbers: Longs
    shared_from: int | None
    """Where the shared terms begin, if they remain too."""

    def of(self, table: Floats) -> Floats:
        """A table by term, under the new numbers."""
        kept = table.take(self.old_numbers[self.old_numbers < len(table)], axis=0)
        if self.shared_from is None:
            return kept
        table[: len(kept)], table[len(kept) : self.shared_from] = kept, 0
        return table


class TermIndex(Stateful):
    """Numbers terms as they first come. The last quarter of the numbers is shared by all that come later."""

    schema = {
        "size": Array(np.int64, 1, within=(BLANK + 1, SLOTS)),
        "slots": Array(np.int32, None, trim=True, within=(0, SLOTS), at="_slot_of"),
        "features": Array(np.int32, None, trim=True, within=(-1, None), at="_feature_of"),
    }

    def __init__(self) -> None:
        self._term_of, self._slot_of = np.zeros(SLOTS, np.int32), np.zeros(0, np.int32)
        self._feature_of, self.size = np.zeros(0, np.int32), np.full(1, BLANK + 1)

    def rebuild(self) -> None:
        self._cover(int(self.size[0]))
        terms = np.arange(BLANK + 1, self.size[0])
        self._term_of[self._slot_of[terms]] = terms

    def arrays(self, classes: int, longest: int) -> TermArrays:
        needed, capacity = self._room(classes, longest)
        self._cover(needed)
        row = SparseVector.empty(TERMS_PER_FEATURE * longest + 1)
        index = self._term_of, self._slot_of, self._feature_of, self.size
        return TermArrays(*index, capacity, row, np.empty_like(row.indices), *np.empty((2, longest)))

    def forget_features(self, features: Longs, classes: int) -> KeptTerms:
        """The shared terms are no one feature's. They stay only while the table may soon be full again."""
        own = self._own(classes)
        self._cover(int(self.size[0]))
        kept = ~np.isin(self._feature_of[: min(self.size[0], own)], features)
        kept[: BLANK + 1] = True
        return KeptTerms(self._keep(np.flatnonzero(kept)), own if self.size[0] > own // 2 else None)

    def rarest_features(self, scaler: ScalerArrays, classes: int) -> Longs:
        """Once 7/8 of the terms are taken, the rare features of up to a quarter, if they have a sixteenth."""
        own = self._own(classes)
        if 8 * self.size[0] <= 7 * own:
            return np.zeros(0, np.int64)
        features = self._feature_of[BLANK + 1 : self.size[0]].astype(np.int64)
        features = features[features >= 0]
        gap = (scaler.n_seen[0] - scaler.table[features, FIRST]) / scaler.table[features, COUNT].clip(1)
        rare = np.flatnonzero(gap > RARE)
        rarest = rare[np.argsort(-gap[rare], kind="stable")[: own // 4]]
        return np.unique(features[rarest if 16 * len(rare) >= own else rare[:0]])

    def change_capacity(self, classes: int, new_classes: int) -> KeptTerms:
        """The number of classes sets where the shared terms begin. If that moves, they are dropped."""
        own, new_own = self._own(classes), self._own(new_classes)
        self._cover(int(self.size[0]))
        kept = self._keep(np.arange(min(self.size[0], own, new_own)))
        return KeptTerms(kept, own if own == new_own else None)

    def reserve(self, table: Floats, classes: int, longest: int = 0) -> Floats:
        """A member's table by term and class, with room for every term that `arrays` can give."""
        needed, capacity = self._room(classes, longest)
        return grown_table(table[:capacity], needed, classes)

    def _cover(self, terms: int) -> None:
        self._slot_of, self._feature_of = grown(self._slot_of, terms), grown(self._feature_of, terms)

    def _keep(self, terms: Longs) -> Longs:
        self._term_of[self._slot_of[BLANK + 1 : self.size[0]]] = 0
        self._slot_of, self._feature_of = self._slot_of[terms], self._feature_of[terms]
        self.size[0] = len(terms)
        self.rebuild()
        return terms

    def _own(self, classes: int) -> int:
        """The most terms that are not shared."""
        return self._room(classes, 0)[1] * 3 // 4

    def _room(self, classes: int, longest: int) -> tuple[int, int]:
        """The terms to make room for, counting SPARE_TERMS and then the longest row; and the most ever."""
        capacity = MAX_CELLS // 4 // max(class_capacity(classes), 4)
        needed = int(self.size[0]) + SPARE_TERMS + TERMS_PER_FEATURE * longest + 1
        return capacity if needed > capacity * 3 // 4 else needed, capacity


@inline_subroutine
def expand_terms(
    terms: TermArrays, scaler: ScalerArrays, scaled: SparseVector, examples: LabelledRows, i: int
) -> None:
    """Put the terms of row i, given its scaled values, in `terms.row`: first those of known features."""
    row, raw, kinds = terms.row, examples.data[examples.indptr[i] :], examples.kinds
    learned = examples.labels[i] >= 0
    row.indices[0], row.data[0], row.size[ALL] = BIAS, INTERCEPT, 1
    numbers, words, sparse = _count_kinds(scaler, scaled, kinds, learned)
    square = 25.0  # A short text is not stretched to the full length: it says less.
    for known in (True, False):
        for k in range(0 if known else scaled.size[ALL]):
            numbers += scaled.indices[k] < 0 and kinds[np.uint32(~scaled.indices[k])] == NUMBER
        start, wide = row.size[ALL], sparse or numbers > NARROW
        if words or wide or not known:
            square += _add_bag(terms, scaler, scaled, kinds, known, wide, learned)
            stretch = BAG / math.sqrt(square)
            for at in range(np.uint64(start), np.uint64(row.size[ALL])):
                row.data[at] *= stretch
        if words + numbers * wide < scaled.size[ALL]:
            _add_fields(terms, scaled, raw, kinds, known, 0 if wide else numbers)
        if known:
            row.size[KNOWN] = row.size[ALL]
        if scaled.size[KNOWN] == scaled.size[ALL]:
            break
    _assign_numbers(terms, learned)


@inline_subroutine
def _count_kinds(
    scaler: ScalerArrays, scaled: SparseVector, kinds: Bytes, learned: bool
) -> tuple[int, int, bool]:
    """The known numbers and words, and whether the numbers are many and mostly rare, as in a bag."""
    numbers, words, n_numbers, count, first = 0, 0, 0, 0.0, 0.0
    for k in range(scaled.size[ALL]):
        if scaled.indices[k] < 0:
            continue
        j = np.uint32(scaled.indices[k])
        numbers += kinds[j] == NUMBER
        words += kinds[j] == WORD
        if scaler.table[j, KIND] <= NUMBER:
            n_numbers += 1
            count += scaler.table[j, COUNT]
            first += scaler.table[j, FIRST]
    rows_since = n_numbers * (scaler.n_seen[0] - learned) - first
    return numbers, words, n_numbers > 4 and count - n_numbers * learned < rows_since / 3


@inline_subroutine
def _add_bag(
    terms: TermArrays,
    scaler: ScalerArrays,
    scaled: SparseVector,
    kinds: Bytes,
    known: bool,
    wide: bool,
    learned: bool,
) -> float:
    """Words, and the numbers of a wide row, by inverse document frequency. Returns their squared length."""
    start, row_counts, size = terms.row.size[ALL], terms.row_counts, np.uint64(0)
    feature, value = terms.row.indices[start:], terms.row.data[start:]
    sources = terms.row_features[start:]
    for k in range(scaled.size[ALL]):
        j = np.uint32(max(scaled.indices[k], ~scaled.indices[k]))
        if (scaled.indices[k] >= 0) == known and (kinds[j] == WORD or (kinds[j] == NUMBER and wide)):
            feature[size], value[size] = _first_slot(j), scaled.data[k]
            sources[size] = j
            row_counts[size] = scaler.table[j, COUNT]
            size += np.uint64(1)
    # The logarithms have a loop of their own, which is vectorised.
    square, rows = 0.0, scaler.n_seen[0] - learned + 2.0
    for k in range(size):
        value[k] = squash(value[k]) * (0.5 + log(rows / (row_counts[k] - learned + 1)))
    for k in range(size):
        square += value[k] * value[k]
    terms.row.size[ALL] += np.int64(size)
    return square


@inline_subroutine
def _add_fields(
    terms: TermArrays,
    scaled: SparseVector,
    raw: Floats,
    kinds: Bytes,
    known: bool,
    numbers: int,
) -> None:
    """Levels, and the numbers if any are counted. Past 24 numbers, each weighs less."""
    row, sources, damping = terms.row, terms.row_features, terms.damping
    feature, value, end = row.indices, row.data, np.uint64(row.size[ALL])
    unit, one, two = min(1.0, math.sqrt(24 / max(numbers, 1))), np.uint64(1), np.uint64(2)
    for k in range(scaled.size[ALL]):
        j, z = np.uint32(max(scaled.indices[k], ~scaled.indices[k])), squash(scaled.data[k])
        if (scaled.indices[k] >= 0) != known or kinds[j] == WORD:
            continue
        place = _first_slot(j)
        if kinds[j] != NUMBER:
            feature[end], value[end] = place, z * LEVEL
            sources[end] = j
            end += one
        elif numbers and damping[k]:
            size = unit * damping[k]
            feature[end], value[end] = place, z * SLOPE * unit
            feature[end + one], value[end + one] = place + int(z + 9.5), RANGE * size
            if raw[k] == np.floor(raw[k]) and abs(raw[k]) < 1e18:
                feature[end + two], value[end + two] = place + 128 + int(raw[k]) % SLOTS, CODE * size
            else:
                feature[end + two], value[end + two] = place + int(4 * z + 64), FINE_RANGE * size
            sources[end] = sources[end + one] = sources[end + two] = j
            end += one + two
    row.size[ALL] = end


@inline_subroutine
def _first_slot(feature: Index) -> int:
    """Where a feature's terms begin among the slots, by Knuth's multiplicative hash."""
    return int(np.int64(feature) * 2654435761 >> 12) & (SLOTS - 1)


@inline_subroutine
def _assign_numbers(terms: TermArrays, learned: bool) -> None:
    """Turn the row's slots into terms."""
    term_of, slot_of, feature_of, size, capacity, row, row_features, _, _ = terms
    own = capacity * 3 // 4
    full = size[0] + row.size[KNOWN] > own
    for k in range(1, row.size[ALL]):
        s = np.uint32(row.indices[k] & (SLOTS - 1))
        if 0 < term_of[s] < own:
            row.indices[k] = term_of[s]
        elif full or size[0] >= own:
            row.indices[k] = own + s % (capacity - own)
        elif learned:
            row.indices[k] = term_of[s] = size[0]
            slot_of[size[0]], feature_of[size[0]] = s, row_features[k]
            size[0] += 1
        else:
            row.indices[k] = BLANK

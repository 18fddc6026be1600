"""Recent records that have the same features, or nearly the same words, and different labels.

Equal rows are found by a 64-bit hash. Similar texts are found by MinHash with locality-sensitive hashing:
two sketches agree in each byte with about the Jaccard similarity of their words as its probability, and
those that share a band of four bytes are compared.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_perc.core.arrays import Bytes, Floats, Ints, Longs, Rows
from stream_perc.core.examples import WORD, Examples
from stream_perc.core.jit import inline_subroutine, noalloc_kernel, subroutine
from stream_perc.core.state import Array, Named, Stateful
from stream_perc.evaluation.suspects.mistakes import HALF_LIFE, probability_given
from stream_perc.evaluation.suspects.recent_origins import WINDOW
from stream_perc.features.class_usage import MAX_CLASSES
from stream_perc.features.vocabulary import has_hashed

EQUAL, SIMILAR = range(2)
_SKETCH, _ALIKE = 32, 28
"""Texts are similar if this many bytes of so many agree, which they hardly can with half of their words."""
_BAND_BUCKETS = 16 * WINDOW
"""Two for each band that the window holds. One that is overwritten leaves its text seven more."""
_BURST, _INTERVAL = 64, 1024
"""So many contradictions may be given at once, and then one in so many labels, which bounds their cost."""
_SELDOM = 200
"""Duplicates are no coincidence if, but for the first ten, they are under one label in this many."""
_AGREEING = 6
"""Nor if, but for the first two, a class's duplicates agree this many times for each that they differ."""

_GOLDEN, _MIXER = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
_HALF = np.uint64(32)
_MULTIPLIERS = (np.arange(1, 2 * _SKETCH, 2, dtype=np.uint64) ** 3 * _GOLDEN >> _HALF).astype(np.uint32) | 1

CONTRADICTION = np.dtype(
    [(name, "i8") for name in ("number", "other", "label", "likely", "kind", "distance")]
)
"""`number` is the label that was the less probable of the two. Equal rows have a distance of 0."""


class _Arrays(NamedTuple):
    hashes: NDArray[np.uint64]
    """For each label in the window, at its number modulo WINDOW. 0 if it has no features, or a hashed one."""
    labels: NDArray[np.int16]
    given: NDArray[np.float32]
    sketches: Bytes
    """All zero for a row with no words."""
    counts: Floats
    """By class and kind, the duplicates that agreed and that differed."""
    budget: Longs
    """The label at which all of the budget will be back."""
    buckets: NDArray[np.uint32]
    """By hash, the latest four labels, each as more bits of its hash above its place in the window."""
    band_heads: Longs
    """By band, the number of the latest label, plus 1."""
    least: NDArray[np.uint32]
    """Room for one row's minima."""


class Duplicates(Stateful):
    schema = {
        "hashes": Array(np.uint64, WINDOW, trim=True, at="_arrays.hashes"),
        "labels": Array(np.int16, WINDOW, trim=True, within=(0, MAX_CLASSES), at="_arrays.labels"),
        "given": Array(np.float32, WINDOW, trim=True, at="_arrays.given"),
        "sketches": Array(np.uint8, WINDOW, _SKETCH, trim=True, at="_arrays.sketches"),
        "counts": Array(float, MAX_CLASSES, 2, 2, trim=True, at="_arrays.counts"),
        "budget": Named("full_at", at="_arrays.budget"),
    }

    def __init__(self) -> None:
        window = (np.zeros(WINDOW, dtype) for dtype in (np.uint64, np.int16, np.float32))
        index = np.zeros(1, np.int64), np.zeros((WINDOW, 4), np.uint32), np.zeros(_BAND_BUCKETS, np.int64)
        sketches, counts = np.zeros((WINDOW, _SKETCH), np.uint8), np.zeros((MAX_CLASSES, 2, 2))
        self._arrays = _Arrays._make([*window, sketches, counts, *index, np.zeros(_SKETCH, np.uint32)])
        self._indexed = False

    def observe(self, examples: Examples, summaries: NDArray[np.void], count: int) -> Any:
        """The contradictions that these examples bring. `count` labels came before."""
        rows, labels, _, kinds, *_ = examples
        hashes = np.empty(len(labels), np.uint64)
        _hash_rows(rows, hashes)
        hashes[has_hashed(examples)] = 0
        found = np.empty(_BURST + 3 + len(labels) // _INTERVAL, CONTRADICTION)
        kinds = kinds if WORD in kinds else kinds[:0]
        if not self._indexed:
            _reindex(self._arrays, count)
            self._indexed = True
        size = _observe(self._arrays, rows, kinds, hashes, labels, summaries, count, found)
        return found[:size].tolist()

    def forget_rows(self) -> None:
        arrays = self._arrays
        for array in arrays.hashes, arrays.sketches, arrays.buckets, arrays.band_heads:
            array.fill(0)
        self._indexed = False

    def unexpected(self, kind: int, classes: tuple[int, int], count: int) -> bool:
        """Whether such duplicates should agree. With few distinct rows and a chancy label, they need not."""
        agreed, differed = self._arrays.counts[:, kind].T
        weighed = count if count <= HALF_LIFE else HALF_LIFE + count % HALF_LIFE
        seldom = agreed.sum() + differed.sum() / 2 <= 10 + weighed / _SELDOM
        return bool(seldom or all(differed[c] <= 2 + agreed[c] / _AGREEING for c in classes))


@inline_subroutine
def _hash_entry(feature: Any, value: Any) -> Any:
    bits = np.float64(value + 0.0).view(np.uint64)
    mixed = ((bits ^ bits >> _HALF) + (np.uint64(feature) + np.uint64(1)) * _GOLDEN) * _MIXER
    return mixed ^ mixed >> _HALF


@noalloc_kernel
def _hash_rows(rows: Rows, hashes: NDArray[np.uint64]) -> None:
    for i in range(len(hashes)):
        total = np.uint64(0)
        for k in range(np.uint64(rows.indptr[i]), np.uint64(rows.indptr[i + 1])):
            total += _hash_entry(rows.indices[k], rows.data[k])
        hashes[i] = total


@subroutine
def _sketch(rows: Rows, i: int, kinds: Bytes, least: NDArray[np.uint32], sketch: Bytes) -> None:
    """The other features seed the hashes of the words, so sketches are alike only if those are equal."""
    seed, words = np.uint64(0), 0
    for k in range(rows.indptr[i], rows.indptr[i + 1]):
        if kinds[rows.indices[k]] == WORD:
            words += 1
        else:
            seed += _hash_entry(rows.indices[k], rows.data[k])
    least[:] = 0xFFFFFFFF
    for k in range(rows.indptr[i], rows.indptr[i + 1] if words else 0):
        if kinds[rows.indices[k]] == WORD:
            word = np.uint32((_hash_entry(rows.indices[k], 1.0) ^ seed) * _MIXER >> _HALF)
            for j in range(len(least)):
                least[j] = min(least[j], np.uint32(word * _MULTIPLIERS[j]))
    for j in range(_SKETCH):
        sketch[j] = 1 + least[j] % 255 if words else 0


@inline_subroutine
def _link_equal(hashes: NDArray[np.uint64], buckets: NDArray[np.uint32], number: int) -> int:
    """Index a label's hash, and return the number of the latest that shares it, or -1."""
    slot = np.uint64(number % WINDOW)
    own = hashes[slot]
    at, tag = own % np.uint64(WINDOW), np.uint32(own >> _HALF) // WINDOW
    held = buckets[at, 0], buckets[at, 1], buckets[at, 2], buckets[at, 3]
    buckets[at, 0], buckets[at, 1], buckets[at, 2], buckets[at, 3] = (
        tag * WINDOW + np.int64(slot),
        held[0],
        held[1],
        held[2],
    )
    for k in range(4):
        if held[k] // WINDOW == tag:
            age = (number - held[k]) % WINDOW
            if own and age and hashes[held[k] % WINDOW] == own:
                return int(number - age)
    return -1


@subroutine
def _agreeing(sketches: Bytes, number: int, other: int) -> int:
    count = 0
    for j in range(_SKETCH):
        count += sketches[number % WINDOW, j] == sketches[other % WINDOW, j]
    return count


@subroutine
def _link_similar(sketches: Bytes, band_heads: Longs, number: int) -> int:
    """Index a label's sketch, and return the number of the most similar that it meets, or -1."""
    own, best, most = sketches[number % WINDOW], -1, _ALIKE - 1
    for band in range(0, _SKETCH if own[0] else 0, 4):
        key = np.uint64(band)
        for j in range(band, band + 4):
            key = key << np.uint64(8) | np.uint64(own[j])
        bucket = (key * _GOLDEN >> _HALF) % np.uint64(_BAND_BUCKETS)
        other, band_heads[bucket] = band_heads[bucket] - 1, number + 1
        if max(number - WINDOW, -1) < other < number and _agreeing(sketches, number, other) > most:
            best, most = other, _agreeing(sketches, number, other)
    return best


@noalloc_kernel
def _reindex(arrays: _Arrays, count: int) -> None:
    """Index the window, as a restore does not."""
    for number in range(max(count - WINDOW, 0), count):
        _link_equal(arrays.hashes, arrays.buckets, number)
        _link_similar(arrays.sketches, arrays.band_heads, number)


@noalloc_kernel
def _observe(
    arrays: _Arrays,
    rows: Rows,
    kinds: Bytes,
    hashes: NDArray[np.uint64],
    labels: Ints,
    summaries: np.ndarray,
    count: int,
    found: np.ndarray,
) -> int:
    """`kinds` is empty while the stream has had no words."""
    size, counts = 0, arrays.counts
    for i in range(len(labels)):
        number, label = count + i, labels[i]
        if number % HALF_LIFE == 0:
            for cell in np.ndindex(counts.shape):
                counts[cell] /= 2
        slot = np.uint64(number % WINDOW)
        arrays.hashes[slot], arrays.labels[slot] = hashes[i], label
        arrays.given[slot] = probability_given(summaries[i], label)
        other, kind = _link_equal(arrays.hashes, arrays.buckets, number), EQUAL
        if len(kinds):
            _sketch(rows, i, kinds, arrays.least, arrays.sketches[slot])
            similar = _link_similar(arrays.sketches, arrays.band_heads, number)
            other, kind = (other, EQUAL) if other >= 0 else (similar, SIMILAR)
        if other >= 0:
            size += _compare(arrays, number, other, kind, found[size])
    return size


@subroutine
def _compare(arrays: _Arrays, number: int, other: int, kind: int, out: Any) -> bool:
    """Count a pair of duplicates, and write it out if it is a contradiction that the budget allows."""
    now, distance = number, 0 if kind == EQUAL else 1 + _SKETCH - _agreeing(arrays.sketches, number, other)
    if arrays.given[other % WINDOW] < arrays.given[number % WINDOW]:
        number, other = other, number
    label, likely = arrays.labels[number % WINDOW], arrays.labels[other % WINDOW]
    if label == likely:
        arrays.counts[label, kind, 0] += 1
        return False
    if kind == SIMILAR and arrays.given[number % WINDOW] > 0.5:
        return False  # The model told them apart, so the words that differ are those that matter.
    arrays.counts[label, kind, 1] += 1
    arrays.counts[likely, kind, 1] += 1
    if arrays.budget[0] - now > _BURST * _INTERVAL:
        return False
    arrays.budget[0] = max(arrays.budget[0], now) + _INTERVAL
    out["number"], out["other"], out["label"], out["likely"] = number, other, label, likely
    out["kind"], out["distance"] = kind, distance
    return True

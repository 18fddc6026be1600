"""Notices a change in the error rate, by the likelihood-ratio test of Tatti (2019).

One error rate for the n predictions since the last change is set against two, one on each side of a split.
The rate has changed if the logarithm of the likelihood ratio passes τ + ln n. A learner can mend a changed
rule within six mistakes, which this test sees and one built on Hoeffding's or Bernstein's bound does not.
Only a rise is drift: a fall is learning. The history is kept in blocks, which are longer where a class is
rare, so that it reaches as far back in that class's examples.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_perc.certificate.label_windows import LONGEST, RARE, LabelWindows
from stream_perc.certificate.update_counts import ENOUGH
from stream_perc.core.arrays import Flags, Ints, Longs
from stream_perc.core.jit import inline_subroutine, noalloc_kernel, subroutine
from stream_perc.core.state import Array, Named, Part, Stateful

TAU = 8.0
"""The paper has 6, but a learner's errors are not independent."""
BLOCK = 8
"""A block ends at a multiple of this many predictions, and the splits are then tried. The newer part is 1, 2,
4, … blocks long."""
BLOCKS = 4096
"""The longest history."""
MAX_CREDIT = 2000
"""A label of the rarer class pays for RARE predictions in blocks of the least length. So many can be saved
up, and are at the start, so that blocks do not grow in a mere run of one class."""
WANDER = 0.8
"""The test takes errors to be independent, but a learner that fits badly has an error rate that wanders with
its weights: on XOR a linear one's goes from 40% to 60% and back. So the two rates must also differ by this
much times the square of the common one, which at 10% is under a point."""
DRIFTING = 2
"""A rise in the error is news for this many windows."""
BURSTY = 2.0
"""The most by which a history of bursts raises the threshold."""

_COUNT, _MISTAKES, _OLDEST, _ROSE_AT, _OLD, _OLD_WRONG, _NEW, _NEW_WRONG = range(8)
_BLOCKS, _RARER, _SPENT, _RARER_AT_RISE = range(8, 12)


class Rise(NamedTuple):
    age: int
    """In predictions."""
    rarer_since: int
    recent: bool
    before: float
    after: float
    over: int
    """The number of predictions that `after` is taken from."""


class DriftTest(Stateful):
    schema = {
        "counts": Named(
            *("count", "mistakes", "oldest", "rose_at", "old", "old_wrong", "new", "new_wrong"),
            *("blocks", "rarer", "spent", "rarer_at_rise"),
            at="_counts",
        ),
        "totals": Array(np.int64, BLOCKS, trim=True, at="_totals"),
        "ends": Array(np.int64, BLOCKS, trim=True, at="_ends"),
        "windows": Part(at="_windows"),
    }

    def __init__(self, window: int) -> None:
        self._counts, self._windows = np.zeros(12, np.int64), LabelWindows(window)
        self._totals, self._ends = np.zeros((2, BLOCKS), np.int64)
        """The counts of mistakes and of predictions at the end of each block, as rings."""

    def observe(self, labels: Ints, wrong: Flags) -> None:
        _observe(self._counts, self._totals, self._ends, wrong, self._windows.observe(labels))

    def last_rise(self) -> Rise | None:
        count, _, _, at, old, old_wrong, new, new_wrong, _, rarer, _, rarer_then = self._counts.tolist()
        if not at:
            return None
        recent = count - at < self._windows.length(DRIFTING)
        return Rise(count - at, rarer - rarer_then, recent, old_wrong / old, new_wrong / new, new)


@noalloc_kernel
def _observe(counts: Longs, totals: Longs, ends: Longs, wrong: Flags, rarer: Flags) -> None:
    count, mistakes, now, seen = counts[_COUNT], counts[_MISTAKES], counts[_BLOCKS], counts[_RARER]
    for i in range(len(wrong)):
        count, mistakes, seen = count + 1, mistakes + wrong[i], seen + rarer[i]
        if count & (BLOCK - 1):
            continue
        spent = max(counts[_SPENT], RARE * seen) + BLOCK
        if spent <= RARE * seen + MAX_CREDIT:
            counts[_SPENT] = spent
        elif count - ends[now % BLOCKS] < LONGEST * BLOCK:
            continue
        now += 1
        totals[now % BLOCKS], ends[now % BLOCKS] = mistakes, count
        oldest = max(counts[_OLDEST], now - BLOCKS + 1)
        size, all_wrong = count - ends[oldest % BLOCKS], mistakes - totals[oldest % BLOCKS]
        span, least = 1, TAU + (9.0 if size > math.e**9 else 0.0)
        while span < now - oldest:
            split = np.uint64(now - span) % np.uint64(BLOCKS)
            new, new_wrong = count - ends[split], mistakes - totals[split]
            old, old_wrong = size - new, all_wrong - new_wrong
            evidence = _evidence(old, old_wrong, new, new_wrong, least)
            if evidence > 1 and evidence > _dispersion(totals, oldest, now - span, span):
                counts[_OLDEST] = now - span
                # A learner errs more once it has met the rarer class than before, which is no drift.
                if new_wrong * old > old_wrong * new and seen >= ENOUGH:
                    counts[_ROSE_AT], counts[_OLD], counts[_OLD_WRONG] = count, old, old_wrong
                    counts[_NEW], counts[_NEW_WRONG], counts[_RARER_AT_RISE] = new, new_wrong, seen
                break
            span *= 2
    counts[_COUNT], counts[_MISTAKES], counts[_BLOCKS], counts[_RARER] = count, mistakes, now, seen


@inline_subroutine
def _evidence(old: int, old_wrong: int, new: int, new_wrong: int, least: float) -> float:
    """The log likelihood ratio over its threshold, which is `least` or more; 0 if it is plainly below."""
    size, wrong = old + new, old_wrong + new_wrong
    gap = float(new_wrong * old - old_wrong * new)
    # Pearson's χ² is never below the log ratio, and spares nearly all the logarithms.
    if gap * gap * size <= least * wrong * (size - wrong) * old * new:
        return 0.0
    ratio = _log_likelihood(old, old_wrong) + _log_likelihood(new, new_wrong) - _log_likelihood(size, wrong)
    return ratio / (TAU + math.log(size)) if abs(gap) / (old * new) > WANDER * (wrong / size) ** 2 else 0.0


@subroutine
def _dispersion(totals: Longs, oldest: int, end: int, span: int) -> float:
    """How many times more the mistakes in a span have varied than independent ones would (Wedderburn, 1974).

    One flipped label throws a perceptron into a burst of errors, so its bursts are less of a surprise.
    Differences between neighbouring spans leave out any slow trend.
    """
    squares, expected = 0.0, 0.0
    for middle in range(end - span, oldest + span - 1, -span):
        before = totals[middle % BLOCKS] - totals[(middle - span) % BLOCKS]
        after = totals[(middle + span) % BLOCKS] - totals[middle % BLOCKS]
        squares, expected = squares + (after - before) ** 2, expected + after + before
    return min(squares / (expected + 1), BURSTY)


@subroutine
def _log_likelihood(size: int, wrong: int) -> float:
    """The log likelihood under the best single rate."""
    right = size - wrong
    return wrong * math.log(max(wrong, 1) / size) + right * math.log(max(right, 1) / size)

"""Whether a curved boundary would do better: a comparison of learners on a sample of recent examples."""

import math
from typing import NamedTuple

import numpy as np

from stream_perc.certificate.constraints import renumbered
from stream_perc.certificate.drift import Rise
from stream_perc.certificate.label_windows import LONGEST
from stream_perc.certificate.nearest_neighbour import WIDEST, missed_by_nearest
from stream_perc.certificate.sliding_window import SlidingWindow
from stream_perc.certificate.update_counts import ENOUGH
from stream_perc.core.arrays import Bytes, Flags, Ints, Longs, Rows
from stream_perc.core.buffers import ExampleBuffer
from stream_perc.core.examples import Examples
from stream_perc.core.jit import noalloc_kernel
from stream_perc.core.state import Part, Stateful, Value
from stream_perc.learners.base import Learner
from stream_perc.learners.forgetting import without_features
from stream_perc.learners.kernel import KernelLearner
from stream_perc.learners.linear.arow import Arow
from stream_perc.learners.linear.logistic import Logistic

SAMPLE = 2000
MAX_ENTRIES = 200_000
"""The sample is small because a report trains new learners on it."""
CONTROLS = 3
"""The examples of the commonest class that are kept for each of the rarer. More add little power."""
MAX_CREDIT = 256
"""So many of the commonest class in a row are kept, which lets an even stream through whole."""


class Comparison(NamedTuple):
    """The best curved learner against the best linear one, on the same examples."""

    examples: int = 0
    rarer: int = 0
    curved_wrong: int = 0
    linear_wrong: int = 0
    discordant: int = 0
    """The mistakes that only one of them made."""

    @property
    def curved(self) -> bool:
        """The curved one's lead is a sixth of the errors or more, and three deviations by McNemar's test."""
        lead = self.linear_wrong - self.curved_wrong
        return lead > 3 * math.sqrt(self.discordant) and 6 * lead >= self.linear_wrong

    @property
    def conclusive(self) -> bool:
        """It has found a curve, or rules out by two deviations one that would halve the errors."""
        most = self.linear_wrong - self.curved_wrong + 2 * math.sqrt(self.discordant + 1)
        return self.curved or (min(self.rarer, self.linear_wrong) >= ENOUGH and 2 * most < self.linear_wrong)


class NonlinearityTest(Stateful):
    """Keeps the latest examples, and compares the learners only when it is asked to.

    It is a case-control sample: all of the rarer class, and of the commonest a few after each of those.
    """

    schema = {"window": Part(at="_window"), "credit": Value(int, at="_credit")}

    def __init__(self) -> None:
        self._window = SlidingWindow(ExampleBuffer(), SAMPLE, MAX_ENTRIES)
        self._credit = MAX_CREDIT * LONGEST
        """For examples of the commonest class, which cost LONGEST each."""
        self._cached: dict[tuple[int, int, int], Comparison] = {}

    def observe(self, rows: Rows, labels: Ints, rarer: Flags) -> None:
        which = np.empty(rows.size, np.int64)
        count, self._credit = _choose(rarer, self._credit, which)
        if count < rows.size:
            rows, labels = rows.take(which[:count]), labels[which[:count]]
        if count:
            self._window.extend(Examples.of(rows, labels), rows.indptr)

    def forget_features(self, features: Longs) -> None:
        self._window.buffer.held = without_features(self._window.buffer.held, features)
        self._cached = {}

    def compare(self, kinds: Bytes, rare: bool, rise: Rise | None) -> Comparison:
        """On the last complete sample, or on the one under way until one is complete."""
        window = self._window
        part = self._part_for_rare_class(rise) if rare else slice(0, window.last_size or window.buffer.size)
        if (key := (window.completed, part.start, part.stop)) not in self._cached:
            sample = window.buffer.held.take(part)
            self._cached = {key: _compare(sample, kinds) if sample.size else Comparison()}
        return self._cached[key]

    def _part_for_rare_class(self, rise: Rise | None) -> slice:
        """A sample is then long in the making. It starts again at a drift, since two rules make a curve.

        Until it is complete it is taken up only as the rarer class doubles in it, or a close result would
        come and go with each label.
        """
        held, start = self._window.buffer.held, 0
        rarer = np.flatnonzero(_is_rarer(held))
        if rise and rise.rarer_since < len(rarer):
            start = int(rarer[-1 - rise.rarer_since]) + 1
            rarer = rarer[rarer >= start]
        elif self._window.last_size:
            return slice(0, self._window.last_size)
        if len(rarer) < ENOUGH:
            return slice(start, held.size)
        doublings = (len(rarer) // ENOUGH).bit_length() - 1
        return slice(start, int(rarer[(ENOUGH << doublings) - 1]) + 1)


@noalloc_kernel
def _choose(rarer: Flags, credit: int, which: Longs) -> tuple[int, int]:
    """List the examples to keep. Returns their number, and the credit left.

    Every example earns a little, so that the sample moves on even if one class alone comes.
    """
    count = 0
    for i in range(len(rarer)):
        credit += 1 + (CONTROLS + 1) * LONGEST * rarer[i]
        if credit >= LONGEST:
            which[count] = i
            count, credit = count + 1, min(credit - LONGEST, MAX_CREDIT * LONGEST)
    return count, credit


def _is_rarer(sample: Examples) -> Flags:
    return np.asarray(sample.labels != np.bincount(sample.labels, minlength=1).argmax())


def _compare(sample: Examples, kinds: Bytes) -> Comparison:
    """New learners take the sample shuffled, so that they can gain from its shape and not from its order."""
    size = sample.size
    order = np.argsort((np.arange(size) + 1) ** 3 * 48271 % 1_000_003, kind="stable")
    rows = sample.rows.take(order)
    features = np.sort(renumbered(rows)[1])
    rows = rows._replace(indices=np.searchsorted(features, rows.indices).astype(np.int32))
    _, first, inverse = np.unique(sample.labels[order], return_index=True, return_inverse=True)
    labels = np.argsort(np.argsort(first))[inverse].astype(np.int32)
    batch = Examples.of(rows, labels)._replace(kinds=kinds[features])

    def wrong(learner: Learner) -> Flags:
        """The first quarter is for learning only."""
        return np.asarray(learner.run(batch).argmax(axis=1) != labels)[size // 4 :]

    kernel, linear = wrong(KernelLearner("rbf")), min(wrong(Arow()), wrong(Logistic()), key=np.count_nonzero)
    if len(features) <= WIDEST:
        kernel = min(kernel, missed_by_nearest(batch)[size // 4 :], key=np.count_nonzero)
    counted = _is_rarer(batch)[size // 4 :], kernel, linear, kernel != linear
    return Comparison(len(kernel), *(int(np.count_nonzero(flags)) for flags in counted))

"""Multinomial naive Bayes, which needs few examples of a word."""

import math
from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Floats, grown, trimmed
from stream_perc.core.elementary import log
from stream_perc.core.jit import inline_subroutine, noalloc_kernel
from stream_perc.core.kernel_types import ALL, KNOWN, LabelledRows
from stream_perc.core.state import Array
from stream_perc.learners.class_incremental import grown_table
from stream_perc.learners.ensemble.member import EnsembleMember, Forgotten, MemberRow, SharedFeatures
from stream_perc.learners.ensemble.stacker import Prior
from stream_perc.learners.ensemble.terms import BIAS, TERMS_PER_FEATURE
from stream_perc.learners.forgetting import ClassMap

COUNT, LOG_COUNT = range(2)
"""For a term and a class: its total, and the log of that over the smoothing. BIAS holds the class's sum."""
SMOOTHING = 0.07


class MultinomialArrays(NamedTuple):
    counts: Floats
    work: Floats


class MultinomialNB(EnsembleMember):
    """Counts each term in each class (McCallum and Nigam, 1998)."""

    name, priors, cost = "multinomial_nb", {"scores": Prior(0.25)}, 30
    schema = {"counts": Array(float, None, None, 2, trim=True)}

    def __init__(self, shared: SharedFeatures) -> None:
        super().__init__(shared)
        self.counts = np.zeros((0, 2, 2))

    def arrays(self, examples: LabelledRows, budget: float) -> MultinomialArrays:
        self.counts = self.shared.terms.reserve(self.counts, self.shared.classes, examples.longest)
        return MultinomialArrays(self.counts, np.empty(TERMS_PER_FEATURE * examples.longest))

    @staticmethod
    @inline_subroutine
    def step(arrays: MultinomialArrays, row: MemberRow, scores: Floats) -> None:
        """The score is the row's log likelihood over the root of its length."""
        counts, terms, out = arrays.counts, row.terms, scores[0]
        length = 0.0
        for k in range(1, terms.size[KNOWN]):
            j, x = np.uint32(terms.indices[k]), max(terms.data[k], 0.0)
            seen = 0.0
            for c in range(len(out)):
                out[c] += x * counts[j, c, LOG_COUNT]
                seen += counts[j, c, COUNT]
            length += x * (seen > 0)
        damping = 1 / math.sqrt(1 + length)
        for c in range(len(out)):
            out[c] = (out[c] - length * counts[BIAS, c, LOG_COUNT]) * damping
        if row.label < 0:
            return
        label, logs = np.uint32(row.label), arrays.work[: terms.size[ALL] - 1]
        total = counts[BIAS, label, COUNT]
        for k in range(len(logs)):
            j, x = np.uint32(terms.indices[k + 1]), max(terms.data[k + 1], 0.0)
            total += x
            logs[k] = counts[j, label, COUNT] = counts[j, label, COUNT] + x
        counts[BIAS, label, COUNT] = total
        # The logarithms have a loop of their own, which is vectorised.
        for k in range(len(logs)):
            logs[k] = log(1 + logs[k] * (1 / SMOOTHING))
        for k in range(len(logs)):
            counts[np.uint32(terms.indices[k + 1]), label, LOG_COUNT] = logs[k]
        for c in range(len(out)):
            counts[BIAS, c, LOG_COUNT] = log(row.n_terms + counts[BIAS, c, COUNT] * (1 / SMOOTHING))

    def add_classes(self) -> None:
        self.counts = self.shared.terms.reserve(self.counts, self.shared.classes)

    def forget_features(self, forgotten: Forgotten) -> None:
        self.counts = forgotten.terms.of(self.counts)
        self._recount()

    def remap_classes(self, class_map: ClassMap) -> None:
        merged = class_map.summed(trimmed(self.counts), axis=1)
        _take_logs(merged)
        self.counts = grown_table(merged, 1, class_map.classes)
        self._recount()

    def on_drift(self) -> None:
        self.counts[:] = 0

    def _recount(self) -> None:
        self.counts = grown(self.counts, BIAS + 1)
        _sum_classes(self.counts, self.shared.classes, int(self.shared.terms.size[0]))


@noalloc_kernel
def _take_logs(counts: Floats) -> None:
    for j in range(len(counts)):
        for c in range(counts.shape[1]):
            counts[j, c, LOG_COUNT] = log(1 + counts[j, c, COUNT] * (1 / SMOOTHING))


@noalloc_kernel
def _sum_classes(counts: Floats, classes: int, n_terms: int) -> None:
    for c in range(classes):
        counts[BIAS, c, COUNT] = 0.0
    for j in range(BIAS + 1, len(counts)):
        for c in range(classes):
            counts[BIAS, c, COUNT] += counts[j, c, COUNT]
    for c in range(classes):
        counts[BIAS, c, LOG_COUNT] = log(n_terms + counts[BIAS, c, COUNT] * (1 / SMOOTHING))

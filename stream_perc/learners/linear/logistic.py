"""Bayesian logistic regression with a variance for each weight."""

import numpy as np

from stream_perc.core.arrays import Floats
from stream_perc.core.elementary import best_but, moderation, odds_to_chances, softmax
from stream_perc.core.jit import inline_subroutine, noalloc_kernel, subroutine
from stream_perc.core.kernel_types import ALL, MET, Index, LabelledRows, Vector
from stream_perc.learners.linear.diagonal import (
    CERTAINTY,
    WEIGHT,
    DiagonalArrays,
    DiagonalLearner,
    move,
    prepare,
    score,
    unmet_variance,
)

NEGLIGIBLE = 1e-3
"""A class whose probability is this close to the truth is left alone."""


class Logistic(DiagonalLearner):
    """Softmax regression by assumed-density filtering, which needs no learning rate.

    Each weight has a Gaussian belief. An example moves the weights in proportion to their variances, and
    narrows these by the curvature of its loss.
    """

    def learn(self, weights: DiagonalArrays, examples: LabelledRows, scores: Floats) -> None:
        _learn(weights, examples, scores, np.empty((2, self.classes)))


@noalloc_kernel
def _learn(weights: DiagonalArrays, examples: LabelledRows, scores: Floats, work: Floats) -> None:
    for i in range(len(scores)):
        prepare(weights, examples, i)
        filter_row(weights.table, weights.biased, np.int64(examples.labels[i]), scores, i, work)


@inline_subroutine
def filter_row(table: Floats, x: Vector, label: Index, scores: Floats, i: Index, work: Floats) -> None:
    """Score x into row i of the scores, then learn its label if it has one."""
    if work.shape[1] == 2:
        _filter_two(table, x, label, scores, i)
    else:
        _filter_many(table, x, label, scores, i, work)


@subroutine
def _filter_many(table: Floats, x: Vector, label: Index, scores: Floats, i: Index, work: Floats) -> None:
    variances, chances = work[0], work[1]
    unmet = score(table, x, scores[i], variances)
    best = best_but(scores, i, np.int64(-1))
    variance = variances[best] + variances[best_but(scores, i, best)]
    kappa = moderation(variance)
    for c in range(len(chances)):
        scores[i, c] *= kappa
    if label < 0:
        return
    softmax(scores, i, chances)
    for c in range(len(chances)):
        surprise = (c == label) - chances[c]
        if abs(surprise) > NEGLIGIBLE:
            k = moderation(max(variance + unmet, variances[c]) + unmet)
            move(table, x, c, k * surprise, k * k * chances[c] * (1 - chances[c]))


@subroutine
def _filter_two(table: Floats, x: Vector, label: Index, scores: Floats, i: Index) -> None:
    """The same at half the work: two classes take opposite steps, and so keep equal variances."""
    lead = variance = 0.0
    for k in range(x.size[MET]):
        j, value = np.uint32(x.feature[k]), x.value[k]
        lead += (table[j, 1, WEIGHT] - table[j, 0, WEIGHT]) * value
        variance += (1 - table[j, 1, CERTAINTY]) * value * value
    lead *= moderation(2 * variance)
    scores[i, 0], scores[i, 1] = -lead / 2, lead / 2
    first, second = odds_to_chances(lead)
    surprise = label - second
    if label < 0 or abs(surprise) <= NEGLIGIBLE:
        return
    kappa = moderation(2 * (variance + unmet_variance(x)))
    step, narrowing = kappa * surprise, kappa * kappa * first * second
    for k in range(x.size[ALL]):
        j = np.uint32(x.feature[k])
        spread = (1 - table[j, 1, CERTAINTY]) * x.value[k]
        table[j, 0, CERTAINTY] = table[j, 1, CERTAINTY] = table[j, 1, CERTAINTY] + narrowing * spread * spread
        table[j, 0, WEIGHT] -= step * spread
        table[j, 1, WEIGHT] += step * spread

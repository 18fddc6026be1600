"""Bayesian logistic regression with a variance for each weight."""

import numpy as np

from stream_perc.core.arrays import Floats
from stream_perc.core.elementary import best_but, moderation, softmax, two_class_softmax
from stream_perc.core.jit import inline_subroutine, noalloc_kernel, subroutine
from stream_perc.core.kernel_types import ALL, KNOWN, Index, LabelledRows, SparseVector
from stream_perc.learners.linear.diagonal import (
    CERTAINTY,
    WEIGHT,
    DiagonalArrays,
    DiagonalLearner,
    load_row,
    score,
    unknown_variance,
    update,
    widening,
)

NEGLIGIBLE = 1e-3
"""A class whose probability is this close to the truth is left alone."""


class Logistic(DiagonalLearner):
    """Softmax regression by assumed-density filtering, which needs no learning rate.

    Each weight has a Gaussian belief. An example moves the weights in proportion to their variances, and
    narrows these by the curvature of its loss. See Opper, A Bayesian approach to online learning (1998).
    Errors widen them again, so the learner follows a new rule at any age.

    >>> from river import datasets, evaluate, metrics
    >>> from stream_perc import Classifier
    >>> evaluate.progressive_val_score(datasets.Phishing(), Classifier("logistic"), metrics.Accuracy())
    Accuracy: 89.51%
    """

    def learn(self, arrays: DiagonalArrays, examples: LabelledRows, scores: Floats) -> None:
        _learn(arrays, examples, scores, np.empty((2, self.classes)))


@noalloc_kernel
def _learn(arrays: DiagonalArrays, examples: LabelledRows, scores: Floats, work: Floats) -> None:
    for i in range(len(scores)):
        load_row(arrays, examples, i)
        logistic_step(arrays.table, arrays.x, np.int64(examples.labels[i]), scores, i, work)


@inline_subroutine
def logistic_step(
    table: Floats, x: SparseVector, label: Index, scores: Floats, i: Index, work: Floats
) -> None:
    """Score x into row i of the scores, then learn its label if it has one."""
    if work.shape[1] == 2:
        _step_two_classes(table, x, label, scores, i)
    else:
        _step_many_classes(table, x, label, scores, i, work)


@subroutine
def _step_many_classes(
    table: Floats, x: SparseVector, label: Index, scores: Floats, i: Index, work: Floats
) -> None:
    variances, probabilities = work[0], work[1]
    unknown = score(table, x, scores[i], variances)
    best = best_but(scores, i, -1)
    variance = variances[best] + variances[best_but(scores, i, best)]
    kappa = moderation(variance)
    for c in range(len(probabilities)):
        scores[i, c] *= kappa
    if label < 0:
        return
    softmax(scores, i, probabilities)
    for c in range(len(probabilities)):
        surprise = (c == label) - probabilities[c]
        if abs(surprise) > NEGLIGIBLE:
            k = moderation(max(variance + unknown, variances[c]) + unknown)
            update(table, x, c, k * surprise, k * k * probabilities[c] * (1 - probabilities[c]), surprise)


@subroutine
def _step_two_classes(table: Floats, x: SparseVector, label: Index, scores: Floats, i: Index) -> None:
    """The same at half the work, but for rounding: two classes take opposite steps, with equal variances."""
    lead = variance = 0.0
    for k in range(x.size[KNOWN]):
        j, value = np.uint32(x.indices[k]), x.data[k]
        lead += (table[j, 1, WEIGHT] - table[j, 0, WEIGHT]) * value
        variance += (1 - table[j, 1, CERTAINTY]) * value * value
    lead *= moderation(2 * variance)
    scores[i, 0], scores[i, 1] = -lead / 2, lead / 2
    first, second = two_class_softmax(lead)
    surprise = label - second
    if label < 0 or abs(surprise) <= NEGLIGIBLE:
        return
    kappa = moderation(2 * (variance + unknown_variance(x)))
    step, narrowing, share = kappa * surprise, kappa * kappa * first * second, widening(surprise, x)
    for k in range(x.size[ALL]):
        j = np.uint32(x.indices[k])
        certainty = table[j, 1, CERTAINTY]
        spread = (1 - certainty) * x.data[k]
        certainty += narrowing * spread * spread - share * certainty * (1 - certainty)
        table[j, 0, CERTAINTY] = table[j, 1, CERTAINTY] = certainty
        table[j, 0, WEIGHT] -= step * spread
        table[j, 1, WEIGHT] += step * spread

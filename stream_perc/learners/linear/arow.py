"""Adaptive regularisation of weights."""

import numpy as np

from stream_perc.core.arrays import Floats
from stream_perc.core.elementary import best_but
from stream_perc.core.jit import noalloc_kernel
from stream_perc.core.kernel_types import LabelledRows
from stream_perc.learners.linear.diagonal import DiagonalArrays, DiagonalLearner, move, prepare, score

REGULARISATION = 4.0


class Arow(DiagonalLearner):
    """Keeps a variance for each weight, and moves most those that it is least sure of.

    This is the diagonal AROW of Crammer, Kulesza and Dredze (2009), against the best rival class.
    It suits text, where most features are rare.
    """

    def learn(self, weights: DiagonalArrays, examples: LabelledRows, scores: Floats) -> None:
        _learn(weights, examples, scores, np.empty(self.classes))


@noalloc_kernel
def _learn(weights: DiagonalArrays, examples: LabelledRows, scores: Floats, variances: Floats) -> None:
    table, x = weights.table, weights.biased
    for i in range(len(scores)):
        prepare(weights, examples, i)
        unmet = score(table, x, scores[i], variances)
        label = np.int64(examples.labels[i])
        if label < 0:
            continue
        rival = best_but(scores, i, label)
        loss = 1 - (scores[i, label] - scores[i, rival])
        if loss > 0:
            beta = 1 / (variances[label] + variances[rival] + 2 * unmet + REGULARISATION)
            move(table, x, label, loss * beta, beta)
            move(table, x, rival, -loss * beta, beta)

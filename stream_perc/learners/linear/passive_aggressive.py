"""The passive-aggressive learner."""

import numpy as np

from stream_perc.core.arrays import Floats
from stream_perc.core.elementary import best_but
from stream_perc.core.jit import noalloc_kernel
from stream_perc.core.kernel_types import LabelledRows
from stream_perc.learners.linear.diagonal import DiagonalArrays, DiagonalLearner, move, prepare, score

AGGRESSIVENESS = 0.5


class PassiveAggressive(DiagonalLearner):
    """Makes the smallest change that puts the true class 1 above its best rival, up to a largest step.

    This is PA-I of Crammer, Dekel, Keshet, Shalev-Shwartz and Singer (2006). It never settles, so it
    follows drift quickly and suffers from noise.
    """

    def learn(self, weights: DiagonalArrays, examples: LabelledRows, scores: Floats) -> None:
        _learn(weights, examples, scores, np.empty(self.classes))


@noalloc_kernel
def _learn(weights: DiagonalArrays, examples: LabelledRows, scores: Floats, squares: Floats) -> None:
    table, x = weights.table, weights.biased
    for i in range(len(scores)):
        prepare(weights, examples, i)
        unmet = score(table, x, scores[i], squares)
        label = np.int64(examples.labels[i])
        if label < 0:
            continue
        rival = best_but(scores, i, label)
        loss = 1 - (scores[i, label] - scores[i, rival])
        if loss > 0:
            step = min(AGGRESSIVENESS, loss / (2 * (squares[label] + unmet)))
            move(table, x, label, step, 0.0)
            move(table, x, rival, -step, 0.0)

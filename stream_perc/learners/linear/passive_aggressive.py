"""The passive-aggressive learner, and the loop that it shares with AROW."""

import numpy as np

from stream_perc.core.arrays import Floats
from stream_perc.core.elementary import best_but
from stream_perc.core.jit import noalloc_kernel
from stream_perc.core.kernel_types import LabelledRows
from stream_perc.learners.linear.diagonal import DiagonalArrays, DiagonalLearner, load_row, score, update

AGGRESSIVENESS = 0.5
"""The largest step, so that one wrong label cannot undo much."""


class PassiveAggressive(DiagonalLearner):
    """Makes the smallest change that puts the true class 1 above its best rival, up to a largest step.

    This is PA-I of Crammer, Dekel, Keshet, Shalev-Shwartz and Singer (2006). It never settles, so it
    follows drift quickly and suffers from noise.

    >>> from river import datasets, evaluate, metrics
    >>> from stream_perc import Classifier
    >>> model = Classifier("passive-aggressive")
    >>> evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy())
    Accuracy: 85.51%
    """

    regularisation = 0.0
    """AROW's r. With 0 the variances stay at 1, and the step is PA-I's."""

    def learn(self, arrays: DiagonalArrays, examples: LabelledRows, scores: Floats) -> None:
        _learn(arrays, examples, self.regularisation, scores, np.empty(self.classes))


@noalloc_kernel
def _learn(
    arrays: DiagonalArrays, examples: LabelledRows, r: float, scores: Floats, variances: Floats
) -> None:
    table, x = arrays.table, arrays.x
    for i in range(len(scores)):
        load_row(arrays, examples, i)
        unknown = score(table, x, scores[i], variances)
        label = np.int64(examples.labels[i])
        if label < 0:
            continue
        rival = best_but(scores, i, label)
        loss = 1 - (scores[i, label] - scores[i, rival])
        if loss > 0:
            beta = 1 / (variances[label] + variances[rival] + 2 * unknown + r) if r else 0.0
            step = loss * beta if r else min(AGGRESSIVENESS, loss / (2 * (variances[label] + unknown)))
            error = min(loss / 2, 1.0)
            update(table, x, label, step, beta, error)
            update(table, x, rival, -step, beta, error)

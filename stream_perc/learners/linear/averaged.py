"""The averaged perceptron."""

import numpy as np

from stream_perc.core.arrays import Floats, Ints, Longs, Rows, grown
from stream_perc.core.examples import Examples
from stream_perc.core.jit import kernel
from stream_perc.core.state import Value
from stream_perc.learners.forgetting import ClassMap
from stream_perc.learners.linear.perceptron import (
    Perceptron,
    StoredWeights,
    Weights,
    forget_rows,
    rival_of,
    score,
    update,
)


@kernel
def _run(weights: Floats, timed: Floats, seen: int, rows: Rows, labels: Ints, scores: Floats) -> int:
    lag = np.empty((1, scores.shape[1]))
    for i in range(len(labels)):
        score(weights, rows, i, scores, i)
        score(timed, rows, i, lag, 0)
        rival = rival_of(scores, i, labels[i]) if labels[i] >= 0 else -1
        for c in range(scores.shape[1]):
            scores[i, c] -= lag[0, c] / max(seen, 1)
        if rival >= 0:
            update(weights, rows, i, labels[i], rival, 1.0)
            update(timed, rows, i, labels[i], rival, float(seen))
        seen += int(labels[i] >= 0)
    return seen


class Averaged(Perceptron):
    """Predicts with the mean of all the perceptron's weights so far (Freund and Schapire, 1999).

    After n examples the mean is w − Σ (t − 1)·Δₜ / n, where Δₜ is the update made at example t. Keeping that
    time-weighted sum beside w costs time in proportion to an example's non-zeros.

    >>> from river import datasets, evaluate, metrics
    >>> from stream_perc import Classifier
    >>> evaluate.progressive_val_score(datasets.Phishing(), Classifier("averaged"), metrics.Accuracy())
    Accuracy: 89.99%
    """

    schema = {**Perceptron.schema, "time_weighted": StoredWeights(at="_timed"), "seen": Value(int)}

    def __init__(self) -> None:
        super().__init__()
        self._timed, self.seen = Weights(), 0

    def run(self, batch: Examples) -> Floats:
        scores = np.empty((batch.rows.size, batch.classes))
        weights, timed = self.table.covering(batch), self._timed.covering(batch)
        self.seen = _run(weights, timed, self.seen, batch.rows, batch.labels, scores)
        return scores

    def weights(self) -> Floats | None:
        current, timed = self.table.columns(), self._timed.columns()
        width = max(len(current), len(timed))
        return grown(current, width)[:width] - grown(timed, width)[:width] / max(self.seen, 1)

    def adopt(self, columns: Floats) -> None:
        self.table, self._timed = Weights.by_class(columns), Weights.by_class(columns[:0])

    def forget_features(self, features: Longs, into_bias: Longs) -> None:
        super().forget_features(features, into_bias)
        forget_rows(self._timed.array, features, into_bias)

    def remap_classes(self, class_map: ClassMap) -> None:
        super().remap_classes(class_map)
        self._timed = self._timed.remapped(class_map)

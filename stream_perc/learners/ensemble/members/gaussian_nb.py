"""Gaussian naive Bayes, which has the least to estimate and so is the first to be any good."""

import numpy as np

from stream_perc.core.arrays import Floats, Longs
from stream_perc.core.elementary import log
from stream_perc.core.jit import inline_subroutine, noalloc_kernel
from stream_perc.core.kernel_types import LabelledRows
from stream_perc.core.state import Array, require
from stream_perc.learners.ensemble.dense_window import WindowArrays, scale_columns
from stream_perc.learners.ensemble.member import (
    EnsembleMember,
    Forgotten,
    MemberReview,
    MemberRow,
    SharedFeatures,
)
from stream_perc.learners.ensemble.stacker import Prior
from stream_perc.learners.forgetting import ClassMap

EXAMPLES = 4096
MEAN, PRECISION, POOLED = range(3)
"""By class and column. POOLED is the precision within all classes. The bias's column holds the constants."""
SHRINKAGE = 8.0
"""How many examples' worth of the pooled variance a class's own starts with."""
MIN_VARIANCE = 0.02


class GaussianNB(EnsembleMember):
    """A normal distribution for each class and column, fitted afresh from the window at each review.

    Variances are shrunk towards the pooled ones, as in regularised discriminant analysis (Friedman, 1989).
    """

    name, cost = "gaussian_nb", 20
    # Its scores are overconfident, so their weights are smaller than others'.
    priors = {"own_variances": Prior(0.03, 0.015), "pooled_variances": Prior(0.08, 0.015)}
    schema = {"table": Array(float, None, 3, None)}

    def __init__(self, shared: SharedFeatures) -> None:
        super().__init__(shared)
        self.table = np.zeros((2, 3, 1))

    def rebuild(self) -> None:
        classes, _, size = self.table.shape
        fits = classes <= self.shared.classes and 0 < size <= self.shared.window.width + 1
        require(fits, "table: does not fit the classes and columns")

    def arrays(self, examples: LabelledRows, budget: float) -> Floats:
        return self.table

    @staticmethod
    @inline_subroutine
    def step(table: Floats, row: MemberRow, scores: Floats) -> None:
        """Log likelihoods under each class's own variances, and under the pooled ones."""
        for c in range(len(table)):
            own, pooled = table[c, PRECISION, 0], 0.0
            for a in range(1, table.shape[2]):
                square = (row.dense[a] - table[c, MEAN, a]) ** 2
                own += square * table[c, PRECISION, a]
                pooled += square * table[c, POOLED, a]
            scores[0, c], scores[1, c] = -own / 2, -pooled / 2

    def add_classes(self) -> None:
        self._refit()

    def forget_features(self, forgotten: Forgotten) -> None:
        if len(forgotten.columns):
            self._refit()

    def remap_classes(self, class_map: ClassMap) -> None:
        self._refit()

    def review(self, review: MemberReview) -> None:
        if review.enabled:
            self._refit()

    def _refit(self) -> None:
        window = self.shared.window
        self.table = np.zeros((self.shared.classes, 3, window.width + 1))
        _fit(self.table, window.arrays(), window.latest(EXAMPLES))


@noalloc_kernel
def _fit(table: Floats, window: WindowArrays, rows: Longs) -> None:
    classes, _, width = table.shape
    for row in rows:
        x, sums = window.scaled[0], table[window.labels[row]]
        scale_columns(window, window.values[row], x)
        for a in range(width):
            sums[MEAN, a] += x[a]
            sums[PRECISION, a] += x[a] ** 2
    for c in range(classes):
        table[c, PRECISION, 0] = 0.0
    for a in range(1, width):
        scatter = 1.0
        for c in range(classes):
            total = table[c, MEAN, a]
            table[c, MEAN, a] = total / (table[c, MEAN, 0] + 0.5)
            table[c, PRECISION, a] -= total * table[c, MEAN, a]
            scatter += table[c, PRECISION, a]
        pooled = scatter / (len(rows) + 1) + MIN_VARIANCE
        for c in range(classes):
            shrunk = (table[c, PRECISION, a] + SHRINKAGE * pooled) / (table[c, MEAN, 0] + SHRINKAGE)
            table[c, PRECISION, a], table[c, POOLED, a] = 1 / (shrunk + MIN_VARIANCE), 1 / pooled
            table[c, PRECISION, 0] += log(shrunk + MIN_VARIANCE)

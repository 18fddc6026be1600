"""Gaussian naive Bayes, which has the least to estimate and so is the first to be any good."""

import numpy as np

from stream_perc.core.arrays import Floats, Longs
from stream_perc.core.elementary import log
from stream_perc.core.jit import inline_subroutine, noalloc_kernel
from stream_perc.learners.ensemble.dense_window import Dense, DenseWindow, recall
from stream_perc.learners.growing import Stored

EXAMPLES = 4096
MEAN, PRECISION, POOLED = range(3)
"""By class and column. POOLED is the precision within all classes. The bias's column holds the constants."""
BORROWED = 8.0
"""How many examples' worth of the pooled variance a class's own starts with."""
LEAST = 0.02


class GaussianNB(Stored):
    """Fitted afresh at each review, from the window."""

    stored = ("table",)

    def __init__(self) -> None:
        self.table = np.zeros((2, 3, 1))

    def fit(self, columns: DenseWindow, classes: int) -> None:
        self.table = np.zeros((classes, 3, columns.width + 1))
        _fit(self.table, columns.view(), columns.latest(EXAMPLES))


@noalloc_kernel
def _fit(table: Floats, dense: Dense, rows: Longs) -> None:
    classes, _, width = table.shape
    for row in rows:
        recall(dense, row)
        sums = table[dense.labels[row]]
        for a in range(width):
            sums[MEAN, a] += dense.standard[0, a]
            sums[PRECISION, a] += dense.standard[0, a] ** 2
    for c in range(classes):
        table[c, PRECISION, 0] = 0.0
    for a in range(1, width):
        scatter = 1.0
        for c in range(classes):
            total = table[c, MEAN, a]
            table[c, MEAN, a] = total / (table[c, MEAN, 0] + 0.5)
            table[c, PRECISION, a] -= total * table[c, MEAN, a]
            scatter += table[c, PRECISION, a]
        pooled = scatter / (len(rows) + 1) + LEAST
        for c in range(classes):
            variance = (table[c, PRECISION, a] + BORROWED * pooled) / (table[c, MEAN, 0] + BORROWED) + LEAST
            table[c, PRECISION, a], table[c, POOLED, a] = 1 / variance, 1 / pooled
            table[c, PRECISION, 0] += log(variance)


@inline_subroutine
def liken(table: Floats, x: Floats, own: Floats, pooled: Floats) -> None:
    """x's log likelihoods under each class's own variances, and under the pooled ones."""
    for c in range(len(table)):
        curved, flat = table[c, PRECISION, 0], 0.0
        for a in range(1, table.shape[2]):
            square = (x[a] - table[c, MEAN, a]) ** 2
            curved += square * table[c, PRECISION, a]
            flat += square * table[c, POOLED, a]
        own[c], pooled[c] = -curved / 2, -flat / 2

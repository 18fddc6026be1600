"""The nearest-neighbour rule, which finds a curved boundary among many classes in few examples."""

import numpy as np

from stream_perc.core.arrays import Flags, Floats, Ints
from stream_perc.core.examples import NUMBER, Examples
from stream_perc.core.jit import noalloc_kernel

WIDEST = 64
"""With more features, distances say little and cost much."""


def missed_by_nearest(batch: Examples) -> Flags:
    """Whether each example's label differs from that of the nearest one before it."""
    rows = batch.rows
    points = np.zeros((len(batch.kinds), rows.size))
    points[rows.indices, np.repeat(np.arange(rows.size), np.diff(rows.indptr))] = rows.data
    for j in np.flatnonzero(batch.kinds == NUMBER):
        # Ranks have one scale whatever the units, and no outliers. Their variance here is 1.
        ordered = np.sort(points[j])
        ranks = np.searchsorted(ordered, points[j]) + np.searchsorted(ordered, points[j], side="right")
        points[j] = ranks * (3**0.5 / rows.size)
    wrong = np.ones(rows.size, np.bool_)
    _predict(points, batch.labels, np.empty(rows.size), wrong)
    return wrong


@noalloc_kernel
def _predict(points: Floats, labels: Ints, squares: Floats, wrong: Flags) -> None:
    for i in range(1, len(labels)):
        for k in range(i):
            squares[k] = 0.0
        for j in range(len(points)):
            own = points[j, i]
            for k in range(i):
                squares[k] += (points[j, k] - own) ** 2
        least = np.inf
        for k in range(i):
            # A copy of the example would show that noise can be learned by heart, and nothing of curvature.
            if 0 < squares[k] < least:
                least, wrong[i] = squares[k], labels[k] != labels[i]

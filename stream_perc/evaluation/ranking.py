"""AUC and average precision, from a histogram of log odds, so that their memory does not grow."""

import numpy as np

from stream_perc.core.arrays import Longs
from stream_perc.core.jit import inline_kernel

BINS, REACH = 8192, 20.0
"""Predictions are ranked in this many steps of log odds, from -REACH to REACH."""


def ratio(part: float | np.number, whole: float) -> float | None:
    return float(part / whole) if whole else None


@inline_kernel
def bin_of(log_odds: float) -> int:
    return int(min(max((log_odds + REACH) * (BINS / 2 / REACH), 0.0), BINS - 1.0))


def ranking(ranks: Longs, positive: int | None) -> tuple[float | None, float | None]:
    """AUC and average precision, from the labels of class 0 and of class 1, by rising score for class 1.

    Both are None unless there are two classes, of which one is `positive`.
    """
    if positive is None:
        return None, None
    negatives, positives = (ranks[::-1] if positive == 1 else ranks[:, ::-1]).T.astype(float)
    found, false_alarms = positives.cumsum(), negatives.cumsum()
    outranked = negatives @ (found - positives / 2)
    precision = found / np.maximum(found + false_alarms, 1)
    return ratio(outranked, found[-1] * false_alarms[-1]), ratio(positives @ precision, found[-1])

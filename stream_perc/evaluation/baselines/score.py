"""A baseline's figures, beside ours on the same events."""

from typing import Any

import numpy as np

from stream_perc.core.arrays import Flags, Floats, Ints, Longs
from stream_perc.core.jit import noalloc_kernel
from stream_perc.evaluation.prequential import RECENT, Comparison
from stream_perc.evaluation.ranking import BINS, bin_of, ranking, ratio


def baseline_report(
    comparison: Comparison, average_precision: float | None, ours: float | None
) -> dict[str, Any]:
    return {
        "events": comparison.events,
        "mistakes": comparison.mistakes,
        "error_rate": ratio(comparison.mistakes, comparison.events),
        "recent_error": comparison.recent_error,
        "average_precision": average_precision,
        "twin_error_rate": ratio(comparison.our_mistakes, comparison.events),
        "twin_recent_error": comparison.our_recent_error,
        "twin_average_precision": ours,
    }


@noalloc_kernel
def _rank(ranks: Longs, log_odds: Floats, labels: Ints) -> None:
    for i in range(len(labels)):
        if labels[i] < 2:
            ranks[bin_of(log_odds[i]), labels[i]] += 1


class SampleScore:
    """One learner's figures on the sample."""

    def __init__(self) -> None:
        self._events = self._mistakes = 0
        self._recent, self._ranks = np.zeros(0, np.bool_), np.zeros((BINS, 2), np.int64)

    def add(self, wrong: Flags, log_odds: Floats, labels: Ints) -> None:
        """`log_odds` are for class 1, and matter only while there are two classes."""
        self._events += len(wrong)
        self._mistakes += int(np.count_nonzero(wrong))
        self._recent = np.concatenate([self._recent, wrong[-RECENT:]])[-RECENT:]
        _rank(self._ranks, np.nan_to_num(log_odds), labels)

    def report(self, ours: "SampleScore", positive: int | None) -> dict[str, Any]:
        recent = (ratio(np.count_nonzero(score._recent), len(score._recent)) for score in (self, ours))
        own, our = (ranking(score._ranks, positive)[1] for score in (self, ours))
        counts = self._events, self._mistakes, ours._mistakes
        return baseline_report(Comparison(*counts, next(recent), next(recent)), own, our)

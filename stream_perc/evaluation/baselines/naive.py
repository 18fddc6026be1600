"""The two baselines that ignore the features: repeat the last label, and name the commonest so far."""

from typing import Any

import numpy as np

from stream_perc.core.arrays import Flags, Ints, Longs, grown
from stream_perc.core.jit import noalloc_kernel
from stream_perc.evaluation.baselines.score import BaselineScore

_MIN_EVENTS = 50


@noalloc_kernel
def _majority(labels: Ints, counts: Longs, leader: int, wrong: Flags) -> int:
    for i in range(len(labels)):
        label = labels[i]
        wrong[i] = label != leader
        counts[label] += 1
        if leader < 0 or counts[label] > counts[leader]:
            leader = label
    return leader


class NaiveBaselines:
    """Cheap enough to see every label."""

    def __init__(self) -> None:
        self._last = self._leader = -1
        self._counts = np.zeros(2, np.int64)
        self._repeat, self._majority, self._ours = BaselineScore(), BaselineScore(), BaselineScore()

    def observe(self, labels: Ints, classes: int, ours_wrong: Flags) -> None:
        self._repeat.add(np.append(labels[0] != self._last, labels[1:] != labels[:-1]))
        self._last = int(labels[-1])
        self._counts, wrong = grown(self._counts, classes), np.empty(len(labels), np.bool_)
        self._leader = int(_majority(labels, self._counts, self._leader, wrong))
        self._majority.add(wrong)
        self._ours.add(ours_wrong)

    def report(self) -> dict[str, Any]:
        return {"repeat-last": self._repeat.report(self._ours), "majority": self._majority.report(self._ours)}

    def warnings(self) -> list[str]:
        """Warn of labels in runs. With a rare class repeating also does well, but no better than majority."""
        repeat, majority, ours = self._repeat, self._majority.mistakes, self._ours
        wins = repeat.mistakes <= ours.mistakes and 5 * repeat.mistakes < 4 * majority
        if repeat.events < _MIN_EVENTS or not (wins or 20 * repeat.mistakes < majority):
            return []
        return [
            f"Repeating the last label errs on {repeat.error_rate:.2%} of events, and this model on "
            f"{ours.error_rate:.2%}. The labels come in runs, as in a file sorted by class, which flatters "
            "any online learner. Unless events really come in this order, shuffle them."
        ]

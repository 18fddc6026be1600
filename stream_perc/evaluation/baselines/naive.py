"""The two baselines that ignore the features: repeat the last label, and name the commonest so far."""

import numpy as np

from stream_perc.core.arrays import Ints, Longs
from stream_perc.core.jit import noalloc_kernel
from stream_perc.core.state import Array, Named, Stateful, require
from stream_perc.evaluation.prequential import Comparison
from stream_perc.features.class_usage import MAX_CLASSES
from stream_perc.learners.forgetting import ClassMap
from stream_perc.predictions.decisions import NAIVE, OTHERS

_REPEAT, _MAJORITY = map(OTHERS.index, NAIVE)
_LAST, _LEADER, _RUN_LENGTH, _RUNS, _RUNS_OF_ONE = range(5)
_MIN_EVENTS = 50
_FEW_RUNS_OF_ONE = 0.4
"""Among independent labels at least half of all runs are one label long, whatever the classes' shares."""


@noalloc_kernel
def _run(stats: Longs, counts: Longs, labels: Ints, others: np.ndarray) -> None:
    for i in range(len(labels)):
        label, last, leader = labels[i], stats[_LAST], stats[_LEADER]
        others[i, _REPEAT], others[i, _MAJORITY] = last, leader
        if label < 0:
            continue
        ended = (label != last) & (stats[_RUN_LENGTH] > 0)
        stats[_RUNS] += ended
        stats[_RUNS_OF_ONE] += ended & (stats[_RUN_LENGTH] == 1)
        stats[_RUN_LENGTH] = 1 if ended else stats[_RUN_LENGTH] + 1
        stats[_LAST] = label
        counts[np.uint32(label)] += 1
        if leader < 0 or counts[np.uint32(label)] > counts[np.uint32(leader)]:
            stats[_LEADER] = label


class NaiveBaselines(Stateful):
    """Cheap enough to predict every event, when it comes, and to be saved with the model."""

    schema = {
        "stats": Named("last", "leader", "run_length", "runs", "runs_of_one", at="_stats"),
        "counts": Array(np.int64, MAX_CLASSES, trim=True, at="_counts"),
    }

    def __init__(self) -> None:
        self._stats, self._counts = np.array([-1, -1, 0, 0, 0]), np.zeros(MAX_CLASSES, np.int64)

    def rebuild(self) -> None:
        require(self._stats[[_LAST, _LEADER]].max() < MAX_CLASSES, "stats: has an index out of range")

    def run(self, labels: Ints, others: np.ndarray) -> None:
        """Write each step's predictions into its summary's `others`, and then learn its label, if any."""
        _run(self._stats, self._counts, labels, others)

    def remap_classes(self, class_map: ClassMap) -> None:
        class_map.sum_in_place(self._counts)
        self._stats[_LEADER] = leader = self._counts.argmax() if self._counts.any() else -1
        last = class_map.labels(self._stats[:1].astype(np.int32))[0] if self._stats[_LAST] >= 0 else -1
        self._stats[_LAST] = last if last >= 0 else leader

    def reset_runs(self) -> None:
        self._stats[_RUN_LENGTH:] = 0

    def runs_warning(self, repeat: Comparison, majority: Comparison) -> str | None:
        """Repeating also does well with a rare class, or when the shares jump, but then runs are short."""
        wins = repeat.mistakes <= repeat.our_mistakes and 5 * repeat.mistakes < 4 * majority.mistakes
        long_runs = self._stats[_RUNS_OF_ONE] < _FEW_RUNS_OF_ONE * self._stats[_RUNS]
        if repeat.events < _MIN_EVENTS or not long_runs:
            return None
        if not (wins or 20 * repeat.mistakes < majority.mistakes):
            return None
        return (
            f"Repeating the last label errs on {repeat.mistakes / repeat.events:.2%} of events, and this "
            f"learner on {repeat.our_mistakes / repeat.events:.2%}. The labels come in runs, as in a file "
            "sorted by class, which flatters any online learner. Unless events really come in this order, "
            "shuffle them."
        )

"""Prequential metrics: each label is scored against the predictions that were made when its event came."""

from typing import Any, NamedTuple

import numpy as np

from stream_perc.core.arrays import Bytes, Flags, Ints, Longs
from stream_perc.core.jit import noalloc_kernel
from stream_perc.core.state import Array, Named, Stateful
from stream_perc.evaluation.ranking import ratio
from stream_perc.features.class_usage import MAX_CLASSES
from stream_perc.learners.forgetting import ClassMap
from stream_perc.predictions.decisions import OTHERS

RECENT = 1000
"""The recent error is over this many labels."""
COMPARED = (*OTHERS, "perceptron")
"""Those whose mistakes are counted beside the serving learner's."""
_PERCEPTRON = len(OTHERS)

_LABELLED, _UNSCORED, _MISTAKES = range(3)
_SUPPORT, _PREDICTED, _HITS = range(3)
_PUBLISHED, _LEARNER, _HAS_OTHERS, _FIRST_OTHER = range(4)
"""The bits of a recent label: whether each erred on it. An event from format 1 has none of OTHERS."""


class _Counters(NamedTuple):
    counts: Longs
    by_class: Longs
    recent: Bytes
    compared: Longs
    """For each of COMPARED, the events by whether it erred and whether ours did."""


class Comparison(NamedTuple):
    """Another's predictions and the serving learner's, of the same events and with no threshold."""

    events: int
    mistakes: int
    our_mistakes: int
    recent_error: float | None
    our_recent_error: float | None


@noalloc_kernel
def _count(counters: _Counters, summaries: np.ndarray, labels: Ints, thresholded: bool, wrong: Flags) -> None:
    counts, unscored, mistakes = counters.counts, 0, 0
    at = (counts[_LABELLED] - counts[_UNSCORED]) % RECENT
    for i in range(len(labels)):
        summary, label = summaries[i], labels[i]
        predicted = summary["predicted"]
        wrong[i] = erred = bool((predicted != label) & (predicted >= 0))
        if predicted < 0:
            unscored += 1
            continue
        mistakes += erred
        counters.by_class[np.uint32(predicted), _PREDICTED] += 1
        if label >= 0:
            counters.by_class[np.uint32(label), _SUPPORT] += 1
            counters.by_class[np.uint32(label), _HITS] += not erred
        ours = int(summary["first"] != label if thresholded else erred)
        counters.compared[_PERCEPTRON, int(summary["by_perceptron"] != label), ours] += 1
        bits = int(erred) << _PUBLISHED | ours << _LEARNER
        for k in range(_PERCEPTRON):
            theirs, made = int(summary["others"][k] != label), int(summary["others"][k] >= 0)
            counters.compared[k, theirs, ours] += made
            bits |= made << _HAS_OTHERS | (made & theirs) << (_FIRST_OTHER + k)
        counters.recent[np.uint64(at)] = bits
        at = at + 1 if at < RECENT - 1 else 0
    counts[_LABELLED] += len(labels)
    counts[_UNSCORED] += unscored
    counts[_MISTAKES] += mistakes


def of_class(support: int, predicted: int, hits: int) -> dict[str, Any]:
    counts = {"support": support, "predicted": predicted, "hits": hits}
    return counts | {"precision": ratio(hits, predicted), "recall": ratio(hits, support)}


class PrequentialMetrics(Stateful):
    """Counts of right and wrong decisions. A null prediction is neither, for any learner."""

    schema = {
        "counts": Named("labelled", "unscored", "mistakes", at="_counters.counts"),
        "by_class": Array(np.int64, MAX_CLASSES, 3, trim=True, at="_counters.by_class"),
        "recent": Array(np.uint8, RECENT, trim=True, at="_counters.recent"),
        "compared": Array(np.int64, len(COMPARED), 2, 2, at="_counters.compared"),
    }

    def __init__(self) -> None:
        self._counters = _Counters(
            counts=np.zeros(3, np.int64),
            by_class=np.zeros((MAX_CLASSES, 3), np.int64),
            recent=np.zeros(RECENT, np.uint8),
            compared=np.zeros((len(COMPARED), 2, 2), np.int64),
        )

    def score(self, summaries: np.ndarray, labels: Ints, thresholded: bool) -> Flags:
        """Count predictions against their labels (-1: a class never learned), and say which were wrong."""
        wrong = np.empty(len(labels), np.bool_)
        _count(self._counters, summaries, labels, thresholded, wrong)
        return wrong

    def remap_classes(self, class_map: ClassMap) -> None:
        class_map.sum_in_place(self._counters.by_class)

    def report(self, names: list[str]) -> dict[str, Any]:
        counters = self._counters
        labelled, unscored, mistakes = counters.counts.tolist()
        recent_mistakes = np.count_nonzero(counters.recent & 1 << _PUBLISHED)
        return {
            "labelled": labelled,
            "unscored": unscored,
            "mistakes": mistakes,
            "error_rate": ratio(mistakes, labelled - unscored),
            "recent_error": ratio(recent_mistakes, min(labelled - unscored, RECENT)),
            "per_class": {name: of_class(*counters.by_class[c].tolist()) for c, name in enumerate(names)},
        }

    def compare(self, name: str) -> Comparison:
        """The recent errors are only for OTHERS."""
        k = COMPARED.index(name)
        table, recent = self._counters.compared[k], self._counters.recent
        recent = recent[recent & 1 << _HAS_OTHERS != 0]
        return Comparison(
            int(table.sum()),
            int(table[1].sum()),
            int(table[:, 1].sum()),
            ratio(np.count_nonzero(recent & 1 << _FIRST_OTHER + k), len(recent)),
            ratio(np.count_nonzero(recent & 1 << _LEARNER), len(recent)),
        )

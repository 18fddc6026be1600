"""Prequential metrics: each label is scored against the prediction that was published for its event."""

from typing import Any, NamedTuple

import numpy as np

from stream_perc.core.arrays import Bytes, Flags, Floats, Ints, Longs
from stream_perc.core.elementary import log
from stream_perc.core.jit import noalloc_kernel
from stream_perc.core.state import Array, Named, Stateful
from stream_perc.features.classes import MAX_CLASSES
from stream_perc.predictions.decisions import SUMMARY

RECENT = 1000
"""The recent error is over this many labels."""
BINS, REACH = 8192, 20.0
"""AUC and average precision rank predictions in this many steps of log odds, from -REACH to REACH."""
_LEAST = 1e-15

_LABELLED, _MISTAKES, _PERCEPTRON_MISTAKES, _WITH_LOSS = range(4)
_SUPPORT, _PREDICTED, _HITS = range(3)


class _Counters(NamedTuple):
    counts: Longs
    loss: Floats
    by_class: Longs
    recent: Flags
    ranks: Longs
    """While there are two classes: by the log odds given to class 1, and by label."""


@noalloc_kernel
def _count(counters: _Counters, summaries: np.ndarray, labels: Ints, wrong: Flags) -> None:
    counts, at, mistakes, perceptron_mistakes = counters.counts, counters.counts[_LABELLED] % RECENT, 0, 0
    for i in range(len(labels)):
        predicted, label = summaries[i]["predicted"], labels[i]
        wrong[i] = counters.recent[np.uint64(at)] = erred = bool((predicted != label) | (label < 0))
        at = at + 1 if at < RECENT - 1 else 0
        mistakes += erred
        perceptron_mistakes += bool((summaries[i]["by_perceptron"] != label) | (label < 0))
        if predicted >= 0:
            counters.by_class[np.uint32(predicted), _PREDICTED] += 1
        if label >= 0:
            counters.by_class[np.uint32(label), _SUPPORT] += 1
            counters.by_class[np.uint32(label), _HITS] += not erred
    counts[_LABELLED] += len(labels)
    counts[_MISTAKES] += mistakes
    counts[_PERCEPTRON_MISTAKES] += perceptron_mistakes


@noalloc_kernel
def _add_losses(
    counters: _Counters, summaries: np.ndarray, labels: Ints, known: int, given: Floats, odds: Floats
) -> None:
    """Add to the log loss and the ranks. `given` and `odds` are room for a number for each label."""
    with_loss = 0
    for i in range(len(labels)):
        summary, label = summaries[i], labels[i]
        first, second = float(summary["first_probability"]), float(summary["second_probability"])
        probability = first if label == summary["first"] else second
        counted = (label >= 0) & ((label == summary["first"]) | (label == summary["second"]))
        if not counted and summary["second"] >= 0 and 0 <= label < known and known > 2:
            probability, counted = (
                (1 - first - second) / (known - 2),
                True,
            )  # a late label outside the summary's two
        # A class that was unknown was given no probability.
        given[i], odds[i] = (
            max(probability, _LEAST) if counted else 1.0,
            max(first, _LEAST) / max(second, _LEAST),
        )
        with_loss += bool(counted)
    # The logarithms have a loop of their own, which takes several at a time.
    for i in range(len(labels)):
        given[i], odds[i] = log(given[i]), log(odds[i])
    loss = counters.loss[0]
    for i in range(len(labels)):
        loss -= given[i]
        if known == 2 and summaries[i]["second"] >= 0 and 0 <= labels[i] < 2:
            step = int((odds[i] * (2 * summaries[i]["first"] - 1) + REACH) * (BINS / 2 / REACH))
            counters.ranks[np.uint32(min(max(step, 0), BINS - 1)), np.uint32(labels[i])] += 1
    counters.loss[0] = loss
    counters.counts[_WITH_LOSS] += with_loss


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def of_class(support: int, predicted: int, hits: int) -> dict[str, Any]:
    counts = {"support": support, "predicted": predicted, "hits": hits}
    return counts | {"precision": ratio(hits, predicted), "recall": ratio(hits, support)}


class PrequentialMetrics(Stateful):
    schema = {
        "counts": Named("labelled", "mistakes", "perceptron_mistakes", "with_loss", at="_counters.counts"),
        "log_loss": Array(float, 1, trim=True, at="_counters.loss"),
        "by_class": Array(np.int64, MAX_CLASSES, 3, trim=True, at="_counters.by_class"),
        "recent": Array(bool, RECENT, trim=True, at="_counters.recent"),
        "ranks": Array(np.int64, BINS, 2, trim=True, at="_counters.ranks"),
    }

    def __init__(self) -> None:
        self._counters = _Counters(
            counts=np.zeros(4, np.int64),
            loss=np.zeros(1),
            by_class=np.zeros((MAX_CLASSES, 3), np.int64),
            recent=np.zeros(RECENT, np.bool_),
            ranks=np.zeros((BINS, 2), np.int64),
        )

    @property
    def labelled(self) -> int:
        return int(self._counters.counts[_LABELLED])

    @property
    def mistakes(self) -> int:
        return int(self._counters.counts[_MISTAKES])

    @property
    def perceptron_mistakes(self) -> int:
        return int(self._counters.counts[_PERCEPTRON_MISTAKES])

    def score(self, summaries: Bytes, labels: Ints, known: int) -> Flags:
        """Count predictions against their labels (-1: a class never learned), and say which were wrong."""
        wrong, fields = np.empty(len(labels), np.bool_), summaries.view(SUMMARY)[:, 0]
        _count(self._counters, fields, labels, wrong)
        _add_losses(self._counters, fields, labels, known, np.empty(len(labels)), np.empty(len(labels)))
        return wrong

    def report(self, names: list[str], positive: int) -> dict[str, Any]:
        counters = self._counters
        per_class = {name: of_class(*counters.by_class[c].tolist()) for c, name in enumerate(names)}
        ranks = counters.ranks if positive == 1 else counters.ranks[::-1, ::-1]
        auc, average_precision = _ranking(ranks) if len(names) == 2 else (None, None)
        return {
            "mistakes": self.mistakes,
            "error_rate": ratio(self.mistakes, self.labelled),
            "recent_error": ratio(counters.recent.sum(), min(self.labelled, RECENT)),
            "log_loss": ratio(counters.loss[0], counters.counts[_WITH_LOSS]),
            "auc": auc,
            "average_precision": average_precision,
            "per_class": per_class,
        }


def _ranking(ranks: Longs) -> tuple[float | None, float | None]:
    """AUC and average precision, from counts of negatives and positives by rising score."""
    negatives, positives = ranks[::-1].T.astype(float)
    found, false_alarms = positives.cumsum(), negatives.cumsum()
    outranked = negatives @ (found - positives / 2)
    precision = found / np.maximum(found + false_alarms, 1)
    return ratio(outranked, found[-1] * false_alarms[-1]), ratio(positives @ precision, found[-1])

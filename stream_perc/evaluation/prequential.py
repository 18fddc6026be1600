"""How good the published predictions turned out to be."""

from typing import Any, NamedTuple

import numpy as np

from stream_perc.core.arrays import Bytes, Flags, Floats, Ints, Longs, trimmed
from stream_perc.core.elementary import log
from stream_perc.core.jit import noalloc_kernel
from stream_perc.core.state import State
from stream_perc.features.classes import MAX_CLASSES
from stream_perc.predictions.decisions import NOTE

RECENT = 1000
"""The recent error is over this many labels."""
BINS, REACH = 8192, 20.0
"""AUC and average precision rank predictions in this many steps of log odds, from -REACH to REACH."""
_LEAST = 1e-15

_LABELLED, _MISTAKES, _PERCEPTRON_MISTAKES, _WITH_LOSS = range(4)
_SUPPORT, _PREDICTED, _HITS = range(3)


class _Tally(NamedTuple):
    counts: Longs
    loss: Floats
    by_class: Longs
    recent: Flags
    ranks: Longs
    """While there are two classes: by the log odds given to class 1, and by label."""


@noalloc_kernel
def _count(tally: _Tally, notes: np.ndarray, labels: Ints, wrong: Flags) -> None:
    counts, at, mistakes, perceptron_mistakes = tally.counts, tally.counts[_LABELLED] % RECENT, 0, 0
    for i in range(len(labels)):
        predicted, label = notes[i]["predicted"], labels[i]
        wrong[i] = tally.recent[np.uint64(at)] = erred = bool((predicted != label) | (label < 0))
        at = at + 1 if at < RECENT - 1 else 0
        mistakes += erred
        perceptron_mistakes += bool((notes[i]["by_perceptron"] != label) | (label < 0))
        if predicted >= 0:
            tally.by_class[np.uint32(predicted), _PREDICTED] += 1
        if label >= 0:
            tally.by_class[np.uint32(label), _SUPPORT] += 1
            tally.by_class[np.uint32(label), _HITS] += not erred
    counts[_LABELLED] += len(labels)
    counts[_MISTAKES] += mistakes
    counts[_PERCEPTRON_MISTAKES] += perceptron_mistakes


@noalloc_kernel
def _weigh(tally: _Tally, notes: np.ndarray, labels: Ints, known: int, given: Floats, odds: Floats) -> None:
    """Add to the log loss and the ranks. `given` and `odds` are room for a number for each label."""
    with_loss = 0
    for i in range(len(labels)):
        note, label = notes[i], labels[i]
        first, second = float(note["first_probability"]), float(note["second_probability"])
        chance = first if label == note["first"] else second
        counted = (label >= 0) & ((label == note["first"]) | (label == note["second"]))
        if not counted and note["second"] >= 0 and 0 <= label < known and known > 2:
            chance, counted = (1 - first - second) / (known - 2), True  # a late label outside the two noted
        # A class that was unknown was given no probability.
        given[i], odds[i] = max(chance, _LEAST) if counted else 1.0, max(first, _LEAST) / max(second, _LEAST)
        with_loss += bool(counted)
    # The logarithms have a loop of their own, which takes several at a time.
    for i in range(len(labels)):
        given[i], odds[i] = log(given[i]), log(odds[i])
    loss = tally.loss[0]
    for i in range(len(labels)):
        loss -= given[i]
        if known == 2 and notes[i]["second"] >= 0 and 0 <= labels[i] < 2:
            step = int((odds[i] * (2 * notes[i]["first"] - 1) + REACH) * (BINS / 2 / REACH))
            tally.ranks[np.uint32(min(max(step, 0), BINS - 1)), np.uint32(labels[i])] += 1
    tally.loss[0] = loss
    tally.counts[_WITH_LOSS] += with_loss


def share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def of_class(support: int, predicted: int, hits: int) -> dict[str, Any]:
    counts = {"support": support, "predicted": predicted, "hits": hits}
    return counts | {"precision": share(hits, predicted), "recall": share(hits, support)}


class PrequentialMetrics:
    def __init__(self) -> None:
        self._tally = _Tally(
            counts=np.zeros(4, np.int64),
            loss=np.zeros(1),
            by_class=np.zeros((MAX_CLASSES, 3), np.int64),
            recent=np.zeros(RECENT, np.bool_),
            ranks=np.zeros((BINS, 2), np.int64),
        )

    @property
    def labelled(self) -> int:
        return int(self._tally.counts[_LABELLED])

    @property
    def mistakes(self) -> int:
        return int(self._tally.counts[_MISTAKES])

    @property
    def perceptron_mistakes(self) -> int:
        return int(self._tally.counts[_PERCEPTRON_MISTAKES])

    def score(self, notes: Bytes, labels: Ints, known: int) -> Flags:
        """Count predictions against their labels (-1: a class never learned), and say which were wrong."""
        wrong, fields = np.empty(len(labels), np.bool_), notes.view(NOTE)[:, 0]
        _count(self._tally, fields, labels, wrong)
        _weigh(self._tally, fields, labels, known, np.empty(len(labels)), np.empty(len(labels)))
        return wrong

    def report(self, names: list[str], positive: int) -> dict[str, Any]:
        tally = self._tally
        per_class = {name: of_class(*tally.by_class[c].tolist()) for c, name in enumerate(names)}
        ranks = tally.ranks if positive == 1 else tally.ranks[::-1, ::-1]
        auc, average_precision = _ranking(ranks) if len(names) == 2 else (None, None)
        return {
            "mistakes": self.mistakes,
            "error_rate": share(self.mistakes, self.labelled),
            "recent_error": share(tally.recent.sum(), min(self.labelled, RECENT)),
            "log_loss": share(tally.loss[0], tally.counts[_WITH_LOSS]),
            "auc": auc,
            "average_precision": average_precision,
            "per_class": per_class,
        }

    def state(self) -> State:
        return {name: trimmed(array) for name, array in self._tally._asdict().items()}

    def restore(self, state: State) -> None:
        for name, array in state.items():
            getattr(self._tally, name)[: len(array)] = array


def _ranking(ranks: Longs) -> tuple[float | None, float | None]:
    """AUC and average precision, from counts of negatives and positives by rising score."""
    negatives, positives = ranks[::-1].T.astype(float)
    found, false_alarms = positives.cumsum(), negatives.cumsum()
    outranked = negatives @ (found - positives / 2)
    precision = found / np.maximum(found + false_alarms, 1)
    return share(outranked, found[-1] * false_alarms[-1]), share(positives @ precision, found[-1])

"""From scores and probabilities to what is published."""

from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Bytes, Floats, Ints, Longs
from stream_perc.core.jit import inline_kernel, noalloc_kernel
from stream_perc.decode.events import Label
from stream_perc.learners.base import REPORTED_MEMBERS

LIKELIEST = 5

NAIVE = ("repeat-last", "majority")
OTHERS = (*REPORTED_MEMBERS, *NAIVE)
"""Those whose predictions are kept for comparison. They are stored in this order."""

SUMMARY = np.dtype(
    [
        ("predicted", "<i2"),
        ("by_perceptron", "<i2"),
        ("first", "<i2"),
        ("second", "<i2"),
        ("first_probability", "<f4"),
        ("second_probability", "<f4"),
        ("others", "<i2", (len(OTHERS),)),
    ]
)
"""What scoring needs of a prediction, small enough to wait with its event for a late label.

`first` is the likeliest class, or under a threshold the one that would be predicted without it. `second` is
the label where that is known and is another class, or else the next likeliest. A class is -1 where there is
none.
"""


class DecisionRule(NamedTuple):
    known: int
    """How many classes have been learned."""
    positive: int
    threshold: float
    """Negative where the score decides."""


class Decisions(NamedTuple):
    predicted: Ints
    """-1 until a label has been seen."""
    score: Floats
    """With two classes, above zero for the positive one; with more, the predicted class's lead."""
    likeliest: Ints
    """For each row, up to five classes in falling order of probability."""
    probabilities: Floats


class Predictions(NamedTuple):
    """Predictions that were made while the same classes were known."""

    positions: Longs
    decisions: Decisions
    versions: Longs
    names: list[Label]


def decide(
    rule: DecisionRule, scores: Floats, probabilities: Floats, perceptron: Floats, labels: Ints
) -> tuple[Decisions, Bytes]:
    """The decisions for these rows, and a SUMMARY of each, whose `others` are still to be written."""
    size, shown = len(scores), min(rule.known, LIKELIEST)
    likeliest = np.empty((size, shown), np.int32), np.empty((size, shown))
    decisions = Decisions(np.empty(size, np.int32), np.empty(size), *likeliest)
    summaries = np.empty((size, SUMMARY.itemsize), np.uint8)
    _decide(rule, scores, probabilities, perceptron, labels, decisions, summaries.view(SUMMARY)[:, 0])
    return decisions, summaries


@inline_kernel
def _choose(rule: DecisionRule, scores: Floats, i: int) -> tuple[int, float]:
    """The class that these scores predict, and the score to publish."""
    if scores.shape[1] == 2:
        lead = scores[i, rule.positive] - scores[i, 1 - rule.positive]
        return min(rule.positive if lead > 0 else 1 - rule.positive, rule.known - 1), lead
    best, runner_up = 0, -np.inf
    for c in range(1, scores.shape[1]):
        if scores[i, c] > scores[i, best]:
            best, runner_up = c, scores[i, best]
        else:
            runner_up = max(runner_up, scores[i, c])
    return best, scores[i, best] - runner_up


@inline_kernel
def predicted_by(rule: DecisionRule, scores: Floats, probabilities: Floats, i: int) -> tuple[int, float]:
    """As `_choose`, except that a threshold, if there is one, decides between two classes."""
    predicted, score = _choose(rule, scores, i)
    if rule.threshold >= 0 and rule.known == 2:
        predicted = rule.positive if probabilities[i, rule.positive] >= rule.threshold else 1 - rule.positive
    return predicted, score


@noalloc_kernel
def _decide(
    rule: DecisionRule,
    scores: Floats,
    probabilities: Floats,
    perceptron: Floats,
    labels: Ints,
    out: Decisions,
    summaries: np.ndarray,
) -> None:
    likeliest, top_probabilities, shown = out.likeliest, out.probabilities, out.likeliest.shape[1]
    for i in range(len(scores)):
        predicted, out.score[i] = predicted_by(rule, scores, probabilities, i)
        out.predicted[i] = predicted

        if rule.known == 2:
            top = np.uint32(probabilities[i, 1] > probabilities[i, 0])
            likeliest[i, 0], top_probabilities[i, 0] = top, probabilities[i, top]
            likeliest[i, 1], top_probabilities[i, 1] = top ^ 1, probabilities[i, np.uint32(top ^ 1)]
        for c in range(0 if rule.known == 2 else rule.known):
            probability, at = probabilities[i, c] if rule.known > 1 else 1.0, min(c, shown)
            while at > 0 and top_probabilities[i, at - 1] < probability:
                if at < shown:
                    likeliest[i, at], top_probabilities[i, at] = (
                        likeliest[i, at - 1],
                        top_probabilities[i, at - 1],
                    )
                at -= 1
            if at < shown:
                likeliest[i, at], top_probabilities[i, at] = c, probability

        first = likeliest[i, 0] if shown > 0 else -1
        second = likeliest[i, 1] if shown > 1 else -1
        if rule.known > 2 and 0 <= labels[i] < rule.known and labels[i] != first:
            second = labels[i]
        if rule.known == 2 and rule.threshold >= 0:
            first = _choose(rule, scores, i)[0]
            second = 1 - first
        summary = summaries[i]
        summary["predicted"], summary["by_perceptron"] = predicted, _choose(rule, perceptron, i)[0]
        summary["first"], summary["first_probability"] = (
            first,
            probabilities[i, first] if shown > 1 else float(shown),
        )
        summary["second"], summary["second_probability"] = (
            second,
            probabilities[i, second] if second >= 0 else 0.0,
        )

"""Weighs several sets of scores by how they lower the log loss together."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Floats
from stream_perc.core.elementary import best_but, log, softmax
from stream_perc.core.jit import inline_subroutine
from stream_perc.core.kernel_types import Index
from stream_perc.learners.ensemble.kalman import observe
from stream_perc.learners.growing import Stored

DEEPEST = 10.0
"""No input counts for more than this against a class."""
DRIFT = 2e-4
"""The share of its prior variance by which a weight may wander at a label, times its surprise.

So the memory is of a number of informative labels, and is long where one class is rare.
"""
AT_FIRST, RAMP = 0.2, 200
"""The rest of the prior variance is owed, and comes over about RAMP labels: a few would only mislead."""
ALARM = 13.0
LEAST = 0.005
"""The error rate counts as no lower than this, so that it takes several mistakes to raise the alarm."""
MEMORY = 512
SMALL = 0.1
"""`Blend.small` at full thrift."""
GOLDEN = 0.6180339887498949
SUSPICION, SINCE, RATE, SEEN, OWED = range(5)


class Blend(NamedTuple):
    weights: Floats
    covariance: Floats
    variances: Floats
    """Of the prior; 0 for an input that is switched off."""
    watch: Floats
    inputs: Floats
    """The row in hand, by input and class."""
    work: Floats
    small: float
    """A label less surprising than this is learned in proportion less often, and then counts for more."""


class Stacker(Stored):
    """A Kalman filter over one weight for each input, shared by the classes."""

    stored = ("weights", "covariance", "variances", "watch")

    def __init__(self, prior: list[tuple[float, float]]) -> None:
        """The prior is each weight's mean and variance."""
        self.prior = prior
        self.weights, self.variances = np.array(prior).T.copy()
        self.covariance = np.diag(AT_FIRST * self.variances)
        self.watch = np.array([0.0, 0.0, 0.5, 1.0, 1 - AT_FIRST])

    def view(self, classes: int, thrift: float) -> Blend:
        inputs, work = np.zeros((len(self.prior), classes)), np.empty((2, len(self.prior)))
        small = thrift * SMALL
        return Blend(self.weights, self.covariance, self.variances, self.watch, inputs, work, small)

    def evidence(self, inputs: Iterable[int]) -> float:
        """Wald's statistic against a weight being zero: the highest for those of these inputs in use."""
        weights, covariance = self.weights, self.covariance
        return float(max(weights[m] * weights[m] / covariance[m, m] for m in inputs if self.uses(m)))

    def uses(self, m: int) -> bool:
        return bool(self.variances[m])

    def drop(self, m: int) -> None:
        """Condition on an input's weight being zero, so that those like it take up its share."""
        shared, variance = self.covariance[m].copy(), self.covariance[m, m]
        self.weights -= shared * self.weights[m] / variance
        self.covariance -= np.outer(shared, shared) / variance
        self.reset(m, 0.0, 0.0)
        self.variances[m] = 0

    def use_all(self) -> None:
        for m, (_, variance) in enumerate(self.prior):
            if not self.uses(m):
                self.covariance[m, m] = self.variances[m] = variance

    def reset(self, m: int, weight: float, variance: float) -> None:
        self.covariance[m] = self.covariance[:, m] = 0
        self.weights[m], self.covariance[m, m] = weight, variance


@inline_subroutine
def blend(stack: Blend, label: Index, scores: Floats, i: Index, chances: Floats) -> None:
    """Sum the inputs into row i of the scores, then learn the label if there is one."""
    weights, _, variances, watch, inputs, _, small = stack
    # The first two classes are summed in registers, which is quicker than in the array.
    classes, first, second = len(chances), 0.0, 0.0
    for c in range(2, classes):
        scores[i, c] = 0.0
    for m in range(len(weights)):
        if not variances[m]:
            continue
        top = max(inputs[m, 0], inputs[m, 1])
        for c in range(2, classes):
            top = max(top, inputs[m, c])
        inputs[m, 0], inputs[m, 1] = max(inputs[m, 0] - top, -DEEPEST), max(inputs[m, 1] - top, -DEEPEST)
        first, second = first + weights[m] * inputs[m, 0], second + weights[m] * inputs[m, 1]
        for c in range(2, classes):
            inputs[m, c] = max(inputs[m, c] - top, -DEEPEST)
            scores[i, c] += weights[m] * inputs[m, c]
    scores[i, 0], scores[i, 1] = first, second
    if label < 0:
        return
    softmax(scores, i, chances)
    # Multiples of the golden ratio fall evenly between whole numbers, and keep time with no cycle of labels.
    turn = watch[SEEN] * GOLDEN
    if 1 - chances[label] >= small * (turn - np.floor(turn)):
        _learn(stack, label, chances)


@inline_subroutine
def _learn(stack: Blend, label: Index, chances: Floats) -> None:
    """The label against the rest is a logistic model, whose inputs are the label's leads over the rest."""
    weights, covariance, variances, watch, inputs, work, small = stack
    p, rest = chances[label], 1e-300
    chances[label] = 0.0
    for c in range(len(chances)):
        rest += chances[c]
    for m in range(len(weights)):
        total = chances[0] * inputs[m, 0] + chances[1] * inputs[m, 1]
        for c in range(2, len(chances)):
            total += chances[c] * inputs[m, c]
        work[0, m] = inputs[m, label] - total * (1 / rest) if variances[m] else 0.0
    times = max(1.0, small / rest)
    observe(weights, covariance, work[0], work[1], p, 0.0, times)
    drift = DRIFT * max(1 - p, small) + watch[OWED] / RAMP
    watch[OWED] = max(0.0, watch[OWED] * (1 - 1 / RAMP) - 1e-9)
    for m in range(len(weights)):
        if covariance[m, m] < variances[m]:
            covariance[m, m] += drift * variances[m]


@inline_subroutine
def alarmed(stack: Blend, label: Index, scores: Floats, i: Index) -> bool:
    """Whether the rule has changed, given row i's scores. If so, the weights are put in doubt.

    This is Page's CUSUM of the evidence that a fifth of the answers that used to be right are now wrong. At a
    steady rate it reaches ALARM less than once in e^ALARM labels. SINCE counts from the likeliest moment.
    """
    watch, wrong = stack.watch, best_but(scores, i, np.int64(-1)) != label
    evidence = log(0.8 + 0.2 / watch[RATE]) if wrong else log(0.8)
    watch[SINCE] = watch[SINCE] + 1 if watch[SUSPICION] > 0 else 1.0
    watch[SUSPICION] = max(0.0, watch[SUSPICION] + evidence)
    watch[SEEN] += 1
    watch[RATE] = max(watch[RATE] + (wrong - watch[RATE]) / min(watch[SEEN], MEMORY), LEAST)
    if watch[SUSPICION] < ALARM:
        return False
    watch[SUSPICION] = 0.0
    for m in range(len(stack.weights)):
        stack.covariance[m, m] += stack.variances[m]
    return True

"""What the linear learners on standardised features share."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Floats, trimmed
from stream_perc.core.examples import Examples
from stream_perc.core.jit import inline_subroutine
from stream_perc.core.kernel_types import ALL, MET, Index, LabelledRows, Vector
from stream_perc.features.running_scaler import REACH, RunningScaler, ScalerArrays, standardise
from stream_perc.learners.base import Linear
from stream_perc.learners.growing import BaseLearner, fitted

WEIGHT, CERTAINTY = range(2)
"""What is kept for a feature and a class. The weight's variance is 1 - CERTAINTY, so a new row is zeros."""
MAX_ADOPTED = 1e30
"""A mixed weight this large in standard units comes of another partition's wild scale, and is left out."""


class DiagonalArrays(NamedTuple):
    table: Floats
    scale: ScalerArrays
    standard: Vector
    """The row in hand, standardised."""
    biased: Vector
    """The same, with the bias, as rows of the table."""


class DiagonalLearner(BaseLearner):
    """A table of weights by feature and class, whose row 0 is the bias."""

    stored = ("classes", "standardiser")
    by_feature = ("table",)

    def __init__(self) -> None:
        self.standardiser = RunningScaler()
        self.table = np.zeros((1, 2, 2))

    @abstractmethod
    def learn(self, weights: DiagonalArrays, examples: LabelledRows, scores: Floats) -> None:
        """Score each row, and learn from it if it has a label."""

    def view(self, features: int, longest: int) -> DiagonalArrays:
        self.table = fitted(self.table, features + 1, self.classes)
        scale = self.standardiser.view(features)
        return DiagonalArrays(self.table, scale, Vector.empty(longest), Vector.empty(longest + 1))

    def step(self, batch: Examples) -> Floats:
        examples, scores = LabelledRows.of(batch), np.empty((batch.rows.size, self.classes))
        self.learn(self.view(len(batch.kinds), examples.longest()), examples, scores)
        return scores

    def widen(self, classes: int) -> None:
        self.table = fitted(self.table, 1, classes)

    def linear(self) -> Linear:
        weights = fitted(trimmed(self.table), 1, self.classes)[:, : self.classes, WEIGHT]
        return to_raw(weights, *self.standardiser.scale(len(weights) - 1))

    def adopt(self, rule: Linear) -> None:
        self.admit(len(rule.bias))
        self.table = fitted(self.table, len(rule.weights) + 1, self.classes)
        self.standardiser.assume(np.abs(rule.weights).max(axis=1))
        weights = to_standard(rule, *self.standardiser.scale(len(rule.weights)))[: len(self.table)]
        self.table[:, :, WEIGHT] = 0
        self.table[: len(weights), : len(rule.bias), WEIGHT] = weights


def to_raw(weights: Floats, centre: Floats, gain: Floats) -> Linear:
    """The rule for standard weights with the bias first. A missing number counts as its centre."""
    raw = weights[1:] * gain[:, None]
    missing = raw * centre[:, None]
    return Linear(raw, missing, weights[0] - missing.sum(axis=0))


def to_standard(rule: Linear, centre: Floats, gain: Floats) -> Floats:
    weights = np.divide(rule.weights, gain[:, None], out=np.zeros_like(rule.weights), where=gain[:, None] > 0)
    weights = np.vstack([rule.bias + (rule.weights * centre[:, None]).sum(axis=0), weights])
    return np.where(np.abs(weights) < MAX_ADOPTED, weights, 0.0)


@inline_subroutine
def prepare(weights: DiagonalArrays, examples: LabelledRows, i: int) -> None:
    """Take row i in hand. An outlier shrinks the whole row, which keeps its side of any hyperplane."""
    table, scale, standard, biased = weights
    standardise(scale, examples, i, standard)
    biased.feature[0], biased.value[0] = 0, 1.0
    end, largest, one = np.uint64(1), REACH, np.uint64(1)
    for k in range(standard.size[ALL]):
        j, z = standard.feature[k], standard.value[k]
        if 0 <= j < len(table) - 1 and z != 0:
            biased.feature[end], biased.value[end] = j + 1, z
            largest = max(largest, abs(z))
            end += one
    biased.size[MET] = end
    for k in range(standard.size[ALL] if standard.size[MET] < standard.size[ALL] else 0):
        if 0 <= ~standard.feature[k] < len(table) - 1:
            biased.feature[end], biased.value[end] = ~standard.feature[k] + 1, standard.value[k]
            end += one
    biased.size[ALL] = end
    if largest > REACH:
        for k in range(end):
            biased.value[k] *= REACH / largest


@inline_subroutine
def score(table: Floats, x: Vector, scores: Floats, variances: Floats) -> float:
    """Each class's score and its variance. Returns `unmet_variance`."""
    # Two classes at a time, since each addition to a sum waits for the last.
    for pair in range((len(scores) + 1) // 2):
        c, d = np.uint32(2 * pair), np.uint32(min(2 * pair + 1, len(scores) - 1))
        mean_c = variance_c = mean_d = variance_d = 0.0
        for k in range(x.size[MET]):
            j, value = np.uint32(x.feature[k]), x.value[k]
            mean_c += table[j, c, WEIGHT] * value
            mean_d += table[j, d, WEIGHT] * value
            variance_c += (1 - table[j, c, CERTAINTY]) * value * value
            variance_d += (1 - table[j, d, CERTAINTY]) * value * value
        scores[c], variances[c], scores[d], variances[d] = mean_c, variance_c, mean_d, variance_d
    return unmet_variance(x)


@inline_subroutine
def unmet_variance(x: Vector) -> float:
    """What the features not yet met add to the variance of each score."""
    unmet = 0.0
    for k in range(np.uint64(x.size[MET]), np.uint64(x.size[ALL])):
        unmet += x.value[k] * x.value[k]
    return unmet


@inline_subroutine
def move(table: Floats, x: Vector, label: Index, step: float, narrowing: float) -> None:
    """For one class, w += step·Σx, and Σ -= narrowing·Σxx'Σ on its diagonal."""
    c = np.uint32(label)
    for k in range(x.size[ALL]):
        j = np.uint32(x.feature[k])
        spread = (1 - table[j, c, CERTAINTY]) * x.value[k]
        table[j, c, WEIGHT] += step * spread
        table[j, c, CERTAINTY] += narrowing * spread * spread

"""What the linear learners on standardised features share."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Floats, Ints, Longs, grown, trimmed
from stream_perc.core.examples import Examples
from stream_perc.core.jit import inline_subroutine, noalloc_kernel
from stream_perc.core.kernel_types import ALL, KNOWN, Index, LabelledRows, SparseVector
from stream_perc.core.state import Array, Part, Size
from stream_perc.features.running_scaler import MAX_DEVIATIONS, RunningScaler, ScalerArrays, standardise
from stream_perc.learners.base import Linear
from stream_perc.learners.class_incremental import ClassIncrementalLearner, grown_table
from stream_perc.learners.forgetting import ClassMap, clear_rows

WEIGHT, CERTAINTY = range(2)
"""What is kept for a feature and a class. The weight's variance is 1 - CERTAINTY, so a new row is zeros."""
MEMORY, MEMORY_PER_FEATURE = 512, 32
"""A weight remembers about this many labels, each counted by its squared error, so a rare class is not
forgotten sooner. The noise in a score grows with the row's length, so a longer row needs a longer memory."""
MAX_ADOPTED = 1e30
"""An averaged weight this large in standard units comes of a peer's wild scale, and is left out."""


class DiagonalArrays(NamedTuple):
    table: Floats
    scaler: ScalerArrays
    scaled: SparseVector
    x: SparseVector
    """The scaled row with the bias, indexed as the table is."""


class DiagonalLearner(ClassIncrementalLearner):
    """A table of weights by feature and class, whose row 0 is the bias."""

    schema = {
        "classes": Size("classes"),
        "class_counts": Array(float, None, trim=True),
        "scaler": Part(),
        "weights": Array(float, None, None, 2, trim=True, at="table"),
    }

    def __init__(self, scaler: RunningScaler | None = None) -> None:
        self.scaler = scaler or RunningScaler()
        self.table, self.class_counts = np.zeros((1, 2, 2)), np.zeros(2)

    @abstractmethod
    def learn(self, arrays: DiagonalArrays, examples: LabelledRows, scores: Floats) -> None:
        """Score each row, and learn from it if it has a label."""

    def reserve(self, features: int) -> Floats:
        """The table, with room for this many features."""
        self.table = grown_table(self.table, features + 1, self.classes)
        return self.table

    def arrays(self, examples: LabelledRows) -> DiagonalArrays:
        features, longest = len(examples.kinds), examples.longest
        vectors = SparseVector.empty(longest), SparseVector.empty(longest + 1)
        return DiagonalArrays(self.reserve(features), self.scaler.arrays(features), *vectors)

    def step(self, batch: Examples) -> Floats:
        examples, scores = LabelledRows.of(batch), np.empty((batch.rows.size, self.classes))
        self.learn(self.arrays(examples), examples, scores)
        self.class_counts = grown(self.class_counts, self.classes)
        _count(self.class_counts, batch.labels)
        return scores

    def add_classes(self, classes: int) -> None:
        self.table = grown_table(self.table, 1, classes)

    def forget_features(self, features: Longs) -> None:
        self.scaler.forget_features(features)
        clear_rows(self.table, features + 1)

    def remap_classes(self, mapping: Ints) -> None:
        class_map = ClassMap(mapping, self.class_counts)
        self.classes, self.class_counts = class_map.classes, class_map.summed(self.class_counts)
        self.table = remapped_table(self.table, class_map)

    def linear(self) -> Linear:
        weights = grown_table(trimmed(self.table), 1, self.classes)[:, : self.classes, WEIGHT]
        return to_raw(weights, *self.scaler.centre_and_gain(len(weights) - 1))

    def adopt(self, rule: Linear) -> None:
        self.ensure_classes(len(rule.bias))
        self.reserve(len(rule.weights))
        self.scaler.assume_weights(np.abs(rule.weights).max(axis=1))
        weights = to_standard(rule, *self.scaler.centre_and_gain(len(rule.weights)))[: len(self.table)]
        self.table[:, :, WEIGHT] = 0
        self.table[: len(weights), : len(rule.bias), WEIGHT] = weights


def remapped_table(table: Floats, class_map: ClassMap) -> Floats:
    return grown_table(class_map.commonest(trimmed(table), axis=1), 1, class_map.classes)


@noalloc_kernel
def _count(class_counts: Floats, labels: Ints) -> None:
    for label in labels:
        if label >= 0:
            class_counts[label] += 1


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
def load_row(arrays: DiagonalArrays, examples: LabelledRows, i: int) -> None:
    """Make row i `arrays.x`."""
    standardise(arrays.scaler, examples, i, arrays.scaled)
    add_bias(arrays.scaled, len(arrays.table), arrays.x)


@inline_subroutine
def add_bias(scaled: SparseVector, table_rows: int, x: SparseVector) -> None:
    """Known features go first. An outlier shrinks the whole row, which keeps its side of any hyperplane."""
    x.indices[0], x.data[0] = 0, 1.0
    end, largest, one = np.uint64(1), MAX_DEVIATIONS, np.uint64(1)
    for k in range(scaled.size[ALL]):
        j, z = scaled.indices[k], scaled.data[k]
        if 0 <= j < table_rows - 1 and z != 0:
            x.indices[end], x.data[end] = j + 1, z
            largest = max(largest, abs(z))
            end += one
    x.size[KNOWN] = end
    for k in range(scaled.size[ALL] if scaled.size[KNOWN] < scaled.size[ALL] else 0):
        if 0 <= ~scaled.indices[k] < table_rows - 1:
            x.indices[end], x.data[end] = ~scaled.indices[k] + 1, scaled.data[k]
            end += one
    x.size[ALL] = end
    if largest > MAX_DEVIATIONS:
        for k in range(end):
            x.data[k] *= MAX_DEVIATIONS / largest


@inline_subroutine
def score(table: Floats, x: SparseVector, scores: Floats, variances: Floats) -> float:
    """Each class's score and its variance. Returns `unknown_variance`."""
    # Two classes at a time, since each addition to a sum waits for the last.
    for pair in range((len(scores) + 1) // 2):
        c, d = np.uint32(2 * pair), np.uint32(min(2 * pair + 1, len(scores) - 1))
        mean_c = variance_c = mean_d = variance_d = 0.0
        for k in range(x.size[KNOWN]):
            j, value = np.uint32(x.indices[k]), x.data[k]
            mean_c += table[j, c, WEIGHT] * value
            mean_d += table[j, d, WEIGHT] * value
            variance_c += (1 - table[j, c, CERTAINTY]) * value * value
            variance_d += (1 - table[j, d, CERTAINTY]) * value * value
        scores[c], variances[c], scores[d], variances[d] = mean_c, variance_c, mean_d, variance_d
    return unknown_variance(x)


@inline_subroutine
def unknown_variance(x: SparseVector) -> float:
    """What the unknown features add to the variance of each score."""
    unknown = 0.0
    for k in range(np.uint64(x.size[KNOWN]), np.uint64(x.size[ALL])):
        unknown += x.data[k] * x.data[k]
    return unknown


@inline_subroutine
def widening(error: float, x: SparseVector) -> float:
    """The share by which a label widens small variances. Without that, an old model could not change."""
    return float(error * error / (MEMORY + MEMORY_PER_FEATURE * x.size[ALL]))


@inline_subroutine
def update(table: Floats, x: SparseVector, label: Index, step: float, narrowing: float, error: float) -> None:
    """For one class, w += step·Σx, and on its diagonal Σ += widening·Σ(1 - Σ) - narrowing·Σxx'Σ."""
    c, share = np.uint32(label), widening(error, x)
    for k in range(x.size[ALL]):
        j = np.uint32(x.indices[k])
        certainty = table[j, c, CERTAINTY]
        spread = (1 - certainty) * x.data[k]
        table[j, c, WEIGHT] += step * spread
        table[j, c, CERTAINTY] += narrowing * spread * spread - share * certainty * (1 - certainty)

"""Rosenblatt's perceptron: on a mistake or a tie, add the example to the weights.

With two classes there is one column of weights, and the rule is w += y·x whenever y·w·x ≤ 0. With more
there is a column for each class (Kesler's construction): x is added to the label's column and taken from
that of the best rival. The two agree, since w for two classes is the pair of columns (−w, w).
"""

from collections.abc import Mapping
from typing import Any, ClassVar, Unpack

import numpy as np

from stream_perc.core.arrays import Floats, Ints, Longs, Rows, grown, trimmed
from stream_perc.core.elementary import best_but
from stream_perc.core.examples import Examples
from stream_perc.core.jit import inline_kernel, noalloc_kernel
from stream_perc.core.state import Array, Field, FieldOptions, Sizes, Stateful, require
from stream_perc.learners.forgetting import ClassMap, clear_rows


@inline_kernel
def entries(rows: Rows, i: int) -> range:
    """Unsigned positions spare the test for a negative one."""
    return range(np.uint64(rows.indptr[i]), np.uint64(rows.indptr[i + 1]))


@inline_kernel
def score(weights: Floats, rows: Rows, i: int, scores: Floats, at: int) -> None:
    """Write the scores of row i to `scores[at]`; with two classes, 0 and w·x."""
    classes = scores.shape[1]
    if classes == 2:  # Summing in a register takes a sixth off the time of `learn_many`.
        w, total = weights[:, 0], 0.0
        for k in entries(rows, i):
            total += w[np.uint32(rows.indices[k])] * rows.data[k]
        scores[at, 0], scores[at, 1] = 0.0, total
    else:
        for c in range(classes):
            scores[at, c] = 0.0
        for k in entries(rows, i):
            j, x = np.uint32(rows.indices[k]), rows.data[k]
            for c in range(classes):
                scores[at, c] += weights[j, c] * x


@inline_kernel
def rival_of(scores: Floats, at: int, label: int) -> int:
    """The best other class if it scores at least as high as the label, else -1."""
    rival = best_but(scores, at, np.int64(label))
    return rival if scores[at, np.uint32(rival)] >= scores[at, np.uint32(label)] else -1


@inline_kernel
def update(weights: Floats, rows: Rows, i: int, label: int, rival: int, times: float) -> None:
    """w += times·z, where z is y·x for two classes."""
    if weights.shape[1] == 1:
        signed = times * (2 * label - 1)
        for k in entries(rows, i):
            weights[np.uint32(rows.indices[k]), 0] += signed * rows.data[k]
    else:
        for k in entries(rows, i):
            j, x = np.uint32(rows.indices[k]), times * rows.data[k]
            weights[j, label] += x
            weights[j, rival] -= x


@inline_kernel
def step(weights: Floats, rows: Rows, i: int, label: int, scores: Floats) -> int:
    """Score row i, and learn from it if it has a label. Returns the rival of an update, or -1."""
    score(weights, rows, i, scores, i)
    rival = rival_of(scores, i, label) if label >= 0 else -1
    if rival >= 0:
        update(weights, rows, i, label, rival, 1.0)
    return rival


@noalloc_kernel
def _run(weights: Floats, rows: Rows, labels: Ints, scores: Floats, rivals: Ints) -> None:
    for i in range(len(labels)):
        rivals[i] = step(weights, rows, i, labels[i], scores)


def forget_rows(weights: Floats, features: Longs, into_bias: Longs) -> None:
    for j in into_bias[into_bias < len(weights)]:
        weights[0] += weights[j]
    clear_rows(weights, features)


def remapped_columns(weights: Floats, class_map: ClassMap) -> Floats:
    """A column is a sum of updates, so merged classes add theirs, and the updates between them cancel."""
    if weights.shape[1] == 1:
        weights = np.hstack([0 - weights, weights])
    new = class_map.summed(weights if class_map.has_rivals else weights[:0], axis=1)
    return (new[:, 1:] - new[:, :1]) / 2 if class_map.classes == 2 else new


class Weights:
    """A row of weights for each feature, which grows as features and classes arrive."""

    def __init__(self, array: Floats | None = None) -> None:
        self.array = np.zeros((0, 1)) if array is None else np.ascontiguousarray(array)
        self.classes = max(self.array.shape[1], 2)

    @classmethod
    def by_class(cls, columns: Floats) -> "Weights":
        """From a column for each class. Like a perceptron's own, its columns then sum to zero."""
        if columns.shape[1] == 2:
            return cls(columns[:, 1:] - columns[:, :1])
        return cls(columns - columns.mean(axis=1, keepdims=True))

    def covering(self, batch: Examples) -> Floats:
        """The array, grown for the batch's features and classes."""
        if batch.classes > self.classes:
            if self.classes == 2:
                self.array = np.hstack([0 - self.array, self.array])
            self.classes = batch.classes
            if self.classes > self.array.shape[1]:
                self.array = grown(self.array, 0, self.classes + self.classes // 8)
        self.array = grown(self.array, len(batch.kinds))
        return self.array

    def used(self) -> Floats:
        """The array without its spare capacity."""
        return trimmed(self.array)[:, : self.classes]

    def remapped(self, class_map: ClassMap) -> "Weights":
        return Weights(remapped_columns(self.used(), class_map))

    def columns(self) -> Floats:
        """A column for each class."""
        used = self.used()
        return np.hstack([np.zeros_like(used), used]) if self.classes == 2 else used


class StoredWeights(Array):
    """The schema field for `Weights`."""

    def __init__(self, **options: Unpack[FieldOptions]) -> None:
        super().__init__(float, None, None, **options)

    def dump(self, value: Any, hashed_only: bool) -> Any:
        return value.used()

    def load(self, stored: Any, current: Any, sizes: Sizes) -> Any:
        array = super().load(stored, current, sizes)
        require(array.shape[1] not in (0, 2), "has neither one column nor one for each of many classes")
        return Weights(array)


class Perceptron(Stateful):
    """The classic perceptron (Rosenblatt, 1958), from w = 0, on vectors that are already scaled.

    On a separable stream it makes at most (radius / margin)² updates (Novikoff, 1962). Its variants
    subclass it: they learn `table` by the same rule, and predict otherwise.

    >>> from river import datasets, evaluate, metrics
    >>> from stream_perc import Classifier
    >>> evaluate.progressive_val_score(datasets.Phishing(), Classifier("perceptron"), metrics.Accuracy())
    Accuracy: 85.43%
    """

    schema: ClassVar[Mapping[str, Field]] = {"weights": StoredWeights(at="table")}

    def __init__(self) -> None:
        self.table = Weights()
        self.rivals: Ints = np.zeros(0, np.int32)
        """For each row of the last batch, the class that it was updated against, or -1. Not in variants."""

    def run(self, batch: Examples) -> Floats:
        scores = np.empty((batch.rows.size, batch.classes))
        self.rivals = np.empty(batch.rows.size, np.int32)
        _run(self.table.covering(batch), batch.rows, batch.labels, scores, self.rivals)
        return scores

    def weights(self) -> Floats | None:
        """A column for each class, if the predictions are linear."""
        return self.table.columns()

    def adopt(self, columns: Floats) -> None:
        self.table = Weights.by_class(columns)

    def forget_features(self, features: Longs, into_bias: Longs) -> None:
        """Drop the weights of these scaled features, once those of `into_bias` are added to the bias."""
        forget_rows(self.table.array, features, into_bias)

    def remap_classes(self, class_map: ClassMap) -> None:
        self.table = self.table.remapped(class_map)

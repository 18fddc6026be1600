"""The vectors z that the theorem is about, which are never written out.

With two classes z = y·x, and a weight matrix has one column. With more, an example has one z for each rival
class: x in its label's column and −x in the rival's.
"""

from typing import Any, NamedTuple, Self, Unpack

import numpy as np

from stream_perc.core.arrays import Floats, Ints, Longs, Rows
from stream_perc.core.elementary import best_but
from stream_perc.core.jit import noalloc_kernel, subroutine
from stream_perc.core.state import Array, FieldOptions, Group
from stream_perc.learners.linear.perceptron import entries, score, update


class Constraints(NamedTuple):
    """Labelled rows, on the features that they use and no others."""

    rows: Rows
    labels: Ints
    squares: Floats
    """‖z‖²."""
    features: Ints
    """The number that each feature had before."""
    classes: int

    @classmethod
    def of(cls, rows: Rows, labels: Ints, classes: int) -> Self:
        rows, features = renumbered(rows)
        return cls(rows, labels, blocks(classes) * squares_of(rows), features, classes)

    def zeros(self) -> Floats:
        return np.zeros((len(self.features), columns(self.classes)))

    def cost(self) -> int:
        """The work of scoring every example against every class, in multiplications or their like."""
        return (len(self.rows.data) + 4 * len(self.labels)) * (1 + columns(self.classes) // 3)


class Combination(NamedTuple):
    """Σ weight·z, each z named by its example and its rival."""

    example: Longs
    rival: Ints
    weight: Floats

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0))

    @property
    def size(self) -> int:
        return len(self.example)

    def take(self, which: Longs | slice) -> "Combination":
        return Combination(self.example[which], self.rival[which], self.weight[which])

    def convex(self) -> "Combination":
        """The terms of positive weight, with weights that sum to 1."""
        kept = self.take(np.flatnonzero(self.weight > 0))
        return kept._replace(weight=kept.weight / kept.weight.sum())


class StoredSparseWeights(Group):
    """The schema field for weights on few of the features: it stores only the rows that are not zero."""

    def __init__(self, **options: Unpack[FieldOptions]) -> None:
        features, weights = Array(np.int64, "nonzero", within=(0, None)), Array(float, "nonzero", None)
        super().__init__(scattered, {"features": features, "weights": weights}, **options)

    def dump(self, value: Any, hashed_only: bool) -> Any:
        features = np.flatnonzero(value.any(axis=1))
        return {"features": features, "weights": value[features]}


def scattered(features: Ints, weights: Floats) -> Floats:
    """A matrix with these rows for these features, and zeros for the rest."""
    matrix = np.zeros((features.max(initial=0) + 1, weights.shape[1]))
    matrix[features] = weights
    return matrix


def columns(classes: int) -> int:
    return 1 if classes == 2 else classes


def blocks(classes: int) -> int:
    """‖z‖²/‖x‖²."""
    return 1 if classes == 2 else 2


def widened(weights: Floats, classes: int) -> Floats:
    """The same weights for more classes. The textbook's w is class 1's, and class 0 has −w."""
    if weights.shape[1] == columns(classes):
        return weights
    known = np.hstack([-weights, weights]) if weights.shape[1] == 1 else weights
    return np.pad(known, ((0, 0), (0, classes - known.shape[1])))


def norm(weights: Floats) -> float:
    """The Euclidean length, summed without BLAS, whose rounding differs from machine to machine."""
    weights = weights[weights != 0]  # with many classes, most are
    largest = float(np.abs(weights).max(initial=0))
    return largest * float(np.square(weights / largest).sum()) ** 0.5 if largest else 0.0


def renumbered(rows: Rows) -> tuple[Rows, Ints]:
    """The rows with their features numbered in order of appearance, and each one's old number."""
    used = slice(rows.indptr[0], rows.indptr[-1])
    old = rows.indices[used]
    new, features = np.empty_like(old), np.empty_like(old)
    count = _renumber(old, np.zeros(old.max(initial=0) + 1, np.int32), new, features)
    return Rows(rows.indptr - rows.indptr[0], new, rows.data[used]), features[:count].copy()


def squares_of(rows: Rows) -> Floats:
    """‖x‖² for each row."""
    squares = np.empty(rows.size)
    _squares(rows, squares)
    return squares


def weakest(weights: Floats, rows: Rows, labels: Ints) -> tuple[Floats, Ints]:
    """For each example, its lowest w·z and the rival that gives it."""
    scores, rival = np.empty(len(labels)), np.empty(len(labels), np.int32)
    _weakest(weights, rows, labels, scores, rival, np.empty((1, max(weights.shape[1], 2))))
    return scores, rival


@subroutine
def dot(weights: Floats, rows: Rows, i: int, label: int, rival: int) -> float:
    """w·z."""
    total = 0.0
    if weights.shape[1] == 1:
        for k in entries(rows, i):
            total += rows.data[k] * weights[np.uint32(rows.indices[k]), 0]
        return total * (label - rival)
    for k in entries(rows, i):
        j = np.uint32(rows.indices[k])
        total += rows.data[k] * (weights[j, np.uint32(label)] - weights[j, np.uint32(rival)])
    return total


@noalloc_kernel
def add_terms(weights: Floats, rows: Rows, labels: Ints, terms: Combination, count: int) -> None:
    """w += the first `count` terms, in order."""
    for t in range(count):
        i = terms.example[t]
        update(weights, rows, i, labels[i], terms.rival[t], terms.weight[t])


@noalloc_kernel
def dot_terms(weights: Floats, rows: Rows, labels: Ints, terms: Combination, count: int) -> None:
    """Set the weight of each of the first `count` terms to its w·z."""
    for t in range(count):
        i = terms.example[t]
        terms.weight[t] = dot(weights, rows, i, labels[i], terms.rival[t])


@noalloc_kernel
def _weakest(weights: Floats, rows: Rows, labels: Ints, scores: Floats, rival: Ints, sums: Floats) -> None:
    for i in range(len(labels)):
        score(weights, rows, i, sums, 0)
        rival[i] = best_but(sums, 0, np.int64(labels[i]))
        scores[i] = sums[0, np.uint32(labels[i])] - sums[0, np.uint32(rival[i])]


@noalloc_kernel
def _squares(rows: Rows, squares: Floats) -> None:
    for i in range(len(squares)):
        total = 0.0
        for k in entries(rows, i):
            total += rows.data[k] * rows.data[k]
        squares[i] = total


@noalloc_kernel
def _renumber(old: Ints, seen: Ints, new: Ints, features: Ints) -> int:
    count = 0
    for k in range(len(old)):
        j = np.uint32(old[k])
        if seen[j] == 0:
            features[count] = j
            count += 1
            seen[j] = count
        new[k] = seen[j] - 1
    return count

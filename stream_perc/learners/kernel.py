"""A kernel learner on a budget."""

import math
from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Floats, Ints, Longs, grown
from stream_perc.core.elementary import best_but, exp
from stream_perc.core.examples import Examples
from stream_perc.core.jit import noalloc_kernel, subroutine
from stream_perc.core.kernel_types import ALL, LabelledRows, SparseVector
from stream_perc.core.state import Array, Named, Part, Size
from stream_perc.features.running_scaler import (
    COUNT,
    MAX_DEVIATIONS,
    RunningScaler,
    ScalerArrays,
    standardise,
)
from stream_perc.learners.class_incremental import ClassIncrementalLearner
from stream_perc.learners.forgetting import ClassMap, clear_rows

NAMES = ("rbf", "polynomial", "ntk")
RBF, POLYNOMIAL, NTK = range(3)
BUDGET = 512
"""The most support vectors. Each adds to the cost of every row."""
COLUMNS = 512
"""Features beyond these share columns."""
AGGRESSIVENESS = 0.5
TOLERANCE = 0.1
"""A hinge loss below this is not worth a place in the budget."""
N_SEEN, N_STORED, MEAN_SQUARE = range(3)


def gram(name: str, a: Floats, b: Floats) -> Floats:
    """The kernel of each row of `a` with each of `b`. Rows should have a mean squared length of about 1."""
    products, squares = a @ b.T, (b * b).sum(axis=1)
    for row, square in zip(products, (a * a).sum(axis=1), strict=True):
        _similarities(NAMES.index(name), row, square, squares, 1.0)
    return products


@noalloc_kernel
def _similarities(kind: int, ab: Floats, aa: float, bb: Floats, unit: float) -> None:
    """Turn a's inner product with each b into their kernel, which is 1 where a = b."""
    if kind == RBF:
        for s in range(len(ab)):
            ab[s] = exp(-2 * unit * (aa + bb[s] - 2 * ab[s]))
        return
    for s in range(len(ab)):
        cosine = (ab[s] * unit + 1) / math.sqrt((aa * unit + 1) * (bb[s] * unit + 1))
        ab[s] = min(1.0, max(-1.0, cosine))
    for s in range(len(ab)):
        ab[s] = ((1 + ab[s]) / 2) ** 6 if kind == POLYNOMIAL else _tangent(ab[s])


@subroutine
def _tangent(cosine: float) -> float:
    """The neural tangent kernel of one hidden layer of ReLUs, for unit vectors, over its largest value."""
    return (2 * cosine * math.acos(-cosine) + math.sqrt(1 - cosine * cosine)) / (2 * math.pi)


class SupportVectors(NamedTuple):
    vectors: Floats
    """By column, then by support vector."""
    squares: Floats
    steps: Floats
    sides: Ints
    """The class that each one speaks for, and the class that it speaks against."""
    stats: Floats


class KernelScratch(NamedTuple):
    scaled: SparseVector
    x: Floats
    products: Floats


class KernelLearner(ClassIncrementalLearner):
    """The passive-aggressive rule in a kernel's space, for curved boundaries such as XOR.

    This is PA-I of Crammer, Dekel, Keshet, Shalev-Shwartz and Singer (2006), on a budget: a new support
    vector replaces the oldest.

    >>> from river import datasets, evaluate, metrics
    >>> from stream_perc import Classifier
    >>> evaluate.progressive_val_score(datasets.Bananas(), Classifier("kernel"), metrics.Accuracy())
    Accuracy: 85.45%
    """

    schema = {
        "classes": Size("classes"),
        "scaler": Part(),
        "vectors": Array(float, None, BUDGET, trim=True),
        "squares": Array(float, BUDGET),
        "steps": Array(float, BUDGET),
        "sides": Array(np.int32, BUDGET, 2, within=(0, "classes")),
        "stats": Named("n_seen", "n_stored", "mean_square"),
    }

    def __init__(self, name: str = "rbf") -> None:
        self.kind = NAMES.index(name)
        self.scaler = RunningScaler()
        self.vectors = np.zeros((0, BUDGET))
        self.squares = np.zeros(BUDGET)
        self.steps = np.zeros(BUDGET)
        self.sides = np.zeros((BUDGET, 2), np.int32)
        self.stats = np.zeros(3)

    def step(self, batch: Examples) -> Floats:
        self.vectors = grown(self.vectors, min(len(batch.kinds), COLUMNS))
        support = SupportVectors(self.vectors, self.squares, self.steps, self.sides, self.stats)
        scores = np.zeros((batch.rows.size, self.classes))
        examples = LabelledRows.of(batch)
        work = KernelScratch(SparseVector.empty(examples.longest), np.zeros(COLUMNS), np.empty(BUDGET))
        _learn(self.kind, support, self.scaler.arrays(len(batch.kinds)), examples, work, scores)
        return scores

    def forget_features(self, features: Longs) -> None:
        """A column that is shared with a remaining feature cannot be told apart, and stays."""
        self.scaler.forget_features(features)
        in_use = np.flatnonzero(self.scaler.table[:, COUNT]) % COLUMNS
        clear_rows(self.vectors, np.setdiff1d(features % COLUMNS, in_use))
        self.squares = (self.vectors * self.vectors).sum(axis=0)

    def remap_classes(self, mapping: Ints) -> None:
        """A support vector goes unless it still sets one class against another."""
        class_map, n_stored = ClassMap(mapping), int(self.stats[N_STORED])
        sides, oldest_first = class_map.labels(self.sides), np.arange(max(0, n_stored - BUDGET), n_stored)
        opposed = (sides.min(axis=1) >= 0) & (sides[:, 0] != sides[:, 1])
        kept = oldest_first[opposed[oldest_first % BUDGET]] % BUDGET
        self.squares, self.steps, self.sides, by_vector = (
            grown(array[kept], BUDGET)[:BUDGET] for array in (self.squares, self.steps, sides, self.vectors.T)
        )
        self.vectors, self.stats[N_STORED], self.classes = by_vector.T.copy(), len(kept), class_map.classes


@noalloc_kernel
def _learn(
    kind: int,
    support: SupportVectors,
    scaler: ScalerArrays,
    examples: LabelledRows,
    work: KernelScratch,
    scores: Floats,
) -> None:
    vectors, squares, steps, sides, stats = support
    scaled, x, products = work
    for i in range(len(scores)):
        standardise(scaler, examples, i, scaled)
        size = min(int(stats[N_STORED]), BUDGET)
        square = _fold(scaled, x, np.bool_(True))
        _project(vectors, size, scaled, products)
        unit = 1 / max(stats[MEAN_SQUARE], 1.0)
        _similarities(kind, products[:size], square, squares, unit)
        _vote(support, products[:size], scores[i])
        label = np.int64(examples.labels[i])
        if label >= 0:
            square += _fold(scaled, x, np.bool_(False))
            stats[N_SEEN] += 1
            stats[MEAN_SQUARE] += (square - stats[MEAN_SQUARE]) / stats[N_SEEN]
            rival = best_but(scores, i, label)
            loss = 1 - (scores[i, label] - scores[i, rival])
            if loss > TOLERANCE:
                s = int(stats[N_STORED]) % BUDGET
                stats[N_STORED] += 1
                squares[s], steps[s] = square, min(AGGRESSIVENESS, loss / 2)
                sides[s, 0], sides[s, 1] = label, rival
                for j in range(min(len(vectors), COLUMNS)):
                    vectors[j, s] = x[j]
        for k in range(scaled.size[ALL]):
            x[max(scaled.indices[k], ~scaled.indices[k]) % COLUMNS] = 0.0


@subroutine
def _vote(support: SupportVectors, similarities: Floats, scores: Floats) -> None:
    steps, sides = support.steps, support.sides
    if len(scores) == 2:
        # A sum in a register is several times quicker than one in memory.
        total = 0.0
        for s in range(len(similarities)):
            total += steps[s] * (2 * sides[s, 0] - 1) * similarities[s]
        scores[0], scores[1] = -total, total
        return
    for s in range(len(similarities)):
        scores[np.uint32(sides[s, 0])] += steps[s] * similarities[s]
        scores[np.uint32(sides[s, 1])] -= steps[s] * similarities[s]


@subroutine
def _fold(scaled: SparseVector, x: Floats, known: np.bool_) -> float:
    """Add to x the known features, or the others. Returns the growth of its squared length."""
    square = 0.0
    for k in range(scaled.size[ALL]):
        j, z = scaled.indices[k], min(max(scaled.data[k], -MAX_DEVIATIONS), MAX_DEVIATIONS)
        if (j >= 0) == known:
            column = max(j, ~j) % COLUMNS
            square += z * (z + 2 * x[column])
            x[column] += z
    return square


@subroutine
def _project(vectors: Floats, size: int, scaled: SparseVector, products: Floats) -> None:
    """The row's product with each support vector."""
    for s in range(size):
        products[s] = 0.0
    for k in range(scaled.size[ALL]):
        if scaled.indices[k] >= 0:
            column, z = scaled.indices[k] % COLUMNS, min(max(scaled.data[k], -MAX_DEVIATIONS), MAX_DEVIATIONS)
            for s in range(size):
                products[s] += z * vectors[column, s]

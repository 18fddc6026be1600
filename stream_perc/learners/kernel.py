"""A kernel learner on a budget."""

import math
from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Floats, Ints, grown
from stream_perc.core.elementary import best_but, exp
from stream_perc.core.examples import Examples
from stream_perc.core.jit import noalloc_kernel, subroutine
from stream_perc.core.kernel_types import ALL, LabelledRows, Vector
from stream_perc.features.running_scaler import REACH, RunningScaler, ScalerArrays, standardise
from stream_perc.learners.growing import BaseLearner

NAMES = ("rbf", "polynomial", "ntk")
RBF, POLYNOMIAL, NTK = range(3)
BUDGET = 512
COLUMNS = 512
"""Features beyond these share columns."""
AGGRESSIVENESS = 0.5
TOLERANCE = 0.1
"""A hinge loss below this is not worth a place in the budget."""
SEEN, STORED, ENERGY = range(3)


def gram(name: str, a: Floats, b: Floats) -> Floats:
    """The kernel of each row of `a` with each of `b`. Rows should have a mean squared length of about 1."""
    products = a @ b.T
    _gram(NAMES.index(name), products, (a * a).sum(axis=1), (b * b).sum(axis=1))
    return products


@noalloc_kernel
def _gram(kind: int, products: Floats, aa: Floats, bb: Floats) -> None:
    for i in range(len(aa)):
        _similarities(kind, products[i], aa[i], bb, 1.0)


@subroutine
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


class Support(NamedTuple):
    vectors: Floats
    """By column, then by support vector."""
    squares: Floats
    steps: Floats
    sides: Ints
    """The class that each one speaks for, and the class that it speaks against."""
    tally: Floats


class KernelScratch(NamedTuple):
    standard: Vector
    x: Floats
    products: Floats


class KernelLearner(BaseLearner):
    """The passive-aggressive rule in a kernel's space. A new support vector replaces the oldest."""

    stored = ("classes", "standardiser", "squares", "steps", "sides", "tally")
    by_feature = ("vectors",)

    def __init__(self, name: str = "rbf") -> None:
        self.kind = NAMES.index(name)
        self.standardiser = RunningScaler()
        self.vectors = np.zeros((0, BUDGET))
        self.squares = np.zeros(BUDGET)
        self.steps = np.zeros(BUDGET)
        self.sides = np.zeros((BUDGET, 2), np.int32)
        self.tally = np.zeros(3)

    def step(self, batch: Examples) -> Floats:
        self.vectors = grown(self.vectors, min(len(batch.kinds), COLUMNS))
        support = Support(self.vectors, self.squares, self.steps, self.sides, self.tally)
        scores = np.zeros((batch.rows.size, self.classes))
        examples = LabelledRows.of(batch)
        work = KernelScratch(Vector.empty(examples.longest()), np.zeros(COLUMNS), np.empty(BUDGET))
        _learn(self.kind, support, self.standardiser.view(len(batch.kinds)), examples, work, scores)
        return scores

    def widen(self, classes: int) -> None:
        """Support vectors name their classes, so there is nothing to widen."""


@noalloc_kernel
def _learn(
    kind: int,
    support: Support,
    scale: ScalerArrays,
    examples: LabelledRows,
    work: KernelScratch,
    scores: Floats,
) -> None:
    vectors, squares, steps, sides, tally = support
    standard, x, products = work
    for i in range(len(scores)):
        standardise(scale, examples, i, standard)
        size = min(int(tally[STORED]), BUDGET)
        square = _fold(standard, x, np.bool_(True))
        _project(vectors, size, standard, products)
        unit = 1 / max(tally[ENERGY], 1.0)
        _similarities(kind, products[:size], square, squares, unit)
        _vote(support, products[:size], scores[i])
        label = np.int64(examples.labels[i])
        if label >= 0:
            square += _fold(standard, x, np.bool_(False))
            tally[SEEN] += 1
            tally[ENERGY] += (square - tally[ENERGY]) / tally[SEEN]
            rival = best_but(scores, i, label)
            loss = 1 - (scores[i, label] - scores[i, rival])
            if loss > TOLERANCE:
                s = int(tally[STORED]) % BUDGET
                tally[STORED] += 1
                squares[s], steps[s] = square, min(AGGRESSIVENESS, loss / 2)
                sides[s, 0], sides[s, 1] = label, rival
                for j in range(min(len(vectors), COLUMNS)):
                    vectors[j, s] = x[j]
        for k in range(standard.size[ALL]):
            x[max(standard.feature[k], ~standard.feature[k]) % COLUMNS] = 0.0


@subroutine
def _vote(support: Support, similarities: Floats, scores: Floats) -> None:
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
def _fold(standard: Vector, x: Floats, met: np.bool_) -> float:
    """Add to x the features that have been met, or the others. Returns the growth of its squared length."""
    square = 0.0
    for k in range(standard.size[ALL]):
        j, z = standard.feature[k], min(max(standard.value[k], -REACH), REACH)
        if (j >= 0) == met:
            column = max(j, ~j) % COLUMNS
            square += z * (z + 2 * x[column])
            x[column] += z
    return square


@subroutine
def _project(vectors: Floats, size: int, standard: Vector, products: Floats) -> None:
    """The row's product with each support vector."""
    for s in range(size):
        products[s] = 0.0
    for k in range(standard.size[ALL]):
        if standard.feature[k] >= 0:
            column, z = standard.feature[k] % COLUMNS, min(max(standard.value[k], -REACH), REACH)
            for s in range(size):
                products[s] += z * vectors[column, s]

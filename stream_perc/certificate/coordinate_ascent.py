"""Coordinate ascent on the dual of the support vector machine (Hildreth, 1957; Hsieh et al., 2008).

A step costs one example's non-zeros however large the support is, which suits text.
"""

import math

import numpy as np

from stream_perc.certificate.constraints import Combination, Constraints, add_terms, dot, norm, weakest
from stream_perc.core.arrays import Floats, Ints
from stream_perc.core.jit import noalloc_kernel
from stream_perc.learners.linear.perceptron import update

_SWEEPS = 4
"""Sweeps over the support for each scoring of all the examples, which costs more."""


def ascend(
    examples: Constraints, start: Combination, tolerance: float, work: int
) -> tuple[Combination, Floats, int]:
    """Move from `start` towards the hull's nearest point. Returns its terms, its direction and the work."""
    terms, weights = start, examples.zeros()
    add_terms(weights, examples.rows, examples.labels, terms, terms.size)
    target = norm(weights) ** 2 or float(examples.squares.max()) or 1.0
    spent = 0
    while spent < work or not terms.size:
        scores, rival = weakest(weights, examples.rows, examples.labels)
        if terms.size and scores.min() * terms.weight.sum() >= (1 - tolerance) * norm(weights) ** 2:
            break
        terms = ascent_round(examples, weights, terms, (scores, rival), target, math.inf)
        entries = terms.size * (8 + len(examples.rows.data) // len(scores))
        spent += examples.cost() + 2 * _SWEEPS * entries + 2 * weights.size + 50_000
    return terms.convex(), weights, spent


def ascent_round(
    examples: Constraints,
    weights: Floats,
    terms: Combination,
    lowest: tuple[Floats, Ints],
    target: float,
    cap: float,
) -> Combination:
    """Take in each z whose w·z is short of `target`, then sweep the terms a few times, changing `weights`.

    `lowest` is what `weakest` gives for these weights. No term's weight passes `cap`.
    """
    scores, rival = lowest
    short = scores < target
    short[terms.example[terms.rival == rival[terms.example]]] = False
    new = np.flatnonzero(short)
    weight = np.append(terms.weight, np.zeros(len(new)))
    terms = Combination(np.append(terms.example, new), np.append(terms.rival, rival[new]), weight)
    _sweep(examples, weights, terms, target, cap)
    return terms.take(np.flatnonzero(terms.weight))


@noalloc_kernel
def _sweep(examples: Constraints, weights: Floats, terms: Combination, target: float, cap: float) -> None:
    example, rival, weight = terms
    random = len(example) + 1
    for _ in range(_SWEEPS):
        for t in range(len(example)):
            # A fresh order for each sweep, by Fisher and Yates: a fixed one can converge very slowly.
            random = random * 48271 % 2147483647
            other = t + (random * (len(example) - t) >> 31)
            example[t], example[other] = example[other], example[t]
            rival[t], rival[other] = rival[other], rival[t]
            weight[t], weight[other] = weight[other], weight[t]
            i = example[t]
            shortfall = target - dot(weights, examples.rows, i, examples.labels[i], rival[t])
            # A z of almost no length would take a weight that overflows.
            moved = min(max(weight[t] + shortfall / max(examples.squares[i], 1e-100 * target), 0.0), cap)
            if moved != weight[t]:
                update(weights, examples.rows, i, examples.labels[i], rival[t], moved - weight[t])
                weight[t] = moved

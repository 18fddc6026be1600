"""The hull's nearest point, exactly, by an active-set method (Wolfe, 1976; Lawson and Hanson, 1974).

Give each z one more coordinate, ρ, and call these vectors the columns of A. The λ ≥ 0 that brings Aλ nearest
to b = (0, ρ) is, once it is made to sum to 1, that of the nearest point. The support is kept with the
triangular factor T of its columns, TᵀT = AᵀA, and with the residual e = Aλ − b. Each step corrects e itself
instead of summing it afresh, so the sign of e·z can be trusted even where γ/R is 1e-8.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_perc.certificate.constraints import Combination, Constraints, add_terms, dot_terms, weakest
from stream_perc.core.arrays import Flags, Floats
from stream_perc.core.jit import inline_subroutine, noalloc_kernel, subroutine
from stream_perc.learners.linear.perceptron import update

MAX_SUPPORT = 512
"""A step costs the square of the support's size."""

ORIGIN = 1e-13
"""A point this near the origin, as a share of Σ λ‖z‖, cannot be told from it."""

_ROUND = 40_000
"""The interpreter's share of a round, as work."""


class _ActiveSet(NamedTuple):
    terms: Combination
    step: Combination
    """The same vectors, with room for other weights."""
    factor: Floats
    residual: Floats
    """e. Its last row holds the added coordinate."""
    spare: Floats
    lift: float
    """ρ."""
    precise: bool
    """T grows by Gram and Schmidt's method, twice over, instead of Cholesky's, which is quicker and loses
    twice the digits. One factor must not mix the two: each multiplies the other's errors."""
    refused: Flags
    """A column was too near the span of the others."""


def descend(
    examples: Constraints, start: Combination, tolerance: float, work: int
) -> tuple[Combination, Floats, int]:
    """Move from `start` towards the nearest point p, until every p·z is within `tolerance` of ‖p‖².

    Returns the support, p's direction and the work done. It stops early at the origin, at the limit of
    precision, with a full support, or once `work` is spent.
    """
    spent = 0
    for precise in (False, True):
        support = _empty(examples, precise)
        size, done = _warm_start(examples, support, 0, start)
        spent += done
        if support.refused[0] and not precise:
            continue
        size, done, stalled = _rounds(examples, support, size, tolerance, work - spent)
        start, spent = support.terms.take(slice(size)).convex(), spent + done
        if not stalled:
            break
    return start, support.residual[:-1], spent


def _rounds(
    examples: Constraints, support: _ActiveSet, size: int, tolerance: float, work: int
) -> tuple[int, int, bool]:
    """Returns the support's size, the work done, and whether it stopped for want of precision."""
    lengths = np.sqrt(examples.squares + support.lift**2)
    before, spent = math.inf, 0
    while (spent < work or size == 0) and size < MAX_SUPPORT:
        level, terms = _square(support.residual), support.terms.take(slice(size))
        if math.sqrt(level) <= ORIGIN * (terms.weight * lengths[terms.example]).sum():
            break
        if level >= before or (support.refused[0] and not support.precise):
            return size, spent, True
        scores, rival = weakest(support.residual, examples.rows, examples.labels)
        spent += examples.cost() + _ROUND
        shortfall = (level * (1 - tolerance) - scores) / lengths
        short = np.flatnonzero(shortfall > 0)
        if not len(short):
            break
        # Scoring every example costs far more than a step, so the worst few supply many steps.
        if len(short) > (count := 32 + size // 2):
            short = short[shortfall[short] >= np.partition(shortfall[short], -count)[-count]][:count]
        candidates = Combination(short, rival[short], np.zeros(len(short)))
        size, done = _improve(examples, support, size, candidates, work - spent)
        before, spent = level, spent + done
    return size, spent, False


def _empty(examples: Constraints, precise: bool) -> _ActiveSet:
    residual = np.pad(examples.zeros(), ((0, 1), (0, 0)))
    room = min(MAX_SUPPORT, residual.size, len(examples.labels) * (examples.classes - 1)) + 1
    terms = Combination(np.zeros(room, np.int64), np.zeros(room, np.int32), np.zeros(room))
    lift = math.sqrt(examples.squares.min()) or 1.0
    arrays = np.zeros((room, room)), residual, np.zeros_like(residual)
    return _ActiveSet(
        terms, terms._replace(weight=np.zeros(room)), *arrays, lift, precise, np.zeros(1, np.bool_)
    )


@noalloc_kernel
def _warm_start(examples: Constraints, support: _ActiveSet, size: int, start: Combination) -> tuple[int, int]:
    spent = 0
    for t in range(len(start.example)):
        if _add_column(examples, support, size, start.example[t], start.rival[t]):
            support.terms.weight[size] = start.weight[t]
            size += 1
            spent += (1 + 3 * support.precise) * _cost(examples, support, size)
    _add(examples, support, size, support.terms, support.residual)
    support.residual[-1, 0] -= support.lift
    size, done = _least_squares(examples, support, size)
    return size, spent + done


@noalloc_kernel
def _improve(
    examples: Constraints, support: _ActiveSet, size: int, candidates: Combination, work: int
) -> tuple[int, int]:
    """Bring in the candidate that falls shortest, while any does. Each has one chance."""
    left, spent = len(candidates.example), 0
    while left > 0 and (spent < work or size == 0):
        dot_terms(support.residual, examples.rows, examples.labels, candidates, left)
        level, best, worst = _square(support.residual), -1, 0.0
        for t in range(left):
            length = math.sqrt(examples.squares[candidates.example[t]] + support.lift * support.lift)
            shortfall = (level - candidates.weight[t]) / length
            if shortfall > worst:
                best, worst = t, shortfall
        if best < 0 or level <= (ORIGIN * support.lift) ** 2:
            break
        spent += (1 + 3 * support.precise) * _cost(examples, support, size)
        spent += left * len(examples.rows.data) // len(examples.labels)
        if _add_column(examples, support, size, candidates.example[best], candidates.rival[best]):
            size, done = _least_squares(examples, support, size + 1)
            spent += done
        left -= 1
        candidates.example[best], candidates.rival[best] = candidates.example[left], candidates.rival[left]
    return size, spent


@subroutine
def _add_column(examples: Constraints, support: _ActiveSet, size: int, example: int, rival: int) -> bool:
    """Append a column of weight 0, unless there is no room or the others span it."""
    factor, step, spare = support.factor, support.step.weight, support.spare
    if size + 1 == len(factor):
        return False
    support.terms.example[size], support.terms.rival[size], support.terms.weight[size] = example, rival, 0.0
    for j in range(len(spare)):
        for c in range(spare.shape[1]):
            spare[j, c] = 0.0
    for t in range(size):
        factor[t, size] = 0.0
    update(spare, examples.rows, example, examples.labels[example], rival, 1.0)
    spare[-1, 0] = support.lift
    rest = whole = examples.squares[example] + support.lift * support.lift
    for _ in range(1 + support.precise):
        _project(examples, support, size, spare)
        for t in range(size):
            factor[t, size] += step[t]
            rest -= step[t] * step[t]
        if support.precise:
            _solve_back(factor, step, size)
            _add(examples, support, size, support.step, spare)
            rest = _square(spare)
    if rest > (1e-28 if support.precise else 1e-11) * whole:
        factor[size, size] = math.sqrt(rest)
        return True
    support.refused[0] = True
    return False


@subroutine
def _least_squares(examples: Constraints, support: _ActiveSet, size: int) -> tuple[int, int]:
    """Go to the support's least-squares point, dropping each column whose weight reaches 0 on the way."""
    weight, step = support.terms.weight, support.step.weight
    spent, refined = 0, False
    while True:
        spent += 2 * _cost(examples, support, size)
        _project(examples, support, size, support.residual)
        _solve_back(support.factor, step, size)
        share, blocking = 1.0, -1
        for t in range(size):
            if weight[t] + share * step[t] < 0:
                share, blocking = weight[t] / -step[t], t
        for t in range(size):
            step[t] *= share
            weight[t] = max(weight[t] + step[t], 0.0)
        _add(examples, support, size, support.step, support.residual)
        if blocking >= 0:
            _drop_column(support, size, blocking)
            size -= 1
        elif refined or _square(support.residual) > 1e-9 * support.lift * support.lift:
            return size, spent
        else:
            refined = True


@subroutine
def _project(examples: Constraints, support: _ActiveSet, size: int, vector: Floats) -> None:
    """step = T⁻ᵀAᵀ·vector."""
    factor, step = support.factor, support.step.weight
    dot_terms(vector, examples.rows, examples.labels, support.step, size)
    for t in range(size):
        step[t] += support.lift * vector[-1, 0]
    for t in range(size):
        step[t] = value = step[t] / factor[t, t]
        for k in range(np.uint64(t + 1), np.uint64(size)):
            step[k] -= value * factor[t, k]


@subroutine
def _solve_back(factor: Floats, step: Floats, size: int) -> None:
    """step = −T⁻¹·step."""
    for t in range(size - 1, -1, -1):
        step[t] = -(step[t] + _inner(factor[t, t + 1 : size], step[t + 1 : size])) / factor[t, t]


@inline_subroutine
def _inner(x: Floats, y: Floats) -> float:
    """Four sums at once, since each addition to one waits for the last."""
    a = b = c = d = 0.0
    for block in range(len(x) >> 2):
        k = 4 * block
        a, b, c, d = (
            a + x[k] * y[k],
            b + x[k + 1] * y[k + 1],
            c + x[k + 2] * y[k + 2],
            d + x[k + 3] * y[k + 3],
        )
    for k in range(len(x) & -4, len(x)):
        a += x[k] * y[k]
    return (a + b) + (c + d)


@subroutine
def _add(examples: Constraints, support: _ActiveSet, size: int, terms: Combination, vector: Floats) -> None:
    """vector += A·weights."""
    add_terms(vector, examples.rows, examples.labels, terms, size)
    for t in range(size):
        vector[-1, 0] += support.lift * terms.weight[t]


@subroutine
def _drop_column(support: _ActiveSet, size: int, gone: int) -> None:
    """Take a column out, and make the factor triangular again by Givens rotations."""
    terms, factor = support.terms, support.factor
    for t in range(size):
        row = factor[t, max(gone, t - 1) : size]
        for k in range(len(row) - 1):
            row[k] = row[k + 1]
    for t in range(gone, size - 1):
        terms.example[t], terms.rival[t] = terms.example[t + 1], terms.rival[t + 1]
        terms.weight[t] = terms.weight[t + 1]
        length = math.sqrt(factor[t, t] * factor[t, t] + factor[t + 1, t] * factor[t + 1, t])
        cos, sin = factor[t, t] / length, factor[t + 1, t] / length
        for j in range(np.uint64(t), np.uint64(size - 1)):
            upper, lower = factor[t, j], factor[t + 1, j]
            factor[t, j], factor[t + 1, j] = cos * upper + sin * lower, cos * lower - sin * upper


@noalloc_kernel
def _square(vector: Floats) -> float:
    total = 0.0
    for c in range(vector.shape[1]):
        total += _inner(vector[:, c], vector[:, c])
    return total


@subroutine
def _cost(examples: Constraints, support: _ActiveSet, size: int) -> int:
    """The work of one product with A and one triangular solve."""
    return size * (4 + len(examples.rows.data) // len(examples.labels) + size // 3) + support.spare.size

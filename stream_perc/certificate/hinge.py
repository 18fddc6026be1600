"""The mistake bound that needs no separator.

For a run that starts at w₀ and any u, let L = Σ max(0, 1 − u·z), a = L − u·w₀ and U = ‖u‖². After M updates
u·w ≥ M − a and ‖w‖² ≤ ‖w₀‖² + M·R², so by Cauchy and Schwarz

    M ≤ a + U·R²/2 + √(U·R²·a + U²·R⁴/4 + U·‖w₀‖²).
"""

import math
from typing import NamedTuple

import numpy as np

from stream_perc.certificate.constraints import Combination, Constraints, add_terms, norm, weakest
from stream_perc.certificate.coordinate_ascent import ascent_round
from stream_perc.core.arrays import Floats

_LENGTHS = 2 ** (np.arange(200) / 8)
"""The values of ‖u‖·R to try. The least is 1, so that the soft margin is never above the radius."""
_ROUNDS = 8
"""Any u gives a true bound, so stopping early costs only tightness."""
_WORK = 3_000_000
"""A window that would cost more than this, in entries over all rounds, gets fewer rounds."""


class Hinge(NamedTuple):
    bound: float
    margin: float
    """1/‖u‖."""
    loss: float
    """L."""


def tightest(examples: Constraints, start: Floats, updates: Combination) -> Hinge:
    """The lowest bound that a few rounds of search can find, for examples that are not all zero.

    `start` is w₀. It may have rows beyond the examples' features.
    """
    radius = math.sqrt(examples.squares.max())
    weights = start.copy()
    add_terms(weights, examples.rows, examples.labels, updates, updates.size)
    best = latest = _along(weights, weakest(weights, examples.rows, examples.labels)[0], start, radius)

    # With S² = ‖w₀‖² + M·R² the bound is L − u·w₀ + ‖u‖·S. It is least at the u that minimises
    # L − u·w₀ + λ‖u‖²/2 for λ = S/‖u‖: a support vector machine, with λu = w₀ + Σ α·z and 0 ≤ α ≤ 1.
    weights, terms = start.copy(), Combination.none()
    lowest = weakest(weights, examples.rows, examples.labels)
    for _ in range(min(_ROUNDS, 1 + _WORK // examples.cost())):
        target = math.hypot(norm(start), math.sqrt(best.bound) * radius) * latest.margin
        terms = ascent_round(examples, weights, terms, lowest, target, 1.0)
        lowest = weakest(weights, examples.rows, examples.labels)
        latest = _along(weights, lowest[0], start, radius)
        best = min(best, latest)
    return best


def _along(weights: Floats, scores: Floats, start: Floats, radius: float) -> Hinge:
    """The best u in the direction of these weights."""
    length, before = norm(weights), norm(start)
    if not length:
        return Hinge(float(len(scores)), radius, float(len(scores)))
    scores = np.sort(scores) / (length * radius)
    lengths = np.append(_LENGTHS, 1 / scores[0]) if 1e-12 < scores[0] < 1 else _LENGTHS
    short = np.searchsorted(scores, 1 / lengths)
    losses = short - lengths * np.append(0, np.cumsum(scores))[short]
    askew = before * norm(weights / length - start / before) ** 2 / 2 if before else 0.0
    best = lengths[_bound(np.abs(losses), lengths, before / radius, askew / radius).argmin(), None]
    loss = np.maximum(0, 1 - best * scores).sum(keepdims=True)
    bound = _bound(loss, best, before / radius, askew / radius)
    return Hinge(bound.item(), radius / best.item(), loss.item())


def _bound(loss: Floats, length: Floats, before: float, askew: float) -> Floats:
    """The bound where R = 1, for ‖u‖ = length, ‖w₀‖ = before and u·w₀ = length·(before − askew).

    It is arranged so that no two large terms cancel.
    """
    excess = loss + length * askew
    half = length * (length / 2 - before)
    rest = length**2 * excess
    wide = np.sqrt(half**2 + rest) + np.abs(half)
    return np.asarray(excess + np.divide(rest, wide, out=wide.copy(), where=half < 0))

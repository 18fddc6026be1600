"""The point of the examples' convex hull that is nearest the origin. Its distance is the margin."""

from typing import NamedTuple

import numpy as np

from stream_perc.certificate.constraints import Combination, Constraints, add_terms, norm, weakest
from stream_perc.certificate.coordinate_ascent import ascend
from stream_perc.certificate.wolfe import MAX_SUPPORT, ORIGIN, descend
from stream_perc.core.arrays import Floats


class Effort(NamedTuple):
    """How hard to try."""

    tolerance: float
    """The relative error in the margin at which to stop."""
    work: int
    """In multiplications or their like, a nanosecond or less each."""
    passes: int
    """The limit on coordinate ascent, in passes over the examples: it need not end by itself."""


class Nearest(NamedTuple):
    """A point of the hull, whether or not the search for the nearest was finished."""

    support: Combination
    distance: float
    """Never below the examples' margin, rounding included."""
    direction: Floats
    """A unit vector, or zero."""
    separates: bool
    """Every z is on the positive side of `direction`."""
    exact: bool
    """`distance` is the margin, to the tolerance asked for."""
    at_origin: bool
    work: int


def nearest(examples: Constraints, start: Combination, effort: Effort) -> Nearest:
    """Search from `start`, a point of the hull or none."""
    support, spent = start, 0
    if len(examples.features) <= MAX_SUPPORT and support.size < MAX_SUPPORT:
        support, direction, spent = descend(examples, support, effort.tolerance, effort.work)
        if support.size < MAX_SUPPORT:
            return measured(examples, support, direction, effort.tolerance, spent)
    work = min(effort.work - spent, effort.passes * examples.cost())
    support, direction, done = ascend(examples, support, effort.tolerance, work)
    found = measured(examples, support, direction, effort.tolerance, spent + done)
    if found.exact or found.work >= effort.work or support.size >= MAX_SUPPORT:
        return found
    support, direction, done = descend(examples, support, effort.tolerance, effort.work - found.work)
    return measured(examples, support, direction, effort.tolerance, found.work + done)


def measured(
    examples: Constraints, support: Combination, direction: Floats, tolerance: float, work: int
) -> Nearest:
    """What a solver's answer proves, worked out from the examples and owing nothing to the solver's sums."""
    point = examples.zeros()
    add_terms(point, examples.rows, examples.labels, support, support.size)
    size = float((support.weight * np.sqrt(examples.squares[support.example])).sum())
    distance = norm(point) + 4 * float(np.finfo(float).eps) * size
    direction = direction / (norm(direction) or 1.0)
    lowest = float(weakest(direction, examples.rows, examples.labels)[0].min())
    exact = lowest >= (1 - 2 * tolerance) * distance
    at_origin = distance <= 10 * ORIGIN * size
    return Nearest(support, distance, direction, lowest > 0, exact, at_origin, work + 2 * examples.cost())

"""One solve on a set of examples: their margin, or a witness that they have none. It changes nothing."""

from typing import NamedTuple

import numpy as np

from stream_perc.certificate.case_buffer import Cases
from stream_perc.certificate.constraints import Combination, Constraints
from stream_perc.certificate.hull import Effort, Nearest, nearest
from stream_perc.certificate.witness import Search, candidate_sets, first_found
from stream_perc.core.arrays import Bytes, Ints


class Finding(NamedTuple):
    search: Search
    """The search for a witness, which may have found none."""
    work: int
    separable: bool = False
    """With no witness either, the question is open."""
    point: Nearest | None = None
    features: Ints = np.zeros(0, np.int32)
    """Those that the point's direction is stated on."""


def check_margin(
    cases: Cases, classes: int, kinds: Bytes, effort: Effort, start: Combination, witness_likely: bool
) -> Finding:
    """Solve from `start`. Where a witness is likely, a search of a few examples can spare the solve."""
    early = first_found(
        cases, candidate_sets(cases, classes) if witness_likely else [], kinds, effort.work // 2
    )
    if early.witness:
        return Finding(early, early.work)

    examples = Constraints.of(cases.scaled, cases.labels, classes)
    point = nearest(examples, start, effort)
    work = early.work + point.work + 3 * len(cases.scaled.data)
    if point.separates:
        return Finding(early, work, True, point, examples.features)

    support = [np.unique(point.support.example)] if point.at_origin else []
    likely = [] if witness_likely else candidate_sets(cases, classes)
    everything = [np.arange(cases.size)] if point.work < effort.work else []
    late = first_found(cases, [*support, *likely, *everything], kinds, effort.work // 2)
    separable = late.separable and bool(everything)
    return Finding(late, work + late.work, separable, point, examples.features)

"""One look at a set of examples: their margin, or a witness that they have none. It changes nothing."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from stream_perc.certificate.case_buffer import Cases
from stream_perc.certificate.constraints import Combination, Constraints
from stream_perc.certificate.hull import Effort, Nearest, nearest
from stream_perc.certificate.witness import Search, first_found, suspects
from stream_perc.core.arrays import Bytes, Ints, Longs


class Finding(NamedTuple):
    witness: list[dict[str, Any]]
    work: int
    oldest: int = 0
    """The position in the stream of the witness's first record."""
    separable: bool = False
    """With no witness either, the question is open."""
    point: Nearest | None = None
    features: Ints = np.zeros(0, np.int32)
    """Those that the point's direction is stated on."""


class MarginCheck(NamedTuple):
    cases: Cases
    classes: int
    kinds: Bytes
    effort: Effort

    def hold(self, start: Combination, suspicious: bool) -> Finding:
        """Solve from `start`. Where a witness is likely, a look at the suspects can spare the solve."""
        cases = self.cases
        early = self._search(suspects(cases, self.classes) if suspicious else [])
        if early.witness:
            return Finding(early.witness, early.work, early.oldest)

        examples = Constraints.of(cases.scaled, cases.labels, self.classes)
        point = nearest(examples, start, self.effort)
        work = early.work + point.work + 3 * len(cases.scaled.data)
        if point.separates:
            return Finding([], work, 0, True, point, examples.features)

        support = [np.unique(point.support.example)] if point.at_origin else []
        likely = [] if suspicious else suspects(cases, self.classes)
        everything = [np.arange(len(cases.labels))] if point.work < self.effort.work else []
        late = self._search([*support, *likely, *everything])
        separable = late.separable and bool(everything)
        return Finding(late.witness, work + late.work, late.oldest, separable, point, examples.features)

    def _search(self, sets: Iterable[Longs]) -> Search:
        return first_found(self.cases, sets, self.kinds, self.effort.work // 2)

"""Follows the margin of a stream, or finds that it has none, in bounded memory and time."""

import math
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from stream_perc.certificate.case_buffer import Cases
from stream_perc.certificate.constraints import Combination, blocks, squares_of, weakest, widened
from stream_perc.certificate.deferred_witness import DeferredWitness, plentiful
from stream_perc.certificate.hull import Effort
from stream_perc.certificate.margin_check import Finding, MarginCheck
from stream_perc.certificate.work_budget import WorkBudget
from stream_perc.certificate.working_set import WorkingSet
from stream_perc.core.arrays import Bytes, Floats, Ints, grown
from stream_perc.core.state import State

IN_STREAM = Effort(tolerance=0.02, work=400_000_000, passes=30)
AT_END = Effort(tolerance=1e-7, work=1_500_000_000, passes=3000)
EARLY_REPORT = Effort(tolerance=1e-7, work=100_000_000, passes=500)
LATE_REPORT = Effort(tolerance=1e-7, work=10_000_000, passes=50)
EARLY = 50_000
"""For this many examples the margin moves quickly, and a report may work harder to catch up with it."""
PATIENCE = 4
"""The windows to let pass after a witness before looking for the next."""
TRUSTED = 32
"""Where updates are plentiful, this many witnesses in a row are left for reports to find."""


@dataclass
class Standing:
    """What the solves have shown."""

    margin: float | None = None
    """The least distance from the origin of any hull point met."""
    separable: bool = False
    """The latest solve separated the examples kept."""
    crowded: bool = False
    """The latest eviction took part of the support."""
    witness: list[dict[str, Any]] = field(default_factory=list)
    witnessed_at: int = 0
    """The count of examples when the witness was found."""


class MarginTracker:
    """Solves when its working set is full, and at the end of a window in which its separator failed."""

    def __init__(self, window: int) -> None:
        self._window = window
        self.kept = WorkingSet()
        self._standing, self._allowance = Standing(), WorkBudget()
        self._classes, self._several = 2, False
        self._doubt = True
        """Some example is not known to be on the right side of a common hyperplane."""
        self._rest_until, self._reserve = 0, DeferredWitness()
        self._support, self._distance = Combination.none(), 0.0
        self._direction = np.zeros((0, 1))
        self._fresh: dict[Effort, Finding] = {}
        """What reports have found of the working set as it is."""

    def meet(self, classes: int, several: bool) -> None:
        """A class has come for the first time. `several` is false while it is the only one."""
        stretch = math.sqrt(blocks(classes) / blocks(self._classes))
        self._direction = widened(self._direction, classes) / stretch
        self._distance *= stretch
        if self._standing.margin is not None:
            self._standing.margin *= stretch
        self._classes, self._several, self._doubt, self.kept.reach = classes, several, True, math.inf
        self._fresh.clear()

    def observe(self, cases: Cases, squares: Floats, kinds: Bytes) -> None:
        """Take examples of classes met, with their ‖z‖²."""
        while True:
            resting = self._allowance.count < self._rest_until
            taken = self._rest(cases) if resting else self._take(cases, squares, kinds)
            self._allowance.earn(cases.scaled.indptr[: taken + 1], self._classes)
            if self._due():
                self._adopt(self._inquire(kinds, IN_STREAM))
            if self.kept.full:
                self._evict(kinds)
            if taken == len(squares):
                return
            cases, squares = cases.take(slice(taken, None)), squares[taken:]

    def standing(self, ended: bool, kinds: Bytes, recent: int) -> Standing:
        """Brought up to date by a solve that changes nothing. A witness up to `recent` old needs none."""
        known, count = self._standing, self._allowance.count
        if self._reserve.filled_at and (witness := self._reserve.witness(kinds)):
            known = replace(known, witness=witness, witnessed_at=self._reserve.filled_at)
        if known.witness and (not self._doubt or count - known.witnessed_at <= recent):
            return known
        if not self.kept.shelf.size or (not ended and (known.crowded or self._allowance.left() <= 0)):
            return replace(known, separable=known.separable and not self._doubt)
        effort = EARLY_REPORT if count <= EARLY else LATE_REPORT
        if ended:
            effort = IN_STREAM if known.crowded else AT_END
        if effort not in self._fresh:
            self._fresh[effort] = self._inquire(kinds, effort)
        found = self._after(known, self._fresh[effort])
        # A solve that was cut short takes nothing back: the next in the stream will settle it.
        return replace(found, separable=found.separable or (known.separable and not (ended and self._doubt)))

    def state(self) -> State:
        features = np.flatnonzero(self._direction.any(axis=1))
        return {
            "kept": self.kept.state(),
            "standing": asdict(self._standing),
            "allowance": asdict(self._allowance),
            "reserve": self._reserve.state(),
            "support": list(self._support),
            "direction": [features, self._direction[features]],
            "scalars": [self._classes, self._several, self._doubt, self._distance, self._rest_until],
        }

    def restore(self, state: State) -> None:
        self.kept.restore(state["kept"])
        self._standing, self._allowance = Standing(**state["standing"]), WorkBudget(**state["allowance"])
        self._support = Combination(*state["support"])
        self._classes, self._several, self._doubt, self._distance, self._rest_until = state["scalars"]
        self._point_along(*state["direction"])
        if "reserve" in state:
            self._reserve.restore(state["reserve"])

    def _rest(self, cases: Cases) -> int:
        """Let examples pass, and return how many. A long rest sets aside one window's updates in PATIENCE."""
        count, cycle = self._allowance.count, PATIENCE * self._window
        left = cycle - (count - self._standing.witnessed_at) % cycle
        taken = min(len(cases.labels), left, self._rest_until - count)
        if taken > left - self._window:
            self._reserve.collect(cases.take(slice(max(left - self._window, 0), taken)))
        if taken == left and not (self._classes == 2 and self._reserve.close(count + taken)):
            self._rest_until = count + taken
        return taken

    def _take(self, cases: Cases, squares: Floats, kinds: Bytes) -> int:
        """Offer examples to the working set until a solve may be due, and return how many."""
        count, held = self._allowance.count, self.kept.shelf.size
        # Scores past a solve are wasted, and solves grow rarer with the count.
        squares = squares[: self._next_solve(count + 1 + (0 if self._doubt else count // 32)) - count]
        scores, slack = self._slack(cases, squares, kinds)
        first = int((scores <= 0).argmax())
        if scores[first] <= 0:
            slack = slack[: self._next_solve(count + first + 1) - count]
        taken = self.kept.admit(cases, slack)
        self._doubt |= bool(scores[first] <= 0 and first < taken)
        if self.kept.shelf.size > held:
            self._fresh.clear()
        return taken

    def _slack(self, cases: Cases, squares: Floats, kinds: Bytes) -> tuple[Floats, Floats]:
        """The first examples' margins along p, and by how much those pass ‖p‖, as a share of ‖z‖."""
        if not self._support.size:
            return np.zeros(len(squares)), np.zeros(len(squares))
        self._direction = grown(self._direction, 2 * len(kinds) + 1)
        scores = weakest(self._direction, cases.scaled, cases.labels[: len(squares)])[0]
        return scores, (scores - self._distance) / np.sqrt(squares + 1e-300)

    def _next_solve(self, count: int) -> int:
        """The first end of a window from this count on that is not too soon after a witness."""
        if self._standing.witness:
            count = max(count, self._standing.witnessed_at + PATIENCE * self._window)
        return count + -count % self._window

    def _due(self) -> bool:
        """Half the allowance is held back for evictions, where a stale direction loses examples for good."""
        if self.kept.full:
            return self._allowance.left() > 0
        count = self._allowance.count
        wanted = self._doubt and self.kept.shelf.size > 0 and not self._standing.crowded
        return wanted and self._next_solve(count) == count and self._allowance.left() > 1 / 2

    def _inquire(self, kinds: Bytes, effort: Effort) -> Finding:
        suspicious = bool(self._standing.witness or self._classes > 2) and not self._support.size
        return MarginCheck(self.kept.shelf.cases, self._classes, kinds, effort).hold(
            self._support, suspicious
        )

    def _after(self, known: Standing, finding: Finding) -> Standing:
        if finding.witness or not finding.point:
            return Standing(witness=finding.witness, witnessed_at=self._allowance.count)
        margin = min(finding.point.distance, math.inf if known.margin is None else known.margin)
        return replace(known, margin=margin, separable=finding.separable)

    def _adopt(self, finding: Finding) -> None:
        if finding.witness:
            self._rest_until, self._reserve = (
                self._allowance.count + self._respite(finding),
                DeferredWitness(),
            )
        self._standing = self._after(self._standing, finding)
        self._doubt, point = not finding.separable, finding.point
        self._allowance.spend(finding.work)
        self._fresh.clear()
        if not point or finding.witness or (point.at_origin and not finding.separable):
            self.kept.clear()
            self._support = Combination.none()
            return
        self._support, self._distance = point.support, point.distance
        self._point_along(finding.features, point.direction)
        if self._several:
            self.kept.reach = max(self.kept.reach, 0.0)

    def _respite(self, finding: Finding) -> int:
        """How many examples need not be collected after this witness."""
        if not self._standing.witness:
            return 0
        if self._classes == 2 and plentiful(self.kept.shelf.cases, self._window):
            return ((1 + TRUSTED) * PATIENCE - 1) * self._window
        one_was_enough = self._allowance.count - finding.oldest <= self._window
        return (PATIENCE - 1) * self._window if one_was_enough else 0

    def _point_along(self, features: Ints, direction: Floats) -> None:
        self._direction = np.zeros((features.max(initial=0) + 1, direction.shape[1]))
        self._direction[features] = direction

    def _evict(self, kinds: Bytes) -> None:
        cases = self.kept.shelf.cases
        slack = self._slack(cases, blocks(self._classes) * squares_of(cases.scaled), kinds)[1]
        self._support, self._standing.crowded = self.kept.evict(slack, self._support, not self._several)
        self._allowance.spend(5 * len(cases.scaled.data))
        self._fresh.clear()

"""Follows the margin of a stream, or finds that it has none, in bounded memory and time."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from stream_perc.certificate.case_buffer import Cases
from stream_perc.certificate.constraints import (
    Combination,
    StoredSparseWeights,
    blocks,
    columns,
    scattered,
    squares_of,
    weakest,
    widened,
)
from stream_perc.certificate.deferred_witness import DeferredWitness, has_enough_updates
from stream_perc.certificate.hull import Effort
from stream_perc.certificate.margin_check import Finding, check_margin
from stream_perc.certificate.witness import Search
from stream_perc.certificate.work_budget import WorkBudget
from stream_perc.certificate.working_set import WorkingSet
from stream_perc.core.arrays import Bytes, Flags, Floats, grown
from stream_perc.core.state import Array, Group, Part, Size, Stateful, Value, require
from stream_perc.learners.forgetting import clear_rows

IN_STREAM = Effort(tolerance=0.02, work=400_000_000, passes=30)
"""A solve in the stream only has to choose the examples to keep. A report's gives the margin shown."""
AT_END = Effort(tolerance=1e-7, work=1_500_000_000, passes=3000)
EARLY_REPORT = Effort(tolerance=1e-7, work=100_000_000, passes=500)
LATE_REPORT = Effort(tolerance=1e-7, work=10_000_000, passes=50)
EARLY = 50_000
"""For this many examples the margin moves quickly, and a report may work harder to catch up with it."""
PATIENCE = 4
"""The windows to let pass after a witness before looking for the next."""
DEFERRED = 32
"""Where updates are many, this many witnesses in a row are left for reports to find."""


@dataclass
class MarginStatus:
    """What the solves have shown."""

    margin: float | None = None
    """The least distance from the origin of any hull point met."""
    separable: bool = False
    """The latest solve separated the examples kept."""
    support_evicted: bool = False
    """The latest eviction took part of the support."""
    witness: list[dict[str, Any]] = field(default_factory=list)
    witnessed_at: int = 0
    """The count of examples when the witness was found."""
    newest: int = 0
    """The position of its last record, which may be far earlier."""
    width: int = 0
    """How many features its records have among them."""

    def with_witness(self, found: Search, count: int) -> "MarginStatus":
        return replace(
            self, witness=found.witness, witnessed_at=count, newest=found.newest, width=found.width
        )


_STORED_SUPPORT = {
    "example": Array(np.int64, "terms", within=(0, None)),
    "rival": Array(np.int32, "terms", within=(0, "certified classes")),
    "weight": Array(float, "terms"),
}


class MarginTracker(Stateful):
    """Solves when its working set is full, and at the end of a window in which its separator failed.

    p is the nearest point of the hull that it has found: it keeps p's support, direction and distance.
    """

    schema = {
        "classes": Size("certified classes"),
        "several_classes": Value(bool, at="_several_classes"),
        "working_set": Part(),
        "status": Value(MarginStatus, at="_status"),
        "budget": Value(WorkBudget, at="_budget"),
        "unverified": Value(bool, at="_unverified"),
        "skip_until": Value(int, at="_skip_until"),
        "deferred": Part(at="_deferred"),
        "support": Group(Combination, _STORED_SUPPORT, at="_support"),
        "direction": StoredSparseWeights(at="_direction"),
        "distance": Value(float, at="_distance"),
    }

    def __init__(self, window: int) -> None:
        self._window = window
        self.working_set = WorkingSet()
        self._status, self._budget = MarginStatus(), WorkBudget()
        self.classes, self._several_classes = 2, False
        self._unverified = True
        """Some example is not known to be on the right side of a common hyperplane."""
        self._skip_until, self._deferred = 0, DeferredWitness()
        self._support, self._distance = Combination.none(), 0.0
        self._direction = np.zeros((0, 1))
        self._solved: dict[Effort, Finding] = {}
        """The solves made for reports, until the working set changes."""

    def add_classes(self, classes: int, several: bool) -> None:
        """A class has come for the first time. `several` is false while it is the only one."""
        stretch = math.sqrt(blocks(classes) / blocks(self.classes))
        self._direction = widened(self._direction, classes) / stretch
        self._distance *= stretch
        if self._status.margin is not None:
            self._status.margin *= stretch
        self.classes, self._several_classes = classes, several
        self._unverified, self.working_set.max_slack = True, math.inf
        self._solved.clear()

    def observe(self, cases: Cases, squares: Floats, kinds: Bytes) -> None:
        """Take examples of classes met, with their ‖z‖²."""
        while True:
            skipping = self._budget.count < self._skip_until
            taken = self._skip(cases) if skipping else self._collect(cases, squares, kinds)
            self._budget.earn(cases.scaled.indptr[: taken + 1], self.classes)
            if self._solve_is_due():
                self._apply(self._solve(kinds, IN_STREAM))
            if self.working_set.full:
                self._evict(kinds)
            if taken == len(squares):
                return
            cases, squares = cases.take(slice(taken, None)), squares[taken:]

    def forget_features(self, scaled: Flags) -> None:
        """Drop the examples that have these features. The margin and the witness found so far stay true."""
        self._deferred.forget_features(scaled)
        clear_rows(self._direction, np.flatnonzero(scaled))
        self._support, lost = self.working_set.forget_features(scaled, self._support)
        self._unverified |= lost
        self._solved.clear()

    def status(self, ended: bool, kinds: Bytes, recent: int) -> MarginStatus:
        """Brought up to date by a solve that changes nothing. A witness up to `recent` old needs none."""
        known, count = self._status, self._budget.count
        if self._deferred.filled_at and (late := self._deferred.search(kinds)).witness:
            known = known.with_witness(late, self._deferred.filled_at)
        if known.witness and (not self._unverified or count - 1 - known.newest <= recent):
            return known
        empty = not self.working_set.buffer.size
        if empty or (not ended and (known.support_evicted or self._budget.left() <= 0)):
            return replace(known, separable=known.separable and not self._unverified)
        effort = EARLY_REPORT if count <= EARLY else LATE_REPORT
        if ended:
            effort = IN_STREAM if known.support_evicted else AT_END
        if effort not in self._solved:
            self._solved[effort] = self._solve(kinds, effort)
        found = self._updated(known, self._solved[effort])
        # A solve that was cut short takes nothing back: the next in the stream will settle it.
        still_separable = known.separable and not (ended and self._unverified)
        return replace(found, separable=found.separable or still_separable)

    def rebuild(self) -> None:
        cases = self.working_set.buffer.held
        require(self._support.example.max(initial=-1) < cases.size, "support: is not in the working set")
        require(self._direction.shape[1] == columns(self.classes), "direction: does not fit the classes")
        self._direction = grown(self._direction, cases.scaled.indices.max(initial=0) + 1)

    def _skip(self, cases: Cases) -> int:
        """Skip examples, and return how many. Of every PATIENCE windows, the last's updates are deferred."""
        count, cycle = self._budget.count, PATIENCE * self._window
        left = cycle - (count - self._status.witnessed_at) % cycle
        taken = min(cases.size, left, self._skip_until - count)
        if taken > left - self._window:
            self._deferred.collect(cases.take(slice(max(left - self._window, 0), taken)))
        if taken == left and not (self.classes == 2 and self._deferred.close(count + taken)):
            self._skip_until = count + taken
        return taken

    def _collect(self, cases: Cases, squares: Floats, kinds: Bytes) -> int:
        """Offer examples to the working set until a solve may be due, and return how many."""
        count, held = self._budget.count, self.working_set.buffer.size
        # Scores past a solve are wasted, and solves grow rarer with the count.
        squares = squares[: self._next_solve(count + 1 + (0 if self._unverified else count // 32)) - count]
        scores, slack = self._slack(cases, squares, kinds)
        first = int((scores <= 0).argmax())
        if scores[first] <= 0:
            slack = slack[: self._next_solve(count + first + 1) - count]
        taken = self.working_set.admit(cases, slack)
        self._unverified |= bool(scores[first] <= 0 and first < taken)
        if self.working_set.buffer.size > held:
            self._solved.clear()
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
        if self._status.witness:
            count = max(count, self._status.witnessed_at + PATIENCE * self._window)
        return count + -count % self._window

    def _solve_is_due(self) -> bool:
        """Half the budget is held back for evictions, where a stale direction loses examples for good."""
        if self.working_set.full:
            return self._budget.left() > 0
        count = self._budget.count
        wanted = self._unverified and self.working_set.buffer.size > 0 and not self._status.support_evicted
        return wanted and self._next_solve(count) == count and self._budget.left() > 1 / 2

    def _solve(self, kinds: Bytes, effort: Effort) -> Finding:
        witness_likely = bool(self._status.witness or self.classes > 2) and not self._support.size
        cases = self.working_set.buffer.held
        return check_margin(cases, self.classes, kinds, effort, self._support, witness_likely)

    def _updated(self, known: MarginStatus, finding: Finding) -> MarginStatus:
        if finding.search.witness or not finding.point:
            return MarginStatus().with_witness(finding.search, self._budget.count)
        margin = min(finding.point.distance, math.inf if known.margin is None else known.margin)
        return replace(known, margin=margin, separable=finding.separable)

    def _apply(self, finding: Finding) -> None:
        if finding.search.witness:
            self._skip_until = self._budget.count + self._skip_length(finding)
            self._deferred = DeferredWitness()
        self._status = self._updated(self._status, finding)
        self._unverified, point = not finding.separable, finding.point
        self._budget.spend(finding.work)
        self._solved.clear()
        if not point or finding.search.witness or (point.at_origin and not finding.separable):
            self.working_set.clear()
            self._support = Combination.none()
            return
        self._support, self._distance = point.support, point.distance
        self._direction = scattered(finding.features, point.direction)
        if self._several_classes:
            self.working_set.max_slack = max(self.working_set.max_slack, 0.0)

    def _skip_length(self, finding: Finding) -> int:
        """How many examples to skip after this witness."""
        if not self._status.witness:
            return 0
        if self.classes == 2 and has_enough_updates(self.working_set.buffer.held, self._window):
            return ((1 + DEFERRED) * PATIENCE - 1) * self._window
        one_was_enough = self._budget.count - finding.search.oldest <= self._window
        return (PATIENCE - 1) * self._window if one_was_enough else 0

    def _evict(self, kinds: Bytes) -> None:
        cases = self.working_set.buffer.held
        slack = self._slack(cases, blocks(self.classes) * squares_of(cases.scaled), kinds)[1]
        self._support, evicted = self.working_set.evict(slack, self._support, not self._several_classes)
        self._status.support_evicted = evicted
        self._budget.spend(5 * len(cases.scaled.data))
        self._solved.clear()

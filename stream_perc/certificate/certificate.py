"""What can be proved of one perceptron, from its first example on."""

import math
from typing import NamedTuple

import numpy as np

from stream_perc.certificate.case_buffer import Cases
from stream_perc.certificate.constraints import blocks
from stream_perc.certificate.hinge_windows import HingeWindows
from stream_perc.certificate.margin_tracker import MarginTracker, Standing
from stream_perc.certificate.update_counts import UpdateCounts
from stream_perc.core.arrays import Bytes, Floats
from stream_perc.core.state import State
from stream_perc.learners.linear.trace import UpdateTrace

RECENT = 5
"""A witness is recent for this many windows."""


class Figures(NamedTuple):
    """updates ≤ bound, over the last `examples` examples."""

    kind: str
    examples: int
    updates: int
    radius: float | None = None
    margin: float | None = None
    bound: float | None = None
    hinge_loss: float | None = None

    @property
    def ratio(self) -> float | None:
        if not self.updates:
            return 0.0
        return self.updates / self.bound if self.bound else None


class Certificate:
    """Its state depends on the sequence of examples, and not on how they are cut or when it is read."""

    def __init__(self, window: int) -> None:
        self._window = window
        self.tally, self.tracker, self._windows = UpdateCounts(), MarginTracker(window), HingeWindows(window)

    @property
    def classes(self) -> int:
        """The number of classes that the figures are stated for."""
        return max(len(self.tally.by_class), 2)

    @property
    def several(self) -> bool:
        """More than one class has come."""
        return bool(np.count_nonzero(self.tally.by_class) > 1)

    def observe(self, evidence: UpdateTrace) -> None:
        raw, scaled, shrink, squares, rival = evidence
        positions = np.arange(self.tally.count, self.tally.count + len(rival))
        rest = Cases(scaled, raw.rows, raw.origins, raw.labels, rival, shrink, positions)
        while (count := self._familiar(rest, raw.classes)) < len(rest.labels):
            self._observe(rest.take(slice(count)), squares[:count], raw.kinds)
            rest, squares = rest.take(slice(count, None)), squares[count:]
        self._observe(rest, squares, raw.kinds)

    def read(self, ended: bool, kinds: Bytes) -> tuple[Figures, Standing]:
        standing = self.tracker.standing(ended, kinds, RECENT * self._window)
        return self._hinge() if standing.witness else self._novikoff(standing.margin), standing

    def state(self) -> State:
        return {
            "tally": self.tally.state(),
            "tracker": self.tracker.state(),
            "windows": self._windows.state(),
        }

    def restore(self, state: State) -> None:
        self.tally.restore(state["tally"])
        self.tracker.restore(state["tracker"])
        self._windows.restore(state["windows"])

    def _observe(self, cases: Cases, squares: Floats, kinds: Bytes) -> None:
        self.tally.observe(cases.labels, cases.rival, float(squares.max()))
        self.tracker.observe(cases, squares if self.classes == 2 else blocks(self.classes) * squares, kinds)
        self._windows.observe(cases, self.classes, 2 * len(kinds) + 1)

    def _familiar(self, cases: Cases, classes: int) -> int:
        """Meet what is new in the first of these examples, and say how many come before the next that is."""
        labels, rival, seen = cases.labels, cases.rival, self.tally.by_class
        if classes <= len(seen) and self.several:
            return len(labels)
        highest = np.maximum(np.maximum(labels, rival), 1)
        second = not self.several and self.tally.count > 0 and labels[0] != seen.argmax()
        several = self.several or bool(second)
        if highest[0] >= len(seen) or second:
            self.tally.meet(max(int(highest[0]) + 1, len(seen)))
            self.tracker.meet(self.classes, several)
        new = (highest >= self.classes) | ((labels != labels[0]) & (not several))
        return int(new.argmax()) or len(labels)

    def _novikoff(self, nearest: float | None) -> Figures:
        count, updates = self.tally.count, self.tally.updates
        if not updates:
            return Figures("novikoff", count, 0)
        # w/M, the mean of the updates, is a point of the hull too, and ‖w‖² ≤ M·R² makes M ≤ (R/margin)².
        margin = min(self._windows.length_of_weights() / updates, math.inf if nearest is None else nearest)
        radius = math.sqrt(blocks(self.classes) * self.tally.square)
        bound = (radius / margin) ** 2 if margin > 1e-150 * radius else None
        return Figures("novikoff", count, updates, radius, margin, bound)

    def _hinge(self) -> Figures:
        examples, updates, radius, hinge = self._windows.summary()
        if hinge is None:
            return Figures("hinge", examples, updates, radius, None, float(examples), float(examples))
        return Figures("hinge", examples, updates, radius, hinge.margin, hinge.bound, hinge.loss)

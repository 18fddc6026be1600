"""What can be proved of one perceptron, from its first example on."""

import math

import numpy as np

from stream_perc.certificate.case_buffer import Cases
from stream_perc.certificate.constraints import blocks
from stream_perc.certificate.hinge_windows import BoundFigures, HingeWindows
from stream_perc.certificate.margin_tracker import MarginStatus, MarginTracker
from stream_perc.certificate.update_counts import UpdateCounts
from stream_perc.core.arrays import Bytes, Flags, Floats
from stream_perc.core.state import Part, Stateful, require
from stream_perc.learners.linear.trace import UpdateTrace


class Certificate(Stateful):
    """Its state depends on the sequence of examples, and not on how they are cut or when it is read."""

    schema = {"counts": Part(), "tracker": Part(), "hinge": Part(at="_hinge")}

    def __init__(self, window: int) -> None:
        self.counts, self.tracker = UpdateCounts(window), MarginTracker(window)
        self._hinge = HingeWindows(window)

    @property
    def classes(self) -> int:
        """The number of classes that the figures are stated for."""
        return max(len(self.counts.by_class), 2)

    @property
    def several_classes(self) -> bool:
        """More than one class has come."""
        return bool(np.count_nonzero(self.counts.by_class) > 1)

    def observe(self, trace: UpdateTrace) -> None:
        raw, scaled, shrink, squares, rival = trace
        positions = np.arange(self.counts.count, self.counts.count + len(rival))
        rest = Cases(scaled, raw.rows, raw.origins, raw.labels, rival, shrink, positions)
        while (count := self._until_new_class(rest, raw.classes)) < rest.size:
            self._observe(rest.take(slice(count)), squares[:count], raw.kinds)
            rest, squares = rest.take(slice(count, None)), squares[count:]
        self._observe(rest, squares, raw.kinds)

    def forget_features(self, scaled: Flags) -> None:
        """From now on, each of these scaled features stands for a dimension that no example has had."""
        self.tracker.forget_features(scaled)
        self._hinge.forget_features(scaled)

    def read(self, ended: bool, kinds: Bytes, recent: int) -> tuple[BoundFigures, MarginStatus]:
        """No other witness is looked for while one has a record among the `recent` latest examples."""
        status = self.tracker.status(ended, kinds, recent)
        return self._hinge.figures() if status.witness else self._novikoff(status.margin), status

    def rebuild(self) -> None:
        require(self.tracker.classes == self._hinge.classes == self.classes, "its parts differ in classes")

    def _observe(self, cases: Cases, squares: Floats, kinds: Bytes) -> None:
        self.counts.observe(cases.labels, cases.rival, float(squares.max()))
        self.tracker.observe(cases, squares if self.classes == 2 else blocks(self.classes) * squares, kinds)
        self._hinge.observe(cases, self.classes, 2 * len(kinds) + 1)

    def _until_new_class(self, cases: Cases, classes: int) -> int:
        """Add any class that the first example brings. Returns how many come before the next new one."""
        labels, rival, seen = cases.labels, cases.rival, self.counts.by_class
        if classes <= len(seen) and self.several_classes:
            return len(labels)
        highest = np.maximum(np.maximum(labels, rival), 1)
        second = not self.several_classes and self.counts.count > 0 and labels[0] != seen.argmax()
        several = self.several_classes or bool(second)
        if highest[0] >= len(seen) or second:
            self.counts.add_classes(max(int(highest[0]) + 1, len(seen)))
            self.tracker.add_classes(self.classes, several)
        new = (highest >= self.classes) | ((labels != labels[0]) & (not several))
        return int(new.argmax()) or len(labels)

    def _novikoff(self, nearest: float | None) -> BoundFigures:
        count, updates = self.counts.count, self.counts.updates
        if not updates:
            return BoundFigures("novikoff", count, 0)
        # w/M, the mean of the updates, is a point of the hull too, and ‖w‖² ≤ M·R² makes M ≤ (R/margin)².
        margin = min(self._hinge.length_of_weights() / updates, math.inf if nearest is None else nearest)
        radius = math.sqrt(blocks(self.classes) * self.counts.max_square)
        bound = (radius / margin) ** 2 if margin > 1e-150 * radius else None
        return BoundFigures("novikoff", count, updates, radius, margin, bound)

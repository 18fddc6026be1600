"""The last window and the one under way, kept so that the hinge bound costs nothing until it is asked for."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from stream_perc.certificate.case_buffer import STORED_UPDATES, Cases
from stream_perc.certificate.constraints import (
    Combination,
    Constraints,
    StoredSparseWeights,
    add_terms,
    blocks,
    columns,
    norm,
    widened,
)
from stream_perc.certificate.hinge import tightest
from stream_perc.certificate.sliding_window import SlidingWindow
from stream_perc.core.arrays import Flags, Floats, Ints, Longs, Rows, grown
from stream_perc.core.buffers import RowBuffer
from stream_perc.core.examples import concat_columns, take_columns
from stream_perc.core.state import Group, Part, Size, Stateful, Value, require
from stream_perc.features.vocabulary import having

MAX_ENTRIES = 3_000_000
"""A window that comes to this many entries ends there."""


class BoundFigures(NamedTuple):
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


class _Steps(NamedTuple):
    """The columns of `Cases` from which the perceptron's steps can be made again."""

    scaled: Rows
    labels: Ints
    rival: Ints

    @classmethod
    def concat(cls, parts: Sequence["_Steps"]) -> Self:
        return cls(*concat_columns(parts))

    @property
    def size(self) -> int:
        return len(self.labels)

    def take(self, which: Longs | slice) -> "_Steps":
        return _Steps(*take_columns(self, which))

    def updates(self) -> Combination:
        which = np.flatnonzero(self.rival >= 0)
        return Combination(which, self.rival[which], np.ones(len(which)))

    def replay(self, weights: Floats) -> None:
        updates = self.updates()
        add_terms(weights, self.scaled, self.labels, updates, updates.size)


class _StepBuffer(RowBuffer[_Steps]):
    schema = {"steps": Group(_Steps, STORED_UPDATES, at="held")}


class HingeWindows(Stateful):
    schema = {
        "classes": Size("certified classes"),
        "last_classes": Value(int, at="_last_classes"),
        "window": Part(at="_window"),
        "start": StoredSparseWeights(at="_start"),
        "dropped": Value(float, at="_dropped"),
        "closed": Value(BoundFigures | None, at="_closed"),
    }

    def __init__(self, length: int) -> None:
        buffer = _StepBuffer(_Steps(Rows.empty(), *np.zeros((2, 0), np.int32)))
        self._window = SlidingWindow(buffer, min(length, MAX_ENTRIES), MAX_ENTRIES)
        self._last_classes = self.classes = 2
        self._start = np.zeros((1, 1))
        """The perceptron's weights before the oldest example held."""
        self._dropped = 0.0
        """The norm of the weights that have been forgotten, as it is for two classes."""
        self._closed: BoundFigures | None = None
        """The figures of a window whose examples had to go, until another is complete."""
        self._figures: BoundFigures | None = None

    def observe(self, cases: Cases, classes: int, width: int) -> None:
        """Take examples whose features are below `width`."""
        self._start, self.classes, completed = grown(self._start, width), classes, self._window.completed
        dropped = self._window.extend(_Steps(cases.scaled, cases.labels, cases.rival), cases.scaled.indptr)
        if self._window.completed > completed:
            self._start, self._last_classes, self._figures = widened(self._start, classes), classes, None
            self._closed = None
        for steps in dropped:
            steps.replay(self._start)

    def forget_features(self, scaled: Flags) -> None:
        """A window that has one of these features ends here, since its number may come to mean another."""
        steps, self._figures = self._window.buffer.held, None
        if having(steps.scaled, scaled).any():
            self._closed = None
            self._closed, self._figures = self.figures(), None
            self._start, self._last_classes = widened(self._start, self.classes), self.classes
            steps.replay(self._start)
            self._window.clear()
        rows = np.flatnonzero(scaled[: len(self._start)])
        stretch = math.sqrt(blocks(max(self._start.shape[1], 2)))
        self._dropped, self._start[rows] = math.hypot(self._dropped, norm(self._start[rows]) / stretch), 0

    def length_of_weights(self) -> float:
        """‖w‖ now, with the weights that have been forgotten."""
        weights = widened(self._start.copy(), self.classes)
        self._window.buffer.held.replay(weights)
        return math.hypot(norm(weights), math.sqrt(blocks(self.classes)) * self._dropped)

    def figures(self) -> BoundFigures:
        """Of the last window, or of the one under way until one is complete."""
        if not self._window.last_size:
            return self._closed or self._bound(self._window.latest(), self.classes)
        self._figures = self._figures or self._bound(self._window.latest(), self._last_classes)
        return self._figures

    def rebuild(self) -> None:
        steps = self._window.buffer.held
        last = steps.take(slice(self._window.last_size))
        highest = np.maximum(last.labels, last.rival).max(initial=1)
        require(highest < self._last_classes <= self.classes, "last_classes: does not fit the window")
        require(0 < self._start.shape[1] <= columns(self._last_classes), "start: does not fit the classes")
        self._start = grown(widened(self._start, self._last_classes), steps.scaled.indices.max(initial=0) + 1)

    def _bound(self, steps: _Steps, classes: int) -> BoundFigures:
        examples, updates = Constraints.of(steps.scaled, steps.labels, classes), steps.updates()
        if not (radius := math.sqrt(examples.squares.max())):
            return BoundFigures(
                "hinge", steps.size, updates.size, 0.0, None, float(steps.size), float(steps.size)
            )
        weights = widened(self._start, classes)
        # No example tells the other features apart, so together they are one more, at the end.
        others = np.count_nonzero(weights, axis=1) > 0
        others[examples.features] = False
        start = np.vstack([weights[examples.features], np.zeros(columns(classes))])
        start[-1, 0] = norm(weights[others])
        hinge = tightest(examples, start, updates)
        return BoundFigures("hinge", steps.size, updates.size, radius, hinge.margin, hinge.bound, hinge.loss)

"""The last window and the one under way, kept so that the hinge bound costs nothing until it is asked for."""

import math
from typing import NamedTuple

import numpy as np

from stream_perc.certificate.case_buffer import Cases
from stream_perc.certificate.constraints import Combination, Constraints, add_terms, columns, norm, widened
from stream_perc.certificate.hinge import Hinge, tightest
from stream_perc.certificate.sliding_window import Segment, SlidingWindow
from stream_perc.core.arrays import Floats, Rows, grown
from stream_perc.core.state import State

MAX_ENTRIES = 3_000_000
"""A window that comes to this many entries ends there."""


class Summary(NamedTuple):
    examples: int
    updates: int
    radius: float
    hinge: Hinge | None
    """None if every vector is zero."""


class HingeWindows:
    def __init__(self, length: int) -> None:
        self._trail = SlidingWindow(min(length, MAX_ENTRIES), MAX_ENTRIES, columns=2)
        self._last_classes = self._classes = 2
        self._start = np.zeros((1, 1))
        """The perceptron's weights before the oldest example held."""
        self._summary: Summary | None = None

    def observe(self, cases: Cases, classes: int, width: int) -> None:
        """Take examples whose features are below `width`."""
        self._start, self._classes, turns = grown(self._start, width), classes, self._trail.turns
        dropped = self._trail.extend(Segment(cases.scaled, (cases.labels, cases.rival)))
        if self._trail.turns > turns:
            self._start, self._last_classes, self._summary = widened(self._start, classes), classes, None
        for run in dropped:
            _replay(self._start, run)

    def length_of_weights(self) -> float:
        """‖w‖ now."""
        weights = widened(self._start.copy(), self._classes)
        _replay(weights, self._trail.held())
        return norm(weights)

    def summary(self) -> Summary:
        """Of the last window, or of the one under way until one is complete."""
        if not self._trail.whole:
            return self._summarise(self._trail.latest(), self._classes)
        self._summary = self._summary or self._summarise(self._trail.latest(), self._last_classes)
        return self._summary

    def state(self) -> State:
        features, both = np.flatnonzero(self._start.any(axis=1)), (self._last_classes, self._classes)
        windows = [
            {"rows": list(rows), "classes": classes, "labels": labels, "rival": rival}
            for (rows, (labels, rival)), classes in zip(self._trail.runs(), both, strict=True)
        ]
        return {"windows": windows, "start": [features, self._start[features]]}

    def restore(self, state: State) -> None:
        runs = [Segment(Rows(*one["rows"]), (one["labels"], one["rival"])) for one in state["windows"]]
        self._trail.restore(*runs)
        self._last_classes, self._classes = (one["classes"] for one in state["windows"])
        features, weights = state["start"]
        used = features, *(run.rows.indices for run in runs)
        self._start = np.zeros((1 + max(part.max(initial=0) for part in used), weights.shape[1]))
        self._start[features] = weights

    def _summarise(self, window: Segment, classes: int) -> Summary:
        examples, updates = Constraints.of(window.rows, window.columns[0], classes), _updates(window)
        radius = math.sqrt(examples.squares.max())
        weights = widened(self._start, classes)
        # No example tells the other features apart, so together they are one more, at the end.
        others = np.count_nonzero(weights, axis=1) > 0
        others[examples.features] = False
        start = np.vstack([weights[examples.features], np.zeros(columns(classes))])
        start[-1, 0] = norm(weights[others])
        hinge = tightest(examples, start, updates) if radius else None
        return Summary(window.size, updates.size, radius, hinge)


def _updates(run: Segment) -> Combination:
    rival = run.columns[1]
    which = np.flatnonzero(rival >= 0)
    return Combination(which, rival[which], np.ones(len(which)))


def _replay(weights: Floats, run: Segment) -> None:
    """Make the perceptron's updates again."""
    updates = _updates(run)
    add_terms(weights, run.rows, run.columns[0], updates, updates.size)

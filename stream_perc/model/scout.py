"""Exact predictions for one event at a time, without a batch's overhead for each.

A scout is a copy of the serving learner that runs ahead of the model on events of plain numbers. The model,
with its certificate and counts, catches up on the same events a batch at a time, and arrives at the same
weights because batches make no difference to it.
"""

import copy
import struct
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from stream_perc.arrays import Floats, Ints, Rows
from stream_perc.certificate.evidence import Evidence
from stream_perc.features.mapping import Map, scale_row
from stream_perc.jit import bare
from stream_perc.learners.perceptron import step
from stream_perc.model.answers import Rule, choose, decide
from stream_perc.model.backlog import Backlog, place
from stream_perc.model.model import Model
from stream_perc.model.serving import Serving

UNFIT = -1
_BEHIND = 2**16
"""The model catches up when it is this many numbers behind."""


class _Unwatched:
    def observe(self, evidence: Evidence) -> None:
        pass

    def restart(self) -> None:
        pass


@bare
def _perceptron(parts: tuple[Any, ...], n: int, label: int) -> int:
    # One plain tuple, because numba takes far longer to check named ones on each call.
    event, order, waiting, bounds, feature, kinds, weights, scores, scale, scaled, rule = parts
    row, out = Rows(bounds, feature, waiting[n * len(order) :]), Rows(*scaled)
    if not place(event, order, row.value):
        return UNFIT
    scale_row(Map(*scale), row, 0, label >= 0, kinds, out)
    step(weights, out, 0, label, scores[n:])
    return choose(Rule(*rule), scores, n)[0]


class Scout:
    """For events that hold a number for each of these features, in this order, and nothing else."""

    def __init__(self, model: Model, features: Ints) -> None:
        self._model, self._rule, width = model, model.rule, len(features)
        self._serving = Serving(model.settings, _Unwatched())
        self._serving.restore(copy.deepcopy(model.serving.state()))
        self._event = np.empty((1, width))
        self._pack = partial(struct.Struct(f"{width}d").pack_into, self._event.data, 0)
        self._backlog = Backlog(model, features, _BEHIND)
        self._scores, self._calibrated = np.empty((self._backlog.room, model.classes.size)), 0
        row = Rows(np.array([0, width]), np.sort(features), np.zeros(width))
        self._batch = model.asking(row)
        self._label = self._batch.labels
        self._probabilities = self._serving.run(self._batch).probabilities
        self._parts = self._perceptron_parts()

    def predict(self, values: Iterable[Any]) -> int:
        """The class predicted, or UNFIT if these are not all plain numbers."""
        return self._run(values, -1)

    def probabilities(self) -> Floats:
        """Those of the last prediction."""
        if self._parts:
            self._calibrate(asked=True)
        return self._probabilities[-1]  # type: ignore[no-any-return]

    def learn(self, values: Iterable[Any], code: int, label: int) -> bool:
        if self._run(values, label) == UNFIT:
            return False
        backlog = self._backlog
        backlog.codes[backlog.size] = code
        backlog.size += 1
        if backlog.size == backlog.room:
            self.catch_up()
        return True

    def catch_up(self) -> None:
        if self._backlog.size:
            if self._parts:
                self._calibrate(asked=False)
            self._backlog.catch_up()
            self._parts, self._calibrated = self._perceptron_parts(), 0

    def _calibrate(self, asked: bool) -> None:
        """The perceptron's calibration waits until needed. It may end with a prediction just made."""
        start, self._calibrated = self._calibrated, self._backlog.size
        self._backlog.codes[self._calibrated :][:1] = -1
        cut = slice(start, self._calibrated + asked)
        labels = self._model.classes.numbers[self._backlog.codes[cut]]
        self._probabilities = self._serving.calibrator.run(self._scores[cut], labels)

    def _run(self, values: Iterable[Any], label: int) -> int:
        try:
            self._pack(*values)
        except (struct.error, OverflowError):
            return UNFIT
        if self._parts:
            return _perceptron(self._parts, self._backlog.size, label)
        row, self._label[0] = self._backlog.values[self._backlog.size * self._event.size :], label
        if not place(self._event, self._backlog.order, row):
            return UNFIT
        self._batch.rows.value[:] = row[: self._event.size]
        scores = self._serving.run(self._batch)
        self._probabilities = scores.probabilities
        return label if label >= 0 else int(decide(self._rule, *scores, self._label)[0].predicted[0])

    def _perceptron_parts(self) -> tuple[Any, ...]:
        """The arguments with which the classic perceptron, once warm, takes an event in one call."""
        perceptron, row = self._serving.perceptron, self._batch.rows
        if self._serving.learner is not perceptron or perceptron.warming or self._rule.threshold >= 0:
            return ()
        room = 1 + len(row.feature) + len(perceptron.scale.map.centred)
        scaled = np.zeros(2, np.int64), np.empty(room, np.int32), np.empty(room)
        event = self._event, self._backlog.order, self._backlog.values, row.bounds, row.feature
        learner = perceptron.form.table.array, self._scores, tuple(perceptron.scale.map)
        return (*event, self._batch.kinds, *learner, scaled, tuple(self._rule))

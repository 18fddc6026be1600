"""Exact predictions for one event at a time, without a batch's overhead for each.

A copy of the serving learner runs ahead of the model. The model, with its certificate and
counts, catches up on the same rows a batch at a time, and arrives at the same weights because batches make no
difference to it.
"""

import functools
import math
import struct
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from stream_perc.core.arrays import Bytes, Floats, Ints, Longs, Rows
from stream_perc.core.jit import noalloc_kernel, partial_kernel
from stream_perc.features.fixed_scaler_kernels import FeatureMap, scale_row
from stream_perc.features.label_validation import LARGEST_UNSCALED
from stream_perc.learners.calibration import Fit, calibrate
from stream_perc.learners.linear.perceptron import step
from stream_perc.learners.serving import Serving
from stream_perc.model.model import Model
from stream_perc.predictions.decisions import DecisionRule, decide, predicted_by

DECLINED = -1
"""In place of a class: the event needs the general path, and nothing was done."""
WIDEST = 2**15
"""The most features in a row that it takes."""
_ROWS, _ENTRIES = 8192, 2**17
"""The model catches up when it is this far behind."""


class _PendingRows(NamedTuple):
    """The rows that the model has yet to learn, and the current event with the order of its features."""

    rows: Rows
    codes: Ints
    features: Ints
    values: Floats
    order: Longs


class _PerceptronArrays(NamedTuple):
    scale: FeatureMap
    kinds: Bytes
    scaled: Rows
    weights: Floats
    scores: Floats
    fit: Fit
    probabilities: Floats
    label: Ints
    rule: DecisionRule


@noalloc_kernel
def _append(queue: _PendingRows, at: int, width: int, code: int) -> bool:
    """Make the current event row `at`, without its NaNs. False if the general path must judge it."""
    rows, end, last = queue.rows, queue.rows.indptr[at], -1
    for k in range(width):
        feature, value = queue.features[queue.order[k]], queue.values[queue.order[k]]
        if feature == last or abs(value) > LARGEST_UNSCALED:
            return False
        rows.indices[end], rows.data[end], last = feature, value + 0.0, feature  # no event holds -0
        end += not math.isnan(value)
    rows.indptr[at + 1], queue.codes[at] = end, code
    return bool(end > rows.indptr[at])


@noalloc_kernel
def _perceptron(
    queue: _PendingRows, learner: _PerceptronArrays, at: int, width: int, code: int, label: int
) -> int:
    if not _append(queue, at, width, code):
        return DECLINED
    row = Rows(queue.rows.indptr[at:], queue.rows.indices, queue.rows.data)
    scale_row(learner.scale, row, 0, label >= 0, learner.kinds, learner.scaled)
    step(learner.weights, learner.scaled, 0, label, learner.scores)
    learner.label[0] = label
    calibrate(learner.fit, learner.scores, learner.label, learner.probabilities)
    return predicted_by(learner.rule, learner.scores, learner.probabilities, 0)[0]


@functools.lru_cache(1024)
def _packer(width: int) -> Callable[..., None]:
    return struct.Struct(f"{width}d").pack_into


class SingleRowPredictor:
    """For events with no id and no new class. A label is given by its code and its class, -1 for none."""

    probabilities: Floats
    """One row: those of the last event."""

    def __init__(
        self, model: Model, learn: Callable[[Rows, Ints], None], plain: Mapping[Hashable, int]
    ) -> None:
        """`plain` has the features of keys whose numbers pass into a row as they are. It may grow."""
        self._model, self._vocabulary, self._plain = model, model.features.vocabulary, plain
        self._learn, room = learn, _ENTRIES + WIDEST
        rows = Rows(np.zeros(_ROWS + 1, np.int64), np.empty(room, np.int32), np.empty(room))
        current = np.empty(WIDEST, np.int32), np.empty(WIDEST), np.empty(WIDEST, np.int64)
        self._queue, self._size, self._entries = _PendingRows(rows, np.empty(_ROWS, np.int32), *current), 0, 0
        self._noted = 0
        """How many of the queue's rows the vocabulary knows of."""
        self._values = self._queue.values.data
        self._keys: tuple[Hashable, ...] | None = None
        self._copy()
        self._set_room()

    def take_numbers(self, x: Mapping[Hashable, Any], code: int, label: int) -> int:
        if (keys := tuple(x)) != self._keys and not self._arrange(keys):
            return DECLINED
        try:
            self._pack(self._values, 0, *x.values())
        except (struct.error, OverflowError):
            try:
                self._pack(self._values, 0, *[math.nan if value is None else value for value in x.values()])
            except (struct.error, OverflowError):
                return DECLINED
        predicted = self._run(self._size, len(keys), code, label)
        if label >= 0 and predicted != DECLINED:
            self._keep(len(keys))
        return predicted

    def take_row(self, row: Rows, code: int, label: int) -> int:
        """One compact row from the model's vocabulary, which may have grown for it."""
        if (width := len(row.indices)) > WIDEST:
            return DECLINED
        kinds = self._vocabulary.kinds
        if len(kinds) > len(self._batch.kinds) or kinds.base is not self._batch.kinds.base:
            self._bind()
        queue, self._keys = self._queue, None
        queue.features[:width], queue.values[:width] = row.indices, row.data
        queue.order[:width] = np.arange(width)
        predicted = self._run(self._size, width, code, label)
        if label >= 0 and predicted != DECLINED:
            self._noted += 1
            self._keep(width)
        return predicted

    def update_vocabulary(self) -> None:
        """Count the numbers taken in its statistics. Call this before it makes the next row to be learned."""
        if self._noted < self._size:
            cut, self._noted = slice(self._noted, self._size), self._size
            self._vocabulary.note(self._queue.rows.take(cut), self._queue.codes[cut])

    def flush(self) -> None:
        self.update_vocabulary()
        size, self._size, self._entries, self._noted = self._size, 0, 0, 0
        if size:
            self._learn(Rows.concat([self._queue.rows.take(slice(size))]), self._queue.codes[:size].copy())
            if self._perceptron_serves and self._serving.perceptron.warming:
                self._copy()
            self._set_room()

    def _arrange(self, keys: tuple[Hashable, ...]) -> bool:
        width, self._keys = len(keys), None
        try:
            self._queue.features[:width] = list(map(self._plain.__getitem__, keys[: WIDEST + 1]))
        except (KeyError, ValueError):
            return False
        self._queue.order[:width] = self._queue.features[:width].argsort()
        self._keys, self._pack = keys, _packer(width)
        return True

    def _keep(self, width: int) -> None:
        self._size += 1
        self._entries += width
        if self._size == self._room or self._entries > _ENTRIES:
            self.flush()

    def _copy(self) -> None:
        self._serving = serving = Serving(self._model.settings, None)
        serving.restore(self._model.learners_state())
        self._perceptron_serves = serving.learner is serving.perceptron
        self._bind()

    def _set_room(self) -> None:
        """The model must catch up where it may forget, and to fit a scale, which the copy's kernel cannot."""
        perceptron = self._serving.perceptron
        room = perceptron.until_refit() if self._perceptron_serves and perceptron.warming else _ROWS
        self._room = min(room, _ROWS, self._model.forgetting.until_review, self._model.classes.until_review())

    def _bind(self) -> None:
        """Set what takes the current event. The classic perceptron does so in one call of a kernel."""
        self._batch = batch = self._model.unlabelled(Rows.empty(1))
        self._run: Callable[[int, int, int, int], int] = self._any_learner
        if self._perceptron_serves:
            perceptron, classes = self._serving.perceptron, batch.classes
            self._serving.run(batch)  # which makes room for every feature
            room = 1 + WIDEST + len(perceptron.scale.map.centred)
            scaled = Rows(np.zeros(2, np.int64), np.empty(room, np.int32), np.empty(room))
            scores, self.probabilities = np.zeros((2, 1, classes))
            scoring = perceptron.scale.map, batch.kinds, scaled, perceptron.variant.table.array, scores
            answering = self._serving.calibrator.fit, self.probabilities, np.zeros(1, np.int32)
            learner = _PerceptronArrays(*scoring, *answering, self._model.rule)
            self._run = partial_kernel(_perceptron, (self._queue, learner), (self._size, 0, -1, -1))

    def _any_learner(self, at: int, width: int, code: int, label: int) -> int:
        if not _append(self._queue, at, width, code):
            return DECLINED
        rows = self._queue.rows
        start, stop = rows.indptr[at : at + 2].tolist()
        row = Rows(np.array([0, stop - start]), rows.indices[start:stop].copy(), rows.data[start:stop].copy())
        batch = self._batch._replace(rows=row, labels=np.array([label], np.int32))
        scores = self._serving.run(batch)
        self.probabilities = scores.probabilities
        return label if label >= 0 else int(decide(self._model.rule, *scores, batch.labels)[0].predicted[0])

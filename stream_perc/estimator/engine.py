"""A model that takes Python objects and data frames, one event or one mini-batch at a time.

The pipeline is the general path. Two others spare its overhead for each call: a single-row predictor and a
mini-batch buffer. At most one of them is there at a time, and it is flushed before the model is read.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np

from stream_perc.core.arrays import Floats, Ints, Rows
from stream_perc.decode.decoder import Decoder
from stream_perc.decode.events import EVENT, Events, Label
from stream_perc.errors import BadEvent
from stream_perc.estimator import frames
from stream_perc.estimator.mini_batch import MiniBatchBuffer, copy_rows
from stream_perc.estimator.single_row import DECLINED, SingleRowPredictor
from stream_perc.model.model import Model
from stream_perc.pipeline import Pipeline
from stream_perc.predictions.decisions import decide

_SCALARS = str, int, float, np.generic
_STEADY = 32
"""The single-row predictor is made after at most this many events that it could have taken."""
_BUFFERED = 360_000
"""Mini-batches wait until they come to about this many numbers."""
_MOST_LABELS = 4096


class Engine:
    """Not for several threads: even a prediction writes to the single-row predictor's buffers."""

    def __init__(self, model: Model) -> None:
        self._model, self._pipeline = model, Pipeline(model, baselines="none", finite=True)
        self._decoder = Decoder(model.settings.events)
        self.label_field = model.settings.events.label
        self.names: list[Any] = [*model.classes.names, None]
        """By class. The last serves the class -1."""
        self._labels: dict[tuple[type, Hashable], tuple[int, int]] = {}
        """The code and the class of each label that has been met."""
        self._plain_keys: dict[Hashable, int] = {}
        """The features of the keys whose numbers are known to pass into a row as they are."""
        self._forgettings, self._numbering = model.forgetting.count, model.numbering
        self._single: SingleRowPredictor | None = None
        self._buffer: MiniBatchBuffer | None = None
        self._buffer_keys: tuple[Hashable, ...] = ()
        self._steady = 0
        self._header = frames.Header()

    def flushed(self) -> Pipeline:
        """The pipeline, once it has learned all that was given."""
        if pending := self._single or self._buffer:
            pending.flush()
        return self._pipeline

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        known = self._labels.get((type(y), y)) if isinstance(y, _SCALARS) else None
        if known and self._single and self._single.take_numbers(x, *known) != DECLINED:
            return
        events = self._pipeline.read([{**x, self.label_field: y}])
        anonymous = events.record_kind[0] == EVENT and events.origins.ids.length[0] < 0
        if known and anonymous and (single := self._single_if_worthwhile()):
            self._learn_row(single, events, *known)
        else:
            events.origins.offset[0] = self._next_row()
            self._learn_events(events)
        self._cache_lookups(x, y)

    def predict_one(self, x: dict[Any, Any]) -> tuple[int, Floats]:
        """The class, and one row of probabilities."""
        single = self._single
        if single and (predicted := single.take_numbers(x, -1, -1)) != DECLINED:
            return predicted, single.probabilities
        row = self._model.vectors((self._pipeline if single else self.flushed()).read([x]))
        if single and (predicted := single.take_row(row, -1, -1)) != DECLINED:
            return predicted, single.probabilities
        self.flushed()
        classes, probabilities = self._predict(row)
        return int(classes[0]), probabilities

    def learn_many(self, frame: Any, labels: Any) -> None:
        if not self._buffered(frame, labels):
            self._learn_events(self._read(frame, labels))

    def predict_many(self, frame: Any) -> tuple[Ints, Floats]:
        self.flushed()
        return self._predict(self._plain_rows(frame) or self._model.vectors(self._read(frame)))

    def _predict(self, rows: Rows) -> tuple[Ints, Floats]:
        scores, known = self._model.scores(rows), self._model.classes.size
        predicted = decide(self._model.rule, *scores, np.full(rows.size, -1, np.int32))[0].predicted
        return predicted, scores.probabilities if known > 1 else np.ones((rows.size, known))

    def _next_row(self) -> int:
        self.flushed()
        return self._model.events + 1

    def _read(self, frame: Any, labels: Any = None) -> Events:
        first = self._next_row()
        return self._pipeline.read(frames.as_source(frame, labels, self.label_field, first), first)

    def _learn_events(self, events: Events) -> None:
        pipeline = self.flushed()
        events.labels[:] = self._spelled(events.labels)
        pipeline.validate_labels(events)
        self._single = self._buffer = None
        rejections = pipeline.step(events, publish=False).rejections
        self.names = [*self._model.classes.names, None]
        self._drop_stale_numbers()
        for rejection in rejections.values():
            raise BadEvent(rejection.message)

    def _learn_rows(self, rows: Rows, codes: Ints) -> None:
        self._pipeline.learn(rows, codes)
        self._drop_stale_numbers()

    def _drop_stale_numbers(self) -> None:
        """Once the model has forgotten anything. The buffer's features have just come, so they stand."""
        if self._forgettings != self._model.forgetting.count:
            self._forgettings, self._single, self._plain_keys = self._model.forgetting.count, None, {}
        if self._numbering != self._model.numbering:
            self._numbering, self._single, self._labels = self._model.numbering, None, {}
            self.names = [*self._model.classes.names, None]

    def _single_if_worthwhile(self) -> SingleRowPredictor | None:
        """For an event that it could take. Only a run of those pays for its copy of the learner."""
        model = self._model
        if not (self._single or model.labels_lapsed or model.settings.label_wait is not None):
            self._steady += 1
            if self._steady > min(model.version // _STEADY, _STEADY):
                self.flushed()
                self._single = SingleRowPredictor(model, self._learn_rows, self._plain_keys)
                self._buffer, self._steady = None, 0
        return self._single

    def _learn_row(self, single: SingleRowPredictor, events: Events, code: int, label: int) -> None:
        codes = np.array([code], np.int32)
        single.update_vocabulary()
        row = self._model.features.transform(events, np.arange(1), codes, update=True).rows
        if single.take_row(row, code, label) == DECLINED:
            single.flush()
            self._learn_rows(row, codes)
            self._single = None

    def _cache_lookups(self, x: dict[Any, Any], y: Any) -> None:
        """After an event that had to be decoded, keep what may spare the next one that."""
        if isinstance(y, _SCALARS):
            self._code(y)  # type: ignore[arg-type]
        if self._single and not any(isinstance(value, str | dict | list) for value in x.values()):
            keys = [key for key in x if key not in self._plain_keys]
            features = self._model.features.plain_numbers(list(map(str, keys))).tolist()
            self._plain_keys |= {key: j for key, j in zip(keys, features, strict=True) if j >= 0}

    def _buffered(self, frame: Any, labels: Any) -> bool:
        """Add these rows to the mini-batch buffer, if they are plain numbers with labels already met."""
        keys = self._header.of(frame)
        if not (self._buffer and keys == self._buffer_keys):
            self.flushed()
            if (features := self._features(keys)) is None:
                return False
            self._buffer = MiniBatchBuffer(self._learn_rows, features, self._model.classes.size, _BUFFERED)
            self._single, self._buffer_keys = None, keys
        if (matrix := frames.numbers(frame)) is None or (codes := self._codes(labels.to_numpy())) is None:
            return False
        before_review = self._buffer.size + len(codes) < self._model.classes.until_review()
        return before_review and self._buffer.extend(matrix, codes)

    def _features(self, keys: tuple[Hashable, ...]) -> Ints | None:
        """The features of these keys, if numbers under them can go to the learners as they are."""
        if not keys or self._model.settings.label_wait is not None:
            return None
        features = self._model.features.plain_numbers([str(key) for key in keys])
        return features if features.min() >= 0 and len(set(features.tolist())) == len(keys) else None

    def _plain_rows(self, frame: Any) -> Rows | None:
        keys = self._header.of(frame)
        same = self._buffer if keys == self._buffer_keys else None
        features = same.features if same else self._features(keys)
        if features is None or (matrix := frames.numbers(frame)) is None:
            return None
        rows = Rows.dense(np.empty(matrix.shape), np.sort(features))
        return rows if copy_rows(matrix, np.argsort(features), rows.data) else None

    def _codes(self, labels: np.ndarray) -> Ints | None:
        """The labels' codes, if all are known."""
        if (factors := frames.factorised(labels)) is None:
            return None
        distinct, which = factors
        codes = np.array([self._code(label) for label in distinct], np.int32).take(which)
        return codes if codes.min() >= 0 else None

    def _code(self, label: Label) -> int:
        """-1 unless the label's class has been learned."""
        classes, key = self._model.classes, (type(label), label)
        if key in self._labels:
            return self._labels[key][0]
        code = classes.code(*self._spelled([label]))
        # Under `positive` anything has the code of the rest, even what the decoder takes for no label.
        if classes.numbers[code] < 0 or self._decoder.objects([{self.label_field: label}]).label[0] < 0:
            return -1
        if len(self._labels) < _MOST_LABELS:
            self._labels[key] = code, int(classes.numbers[code])
        return code

    def _spelled(self, labels: list[Label]) -> list[Label]:
        """To Python, True is 1 and False is 0. So each joins the class of the other, if that came first."""
        classes = self._model.classes
        if all(y not in (0, 1) or classes.knows(y) for y in labels):
            return labels
        first: dict[Label, Label] = {y: y for y in (0, 1, False, True) if classes.knows(y)}
        return [y if y not in (0, 1) or classes.knows(y) else first.setdefault(y, y) for y in labels]

"""The model as a river classifier."""

import os
import threading
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from river import base

from stream_perc.core.arrays import Floats, Ints, Rows
from stream_perc.core.examples import Examples
from stream_perc.decode.decoder import Decoder
from stream_perc.decode.events import EVENT, Events, Label
from stream_perc.decode.settings import EventSettings
from stream_perc.errors import BadEvent, UserError
from stream_perc.estimator import frames
from stream_perc.estimator.mini_batch import MiniBatchBuffer, place
from stream_perc.estimator.single_row import UNFIT, SingleRowPredictor
from stream_perc.features.classes import text_of
from stream_perc.files.output import replacing
from stream_perc.model.model import Model
from stream_perc.persistence import snapshot
from stream_perc.pipeline import Pipeline
from stream_perc.predictions.decisions import decide
from stream_perc.settings import ModelSettings

_SCALARS = str, int, float, np.generic
_STEADY = 32
"""A scout is sent out after at most this many events that it could have taken."""
_BEHIND = 360_000
"""Mini-batches wait until they come to about this many numbers, or the model is read."""
_MOST_LABELS = 4096


class Classifier(base.Classifier):
    """The service's model in Python: the same features, learners and certificate.

    Events need no preprocessing, and each parameter means what the option of that name does. Mini-batches
    are learned row by row, so they give exactly the model that `learn_one` gives. Threads may share it:
    their calls take turns.

    >>> from river import datasets, evaluate, metrics
    >>> model = Classifier("perceptron")
    >>> evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy()).get() > 0.8
    True
    >>> model.report()["certificate"]["kind"]
    'hinge'
    """

    _scout: SingleRowPredictor | None
    _backlog: MiniBatchBuffer | None

    def __init__(
        self,
        learner: str = "auto",
        kernel: str = "rbf",
        scale: str = "standard",
        bias: bool = True,
        positive: Label | None = None,
        threshold: float | None = None,
        window: int = 2000,
        ignore: list[str] | None = None,
        categorical: list[str] | None = None,
    ) -> None:
        self.learner, self.kernel, self.scale, self.bias = learner, kernel, scale, bias
        self.positive, self.threshold, self.window = positive, threshold, window
        self.ignore, self.categorical = ignore, categorical
        events = EventSettings(ignore=_names(ignore), categorical=_names(categorical))
        options: dict[str, Any] = {"learner": learner, "kernel": kernel, "scale": scale, "bias": bias}
        if threshold is not None and positive is None:
            raise UserError("a threshold needs `positive`, the class that it is for")
        named = None if positive is None else text_of(np.asarray(positive).item())
        self._serve(
            Model(ModelSettings(events, positive=named, threshold=threshold, window=window, **options))
        )

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """A model saved by `save`, `stream-perc learn --save` or `stream-perc save`."""
        classifier = cls.__new__(cls)
        classifier.__setstate__(Path(path).read_bytes())
        return classifier

    def save(self, path: str | os.PathLike[str]) -> None:
        with replacing(Path(path)) as file:
            file.write(self.__getstate__())

    def report(self) -> dict[str, Any]:
        """What `stream-perc learn --json` prints, without baselines."""
        with self._lock:
            return self._caught_up().report(ended=True)

    def export(self) -> dict[str, Any]:
        with self._lock:
            return self._caught_up().export()

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        self._lock.acquire()
        try:
            known = self._labels.get((type(y), y)) if isinstance(y, _SCALARS) else None
            if known and self._scout and self._scout.take_numbers(x, *known) != UNFIT:
                return
            events = self._pipeline.read([{**x, self._label_field: y}])
            anonymous = events.record_kind[0] == EVENT and events.origins.ids.length[0] < 0
            if known and anonymous and (scout := self._scouting()):
                self._learn_row(scout, events, *known)
            else:
                events.origins.offset[0] = self._next_row()
                self._learn_events(events)
            self._note(x, y)
        finally:
            self._lock.release()

    def predict_one(self, x: dict[Any, Any], **_: Any) -> Any:
        self._lock.acquire()
        try:
            predicted = self._scout.take_numbers(x, -1, -1) if self._scout else UNFIT
            return self._names[self._predict(x)[0] if predicted == UNFIT else predicted]
        finally:
            self._lock.release()

    def predict_proba_one(self, x: dict[Any, Any], **_: Any) -> dict[Any, float]:
        self._lock.acquire()
        try:
            if self._scout and self._scout.take_numbers(x, -1, -1) != UNFIT:
                probabilities = self._scout.probabilities
            else:
                probabilities = self._predict(x)[1]
            names = self._names[:-1]
            return _summed(names, probabilities.tolist()[0] if len(names) > 1 else [1.0])
        finally:
            self._lock.release()

    def learn_many(self, X: Any, y: Any) -> None:
        """From a data frame of pandas or polars, and its labels. If a row cannot be read, none is learned."""
        if len(X) != len(y):
            raise BadEvent(f"there are {len(X):,} rows but {len(y):,} labels")
        if isinstance(y, list | tuple | np.ndarray):
            y = frames.series_like(X, self._label_field, y)
        with self._lock:
            if not self._put_off(X, y):
                self._learn_events(self._read(X, y))

    def predict_many(self, X: Any) -> Any:
        with self._lock:
            predicted, names = self._answer(self._question(X))[0], self._names[:-1]
        return frames.choices_like(X, "prediction", names or [None], predicted)

    def predict_proba_many(self, X: Any) -> Any:
        with self._lock:
            probabilities, names = self._answer(self._question(X))[1], self._names[:-1]
        keys = names if frames.has_index(X) else list(map(text_of, names))
        return frames.frame_like(X, _summed(keys, probabilities.T))

    @property
    def _multiclass(self) -> bool:
        return True

    def __getstate__(self) -> bytes:
        with self._lock:
            return snapshot.dump(self._caught_up().model)

    def __setstate__(self, data: bytes) -> None:
        settings = snapshot.stored_settings(data)
        for name in ("learner", "kernel", "scale", "bias", "positive", "threshold", "window"):
            setattr(self, name, getattr(settings, name))
        self.ignore, self.categorical = (
            list(settings.events.ignore) or None,
            list(settings.events.categorical) or None,
        )
        self._serve(snapshot.load(data))

    def _serve(self, model: Model) -> None:
        self._lock = threading.RLock()
        """Held by every public method, since even a prediction writes to the scout's buffers.

        Those for one event call `acquire` and `release`, which take half as long as `with`.
        """
        self._pipeline = Pipeline(model, baselines="none", finite=True)
        self._decoder = Decoder(model.settings.events)
        self._label_field = model.settings.events.label
        self._names: list[Any] = [*model.classes.names, None]
        self._labels: dict[tuple[type, Hashable], tuple[int, int]] = {}
        """The code and the class of each label that has been met."""
        self._plain_keys: dict[Hashable, int] = {}
        """The features of the keys whose numbers are known to pass into a row as they are."""
        self._scout = self._backlog = None
        """At most one of them is there at a time."""
        self._keys: tuple[Hashable, ...] = ()
        """The backlog's."""
        self._steady = 0
        self._header = frames.Header()

    def _caught_up(self) -> Pipeline:
        if self._scout:
            self._scout.catch_up()
        if self._backlog:
            self._backlog.catch_up()
        return self._pipeline

    def _next_row(self) -> int:
        return self._caught_up().model.counts.events + 1

    def _learn_events(self, events: Events) -> None:
        pipeline = self._caught_up()
        events.labels[:] = self._spelled(events.labels)
        pipeline.vet_labels(events)
        self._scout = self._backlog = None
        rejections = pipeline.step(events, publish=False).rejections
        self._names = [*pipeline.model.classes.names, None]
        for rejection in rejections.values():
            raise BadEvent(rejection.message)

    def _scouting(self) -> SingleRowPredictor | None:
        """For an event that a scout could take. A run of them pays for its copy of the learner."""
        model = self._pipeline.model
        if not (self._scout or model.promptness.lapsed or model.settings.label_wait is not None):
            self._steady += 1
            if self._steady > min(model.version // _STEADY, _STEADY):
                self._caught_up()
                self._scout = SingleRowPredictor(model, self._pipeline.learn, self._plain_keys)
                self._backlog, self._steady = None, 0
        return self._scout

    def _learn_row(self, scout: SingleRowPredictor, events: Events, code: int, label: int) -> None:
        model, codes = self._pipeline.model, np.array([code], np.int32)
        scout.tell_vocabulary()
        row = model.vocabulary.encode(events, np.arange(1), codes)
        if scout.take_row(row, code, label) == UNFIT:
            self._caught_up().learn(row, codes)
            self._scout = None

    def _note(self, x: dict[Any, Any], y: Any) -> None:
        """After an event that had to be decoded: note what may spare the next one that."""
        if isinstance(y, _SCALARS):
            self._code(y)  # type: ignore[arg-type]
        if self._scout and not any(isinstance(value, str | dict | list) for value in x.values()):
            keys = [key for key in x if key not in self._plain_keys]
            features = self._pipeline.model.vocabulary.plain_numbers(list(map(str, keys))).tolist()
            self._plain_keys |= {key: j for key, j in zip(keys, features, strict=True) if j >= 0}

    def _put_off(self, X: Any, y: Any) -> bool:
        """Add these rows to the backlog, if they are plain numbers with labels already met."""
        keys = self._header.of(X)
        if not (self._backlog and keys == self._keys):
            model = self._caught_up().model
            if (features := self._features(keys)) is None:
                return False
            self._backlog = MiniBatchBuffer(self._pipeline.learn, features, model.classes.size, _BEHIND)
            self._scout, self._keys = None, keys
        if (matrix := frames.numbers(X)) is None or (codes := self._codes(y.to_numpy())) is None:
            return False
        return self._backlog.extend(matrix, codes)

    def _features(self, keys: tuple[Hashable, ...]) -> Ints | None:
        """The features of these keys, if numbers under them can go to the learners as they are."""
        model = self._pipeline.model
        if not keys or model.settings.label_wait is not None:
            return None
        features = model.vocabulary.plain_numbers([str(key) for key in keys])
        return features if features.min() >= 0 and len(set(features.tolist())) == len(keys) else None

    def _predict(self, x: dict[Any, Any]) -> tuple[int, Floats]:
        """The class, and one row of probabilities."""
        pipeline = self._pipeline if self._scout else self._caught_up()
        question = pipeline.model.question(pipeline.read([x]))
        if self._scout and (predicted := self._scout.take_row(question.rows, -1, -1)) != UNFIT:
            return predicted, self._scout.probabilities
        self._caught_up()
        classes, probabilities = self._answer(question)
        return int(classes[0]), probabilities

    def _answer(self, batch: Examples) -> tuple[Ints, Floats]:
        model = self._pipeline.model
        scores, known = model.serving.run(batch), model.classes.size
        predicted = decide(model.rule, *scores, batch.labels)[0].predicted
        return predicted, scores.probabilities if known > 1 else np.ones((len(predicted), known))

    def _question(self, frame: Any) -> Examples:
        model = self._caught_up().model
        rows = self._plain(frame)
        return model.question(self._read(frame)) if rows is None else model.asking(rows)

    def _plain(self, frame: Any) -> Rows | None:
        keys = self._header.of(frame)
        features = self._backlog.features if self._backlog and keys == self._keys else self._features(keys)
        if features is None or (matrix := frames.numbers(frame)) is None:
            return None
        rows = Rows.dense(np.empty(matrix.shape), np.sort(features))
        return rows if place(matrix, np.argsort(features), rows.data) else None

    def _codes(self, labels: np.ndarray) -> Ints | None:
        """The labels' codes, if all are known."""
        if (factors := frames.factorised(labels)) is None:
            return None
        distinct, which = factors
        codes = np.array([self._code(label) for label in distinct], np.int32).take(which)
        return codes if codes.min() >= 0 else None

    def _code(self, label: Label) -> int:
        """-1 unless the label's class has been learned."""
        classes, key = self._pipeline.model.classes, (type(label), label)
        if key in self._labels:
            return self._labels[key][0]
        code = classes.code(*self._spelled([label]))
        # Under `positive` anything has the code of the rest, even what the decoder takes for no label.
        if classes.numbers[code] < 0 or self._decoder.objects([{self._label_field: label}]).label[0] < 0:
            return -1
        if len(self._labels) < _MOST_LABELS:
            self._labels[key] = code, int(classes.numbers[code])
        return code

    def _spelled(self, labels: list[Label]) -> list[Label]:
        """To Python, True is 1 and False is 0. So each joins the class of the other, if that came first."""
        classes = self._pipeline.model.classes
        if all(y not in (0, 1) or classes.knows(y) for y in labels):
            return labels
        first: dict[Label, Label] = {y: y for y in (0, 1, False, True) if classes.knows(y)}
        return [y if y not in (0, 1) or classes.knows(y) else first.setdefault(y, y) for y in labels]

    def _read(self, X: Any, y: Any = None) -> Events:
        first = self._next_row()
        return self._pipeline.read(frames.as_source(X, y, self._label_field, first), first)


def _summed(names: Sequence[Any], probabilities: Any) -> dict[Any, Any]:
    """By class. A model that was saved elsewhere may have two, such as 1 and true, that are one key here."""
    sums = dict(zip(names, probabilities))  # noqa: B905 - the keyword is slow to parse
    if len(sums) < len(names):
        sums = dict.fromkeys(names, 0.0)
        for name, probability in zip(names, probabilities, strict=True):
            sums[name] += probability
    return sums


def _names(fields: list[str] | str | None) -> tuple[str, ...]:
    return (fields,) if isinstance(fields, str) else tuple(map(str, fields or ()))

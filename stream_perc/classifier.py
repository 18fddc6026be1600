"""The model as a river classifier."""

import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from river import base

from stream_perc.decode.events import Label
from stream_perc.decode.settings import EventSettings
from stream_perc.errors import BadEvent, UserError
from stream_perc.estimator import frames
from stream_perc.estimator.engine import Engine
from stream_perc.features.labels import text_of
from stream_perc.files.output import replacing
from stream_perc.model.model import Model
from stream_perc.persistence import snapshot
from stream_perc.settings import ModelSettings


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
            return self._engine.flushed().report(ended=True)

    def export(self) -> dict[str, Any]:
        with self._lock:
            return self._engine.flushed().export()

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        self._lock.acquire()  # With `release`, this takes half as long as `with`.
        try:
            self._engine.learn_one(x, y)
        finally:
            self._lock.release()

    def predict_one(self, x: dict[Any, Any], **_: Any) -> Any:
        self._lock.acquire()
        try:
            return self._engine.names[self._engine.predict_one(x)[0]]
        finally:
            self._lock.release()

    def predict_proba_one(self, x: dict[Any, Any], **_: Any) -> dict[Any, float]:
        self._lock.acquire()
        try:
            probabilities, names = self._engine.predict_one(x)[1], self._engine.names[:-1]
            return _summed(names, probabilities.tolist()[0] if len(names) > 1 else [1.0])
        finally:
            self._lock.release()

    def learn_many(self, X: Any, y: Any) -> None:
        """From a data frame of pandas or polars, and its labels. If a row cannot be read, none is learned."""
        if len(X) != len(y):
            raise BadEvent(f"there are {len(X):,} rows but {len(y):,} labels")
        if isinstance(y, list | tuple | np.ndarray):
            y = frames.series_like(X, self._engine.label_field, y)
        with self._lock:
            self._engine.learn_many(X, y)

    def predict_many(self, X: Any) -> Any:
        with self._lock:
            predicted, names = self._engine.predict_many(X)[0], self._engine.names[:-1]
        return frames.choices_like(X, "prediction", names or [None], predicted)

    def predict_proba_many(self, X: Any) -> Any:
        with self._lock:
            probabilities, names = self._engine.predict_many(X)[1], self._engine.names[:-1]
        keys = names if frames.has_index(X) else list(map(text_of, names))
        return frames.frame_like(X, _summed(keys, probabilities.T))

    @property
    def _multiclass(self) -> bool:
        return True

    def __getstate__(self) -> bytes:
        with self._lock:
            return self._engine.flushed().snapshot()

    def __setstate__(self, data: bytes) -> None:
        model = snapshot.load(data)
        for name in ("learner", "kernel", "scale", "bias", "positive", "threshold", "window"):
            setattr(self, name, getattr(model.settings, name))
        self.ignore = list(model.settings.events.ignore) or None
        self.categorical = list(model.settings.events.categorical) or None
        self._serve(model)

    def _serve(self, model: Model) -> None:
        self._engine, self._lock = Engine(model), threading.RLock()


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

"""The one step that `learn`, `run` and `demo` share: records in, predictions and rejections out."""

import itertools
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stream_perc.core.arrays import Flags, Ints, Longs, Rows, Spans
from stream_perc.core.records import Records
from stream_perc.decode.confluent import InputTopics
from stream_perc.decode.decoder import Decoder
from stream_perc.decode.events import LATE_LABEL, SKIPPED, Events, Rejection
from stream_perc.decode.schemas import Schemas
from stream_perc.decode.tables import SparseTable, Table
from stream_perc.errors import BadEvent
from stream_perc.evaluation.baselines.baselines import Baselines
from stream_perc.evaluation.label_warnings import LabelSource
from stream_perc.features.label_validation import overflowing
from stream_perc.model.model import Model, SliceResult
from stream_perc.persistence import model_updates, snapshot
from stream_perc.predictions.decisions import Predictions
from stream_perc.predictions.encoder import EventMetadata, encode
from stream_perc.settings import ModelSettings

REJECTIONS_SHOWN = 10
SLICE = 1024
"""A list is predicted this many at a time, which bounds its memory and its hold on the model's lock."""
_ONLY_A_LABEL = "it has an id and a label, but no feature to predict from"


@dataclass(frozen=True)
class Outcome:
    predicted: Longs
    """The positions in the batch that have a prediction."""
    rejections: dict[int, Rejection]
    metadata: EventMetadata
    parts: list[Predictions]

    @property
    def predictions(self) -> Spans:
        """JSON objects, end to end in their buffer, each followed by a newline outside its span.

        They are written at each call, which any thread may make while the model goes on.
        """
        return Spans.concat([encode(self.metadata, part) for part in self.parts] or [Spans.nulls(0)])


class Pipeline:
    """A model behind a lock. One thread steps, and any may decode, predict or ask for a report."""

    def __init__(
        self,
        model: Model,
        *,
        baselines: str = "auto",
        schemas: Schemas | None = None,
        finite: bool = False,
        topic: str | None = None,
        label_topic: str | None = None,
    ) -> None:
        self._model = model
        self._lock = threading.RLock()
        self._decoder = Decoder(model.settings.events, schemas, InputTopics(topic, label_topic))
        self._baselines = Baselines(baselines, model.settings, finite)
        self._finite, self._label_source = finite, LabelSource(label_topic, finite)
        self._rejections: list[dict[str, Any]] = []
        self._top: tuple[int, list[dict[str, Any]]] = 0, []

    def decode(self, source: Records | Table | SparseTable) -> Events:
        return self._decoder.decode(source)

    def step(self, events: Events, publish: bool = True, replay: bool = False) -> Outcome:
        """Predict and learn from a batch. The baselines skip a replay."""
        positions, kept = [np.zeros(0, np.int64)], []
        rejections: dict[int, Rejection] = {}
        for start, part in events.split():
            with self._lock:
                refused, slices = self._model.step(part)
                self._keep_rejections(part, refused)
            rejections |= {start + i: rejection for i, rejection in refused.items()}
            for made in self._predictions(slices, replay):
                moved = made._replace(positions=made.positions + start) if start else made
                positions.append(moved.positions)
                if publish:
                    kept.append(moved)
        return Outcome(np.concatenate(positions), rejections, EventMetadata.of(events), kept)

    def _predictions(self, slices: Iterator[SliceResult], replay: bool) -> Iterator[Predictions]:
        while True:
            with self._lock:
                if (result := next(slices, None)) is None:
                    return
            yield from result.predictions
            for steps in () if replay else result.steps:
                with self._lock:
                    self._baselines.observe(steps, self._model.features.vocabulary.name)

    def learn(self, rows: Rows, codes: Ints) -> None:
        """As `step`, for labelled events that have no id and are vectors already."""
        list(self._predictions(self._model.learn(rows, codes), replay=False))

    def predict(self, values: Sequence[object]) -> list[bytes]:
        """Predictions for parsed events. Nothing changes, but learning goes on between a list's slices."""
        predictions: list[bytes] = []
        for at in range(0, len(values), SLICE):
            events = self._decoder.objects(values[at : at + SLICE], at + 1)
            labels = np.flatnonzero(events.record_kind == LATE_LABEL).tolist()
            if problems := dict.fromkeys(labels, _ONLY_A_LABEL) | self._problems(events):
                raise _bad(at + min(problems), len(values), problems[min(problems)])
            with self._lock:
                made = self._model.predict(events)
            predictions += [text or b"" for text in encode(EventMetadata.of(events), made).tolist()]
        return predictions

    def check(self, values: Sequence[object]) -> list[bytes | None]:
        """The ids of parsed events, all of which the model would accept."""
        events = self.read(values)
        self.validate_labels(events)
        return events.origins.ids.tolist()

    def validate_labels(self, events: Events) -> None:
        classes = self._model.classes
        with self._lock:
            refusals = [
                classes.refusal(label) if classes.code(label) < 0 else None for label in events.labels
            ]
        for i, label in enumerate(events.label.tolist() if any(refusals) else ()):
            if label >= 0 and (refusal := refusals[label]):
                raise _bad(i, events.size, refusal.message)

    def report(self, ended: bool = False, fingerprint: bool = True) -> dict[str, Any]:
        with self._lock:
            own = self._model.report(ended)
            positive = None if own["positive"] is None else list(own["per_class"]).index(own["positive"])
            baselines = self._baselines.report(own["baselines"], positive)
            if missing := self.missing_label():
                own["warnings"].insert(0, missing)
            return own | {
                "warnings": own["warnings"] + self._baselines.warnings(),
                "rejections": list(self._rejections),
                "top_features": self._top_features(exact=ended),
                "baselines": baselines,
                "fingerprint": self._model.fingerprint() if fingerprint else None,
            }

    @property
    def settings(self) -> ModelSettings:
        return self._model.settings

    @property
    def version(self) -> int:
        """How many labelled events have been learned. Reading it never waits."""
        return self._model.version

    def fingerprint(self) -> str:
        with self._lock:
            return self._model.fingerprint()

    def snapshot(self) -> bytes:
        with self._lock:
            return snapshot.dump(self._model)

    def hand_over_waiting(self, heir: Model, partitions: Flags) -> None:
        """See `Model.take_waiting`."""
        with self._lock:
            heir.take_waiting(self._model, partitions)

    def model_update(self) -> bytes:
        """What the other learners of a parallel group need of this one."""
        with self._lock:
            return model_updates.dump(self._model.model_update())

    def average(self, updates: Mapping[int, bytes]) -> None:
        """Move to the mean of this model and the others, which are keyed by partition."""
        loaded = {partition: model_updates.load(data) for partition, data in updates.items()}
        with self._lock:
            self._model.average(loaded)

    def begin_pass(self) -> None:
        with self._lock:
            self._model.begin_pass()

    def end_pass(self) -> bool:
        """Whether the perceptron went through the whole pass over a file without an update."""
        with self._lock:
            return self._model.end_pass()

    def export(self) -> dict[str, Any]:
        with self._lock:
            return self._model.export()

    def missing_label(self) -> str | None:
        with self._lock:
            return self._model.missing_label(self._label_source)

    def read(self, source: Sequence[object] | Table, first: int = 1) -> Events:
        """Events that were handed over directly, where one that cannot be read refuses them all."""
        events = self.decode(source) if isinstance(source, Table) else self._decoder.objects(source, first)
        if problems := self._problems(events):
            raise _bad(min(problems), events.size, problems[min(problems)])
        return events

    def _problems(self, events: Events) -> dict[int, str]:
        rejections = events.rejections | overflowing(events, self._model.settings)
        deletions = dict.fromkeys(np.flatnonzero(events.record_kind == SKIPPED).tolist(), "it is a deletion")
        return {i: rejection.message for i, rejection in rejections.items()} | deletions

    def _keep_rejections(self, events: Events, rejections: dict[int, Rejection]) -> None:
        """Keep the first few rejections of a file, or the latest few of a stream."""
        if self._finite:
            chosen = list(itertools.islice(rejections, REJECTIONS_SHOWN - len(self._rejections)))
        else:
            chosen = list(rejections)[-REJECTIONS_SHOWN:]
        for i in chosen:
            place = events.origins.describe(i)
            place |= {} if "offset" in place else {"row": int(events.origins.offset[i])}
            self._rejections.append(place | rejections[i]._asdict())
        del self._rejections[:-REJECTIONS_SHOWN]

    def _top_features(self, exact: bool) -> list[dict[str, Any]]:
        """Finding them reads every weight, so a wide model does it only once it has learned enough more."""
        version, top = self._top
        weights = self._model.features.vocabulary.size * self._model.classes.size
        if exact or not top or self._model.version - version > weights // 100:
            self._top = self._model.version, self._model.top_features()
        return self._top[1]


def _bad(position: int, size: int, message: str) -> BadEvent:
    return BadEvent(f"event {position + 1}: {message}" if size > 1 else message)


def warm(settings: ModelSettings) -> None:
    """Compile, or load, the kernels that these settings need, by putting a small stream through them."""
    rng = np.random.default_rng(0)
    plain = replace(ModelSettings(), learner=settings.learner, kernel=settings.kernel, window=256)
    pipeline = Pipeline(Model(plain), baselines="none")
    for classes in (2, 3):
        line = b'{"id":"%d","label":%d,"x":%f,"level":"l%d","text":"a few words"}'
        values = [line % (i, rng.integers(classes), rng.normal(), i % 3) for i in range(1500)]
        values += [b'{"id":"late","x":0}', b'{"id":"late","label":0}', b"{"]
        values.append(b'{"list":%r}' % list(range(300)))
        pipeline.step(pipeline.decode(Records.of(Spans.of(values))))
        pipeline.report()
        pipeline.report(ended=True)
    pipeline.predict([{"x": 1.0}])

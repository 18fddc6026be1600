"""Services on threads, on either broker, and what an undisturbed model makes of the same records."""

import contextlib
import json
import threading
import time
from dataclasses import replace

import numpy as np

from stream_perc.core.arrays import Spans
from stream_perc.core.records import Records
from stream_perc.kafka.interface import BrokerError, Offset, Partition
from stream_perc.model.model import Model
from stream_perc.pipeline import Pipeline
from stream_perc.service.errors import ServiceUnavailable
from stream_perc.service.service import Service
from stream_perc.service.settings import ServiceSettings
from stream_perc.service.state_records import StateKey
from stream_perc.settings import ModelSettings
from tests.streams import as_events, planted

PERCEPTRON = ModelSettings(learner="perceptron")


def events(count, seed=0, **options):
    return as_events(*planted(seed, count, **{"noise": 0.05, **options}))


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(ServiceUnavailable, BrokerError):
            if result := condition():
                return result
        time.sleep(0.02)
    raise AssertionError("the condition never held")


class Running(Service):
    """A service on its own thread. Leaving the block stops it, and raises what ended it."""

    def __enter__(self):
        self.error = None
        self.thread = threading.Thread(target=self._guarded, daemon=True)
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self.thread.join(30)
        if self.error:
            raise self.error

    def until(self, condition):
        until(lambda: self.error or condition())
        if self.error:
            raise self.error

    def reaches(self, role):
        self.until(lambda: self.status()["role"] == role)

    def _guarded(self):
        try:
            self.run()
        except Exception as error:
            self.error = error


class Stage:
    """An input topic, and the services that read it."""

    def __init__(self, broker, topic):
        self.broker, self.topic = broker, topic
        self.settings = ServiceSettings(topic, baselines="none")
        self.topics = self.settings.topics

    def partitions(self, topic=None):
        topic = topic or self.topic
        return [Partition(topic, number) for number in range(self.broker.describe(topic).partitions)]

    def send(self, items, partitions=3, *, topic=None, to=None, keys=None, timestamps=None):
        """Items go to the partitions in turn, unless `to` says where."""
        count = self.broker.create(topic or self.topic, partitions).partitions
        values = [item if isinstance(item, bytes | None) else json.dumps(item).encode() for item in items]
        to = np.arange(len(values)) % count if to is None else np.broadcast_to(to, len(values))
        keys = Spans.of(keys or [b"k%d" % i for i in range(len(values))])
        timestamps = None if timestamps is None else np.array(timestamps, np.int64)
        with contextlib.closing(self.broker.writer()) as writer:
            writer.send(
                topic or self.topic, to.astype(np.int32), Spans.of(values), keys, timestamps=timestamps
            )
            writer.flush()

    def service(self, model_settings=PERCEPTRON, broker=None, **options):
        return Running(broker or self.broker, replace(self.settings, **options), model_settings)

    def run(self, model_settings=PERCEPTRON, broker=None, **options):
        """Run a service to the end of the input, stop it, and return its last report."""
        with self.service(model_settings, broker, **options) as service:
            service.reaches("active")
            self.drain(service)
        return service.report()

    def drain(self, service):
        inputs = [
            p
            for topic in filter(None, (self.topic, service.status()["label_topic"]))
            for p in self.partitions(topic)
        ]
        ends = until(lambda: self.broker.offsets(inputs, Offset.LAST_STABLE))
        service.until(lambda: self.broker.committed(self.settings.name, inputs) == ends)

    def read(self, topic):
        """Every committed record, a partition at a time."""
        partitions = self.partitions(topic)
        at, ends = (
            self.broker.offsets(partitions, Offset.EARLIEST),
            self.broker.offsets(partitions, Offset.HIGH_WATERMARK),
        )
        parts, deadline = [], time.monotonic() + 60
        with contextlib.closing(self.broker.reader()) as reader:
            reader.seek(at)
            while any(at[p] < ends[p] for p in partitions):
                assert time.monotonic() < deadline
                for part in reader.poll(0.1):
                    parts.append(part)
                    at[part.partition] = part.position
        ordered = [part.records for part in sorted(parts, key=lambda part: part.partition)]
        return Records.concat(ordered or [Records.of(Spans.nulls(0))])

    def predictions(self):
        return [json.loads(value) for value in self.read(self.topics.predictions).values.tolist()]

    def state(self):
        """The state topic once compacted."""
        records = self.read(self.topics.state)
        latest = dict(zip(map(StateKey.decode, records.keys.tolist()), records.values.tolist(), strict=True))
        return {key: value for key, value in latest.items() if value is not None}

    def overwrite(self, key, value):
        self.send([value], topic=self.topics.state, to=0, keys=[key.encode()])

    def assert_undisturbed(self, report, model_settings=PERCEPTRON, rejected=0):
        """Each event was predicted once, as by a model that met them in that order and never stopped."""
        published, records = self.predictions(), self.read(self.topic)
        places = {
            at: i
            for i, at in enumerate(zip(records.partition.tolist(), records.offset.tolist(), strict=True))
        }
        order = [places[prediction["partition"], prediction["offset"]] for prediction in published]
        assert len(set(order)) == len(order) == records.size - rejected
        assert report["rejected"] == self.read(self.topics.rejected).size == rejected
        pipeline = Pipeline(Model(model_settings), baselines="none")
        outcome = pipeline.step(pipeline.decode(records.take(np.array(order))))
        assert published == [json.loads(value) for value in outcome.predictions.tolist()]
        expected = pipeline.report()
        for figure in ("fingerprint", "events", "labelled", "mistakes", "certificate"):
            assert report[figure] == expected[figure], (report[figure], expected[figure])

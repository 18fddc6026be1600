"""Real `stream-perc run` processes on a real broker, fed and audited through librdkafka."""

import contextlib
import json
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
import uuid
from collections import Counter, deque
from pathlib import Path

import numpy as np
import psutil
from confluent_kafka import OFFSET_END, Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from scripts.broker import Broker, free_port
from stream_perc.core.arrays import Spans
from stream_perc.core.records import Records
from stream_perc.model.model import Model
from stream_perc.pipeline import Pipeline


def until(condition, seconds=180, pause=0.05):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        if result := condition():
            return result
        time.sleep(pause)
    raise TimeoutError("the condition never held")


@contextlib.contextmanager
def broker_at(address):
    """The given address, or that of a broker started for the purpose."""
    if address:
        yield address
    else:
        with tempfile.TemporaryDirectory() as folder, Broker(Path(folder)) as broker:
            yield broker.address


class Process(subprocess.Popen):
    def __init__(self, arguments, log, python=sys.executable, source=None):
        """`source` is a folder with another release of the package, which `python -m` then finds first."""
        self.log, self.url = log, f"http://127.0.0.1:{free_port()}"
        command = [python, "-m", "stream_perc", "run", *arguments, "--listen", self.url[7:]]
        with log.open("w") as file:
            super().__init__(command, stdout=file, stderr=file, cwd=source)

    def ask(self, path, body=None):
        """None while it does not answer."""
        if self.poll() is not None:
            raise RuntimeError(f"the service ended with status {self.returncode}:\n{self.log.read_text()}")
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, {"Content-Type": "application/json"})
        with contextlib.suppress(OSError), urllib.request.urlopen(request, timeout=30) as answer:
            return json.load(answer)

    def report(self):
        return until(lambda: self.ask("/api/status"))

    def role(self):
        return (report := self.ask("/api/status")) and report["service"]["role"]

    def reaches(self, role):
        until(lambda: self.role() == role, pause=0.2)
        return self

    def cpu_seconds(self):
        return sum(psutil.Process(self.pid).cpu_times()[:2])


class Fleet(contextlib.AbstractContextManager):
    """A fresh input topic and the processes that read it. Leaving the block ends and deletes all."""

    def __init__(self, bootstrap, partitions=3, options=(), service_bootstrap=None):
        self.client = {"bootstrap.servers": bootstrap, "log_level": 0}
        self.topic, self.partitions = f"fleet-{uuid.uuid4().hex[:12]}", partitions
        self.name = f"{self.topic}-perc"
        self.arguments = ["--bootstrap", service_bootstrap or bootstrap, "--topic", self.topic, *options]
        self.processes = []
        self.admin = AdminClient(self.client)
        self.admin.create_topics([NewTopic(self.topic, partitions)])[self.topic].result()
        self._folder = tempfile.TemporaryDirectory()
        self._offsets = Consumer(self.client | {"group.id": self.name, "isolation.level": "read_uncommitted"})

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            process.wait()
        self._offsets.close()
        made = [topic for topic in self.admin.list_topics(timeout=30).topics if topic.startswith(self.topic)]
        for deletion in self.admin.delete_topics(made).values():
            deletion.result()
        self._folder.cleanup()

    def start(self, *options, **release):
        log = Path(self._folder.name, f"{len(self.processes)}.log")
        self.processes.append(Process([*self.arguments, *options], log, **release))
        return self.processes[-1]

    def committed(self):
        """The sum of the group's offsets."""
        partitions = [TopicPartition(self.topic, number) for number in range(self.partitions)]
        return sum(max(found.offset, 0) for found in self._offsets.committed(partitions, timeout=60))

    def ends(self, topic, partitions):
        self._offsets.list_topics(topic, timeout=60)  # Leaders may have moved.
        places = (TopicPartition(topic, number) for number in range(partitions))
        return sum(self._offsets.get_watermark_offsets(place, timeout=60)[1] for place in places)

    def advances(self):
        """Wait for a commit that moves the group on."""
        before = self.committed()
        until(lambda: self.committed() > before, pause=0.02)

    def drain(self):
        def drained():
            with contextlib.suppress(KafkaException):  # The coordinator or a leader may have just moved.
                return self.committed() == self.ends(self.topic, self.partitions)

        until(drained, 900)

    def consumer(self, topic, latest=False):
        options = {"group.id": "audit", "enable.auto.commit": False, "isolation.level": "read_committed"}
        consumer = Consumer(
            self.client | options | {"enable.partition.eof": True, "fetch.queue.backoff.ms": 10}
        )
        numbers = consumer.list_topics(topic, timeout=60).topics[topic].partitions
        consumer.assign([TopicPartition(topic, number, OFFSET_END if latest else 0) for number in numbers])
        return contextlib.closing(consumer)

    def read(self, topic):
        """Every committed record."""
        records, deadline = [], time.monotonic() + 900
        with self.consumer(topic) as consumer:
            unfinished = {place.partition for place in consumer.assignment()}
            while unfinished and time.monotonic() < deadline:
                for message in consumer.consume(10_000, 0.1):
                    if not message.error():
                        records.append(message)
                    elif message.error().code() == KafkaError._PARTITION_EOF:
                        unfinished.discard(message.partition())
        return records

    def predictions(self):
        return [json.loads(message.value()) for message in self.read(f"{self.name}.predictions")]


class Traffic(contextlib.AbstractContextManager):
    """Sends events, broken records, tombstones and late labels until the block is left.

    Late labels and their events keep to partition 0, so that `audit` can tell where each was processed.
    With `aborting`, every third transaction is aborted.
    """

    def __init__(self, fleet, rate=1000, aborting=False, seed=0):
        options = {"transactional.id": fleet.topic} if aborting else {"enable.idempotence": True}
        self._producer = Producer(fleet.client | options)
        self._fleet, self._rate, self._aborting = fleet, rate, aborting
        self._rng = np.random.default_rng(seed)
        self._rule = self._rng.normal(size=8)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join()
        self._producer.flush(120)

    def _run(self):
        producer, bursts = self._producer, 0
        if self._aborting:
            producer.init_transactions()
        while not self._stopping.wait(0.05):
            bursts += 1
            if self._aborting:
                producer.begin_transaction()
            for i in range(self._rate // 20):
                self._send(f"{bursts}-{i}")
            if self._aborting:
                producer.flush()
                (producer.commit_transaction if bursts % 3 else producer.abort_transaction)()
            producer.poll(0)

    def _send(self, name):
        point, luck = self._rng.normal(size=8), self._rng.random()
        event = {"id": name, "x": point.round(4).tolist()}
        label = {"label": "up" if point @ self._rule + self._rng.normal() / 4 > 0 else "down"}
        partition, values = int(self._rng.integers(self._fleet.partitions)), [json.dumps(event | label)]
        if luck < 0.02:
            values = ["{broken" if luck < 0.01 else None]
        elif luck < 0.05:
            partition, values = 0, [json.dumps(event), json.dumps({"id": name} | label)]
        for value in values:
            self._producer.produce(self._fleet.topic, value, name, partition)


def audit(fleet, report, settings=None):
    """Check that each record was predicted, rejected, or counted as a label or a skip, exactly once.

    Given the model's settings, also check the predictions and the fingerprint against an undisturbed model
    fed the same records in the same order. Returns the number of records.
    """
    kinds = {"event": {}, "label": {}, "broken": {}, "tombstone": {}}
    for message in fleet.read(fleet.topic):
        kinds[_kind(message.value())][message.partition(), message.offset()] = message
    events, labels, broken, tombstones = kinds.values()
    published = fleet.predictions()
    rejected = [dict(message.headers()) for message in fleet.read(f"{fleet.name}.rejected")]
    assert Counter((p["partition"], p["offset"]) for p in published) == Counter(events.keys())
    assert Counter((int(r["partition"]), int(r["offset"])) for r in rejected) == Counter(broken.keys())
    counts = report["events"], report["labelled"], report["rejected"], report["skipped"]
    expected = len(events) + len(labels), len(events), len(broken), len(tombstones)
    assert counts == expected, (counts, expected, report["join"])
    assert report["service"]["inexact_recoveries"] == 0, report["warnings"]
    if settings:
        pipeline = Pipeline(Model(settings), baselines="none")
        outcome = pipeline.step(pipeline.decode(_records(_in_order(published, events, labels))))
        for prediction, undisturbed in zip(published, outcome.predictions.tolist(), strict=True):
            assert prediction == json.loads(undisturbed), (prediction, undisturbed)
        assert report["fingerprint"] == pipeline.report()["fingerprint"]
    return sum(map(len, kinds.values()))


def _kind(value):
    if value is None:
        return "tombstone"
    return "event" if b'"x"' in value else "label" if b'"label"' in value else "broken"


def _in_order(published, events, labels):
    """A prediction's version tells how many late labels were learned before it."""
    ordered, unplaced, learned = [], deque(labels[place] for place in sorted(labels)), 0
    for prediction in published:
        ordered += [unplaced.popleft() for _ in range(prediction["version"] - learned)]
        ordered.append(events[prediction["partition"], prediction["offset"]])
        learned = prediction["version"] + (b'"label"' in ordered[-1].value())
    return [*ordered, *unplaced]


def _records(messages):
    return Records.of(Spans.of([message.value() for message in messages]))._replace(
        partition=np.array([message.partition() for message in messages], np.int32),
        offset=np.array([message.offset() for message in messages], np.int64),
        timestamp=np.array([message.timestamp()[1] for message in messages], np.int64),
    )

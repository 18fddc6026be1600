"""A real service behind a real server, and a client for it."""

import contextlib
import http.client
import itertools
import json
import threading
import time
from typing import NamedTuple
from urllib.parse import urlsplit

import pytest
from prometheus_client.parser import text_string_to_metric_families

from stream_perc.core.arrays import Spans
from stream_perc.demo.run import Demo
from stream_perc.demo.scenarios import SCENARIOS
from stream_perc.service.service import Service
from stream_perc.service.settings import ServiceSettings
from stream_perc.settings import ModelSettings
from stream_perc.web.server import serve
from tests.simulated_broker import SimulatedBroker

TOPIC = "events"
PERCEPTRON = ModelSettings(learner="perceptron")


def eventually(check, seconds=120):
    """The first true value of `check()`. The limit allows for compiling on a busy machine."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(ConnectionError):
            if value := check():
                return value
        time.sleep(0.05)
    pytest.fail(f"not so after {seconds} s")


def events(scenario, count):
    return list(itertools.islice(SCENARIOS[scenario].events(), count))


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Client:
    def __init__(self, url, token=None):
        self.port = urlsplit(url).port
        self.url = f"http://127.0.0.1:{self.port}"
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}

    def send(self, method, path, body=None, headers=None):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method, path, body, self.headers | (headers or {}))
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())

    def get(self, path, headers=None):
        return self.send("GET", path, None, headers)

    def post(self, path, value, headers=None):
        body = value if isinstance(value, bytes) else json.dumps(value).encode()
        return self.send("POST", path, body, {"Content-Type": "application/json"} | (headers or {}))

    def report(self, when=lambda report: True):
        def check():
            answer = self.get("/api/status")
            return answer.status == 200 and when(answer.json) and answer.json

        return eventually(check)

    def metrics(self):
        """Each sample's value, by its name without the prefix and its labels' values."""
        families = text_string_to_metric_families(self.get("/metrics").body.decode())
        return {
            (sample.name.removeprefix("stream_perc_"), *sample.labels.values()): sample.value
            for family in families
            for sample in family.samples
        }


def make_broker(partitions=1):
    broker = SimulatedBroker()
    broker.create(TOPIC, partitions)
    return broker


def write(broker, values, partition=0):
    """Put records on the topic as another producer would, unchecked."""
    writer = broker.writer()
    encoded = [value if isinstance(value, bytes) else json.dumps(value).encode() for value in values]
    writer.send(TOPIC, partition, Spans.of(encoded))
    writer.commit()


@contextlib.contextmanager
def _on_a_thread(run, service):
    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        eventually(service.ready)
        yield
    finally:
        service.stop()
        thread.join(30)


@contextlib.contextmanager
def running(broker, model=PERCEPTRON, **settings):
    service = Service(broker, ServiceSettings(TOPIC, **settings), model)
    with _on_a_thread(service.run, service):
        yield service


@contextlib.contextmanager
def served(broker, model=PERCEPTRON, **settings):
    with running(broker, model, **settings) as service, serve(service, "127.0.0.1:0", None) as url:
        yield Client(url)


@contextlib.contextmanager
def demo(scenario, rate):
    made = Demo(SCENARIOS[scenario], rate)
    with _on_a_thread(made.run, made.service), serve(made.service, "127.0.0.1:0", None, made.controls) as url:
        yield Client(url)

"""Brokers that a test may throttle, cut off, reassign or kill."""

import contextlib
import uuid

import pytest

from scripts.broker import NoBroker
from scripts.cluster import Cluster
from stream_perc.kafka.broker import KafkaBroker
from stream_perc.kafka.settings import KafkaSettings
from stream_perc.kafka.wire import pool
from tests.programs import missing
from tests.service.harness import Stage


@contextlib.contextmanager
def running(folder, replicated):
    try:
        cluster = Cluster(folder, replicated)
    except NoBroker as error:
        missing(f"no Kafka broker: {error}")
    with cluster:
        yield cluster


def settings_for(addresses, **options):
    return KafkaSettings(tuple(addresses.split(",")), **options)


def connected(addresses, **options):
    return contextlib.closing(KafkaBroker(settings_for(addresses, **options)))


@pytest.fixture
def observer(cluster, monkeypatch):
    """A stage whose own reads and writes go round the links, under a client id that has no quota."""
    options = pool.connection_options
    direct = settings_for(cluster.direct).bootstrap
    monkeypatch.setattr(
        pool,
        "connection_options",
        lambda settings: options(settings) | ({"client_id": "test"} if settings.bootstrap == direct else {}),
    )
    with connected(cluster.direct) as log:
        yield Stage(log, f"events-{uuid.uuid4().hex[:8]}")


@pytest.fixture
def linked(cluster):
    """A log that goes through the links. Whatever the test did to the cluster is undone."""
    with connected(cluster.linked) as log:
        yield log
    for broker, link in zip(cluster.brokers, cluster.links, strict=True):
        link.rate = None
        link.passing.set()
        if broker.process.poll() is not None:
            broker.start()
    cluster.set_quotas()
    cluster.settle()

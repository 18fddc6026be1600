import contextlib

import pytest

from stream_perc.kafka.broker import KafkaBroker
from stream_perc.service import active_task
from tests.service.harness import Stage
from tests.simulated_broker import SimulatedBroker


@pytest.fixture
def stage():
    return Stage(SimulatedBroker(), "events")


@pytest.fixture
def kafka_stage(kafka_settings, topic):
    with contextlib.closing(KafkaBroker(kafka_settings)) as broker:
        yield Stage(broker, topic)


@pytest.fixture(params=["stage", "kafka_stage"])
def either_stage(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def eager_snapshots(monkeypatch):
    monkeypatch.setattr(active_task, "REPLAY_SECONDS", 0.0)

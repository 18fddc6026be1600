import contextlib
import dataclasses

import pytest

from stream_perc.kafka.broker import KafkaBroker
from tests.simulated_broker import SimulatedBroker


@pytest.fixture
def kafka(kafka_settings, topic):
    with contextlib.closing(
        KafkaBroker(dataclasses.replace(kafka_settings, transaction_timeout=20))
    ) as broker:
        yield broker


@pytest.fixture(params=["memory", "kafka"])
def broker(request):
    return SimulatedBroker() if request.param == "memory" else request.getfixturevalue("kafka")


@pytest.fixture
def name(broker, request):
    """A topic name that is free in `broker`."""
    return "events" if isinstance(broker, SimulatedBroker) else request.getfixturevalue("topic")

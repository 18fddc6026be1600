import contextlib
import dataclasses

import pytest

from stream_perc.kafka.broker import KafkaBroker
from stream_perc.kafka.memory import MemoryBroker


@pytest.fixture
def kafka(kafka_settings, topic):
    with contextlib.closing(
        KafkaBroker(dataclasses.replace(kafka_settings, transaction_timeout=20))
    ) as broker:
        yield broker


@pytest.fixture(params=["memory", "kafka"])
def broker(request):
    return MemoryBroker() if request.param == "memory" else request.getfixturevalue("kafka")


@pytest.fixture
def name(broker, request):
    """A topic name that is free in `broker`."""
    return "events" if isinstance(broker, MemoryBroker) else request.getfixturevalue("topic")

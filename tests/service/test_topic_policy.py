"""The service's topics on a real broker with a CreateTopicPolicy."""

import contextlib
from dataclasses import replace

import pytest

from stream_perc.errors import UserError
from stream_perc.kafka.broker import KafkaBroker
from stream_perc.kafka.settings import KafkaSettings
from stream_perc.service.context import Context
from stream_perc.service.topics import create_topics
from tests.service.harness import Stage, events

MIB = 1 << 20
STATE = {
    "cleanup.policy": "compact",
    "segment.bytes": 16 * MIB,
    "segment.ms": 60_000,
    "min.cleanable.dirty.ratio": 0.1,
    "delete.retention.ms": 600_000,
}
MIX = {
    "cleanup.policy": "delete",
    "segment.bytes": 32 * MIB,
    "retention.ms": -1,
    "retention.bytes": 256 * MIB,
}
WEEK = 604_800_000


@pytest.fixture(scope="module")
def broker(policy_broker):
    with contextlib.closing(KafkaBroker(KafkaSettings((policy_broker.address,)))) as broker:
        yield broker


@pytest.mark.parametrize(
    ("rules", "state", "mix"),
    [
        ("open", {}, {}),
        (
            "confluent",
            {"segment.bytes": 50 * MIB, "min.cleanable.dirty.ratio": 0.5},
            {"segment.bytes": 50 * MIB},
        ),
        (
            "serverless",
            {
                "segment.bytes": 1024 * MIB,
                "segment.ms": WEEK,
                "min.cleanable.dirty.ratio": 0.5,
                "delete.retention.ms": 86_400_000,
            },
            {"segment.bytes": 1024 * MIB},
        ),
        ("timed", {"segment.ms": 14_400_000}, {"retention.bytes": -1, "retention.ms": WEEK}),
    ],
)
def test_the_topics_get_the_best_settings_allowed_and_one_line_says_so(broker, caplog, rules, state, mix):
    settings = replace(Stage(broker, broker.create(rules).name).settings, parallel=True)
    for _ in range(2):
        create_topics(Context(broker, settings, None))
    for topic, expected in (settings.topics.state, STATE | state), (settings.topics.mix, MIX | mix):
        assert broker.config(topic).items() >= {(name, str(value)) for name, value in expected.items()}
    assert len(caplog.messages) == bool(state)
    assert all(name in caplog.text for name in state | mix)


def test_the_first_start_succeeds(broker):
    stage = Stage(broker, "confluent.events")
    stage.send(events(100))
    stage.assert_undisturbed(stage.run())


def test_a_refusal_of_compaction_names_it(broker):
    stage = Stage(broker, broker.create("uncompacted").name)
    with pytest.raises(UserError, match=r"uncompacted-perc.state.*Not allowed here.*cleanup.policy=compact"):
        stage.run()

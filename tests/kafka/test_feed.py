import types

import confluent_kafka
import pytest

from scripts.broker import free_port
from stream_perc.core.arrays import Spans
from stream_perc.errors import UserError
from stream_perc.kafka import feed as feeding
from stream_perc.kafka.feed import feed
from stream_perc.kafka.interface import Partition
from stream_perc.kafka.settings import KafkaSettings
from tests.kafka.helpers import librdkafka_rows, partitions, read, values

VALUES = [b'{"n": %d, "pad": "%s"}' % (i, b"x" * 200) for i in range(10_000)]
KEYS = [b"key%d" % (i % 37) for i in range(10_000)]


def batches(size=7000, count=10_000):
    for at in range(0, count, size):
        stop = min(at + size, count)
        yield Spans.of(VALUES[at:stop]), Spans.of(KEYS[at:stop])


def test_events_go_in_order_to_one_partition(bootstrap, kafka, kafka_settings, topic):
    assert feed(kafka_settings, topic, batches(), partitions=3) == 10_000
    first, *others = partitions(kafka, topic)
    assert [row[2:] for row in librdkafka_rows(bootstrap, first)] == list(zip(KEYS, VALUES, strict=True))
    assert [values(kafka, partition) for partition in others] == [[], []]


def test_keys_are_spread_as_librdkafka_spreads_them_for_java(bootstrap, kafka, kafka_settings, topic):
    theirs = kafka.create(f"{topic}.theirs", 5).name
    producer = confluent_kafka.Producer({"bootstrap.servers": bootstrap, "partitioner": "murmur2"})
    for key, value in zip(KEYS[:500], VALUES, strict=False):
        producer.produce(theirs, value, key)
    producer.flush()
    feed(kafka_settings, topic, batches(200, 500), spread=True, partitions=5)
    for number in range(5):
        assert values(kafka, Partition(topic, number)) == values(kafka, Partition(theirs, number)) != []


@pytest.mark.parametrize("count", [10, 7000])
def test_what_came_before_a_bad_row_is_stored(kafka, kafka_settings, topic, count):
    def failing():
        yield from batches(count=count)
        raise UserError("a bad row")

    with pytest.raises(UserError, match="a bad row"):
        feed(kafka_settings, topic, failing())
    assert len(read(kafka, Partition(topic, 0))) == count


@pytest.mark.parametrize("rate", [0.5, 100, 50_000])
def test_events_come_when_they_are_due(monkeypatch, rate):
    clock = types.SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(feeding, "time", clock)
    sent = []
    for part, _ in feeding._paced(batches(700, 2000), rate):
        assert clock.now == pytest.approx(len(sent) / rate)
        assert part.size <= max(1, rate * 0.01)
        sent += part.tolist()
    assert sent == VALUES[:2000]


def test_a_broker_that_stays_down_is_the_users_to_mend(monkeypatch, caplog):
    monkeypatch.setattr(feeding, "_START_SECONDS", 0)
    with pytest.raises(UserError, match="cannot reach Kafka"):
        feed(KafkaSettings((f"127.0.0.1:{free_port()}",)), "events", batches())
    assert ["trying again" in message for message in caplog.messages] == [True]

"""On a real broker, our batches against kafka-python's public path and against librdkafka."""

import time

import confluent_kafka
import numpy as np
import pytest
from confluent_kafka.admin import AdminClient, NewPartitions
from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from stream_perc.core.arrays import Spans
from stream_perc.kafka.interface import MissingTopic, Offset, OutOfRange, Partition
from tests.kafka.helpers import librdkafka_messages, librdkafka_rows, read, spans, until, values

CODECS = ["gzip", "snappy", "lz4", "zstd"]
KEYS = [None if i % 3 == 0 else b"key%d" % i for i in range(300)]
VALUES = [None if i % 12 == 1 else b"value %d " % i * (i % 90) for i in range(300)]


@pytest.fixture
def first(kafka, topic):
    kafka.create(topic)
    return Partition(topic, 0)


def test_every_codec_of_both_clients_is_read(bootstrap, kafka, first):
    for codec in [None, *CODECS]:
        options = {
            "bootstrap.servers": bootstrap,
            "compression.type": codec or "none",
            "batch.num.messages": 120,
        }
        theirs = confluent_kafka.Producer(options)
        theirs.list_topics(first.topic)
        public = KafkaProducer(
            bootstrap_servers=bootstrap, compression_type=codec, batch_size=100_000, linger_ms=50
        )
        for key, value in zip(KEYS, VALUES, strict=True):
            theirs.produce(first.topic, value, key, headers={"h": b"x", "none": None})
        theirs.flush()
        for key, value in zip(KEYS, VALUES, strict=True):
            public.send(first.topic, value, key, [("h", b"x")])
        public.close()
    found = read(kafka, first)
    assert [row[2:] for row in found] == list(zip(KEYS, VALUES, strict=True)) * 10
    assert found == librdkafka_rows(bootstrap, first)
    assert read(kafka, first, start=1234) == found[1234:]


def test_both_clients_read_what_we_write(bootstrap, kafka, first):
    times = int(time.time() * 1000) - np.arange(300) ** 2
    writer = kafka.writer(first.topic)
    headers = {"reason": Spans.of([b"%d" % i for i in range(300)]), "é": Spans.nulls(300)}
    writer.send(*first, Spans.of(VALUES), Spans.of(KEYS), headers=headers, timestamps=times)
    writer.commit()
    until(lambda: kafka.offsets([first], Offset.LAST_STABLE)[first])
    expected = [(times[i], KEYS[i], VALUES[i], [("reason", b"%d" % i), ("é", None)]) for i in range(300)]
    messages = librdkafka_messages(bootstrap, first)
    assert [(m.timestamp()[1], m.key(), m.value(), m.headers()) for m in messages] == expected
    options = {
        "isolation_level": "read_committed",
        "auto_offset_reset": "earliest",
        "consumer_timeout_ms": 60_000,
    }
    with KafkaConsumer(bootstrap_servers=bootstrap, **options) as public:
        public.assign([TopicPartition(*first)])
        records = [next(public) for _ in expected]
    assert [(r.timestamp, r.key, r.value, r.headers) for r in records] == expected


def test_interleaved_transactions_are_read_as_librdkafka_reads_them(bootstrap, kafka, first):
    random, producers, kept = np.random.default_rng(0), {}, set()
    for codec in "none", "zstd", "lz4":
        options = {
            "transactional.id": f"{first.topic}-{codec}",
            "compression.type": codec,
            "retry.backoff.ms": 5,
        }
        producer = confluent_kafka.Producer({"bootstrap.servers": bootstrap, "linger.ms": 0, **options})
        producer.init_transactions()
        producer.list_topics(first.topic)
        producer.begin_transaction()
        producers[producer] = []
    for step in range(60):
        producer = list(producers)[random.integers(3)]
        producers[producer].append(b"%d " % step * 50)
        producer.produce(first.topic, producers[producer][-1])
        producer.flush()
        if (choice := random.random()) < 0.5:
            kept.update(producers[producer] if choice < 0.25 else ())
            producer.commit_transaction() if choice < 0.25 else producer.abort_transaction()
            producer.begin_transaction()
            producers[producer] = []
    for producer in producers:
        producer.abort_transaction()
    found = read(kafka, first)
    assert {row[-1] for row in found} == kept and 10 < len(kept) < 50
    assert found == librdkafka_rows(bootstrap, first)
    for start in 7, 30, 55:
        assert read(kafka, first, start) == [row for row in found if row[0] >= start]


def test_the_broker_may_stamp_and_compress_what_we_write(bootstrap, kafka, topic):
    kafka.create(topic, config={"message.timestamp.type": "LogAppendTime", "compression.type": "zstd"})
    writer, first = kafka.writer(), Partition(topic, 0)
    writer.send(*first, Spans.of(VALUES), timestamps=np.arange(300))
    writer.commit()
    found = read(kafka, first)
    assert found == librdkafka_rows(bootstrap, first) and found[0][1] > 300


def test_changes_to_a_topic_are_noticed(bootstrap, kafka, first):
    admin, made = AdminClient({"bootstrap.servers": bootstrap}), kafka.describe(first.topic)
    writer, reader, member = kafka.writer(), kafka.reader(), kafka.member(first.topic, [first.topic])
    writer.send(*first, spans(b"a", b"b", b"c"))
    writer.commit()
    (deletion,) = admin.delete_records([confluent_kafka.TopicPartition(*first, 2)]).values()
    deletion.result(60)
    assert values(kafka, first, kafka.offsets([first], Offset.EARLIEST)[first]) == [b"c"]
    reader.seek({first: 0})
    with pytest.raises(OutOfRange):
        reader.poll(30)

    assigned = dict(until(member.assignment))
    admin.create_partitions([NewPartitions(first.topic, 2)])[first.topic].result()
    until(lambda: member.assignment().items() > assigned.items())

    admin.delete_topics([first.topic])[first.topic].result()
    reader.seek({first: 3})
    with pytest.raises(MissingTopic):
        reader.poll(30)
    assert kafka.create(first.topic).id != made.id

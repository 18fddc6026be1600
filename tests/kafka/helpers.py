import time

import confluent_kafka

from stream_perc.core.arrays import Spans
from stream_perc.kafka.interface import Offset, Partition


def spans(*items):
    return Spans.of(items)


def until(condition, seconds=60):
    """Wait for a true value, and return it."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def partitions(broker, topic):
    return [Partition(topic, number) for number in range(broker.describe(topic).partitions)]


def fetches(reader, positions, ends):
    """Everything that the reader hands over on its way from `positions` to `ends`."""
    reader.seek(positions)
    positions, deadline = dict(positions), time.monotonic() + 60
    while any(positions[partition] < end for partition, end in ends.items()):
        assert time.monotonic() < deadline, f"stuck at {positions}"
        for fetched in reader.poll(0.5):
            positions[fetched.partition] = fetched.position
            yield fetched


def rows(records):
    """(offset, timestamp, key, value) for each record."""
    columns = (
        records.offset.tolist(),
        records.timestamp.tolist(),
        records.keys.tolist(),
        records.values.tolist(),
    )
    return list(zip(*columns, strict=True))


def read(broker, partition, start=0):
    """The partition's committed rows, once every transaction in it has ended."""
    until(
        lambda: (
            broker.offsets([partition], Offset.LAST_STABLE)
            == broker.offsets([partition], Offset.HIGH_WATERMARK)
        )
    )
    reader = broker.reader()
    found = fetches(reader, {partition: start}, broker.offsets([partition], Offset.LAST_STABLE))
    found = [row for fetched in found for row in rows(fetched.records)]
    reader.close()
    return found


def values(broker, partition, start=0):
    return [row[-1] for row in read(broker, partition, start)]


def librdkafka_messages(bootstrap, partition, start=0):
    """The partition's committed messages as a client of another make sees them, checksums checked."""
    options = {
        "group.id": "unused",
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "check.crcs": True,
    }
    consumer = confluent_kafka.Consumer({"bootstrap.servers": bootstrap, "fetch.wait.max.ms": 10, **options})
    consumer.assign([confluent_kafka.TopicPartition(*partition, start)])
    messages = []
    while not (message := consumer.poll(60)).error():
        messages.append(message)
    consumer.close()
    assert message.error().code() == confluent_kafka.KafkaError._PARTITION_EOF
    return messages


def librdkafka_rows(bootstrap, partition, start=0):
    messages = librdkafka_messages(bootstrap, partition, start)
    return [
        (message.offset(), message.timestamp()[1], message.key(), message.value()) for message in messages
    ]

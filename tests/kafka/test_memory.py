import pytest

from stream_perc.core.arrays import Spans
from stream_perc.kafka.interface import Offset, OutOfRange, Partition
from stream_perc.kafka.memory import MemoryBroker
from stream_perc.kafka.memory_partition import batch_bytes
from tests.kafka.helpers import read, spans

FIRST = Partition("events", 0)


def held(broker):
    return sum(map(batch_bytes, broker.partition(FIRST).batches))


def test_old_records_age_out():
    broker = MemoryBroker(retention_bytes=100_000)
    broker.create("events")
    writer, reader = broker.writer(), broker.reader()
    for _ in range(300):
        writer.send(*FIRST, Spans.of([b"x" * 100] * 20))
        assert held(broker) <= 100_000
    reader.seek({FIRST: 0})
    with pytest.raises(OutOfRange):
        reader.poll(0)
    assert read(broker, FIRST, broker.offsets([FIRST], Offset.EARLIEST)[FIRST])[-1][0] == 300 * 20 - 1


def test_compaction_keeps_the_last_value_of_every_key():
    broker = MemoryBroker(retention_bytes=50_000)
    broker.create("events", config={"cleanup.policy": "compact"})
    writer = broker.writer()
    writer.send(*FIRST, spans(b"first", b"doomed"), spans(b"kept", b"deleted"))
    writer.send(*FIRST, spans(None), spans(b"deleted"))
    for i in range(300):
        writer.send(*FIRST, spans(b"%d" % i), spans(b"changing"))
        assert held(broker) <= 50_000
    assert {key: value for *_, key, value in read(broker, FIRST)} == {b"kept": b"first", b"changing": b"299"}

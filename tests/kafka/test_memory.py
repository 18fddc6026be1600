import pytest

from stream_perc.core.arrays import Spans
from stream_perc.kafka.interface import Offset, OutOfRange, Partition
from stream_perc.kafka.memory import MemoryBroker
from tests.kafka.helpers import read, spans

FIRST = Partition("events", 0)


def held(log):
    return sum(batch.bytes for batch in log.partition(FIRST).batches)


def test_old_records_age_out():
    log = MemoryBroker(retention_bytes=100_000)
    log.create("events")
    writer, reader = log.writer("id"), log.reader()
    for _ in range(300):
        writer.send(*FIRST, Spans.of([b"x" * 100] * 20))
        writer.commit()
        assert held(log) <= 100_000
    reader.seek({FIRST: 0})
    with pytest.raises(OutOfRange):
        reader.poll(0)
    assert read(log, FIRST, log.offsets([FIRST], Offset.EARLIEST)[FIRST])[-1][0] == 300 * 21 - 2


def test_compaction_keeps_the_last_value_of_every_key():
    log = MemoryBroker(retention_bytes=50_000)
    log.create("events", config={"cleanup.policy": "compact"})
    writer = log.writer("id")
    writer.send(*FIRST, spans(b"first", b"doomed"), spans(b"kept", b"deleted"))
    writer.send(*FIRST, spans(None), spans(b"deleted"))
    for i in range(300):
        writer.send(*FIRST, spans(b"%d" % i), spans(b"changing"))
        writer.commit()
        assert held(log) <= 50_000
    assert {key: value for *_, key, value in read(log, FIRST)} == {b"kept": b"first", b"changing": b"299"}

"""Splitting and framing, against kafka-python's record classes, which do the same a record at a time."""

import gzip
import itertools

import lz4.frame
import numpy as np
import pytest
import zstandard
from crc32c import crc32c
from hypothesis import given, settings
from hypothesis import strategies as st
from kafka.partitioner import murmur2
from kafka.record.memory_records import MemoryRecords, MemoryRecordsBuilder

from stream_perc.core.arrays import Spans
from stream_perc.core.headers import header_values
from stream_perc.core.records import NO_TIME
from stream_perc.kafka.interface import Partition, Unreadable
from stream_perc.kafka.outgoing import Outgoing
from stream_perc.kafka.partitioner import partitions_of
from stream_perc.kafka.wire import codecs
from stream_perc.kafka.wire.batch_decoder import Batches
from stream_perc.kafka.wire.batch_encoder import ProducerIdentity, RecordBatch, Unframed
from stream_perc.kafka.wire.batch_header import CONTROL, CRC_FROM, HEADER, HEADER_SIZE, LENGTH_FROM
from tests.kafka.helpers import rows

FIRST = Partition("events", 0)
seeded = settings(derandomize=True, deadline=None)
texts = st.none() | st.binary(max_size=10) | st.integers(50, 300).map(b"ab".__mul__)
records = st.lists(
    st.tuples(st.integers(0, 2**42), texts, texts, st.binary(max_size=3)), min_size=1, max_size=20
)


def stored(items, offset=0, codec=0, magic=2):
    builder = MemoryRecordsBuilder(magic, codec, 1 << 30)
    for time, key, value, header in items:
        builder.append(time, key, value, [("h", header)] if magic == 2 else [])
    builder.close()
    return offset.to_bytes(8) + bytes(builder.buffer())[8:]


def altered(batch, body=None, **fields):
    """The batch with another body or header fields, and a checksum to match."""
    data = bytearray(batch if body is None else batch[:HEADER_SIZE] + body)
    header = np.frombuffer(data, HEADER, 1)
    for name, value in {"length": len(data) - LENGTH_FROM, **fields}.items():
        header[name] = value
    header["crc"] = crc32c(data[CRC_FROM:])
    return bytes(data)


def split(data, position=0, budget=1 << 30):
    batches = Batches(FIRST, position, data)
    while batches:
        yield from rows(batches.take(budget))


ONE = [(5, b"key", b"value", b"")]


@seeded
@given(st.lists(st.tuples(records, st.integers(0, 4), st.integers(0, 3)), max_size=5), st.data())
def test_any_fetch_splits_into_its_records(batches, data):
    fetch, expected, offset = b"", [], 0
    for items, codec, gap in batches:
        fetch += stored(items, offset + gap, codec)
        expected += [(offset + gap + i, *item[:3]) for i, item in enumerate(items)]
        offset += gap + len(items)
    cut_short = stored(ONE, offset)[: data.draw(st.integers(0, 70))]
    position, budget = data.draw(st.integers(0, offset)), data.draw(st.integers(1, 5000))
    assert list(split(fetch + cut_short, position, budget)) == [row for row in expected if row[0] >= position]


@seeded
@given(records, st.integers(0, 4))
def test_headers_come_with_their_records(items, codec):
    found = Batches(FIRST, 0, stored(items, 0, codec)).take(1 << 30)
    assert header_values(found.headers, "h").tolist() == [item[3] for item in items]


def test_records_without_headers_carry_none():
    builder = MemoryRecordsBuilder(2, 0, 1 << 20)
    builder.append(5, None, b"value")
    builder.close()
    assert Batches(FIRST, 0, bytes(builder.buffer())).take(1 << 20).headers is None


def test_a_changed_bit_is_found_in_whichever_batch_it_lies():
    size = len(stored(ONE))
    for batch, at in itertools.product(range(3), range(CRC_FROM - 4, size)):
        fetch, found = bytearray().join(stored(ONE, offset) for offset in range(3)), []
        fetch[batch * size + at] ^= 1
        with pytest.raises(Unreadable, match="checksum"):
            found.extend(row[0] for row in split(bytes(fetch)))
        assert found == list(range(batch))


@seeded
@given(st.lists(records, min_size=1, max_size=3), st.integers(100, 3000))
def test_framed_batches_hold_their_records_within_the_limit(sends, limit):
    batches = [RecordBatch(limit)]
    for items in sends:
        times, keys, values, headers = zip(*items, strict=True)
        outgoing = Outgoing.of(Spans.of(values), Spans.of(keys), {"h": Spans.of(headers)}, np.array(times))
        which = np.arange(len(items))
        while len(which := which[batches[-1].add(Unframed.of(outgoing), which) :]):
            batches.append(RecordBatch(limit))
    found = []
    for batch in batches:
        data = bytes(batch.seal(ProducerIdentity(7, 3, True), 11))
        assert len(data) <= limit or batch.count == 1
        (read,) = MemoryRecords(data)
        assert read.validate_crc() and read.is_transactional
        assert (read.producer_id, read.producer_epoch, read.base_sequence) == (7, 3, 11)
        inside = list(read)
        assert [record.offset for record in inside] == list(range(read.last_offset_delta + 1))
        assert read.max_timestamp == max(record.timestamp for record in inside)
        found += [
            (record.timestamp, record.key, record.value, dict(record.headers)["h"]) for record in inside
        ]
    assert found == [item for items in sends for item in items]


@seeded
@given(st.lists(st.binary(max_size=40), max_size=20), st.integers(1, 100))
def test_keys_get_the_partitions_that_other_clients_give_them(keys, count):
    assert partitions_of(Spans.of(keys), count).tolist() == [
        (murmur2(key) & 0x7FFFFFFF) % count for key in keys
    ]


def test_records_without_keys_take_the_partitions_in_turn():
    assert partitions_of(Spans.nulls(5), 3).tolist() == [0, 1, 2, 0, 1]


def test_a_record_without_a_time_has_none():
    assert next(split(altered(stored(ONE), first_time=-1)))[1] == NO_TIME


BOMB = bytes(codecs.LIMIT + 1)
FLAWS = {
    "checksum": lambda batch: batch[:-1] + b"?",
    "malformed": lambda batch: altered(batch, count=2**31 - 1),
    "are malformed": lambda batch: altered(batch, batch[HEADER_SIZE:] + b"extra"),
    "unknown": lambda batch: altered(batch, attributes=7),
    "cannot be decompressed": lambda batch: altered(batch, attributes=4),
    "expand": lambda batch: altered(batch, zstandard.compress(BOMB), attributes=4),
    "expand to": lambda batch: altered(batch, lz4.frame.compress(BOMB), attributes=3),
    "more than 64 MiB": lambda batch: altered(batch, gzip.compress(BOMB, 1), attributes=1),
}


@pytest.mark.parametrize("cause", FLAWS)
def test_a_bad_batch_is_refused_after_the_good_ones_before_it(cause):
    found = split(stored(ONE, 0) + FLAWS[cause](stored(ONE * 2, 1)) + stored(ONE, 3))
    assert next(found) == (0, 5, b"key", b"value")
    with pytest.raises(Unreadable, match=cause) as raised:
        next(found)
    assert (raised.value.offset, raised.value.resume) == (1, 3)


def test_the_old_message_format_is_refused():
    with pytest.raises(Unreadable, match="older"):
        list(split(stored(ONE, magic=1)))


@pytest.mark.parametrize("codec", range(5))
def test_damage_under_a_good_checksum_is_refused_or_stays_within_the_buffer(codec):
    random, batch, refused = (
        np.random.default_rng(codec),
        stored([(5, b"k", b"v" * 50, b"")] * 5, codec=codec),
        0,
    )
    for _ in range(300):
        body = bytearray(batch[HEADER_SIZE:])
        body[random.integers(len(body))] = random.integers(256)
        try:
            taken = Batches(FIRST, 0, altered(batch, body[: random.integers(2 * len(body))])).take(1)
        except Unreadable:
            refused += 1
            continue
        for part in taken.keys, taken.values:
            assert ((part.start >= 0) & (part.start + part.length <= len(part.data))).all()
    assert refused > 100


def test_compressed_batches_expand_only_as_they_are_taken():
    data = b"".join(stored([(0, None, bytes(100_000), b"")], offset, codec=4) for offset in range(50))
    batches = Batches(FIRST, 0, data)
    assert (batches.take(250_000).size, batches.position) == (3, 3)


@pytest.mark.parametrize("xerial", [False, True])
def test_snappy_is_judged_by_the_length_that_it_declares(xerial):
    block = b"\xff\xff\xff\xff\x0f\0a"
    body = b"\x82SNAPPY\0" + bytes(8) + len(block).to_bytes(4) + block if xerial else block
    with pytest.raises(Unreadable, match="expand to more than"):
        list(split(altered(stored(ONE), body, attributes=2)))


def test_counts_that_lie_take_no_memory():
    fetch = b"".join(altered(stored(ONE, offset), count=2**31 - 1) for offset in range(50_000))
    with pytest.raises(Unreadable, match="malformed"):
        list(split(fetch))


def test_offsets_must_rise_within_their_batch():
    twice = stored(ONE)[HEADER_SIZE:] * 2
    for batch in (altered(stored(ONE * 2), twice), altered(stored(ONE * 2), last_offset_delta=0)):
        with pytest.raises(Unreadable, match="malformed"):
            list(split(batch))


def test_the_position_is_past_every_record_that_was_taken():
    batches = Batches(FIRST, 0, stored(ONE * 3) + altered(stored(ONE), attributes=CONTROL))
    assert (batches.take(1 << 20).size, batches.position) == (3, 3)

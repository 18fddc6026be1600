"""Avro that is read a column at a time gives just what it gives a record at a time."""

import json
import math
import random
import struct

import pytest

from stream_perc.core.arrays import Spans
from stream_perc.decode import avro as module
from stream_perc.decode.avro import MIN_COLUMNAR, avro_reader
from stream_perc.decode.schemas import Schema
from tests.decode.reading import decode, ids_of, labels_of, named
from tests.decode.test_framing import BODY, ROW, avro, framed, record_of

FLAT = record_of(
    "Flat",
    id=["double", "null"],
    label=["null", {"type": "enum", "name": "Side", "symbols": ["left", "right"]}],
    flag=["null", "boolean"],
    small="int",
    large=["null", "long"],
    rough="float",
    note=["null", {"type": "string", "avro.java.string": "String"}],
    at={"type": "long", "logicalType": "timestamp-millis"},
    seen=["null", {"type": "long", "logicalType": "timestamp-micros"}],
)
KEY = record_of("Key", a="double", b=["null", "string"])
SCHEMAS = {k: Schema("AVRO", json.dumps(schema)) for k, schema in enumerate([FLAT, ROW, KEY])}
REALS = 0.0, -0.0, 1.0, 1e16, 1e20, 1e-7, 3e38, math.nan, -math.inf
NOTES = None, "", " ", "12", "true", "n/a", 'a "few"\twords\\\0\x7f', "e\u0301 東京 🙂"


def bodies(seed, count=3 * MIN_COLUMNAR):
    rng = random.Random(seed)
    pick = lambda *choices: rng.choice(choices)  # noqa: E731
    values = (
        {
            "id": pick(None, *REALS, *struct.unpack("d", rng.randbytes(8))),
            "label": pick(None, "left", "right"),
            "flag": pick(None, True, False),
            "small": pick(0, -(2**31), 2**31 - 1, rng.randrange(99)),
            "large": pick(None, -(2**63), 2**63 - 1, 2**53 + 1),
            "rough": pick(*REALS, rng.random()),
            "note": pick(*NOTES),
            "at": pick(0, 1704412800000, rng.randrange(2**47)),
            "seen": pick(None, 10**6, rng.randrange(2**57)),
        }
        for _ in range(count)
    )
    return [avro(FLAT, value) for value in values]


def outcome(values, **options):
    events = decode(*values, schemas=SCHEMAS.get, **options)
    copied = events.copied and events.copied.tolist()
    columns = events.record_kind.tolist(), events.time.tolist(), ids_of(events), labels_of(events)
    return named(events), events.rejections, copied, columns


def both_ways(monkeypatch, values, **options):
    together = outcome(values, **options)
    with monkeypatch.context() as patch:
        patch.setattr(module, "MIN_COLUMNAR", math.inf)
        return together, outcome(values, **options)


def left_over(records):
    return (avro_reader(0, SCHEMAS[0])._columns(Spans.of(records)).length < 0).nonzero()[0].tolist()


@pytest.mark.parametrize(
    "settings",
    [{}, {"time": "at", "categorical": ("rough", "large")}, {"copy": ("rough", "note", "at", "seen")}],
)
def test_columns_give_the_same_events(monkeypatch, settings):
    assert left_over(bodies(1)) == []
    values = [framed(0, body) for body in bodies(1)]
    for mixed in (values, [None, *values[:9], b'{"x":1}', framed(1, BODY), *values[9:]]):
        together, alone = both_ways(monkeypatch, mixed, **settings)
        assert together == alone
        assert not together[1]


def test_keys_give_the_same_ids(monkeypatch):
    keys = [framed(2, avro(KEY, {"a": a, "b": b})) for a in REALS for b in NOTES] * 2
    for fields in (("id",), ("a",), ("a", "b")):
        together, alone = both_ways(
            monkeypatch, [b'{"label":1}'] * len(keys), keys=keys, is_label=True, id=fields
        )
        assert together == alone


def test_a_record_with_spare_bytes_is_left_over_alone():
    records = bodies(2)
    records[7] += records[8]
    assert left_over(records) == [7]


def test_a_damaged_record_means_the_same_and_leaves_its_neighbours_alone(monkeypatch):
    rng, sound = random.Random(3), bodies(3, MIN_COLUMNAR)
    rejected = 0
    for body in bodies(4):
        at = rng.randrange(len(body))
        damaged = body[:at] + rng.randbytes(rng.randrange(3)) + body[at + rng.choice([0, 1, 1, 2, 99]) :]
        values = [framed(0, record) for record in (*sound[:5], damaged, *sound[5:])]
        together, alone = both_ways(monkeypatch, values, copy=("at", "seen"))
        assert together == alone
        assert set(together[1]) <= {5}
        rejected += len(together[1])
    assert 0 < rejected < 3 * MIN_COLUMNAR

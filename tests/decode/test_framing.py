"""Records with a schema registry's prefix."""

import io
import json
from datetime import UTC, datetime
from decimal import Decimal

import fastavro
import pytest

from stream_perc.decode.events import CHANGE
from stream_perc.decode.schemas import Schema
from tests.decode.reading import decode, ids_of, labels_of, named, reasons_of


def record_of(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": k, "type": v} for k, v in fields.items()]}


def framed(schema_id, body):
    return b"\0" + schema_id.to_bytes(4) + body


def avro(schema, value):
    stream = io.BytesIO()
    fastavro.schemaless_writer(stream, schema, value)
    return stream.getvalue()


PLACE = record_of("Place", city="string")
ROW = record_of(
    "Row",
    label=["null", "string"],
    price={"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2},
    at={"type": "long", "logicalType": "timestamp-millis"},
    place=PLACE,
)
VALUE = {
    "label": "a",
    "price": Decimal("12.50"),
    "at": datetime(2024, 1, 5, tzinfo=UTC),
    "place": {"city": "Oslo"},
}
ENVELOPE = record_of("Envelope", before=["null", ROW], after=["null", "Row"], op="string")
KEY = record_of("Key", no="int")
REFERRING = json.dumps(ROW).replace(json.dumps(PLACE), '"Place"')
SCHEMAS = {
    1: Schema("AVRO", json.dumps(ROW)),
    2: Schema("JSON", "{}"),
    3: Schema("PROTOBUF", 'syntax = "proto3";'),
    4: Schema("AVRO", REFERRING, (Schema("AVRO", json.dumps(PLACE)),) * 2),
    5: Schema("AVRO", REFERRING),
    6: Schema("AVRO", json.dumps(ENVELOPE)),
    70_000: Schema("AVRO", json.dumps(KEY)),
}
BODY = avro(ROW, VALUE)
FEATURES = {"price": 12.5, "place.city=Oslo": 1}


def test_avro_json_and_plain_records_mix_in_one_batch():
    values = framed(1, BODY), b'{"x":1}', framed(2, b'{"x":2}'), None, framed(4, BODY), framed(2, b' {"x":3}')
    events = decode(*values, schemas=SCHEMAS.get, time="at")
    assert named(events) == [FEATURES, {"x": 1}, {"x": 2}, FEATURES, {"x": 3}]
    assert (labels_of(events)[0], events.time[0], events.rejections) == ("a", 1704412800000, {})


@pytest.mark.parametrize(
    ("record", "reason", "said"),
    [
        (framed(3, b"\0\x08\x01"), "schema", "format=serialized"),
        (framed(99, BODY), "schema", "id 99"),
        (framed(5, BODY), "schema", "not valid Avro"),
        (framed(1, BODY[:-2]), "malformed", "Avro"),
        (framed(1, BODY + b"\0"), "malformed", "Avro"),
        (framed(1, b"\x02" + b"\xfe" * 8 + b"\x0f"), "malformed", "Avro"),
        (framed(2, b""), "malformed", "JSON"),
        (framed(2, b'{"x":'), "malformed", "JSON"),
        (b"\0\0", "malformed", "JSON"),
    ],
)
def test_a_framed_record_that_cannot_be_read_is_rejected_alone(record, reason, said):
    events = decode(framed(1, BODY), record, framed(1, BODY), schemas=SCHEMAS.get, time="at")
    assert (reasons_of(events), named(events)) == ([None, reason, None], [FEATURES] * 2)
    assert said in events.rejections[1].message


def test_without_a_registry_json_is_read_and_the_rest_names_the_option():
    events = decode(framed(2, b'{"x":2}'), framed(1, BODY))
    assert named(events) == [{"x": 2}]
    assert "--schema-registry" in events.rejections[1].message
    assert "Protobuf" in events.rejections[1].message


def test_nothing_is_rejected_for_a_registry_that_fails():
    def failing(*_):
        raise ConnectionError

    with pytest.raises(ConnectionError):
        decode(framed(1, BODY), schemas=failing)


def test_a_debezium_change_in_avro_takes_its_id_from_an_avro_key():
    value = framed(6, avro(ENVELOPE, {"before": VALUE | {"label": None}, "after": VALUE, "op": "u"}))
    events = decode(value, keys=[framed(70_000, avro(KEY, {"no": 41}))], schemas=SCHEMAS.get)
    assert (events.record_kind[0], ids_of(events), events.label_before[0]) == (CHANGE, [41], -1)

"""Schemas and values that a registry and its Java clients accept, and fastavro alone does not."""

import json

import pytest

from stream_perc.decode.schemas import Schema
from tests.decode.reading import decode, features, named, reasons_of
from tests.decode.test_framing import PLACE, avro, framed, record_of

DEBEZIUM = record_of("VariableScaleDecimal", scale="int", value="bytes") | {"namespace": "io.debezium.data"}


def decoded(schema, *bodies, references=()):
    source = Schema("AVRO", json.dumps(schema), tuple(Schema("AVRO", json.dumps(one)) for one in references))
    return decode(*(framed(1, body) for body in bodies), schemas={1: source}.get)


def test_a_union_of_references_is_read():
    trip = record_of("Trip", km="int", to="Place")
    events = decoded(["Place", "Trip"], b"\0\2a", b"\2\6\2b", b"\4", references=[PLACE, trip])
    assert named(events) == features({"city": "a"}, {"km": 3, "to": {"city": "b"}})
    assert reasons_of(events) == [None, None, "malformed"]


@pytest.mark.parametrize("default", [None, "none", [], 0.5])
def test_a_default_of_the_wrong_type_does_no_harm(default):
    inner = record_of(
        "Inner", default="int", e={"type": "enum", "name": "E", "symbols": ["a"], "default": "b"}
    )
    inner["fields"][0]["default"] = default
    events = decoded(record_of("Row", x={"type": "array", "items": inner}), b"\2\6\0\0")
    assert named(events) == features({"x": [{"default": 3, "e": "a"}]})


@pytest.mark.parametrize(
    ("kind", "logical", "written", "read"),
    [
        ("bytes", {"logicalType": "decimal", "precision": 1, "scale": 2}, b"\4\xe3", 12.51),
        ("bytes", {"logicalType": "decimal", "precision": 2, "scale": 2}, b"\4\xe3", 12.51),
        ("bytes", {"logicalType": "decimal", "scale": "2"}, b"\4\xe3", 12.51),
        ("bytes", {"logicalType": "decimal", "precision": 0, "scale": -2}, b"\xff", -100),
        ("bytes", {"logicalType": "decimal", "scale": "wide"}, b"abc", "YWJj"),
        ("int", {"logicalType": "date"}, 19727, "2024-01-05"),
        ("int", {"logicalType": "date"}, 2**31 - 1, 2**31 - 1),
        ("int", {"logicalType": "date"}, -800_000, -800_000),
        ("long", {"logicalType": "timestamp-millis"}, 2**63 - 1, 2**63 - 1),
        ("long", {"logicalType": "local-timestamp-micros"}, -(2**62), -(2**62)),
        ("int", {"logicalType": "time-millis"}, 86_400_000, 86_400_000),
        ("string", {"logicalType": "uuid"}, "", ""),
        ("string", {"logicalType": "uuid"}, "guest", "guest"),
    ],
)
def test_what_a_logical_type_cannot_hold_is_still_read(kind, logical, written, read):
    events = decoded(
        record_of("Row", x={"type": kind} | logical, y="int"), *[avro(kind, written) + b"\2"] * 120
    )
    assert named(events) == features(*[{"x": read, "y": 1}] * 120)


def test_debeziums_variable_scale_decimals_are_numbers():
    row = record_of("Row", a=DEBEZIUM, b=["null", "io.debezium.data.VariableScaleDecimal"])
    values = [
        {"a": {"scale": 2, "value": b"\4\xe2"}, "b": {"scale": 0, "value": v}} for v in (b"\7", bytes(2000))
    ]
    events = decoded(row, *(avro(row, value) for value in values))
    assert (named(events), reasons_of(events)) == ([{"a": 12.5, "b": 7}], [None, "too_large"])

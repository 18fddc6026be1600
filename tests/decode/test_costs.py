"""Small records that would cost much time or memory. Left unchecked, each outlasts the tests' timeout."""

import base64
import json
import unicodedata

import pytest

from stream_perc.decode.rejections import MAX_BYTES, MAX_DECIMAL
from stream_perc.decode.schemas import Schema
from tests.decode.reading import decode, features, named, reasons_of
from tests.decode.test_framing import avro, framed, record_of

DECIMAL = {"logicalType": "decimal", "precision": 9, "scale": 2}
CONNECT = "org.apache.kafka.connect.data.Decimal"


def array_of(items):
    return {"type": "array", "items": items}


def doubling(levels):
    kind = record_of("T0", a="null")
    for k in range(1, levels):
        kind = record_of(f"T{k}", a=kind, b=f"T{k - 1}")
    return kind


def decoded(kind, *bodies):
    schemas = {1: Schema("AVRO", json.dumps(record_of("Row", x=kind)))}
    return decode(*(framed(1, body) for body in bodies), schemas=schemas.get)


COUNT = avro("long", 2**40)
AVRO = {
    "a long decimal": ({"type": "bytes"} | DECIMAL, avro("bytes", b"\1" * 400_000), "too_large"),
    "a long fixed decimal": (
        {"type": "fixed", "name": "F", "size": 2000} | DECIMAL,
        b"\1" * 2000,
        "too_large",
    ),
    "endless nulls": (array_of("null"), COUNT + b"\0", "malformed"),
    "too many nulls": (array_of("null"), avro("long", 2**20) + b"\0", "too_large"),
    "endless empty records": (array_of(record_of("E")), avro("long", -(2**63)) + b"\0\0", "malformed"),
    "lists of nulls": (array_of(array_of("null")), b"\xa0\x1f" + b"\xa0\x1f\0" * 2000 + b"\0", "too_large"),
    "a type that doubles": (doubling(40), b"", "too_large"),
    "a count that lies": ({"type": "map", "values": "long"}, COUNT + b"\2a\2\0", "malformed"),
    "a length that lies": ("string", COUNT + b"abc", "malformed"),
    "a long chain": (["null", "Row"], b"\2" * 500_000 + b"\0", "too_deep"),
    "a type that never ends": ("Row", b"", "too_deep"),
}


@pytest.mark.parametrize(("kind", "body", "reason"), AVRO.values(), ids=AVRO)
def test_avro_past_a_limit_is_rejected(kind, body, reason):
    assert reasons_of(decoded(kind, body, body)) == [reason] * 2


def test_avro_within_the_limits_is_read():
    assert named(decoded({"type": "bytes"} | DECIMAL, avro("bytes", b"\7".rjust(MAX_DECIMAL, b"\0")))) == [
        {"x": 0.07}
    ]
    assert reasons_of(decoded(["null", "Row"], b"\2" * 31 + b"\0", b"\2" * 32 + b"\0")) == [None, "too_deep"]
    assert reasons_of(decoded("string", avro("string", "s" * (MAX_BYTES - 8)))) == [None]


def test_connect_decimals_are_bounded_in_length_and_scale():
    def envelope(scale, *binaries):
        items = {"name": CONNECT, "parameters": {"scale": scale}}
        texts = [base64.b64encode(binary).decode() for binary in binaries]
        return {"schema": {"fields": [{"field": "x", "items": items}]}, "payload": {"x": texts}}

    events = decode(
        envelope("2", b"\1" * 400_000), envelope("9" * 4000, *[b"\1"] * 90_000), envelope(-(2**31), b"\1")
    )
    assert reasons_of(events) == ["too_large", None, None]
    assert [set(row.values()) for row in named(events)] == [{0}, set()]


def test_a_wide_connect_schema_is_indexed_once_for_a_long_list():
    items = {"fields": [{"field": str(k), "name": CONNECT if k == 0 else None} for k in range(14_000)]}
    schema = {"fields": [{"field": "x", "items": items}]}
    assert features({"schema": schema, "payload": {"x": [{}] * 130_000, "y": 1}}) == [{"y": 1}]


def test_a_number_of_a_million_digits_is_read():
    assert reasons_of(decode(b'{"x":%b,"y":1e%b}' % (b"7" * 500_000, b"7" * 500_000))) == [None]


def test_a_long_run_of_accents_is_composed_in_pieces():
    text = "e\u0301 " * 200
    marks = json.dumps({"x": "a" + "\u0301" * 250_000 + "\u0323" * 250_000}, ensure_ascii=False).encode()
    assert reasons_of(decode(*[marks] * 3)) == [None] * 3
    assert features({"x": text}) == features({"x": unicodedata.normalize("NFC", text)})


def test_a_key_over_the_limit_is_not_parsed_for_an_id():
    key = b'{"id":1,"pad":"%b"}' % (b"x" * MAX_BYTES)
    assert reasons_of(decode(*[{"label": 1}] * 2, keys=[key, b"1"], is_label=True)) == ["id", None]


@pytest.mark.parametrize("field", ["id", "x"])
def test_a_deep_or_long_value_is_spelled_or_rejected_in_order(field):
    values = b"[" * 500_000 + b"]" * 500_000, b"[%b0]" % (b"1e20," * 200_000), b"[%b0]" % (b"0," * 500_000)
    for value in values:
        (why,) = decode(b'{"%b":%b}' % (field.encode(), value), copy=("x",)).rejections.values() or [None]
        assert why is None or why.reason in ("id", "too_deep")

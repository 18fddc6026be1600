import json
import random

import pytest
from google.protobuf.message import DecodeError

from stream_perc.core.arrays import Spans
from stream_perc.decode import parts
from stream_perc.decode.protobuf import protobuf_reader
from stream_perc.decode.schemas import Schema
from tests.decode.proto_files import (
    DEFAULTS,
    ORDER,
    PLACE,
    SHOP,
    Field,
    classes_of,
    file_of,
    message,
    order,
    schema_of,
)
from tests.decode.reading import decode, ids_of, labels_of, named, reasons_of
from tests.decode.test_framing import avro, framed

SCHEMA = schema_of(ORDER, PLACE)
SECOND = b"\2\2"
"""The message indexes [1]."""


def read(schema, *bodies):
    """Each body as a value, or its reason for rejection."""
    texts, rejections = protobuf_reader(1, schema).read(Spans.of(bodies))
    return [
        rejections[i].reason if text is None else json.loads(text) for i, text in enumerate(texts.tolist())
    ]


def field(number, body):
    """A zigzag of n is the plain varint of 2n."""
    size = avro("long", len(body) >> 1 ^ -(len(body) & 1))
    return bytes([number << 3 | 2]) + size + body


def nested(levels, inner=b""):
    for _ in range(levels):
        inner = field(1, inner)
    return inner


def test_every_kind_of_field_is_read_as_its_json():
    rng = random.Random(0)
    messages, events = zip(*(order(rng) for _ in range(50)), strict=True)
    assert read(SCHEMA, *(SECOND + one.SerializeToString() for one in messages)) == list(events)


def test_a_label_or_a_number_of_zero_is_not_missing():
    assert read(SCHEMA, SECOND) == [DEFAULTS]
    events, plain = decode(framed(1, SECOND), schemas={1: SCHEMA}.get), decode(DEFAULTS)
    assert (labels_of(events), named(events)) == ([0], named(plain))


def test_message_indexes_choose_the_type_of_each_record():
    found = read(SCHEMA, b"\0\x08\7", b"\2\0", b"\4\2\0\x10\3", SECOND)
    assert found == [{"no": 7}, {"no": 0}, {"sku": "", "count": 3}, DEFAULTS]


@pytest.mark.parametrize(
    ("body", "said"),
    [
        *(
            (bad, "indexes")
            for bad in (b"", b"\2\4", b"\1", b"\2\1", b"\4\2", b"\4\2\2", b"\xfe" * 8 + b"\1")
        ),
        *(
            (SECOND + bad, "does not fit")
            for bad in (b"\x08", b"\x11\0", b"\x42\x7f", b"\x0f", b"\x0c", b"\x0b")
        ),
        (SECOND + field(13, b"\xff"), "does not fit"),
    ],
)
def test_a_record_that_cannot_be_read_is_rejected_alone(body, said):
    events = decode(framed(1, SECOND), framed(1, body), framed(1, b"\0"), schemas={1: SCHEMA}.get)
    assert reasons_of(events) == [None, "malformed", None]
    assert said in events.rejections[1].message


def test_a_damaged_record_is_rejected_just_when_the_library_refuses_it():
    rng, bodies, refused = random.Random(1), [], []
    for _ in range(1500):
        made = order(rng)[0]
        made.ClearField("packed")  # the library does not look inside it
        body = made.SerializeToString(deterministic=True)
        at = rng.randrange(len(body))
        bodies.append(body[:at] + rng.randbytes(rng.randrange(3)) + body[at + rng.choice([0, 1, 2, 999]) :])
        try:
            SHOP("Order").FromString(bodies[-1])
            refused.append(False)
        except DecodeError:
            refused.append(True)
    assert [found == "malformed" for found in read(SCHEMA, *(SECOND + body for body in bodies))] == refused
    assert 0 < sum(refused) < len(refused)


def test_values_outside_their_types_are_still_read():
    made = SHOP("Order")(side=9, at={"seconds": 2**50}, born={"month": 2}, packed={"type_url": "a/b.C"})
    assert read(SCHEMA, SECOND + made.SerializeToString() + b"\xf8\7\1") == [
        DEFAULTS
        | {"side": 9, "at": {"seconds": 2**50, "nanos": 0}, "packed": {"@type": "a/b.C"}}
        | {"born": {"year": 0, "month": 2, "day": 0}}
    ]


def test_proto2_has_unset_fields_and_groups():
    row = message("Row", message("Part", y="int32"), x="int32", part="Row.Part", z="int32")
    row.field[1].type = Field.TYPE_GROUP
    file = file_of("old.proto", row, syntax="proto2")
    body = classes_of(file)("Row")(part={"y": 0}, z=1).SerializeToString()
    assert read(schema_of(file), b"\0" + body, b"\0\x08\0") == [{"part": {"y": 0}, "z": 1}, {"x": 0}]


@pytest.mark.parametrize("path", ["confluent/type/decimal.proto", "confluent/types/decimal.proto"])
def test_decimals_of_connect_and_debezium_are_numbers(path):
    debezium = message("VariableScaleDecimal", scale="int32", value="bytes")
    row = message("Row", debezium, a="confluent.type.Decimal", b="Row.VariableScaleDecimal")
    schema = schema_of(file_of("row.proto", row, imports=["confluent/meta.proto", path]))
    body = field(1, field(1, b"\4\xe2") + b"\x18\2") + field(2, b"\x08\1" + field(2, b"\xff"))
    long = field(1, field(1, b"\1" * 2000))
    assert read(schema, b"\0" + body, b"\0" + long) == [{"a": 12.5, "b": -0.1}, "too_large"]


def test_a_late_label_takes_its_id_from_a_protobuf_key():
    keys = [framed(1, b"\0\x08\x29"), framed(1, b"\0")]
    events = decode({"label": 1}, {"label": 0}, keys=keys, is_label=True, schemas={1: SCHEMA}.get)
    assert ids_of(events) == [41, 0]


@pytest.mark.parametrize("schema", [schema_of(ORDER), Schema("PROTOBUF", "////")])
def test_a_schema_that_is_broken_or_lacks_an_import_rejects_its_records(schema):
    events = decode(framed(1, SECOND), {"x": 1}, schemas={1: schema}.get)
    assert reasons_of(events) == ["schema", None]
    assert "not valid Protobuf" in events.rejections[0].message


def listing(kind, *messages, **enums):
    row = message("Row", x=f"repeated {kind}")
    return schema_of(file_of("row.proto", row, *messages, imports=["google/protobuf/any.proto"], **enums))


WIDE = message("Wide", **{f"field_{k}": "double" for k in range(1000)})
SPARSE = message("Sparse", **{f"field_{k}": "optional double" for k in range(1000)})


def packed(name, body):
    return field(1, b"/" + name) + field(2, body)


def test_expansion_is_refused_before_the_library_reads_it():
    empties = b"\0" + field(1, b"") * 500_000
    assert read(listing("Wide", WIDE), empties) == read(listing("Sparse", SPARSE), empties) == ["too_large"]
    assert read(listing("Long", Long=["s" * 9999]), b"\0" + field(1, bytes(10**6))) == ["too_large"]
    anys = b"\0" + field(1, packed(b"shop.Wide", b"")) * 50_000
    assert read(listing("google.protobuf.Any", WIDE), anys) == ["too_large"]


def test_depth_has_the_limit_of_json():
    schemas = {1: schema_of(file_of("row.proto", message("Row", x="Row", y="int32")))}
    bodies = *map(nested, (31, 32, 110, 5000)), b"\x1b" * 10**6
    events = decode(*(framed(1, b"\0" + body) for body in bodies), schemas=schemas.get)
    assert reasons_of(events) == [None, *["too_deep"] * 4]
    inner = b""
    for _ in range(2000):
        inner = packed(b"google.protobuf.Any", inner)
    assert read(listing("google.protobuf.Any"), b"\0" + field(1, inner)) == ["too_deep"]


def test_records_that_expand_are_decoded_a_little_at_a_time():
    schemas = {1: listing("Long", Long=["s" * 999])}
    events = decode(*[framed(1, b"\0" + field(1, bytes(1000)))] * 30, schemas=schemas.get)
    assert not events.rejections
    assert max(part.cells.text.size for _, part in events.split()) < 2 * parts.PART_BYTES

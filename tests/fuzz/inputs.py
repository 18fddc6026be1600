"""Sound input at random, and damage to it."""

import base64
import itertools
import struct

from tests.decode.test_framing import avro, record_of

KEYS = "id", "label", "at", "x", "y", "x.y", "c", "", "op", "before", "after", "source", "é", "k" * 1020
STRINGS = (
    *(
        "",
        " ",
        "c",
        "u",
        "d",
        "12",
        "-0.5",
        "007",
        "+.5e3",
        "1e999",
        "１２．５",
        "−3",
        "1,234",
        "NA",
        "true",
        "inf",
    ),
    *("2024-01-31T10:00:00Z", "31 Jan 2024", "0001-01-01T00:00+23:59", "a@b.cd 555 123 4567", "ab12" * 8),
    *("a few short words", "e\u0301\u0323", "東京タワー 🙂", "\u0130\u0344", '\0\n"\\', "9" * 399, "é" * 700),
)
NUMBERS = 0, 1, -1, 0.5, -0.0, 1e308, 5e-324, 2**63, -(2**63), 10**30, 1_700_000_000, float("nan")
_TOKENS = (
    *(bytes([byte]) for byte in b'{}[]",:;\t\n\r \\#.-e09\0\x01\x7f\x80\xc3\xf0\xff'),
    *(
        b"\\ud800",
        b"\xef\xbb\xbf",
        b"qid:",
        b"\xff\xff\xff\x7f",
        b"\xff" * 9 + b"\x01",
        b"\xfe\xff\xff\xff\x0f",
    ),
)
_DECIMAL = "org.apache.kafka.connect.data.Decimal"


def damaged(rng, data):
    """With bytes changed, put in, taken out or repeated; or, one time in three, as it is."""
    data = bytearray(data)
    for _ in range(rng.choice([0, 0, 1, 1, 2, 6])):
        at, size = rng.randrange(len(data) + 1), rng.choice([1, 1, 2, 8, 100])
        new = rng.choice([b"", rng.randbytes(size), rng.choice(_TOKENS), data[at : at + size][:8]])
        new *= rng.choices([1, 2, 40, 3000], [200, 20, 10, 1])[0]
        data[at : at + rng.choice([0, len(new), size])] = new
    return bytes(data)


def value(rng, depth):
    kind = rng.randrange(6 if depth else 4)
    if kind == 4:
        return [value(rng, depth - 1) for _ in range(rng.randrange(4))]
    if kind == 5:
        return row(rng, depth - 1)
    return rng.choice([STRINGS, STRINGS, NUMBERS, (None, True, False, rng.random())][kind])


def row(rng, depth=2):
    return {rng.choice(KEYS): value(rng, depth) for _ in range(rng.randrange(6))}


def event(rng):
    """A row, alone or in the envelopes of Debezium and Connect."""
    inner = row(rng)
    if rng.random() < 0.3:
        inner = {
            "op": rng.choice("cudt"),
            "before": rng.choice([None, row(rng)]),
            "after": inner,
            "source": {},
        }
    if rng.random() < 0.8:
        return inner
    decimal = {"field": "x", "name": _DECIMAL, "parameters": {"scale": value(rng, 0)}}
    binary = base64.b64encode(rng.randbytes(rng.choice([0, 3, 1500]))).decode()
    return {"schema": {"fields": [decimal]}, "payload": inner | {"x": binary}}


def avro_type(rng, depth):
    """A schema, and a function that writes a value of it."""
    numbers = itertools.count()

    def long(*choices):
        return avro("long", rng.choice(choices))

    def text():
        return avro("string", rng.choice(STRINGS))

    def scalar(name):
        decimal = {"logicalType": "decimal", "precision": 9, "scale": 2}
        return rng.choice(
            [
                ("null", bytes),
                ("boolean", lambda: long(0, -1)),
                ("long", lambda: long(0, -1, 99, 2**63 - 1)),
                ("double", lambda: rng.randbytes(8)),
                ("float", lambda: struct.pack("f", rng.random())),
                ("string", text),
                ({"type": "long", "logicalType": "timestamp-millis"}, lambda: long(0, 2**40)),
                ({"type": "int", "logicalType": "date"}, lambda: long(0, 20_000)),
                ({"type": "bytes"} | decimal, lambda: avro("bytes", rng.randbytes(3))),
                ({"type": "fixed", "name": name, "size": 4} | decimal, lambda: b"\0" + rng.randbytes(3)),
                ({"type": "enum", "name": name, "symbols": ["a", "b"]}, lambda: long(0, 1)),
            ]
        )

    def record(name, depth):
        members = {key: member(name, depth) for key in rng.sample(KEYS[:5], rng.randrange(6))}
        schema = record_of(name, **{key: kind for key, (kind, _) in members.items()})
        return schema, lambda: b"".join(write() for _, write in members.values())

    def member(parent, depth):
        name, kind = f"T{next(numbers)}", rng.randrange(6 if depth else 2)
        if kind == 2:
            return ["null", parent], lambda: b"\0"
        if kind == 3:
            return record(name, depth - 1)
        if kind < 2:
            inner, write = scalar(name)
            if kind == 0 or inner == "null":
                return inner, write
            return ["null", inner], lambda: rng.choice([b"\0", b"\2" + write()])
        inner, write = member(parent, depth - 1)

        def blocks():
            items = [(text() if kind == 5 else b"") + write() for _ in range(rng.randrange(3))]
            sized = [b"\1" + long(len(item)) + item for item in items]
            return b"".join(rng.choice([sized, [long(len(items)), *items]]) if items else []) + b"\0"

        return {"type": "array", "items": inner} if kind == 4 else {"type": "map", "values": inner}, blocks

    return record("Row", depth)

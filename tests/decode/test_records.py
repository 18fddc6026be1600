"""Broken records, limits, and the envelopes of Kafka Connect and Debezium."""

import json
import random

import pytest

from stream_perc.decode.events import CHANGE, EVENT, LATE_LABEL, REASONS, REJECTED, SKIPPED
from stream_perc.decode.rejections import MAX_BYTES, MAX_DEPTH, MAX_FEATURES, MAX_NAME
from tests.decode.reading import decode, features, ids_of, labels_of, named, reasons_of

GOOD = {"x": 1, "s": "red"}


def nested(depth):
    return b'{"a":' * depth + b"1" + b"}" * depth


def sized(size):
    return b'{"s":"' + b"x" * (size - 8) + b'"}'


BROKEN = {
    "cut short": (b'{"x": 1, "s": "re', "malformed"),
    "empty": (b"", "malformed"),
    "two objects": (b'{"x":1}\n{"x":2}', "malformed"),
    "bare number": (b"12", "malformed"),
    "list": (b'[{"x":1}]', "malformed"),
    "null": (b"null", "malformed"),
    "half a surrogate": (b'{"s":"\\ud800"}', "malformed"),
    "field twice": (b'{"z":"a","z":"b"}', "malformed"),
    "field nested and dotted": (b'{"a":{"b":1},"a.b":2}', "malformed"),
    "known field twice": (b'{"y":1,"x":1,"x":2}', "malformed"),
    "latin-1": ('{"s":"é"}'.encode("latin-1"), "encoding"),
    "utf-16": ('{"s":1}'.encode("utf-16"), "encoding"),
    "too large": (sized(MAX_BYTES + 1), "too_large"),
    "too deep": (nested(MAX_DEPTH + 1), "too_deep"),
    "far too deep": (b'{"a":' + b"[" * 400_000 + b"]" * 400_000 + b"}", "too_deep"),
    "never closed": (b"[" * 1_000_000, "malformed"),
    "too wide": (json.dumps({"x": [0] * (MAX_FEATURES + 1)}).encode(), "too_wide"),
    "long name": (json.dumps({"x" * (MAX_NAME + 1): 1}).encode(), "too_large"),
    "long names": (json.dumps({"x" * 1000: [0] * 20_000}).encode(), "too_large"),
}


@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_record_is_rejected_alone(case):
    record, reason = BROKEN[case]
    events = decode(GOOD, record, GOOD)
    assert (events.record_kind.tolist(), reasons_of(events)) == (
        [EVENT, REJECTED, EVENT],
        [None, reason, None],
    )
    assert reason in REASONS
    assert named(events) == [{"x": 1, "s=red": 1}] * 2


def test_a_record_at_each_limit_is_read():
    rows = features(sized(MAX_BYTES), nested(MAX_DEPTH), {"x": [0] * MAX_FEATURES}, {"x" * MAX_NAME: 1})
    assert list(map(len, rows)) == [1, 1, MAX_FEATURES, 1]


def test_the_longest_expansions_fit():
    quoted, numbers = {"c": "\x01" * 150_000}, b'{"c":[' + b"1e20," * 90_000 + b"1]}"
    for record in quoted, numbers:
        copied = decode(record, copy=("c",)).copied.at(0)
        assert json.loads(b"{" + copied[1:] + b"}") == (record if record is quoted else json.loads(record))
    assert len(features(numbers, categorical=("c",))[0]) == 2


def test_a_message_is_one_line_that_quotes_no_value():
    events = decode(b'{"a\\n<b>":"secret","a\\n<b>":1}', b'{"a":"secret" x}', b'{"a":"secret\xff"}')
    messages = [rejection.message for rejection in events.rejections.values()]
    assert len(messages) == 3
    assert not any("secret" in message or "\n" in message for message in messages)


def test_damaged_bytes_are_rejected_exactly_when_python_refuses_them():
    rng = random.Random(1)
    whole = json.dumps({"a": [1.5, -2e3, "é\n"], "bb": {"cdc": None, "eeee": True}, "s": "x y z"}).encode()
    damaged = [
        whole[:k] + bytes([rng.randrange(1, 256)]) + whole[k + rng.randrange(2) :]
        for k in rng.choices(range(len(whole)), k=3000)
    ]

    def is_json(record):
        try:
            return bool(json.dumps(json.loads(record.decode()), ensure_ascii=False).encode())
        except ValueError:
            return False

    events = decode(*damaged)
    assert [record_kind == EVENT for record_kind in events.record_kind] == list(map(is_json, damaged))
    assert 300 < len(named(events)) < 2700


def test_several_lines_and_a_byte_order_mark_are_read():
    pretty = json.dumps(GOOD, indent=2).encode()
    assert features(pretty, b"\xef\xbb\xbf" + pretty + b"\r\n") == [{"x": 1, "s=red": 1}] * 2


def test_a_tombstone_is_skipped():
    events = decode(None, {"schema": None, "payload": None}, GOOD)
    assert (events.record_kind.tolist(), events.rejections) == ([SKIPPED, SKIPPED, EVENT], {})


def connect(payload):
    return {"schema": {"type": "struct", "fields": [{"type": "int32", "field": "x"}]}, "payload": payload}


def test_connects_envelope_is_opened_and_a_lookalike_is_not():
    rows = features(connect(GOOD), {"schema": "v1", "payload": {"x": 1}}, connect({"x": 1}) | {"y": 2})
    assert rows[:2] == [{"x": 1, "s=red": 1}, {"schema=v1": 1, "payload.x": 1}]
    assert rows[2]["payload.x"] == 1
    assert reasons_of(decode(connect("text"))) == ["malformed"]


def change(op, before=None, after=None):
    source = {
        "version": "3.0.0.Final",
        "connector": "postgresql",
        "ts_ms": 1700000000000,
        "table": "customers",
    }
    return {
        "before": before,
        "after": after,
        "source": source,
        "op": op,
        "ts_ms": 1700000000500,
        "transaction": None,
    }


@pytest.mark.parametrize("wrap", [dict, connect])
def test_debezium_changes(wrap):
    row = {"id": 7, "label": None, "x": 1}
    churned = row | {"label": "yes"}
    feed = [
        change("r", after=row),
        change("c", after={"id": 8, "label": "no"}),
        change("u", row, churned),
        change("u", churned, churned | {"x": 2}),
        change("u", {"id": 7}, churned),
        change("u", None, churned),
        change("d", churned),
        {"source": {"table": "customers"}, "op": "t", "ts_ms": 1},
        {"source": {"table": ""}, "op": "m", "message": {"prefix": "a", "content": "Ymfy"}},
        change("c", after='{"_id": 1}'),
    ]
    events = decode(*map(wrap, feed))
    assert events.record_kind.tolist() == [EVENT] * 2 + [CHANGE] * 4 + [SKIPPED] * 3 + [REJECTED]
    assert labels_of(events)[:6] == [None, "no", "yes", "yes", "yes", "yes"]
    assert events.label_before[2:6].tolist() == [-1, events.labels.index("yes"), -2, -2]
    assert ids_of(events)[:3] == [7, 8, 7]
    assert named(events) == [{"x": 1}, {}, {"x": 1}, {"x": 2}, {"x": 1}, {"x": 1}]


def test_a_change_without_an_id_takes_its_key():
    keys = [{"no": 5}, connect({"no": "a"}), {"b": 2, "a": "x"}, {"id": 3, "shard": 1}]
    keys = [*(json.dumps(key).encode() for key in keys), b"plain", None]
    assert ids_of(decode(*[change("c", after=GOOD)] * 6, keys=keys)) == [5, "a", ["x", 2], 3, "plain", 6]


def test_the_time_of_a_change_may_be_in_the_row_or_the_envelope():
    record = change("u", {"ts_ms": 1}, {"id": 1, "seen": 1600000000})
    times = [decode(record, time=field).time[0] for field in ("seen", "source.ts_ms", "ts_ms")]
    assert times == [1600000000000, 1700000000000, 1700000000500]


def test_changes_on_the_label_topic_are_late_labels_once_they_have_one():
    feed = change("c", after={"id": 1, "label": None}), change("u", None, {"id": 1, "label": 1, "x": 2})
    assert decode(*feed, is_label=True).record_kind.tolist() == [SKIPPED, LATE_LABEL]


def test_an_event_with_a_field_called_op_is_no_change():
    assert features({"op": "d", "m": {"a": 1}}, {"op": "add", "after": {"a": 1}}) == [
        {"op=d": 1, "m.a": 1},
        {"op=add": 1, "after.a": 1},
    ]


def test_connect_decimals_are_numbers():
    fixed = {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
    variable = {"type": "struct", "name": "io.debezium.data.VariableScaleDecimal", "field": "rate"}
    row = {"type": "struct", "field": "after", "fields": [fixed | {"field": "amount"}, variable]}

    def change(amount):
        after = {"amount": amount, "rate": {"scale": 1, "value": "/w=="}, "code": "BOI="}
        return {"schema": {"type": "struct", "fields": [row]}, "payload": {"op": "c", "after": after}}

    rest = {"rate": -0.1, "code=BOI=": 1}
    found = features(change("BOI="), {"x": 1}, change(None), change(12.5))
    assert found == [{"amount": 12.5} | rest, {"x": 1}, rest, {"amount": 12.5} | rest]
    assert "amount=?!" in features(change("?!"))[0]


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ('{"é":NaN,"b" 1}'.encode(), ": expecting ':' delimiter, at character 14"),
        (b'{"a":"b', ": unterminated string, at character 6"),
        (b"[" * 100_000, ""),
    ],
    ids=["after NaN", "unterminated", "deep"],
)
def test_broken_json_is_rejected_with_its_cause(record, cause):
    assert decode(record).rejections == {0: ("malformed", f"the record is not valid JSON{cause}")}

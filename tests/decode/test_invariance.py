"""Rows, state and the fingerprint depend on no batch, key order, format or restart."""

import json
import random
import uuid

import numpy as np
import pyarrow as pa
import pytest

from stream_perc.core.arrays import Spans
from stream_perc.decode.decoder import Decoder
from stream_perc.decode.events import Rejection
from stream_perc.decode.schemas import Schema
from stream_perc.decode.settings import EventSettings
from stream_perc.decode.tables import SparseTable, Table
from stream_perc.features.vocabulary import Vocabulary
from tests.decode.reading import comparable, records, rows_of
from tests.decode.test_framing import avro, framed, record_of
from tests.streams import pipeline_for

SETTINGS = EventSettings(categorical=("code",), ignore=("junk",))
TYPES = {
    "id": "long",
    "label": "string",
    "a": "double",
    "n": "long",
    "on": "boolean",
    "code": "long",
    "at": "long",
}
TYPES |= dict.fromkeys(["colour", "mixed", "note", "uuid", "serial", "junk"], "string")
ROW = record_of("Row", **{name: ["null", kind] for name, kind in TYPES.items()})
WORDS = ["free", "Ünï", "今天好", "call 0123456", "a@b.org", "£", "x" * 250, *(f"w{k}" for k in range(99))]
BROKEN = [
    b'{"a": 1, "new": "x"',
    b"\xff",
    b"7",
    b'{"label": {}, "newer": 1}',
    b'{"newest":1,"a":1,"a":1}',
    None,
]


def stream(rng, count=700):
    def event(i):
        whole = {
            "label": rng.choice(["no", "yes", "maybe"]),
            "a": rng.gauss(0, 10.0 ** rng.randrange(-8, 8)),
            "n": rng.randrange(-5, 5),
            "on": rng.random() < 0.5,
            "code": rng.randrange(9),
            "at": 1_700_000_000 + 10 * i + rng.randrange(30),
            "colour": rng.choice(["red", "?", "dark blue", "2024-01-05"]),
            "mixed": rng.choice(["NA", "unknown", "NA", "007", "12.5", "true"]),
            "note": " ".join(rng.choices(WORDS, k=rng.randrange(1, 3 if i < 50 else 7))),
            "uuid": str(uuid.UUID(int=rng.randrange(2000) * 3**70)),
            "serial": f"s{i if i < 500 else rng.randrange(400, 600)}",
            "junk": f"j{i}",
        }
        return {"id": i} | {name: value for name, value in whole.items() if rng.random() < 0.85}

    return list(map(event, range(count)))


def shuffled(event, rng):
    return dict(rng.sample(list(event.items()), len(event)))


def with_broken(values, rng):
    return records([v for value in values for v in [*rng.sample(BROKEN, rng.random() < 0.1), value]])


def as_json(events, rng):
    def respelled(value):
        return float(value) if type(value) is int and rng.random() < 0.5 else value

    rows = [shuffled({name: respelled(value) for name, value in event.items()}, rng) for event in events]
    return with_broken([json.dumps(row, ensure_ascii=rng.random() < 0.5).encode() for row in rows], rng)


def as_avro(events, rng):
    return with_broken([framed(1, avro(ROW, dict.fromkeys(TYPES) | event)) for event in events], rng)


def as_table(events, rng, cell, typed, **extra):
    names = sorted({name for event in events for name in event})
    events = [*events, events[0]]
    columns = {name: [cell(event.get(name)) for event in events] for name in names}
    batch = pa.record_batch(shuffled(columns | {name: [v] * len(events) for name, v in extra.items()}, rng))
    return Table(batch, np.arange(len(events)), {len(events) - 1: Rejection("malformed", "short")}, typed)


def as_csv(events, rng):
    return as_table(events, rng, lambda value: "" if value is None else f" {value}", False)


def as_parquet(events, rng):
    return as_table(events, rng, lambda value: value, True)


def as_nested_parquet(events, rng):
    return as_table(events, rng, lambda value: value, True, junk=[1, 2])


def as_objects(events, rng):
    return [*(shuffled(event, rng) for event in events), {"x": object()}]


def as_libsvm(events, rng):
    pairs = [[(int(k), v) for k, v in shuffled(event, rng).items() if k != "label"] for event in events]
    index, value = (
        np.array([pair[k] for row in pairs for pair in row], kind) for k, kind in enumerate([int, float])
    )
    labels = Spans.of([event["label"].encode() for event in events])
    return SparseTable(labels, np.cumsum([0, *map(len, pairs)]), index, value, np.arange(len(events)))


FORMATS = [as_json, as_avro, as_csv, as_parquet, as_nested_parquet, as_objects]
DECODER = Decoder(SETTINGS, {1: Schema("AVRO", json.dumps(ROW))}.get)


def batches(events, rng, formats):
    while events:
        size = rng.choice([1, 2, 7, 60, 300])
        source, events = rng.choice(formats)(events[:size], rng), events[size:]
        yield DECODER.objects(source) if isinstance(source, list) else DECODER.decode(source)


def assert_same_rows_and_state(events, rng, formats, cap):
    whole, cut = Vocabulary(SETTINGS, cap), Vocabulary(SETTINGS, cap)
    expected, rows = rows_of(whole, DECODER.decode(records(events))), []
    for batch in batches(events, rng, formats):
        rows_of(cut, batch, grow=False)
        rows += rows_of(cut, batch)
        if rng.random() < 0.3:
            state, cut = cut.state(), Vocabulary(SETTINGS, cap)
            cut.restore(state)
    assert rows == expected
    assert all([j for j, _ in row] == sorted({j for j, _ in row}) for row in rows)
    assert comparable(cut.state()) == comparable(whole.state())
    assert (cut.profile().fields(), cut.profile().warnings()) == (
        whole.profile().fields(),
        whole.profile().warnings(),
    )


@pytest.mark.parametrize("cap", [2**20, 150, 5])
@pytest.mark.parametrize(
    "formats", [*([f] for f in FORMATS), FORMATS], ids=lambda fs: fs[0].__name__ * (len(fs) == 1)
)
def test_rows_and_state_are_the_same_in_every_format(formats, cap):
    rng = random.Random(f"{cap}{[f.__name__ for f in formats]}")
    assert_same_rows_and_state(stream(rng), rng, formats, cap)


@pytest.mark.parametrize("seed", range(3))
def test_libsvm_gives_the_rows_of_the_same_numbers_in_other_formats(seed):
    rng = random.Random(seed)
    events = [
        {"label": rng.choice(["no", "yes"])}
        | {str(k): rng.gauss(0, 1) for k in rng.sample(range(400), rng.randrange(30))}
        for _ in range(300)
    ]
    assert_same_rows_and_state(events, rng, [as_libsvm, as_libsvm, as_json, as_csv], 2**20)


def test_the_models_fingerprint_is_the_same_in_every_format():
    rng, fingerprints = random.Random(0), set()
    events = stream(rng)
    for formats in [*([f] for f in FORMATS), FORMATS]:
        pipeline = pipeline_for(learner="perceptron", events=SETTINGS)
        for batch in batches(events, rng, formats):
            pipeline.step(batch)
        assert pipeline.version > 500
        fingerprints.add(pipeline.fingerprint())
    assert len(fingerprints) == 1

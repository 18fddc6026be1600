"""One round of fuzzing for each parser. It raises if anything is amiss, and returns its count of inputs."""

import contextlib
import csv
import io
import json
import tempfile
from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq

from stream_perc.core.arrays import Spans
from stream_perc.core.records import Records
from stream_perc.decode.avro import avro_reader
from stream_perc.decode.decoder import Decoder
from stream_perc.decode.python_objects import json_of
from stream_perc.decode.schemas import Schema
from stream_perc.decode.settings import EventSettings
from stream_perc.decode.table_json import to_json
from stream_perc.errors import UserError
from stream_perc.features.vocabulary import Vocabulary
from stream_perc.files.event_file import EventFile
from stream_perc.files.settings import FileSettings
from stream_perc.kafka.interface import Unreadable
from stream_perc.kafka.wire.batch_decoder import Batches
from stream_perc.kafka.wire.batch_header import HEADER_SIZE
from tests.decode.reading import ids_of, labels_of, named, records
from tests.decode.test_framing import framed
from tests.fuzz.inputs import KEYS, NUMBERS, STRINGS, avro_type, damaged, event, row, value
from tests.kafka.test_batches import FIRST, altered, stored

SETTINGS = (
    EventSettings(),
    EventSettings(time="at", copy=("x",), categorical=("c",)),
    EventSettings(id=("id", "y"), ignore=("x",)),
)


def _meanings(decoder, sources):
    """What becomes of each record. The rejection that catches unexpected exceptions counts as a failure."""
    vocabulary, found, rows = Vocabulary(EventSettings()), [], []
    for events in map(decoder.decode, sources):
        rejections = [events.rejections.get(i) for i in range(events.size)]
        assert not [why for why in rejections if why and "could not be decoded" in why.message]
        copied = events.copied.tolist() if events.copied else [None] * events.size
        found += zip(
            events.record_kind,
            events.time,
            rejections,
            ids_of(events),
            labels_of(events),
            copied,
            strict=True,
        )
        rows += named(events, vocabulary)
    return found, rows


def _same_however_cut(rng, decoder, source):
    cut = rng.randrange(1, source.size) if source.size > 1 else 0
    halves = [source.take(slice(0, cut)), source.take(slice(cut, source.size))] if cut else [source]
    assert _meanings(decoder, [source]) == _meanings(decoder, halves)


def _file(rng, data):
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(UserError):
        (path := Path(folder, "events")).write_bytes(data)
        with EventFile(path, FileSettings(), rng.choice(SETTINGS)) as file:
            for chunk in file.chunks():
                _same_however_cut(rng, Decoder(file.events), chunk.rows)
                if not isinstance(chunk.rows, Records):
                    assert to_json(chunk.rows).size == chunk.rows.size
    return 1


def fuzz_json(rng):
    values = [damaged(rng, json.dumps(event(rng), ensure_ascii=False).encode()) for _ in range(100)]
    keys = [damaged(rng, json.dumps(value(rng, 1)).encode()) for _ in values]
    _same_however_cut(rng, Decoder(rng.choice(SETTINGS)), records(values, keys, rng.random() < 0.2))
    document = json.dumps([row(rng) for _ in range(5)], indent=rng.choice([None, 1])).encode()
    return len(values) + _file(rng, rng.choice([damaged(rng, document), b"\n".join(values[:20])]))


def fuzz_avro(rng):
    kind, write = avro_type(rng, rng.randrange(4))
    schema, bodies = Schema("AVRO", json.dumps(kind)), [write() for _ in range(200)]
    for body in bodies[:3]:
        texts, rejections = avro_reader(0, schema).read(Spans.of([body]))
        expected = json_of(fastavro.schemaless_reader(io.BytesIO(body), kind))
        assert rejections.get(0, texts.at(0)) == expected
    share = rng.choice([0.01, 0.5, 1])
    values = [framed(0, damaged(rng, body) if rng.random() < share else body) for body in bodies]
    _same_however_cut(rng, Decoder(rng.choice(SETTINGS), {0: schema}.get), records(values))
    return len(values)


def fuzz_csv(rng):
    text, names = io.StringIO(), ["label", *rng.sample(KEYS, rng.randrange(1, 6))]
    cells = rng.choice([NUMBERS, NUMBERS + STRINGS[:10], NUMBERS + STRINGS])
    writer = csv.writer(text, delimiter=rng.choice(",,;\t| "), lineterminator=rng.choice(["\n", "\r\n"]))
    writer.writerows([names, *(rng.choices(cells, k=len(names)) for _ in range(rng.randrange(20)))])
    return _file(rng, damaged(rng, text.getvalue().encode(rng.choice(["utf-8"] * 9 + ["utf-16"]))))


def fuzz_libsvm(rng):
    def line():
        indexes = sorted(rng.randrange(10 ** rng.choice([1, 3, 8, 18])) for _ in range(rng.randrange(1, 9)))
        return " ".join([rng.choice(["1", "-1", "a", ""]), *(f"{k}:{rng.choice(NUMBERS)}" for k in indexes)])

    return _file(rng, damaged(rng, "\n".join(line() for _ in range(20)).encode()))


def fuzz_parquet(rng):
    counts = pa.array(rng.choices([None, 0, 5, 2**31 - 1, -(2**31)], k=12), pa.int32())
    strings, longs = pa.array(rng.choices([None, *STRINGS], k=12)), counts.cast(pa.int64())
    columns = [counts, strings, strings.dictionary_encode(), strings.cast(pa.binary()), pa.nulls(12)]
    columns += [longs.cast(kind) for kind in (pa.float64(), pa.bool_(), pa.timestamp("ms"), pa.duration("s"))]
    columns += [counts.cast(pa.date32()), counts.cast(pa.decimal128(12, 2))]
    columns.append(pa.ListArray.from_arrays(sorted(rng.choices(range(13), k=13)), rng.choice(columns)))
    columns.append(pa.StructArray.from_arrays(rng.sample(columns, 2), ["a", "b"]))
    table, file = pa.table(rng.sample(columns, 5), KEYS[:5]), io.BytesIO()
    pq.write_table(
        table, file, compression=rng.choice(["none", "snappy"]), row_group_size=rng.choice([7, 99])
    )
    data = file.getvalue()
    at = rng.randrange(len(data))  # the size is kept, or the footer would point at nothing
    return _file(rng, data[:at] + damaged(rng, data[at : at + 8]).ljust(8)[:8] + data[at + 8 :])


def fuzz_batches(rng):
    fetch, offset = b"", 0
    for _ in range(count := rng.randrange(1, 5)):
        items = [(5, rng.choice([None, b"k"]), rng.randbytes(3) * rng.randrange(50), b"") for _ in range(4)]
        batch = stored(items, offset, rng.randrange(5))
        fields = rng.sample(["count", "last_offset_delta", "attributes", "length"], rng.choice([0, 0, 1]))
        lies = {
            field: rng.choice([-1, 0, 2, 5, 48, 2 ** (14 if field == "attributes" else 30)])
            for field in fields
        }
        fetch, offset = fetch + altered(batch, damaged(rng, batch[HEADER_SIZE:]), **lies), offset + 4
    position = rng.randrange(4)
    try:
        batches = Batches(FIRST, position, damaged(rng, fetch) if rng.random() < 0.2 else fetch)
        while batches:
            found = batches.take(rng.choice([1, 1 << 20]))
            offsets = [position - 1, *found.offset.tolist(), batches.position]
            assert offsets == sorted(set(offsets))
            for spans in (found.keys, found.values):
                assert ((spans.start >= 0) & (spans.start + spans.length <= len(spans.data))).all()
            position = batches.position
    except Unreadable as error:
        assert error.resume > position
    return count


TARGETS = {name.removeprefix("fuzz_"): target for name, target in vars().items() if name.startswith("fuzz_")}

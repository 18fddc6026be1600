"""Records' headers, and a schema's id in one."""

import json
import random
from uuid import UUID

import numpy as np
import pytest

from stream_perc.core.arrays import Spans
from stream_perc.core.headers import encode_headers, header_values
from stream_perc.decode.confluent import InputTopics
from stream_perc.decode.decoder import Decoder
from stream_perc.decode.schemas import Schema
from stream_perc.decode.settings import EventSettings
from stream_perc.service.record_buffers import concat
from tests.decode.reading import ids_of, named, reasons_of, records
from tests.decode.test_framing import KEY, framed

GUID = UUID(int=7)
SCHEMAS = dict.fromkeys([GUID, 3], Schema("AVRO", json.dumps(KEY)))


def with_headers(batch, **headers):
    spans = {name: Spans.of(values) for name, values in headers.items()}
    return batch._replace(headers=encode_headers(spans, batch.size))


def test_the_last_header_of_a_name_counts_and_damaged_ones_do_not():
    twice = b"\6\2h\2a\4hh\2b\2h\2c"
    blocks = [twice, b"\2\2h\0", b"\2\2h\1", b"\0", None, *(twice[:cut] for cut in range(len(twice)))]
    assert header_values(Spans.of(blocks), "h").tolist() == [b"c", b"", *[None] * (len(blocks) - 2)]
    rng = random.Random(0)
    junk = Spans.of([b"\2\2h" + rng.randbytes(rng.randrange(12)) for _ in range(2000)])
    found = header_values(junk, "h")
    assert (found.start + found.length <= junk.start + junk.length).all()


def test_headers_stay_with_their_records():
    first = with_headers(records([1, 2, 3]), h=[b"a", b"b" * 200, None])
    joined = concat([first.take(slice(1, None)), records([4]), first]).take(np.array([3, 2, 0, 1]))
    assert header_values(joined.headers, "h").tolist() == [b"a", None, b"b" * 200, None]
    assert concat([records([1]), records([2])]).headers is None


def test_a_header_names_the_schema_of_its_own_record():
    ours, unknown = b"\1" + GUID.bytes, b"\1" + bytes(16)
    values = [b"\4", b"\0", b"\6", framed(3, b"\x08"), {"no": 5}, None, b"\4", b"\4", {"no": 6}]
    ids = [ours, ours, framed(3, b""), None, None, ours, unknown, b"\1", b"junk"]
    events = Decoder(EventSettings(), SCHEMAS.get).decode(
        with_headers(records(values), __value_schema_id=ids)
    )
    assert [row.get("no", 0) for row in named(events)] == [2, 0, 3, 4, 5, 6]
    assert reasons_of(events) == [*[None] * 6, "schema", "schema", None]
    assert f"the GUID {UUID(int=0)}" in events.rejections[6].message
    assert "neither an id nor a GUID" in events.rejections[7].message


@pytest.mark.parametrize("body", [b"", b"\4"])
def test_without_a_registry_the_option_is_named(body):
    batch = with_headers(records([body]), __value_schema_id=[b"\1" + GUID.bytes])
    assert "--schema-registry" in Decoder(EventSettings()).decode(batch).rejections[0].message


def test_keys_and_labels_are_looked_up_under_their_own_subjects():
    asked = set()

    def schemas(id, subject):
        asked.add((id, subject))
        return SCHEMAS[id]

    values, keys = [framed(3, b"\2")] * 2 + [{"label": 1}] * 2, [None, None, b"\4", framed(3, b"\6")]
    batch = records(values, keys, [False, True, True, True])
    batch = with_headers(batch, __key_schema_id=[None, None, b"\1" + GUID.bytes, None])
    events = Decoder(EventSettings(), schemas, InputTopics("in", "late")).decode(batch)
    assert ids_of(events)[2:] == [2, 3]
    assert asked == {(3, "in-value"), (3, "late-value"), (3, "late-key"), (GUID, "late-key")}

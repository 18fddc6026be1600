"""Confluent's wire format: a zero byte, a schema's id in four bytes, and then JSON, Avro or Protobuf."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stream_perc.core.arrays import Longs, Spans
from stream_perc.decode.avro import AvroReader, avro_reader
from stream_perc.decode.events import Rejection
from stream_perc.decode.rejections import MAX_BYTES
from stream_perc.decode.rewritten_records import overlaid
from stream_perc.decode.schemas import Schemas, UnusableSchema

PREFIX = 5
_LARGEST_ID = 2**31 - 1
"""A registry's ids are signed, and it answers a larger number as it does a wrong URL."""

_PROTOBUF = Rejection("protobuf", "the record is Protobuf, which is not supported: send JSON or Avro")
_NOT_JSON = Rejection("malformed", "the record's schema is for JSON, but it holds no JSON object")
_NO_REGISTRY = Rejection(
    "schema",
    "the record has a schema registry's prefix: Avro needs --schema-registry, and Protobuf is not supported",
)


def framed_positions(values: Spans) -> Longs:
    """The records that have the prefix, but for those over the limit."""
    fitting = np.flatnonzero((values.length >= PREFIX) & (values.length <= MAX_BYTES))
    return fitting[np.flatnonzero(values.data[values.start[fitting]] == 0)]


def unframe(values: Spans, framed: Longs, schemas: Schemas | None) -> tuple[Spans, dict[int, Rejection]]:
    """The same values with those at `framed` as plain JSON, or null if they are rejected."""
    ids = sliding_window_view(values.data, PREFIX - 1)[values.start[framed] + 1].view(">u4").ravel()
    start, length = values.start.copy(), values.length.copy()
    start[framed] += PREFIX
    length[framed] -= PREFIX
    bodies = Spans(values.data, start, length)
    rejections: dict[int, Rejection] = {}
    runs: list[tuple[Longs, Spans]] = []
    for schema_id, which in _by_id(ids, framed):
        reader = schemas and _reader(schemas, schema_id)
        if isinstance(reader, AvroReader):
            texts, rejected = reader.read(bodies.take(which))
            runs.append((which, texts))
            rejections |= {int(which[i]): why for i, why in rejected.items()}
        elif isinstance(reader, Rejection):
            rejections |= dict.fromkeys(which.tolist(), reader)
        else:
            rejections |= dict.fromkeys(_not_objects(bodies, which), _NOT_JSON if schemas else _NO_REGISTRY)
    length[list(rejections)] = -1
    return overlaid(bodies, runs), rejections


def _reader(schemas: Schemas, schema_id: int) -> AvroReader | Rejection | None:
    """None if the body is JSON as it stands."""
    try:
        schema = schemas(schema_id) if schema_id <= _LARGEST_ID else None
    except UnusableSchema as error:
        return Rejection("schema", f"the schema with the id {schema_id} cannot be used: {error}")
    except Exception as error:
        vars(error)["from_registry"] = True  # for `is_caused_by_record`
        raise
    if schema is None:
        return Rejection("schema", f"the schema registry has no schema with the id {schema_id}")
    if schema.kind == "PROTOBUF":
        return _PROTOBUF
    if schema.kind == "JSON":
        return None
    invalid = Rejection("schema", f"the schema with the id {schema_id} is not valid Avro")
    return avro_reader(schema_id, schema) or invalid


def _by_id(ids: Any, framed: Longs) -> list[tuple[int, Longs]]:
    """The commonest first: once the registry has served a schema, it can tell that a stray id is at fault."""
    order = np.argsort(ids, kind="stable")
    ids, framed = ids[order], framed[order]
    cuts = np.flatnonzero(ids[1:] != ids[:-1]) + 1
    groups = zip([*ids[:1].tolist(), *ids[cuts].tolist()], np.split(framed, cuts), strict=False)
    return sorted(groups, key=lambda group: -len(group[1]))


def _not_objects(bodies: Spans, which: Longs) -> list[int]:
    """Those that do not begin with `{`, after any spaces and byte-order mark."""
    opens = (bodies.length[which] > 0) & (bodies.data.take(bodies.start[which], mode="clip") == ord("{"))
    others = which[~opens].tolist()
    return [i for i in others if not (bodies.at(i) or b"").lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")]

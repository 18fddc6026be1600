"""Confluent's wire format: a zero byte, a schema's id in four bytes, and then JSON, Avro or Protobuf."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stream_perc.core.arrays import Longs, Spans
from stream_perc.decode.avro import Avro, avro_of
from stream_perc.decode.events import Rejection
from stream_perc.decode.rejections import MAX_BYTES
from stream_perc.decode.rewritten_records import overlaid, replaced
from stream_perc.decode.schemas import Schema, UnusableSchema

PREFIX = 5
_LARGEST_ID = 2**31 - 1
"""A registry's ids are signed, and it answers a larger number as it does a wrong URL."""
Unframe: TypeAlias = Callable[[bytes], bytes | Rejection]

_PROTOBUF = Rejection("protobuf", "the record is Protobuf, which is not supported: send JSON or Avro")
_NO_REGISTRY = Rejection(
    "schema",
    "the record has a schema registry's prefix: Avro needs --schema-registry, and Protobuf is not supported",
)


def framed_among(values: Spans) -> Longs:
    """The records that have the prefix, but for those over the limit."""
    fitting = np.flatnonzero((values.length >= PREFIX) & (values.length <= MAX_BYTES))
    return fitting[np.flatnonzero(values.data[values.start[fitting]] == 0)]


class Framing:
    def __init__(self, schemas: Callable[[int], Schema | None] | None) -> None:
        self._schemas = schemas

    def unframe(self, values: Spans, framed: Longs) -> tuple[Spans, dict[int, Rejection]]:
        """The same values with those at `framed` as plain JSON, or null if they are rejected."""
        ids = sliding_window_view(values.data, PREFIX - 1)[values.start[framed] + 1].view(">u4").ravel()
        start, length = values.start.copy(), values.length.copy()
        start[framed] += PREFIX
        length[framed] -= PREFIX
        bodies, data = Spans(values.data, start, length), values.data.data
        done: dict[int, bytes | Rejection] = {}
        runs: list[tuple[Longs, Spans]] = []
        for schema_id, which in _by_id(ids, framed):
            unframe = self._reader(schema_id)
            if unframe is None:
                which, unframe = which[~_opens_object(bodies, which)], self._not_json
            elif isinstance(unframe, Avro):
                run = unframe.many(bodies.take(which))
                runs.append((which, run))
                which, unframe = which[run.length < 0], unframe.one
            for i, at, size in zip(
                which.tolist(), start[which].tolist(), length[which].tolist(), strict=True
            ):
                done[i] = unframe(data[at : at + size].tobytes())
        rejections = {i: text for i, text in done.items() if isinstance(text, Rejection)}
        texts = {i: None if isinstance(text, Rejection) else text for i, text in done.items()}
        return replaced(overlaid(bodies, runs), texts), rejections

    def _not_json(self, body: bytes) -> bytes | Rejection:
        if body.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
            return body
        if self._schemas is None:
            return _NO_REGISTRY
        return Rejection("malformed", "the record's schema is for JSON, but it holds no JSON object")

    def _reader(self, schema_id: int) -> Avro | Unframe | None:
        """None if the body is JSON as it stands."""
        if self._schemas is None:
            return None
        try:
            schema = self._schemas(schema_id) if schema_id <= _LARGEST_ID else None
        except UnusableSchema as error:
            unusable = Rejection("schema", f"the schema with the id {schema_id} cannot be used: {error}")
            return lambda _: unusable
        if schema is None:
            return lambda _: Rejection("schema", f"the schema registry has no schema with the id {schema_id}")
        if schema.kind == "PROTOBUF":
            return lambda _: _PROTOBUF
        if schema.kind == "JSON":
            return None
        invalid = Rejection("schema", f"the schema with the id {schema_id} is not valid Avro")
        return avro_of(schema_id, schema) or (lambda _: invalid)


def _by_id(ids: Any, framed: Longs) -> list[tuple[int, Longs]]:
    """The commonest first: once the registry has served a schema, it can tell that a stray id is at fault."""
    order = np.argsort(ids, kind="stable")
    ids, framed = ids[order], framed[order]
    cuts = np.flatnonzero(ids[1:] != ids[:-1]) + 1
    groups = zip([*ids[:1].tolist(), *ids[cuts].tolist()], np.split(framed, cuts), strict=False)
    return sorted(groups, key=lambda group: -len(group[1]))


def _opens_object(bodies: Spans, which: Longs) -> Any:
    return (bodies.length[which] > 0) & (bodies.data.take(bodies.start[which], mode="clip") == ord("{"))

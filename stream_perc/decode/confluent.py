"""Confluent's wire format: a schema's id, before the body or in a header, and JSON, Avro or Protobuf.

An id is a zero byte and four more, or in a header also a byte of 1 and a GUID. Protobuf's message indexes
follow it, wherever it is.
"""

from collections import defaultdict
from typing import NamedTuple, Self
from uuid import UUID

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stream_perc.core.arrays import Flags, Longs, Spans
from stream_perc.core.headers import header_values
from stream_perc.core.records import Records
from stream_perc.decode.avro import AvroReader, avro_reader
from stream_perc.decode.events import Rejection
from stream_perc.decode.protobuf import ProtobufReader, protobuf_reader
from stream_perc.decode.rejections import MAX_BYTES
from stream_perc.decode.rewritten_records import overlaid, to_list
from stream_perc.decode.schemas import SchemaId, Schemas, UnusableSchema, describe

PREFIX, _GUID_BYTES = 5, 17
_LARGEST_ID = 2**31 - 1
"""A registry's ids are signed, and it answers a larger number as it does a wrong URL."""

_NOT_JSON = Rejection("malformed", "the record's schema is for JSON, but it holds no JSON object")
_NO_REGISTRY = Rejection("schema", "the record has a schema's id: Avro and Protobuf need --schema-registry")
_BAD_HEADER = Rejection("schema", "the record's header for its schema holds neither an id nor a GUID")


class InputTopics(NamedTuple):
    """Where events and late labels come from, if they come from Kafka."""

    events: str | None = None
    labels: str | None = None


class _Group(NamedTuple):
    """Records of one schema and topic."""

    schema_id: SchemaId | None
    is_label: bool
    which: Longs
    indexes: bytes | None = None
    """What follows an id that is in a header."""


class Framed(NamedTuple):
    """The keys or the values of some records, and which of them name a schema."""

    field: str
    spans: Spans
    prefixed: Longs
    groups: list[_Group]

    @classmethod
    def values(cls, records: Records) -> Self:
        return cls._of(records, "value", records.values, PREFIX)

    @classmethod
    def keys(cls, records: Records) -> Self:
        """A key may be any bytes, so a prefix with nothing after it is taken for none."""
        return cls._of(records, "key", records.keys, PREFIX + 1)

    @classmethod
    def _of(cls, records: Records, field: str, spans: Spans, shortest: int) -> Self:
        """Those over the limit are left out. A header comes before a prefix, as in Confluent's readers."""
        fitting, groups = (spans.length >= shortest) & (spans.length <= MAX_BYTES), []
        if records.headers is not None:
            ids = header_values(records.headers, f"__{field}_schema_id")
            headed = np.flatnonzero((ids.length >= 0) & (spans.length >= 0) & (spans.length <= MAX_BYTES))
            if len(headed):
                fitting[headed], groups = False, _by_header(ids, headed, records.is_label)
        prefixed = np.flatnonzero(fitting)
        prefixed = prefixed[np.flatnonzero(spans.data[spans.start[prefixed]] == 0)]
        if len(prefixed):
            groups += _by_prefix(spans, prefixed, records.is_label)
        # The commonest first: once the registry has served a schema, it can tell that a stray id is at fault.
        return cls(field, spans, prefixed, sorted(groups, key=lambda group: -len(group.which)))

    @property
    def positions(self) -> Longs:
        return np.concatenate([self.prefixed[:0], *(group.which for group in self.groups)])

    def unframe(self, schemas: Schemas | None, topics: InputTopics) -> tuple[Spans, dict[int, Rejection]]:
        """The same spans with the framed ones as plain JSON, or null if they are rejected."""
        if not self.groups:
            return self.spans, {}
        start, length = self.spans.start.copy(), self.spans.length.copy()
        start[self.prefixed] += PREFIX
        length[self.prefixed] -= PREFIX
        bodies = Spans(self.spans.data, start, length)
        rejections: dict[int, Rejection] = {}
        runs: list[tuple[Longs, Spans]] = []
        for schema_id, is_label, which, indexes in self.groups:
            topic = topics.labels if is_label else topics.events
            subject = topic and f"{topic}-{self.field}"
            reader = None if schemas is None or schema_id is None else _reader(schemas, schema_id, subject)
            if reader is None:
                why = _BAD_HEADER if schema_id is None else _NOT_JSON if schemas else _NO_REGISTRY
                rejections |= dict.fromkeys(_not_objects(bodies, which), why)
            elif isinstance(reader, Rejection):
                rejections |= dict.fromkeys(which.tolist(), reader)
            else:
                some = bodies.take(which)
                texts, rejected = (
                    reader.read(some) if isinstance(reader, AvroReader) else reader.read(some, indexes)
                )
                runs.append((which, texts))
                rejections |= {int(which[i]): why for i, why in rejected.items()}
        length[list(rejections)] = -1
        return overlaid(bodies, runs), rejections


def _reader(
    schemas: Schemas, schema_id: SchemaId, subject: str | None
) -> AvroReader | ProtobufReader | Rejection | None:
    """None if the body is JSON as it stands."""
    named = describe(schema_id)
    try:
        schema = (
            schemas(schema_id, subject) if isinstance(schema_id, UUID) or schema_id <= _LARGEST_ID else None
        )
    except UnusableSchema as error:
        return Rejection("schema", f"the schema with {named} cannot be used: {error}")
    except Exception as error:
        vars(error)["from_registry"] = True  # for `is_caused_by_record`
        raise
    if schema is None:
        return Rejection("schema", f"the schema registry has no schema with {named}")
    if schema.kind == "PROTOBUF":
        return protobuf_reader(schema_id, schema)
    if schema.kind == "JSON":
        return None
    return avro_reader(schema_id, schema) or Rejection("schema", f"the schema with {named} is not valid Avro")


def _by_prefix(spans: Spans, prefixed: Longs, is_label: Flags) -> list[_Group]:
    ids = sliding_window_view(spans.data, PREFIX - 1)[spans.start[prefixed] + 1].view(">u4").ravel()
    keys = 2 * ids.astype(np.int64) + is_label[prefixed]
    order = np.argsort(keys, kind="stable")
    keys, prefixed = keys[order], prefixed[order]
    cuts = np.flatnonzero(keys[1:] != keys[:-1]) + 1
    groups = zip([int(keys[0]), *keys[cuts].tolist()], np.split(prefixed, cuts), strict=True)
    return [_Group(key // 2, bool(key % 2), which) for key, which in groups]


def _by_header(ids: Spans, headed: Longs, is_label: Flags) -> list[_Group]:
    positions: defaultdict[tuple[bytes, bool], list[int]] = defaultdict(list)
    keys = zip(to_list(ids.take(headed)), is_label[headed].tolist(), strict=True)
    for i, key in zip(headed.tolist(), keys, strict=True):
        positions[key].append(i)
    groups = []
    for (header, label), which in positions.items():
        schema_id, indexes = _read_header(header)
        groups.append(_Group(schema_id, label, np.array(which), indexes))
    return groups


def _read_header(header: bytes) -> tuple[SchemaId | None, bytes]:
    """The id, and what follows it."""
    if len(header) >= _GUID_BYTES and header[0] == 1:
        return UUID(bytes=header[1:_GUID_BYTES]), header[_GUID_BYTES:]
    if len(header) >= PREFIX and header[0] == 0:
        return int.from_bytes(header[1:PREFIX]), header[PREFIX:]
    return None, b""


def _not_objects(bodies: Spans, which: Longs) -> list[int]:
    """Those that do not begin with `{`, after any spaces and byte-order mark."""
    opens = bodies.length[which] > 0
    opens[opens] = bodies.data[bodies.start[which[opens]]] == ord("{")
    others = which[~opens].tolist()
    return [i for i in others if not (bodies.at(i) or b"").lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")]

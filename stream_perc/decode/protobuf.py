"""Protobuf records as JSON, read by the protobuf library with the registry's descriptors."""

import functools
from typing import Any

import numpy as np

from stream_perc.core.arrays import Spans
from stream_perc.decode.connect_decimals import LongDecimal
from stream_perc.decode.events import Rejection
from stream_perc.decode.parts import is_caused_by_record
from stream_perc.decode.protobuf_limits import DAMAGED, NO_MESSAGE, TOO_DEEP, ProtobufTypes
from stream_perc.decode.protobuf_schemas import message_types
from stream_perc.decode.protobuf_values import Converters, Unpack
from stream_perc.decode.python_objects import json_of
from stream_perc.decode.rejections import MAX_BYTES, MAX_DEPTH, PART_BYTES, BatchTooLarge, Fault, rejection
from stream_perc.decode.rewritten_records import to_list
from stream_perc.decode.schemas import Schema, SchemaId, UnusableSchema, describe

_ANY = "google.protobuf.Any"


class _Refused(Exception):
    """Its argument is the rejection."""


class ProtobufReader:
    def __init__(self, schema_id: SchemaId, source: Schema) -> None:
        from google.protobuf.message import DecodeError
        from google.protobuf.message_factory import GetMessageClass

        top_level, self._descriptors = message_types(source)
        self._types, self._converters = ProtobufTypes.of(top_level, self._descriptors), Converters()
        self._kinds = {descriptor.full_name: k for k, descriptor in enumerate(self._descriptors)}
        self._classes = [GetMessageClass(descriptor) for descriptor in self._descriptors]
        self._damaged = DecodeError, UnicodeError
        schema = f"its Protobuf schema, which has {describe(schema_id)}"
        self._faults = {
            NO_MESSAGE: Rejection("malformed", f"the record's message indexes name no message of {schema}"),
            DAMAGED: Rejection("malformed", f"the record does not fit {schema}"),
            TOO_DEEP: rejection(Fault.TOO_DEEP),
        }

    def read(self, bodies: Spans, indexes: bytes | None = None) -> tuple[Spans, dict[int, Rejection]]:
        """Each record as JSON, or a null and its rejection. Raises BatchTooLarge for too much JSON.

        The message indexes are at the start of each body, unless they are given.
        """
        if indexes is None:
            kinds, used = self._types.named_by(bodies)
            bodies = Spans(bodies.data, bodies.start + used, bodies.length - used)
        else:
            kinds = self._types.named_by(Spans.of([indexes]))[0].repeat(bodies.size)
        sizes = self._types.sizes(bodies, kinds)
        texts: list[bytes | None] = []
        rejections, total = {}, 0
        for body, kind, size in zip(to_list(bodies), kinds.tolist(), sizes.tolist(), strict=True):
            if total > PART_BYTES:
                raise BatchTooLarge
            text = self._row(body, kind, size)
            if isinstance(text, Rejection):
                rejections[len(texts)] = text
                texts.append(None)
            else:
                total += len(text)
                texts.append(text)
        return Spans.of(texts), rejections

    def _row(self, body: bytes, kind: int, size: int) -> bytes | Rejection:
        try:
            unpack = self._unpacker(size) if _ANY in self._kinds else _no_fields
            return json_of(self._value(body, kind, size, unpack))
        except _Refused as refusal:
            why: Rejection = refusal.args[0]
            return why
        except LongDecimal:
            return rejection(Fault.LONG_DECIMAL)
        except RecursionError:
            return self._faults[TOO_DEEP]
        except self._damaged as error:
            # The library has a limit of its own on depth, and no type of error for it.
            return self._faults[TOO_DEEP if "depth" in str(error).lower() else DAMAGED]

    def _value(self, body: bytes, kind: int, size: int, unpack: Unpack) -> Any:
        if not 0 <= size <= MAX_BYTES:
            raise _Refused(self._faults[size] if size < 0 else rejection(Fault.TOO_LARGE))
        return self._converters[self._descriptors[kind]](self._classes[kind].FromString(body), unpack)

    def _unpacker(self, size: int) -> Unpack:
        """For one record, whose limits cover all that it packs. An unknown type has no fields."""
        depth = 0

        def unpack(name: str, body: bytes) -> dict[str, Any]:
            nonlocal size, depth
            if (kind := self._kinds.get(name)) is None:
                return {}
            added = int(self._types.sizes(Spans.of([body]), np.array([kind]))[0])
            size, depth = added if added < 0 else size + added, depth + 1
            value = self._value(body, kind, TOO_DEEP if depth > MAX_DEPTH else size, unpack)
            depth -= 1
            return value if isinstance(value, dict) and name != _ANY else {"value": value}

        return unpack


def _no_fields(name: str, body: bytes) -> dict[str, Any]:
    return {}


@functools.lru_cache(256)
def protobuf_reader(schema_id: SchemaId, source: Schema) -> ProtobufReader | Rejection:
    try:
        return ProtobufReader(schema_id, source)
    except UnusableSchema as error:
        cause = f"cannot be used: {error}"
    except Exception as error:  # the library raises errors of many unrelated types
        if not is_caused_by_record(error):
            raise
        cause = f"is not valid Protobuf: {' '.join(str(error).split())[:200]}"
    return Rejection("schema", f"the schema with {describe(schema_id)} {cause}")

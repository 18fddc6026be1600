"""Avro records checked against the limits before a library reads them.

A record's size bounds nothing: a null takes no bytes, names lie in the schema, and a type may hold itself.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from stream_perc.core.arrays import Bytes, Longs, Spans
from stream_perc.core.jit import inline_subroutine, noalloc_kernel
from stream_perc.core.varint import varint
from stream_perc.decode.avro_schemas import logical_type
from stream_perc.decode.rejections import MAX_BYTES, MAX_DECIMAL, MAX_DEPTH, PART_BYTES, BatchTooLarge, Fault

_INTEGER, _BYTES, _DECIMAL, _UNION, _RECORD, _ARRAY = range(6)
_KIND, _FIRST, _COUNT, _SIZE = range(4)
_PREFIXED = -1
_WIDTHS = {"null": 0, "boolean": 1, "float": 4, "double": 8, "string": _PREFIXED, "bytes": _PREFIXED}
_MAX_SKIPPED = 16 * MAX_BYTES
"""The end of a record that is over the limit is sought this far, so that those after it can be read."""
_MAX_LEVELS = 4 * MAX_DEPTH
"""A map takes two levels here, and an envelope adds its own. The exact limit is applied to the JSON."""


class AvroTypes(NamedTuple):
    """A schema as a table of its types, of which the last is the record's.

    Each has a kind, its first index in `members`, its count of members or else of bytes, and the fewest bytes
    that it adds to the JSON. An enum is a union of its symbols, and a map is an array of pairs.
    """

    rows: Longs
    members: Longs

    @classmethod
    def of(cls, schema: Any, named: dict[str, Any]) -> Self:
        rows: list[list[int]] = []
        members: list[int] = []
        numbers: dict[str, int] = {}

        def add(kind: int, count: int, size: int) -> int:
            rows.append([kind, 0, count, size])
            return len(rows) - 1

        def with_members(number: int, inner: list[int]) -> int:
            rows[number][_FIRST], rows[number][_COUNT] = len(members), len(inner)
            members.extend(inner)
            return number

        def number_of(schema: Any) -> int:
            if isinstance(schema, list):
                return with_members(add(_UNION, 0, 0), list(map(number_of, schema)))
            schema = schema if isinstance(schema, dict) else {"type": schema}
            kind = schema["type"]
            if kind in ("int", "long"):
                return add(_INTEGER, 0, 2)
            if kind in _WIDTHS or kind == "fixed":
                width = schema["size"] if kind == "fixed" else _WIDTHS[kind]
                return add(_DECIMAL if logical_type(schema) == "decimal" else _BYTES, width, 2)
            if kind == "array":
                return with_members(add(_ARRAY, 0, 2), [number_of(schema["items"])])
            if kind == "map":
                pair = with_members(add(_RECORD, 0, 0), [number_of("string"), number_of(schema["values"])])
                return with_members(add(_ARRAY, 0, 2), [pair])
            if kind == "enum":
                symbols = [add(_BYTES, 0, len(symbol)) for symbol in schema["symbols"]]
                numbers[schema["name"]] = with_members(add(_UNION, 0, 2), symbols)
                return numbers[schema["name"]]
            if kind in ("record", "error"):
                keys = sum(len(str(field["name"])) + 2 for field in schema["fields"])
                numbers[schema["name"]] = own = add(_RECORD, 0, keys + 2)
                return with_members(own, [number_of(field["type"]) for field in schema["fields"]])
            return numbers[kind] if kind in numbers else number_of(named[kind])

        rows.append(rows[number_of(schema)])
        return cls(np.array(rows, np.int64), np.array(members, np.int64))

    def faults(self, bodies: Spans) -> Longs:
        """What is wrong with each record. Raises BatchTooLarge if together they make too much JSON."""
        faults = np.empty(bodies.size, np.int64)
        if not _check(self, bodies, np.empty((_MAX_LEVELS, 2), np.int64), faults):
            raise BatchTooLarge
        return faults

    def split(self, data: Bytes, count: int) -> Spans:
        """The first `count` of the records that lie end to end in `data`, or those before one with no end."""
        bounds = np.zeros(count + 1, np.int64)
        found = _split(self, data, np.empty((_MAX_LEVELS, 2), np.int64), bounds)
        return Spans(data, bounds[:found], np.diff(bounds[: found + 1]))


@noalloc_kernel
def _split(types: AvroTypes, data: Bytes, stack: Longs, bounds: Longs) -> int:
    for i in range(len(bounds) - 1):
        fault, _, bounds[i + 1] = _measure(
            types, data, bounds[i], len(data), stack, _MAX_SKIPPED, _MAX_SKIPPED
        )
        if fault != Fault.NONE:
            return i
    return len(bounds) - 1


@noalloc_kernel
def _check(types: AvroTypes, bodies: Spans, stack: Longs, faults: Longs) -> bool:
    total = 0
    for i in range(len(faults)):
        if total > PART_BYTES:
            return False
        start, end = bodies.start[i], bodies.start[i] + bodies.length[i]
        fault, size, at = _measure(types, bodies.data, start, end, stack, MAX_BYTES, MAX_DECIMAL)
        if fault == Fault.NONE and at < end:
            fault = Fault.NOT_AVRO
        faults[i] = fault.value
        total += size if fault == Fault.NONE else 0
    return True


@inline_subroutine
def _measure(
    types: AvroTypes, data: Bytes, at: int, end: int, stack: Longs, max_size: int, max_decimal: int
) -> tuple[Fault, int, int]:
    """The fault, the size and the position. `stack` holds each open container, and its members left."""
    rows, number, depth, size = types.rows, len(types.rows) - 1, 0, 0
    while size <= max_size:
        kind, count = rows[number, _KIND], rows[number, _COUNT]
        size += rows[number, _SIZE]
        if kind == _UNION:
            branch, at = varint(data, at, end)
            if not 0 <= branch < count:
                return Fault.NOT_AVRO, size, at
            number = types.members[rows[number, _FIRST] + branch]
            continue
        if kind == _INTEGER:
            _, at = varint(data, at, end)
        elif kind <= _DECIMAL:
            if count == _PREFIXED:
                count, at = varint(data, at, end)
            if not 0 <= count <= end - at:
                return Fault.NOT_AVRO, size, at
            if kind == _DECIMAL and count > max_decimal:
                return Fault.LONG_DECIMAL, size, at
            size += count if kind == _BYTES and rows[number, _COUNT] == _PREFIXED else 0
            at += count
        elif depth == _MAX_LEVELS:
            return Fault.TOO_DEEP, size, at
        else:
            stack[depth, 0], stack[depth, 1] = number, count if kind == _RECORD else 0
            depth += 1

        left = 0
        while depth and not left:
            number, left = stack[depth - 1, 0], stack[depth - 1, 1]
            if not left and rows[number, _KIND] == _ARRAY:
                left, at = varint(data, at, end)
                if left < 0:  # the block's size in bytes follows
                    left, at = -left, varint(data, at, end)[1]
                if not 0 <= left <= MAX_BYTES:
                    return Fault.NOT_AVRO, size, at
            depth -= left == 0
        if at > end or not depth:
            return Fault.NONE if at <= end else Fault.NOT_AVRO, size, at
        stack[depth - 1, 1] = left - 1
        member = rows[number, _COUNT] - left if rows[number, _KIND] == _RECORD else 0
        number = types.members[rows[number, _FIRST] + member]
    return Fault.TOO_LARGE, size, at

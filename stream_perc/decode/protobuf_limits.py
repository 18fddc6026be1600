"""Protobuf records checked against the limits before the library reads them.

A record's size bounds little: names lie in the schema, and a message of two bytes has all its defaults.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from stream_perc.core.arrays import Bytes, Longs, Spans
from stream_perc.core.jit import inline_subroutine, noalloc_kernel, subroutine
from stream_perc.core.varint import varint
from stream_perc.decode.rejections import MAX_BYTES, MAX_DEPTH

NO_MESSAGE, DAMAGED, TOO_DEEP = -1, -2, -3
"""In place of a record's size."""
MAX_LEVELS = 4 * MAX_DEPTH
"""A level of a `Struct` takes three here. The exact limit is applied to the JSON."""

_FIRST_FIELD, _FIELDS, _FIRST_NESTED, _NESTED, _EMPTY_SIZE = range(5)
_NUMBER, _TYPE, _NAME_SIZE, _ITEM_SIZE = range(4)
_VARINT, _FIXED_64, _PREFIXED, _START_GROUP, _END_GROUP, _FIXED_32 = range(6)
_UNKNOWN, _FILE = -2, -1
"""The last two rows of `messages`: a group that the schema lacks, and the file."""


class ProtobufTypes(NamedTuple):
    """A schema as tables, with the bytes that each message and field adds to a record's JSON.

    A field that may be unset counts for a byte even then, since the library keeps room for it. An enum's
    value counts as the longest of its names.
    """

    messages: Longs
    fields: Longs
    """Each message's, in the order of their numbers. The type of a scalar is -1."""
    nested: Longs

    @classmethod
    def of(cls, top_level: list[Any], every: list[Any]) -> Self:
        numbers = {message.full_name: k for k, message in enumerate(every)}
        longest: dict[str, int] = {}
        messages: list[list[int]] = []
        fields: list[list[int]] = []
        nested: list[int] = []

        def add(own: list[Any], inner: list[Any], is_pair: bool = False) -> None:
            row = [len(fields), len(own), len(nested), len(inner), 2]
            for field in sorted(own, key=lambda field: field.number):
                name, item = 0 if is_pair else len(field.name) + 4, 0
                if enum := field.enum_type:
                    if enum.full_name not in longest:
                        longest[enum.full_name] = max(len(value.name) for value in enum.values)
                    item = longest[enum.full_name]
                kind = numbers[field.message_type.full_name] if field.message_type else -1
                if field.has_presence:
                    fields.append([field.number, kind, name, item])
                else:
                    fields.append([field.number, kind, 0, item if field.is_repeated else 0])
                row[_EMPTY_SIZE] += 1 if field.has_presence else name + (0 if field.is_repeated else item)
            messages.append(row)
            nested.extend(-1 if one.GetOptions().map_entry else numbers[one.full_name] for one in inner)

        for message in every:
            add(list(message.fields), list(message.nested_types), message.GetOptions().map_entry)
        add([], [])
        add([], top_level)
        table = np.array(fields, np.int64).reshape(-1, 4)
        return cls(np.array(messages, np.int64), table, np.array(nested, np.int64))

    def named_by(self, indexes: Spans) -> tuple[Longs, Longs]:
        """The type that each span's message indexes lead to, or -1, and how many bytes they take."""
        kinds, used = np.empty(indexes.size, np.int64), np.empty(indexes.size, np.int64)
        _follow_indexes(self, indexes, kinds, used)
        return kinds, used

    def sizes(self, bodies: Spans, kinds: Longs) -> Longs:
        """What the schema adds to each record, counted only until that is over the limit."""
        sizes = np.empty(bodies.size, np.int64)
        _measure_all(self, bodies, kinds, np.empty((MAX_LEVELS, 2), np.int64), sizes)
        return sizes


@noalloc_kernel
def _follow_indexes(types: ProtobufTypes, indexes: Spans, kinds: Longs, used: Longs) -> None:
    """A count, and then a message's place in the file, and in each message around it. 0 stands for [0]."""
    for i in range(len(kinds)):
        end = indexes.start[i] + indexes.length[i]
        count, at = varint(indexes.data, indexes.start[i], end)
        kind = len(types.messages) + _FILE if count >= 0 else -1
        for _ in range(max(count, 1)):
            index = 0
            if count:
                index, at = varint(indexes.data, at, end)
            if at > end or kind < 0 or not 0 <= index < types.messages[kind, _NESTED]:
                kind, at = -1, indexes.start[i]
                break
            kind = types.nested[types.messages[kind, _FIRST_NESTED] + index]
        kinds[i], used[i] = kind, at - indexes.start[i]


@noalloc_kernel
def _measure_all(types: ProtobufTypes, bodies: Spans, kinds: Longs, stack: Longs, sizes: Longs) -> None:
    for i in range(len(sizes)):
        start, end = bodies.start[i], bodies.start[i] + bodies.length[i]
        sizes[i] = NO_MESSAGE if kinds[i] < 0 else _measure(types, kinds[i], bodies.data, start, end, stack)


@inline_subroutine
def _measure(types: ProtobufTypes, kind: int, data: Bytes, at: int, end: int, stack: Longs) -> int:
    """`stack` holds the type and the end of each message around this one. A group ends at a tag."""
    depth, size = 0, types.messages[kind, _EMPTY_SIZE]
    while size <= MAX_BYTES and (at < end or depth):
        wire, number, length = _END_GROUP, 0, 0
        if at < end:
            tag, at = _unsigned(data, at, end)
            wire, number = tag & 7, tag >> 3
        if wire == _VARINT:
            _, at = _unsigned(data, at, end)
        elif wire == _PREFIXED:
            length, at = _unsigned(data, at, end)
        elif wire in (_FIXED_64, _FIXED_32):
            length = 8 if wire == _FIXED_64 else 4
        if wire > _FIXED_32 or not 0 <= length <= end - at or (wire == _END_GROUP and not depth):
            return DAMAGED
        if wire == _END_GROUP:
            depth -= 1
            kind, end = stack[depth, 0], stack[depth, 1]
            continue
        field, inner = _field(types, kind, number), -1
        if field >= 0:
            inner = types.fields[field, _TYPE]
            size += types.fields[field, _NAME_SIZE] + types.fields[field, _ITEM_SIZE] * max(length, 1)
        if wire == _START_GROUP or (wire == _PREFIXED and inner >= 0):
            if depth == MAX_LEVELS:
                return TOO_DEEP
            stack[depth, 0], stack[depth, 1] = kind, end
            depth += 1
            kind = inner if inner >= 0 else len(types.messages) + _UNKNOWN
            end = at + length if wire == _PREFIXED else end
            size += types.messages[kind, _EMPTY_SIZE]
        else:
            at += length
    return int(size)


@subroutine
def _field(types: ProtobufTypes, kind: int, number: int) -> int:
    """The row of a message's field, or -1."""
    low: int = types.messages[kind, _FIRST_FIELD]
    high = low + types.messages[kind, _FIELDS]
    while low < high:
        middle: int = (low + high) // 2
        if types.fields[middle, _NUMBER] == number:
            return middle
        if types.fields[middle, _NUMBER] < number:
            low = middle + 1
        else:
            high = middle
    return -1


@subroutine
def _unsigned(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """As `varint`, but without its zigzag."""
    number, at = varint(data, at, end)
    return number << 1 ^ number >> 63, at

"""From records to the bytes of a record batch, with no Python object for each."""

import sys
from typing import NamedTuple, Self

import numpy as np
from crc32c import crc32c

from stream_perc.core.arrays import Bytes, Longs, Spans
from stream_perc.core.headers import encode_headers
from stream_perc.core.jit import noalloc_kernel, subroutine
from stream_perc.kafka.outgoing import Outgoing
from stream_perc.kafka.wire.batch_header import (
    CRC_FROM,
    HEADER,
    HEADER_SIZE,
    LENGTH_FROM,
    MAGIC,
    TRANSACTIONAL,
)

_MOST_AROUND_A_RECORD = 32
"""A byte of attributes, and the varints for a record's length, time, offset, key and value."""


class ProducerIdentity(NamedTuple):
    """The producer id and epoch that a broker gave a writer."""

    producer: int
    epoch: int
    transactional: bool


class Unframed(NamedTuple):
    values: Spans
    keys: Spans
    headers: Spans
    """Each record's headers, as they are stored."""
    timestamps: Longs
    most_bytes: Longs
    """An upper bound on each record's size in a batch."""

    @classmethod
    def of(cls, outgoing: Outgoing) -> Self:
        headers = encode_headers(outgoing.headers, outgoing.values.size)
        most_bytes = outgoing.values.length + outgoing.keys.length + headers.length + _MOST_AROUND_A_RECORD
        return cls(outgoing.values, outgoing.keys, headers, outgoing.timestamps, most_bytes)


class RecordBatch:
    """A record batch of at most `limit` bytes, or of one larger record. Later sends add to it."""

    def __init__(self, limit: int) -> None:
        self.count, self.size = 0, HEADER_SIZE
        self._limit = limit
        self._parts: list[memoryview] = []
        self._first_time = self._latest_time = 0

    def add(self, records: Unframed, which: Longs) -> int:
        """Copy in as many of the records at `which` as fit, and say how many."""
        if not self.count:
            self._first_time = self._latest_time = int(records.timestamps[which[0]])
        count, data = self._frame(records, which, self._limit - self.size)
        if not count and not self.count:
            count, data = self._frame(records, which[:1], sys.maxsize)
        if count:
            self._parts.append(data)
            self._latest_time = max(self._latest_time, int(records.timestamps[which[:count]].max()))
            self.count += count
            self.size += len(data)
        return count

    def seal(self, identity: ProducerIdentity, sequence: int) -> bytearray:
        data = bytearray().join([bytes(HEADER_SIZE), *self._parts])
        header = np.frombuffer(data, HEADER, 1)
        attributes = TRANSACTIONAL if identity.transactional else 0
        framing = 0, self.size - LENGTH_FROM, -1, MAGIC, 0, attributes, self.count - 1
        writer = identity.producer, identity.epoch, sequence
        header[0] = *framing, self._first_time, self._latest_time, *writer, self.count
        header["crc"] = crc32c(memoryview(data)[CRC_FROM:])
        return data

    def _frame(self, records: Unframed, which: Longs, free: int) -> tuple[int, memoryview]:
        out = np.empty(max(min(free, records.most_bytes[which].sum()), 0), np.uint8)
        count, size = _frame(records, which, self.count, self._first_time, out)
        return count, out[:size].data


@subroutine
def _varint_size(number: int) -> int:
    bits, size = number << 1 ^ number >> 63, 1
    while bits >= 0x80:
        bits >>= 7
        size += 1
    return size


@subroutine
def _put_varint(out: Bytes, at: int, number: int) -> int:
    bits = number << 1 ^ number >> 63
    while bits >= 0x80:
        out[at] = bits & 0x7F | 0x80
        bits >>= 7
        at += 1
    out[at] = bits
    return at + 1


@subroutine
def _put(out: Bytes, at: int, spans: Spans, i: int) -> int:
    length = int(max(spans.length[i], 0))
    source, target = spans.data[spans.start[i] : spans.start[i] + length], out[at : at + length]
    for k in range(len(source)):
        target[k] = source[k]
    return at + length


@noalloc_kernel
def _frame(records: Unframed, which: Longs, before: int, first_time: int, out: Bytes) -> tuple[int, int]:
    """Write records until `out` is full, numbered from `before`. Returns how many, and their bytes."""
    count = at = 0
    for i in which:
        time, offset = records.timestamps[i] - first_time, before + count
        key, value = records.keys.length[i], records.values.length[i]
        length = 1 + _varint_size(time) + _varint_size(offset) + _varint_size(key) + _varint_size(value)
        length += max(key, 0) + max(value, 0) + records.headers.length[i]
        if at + _varint_size(length) + length > len(out):
            break
        at = _put_varint(out, at, length)
        out[at] = 0
        at = _put_varint(out, _put_varint(out, at + 1, time), offset)
        at = _put(out, _put_varint(out, at, key), records.keys, i)
        at = _put(out, _put_varint(out, at, value), records.values, i)
        at = _put(out, at, records.headers, i)
        count += 1
    return count, at

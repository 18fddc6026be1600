"""From the bytes of a fetch to records, with no Python object for each."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from crc32c import crc32c
from numpy.lib.stride_tricks import as_strided

from stream_perc.core.arrays import Bytes, Flags, Longs, Spans
from stream_perc.core.jit import noalloc_kernel
from stream_perc.core.records import NO_TIME, Records
from stream_perc.core.varint import varint
from stream_perc.kafka.interface import Partition, Unreadable
from stream_perc.kafka.wire.batch_header import (
    APPEND_TIME,
    CODEC,
    CONTROL,
    CRC_FROM,
    HEADER,
    HEADER_SIZE,
    LENGTH_AT,
    LENGTH_FROM,
    MAGIC,
    MAGIC_AT,
    TRANSACTIONAL,
)
from stream_perc.kafka.wire.codecs import CannotExpand, Expander

_SMALLEST_RECORD = 7
_OFFSET, _TIME, _KEY, _KEY_LENGTH, _VALUE, _VALUE_LENGTH, _HEADERS, _HEADERS_LENGTH = range(8)


class Aborted(NamedTuple):
    first_offset: int
    producer: int


class _Bodies(NamedTuple):
    """The records of some batches, expanded, with what they take from their batch's header."""

    data: Bytes
    begin: Longs
    end: Longs
    records: Longs
    first_offset: Longs
    after: Longs
    time: Longs
    same_time: Flags


class Batches:
    """One partition's batches in a fetch. They stay compressed until taken, a budget at a time."""

    def __init__(
        self, partition: Partition, position: int, data: bytes, aborted: Iterable[Aborted] = ()
    ) -> None:
        self.partition, self.position = partition, position
        self._data = np.frombuffer(bytearray(data), np.uint8)
        bounds = np.empty(len(data) // HEADER_SIZE + 1, np.int64)
        count, foreign = _find_batches(self._data, bounds)
        if foreign and not count:
            raise Unreadable(
                partition, position, position + 1, "are corrupt or in a format older than Kafka 0.11"
            )
        self._bounds = bounds[: count + 1]
        windows = as_strided(self._data, (max(len(data) - HEADER_SIZE + 1, 0), HEADER_SIZE), (1, 1))
        self._headers = windows[bounds[:count]].view(HEADER)[:, 0]
        self._after = self._headers["first_offset"] + self._headers["last_offset_delta"] + 1
        self._wanted = self._headers["attributes"] & CONTROL == 0
        self._skip_aborted(sorted(aborted, reverse=True))
        self._next, self._valid, self._problem = 0, count, ""
        self._check_sums()

    def __bool__(self) -> bool:
        return self._next < len(self._headers)

    @property
    def leader_epoch(self) -> int:
        """That of the last batch."""
        return int(self._headers["leader_epoch"][-1])

    def take(self, budget: int) -> Records:
        """The records of whole batches, of about `budget` bytes once expanded. It moves `position` on."""
        while self._next < self._valid:
            which = self._next + np.flatnonzero(self._wanted[self._next : self._valid])
            bodies = self._bodies(which, budget)
            taken = len(bodies.begin)
            most = (bodies.end - bodies.begin) // _SMALLEST_RECORD
            columns = np.empty((8, bodies.records.clip(0, most).sum()), np.int64)
            if (malformed := _split(bodies, columns)) >= 0:
                self._valid, self._problem = int(which[malformed]), "are malformed"
                continue
            stop = int(which[taken]) if taken < len(which) else self._valid
            if stop > self._next:
                records = self._records(bodies.data, columns)
                self.position = max(self.position, int(self._after[self._next : stop].max()))
                self._next = stop
                return records
        resume = max(int(self._after[self._next]), self.position + 1)
        raise Unreadable(self.partition, self.position, resume, self._problem)

    def _skip_aborted(self, aborted: list[Aborted]) -> None:
        """An aborted transaction holds its producer's batches from its first offset to the next marker."""
        if not aborted:
            return
        producers: set[int] = set()
        which = np.flatnonzero(self._headers["attributes"] & TRANSACTIONAL)
        columns = which, self._after[which], self._headers["producer"][which]
        for batch, after, producer in zip(*(column.tolist() for column in columns), strict=True):
            while aborted and aborted[-1].first_offset < after:
                producers.add(aborted.pop().producer)
            if not self._wanted[batch]:
                producers.discard(producer)
            elif producer in producers:
                self._wanted[batch] = False

    def _check_sums(self) -> None:
        view = self._data.data
        cuts = zip((self._bounds[:-1] + CRC_FROM).tolist(), self._bounds[1:].tolist(), strict=True)
        wrong = np.flatnonzero(self._headers["crc"] != [crc32c(view[begin:end]) for begin, end in cuts])
        if len(wrong):
            self._valid, self._problem = int(wrong[0]), "fail their checksum"

    def _bodies(self, which: Longs, budget: int) -> _Bodies:
        data, begin, end = self._data, self._bounds[which] + HEADER_SIZE, self._bounds[which + 1]
        if (self._headers["attributes"][which] & CODEC).any():
            parts = self._expand(which, budget)
            data = np.frombuffer(bytearray().join(parts), np.uint8)
            bounds = np.cumsum([0, *map(len, parts)])
            which, begin, end = which[: len(parts)], bounds[:-1], bounds[1:]
        headers = self._headers[which]
        same_time = headers["attributes"] & APPEND_TIME != 0
        time = np.where(same_time, headers["latest_time"], headers["first_time"])
        records, first_offset = headers["count"].astype(np.int64), headers["first_offset"].astype(np.int64)
        return _Bodies(data, begin, end, records, first_offset, self._after[which], time, same_time)

    def _expand(self, which: Longs, budget: int) -> list[bytes | memoryview]:
        parts, view, expander = [], self._data.data, Expander()
        codecs = self._headers["attributes"][which] & CODEC
        columns = which, codecs, self._bounds[which] + HEADER_SIZE, self._bounds[which + 1]
        for batch, codec, begin, end in zip(*(column.tolist() for column in columns), strict=True):
            try:
                parts.append(expander.expand(codec, view[begin:end]))
            except CannotExpand as problem:
                self._valid, self._problem = batch, str(problem)
                break
            if (budget := budget - len(parts[-1])) <= 0:
                break
        return parts

    def _records(self, data: Bytes, columns: Longs) -> Records:
        # A fetch starts at a batch's first record, which may lie before the position.
        first = columns[_OFFSET].searchsorted(self.position)
        offset, time, key, key_length, value, value_length, header, header_length = columns[:, first:]
        values, keys = Spans(data, value, value_length), Spans(data, key, key_length)
        partition = np.full(len(offset), self.partition.number, np.int32)
        # A record without headers has one byte for their count.
        headers = Spans(data, header, header_length) if header_length.max(initial=0) > 1 else None
        return Records(values, keys, partition, offset, time, np.zeros(len(offset), np.bool_), headers)


@noalloc_kernel
def _find_batches(data: Bytes, bounds: Longs) -> tuple[int, bool]:
    """How many whole batches there are, and whether what follows them is no batch, not even a part of one."""
    count = at = bounds[0] = 0
    while at + MAGIC_AT < len(data):
        length = np.int64(0)
        for k in range(LENGTH_AT, LENGTH_FROM):
            length = length << 8 | np.int64(data[at + k])
        if data[at + MAGIC_AT] != MAGIC or LENGTH_FROM + length < HEADER_SIZE:
            return count, True
        at += LENGTH_FROM + int(length)
        if at > len(data):
            break
        count += 1
        bounds[count] = at
    return count, False


@noalloc_kernel
def _split(bodies: _Bodies, columns: Longs) -> int:
    """Fill a column for each record. Returns the first batch that is malformed, or -1."""
    data, row, previous = bodies.data, 0, -1
    for batch in range(len(bodies.begin)):
        at, end = bodies.begin[batch], bodies.end[batch]
        if not 0 <= bodies.records[batch] <= (end - at) // _SMALLEST_RECORD:
            return batch
        for _ in range(bodies.records[batch]):
            length, at = varint(data, at, end)
            if not 0 < length <= end - at:
                return batch
            after = at + length
            time, at = varint(data, at + 1, after)
            offset, at = varint(data, at, after)
            time = bodies.time[batch] + (0 if bodies.same_time[batch] else time)
            columns[_TIME, row] = NO_TIME if time == -1 else time
            if offset < 0 or not previous < bodies.first_offset[batch] + offset < bodies.after[batch]:
                return batch
            columns[_OFFSET, row] = previous = bodies.first_offset[batch] + offset
            for field in range(_KEY, _VALUE + 1, _VALUE - _KEY):
                length, at = varint(data, at, after)
                if at >= after or not -1 <= length < after - at:
                    return batch
                columns[field, row], columns[field + 1, row] = at, length
                at += max(length, 0)
            columns[_HEADERS, row], columns[_HEADERS_LENGTH, row] = at, after - at
            at = after
            row += 1
        if at != end:
            return batch
    return -1

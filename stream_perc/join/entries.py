"""An event packed into 64-bit words, without loss: a header, its values, its features, its id.

Twenty numbers take 80 bytes if they are short decimals and 160 if not; their features usually take none.
"""

from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stream_perc.core.arrays import Longs, Rows, Spans
from stream_perc.core.examples import Examples, Origins
from stream_perc.core.jit import noalloc_kernel, subroutine

Record: TypeAlias = Any
"""One element of a structured array. Writing to it writes to the array."""

Word: TypeAlias = Any
"""A whole number of 64 bits. Uncompiled, it must be numpy's if it is to wrap round."""

HEADER = np.dtype(
    [
        ("key", np.int64),
        ("time", np.int64),
        ("code", np.int16),
        ("status", np.uint8),
        ("joined", np.bool_),
        ("stub", np.bool_),
        ("literal", np.bool_),
        ("gap_bits", np.uint8),
        ("decimals", np.int8),
        # A stub, which remembers only an id and its label, ends here.
        ("summary", np.int64, 3),
        ("offset", np.int64),
        ("count", np.int32),
        ("partition_plus_1", np.uint16),
        ("id_length", np.int16),
    ],
    align=True,
)
HEADER_WORDS = HEADER.itemsize // 8
STUB_WORDS = 3

_LONGEST_ID = 2**15 - 1
DOUBLES = -1
MINUS_ZERO = -(2**31)
_POWERS = np.array([10.0**decimals for decimals in range(7)])
_ODD = 0x2545F4914F6CDD1D


class Entries(NamedTuple):
    """Entries that lie end to end. Each is known by the position of its first word."""

    words: Longs
    headers: NDArray[np.void]
    """Overlapping views: `headers[at]` is the header that begins at `words[at]`."""

    @classmethod
    def over(cls, words: Longs) -> Self:
        return cls(words, np.ndarray(len(words) - HEADER_WORDS + 1, HEADER, words, strides=(8,)))


@subroutine
def mix(digest: Word, word: Word) -> Word:
    digest = (digest ^ word) * _ODD
    return digest ^ ((digest >> 32) & 0xFFFFFFFF)


@subroutine
def row_words(entry: Record) -> tuple[Word, Word]:
    """The words that the values take, and those that the features take."""
    count = np.int64(entry["count"])
    values = count if entry["decimals"] == DOUBLES else (count + 1) >> 1
    return values, (count * entry["gap_bits"] + 63) >> 6


@noalloc_kernel
def size_of(entry: Record) -> Word:
    if entry["stub"]:
        return STUB_WORDS
    values, features = row_words(entry)
    return HEADER_WORDS + values + features + ((np.int64(entry["id_length"]) + 7) >> 3)


def pack(examples: Examples) -> tuple[Entries, Longs]:
    """An entry for each row, and where each begins, with the end of the last."""
    rows, origins = examples.rows, examples.origins
    cells = int(rows.indptr[-1] - rows.indptr[0])
    id_bytes = int(np.maximum(origins.ids.length, 0).sum())
    entries = Entries.over(
        np.zeros((HEADER_WORDS + 2) * (rows.size + 1) + 2 * cells + id_bytes // 8, np.int64)
    )
    starts = np.zeros(rows.size + 1, np.int64)
    _pack(rows, rows.data.view(np.int64), origins, entries, starts)
    return entries, starts


def unpack(sources: tuple[Entries, Entries], source: Longs, at: Longs) -> tuple[Rows, Origins]:
    """The entries at these positions, each in one of two sources."""
    size = len(at)
    bounds, id_bounds = np.zeros(size + 1, np.int64), np.zeros(size + 1, np.int64)
    _measure(sources, source, at, bounds, id_bounds)
    rows = Rows(bounds, np.empty(bounds[-1], np.int32), np.empty(bounds[-1]))
    ids = Spans(np.empty(id_bounds[-1], np.uint8), id_bounds[:-1], np.empty(size, np.int64))
    origins = Origins(ids, np.empty(size, np.bool_), np.empty(size, np.int32), np.empty(size, np.int64))
    _unpack(sources, source, at, rows, rows.data.view(np.int64), origins)
    return rows, origins


@subroutine
def _key(origins: Origins, i: int) -> Word:
    """A hash of the id's text, read backwards. Without an id field that text is `partition:offset`."""
    ids, key = origins.ids, np.int64(_ODD)
    for k in range(ids.start[i] + ids.length[i] - 1, ids.start[i] - 1, -1):
        key = mix(key, np.int64(ids.data[k]))
    if ids.length[i] < 0:
        key = _mix_digits(key, origins.offset[i])
        if origins.partition[i] >= 0:
            key = _mix_digits(mix(key, np.int64(58)), np.int64(origins.partition[i]))  # 58 is ":"
    return mix(key, key >> 17 & 0xFFFF)


@subroutine
def _mix_digits(key: Word, number: Word) -> Word:
    while True:
        key = mix(key, 48 + number % 10)
        number //= 10
        if number == 0:
            return key


@subroutine
def _decimals(rows: Rows, i: int) -> int:
    """A number of decimal places at which every value of the row is exactly a 32-bit whole number."""
    for decimals in range(6, -1, -2):
        k, power = rows.indptr[i], _POWERS[decimals]
        while k < rows.indptr[i + 1]:
            whole = np.rint(rows.data[k] * power)
            if abs(whole) >= 2**31 or whole / power != rows.data[k]:
                break
            k += 1
        if k == rows.indptr[i + 1]:
            return decimals
    return DOUBLES


@subroutine
def _gap_bits(rows: Rows, i: int) -> int:
    """The bits that hold the widest gap between the row's features: 0 or a power of two."""
    gaps, previous = 0, -1
    for k in range(rows.indptr[i], rows.indptr[i + 1]):
        gaps |= rows.indices[k] - previous - 1
        previous = rows.indices[k]
    bits = min(gaps, 1)
    while gaps >> bits:
        bits *= 2
    return bits


@noalloc_kernel
def _pack(rows: Rows, raw: Longs, origins: Origins, entries: Entries, starts: Longs) -> None:
    words, ids = entries.words, origins.ids
    for i in range(len(starts) - 1):
        first, count = rows.indptr[i], rows.indptr[i + 1] - rows.indptr[i]
        decimals, bits = _decimals(rows, i), np.int64(_gap_bits(rows, i))
        length = ids.length[i] if ids.length[i] <= _LONGEST_ID else -1
        entry = entries.headers[starts[i]]
        entry["key"], entry["count"] = _key(origins, i), count
        entry["decimals"], entry["gap_bits"] = decimals, bits
        entry["id_length"], entry["literal"] = length, origins.literal[i]
        entry["partition_plus_1"], entry["offset"] = origins.partition[i] + 1, origins.offset[i]
        value_words, feature_words = row_words(entry)
        at = starts[i] + HEADER_WORDS
        for k in range(count):
            if decimals == DOUBLES:
                words[at + k] = raw[first + k]
            else:
                whole = np.int64(np.rint(rows.data[first + k] * _POWERS[decimals]))
                whole = np.int64(MINUS_ZERO) if whole == 0 and raw[first + k] < 0 else whole
                words[at + (k >> 1)] |= (whole & 0xFFFFFFFF) << (32 * (k & 1))
        at += value_words
        for k in range(count if bits else 0):
            gap = np.int64(rows.indices[first + k]) - (rows.indices[first + k - 1] + 1 if k else 0)
            words[at + (k * bits >> 6)] |= gap << (k * bits & 63)
        at += feature_words
        for k in range(length):
            words[at + (k >> 3)] |= np.int64(ids.data[ids.start[i] + k]) << (8 * (k & 7))
        starts[i + 1] = starts[i] + size_of(entry)


@noalloc_kernel
def _measure(sources: tuple[Entries, Entries], source: Longs, at: Longs, cells: Longs, ids: Longs) -> None:
    for i in range(len(at)):
        entry = sources[source[i]].headers[at[i]]
        cells[i + 1] = cells[i] + entry["count"]
        ids[i + 1] = ids[i] + max(entry["id_length"], 0)


@noalloc_kernel
def _unpack(
    sources: tuple[Entries, Entries], source: Longs, starts: Longs, rows: Rows, raw: Longs, origins: Origins
) -> None:
    ids = origins.ids
    for i in range(len(starts)):
        words, headers = sources[source[i]]
        entry = headers[starts[i]]
        first, count = rows.indptr[i], rows.indptr[i + 1] - rows.indptr[i]
        decimals, bits = entry["decimals"], np.int64(entry["gap_bits"])
        ids.length[i], origins.literal[i] = entry["id_length"], entry["literal"]
        origins.partition[i], origins.offset[i] = np.int64(entry["partition_plus_1"]) - 1, entry["offset"]
        value_words, feature_words = row_words(entry)
        at = starts[i] + HEADER_WORDS
        for k in range(count):
            if decimals == DOUBLES:
                raw[first + k] = words[at + k]
            else:
                whole = words[at + (k >> 1)] << (32 - 32 * (k & 1)) >> 32
                rows.data[first + k] = -0.0 if whole == MINUS_ZERO else whole / _POWERS[decimals]
        at += value_words
        feature = -1
        for k in range(count):
            feature += 1 + (words[at + (k * bits >> 6)] >> (k * bits & 63) & ((1 << bits) - 1))
            rows.indices[first + k] = feature
        at += feature_words
        for k in range(ids.length[i]):
            ids.data[ids.start[i] + k] = words[at + (k >> 3)] >> (8 * (k & 7)) & 0xFF

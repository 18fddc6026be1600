"""The features that waiting events hold, and the gaps that forgotten ones leave in them.

An entry cannot change its length where it lies. So a gap keeps its number, which may by now be another
feature's, and has the value -0, which no event holds. Gaps must be closed before a row is learned.
"""

import numpy as np

from stream_perc.core.arrays import Flags, Longs, Rows
from stream_perc.core.jit import inline_subroutine, noalloc_kernel
from stream_perc.join.entries import DOUBLES, HEADER_WORDS, MINUS_ZERO, Record, Word, row_words, size_of
from stream_perc.join.store import GONE, WAITING, StoreArrays, change

_SIGN_BIT = -(2**63)
_HALF = 0xFFFFFFFF


def without_gaps(rows: Rows, marker: int | None, incomplete: Flags | None = None) -> Rows:
    """A row that had any, or is `incomplete`, gets the feature `marker` instead, with the value 0."""
    cells = slice(rows.indptr[0], rows.indptr[-1])
    gap = rows.data[cells].view(np.int64) == _SIGN_BIT
    flagged = np.flatnonzero(() if incomplete is None else incomplete)
    if not (gap.any() or len(flagged)):
        return rows
    row = np.repeat(np.arange(rows.size), np.diff(rows.indptr))
    keys, data = (row << 32 | rows.indices[cells])[~gap], rows.data[cells][~gap]
    if marker is not None:
        marks = np.union1d(row[gap], flagged) << 32 | marker
        at = np.searchsorted(keys, marks)
        keys, data = np.insert(keys, at, marks), np.insert(data, at, 0.0)
    return Rows(np.searchsorted(keys >> 32, np.arange(rows.size + 1)), (keys & _HALF).astype(np.int32), data)


@noalloc_kernel
def mark_held(store: StoreArrays, held: Flags) -> None:
    (words, headers), at = store.log, store.totals[0]["head"]
    while at < store.totals[0]["tail"]:
        entry, feature = headers[at], -1
        for k in range(entry["count"] if entry["status"] == WAITING else 0):
            feature += _step_to(words, entry, at, k)
            held[feature] |= not _is_gap(words, entry, at, k)
        at += size_of(entry)


@noalloc_kernel
def make_gaps(store: StoreArrays, forgotten: Flags) -> int:
    """Returns how many."""
    (words, headers), at, made = store.log, store.totals[0]["head"], 0
    while at < store.totals[0]["tail"]:
        entry, feature, before = headers[at], -1, made
        for k in range(entry["count"] if entry["status"] == WAITING else 0):
            feature += _step_to(words, entry, at, k)
            if forgotten[feature] and not _is_gap(words, entry, at, k):
                if made == before:  # The store's digest must lose the entry as it was.
                    change(store, at, GONE, np.int64(entry["code"]))
                _make_gap(words, entry, at, k)
                made += 1
        if made > before:
            change(store, at, WAITING, np.int64(entry["code"]))
        at += size_of(entry)
    return made


@inline_subroutine
def _step_to(words: Longs, entry: Record, at: int, k: int) -> Word:
    """How far the entry's k-th feature is past the one before."""
    bits, start = np.int64(entry["gap_bits"]), at + HEADER_WORDS + row_words(entry)[0]
    return 1 + (words[start + (k * bits >> 6)] >> (k * bits & 63) & ((1 << bits) - 1))


@inline_subroutine
def _is_gap(words: Longs, entry: Record, at: int, k: int) -> bool:
    if entry["decimals"] == DOUBLES:
        return bool(words[at + HEADER_WORDS + k] == _SIGN_BIT)
    return bool(words[at + HEADER_WORDS + (k >> 1)] << (32 - 32 * (k & 1)) >> 32 == MINUS_ZERO)


@inline_subroutine
def _make_gap(words: Longs, entry: Record, at: int, k: int) -> None:
    if entry["decimals"] == DOUBLES:
        words[at + HEADER_WORDS + k] = _SIGN_BIT
    else:
        word, shift = at + HEADER_WORDS + (k >> 1), 32 * (k & 1)
        words[word] = words[word] & ~(np.int64(_HALF) << shift) | np.int64(MINUS_ZERO & _HALF) << shift

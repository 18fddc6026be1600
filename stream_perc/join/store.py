"""The waiting events: a log of entries, oldest first, and a hash table from each id to its latest entry.

Entries are only ever appended. One that stops waiting lies where it is until enough have, and the log is then
compacted in place, keeping of each a stub of its id and label. When that happens depends on the records
alone, and never on the capacity of the arrays.
"""

from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from stream_perc.core.arrays import Longs
from stream_perc.core.jit import inline_subroutine, noalloc_kernel, subroutine
from stream_perc.core.state import Array, Field, Named, Sizes, Stateful, require
from stream_perc.join.entries import (
    HEADER_WORDS,
    STUB_WORDS,
    Entries,
    Record,
    Word,
    mix,
    row_words,
    size_of,
)

WAITING, ENDED, EARLY, GONE = range(4)
"""An entry is an event that waits; one whose wait is over; a label that has met no event; or nothing."""

MAX_STUBS = 1_000_000
MIN_GARBAGE = 2**17
"""The words of garbage that are never worth compacting."""

TOTALS = np.dtype(
    [
        (name, np.int64)
        for name in (
            "head",  # no entry before this position waits
            "tail",  # where the next entry goes
            "entries",
            "waiting",
            "waiting_words",
            "stubs",  # entries that are ENDED or EARLY
            "complete_from",  # an event before this position may lack features that its record has
            "digest",  # the sum of the digests of those that are WAITING or EARLY
            "timed",  # whether times decide anything
            "max_stubs",
            "min_garbage",
        )
    ]
)
_STORED_TOTALS = ["head", "entries", "waiting", "waiting_words", "stubs", "complete_from"]
_LOW = 0xFFFFFFFF
_PIECE = 2**20


class _Log(Field):
    """Stored in pieces, so that writing it out never copies much at once."""

    def dump(self, value: Longs, hashed_only: bool) -> list[Longs]:
        return [value[start : start + _PIECE] for start in range(0, len(value), _PIECE)]

    def load(self, stored: Any, current: Longs, sizes: Sizes) -> Longs:
        require(all(getattr(piece, "dtype", None) == np.int64 for piece in stored), "is not a list of words")
        if len(stored) == 1 and stored[0].flags.owndata:  # A migration made it, and it may be gigabytes.
            return cast(Longs, stored.pop())
        return np.concatenate([np.zeros(0, np.int64), *stored])


class StoreArrays(NamedTuple):
    """The store's arrays, for kernels."""

    log: Entries
    slots: Longs
    """Zero, or the high half of a key above its entry's position plus one. Probed in order."""
    totals: NDArray[np.void]


class JoinStore(Stateful):
    """A running digest stands for the log in the fingerprint, which so stays cheap."""

    schema = {
        "log": _Log(at="_log", hashed=False),
        "totals": Named(*_STORED_TOTALS, at="_stored_totals", hashed=False),
        "digest": Array(np.int64, 1, at="_totals.digest"),
    }

    def __init__(self, timed: bool) -> None:
        self._words = np.zeros(64, np.int64)
        self._slots = np.zeros(64, np.int64)
        self._totals = np.zeros(1, TOTALS)
        self._stored_totals = self._totals[_STORED_TOTALS]
        self.totals: Record = self._totals[0]
        self._totals[["timed", "max_stubs", "min_garbage"]] = timed, MAX_STUBS, MIN_GARBAGE

    def arrays(self) -> StoreArrays:
        """Good until the next call of another method. While it is held, the log can grow only by copying."""
        return StoreArrays(Entries.over(self._words), self._slots, self._totals)

    def reserve(self, entries: int, words: int) -> None:
        """Make room for this many more, and for moving the oldest to the end."""
        head, tail = int(self.totals["head"]), int(self.totals["tail"])
        oldest = size_of(self.arrays().log.headers[head]) if head < tail else 0
        needed = int(tail + words + oldest + HEADER_WORDS)
        if needed > len(self._words):
            self._resize(needed + needed // 128)
        if overloaded(self.totals["entries"] + entries + 1, len(self._slots)):
            self._reindex(int(self.totals["entries"]) + entries + 1)

    def compact_if_due(self) -> None:
        """Compact the log if that is due. Positions change."""
        if needs_compaction(self.totals):
            entries = int(self.totals["entries"])
            with np.errstate(over="ignore"):  # Digests wrap round.
                _compact(self.arrays().log, self.totals)
            self._reindex(entries)
            if len(self._words) > (ample := 2 * int(self.totals["tail"] + 2 * self.totals["min_garbage"])):
                self._resize(ample + HEADER_WORDS)

    def rebuild(self) -> None:
        head, tail, entries = (int(self.totals[name]) for name in ("head", "tail", "entries"))
        require(0 <= head <= tail and 0 <= entries <= tail, "the totals do not fit the log")
        self._resize(tail + 2 * HEADER_WORDS)
        self._reindex(entries)

    @property
    def _log(self) -> Longs:
        return self._words[: self.totals["tail"]]

    @_log.setter
    def _log(self, words: Longs) -> None:
        self._words, self.totals["tail"] = words, len(words)

    def _resize(self, size: int) -> None:
        try:
            # realloc moves a large block by remapping its pages, so the log is never in memory twice.
            self._words.resize(size)
        except ValueError:  # Someone holds a view of it.
            self._words = self._words[:size].copy()
            self._words.resize(size, refcheck=False)

    def _reindex(self, entries: int) -> None:
        if overloaded(entries, len(self._slots)) or len(self._slots) > 8 * entries + 64:
            self._slots = np.zeros(2 * entries + 64, np.int64)
        else:
            self._slots.fill(0)
        _index_all(self.arrays())


@noalloc_kernel
def overloaded(entries: int, slots: int) -> bool:
    return 4 * entries > 3 * slots


@noalloc_kernel
def needs_compaction(totals: Record) -> bool:
    """A small log may be half garbage, and a large one a ninth."""
    kept = totals["waiting_words"] + STUB_WORDS * min(totals["stubs"], totals["max_stubs"])
    least = totals["min_garbage"]
    return totals["tail"] - kept > max(least, min(kept, 64 * least), kept // 8)  # type: ignore[no-any-return]


@inline_subroutine
def _home(slots: Longs, key: int) -> int:
    return ((key >> 32) & _LOW) * len(slots) >> 32


@noalloc_kernel
def prefetch(store: StoreArrays, entries: Entries, starts: Longs) -> int:
    """Read the slots that these entries' keys will need, only so that their cache misses overlap."""
    total = 0
    for start in starts[:-1]:
        total ^= store.slots[_home(store.slots, entries.words[start])]
    return total


@inline_subroutine
def slot_of(store: StoreArrays, key: int) -> int:
    """The slot that holds this key, or else the empty one that would."""
    slots = store.slots
    slot = _home(slots, key)
    while slots[slot] != 0:
        if slots[slot] >> 32 == key >> 32 and store.log.words[(slots[slot] & _LOW) - 1] == key:
            break
        slot = slot + 1 if slot + 1 < len(slots) else 0
    return slot


@inline_subroutine
def find(store: StoreArrays, key: int) -> int:
    """The position of the latest entry with this key, or -1."""
    at = (store.slots[slot_of(store, key)] & _LOW) - 1
    return at if at >= 0 and store.log.headers[at]["status"] != GONE else -1


@inline_subroutine
def append(store: StoreArrays, source: Entries, start: int) -> int:
    """Copy an entry to the end of the log, and give its position."""
    totals, size = store.totals[0], size_of(source.headers[start])
    at, key = totals["tail"], source.words[start]
    for k in range(size):
        store.log.words[at + k] = source.words[start + k]
    store.slots[slot_of(store, key)] = (key >> 32 << 32) | (at + 1)
    totals["tail"] += size
    totals["entries"] += 1
    _account(store.log, totals, at, 1)
    return at  # type: ignore[no-any-return]


@inline_subroutine
def change(store: StoreArrays, at: int, status: Word, code: Word) -> None:
    entry, totals = store.log.headers[at], store.totals[0]
    _account(store.log, totals, at, -1)
    entry["status"], entry["code"] = status, code
    _account(store.log, totals, at, 1)


@inline_subroutine
def oldest(log: Entries, totals: Record) -> int:
    """The position of the event that has waited longest. One must be waiting."""
    while log.headers[totals["head"]]["status"] != WAITING:
        totals["head"] += size_of(log.headers[totals["head"]])
    return totals["head"]  # type: ignore[no-any-return]


@subroutine
def _account(log: Entries, totals: Record, at: int, sign: int) -> None:
    """Count an entry in or out of the totals."""
    entry = log.headers[at]
    if entry["status"] == WAITING:
        totals["waiting"] += sign
        totals["waiting_words"] += sign * size_of(entry)
        # The digest leaves out where the record came from, which is all that the key is without an id field.
        digest = mix(entry["key"] * (entry["id_length"] >= 0), entry["time"] * totals["timed"])
        digest = mix(
            digest, (np.int64(entry["code"]) << 16) + (np.int64(entry["gap_bits"]) << 8) + entry["decimals"]
        )
        values, features = row_words(entry)
        for k in range(at + HEADER_WORDS, at + HEADER_WORDS + values + features):
            digest = mix(digest, log.words[k])
        totals["digest"] += sign * mix(digest, np.int64(entry["count"]))
    elif entry["status"] != GONE:
        totals["stubs"] += sign
        if entry["status"] == EARLY:
            totals["digest"] += sign * mix(entry["key"], np.int64(entry["code"]))


@noalloc_kernel
def _compact(log: Entries, totals: Record) -> None:
    at = tail = entries = complete_from = 0
    while at < totals["tail"]:
        entry = log.headers[at]
        size = size_of(entry)
        if entry["status"] != WAITING and entry["status"] != GONE and totals["stubs"] > totals["max_stubs"]:
            _account(log, totals, at, -1)
        elif entry["status"] != GONE:
            entry["stub"] = entry["status"] != WAITING
            kept = size_of(entry)
            for k in range(kept):
                log.words[tail + k] = log.words[at + k]
            tail += kept
            entries += 1
        if at < totals["complete_from"]:
            complete_from = tail
        at += size
    totals["complete_from"] = complete_from
    totals["head"], totals["tail"], totals["entries"] = 0, tail, entries


@noalloc_kernel
def _index_all(store: StoreArrays) -> None:
    at = 0
    while at < store.totals[0]["tail"]:
        key = store.log.words[at]
        store.slots[slot_of(store, key)] = (key >> 32 << 32) | (at + 1)
        at += size_of(store.log.headers[at])

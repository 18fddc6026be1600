"""What waits: a log of entries, oldest first, and a hash table from each id to its latest entry.

Entries are only ever appended. One that stops waiting lies where it is until enough have, and the log is then
compacted in place, keeping of each a memo of its id and label. When that happens depends on the records
alone, and never on the capacity of the arrays.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_perc.core.arrays import Longs
from stream_perc.core.jit import inline_subroutine, noalloc_kernel, subroutine
from stream_perc.core.state import State
from stream_perc.join.entries import (
    HEADER_WORDS,
    MEMO_WORDS,
    Entries,
    Record,
    Word,
    mix,
    row_words,
    size_of,
)

WAITING, ENDED, EARLY, GONE = range(4)
"""An entry is an event that waits; one whose wait is over; a label that has met no event; or nothing."""

MAX_MEMOS = 1_000_000
LEAST_SLACK = 2**17
"""The words of waste that are never worth compacting."""

TOTALS = np.dtype(
    [
        (name, np.int64)
        for name in (
            "head",  # no entry before this position waits
            "tail",  # where the next entry goes
            "entries",
            "waiting",
            "waiting_words",
            "memos",  # entries that are ENDED or EARLY
            "digest",  # the sum of the digests of those that are WAITING or EARLY
            "timed",  # whether times decide anything
            "max_memos",
            "least_slack",
        )
    ]
)
_LOW = 0xFFFFFFFF
_PIECE = 2**20


def as_dict(record: Record) -> dict[str, int]:
    return dict(zip(record.dtype.names, record.item(), strict=True))


def from_dict(record: Record, values: dict[str, int]) -> None:
    for name, value in values.items():
        record[name] = value


class StoreArrays(NamedTuple):
    """The store's arrays, for kernels."""

    log: Entries
    slots: Longs
    """Zero, or the high half of a key above its entry's position plus one. Probed in order."""
    totals: NDArray[np.void]


class JoinStore:
    def __init__(self, timed: bool) -> None:
        self._words = np.zeros(64, np.int64)
        self._slots = np.zeros(64, np.int64)
        self._totals = np.zeros(1, TOTALS)
        self.totals: Record = self._totals[0]
        from_dict(self.totals, {"timed": timed, "max_memos": MAX_MEMOS, "least_slack": LEAST_SLACK})

    def shelf(self) -> StoreArrays:
        """Good until the next call of another method. While it is held, the log can grow only by copying."""
        return StoreArrays(Entries.over(self._words), self._slots, self._totals)

    def reserve(self, entries: int, words: int) -> None:
        """Make room for this many more, and for moving the oldest to the end."""
        head, tail = int(self.totals["head"]), int(self.totals["tail"])
        oldest = size_of(self.shelf().log.headers[head]) if head < tail else 0
        needed = int(tail + words + oldest + HEADER_WORDS)
        if needed > len(self._words):
            self._resize(needed + needed // 128)
        if crowded(self.totals["entries"] + entries + 1, len(self._slots)):
            self._reindex(int(self.totals["entries"]) + entries + 1)

    def tidy(self) -> None:
        """Compact the log if that is due. Positions change."""
        if untidy(self.totals):
            entries = int(self.totals["entries"])
            with np.errstate(over="ignore"):  # Digests wrap round.
                _compact(self.shelf().log, self.totals)
            self._reindex(entries)
            if len(self._words) > (ample := 2 * int(self.totals["tail"] + 2 * self.totals["least_slack"])):
                self._resize(ample + HEADER_WORDS)

    def state(self) -> State:
        """The log is given in pieces, so that writing it out never copies much at once."""
        log = self._words[: self.totals["tail"]]
        pieces = [log[start : start + _PIECE] for start in range(0, len(log), _PIECE)]
        return {"totals": as_dict(self.totals), "log": pieces}

    def restore(self, state: State) -> None:
        from_dict(self.totals, state["totals"])
        self._resize(int(self.totals["tail"]) + 2 * HEADER_WORDS)
        np.concatenate([np.zeros(0, np.int64), *state["log"]], out=self._words[: self.totals["tail"]])
        self._reindex(int(self.totals["entries"]))

    def _resize(self, size: int) -> None:
        try:
            # realloc moves a large block by remapping its pages, so the log is never in memory twice.
            self._words.resize(size)
        except ValueError:  # Someone holds a view of it.
            self._words = self._words[:size].copy()
            self._words.resize(size, refcheck=False)

    def _reindex(self, entries: int) -> None:
        if crowded(entries, len(self._slots)) or len(self._slots) > 8 * entries + 64:
            self._slots = np.zeros(2 * entries + 64, np.int64)
        else:
            self._slots.fill(0)
        _index_all(self.shelf())


@noalloc_kernel
def crowded(entries: int, slots: int) -> bool:
    return 4 * entries > 3 * slots


@noalloc_kernel
def untidy(totals: Record) -> bool:
    """A small log may be half waste, and a large one a ninth."""
    kept = totals["waiting_words"] + MEMO_WORDS * min(totals["memos"], totals["max_memos"])
    least = totals["least_slack"]
    return totals["tail"] - kept > max(least, min(kept, 64 * least), kept // 8)  # type: ignore[no-any-return]


@inline_subroutine
def _home(slots: Longs, key: int) -> int:
    return ((key >> 32) & _LOW) * len(slots) >> 32


@noalloc_kernel
def prefetch(shelf: StoreArrays, entries: Entries, starts: Longs) -> int:
    """Read the slots that these entries' keys will need, to no end but that the cache misses overlap."""
    total = 0
    for start in starts[:-1]:
        total ^= shelf.slots[_home(shelf.slots, entries.words[start])]
    return total


@inline_subroutine
def slot_of(shelf: StoreArrays, key: int) -> int:
    """The slot that holds this key, or else the empty one that would."""
    slots = shelf.slots
    slot = _home(slots, key)
    while slots[slot] != 0:
        if slots[slot] >> 32 == key >> 32 and shelf.log.words[(slots[slot] & _LOW) - 1] == key:
            break
        slot = slot + 1 if slot + 1 < len(slots) else 0
    return slot


@inline_subroutine
def find(shelf: StoreArrays, key: int) -> int:
    """The position of the latest entry with this key, or -1."""
    at = (shelf.slots[slot_of(shelf, key)] & _LOW) - 1
    return at if at >= 0 and shelf.log.headers[at]["status"] != GONE else -1


@inline_subroutine
def append(shelf: StoreArrays, source: Entries, start: int) -> int:
    """Copy an entry to the end of the log, and give its position."""
    totals, size = shelf.totals[0], size_of(source.headers[start])
    at, key = totals["tail"], source.words[start]
    for k in range(size):
        shelf.log.words[at + k] = source.words[start + k]
    shelf.slots[slot_of(shelf, key)] = (key >> 32 << 32) | (at + 1)
    totals["tail"] += size
    totals["entries"] += 1
    _tally(shelf.log, totals, at, 1)
    return at  # type: ignore[no-any-return]


@inline_subroutine
def change(shelf: StoreArrays, at: int, status: Word, code: Word) -> None:
    entry, totals = shelf.log.headers[at], shelf.totals[0]
    _tally(shelf.log, totals, at, -1)
    entry["status"], entry["code"] = status, code
    _tally(shelf.log, totals, at, 1)


@inline_subroutine
def oldest(log: Entries, totals: Record) -> int:
    """The position of the event that has waited longest. One must be waiting."""
    while log.headers[totals["head"]]["status"] != WAITING:
        totals["head"] += size_of(log.headers[totals["head"]])
    return totals["head"]  # type: ignore[no-any-return]


@subroutine
def _tally(log: Entries, totals: Record, at: int, sign: int) -> None:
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
        totals["memos"] += sign
        if entry["status"] == EARLY:
            totals["digest"] += sign * mix(entry["key"], np.int64(entry["code"]))


@noalloc_kernel
def _compact(log: Entries, totals: Record) -> None:
    at = tail = entries = 0
    while at < totals["tail"]:
        entry = log.headers[at]
        size = size_of(entry)
        if entry["status"] != WAITING and entry["status"] != GONE and totals["memos"] > totals["max_memos"]:
            _tally(log, totals, at, -1)
        elif entry["status"] != GONE:
            entry["memo"] = entry["status"] != WAITING
            kept = size_of(entry)
            for k in range(kept):
                log.words[tail + k] = log.words[at + k]
            tail += kept
            entries += 1
        at += size
    totals["head"], totals["tail"], totals["entries"] = 0, tail, entries


@noalloc_kernel
def _index_all(shelf: StoreArrays) -> None:
    at = 0
    while at < shelf.totals[0]["tail"]:
        key = shelf.log.words[at]
        shelf.slots[slot_of(shelf, key)] = (key >> 32 << 32) | (at + 1)
        at += size_of(shelf.log.headers[at])

"""Moving entries from one store to another, a part at a time, and giving up those of other partitions."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_perc.core.arrays import Flags, Longs, Rows
from stream_perc.core.examples import Examples, Origins
from stream_perc.core.jit import noalloc_kernel
from stream_perc.join.entries import HEADER, HEADER_WORDS, STUB_WORDS, Entries, pack, size_of, unpack
from stream_perc.join.store import GONE, WAITING, JoinStore, StoreArrays, append, change, find

PARTITIONS = 2**16 - 1
"""An entry has room for so many partition numbers."""
_PART_WORDS = 2**19
"""Unpacked and renumbered, a part takes some 50 MB."""
_KEPT_FIELDS = ["key", "time", "code", "status", "joined"]


class Unpacked(NamedTuple):
    """Consecutive entries of a store, apart from it."""

    stubs: NDArray[np.void]
    """The headers of ended ids and of early labels."""
    waiting: NDArray[np.void]
    """Those of the waiting events, which have these rows and origins."""
    rows: Rows
    origins: Origins


def read(store: JoinStore) -> Iterator[Unpacked]:
    log, start, tail = store.arrays().log, 0, int(store.totals["tail"])
    room = np.empty(_PART_WORDS // STUB_WORDS + 1, np.int64)
    while start < tail:
        count, start = _positions(log, start, min(start + _PART_WORDS, tail), room)
        headers = log.headers[room[:count]]
        waits = headers["status"] == WAITING
        at = room[:count][waits]
        yield Unpacked(headers[~waits], headers[waits], *unpack((log, log), np.zeros_like(at), at))


def write(store: JoinStore, parts: Iterator[Unpacked]) -> None:
    """Add entries behind the store's own."""
    own = int(store.totals["tail"])
    with np.errstate(over="ignore"):  # Hashes wrap round.
        for part in parts:
            for entries, starts in _stubs(part), _events(part):
                store.reserve(len(starts) - 1, int(starts[-1]))
                _append_all(store.arrays(), entries, starts, own)
    store.compact_if_due()


def keep_partitions(store: JoinStore, kept: Flags) -> None:
    """Give up the events of the partitions that are not flagged. One from a file is of no partition."""
    with np.errstate(over="ignore"):
        _keep(store.arrays(), np.append(True, kept))
    store.compact_if_due()


def _stubs(part: Unpacked) -> tuple[Entries, Longs]:
    headers = np.zeros(len(part.stubs) + 1, HEADER)
    headers[_KEPT_FIELDS][:-1], headers["stub"] = part.stubs[_KEPT_FIELDS], True
    return Entries.over(headers.view(np.int64)), HEADER_WORDS * np.arange(len(headers))


def _events(part: Unpacked) -> tuple[Entries, Longs]:
    entries, starts = pack(Examples.of(part.rows, np.zeros(part.rows.size, np.int32), origins=part.origins))
    for name in (*_KEPT_FIELDS, "summary"):
        entries.headers[name][starts[:-1]] = part.waiting[name]
    return entries, starts


@noalloc_kernel
def _positions(log: Entries, at: int, stop: int, found: Longs) -> tuple[int, int]:
    """List the entries that begin before `stop`. Returns their count, and where the next begins."""
    count = 0
    while at < stop:
        if log.headers[at]["status"] != GONE:
            found[count] = at
            count += 1
        at += size_of(log.headers[at])
    return count, at


@noalloc_kernel
def _append_all(store: StoreArrays, entries: Entries, starts: Longs, own: int) -> None:
    """Several tasks may hold copies of an entry that has no partition, so one that the store had stands."""
    for start in starts[:-1]:
        entry = entries.headers[start]
        if (not entry["stub"] and entry["partition_plus_1"] > 0) or not 0 <= find(store, entry["key"]) < own:
            append(store, entries, start)


@noalloc_kernel
def _keep(store: StoreArrays, kept: Flags) -> None:
    at = 0
    while at < store.totals[0]["tail"]:
        entry = store.log.headers[at]
        if entry["status"] == WAITING and not kept[entry["partition_plus_1"]]:
            change(store, at, GONE, -1)
        at += size_of(entry)

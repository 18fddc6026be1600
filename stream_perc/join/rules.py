"""What each record does to the events that wait, and which steps the learners take for it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_perc.core.arrays import Bytes, Ints, Longs
from stream_perc.core.jit import inline_subroutine, noalloc_kernel, subroutine
from stream_perc.decode.events import CHANGE, LATE_LABEL
from stream_perc.join.clock import DAY, advance_watermark, misdated, valid
from stream_perc.join.entries import HEADER_WORDS, Entries, Record, Word, size_of
from stream_perc.join.store import (
    EARLY,
    ENDED,
    GONE,
    WAITING,
    StoreArrays,
    append,
    change,
    find,
    needs_compaction,
    oldest,
    overloaded,
)

NO_WAIT = -1
UNKNOWN_LABEL = -2
"""The label before a change, where the feed does not tell it."""

DELAY_STEPS = 32
"""Delays are counted in this many bins for each doubling."""

PLAN_WORDS = 2**21
"""A plan ends once the events that it takes from the store come to this many words."""

OUTCOMES = ("joined", "defaulted", "expired", "dropped", "superseded", "unmatched", "changed", "repeated")
COUNTS = np.dtype([(name, np.int64) for name in (*OUTCOMES, "waited", "misdated", "labels")])
RULES = np.dtype([(name, np.int64) for name in ("default", "max_waiting", "max_words")])
CURSOR = np.dtype(
    [
        (name, np.int64)
        for name in (
            "arrival",  # the next to be taken
            "clocked",  # the arrivals whose times the clock has seen
            "now",  # the time up to which the last of those ends waits
            "steps",
            "words",  # of the events that those steps take from the store
        )
    ]
)
STEP = np.dtype([("arrival", np.int64), ("at", np.int64), ("code", np.int64)])
"""`at` is the position of the event in the log, or -1 if it is not kept."""


class JoinState(NamedTuple):
    """Limits, clock and counts, each an array of one record, and the histogram of label delays."""

    rules: NDArray[np.void]
    clock: NDArray[np.void]
    counts: NDArray[np.void]
    delays: Longs


class JoinBatch(NamedTuple):
    """A batch of arrivals, how far through it we are, and the steps planned since the last pause."""

    record_kind: Bytes
    code: Ints
    code_before: Ints
    time: Longs
    packed: Entries
    starts: Longs
    cursor: NDArray[np.void]
    steps: NDArray[np.void]


@noalloc_kernel
def advance(state: JoinState, store: StoreArrays, batch: JoinBatch) -> None:
    """Plan steps until the arrivals end, or until the caller must run them and grow or compact the store."""
    cursor, clock, totals = batch.cursor[0], state.clock[0], store.totals[0]
    first_new = totals["tail"]
    cursor["steps"] = cursor["words"] = 0
    while cursor["arrival"] < len(batch.record_kind):
        if cursor["steps"] + 2 > len(batch.steps) or cursor["words"] >= PLAN_WORDS:
            return
        i = cursor["arrival"]
        if clock["wait"] != NO_WAIT:
            if cursor["clocked"] == i:
                cursor["now"] = advance_watermark(
                    clock, batch.time[i], batch.record_kind[i] != LATE_LABEL, totals["waiting"]
                )
                cursor["clocked"] += 1
            if totals["waiting"] > 0:
                at = oldest(store.log, totals)
                entry = store.log.headers[at]
                if misdated(clock, entry["time"]):
                    # It cannot move before the summary of its prediction has been written.
                    if at >= first_new or not _has_room(store, size_of(entry)):
                        return
                    _requeue(store, at, clock["watermark"])
                    state.counts[0]["misdated"] += 1
                    continue
                if valid(entry["time"]) and entry["time"] + clock["wait"] <= cursor["now"]:
                    _end_wait(state, store, batch, at)
                    continue
        if not _has_room(store, batch.starts[i + 1] - batch.starts[i]):
            return
        _take(state, store, batch, i)
        cursor["arrival"] += 1
        if needs_compaction(totals):
            return


@inline_subroutine
def _has_room(store: StoreArrays, words: int) -> bool:
    totals = store.totals[0]
    fits: bool = totals["tail"] + words + HEADER_WORDS <= len(store.log.words)
    return fits and not overloaded(totals["entries"] + 1, len(store.slots))


@inline_subroutine
def _take(state: JoinState, store: StoreArrays, batch: JoinBatch, i: int) -> None:
    record_kind, code, counts = batch.record_kind[i], np.int64(batch.code[i]), state.counts[0]
    new = batch.packed.headers[batch.starts[i]]
    new["time"], new["code"] = batch.time[i], code
    if (
        record_kind != LATE_LABEL
        and record_kind != CHANGE
        and code >= 0
        and state.clock[0]["wait"] == NO_WAIT
    ):
        _step(batch, i, -1, code)
        return
    at = find(store, new["key"])
    if record_kind == CHANGE and (code >= 0 or (at >= 0 and store.log.headers[at]["status"] == WAITING)):
        _step(batch, i, -1, -1)
        before = np.int64(batch.code_before[i])
        if before == UNKNOWN_LABEL:
            before = np.int64(store.log.headers[at]["code"]) if at >= 0 else code
        if code < 0 or code == before:
            return
        if at < 0 and before >= 0:  # The row came with a label, so it was learned and not kept.
            counts["changed"] += 1
            return
    elif record_kind != LATE_LABEL:
        _event(state, store, batch, i, at)
        return
    _label(state, store, batch, i, at)


@inline_subroutine
def _event(state: JoinState, store: StoreArrays, batch: JoinBatch, i: int, known: int) -> None:
    """Publish an event's prediction, and keep it unless it can be learned at once."""
    rules, counts, totals, wait = state.rules[0], state.counts[0], store.totals[0], state.clock[0]["wait"]
    new, earlier = batch.packed.headers[batch.starts[i]], store.log.headers[max(known, 0)]
    counts["waited"] += 1
    if known >= 0 and earlier["status"] == EARLY and new["code"] < 0:
        untimed = not (valid(new["time"]) and valid(earlier["time"]))
        if untimed or new["time"] - earlier["time"] <= DAY:
            code = np.int64(earlier["code"])
            _joined(state, new, earlier["time"])
            counts["unmatched"] -= 1
            change(store, known, ENDED if wait == NO_WAIT else GONE, code)
            if wait == NO_WAIT:
                _step(batch, i, -1, code)
                return
            new["code"] = code
    elif known >= 0 and earlier["status"] == WAITING and wait == NO_WAIT:
        counts["superseded"] += 1
        change(store, known, GONE, -1)
    _step(batch, i, append(store, batch.packed, batch.starts[i]), -1)
    while totals["waiting"] > rules["max_waiting"] or totals["waiting_words"] > rules["max_words"]:
        counts["dropped"] += 1
        change(store, oldest(store.log, totals), ENDED, -1)


@inline_subroutine
def _label(state: JoinState, store: StoreArrays, batch: JoinBatch, i: int, at: int) -> None:
    counts, code = state.counts[0], np.int64(batch.code[i])
    if at < 0:
        new = batch.packed.headers[batch.starts[i]]
        new["status"], new["stub"] = EARLY, True
        append(store, batch.packed, batch.starts[i])
        counts["unmatched"] += 1
        return
    entry = store.log.headers[at]
    status: Word = np.int64(entry["status"])
    if status == WAITING and not entry["joined"]:
        _joined(state, entry, batch.time[i])
        if state.clock[0]["wait"] == NO_WAIT:
            status = ENDED
            _late_step(store, batch, at, code)
    elif entry["code"] == code:
        counts["repeated"] += 1
    elif status == ENDED:
        counts["changed"] += 1
    change(store, at, status, code)


@inline_subroutine
def _joined(state: JoinState, event: Record, label_time: int) -> None:
    event["joined"] = True
    state.counts[0]["joined"] += 1
    if valid(event["time"]) and valid(label_time):
        delay = max(float(label_time) - float(event["time"]), 0.0)
        state.delays[int(DELAY_STEPS * np.log2(1 + delay) + 0.5)] += 1


@inline_subroutine
def _end_wait(state: JoinState, store: StoreArrays, batch: JoinBatch, at: int) -> None:
    code, counts = np.int64(store.log.headers[at]["code"]), state.counts[0]
    if code < 0:
        code = state.rules[0]["default"]
        counts["defaulted"] += code >= 0
        counts["expired"] += code < 0
    if code >= 0:
        _late_step(store, batch, at, code)
    change(store, at, ENDED, code)


@subroutine
def _requeue(store: StoreArrays, at: int, time: int) -> None:
    """Move a misdated event to the back of the queue, where it holds up no other, to wait from `time`."""
    entry = store.log.headers[at]
    code = np.int64(entry["code"])
    change(store, at, GONE, code)
    entry["time"], entry["status"] = time, WAITING
    append(store, store.log, at)
    entry["status"] = GONE


@inline_subroutine
def _late_step(store: StoreArrays, batch: JoinBatch, at: int, code: Word) -> None:
    batch.cursor[0]["words"] += size_of(store.log.headers[at])
    _step(batch, -1, at, code)


@inline_subroutine
def _step(batch: JoinBatch, arrival: int, at: int, code: Word) -> None:
    cursor = batch.cursor[0]
    step = batch.steps[cursor["steps"]]
    step["arrival"], step["at"], step["code"] = arrival, at, code
    cursor["steps"] += 1

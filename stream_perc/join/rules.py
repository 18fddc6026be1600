"""What each record does to the events that wait, and which steps the learners take for it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_perc.core.arrays import Bytes, Ints, Longs
from stream_perc.core.jit import inline_subroutine, noalloc_kernel, subroutine
from stream_perc.decode.events import CHANGE, LATE_LABEL
from stream_perc.join.clock import DAY, misdated, tick, valid
from stream_perc.join.entries import HEADER_WORDS, Entries, Record, Word, size_of
from stream_perc.join.store import (
    EARLY,
    ENDED,
    GONE,
    WAITING,
    StoreArrays,
    append,
    change,
    crowded,
    find,
    oldest,
    untidy,
)

NO_WAIT = -1
UNTOLD = -2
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
            "ticked",  # the arrivals whose times the clock has seen
            "now",  # what it made of the last
            "steps",
            "words",  # of the events that those steps take from the store
        )
    ]
)
STEP = np.dtype([("arrival", np.int64), ("at", np.int64), ("code", np.int64)])
"""`at` is the position of the event in the log, or -1 if it is not kept."""


class JoinState(NamedTuple):
    """The join's own records, each an array of one, and the histogram of delays."""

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
def advance(desk: JoinState, shelf: StoreArrays, work: JoinBatch) -> None:
    """Plan steps until the arrivals end, or until the caller must take the steps and see to the store."""
    cursor, clock, totals = work.cursor[0], desk.clock[0], shelf.totals[0]
    unsettled = totals["tail"]
    cursor["steps"] = cursor["words"] = 0
    while cursor["arrival"] < len(work.record_kind):
        if cursor["steps"] + 2 > len(work.steps) or cursor["words"] >= PLAN_WORDS:
            return
        i = cursor["arrival"]
        if clock["wait"] != NO_WAIT:
            if cursor["ticked"] == i:
                cursor["now"] = tick(
                    clock, work.time[i], work.record_kind[i] != LATE_LABEL, totals["waiting"]
                )
                cursor["ticked"] += 1
            if totals["waiting"] > 0:
                at = oldest(shelf.log, totals)
                entry = shelf.log.headers[at]
                if misdated(clock, entry["time"]):
                    # It cannot move before the note of its prediction has been written.
                    if at >= unsettled or not _has_room(shelf, size_of(entry)):
                        return
                    _start_again(shelf, at, clock["latest"])
                    desk.counts[0]["misdated"] += 1
                    continue
                if valid(entry["time"]) and entry["time"] + clock["wait"] <= cursor["now"]:
                    _end_wait(desk, shelf, work, at)
                    continue
        if not _has_room(shelf, work.starts[i + 1] - work.starts[i]):
            return
        _take(desk, shelf, work, i)
        cursor["arrival"] += 1
        if untidy(totals):
            return


@inline_subroutine
def _has_room(shelf: StoreArrays, words: int) -> bool:
    totals = shelf.totals[0]
    fits: bool = totals["tail"] + words + HEADER_WORDS <= len(shelf.log.words)
    return fits and not crowded(totals["entries"] + 1, len(shelf.slots))


@inline_subroutine
def _take(desk: JoinState, shelf: StoreArrays, work: JoinBatch, i: int) -> None:
    record_kind, code, counts = work.record_kind[i], np.int64(work.code[i]), desk.counts[0]
    new = work.packed.headers[work.starts[i]]
    new["time"], new["code"] = work.time[i], code
    if record_kind != LATE_LABEL and record_kind != CHANGE and code >= 0 and desk.clock[0]["wait"] == NO_WAIT:
        _step(work, i, -1, code)
        return
    at = find(shelf, new["key"])
    if record_kind == CHANGE and (code >= 0 or (at >= 0 and shelf.log.headers[at]["status"] == WAITING)):
        _step(work, i, -1, -1)
        before = np.int64(work.code_before[i])
        if before == UNTOLD:
            before = np.int64(shelf.log.headers[at]["code"]) if at >= 0 else code
        if code < 0 or code == before:
            return
        if at < 0 and before >= 0:  # The row came with a label, so it was learned and not kept.
            counts["changed"] += 1
            return
    elif record_kind != LATE_LABEL:
        _event(desk, shelf, work, i, at)
        return
    _label(desk, shelf, work, i, at)


@inline_subroutine
def _event(desk: JoinState, shelf: StoreArrays, work: JoinBatch, i: int, known: int) -> None:
    """Publish an event's prediction, and keep it unless it can be learned at once."""
    rules, counts, totals, wait = desk.rules[0], desk.counts[0], shelf.totals[0], desk.clock[0]["wait"]
    new, earlier = work.packed.headers[work.starts[i]], shelf.log.headers[max(known, 0)]
    counts["waited"] += 1
    if known >= 0 and earlier["status"] == EARLY and new["code"] < 0:
        untimed = not (valid(new["time"]) and valid(earlier["time"]))
        if untimed or new["time"] - earlier["time"] <= DAY:
            code = np.int64(earlier["code"])
            _joined(desk, new, earlier["time"])
            counts["unmatched"] -= 1
            change(shelf, known, ENDED if wait == NO_WAIT else GONE, code)
            if wait == NO_WAIT:
                _step(work, i, -1, code)
                return
            new["code"] = code
    elif known >= 0 and earlier["status"] == WAITING and wait == NO_WAIT:
        counts["superseded"] += 1
        change(shelf, known, GONE, -1)
    _step(work, i, append(shelf, work.packed, work.starts[i]), -1)
    while totals["waiting"] > rules["max_waiting"] or totals["waiting_words"] > rules["max_words"]:
        counts["dropped"] += 1
        change(shelf, oldest(shelf.log, totals), ENDED, -1)


@inline_subroutine
def _label(desk: JoinState, shelf: StoreArrays, work: JoinBatch, i: int, at: int) -> None:
    counts, code = desk.counts[0], np.int64(work.code[i])
    if at < 0:
        new = work.packed.headers[work.starts[i]]
        new["status"], new["memo"] = EARLY, True
        append(shelf, work.packed, work.starts[i])
        counts["unmatched"] += 1
        return
    entry = shelf.log.headers[at]
    status: Word = np.int64(entry["status"])
    if status == WAITING and not entry["joined"]:
        _joined(desk, entry, work.time[i])
        if desk.clock[0]["wait"] == NO_WAIT:
            status = ENDED
            _late_step(shelf, work, at, code)
    elif entry["code"] == code:
        counts["repeated"] += 1
    elif status == ENDED:
        counts["changed"] += 1
    change(shelf, at, status, code)


@inline_subroutine
def _joined(desk: JoinState, event: Record, label_time: int) -> None:
    event["joined"] = True
    desk.counts[0]["joined"] += 1
    if valid(event["time"]) and valid(label_time):
        delay = max(float(label_time) - float(event["time"]), 0.0)
        desk.delays[int(DELAY_STEPS * np.log2(1 + delay) + 0.5)] += 1


@inline_subroutine
def _end_wait(desk: JoinState, shelf: StoreArrays, work: JoinBatch, at: int) -> None:
    code, counts = np.int64(shelf.log.headers[at]["code"]), desk.counts[0]
    if code < 0:
        code = desk.rules[0]["default"]
        counts["defaulted"] += code >= 0
        counts["expired"] += code < 0
    if code >= 0:
        _late_step(shelf, work, at, code)
    change(shelf, at, ENDED, code)


@subroutine
def _start_again(shelf: StoreArrays, at: int, time: int) -> None:
    """Move a misdated event to the back of the queue, where it holds up no other, to wait from `time`."""
    entry = shelf.log.headers[at]
    code = np.int64(entry["code"])
    change(shelf, at, GONE, code)
    entry["time"], entry["status"] = time, WAITING
    append(shelf, shelf.log, at)
    entry["status"] = GONE


@inline_subroutine
def _late_step(shelf: StoreArrays, work: JoinBatch, at: int, code: Word) -> None:
    work.cursor[0]["words"] += size_of(shelf.log.headers[at])
    _step(work, -1, at, code)


@inline_subroutine
def _step(work: JoinBatch, arrival: int, at: int, code: Word) -> None:
    cursor = work.cursor[0]
    step = work.steps[cursor["steps"]]
    step["arrival"], step["at"], step["code"] = arrival, at, code
    cursor["steps"] += 1

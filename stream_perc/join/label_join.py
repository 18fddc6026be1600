"""Joins late labels to their events by re-ordering the stream, so that learners know nothing of them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from stream_perc.core.arrays import Bytes, Ints, Longs, Rows
from stream_perc.core.examples import Origins
from stream_perc.core.records import NO_TIME
from stream_perc.core.state import State
from stream_perc.decode.events import EVENT
from stream_perc.join.clock import CLOCK, MAX_WAIT
from stream_perc.join.entries import Record, pack, unpack
from stream_perc.join.rules import (
    COUNTS,
    CURSOR,
    DELAY_STEPS,
    NO_WAIT,
    OUTCOMES,
    RULES,
    STEP,
    UNTOLD,
    JoinBatch,
    JoinState,
    advance,
)
from stream_perc.join.store import JoinStore, as_dict, from_dict, prefetch
from stream_perc.join.warnings import late_label_warnings
from stream_perc.settings import ModelSettings

SPARE_STEPS = 8192
_NO_LABEL, _SEVERAL = -1, -2
_MAX_BYTES = 2**34
"""With its waste, the log must stay within the 2³² words that a slot can point to."""


class Arrivals(NamedTuple):
    """The accepted records of a batch, in order. A late label has an empty row."""

    record_kind: Bytes
    rows: Rows
    code: Ints
    """A small number that stands for the label, or -1 for none."""
    code_before: Ints | None
    """For a CHANGE, the code before it; -2 where the feed does not tell."""
    origins: Origins
    time: Longs


class Plan(NamedTuple):
    """Steps for the learners: each row is predicted and then, if it has a code, learned from."""

    rows: Rows
    code: Ints
    origins: Origins
    arrival: Longs
    """The arrival whose prediction this step publishes, or -1 for a late lesson."""
    kept_at: Longs | None = None
    """Where each step's event is in the store, or -1."""


class LabelJoin:
    """A function of the sequence of records, however it is cut into batches."""

    def __init__(self, settings: ModelSettings, default: int) -> None:
        """`default` is the code of the default label, or -1."""
        self._settings = settings
        self._timed = settings.label_wait is not None
        self._store = JoinStore(self._timed)
        rules = default, settings.max_waiting, min(settings.max_waiting_bytes, _MAX_BYTES) // 8
        clock = NO_WAIT if settings.label_wait is None else min(settings.label_wait, MAX_WAIT), NO_TIME, 0, 0
        delays = np.zeros(64 * DELAY_STEPS + 1, np.int64)
        self._desk = JoinState(
            np.array([rules], RULES), np.array([clock], CLOCK), np.zeros(1, COUNTS), delays
        )
        self._counts: Record = self._desk.counts[0]
        self._only_label = _NO_LABEL

    @property
    def waiting(self) -> int:
        return int(self._store.totals["waiting"])

    def plans(self, arrivals: Arrivals) -> Iterator[Plan]:
        """The steps that these records call for. Settle each plan before asking for the next.

        They come in parts because one record can end the wait of millions.
        """
        size = len(arrivals.record_kind)
        labels = self._count_labels(arrivals.code)
        if size == 0:
            return
        if labels == size and not self._timed and (arrivals.record_kind == EVENT).all():
            yield Plan(arrivals.rows, arrivals.code, arrivals.origins, np.arange(size))
            return
        work = self._work(arrivals)
        while (first := int(work.cursor[0]["arrival"])) < size:
            self._store.reserve(size - first, int(work.starts[-1] - work.starts[first]))
            with np.errstate(over="ignore"):  # Hashes wrap round.
                prefetch(self._store.shelf(), work.packed, work.starts[first:])
                advance(self._desk, self._store.shelf(), work)
                plan = self._plan(work)
            if len(plan.code):
                yield plan
            # Only between records, so that where a plan pauses decides nothing.
            if work.cursor[0]["ticked"] <= work.cursor[0]["arrival"]:
                self._store.tidy()

    def settle(self, plan: Plan, notes: Bytes) -> Bytes:
        """Keep the 16-byte note of each new prediction, and give each late lesson the note of its own."""
        if plan.kept_at is None:
            return notes
        kept, settled = self._store.shelf().log.headers["note"], np.array(notes, order="C").view(np.int64)
        late = np.flatnonzero(plan.arrival < 0)
        waits = np.flatnonzero((plan.kept_at >= 0) & (plan.arrival >= 0))
        kept[plan.kept_at[waits]] = settled.take(waits, axis=0)
        settled[late] = kept[plan.kept_at[late]]
        return settled.view(np.uint8)

    def report(self) -> dict[str, Any]:
        counts = as_dict(self._counts)
        return {
            "waiting": self.waiting,
            "waiting_bytes": 8 * int(self._store.totals["waiting_words"]),
            "share_joined": counts["joined"] / counts["waited"] if counts["waited"] else None,
            "median_delay_seconds": self._median_delay(),
            **{name: counts[name] for name in OUTCOMES},
            # A label from before the counts were cleared may have met its event since.
            "unmatched": max(counts["unmatched"], 0),
        }

    def warnings(self) -> list[str]:
        has_time = bool(self._desk.clock[0]["latest"] != NO_TIME)
        counts = as_dict(self._counts)
        return list(late_label_warnings(counts, self._settings, self._only_label >= 0, has_time))

    def fresh_counts(self) -> None:
        self._desk.counts.fill(0)
        self._desk.delays.fill(0)
        self._counts["waited"] = self.waiting

    def state(self) -> State:
        """A running digest stands for the store among what decides, so that a fingerprint is cheap."""
        decides = {"digest": int(self._store.totals["digest"]), "clock": as_dict(self._desk.clock[0])}
        counts = {
            "counts": as_dict(self._counts),
            "delays": self._desk.delays,
            "only_label": self._only_label,
        }
        return {"decides": decides, "rest": {"store": self._store.state(), **counts}}

    def restore(self, state: State) -> None:
        rest = state["rest"]
        wait = int(self._desk.clock[0]["wait"])
        from_dict(self._desk.clock[0], {**state["decides"]["clock"], "wait": wait})
        from_dict(self._counts, rest["counts"])
        self._desk.delays[:], self._only_label = rest["delays"], rest["only_label"]
        self._store.restore(rest["store"])

    def _count_labels(self, code: Ints) -> int:
        labels = int(np.count_nonzero(code >= 0))
        self._counts["labels"] += labels
        if labels and self._only_label != _SEVERAL:
            seen = {*np.unique(code).tolist(), self._only_label} - {_NO_LABEL}
            self._only_label = seen.pop() if len(seen) == 1 else _SEVERAL
        return labels

    def _work(self, arrivals: Arrivals) -> JoinBatch:
        record_kind, rows, code, before, origins, time = arrivals
        with np.errstate(over="ignore"):
            packed, starts = pack(rows, origins)
        before = np.full(len(record_kind), UNTOLD, np.int32) if before is None else before
        steps = np.empty(2 * len(record_kind) + SPARE_STEPS, STEP)
        return JoinBatch(record_kind, code, before, time, packed, starts, np.zeros(1, CURSOR), steps)

    def _plan(self, work: JoinBatch) -> Plan:
        steps = work.steps[: work.cursor[0]["steps"]]
        arrival, kept_at = steps["arrival"].copy(), steps["at"].copy()
        late = arrival < 0
        sources = work.packed, self._store.shelf().log
        rows, origins = unpack(sources, late.astype(np.int64), np.where(late, kept_at, work.starts[arrival]))
        return Plan(rows, steps["code"].astype(np.int32), origins, arrival, kept_at)

    def _median_delay(self) -> float | None:
        """To within about 1%."""
        below = np.cumsum(self._desk.delays)
        if below[-1] == 0:
            return None
        milliseconds = 2 ** (int(np.searchsorted(below, below[-1] / 2)) / DELAY_STEPS) - 1
        return float(f"{milliseconds / 1000:.3g}")

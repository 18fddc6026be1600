"""Joins late labels to their events by re-ordering the stream, so that learners know nothing of them."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from stream_perc.core.arrays import Bytes, Flags, Ints, Longs
from stream_perc.core.examples import Examples
from stream_perc.core.records import NO_TIME
from stream_perc.core.state import Array, Named, Part, Stateful, Value
from stream_perc.decode.events import EVENT
from stream_perc.join import transfer
from stream_perc.join.clock import CLOCK, MAX_WAIT
from stream_perc.join.entries import Record, pack, unpack
from stream_perc.join.recoding import recode
from stream_perc.join.rules import (
    COUNTS,
    CURSOR,
    DELAY_STEPS,
    NO_WAIT,
    OUTCOMES,
    RULES,
    STEP,
    UNKNOWN_LABEL,
    JoinBatch,
    JoinState,
    advance,
)
from stream_perc.join.store import JoinStore, prefetch
from stream_perc.join.transfer import Unpacked
from stream_perc.join.waiting_features import make_gaps, mark_held
from stream_perc.join.warnings import late_label_warnings
from stream_perc.settings import ModelSettings

SPARE_STEPS = 8192
_DELAY_BINS = 64 * DELAY_STEPS + 1
_NO_LABEL, _SEVERAL = -1, -2
_MAX_BYTES = 2**34
"""With its garbage, the log must stay within the 2³² words that a slot can point to."""


class Arrivals(NamedTuple):
    """The accepted records of a batch, in order."""

    examples: Examples
    """Its labels are codes. A late label has an empty row."""
    record_kind: Bytes
    code_before: Ints | None
    """For a CHANGE, the code before it; -2 where the feed does not tell."""
    time: Longs


class Plan(NamedTuple):
    """Steps for the learners: each example is predicted and then, if it has a label code, learned from."""

    examples: Examples
    arrival: Longs
    """The arrival whose prediction this step publishes, or -1 for an event that is learned late."""
    time: Longs
    """That of each step's event."""
    kept_at: Longs | None = None
    """Where each step's event is in the store, or -1."""
    incomplete: Flags | None = None
    """The steps whose events may lack features that their records have."""


class LabelJoin(Stateful):
    """A function of the sequence of records, however it is cut into batches."""

    schema = {
        "store": Part(at="_store"),
        "clock": Named("watermark", "outliers", "last_outlier", at="_clock"),
        "counts": Named(*OUTCOMES, "waited", "misdated", "labels", at="_state.counts", hashed=False),
        "delays": Array(np.int64, _DELAY_BINS, trim=True, at="_state.delays", hashed=False),
        "only_label": Value(int, at="_only_label", hashed=False),
        "earlier_records": Value(int, at="_earlier_records", hashed=False),
        "inherited": Value(int, at="_inherited", hashed=False),
    }

    def __init__(self, settings: ModelSettings, default: int) -> None:
        """`default` is the code of the default label, or -1."""
        self._settings = settings
        self._timed = settings.label_wait is not None
        self._store = JoinStore(self._timed)
        rules = default, settings.max_waiting, min(settings.max_waiting_bytes, _MAX_BYTES) // 8
        clock = NO_WAIT if settings.label_wait is None else min(settings.label_wait, MAX_WAIT), NO_TIME, 0, 0
        delays = np.zeros(_DELAY_BINS, np.int64)
        self._state = JoinState(
            np.array([rules], RULES), np.array([clock], CLOCK), np.zeros(1, COUNTS), delays
        )
        self._counts: Record = self._state.counts[0]
        self._clock = self._state.clock[["watermark", "outliers", "last_outlier"]]
        self._only_label = _NO_LABEL
        self._earlier_records = self._inherited = 0
        """The input's records before the start, and the events that waited when the counts began."""

    @property
    def waiting(self) -> int:
        return int(self._store.totals["waiting"])

    def plans(self, arrivals: Arrivals) -> Iterator[Plan]:
        """The steps that these records call for. Call `exchange_summaries` on each plan before the next.

        They come in parts because one record can end the wait of millions.
        """
        size = len(arrivals.record_kind)
        labels = self._count_labels(arrivals.examples.labels)
        if size == 0:
            return
        if labels == size and not self._timed and (arrivals.record_kind == EVENT).all():
            yield Plan(arrivals.examples, np.arange(size), arrivals.time)
            return
        batch = self._batch(arrivals)
        while (first := int(batch.cursor[0]["arrival"])) < size:
            self._store.reserve(size - first, int(batch.starts[-1] - batch.starts[first]))
            with np.errstate(over="ignore"):  # Hashes wrap round.
                prefetch(self._store.arrays(), batch.packed, batch.starts[first:])
                advance(self._state, self._store.arrays(), batch)
                plan = self._plan(batch, arrivals.examples)
            if len(plan.arrival):
                yield plan
            # Only between records, so that where a plan pauses decides nothing.
            if batch.cursor[0]["clocked"] <= batch.cursor[0]["arrival"]:
                self._store.compact_if_due()

    def exchange_summaries(self, plan: Plan, summaries: Bytes) -> Bytes:
        """Keep the summary of each new prediction, and give each late step its event's summary."""
        if plan.kept_at is None:
            return summaries
        kept = self._store.arrays().log.headers["summary"]
        exchanged = np.array(summaries, order="C").view(np.int64)
        late = np.flatnonzero(plan.arrival < 0)
        waits = np.flatnonzero((plan.kept_at >= 0) & (plan.arrival >= 0))
        kept[plan.kept_at[waits]] = exchanged.take(waits, axis=0)
        exchanged[late] = kept[plan.kept_at[late]]
        return exchanged.view(np.uint8)

    @property
    def has_incomplete(self) -> bool:
        """Whether any event that `mark_incomplete` marked may still wait."""
        return bool(self._store.totals["head"] < self._store.totals["complete_from"])

    def mark_incomplete(self) -> None:
        self._store.totals["complete_from"] = self._store.totals["tail"]

    def held_features(self, size: int) -> Flags:
        """Which of this many features the waiting events have."""
        held = np.zeros(size, np.bool_)
        mark_held(self._store.arrays(), held)
        return held

    def forget_features(self, forgotten: Flags) -> bool:
        """Leave a gap for each of these in the waiting events. Returns whether any had one."""
        with np.errstate(over="ignore"):  # Digests wrap round.
            return bool(make_gaps(self._store.arrays(), forgotten))

    def recode(self, codes: Ints, summary: np.dtype, numbers: Ints, no_class: int) -> None:
        """See `recoding.recode`."""
        recode(self._store, codes, summary, numbers, no_class)
        rules = self._state.rules[0]
        rules["default"], self._only_label = (
            int(codes[code]) if 0 <= code < len(codes) else code
            for code in (rules["default"], self._only_label)
        )

    def report(self) -> dict[str, Any]:
        counts = self._counted
        return {
            "waiting": self.waiting,
            "waiting_bytes": 8 * int(self._store.totals["waiting_words"]),
            "share_joined": counts["joined"] / counts["waited"] if counts["waited"] else None,
            "median_delay_seconds": self._median_delay(),
            **{name: counts[name] for name in OUTCOMES},
            # A label from before the counts were cleared may have met its event since.
            "unmatched": max(counts["unmatched"], 0),
            "earlier_records": self._earlier_records,
        }

    def warnings(self) -> list[str]:
        has_time = bool(self._state.clock[0]["watermark"] != NO_TIME)
        return list(late_label_warnings(self._counted, self._settings, self._only_label >= 0, has_time))

    def begin_after(self, records: int) -> None:
        """So many records of the input were passed over. Labels for those will meet no event."""
        self._earlier_records = records

    def clear(self) -> None:
        """Forget every event, label and time."""
        self._store, self._clock[0] = JoinStore(self._timed), (NO_TIME, 0, 0)
        self._earlier_records = max(self._counted["unmatched"], 0)

    def keep_partitions(self, partitions: Flags) -> None:
        transfer.keep_partitions(self._store, partitions)

    def take_over(self, other: "LabelJoin", translate: Callable[[Unpacked], Unpacked]) -> None:
        """Add another's events and remembered ids, and take its clock if that is the later."""
        transfer.write(self._store, map(translate, transfer.read(other._store)))
        if self._timed and other._clock["watermark"][0] >= self._clock["watermark"][0]:
            self._clock[0] = other._clock[0]
        self._earlier_records += other._labels_owed

    def reset_counts(self) -> None:
        self._earlier_records, self._inherited = self._labels_owed, self.waiting
        self._state.counts.fill(0)
        self._state.delays.fill(0)
        self._counts["waited"] = self.waiting

    @property
    def _labels_owed(self) -> int:
        """The most labels that can still come for the records that were passed over."""
        return max(self._earlier_records - max(self._counted["unmatched"], 0), 0)

    @property
    def _counted(self) -> dict[str, int]:
        start = {"earlier_records": self._earlier_records, "inherited": self._inherited}
        return dict(zip(COUNTS.names or (), self._counts.item(), strict=True)) | start

    def _count_labels(self, code: Ints) -> int:
        labels = int(np.count_nonzero(code >= 0))
        self._counts["labels"] += labels
        if labels and self._only_label != _SEVERAL:
            seen = {*np.unique(code).tolist(), self._only_label} - {_NO_LABEL}
            self._only_label = seen.pop() if len(seen) == 1 else _SEVERAL
        return labels

    def _batch(self, arrivals: Arrivals) -> JoinBatch:
        examples, record_kind, before, time = arrivals
        with np.errstate(over="ignore"):
            packed, starts = pack(examples)
        before = np.full(len(record_kind), UNKNOWN_LABEL, np.int32) if before is None else before
        steps = np.empty(2 * len(record_kind) + SPARE_STEPS, STEP)
        return JoinBatch(
            record_kind, examples.labels, before, time, packed, starts, np.zeros(1, CURSOR), steps
        )

    def _plan(self, batch: JoinBatch, arrived: Examples) -> Plan:
        steps = batch.steps[: batch.cursor[0]["steps"]]
        arrival, kept_at = steps["arrival"].copy(), steps["at"].copy()
        late = arrival < 0
        sources = batch.packed, self._store.arrays().log
        rows, origins = unpack(sources, late.astype(np.int64), np.where(late, kept_at, batch.starts[arrival]))
        time = batch.time[arrival]
        time[late] = sources[1].headers["time"][kept_at[late]]
        labels = steps["code"].astype(np.int32)
        examples = Examples(rows, labels, arrived.classes, arrived.kinds, origins)
        complete_from = self._store.totals["complete_from"]
        incomplete = late & (kept_at < complete_from) if complete_from else None
        return Plan(examples, arrival, time, kept_at, incomplete)

    def _median_delay(self) -> float | None:
        """To within about 1%."""
        below = np.cumsum(self._state.delays)
        if below[-1] == 0:
            return None
        milliseconds = 2 ** (int(np.searchsorted(below, below[-1] / 2)) / DELAY_STEPS) - 1
        return float(f"{milliseconds / 1000:.3g}")

"""The join in plain Python, and a way to put the same records through the compiled one."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Rows, Spans
from stream_perc.core.examples import Examples, Origins
from stream_perc.core.records import NO_TIME
from stream_perc.decode.events import CHANGE, EVENT, LATE_LABEL
from stream_perc.join.label_join import Arrivals


class Item(NamedTuple):
    record_kind: int
    id: str
    code: int = -1
    time: int = NO_TIME
    before: int = -2


def event(id, time=NO_TIME, code=-1):
    return Item(EVENT, str(id), code, time)


def label(id, code, time=NO_TIME):
    return Item(LATE_LABEL, str(id), code, time)


def update(id, before, code, time=NO_TIME):
    return Item(CHANGE, str(id), code, time, before)


def arrivals(items, first=0):
    """Each event's one feature is its position in the stream."""
    record_kind, ids, code, time, before = zip(*items, strict=True)
    has_row = np.array(record_kind) != LATE_LABEL
    values = first + np.flatnonzero(has_row).astype(float)
    rows = Rows(np.cumsum([0, *has_row]), np.zeros(len(values), np.int32), values)
    origins = Origins.numbered(len(items), first)._replace(ids=Spans.of([id.encode() for id in ids]))
    code, before = np.array(code, np.int32), np.array(before, np.int32)
    return Arrivals(
        Examples(rows, code, 2, np.zeros(1, np.uint8), origins),
        np.array(record_kind, np.uint8),
        before,
        np.array(time),
    )


def steps(join, items, slices=(slice(0, None),)):
    """("predict", position, code) and ("learn", position, code), checking that summaries follow events."""
    taken = []
    for cut in (cut for cut in slices if items[cut]):
        for plan in join.plans(arrivals(items[cut], cut.start)):
            positions = plan.examples.rows.data.astype(np.int64)
            summaries = np.where(plan.arrival >= 0, positions, -1).repeat(3).reshape(-1, 3).view(np.uint8)
            assert (join.exchange_summaries(plan, summaries).view(np.int64) == positions[:, None]).all()
            assert (plan.examples.origins.offset == positions).all()
            kinds = np.where(plan.arrival >= 0, "predict", "learn").tolist()
            taken += zip(kinds, positions.tolist(), plan.examples.labels.tolist(), strict=True)
    return taken


def training_examples(taken):
    return [(position, code) for _, position, code in taken if code >= 0]


class NaiveJoin:
    """For events and late labels whose times never fall, never leap, and span less than a day."""

    def __init__(self, wait, default, limit):
        self.wait, self.default, self.limit = wait, default, limit
        self.queue, self.watermark, self.taken, self.counts = [], {}, [], Counter()

    def run(self, items):
        for position, item in enumerate(items):
            while self.wait and self.queue and self.queue[0]["time"] + self.wait <= item.time:
                self.end(self.queue[0])
            if item.record_kind == LATE_LABEL:
                self.label(item)
            else:
                self.event(position, item)
        return self.taken

    def end(self, entry):
        self.queue.remove(entry)
        entry["status"] = "ended"
        if entry["code"] < 0:
            entry["code"] = self.default
            self.counts["defaulted" if self.default >= 0 else "expired"] += 1
        if entry["code"] >= 0:
            self.taken.append(("learn", entry["position"], entry["code"]))

    def event(self, position, item):
        if item.code >= 0 and not self.wait:
            self.taken.append(("predict", position, item.code))
            return
        earlier = self.watermark.get(item.id, {"status": "gone"})
        entry = {"position": position, "time": item.time, "code": item.code, "status": "waiting"}
        if earlier["status"] == "early" and item.code < 0:
            self.counts.update(joined=1, unmatched=-1)
            entry.update(code=earlier["code"], joined=True)
            if not self.wait:
                earlier["status"] = "ended"
                self.taken.append(("predict", position, entry["code"]))
                return
        elif earlier["status"] == "waiting" and not self.wait:
            self.queue.remove(earlier)
            self.counts["superseded"] += 1
        self.taken.append(("predict", position, -1))
        self.watermark[item.id] = entry
        self.queue.append(entry)
        if len(self.queue) > self.limit:
            self.queue.pop(0).update(status="ended", code=-1)
            self.counts["dropped"] += 1

    def label(self, item):
        entry = self.watermark.get(item.id, {"status": "gone"})
        if entry["status"] == "gone":
            self.watermark[item.id] = {"status": "early", "code": item.code}
            self.counts["unmatched"] += 1
        elif entry["status"] == "waiting" and "joined" not in entry:
            entry.update(code=item.code, joined=True)
            self.counts["joined"] += 1
            if not self.wait:
                self.end(entry)
        else:
            self.counts["repeated"] += entry["code"] == item.code
            self.counts["changed"] += entry["code"] != item.code and entry["status"] == "ended"
            entry["code"] = item.code

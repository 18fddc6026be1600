from dataclasses import replace

import numpy as np
import pytest

from stream_perc.core.arrays import Spans
from stream_perc.core.records import Records
from stream_perc.decode.settings import EventSettings
from stream_perc.kafka.interface import Fetched, Partition
from stream_perc.service.ordering import TimeMerger
from tests.service.faults import KillableBroker, Wrapper
from tests.service.harness import PERCEPTRON

EVENTS, OTHER, LABELS = Partition("events", 0), Partition("events", 1), Partition("labels", 0)
YEARS = 10**11
WAITING = replace(PERCEPTRON, label_wait=5000, default_label="no")


def merged(streams, seed):
    """The times of these partitions' records, as released when they are fetched in runs of random lengths."""
    rng = np.random.default_rng(seed)
    order = TimeMerger(dict.fromkeys(streams, 0), "events", 50, lambda records: records.timestamp)
    at, ends, released = dict.fromkeys(streams, 0), {p: len(times) for p, times in streams.items()}, []
    while unread := [p for p in streams if at[p] < ends[p]]:
        partition = unread[rng.integers(len(unread))]
        times = np.array(streams[partition][at[partition] :][: rng.integers(1, 200)], np.int64)
        records = Records.of(Spans.of([b"%d" % time for time in times]), at[partition])._replace(
            timestamp=times
        )
        at[partition] += len(times)
        order.add(Fetched(partition, records, at[partition], ends[partition]))
        records, positions = order.release(ends)
        released += map(int, records.values.tolist())
        assert sum(positions.values()) == len(released)
    assert sorted(released) == sorted(time for times in streams.values() for time in times)
    return released


@pytest.mark.parametrize("seed", range(10))
def test_records_leave_in_order_of_time_however_they_arrive(seed):
    rng = np.random.default_rng(seed)
    sizes = {EVENTS: 900, OTHER: 0, LABELS: 70}
    released = merged({p: np.sort(rng.integers(0, 5000, size)).tolist() for p, size in sizes.items()}, seed)
    assert released == sorted(released)


@pytest.mark.parametrize("partition", [EVENTS, LABELS])
@pytest.mark.parametrize(
    "odd",
    [[YEARS], [YEARS] * 10, [-YEARS], [2**63 - 1] * 4, [2**63 - 1] * 100, [1 - 2**63] * 100],
    ids=["ahead", "several", "behind", "largest", "many largest", "many least"],
)
def test_a_record_with_a_wild_date_disturbs_no_other(partition, odd):
    for seed in range(5):
        streams = {EVENTS: list(range(0, 1000, 2)), LABELS: list(range(1, 1000, 2))}
        streams[partition][100:100] = odd
        assert [time for time in merged(streams, seed) if abs(time) < YEARS] == list(range(1000))


def test_partitions_that_never_stop_growing_hold_a_record_for_one_round_only():
    order = TimeMerger({EVENTS: 0, LABELS: 0}, "events", 50, lambda records: records.timestamp)
    for at in range(5):
        for partition in (EVENTS, LABELS):
            records = Records.of(Spans.of([b""]), at)._replace(timestamp=np.array([at]))
            order.add(Fetched(partition, records, at + 1, at + 1))
        _, positions = order.release({EVENTS: at + 2, LABELS: at + 2})
        assert min(positions.values()) >= at


class Trickle(Wrapper):
    """The label topic comes a few records at a time, long after the events."""

    def reader(self):
        return TrickleReader(self.inner.reader())


class TrickleReader(Wrapper):
    def poll(self, timeout):
        return [
            self._few(part) if "labels" in part.partition.topic else part for part in self.inner.poll(timeout)
        ]

    def _few(self, part):
        if part.records.size <= 7:
            return part
        position = int(part.records.offset[7])
        self.inner.seek({part.partition: position})
        return part._replace(records=part.records.take(slice(7)), position=position)


def clicks(count, first=0):
    """A click a second, of which each fifth converts three seconds later."""
    numbers = range(first, first + count)
    events = [{"id": i, "x": i % 5, "at": 1_700_000_000_000 + 1000 * i} for i in numbers]
    return events, [{"id": e["id"], "label": "yes", "at": e["at"] + 3000} for e in events if e["x"] == 0]


def send(stage, items, partitions, topic, stamped=True):
    stage.broker.create(topic, partitions, {"retention.ms": "-1"})
    bare = [{name: value for name, value in item.items() if name != "at"} for item in items]
    stage.send(
        bare if stamped else items, topic=topic, timestamps=[i["at"] for i in items] if stamped else None
    )


@pytest.mark.parametrize("stamped", [True, False], ids=["timestamp", "time field"])
def test_no_event_gets_the_default_because_its_label_is_unread(either_stage, stamped):
    stage, (events, labels) = either_stage, clicks(600)
    settings = WAITING if stamped else replace(WAITING, events=EventSettings(time="at"))
    label_topic = f"{stage.topic}-labels"
    send(stage, events, 3, stage.topic, stamped)
    send(stage, labels, 2, label_topic, stamped)
    report = stage.run(settings, Trickle(stage.broker), label_topic=label_topic)
    assert [prediction["id"] for prediction in stage.predictions()] == list(range(600))
    assert report["labelled"] > 400
    assert report["per_class"]["yes"]["support"] == len(range(0, report["labelled"], 5)) - len(
        range(0, report["unscored"], 5)
    )


def test_an_idle_label_topic_does_not_stall_the_stream(either_stage):
    stage = either_stage
    send(stage, [], 2, f"{stage.topic}-labels")
    send(stage, clicks(50)[0], 3, stage.topic)
    assert stage.run(WAITING, label_topic=f"{stage.topic}-labels")["events"] == 50


def test_the_journal_replays_the_merged_order(stage):
    (events, labels), broker = clicks(600), KillableBroker(stage.broker)
    send(stage, events, 3, stage.topic)
    send(stage, labels, 2, "labels")
    with stage.service(WAITING, broker, label_topic="labels") as service:
        stage.drain(service)
        broker.dead = True
    report = stage.run(WAITING, label_topic="labels")
    assert report["fingerprint"] == service.report()["fingerprint"]
    assert (report["service"]["recoveries"], report["service"]["inexact_recoveries"]) == (1, 0)


def test_late_labels_on_another_partition_bring_the_order_in(stage):
    events, labels = clicks(600)
    stamps = [item.pop("at") for item in labels + events]
    stage.send(labels + events, 2, to=[0] * len(labels) + [1] * len(events), timestamps=stamps)
    report = stage.run()
    assert (report["labelled"], report["join"]["median_delay_seconds"]) == (120, pytest.approx(3, rel=0.2))

"""A rolling restart under other settings: they take effect at the takeover, and every replay is exact."""

import contextlib
import json
from dataclasses import replace

import numpy as np
import pytest

from stream_perc.decode.settings import EventSettings
from stream_perc.model.model import Model
from stream_perc.persistence import snapshot
from stream_perc.pipeline import Pipeline
from stream_perc.service.state_records import CHUNK
from stream_perc.settings import ModelSettings
from tests.service.faults import KillableBroker, crash
from tests.service.harness import events

BEFORE = ModelSettings(
    learner="perceptron", label_wait=40_000, events=EventSettings(time="t", ignore=("x04",))
)


def having(**changes):
    of_events = {name: changes.pop(name) for name in ("ignore", "copy") if name in changes}
    return replace(BEFORE, events=replace(BEFORE.events, **of_events), **changes)


CHANGES = {
    "freeze": (BEFORE, having(freeze=True)),
    "threshold": (having(positive="c1"), having(positive="c1", threshold=0.9)),
    "copy": (BEFORE, having(copy=("x00",))),
    "max-waiting": (BEFORE, having(max_waiting=5)),
    "expect-margin": (BEFORE, having(expect_margin=0.01, scale="none")),
    "ignore": (BEFORE, having(ignore=("x01",))),
    "classes": (BEFORE, having(classes=("c0", "c1"))),
    "rename-class": (BEFORE, having(rename_class=(("c2", "c0"), ("c1", "new")))),
}
EVERYTHING = having(
    ignore=("x01",), copy=("x00",), max_waiting=15, classes=("c0", "new"), rename_class=(("c1", "new"),)
)


def turns(count, size=100):
    """Events with their labels a few records behind, in parts. Each part brings a class of its own too."""
    stream, records = events(count * size, classes=3), []
    for i, event in enumerate(stream):
        records.append({name: value for name, value in event.items() if name != "label"} | {"t": 2 * i})
        late = stream[max(i - 7, 0)]
        label = f"rare {i // size}" if i % size > 0.9 * size else late["label"]
        records.append({"id": late["id"], "label": label, "t": 2 * i + 1})
    return [records[at : at + 2 * size] for at in range(0, len(records), 2 * size)]


def assert_as_one_model(stage, report, parts, settings):
    """As a model that was saved after each part, and loaded under the next one's settings."""
    records, pipeline, expected, at = stage.read(stage.topic), None, [], 0
    for part, given in zip(parts, settings, strict=True):
        model = snapshot.load(pipeline.snapshot(), given) if pipeline else Model(given)
        pipeline, taken = Pipeline(model, baselines="none"), records.take(np.arange(at, at := at + len(part)))
        expected += map(json.loads, pipeline.step(pipeline.decode(taken)).predictions.tolist())
    assert stage.predictions() == expected
    for figure in ("fingerprint", "mistakes", "certificate", "fields", "join"):
        assert report[figure] == pipeline.report()[figure]


def roll(stage, parts, settings, kill, **options):
    """Each process stands by for the one before, and takes over. Returns the last one's report."""
    with contextlib.ExitStack() as stack:
        services, before = [], None
        for part, given in zip(parts, settings, strict=True):
            broker = KillableBroker(stage.broker)
            services.append(service := stack.enter_context(stage.service(given, broker, **options)))
            if before:
                service.until(lambda s=service: s.status()["role"] in ("active", "standby"))
                before[1].dead = kill
                before[0].__exit__()
            service.until(lambda s=service: len(s.status()["partitions"]) == len(stage.partitions()))
            service.reaches("active")
            stage.send(part, to=[(i // 20) % len(stage.partitions()) for i in range(len(part))])
            stage.drain(service)
            before = service, broker
    assert [service.status()["inexact_recoveries"] for service in services] == [0] * len(services)
    return service.report()


@pytest.mark.parametrize("kill", [False, True], ids=["sigterm", "kill"])
@pytest.mark.parametrize("change", CHANGES)
def test_old_and_new_settings_take_over_from_each_other(stage, change, kill):
    parts, settings = turns(3), [*CHANGES[change], CHANGES[change][0]]
    stage.send([], 1)
    assert_as_one_model(stage, roll(stage, parts, settings, kill), parts, settings)


def test_several_settings_change_at_once_on_kafka(kafka_stage):
    parts, settings = turns(3), [BEFORE, EVERYTHING, BEFORE]
    kafka_stage.send([], 1)
    assert_as_one_model(kafka_stage, roll(kafka_stage, parts, settings, kill=True), parts, settings)


@pytest.mark.parametrize("kill", [False, True], ids=["sigterm", "kill"])
def test_each_task_of_a_parallel_service_changes_when_it_moves(stage, kill):
    parts = turns(3)
    stage.send([], 2)
    roll(stage, parts, [BEFORE, EVERYTHING, BEFORE], kill, parallel=True)
    assert sorted(p["id"] for p in stage.predictions()) == sorted(f"e{i}" for i in range(300))


@pytest.mark.parametrize("change", ["expect-margin", "ignore", "freeze"])
def test_a_standby_with_the_old_settings_follows_the_new_ones(stage, change):
    parts, (old, new) = turns(3), CHANGES[change]
    stage.send(parts[0], 1)
    stage.run(old)
    with stage.service(new) as active:
        active.reaches("active")
        with stage.service(old) as standby:
            standby.reaches("standby")
            stage.send(parts[1])
            stage.drain(active)
            standby.until(lambda: standby.report()["fingerprint"] == active.report()["fingerprint"])
            assert standby.report()["fields"] == active.report()["fields"]
            active.stop()
            standby.reaches("active")
            stage.send(parts[2])
            stage.drain(standby)
    assert standby.status()["inexact_recoveries"] == 0
    assert_as_one_model(stage, standby.report(), parts, [old, new, old])


def test_the_journal_has_the_change_if_the_snapshot_of_the_takeover_is_damaged(stage):
    parts, settings = turns(3), [BEFORE, EVERYTHING, EVERYTHING]
    stage.send(parts[0], 1)
    stage.run(BEFORE)
    crash(stage, parts[1], model_settings=EVERYTHING)
    stage.overwrite(max(key for key in stage.state() if key.kind == CHUNK), b"damaged")
    stage.send(parts[2])
    report = stage.run(EVERYTHING)
    assert (report["service"]["damaged_snapshots"], report["service"]["inexact_recoveries"]) == (1, 0)
    assert_as_one_model(stage, report, parts, settings)


def test_settings_too_long_for_a_record_are_left_to_the_snapshot(stage):
    weights = {"c0": {f"feature {j}": 1.0 for j in range(2000)}}
    stage.broker.create(stage.topics.state, 1, {"cleanup.policy": "compact", "max.message.bytes": "20000"})
    settings = ModelSettings(learner="perceptron", scale="none", reference={"weights": weights})
    before = crash(stage, events(50), model_settings=settings)
    assert stage.run(settings)["fingerprint"] == before["fingerprint"]

import contextlib
import json

import numpy as np
import pytest

from stream_perc.errors import UserError
from stream_perc.persistence import snapshot
from stream_perc.service import admin
from stream_perc.settings import ModelSettings
from tests.service.faults import FaultyBroker, KillableBroker
from tests.service.harness import events

AUTO = ModelSettings()


def settle(stage, service, count):
    """The group's report, once every task has sent all that it has read."""
    stage.drain(service)
    service.until(lambda: service.report()["events"] == count)
    return service.report()


def assert_once_each(stage, stream):
    assert sorted(p["id"] for p in stage.predictions()) == sorted(event["id"] for event in stream)


def test_tasks_move_with_their_partitions_and_any_member_shows_the_group(stage):
    stream = events(3000)
    stage.send(stream[:1000], 4)
    with stage.service(parallel=True) as first:
        first.reaches("active")
        with stage.service(parallel=True) as second:
            stage.send(stream[1000:2000])
            reports = [settle(stage, member, 2000) for member in (first, second)]
            second.reaches("active")
            assert sorted(first.status()["partitions"] + second.status()["partitions"]) == [0, 1, 2, 3]
            assert reports[0]["mistakes"] == reports[1]["mistakes"] and len(reports[1]["partitions"]) == 4
        stage.send(stream[2000:])
        assert settle(stage, first, 3000)["service"]["inexact_recoveries"] == 0
    assert_once_each(stage, stream)


def test_averaging_is_replayed_exactly(either_stage):
    stage, stream, broker = either_stage, events(4500), KillableBroker(either_stage.broker)
    stage.broker.create(stage.topics.mix, 2, {"max.message.bytes": "30000"})
    stage.send(stream[:3000])
    with stage.service(AUTO, broker, parallel=True) as service:
        assert settle(stage, service, 3000)["service"]["mixes"] > 3
        broker.dead = True
    stage.send(stream[3000:])
    with stage.service(AUTO, parallel=True) as service:
        status = settle(stage, service, 4500)["service"]
    assert (status["recoveries"], status["inexact_recoveries"]) == (3, 0)
    assert_once_each(stage, stream)


@pytest.mark.parametrize("fault", [("mix", "after", 5), ("commit", "before", 9), ("commit", "after", 9)])
def test_a_fault_in_one_task_loses_and_repeats_nothing(stage, fault):
    stream, broker = events(3000), FaultyBroker(stage.broker, *fault)
    stage.send(stream)
    with stage.service(broker=broker, parallel=True) as service:
        assert settle(stage, service, 3000)["service"]["inexact_recoveries"] == 0
    assert broker.fired
    assert_once_each(stage, stream)


def test_every_member_predicts_classes_that_it_never_saw(stage):
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=2000)
    points = 4 * np.eye(4)[labels] + rng.normal(size=(2000, 4))
    stream = [{"label": f"c{c}", "x": x} for c, x in zip(labels.tolist(), points.tolist(), strict=True)]
    stage.send([], 2)
    with contextlib.ExitStack() as stack:
        members = [stack.enter_context(stage.service(AUTO, parallel=True)) for _ in range(3)]
        members[0].until(
            lambda: sorted(m.status()["role"] for m in members) == ["active", "active", "standby"]
        )
        stage.send(stream, to=labels // 2)
        probes = [{"x": x} for x in (4 * np.eye(4)).tolist()]
        for member in members:
            member.until(
                lambda m=member: (
                    [json.loads(p)["prediction"] for p in m.predict(probes)] == ["c0", "c1", "c2", "c3"]
                )
            )


def test_a_single_learner_seeds_a_group_and_a_reset_forgets_the_old_model_updates(stage):
    stream, name = events(1500), stage.settings.name
    stage.send(stream[:900])
    stage.run()
    saved = admin.save(stage.broker, name)
    admin.reset(stage.broker, name, saved)
    stage.send([event | {"label": "wrong"} for event in stream[900:1200]])
    with stage.service(parallel=True) as service:
        assert "wrong" in settle(stage, service, 300)["classes"]
    assert snapshot.load(admin.save(stage.broker, name)).version == 1000 - 2  # before it was a class
    with pytest.raises(UserError, match="stored with --parallel"):
        stage.run()
    admin.reset(stage.broker, name, saved)
    stage.send(stream[1200:])
    with stage.service(parallel=True) as service:
        service.reaches("active")
        report = settle(stage, service, 300)
    assert sorted(report["classes"]) == ["c0", "c1"] and report["error_rate"] < 0.25
    assert_once_each(stage, stream)


def test_an_added_partition_gets_a_task_that_reads_it_from_the_start(stage):
    stream = events(600)
    stage.send([], 2)
    with stage.service(parallel=True, start="latest") as service:
        service.until(lambda: len(service.report().get("partitions", ())) == 2)
        with stage.broker.changed:
            stage.broker.grow(stage.topic, 3)
            stage.send(stream)
        assert settle(stage, service, 600)["service"]["input_faults"]["partitions_added"] == 1


def test_labels_must_share_their_events_partitions(stage):
    stage.send([], 4)
    stage.send([], 1, topic="labels")
    with pytest.raises(UserError, match="as many partitions"):
        stage.run(parallel=True, label_topic="labels")


@pytest.mark.parametrize("partition", [0, 1])
def test_labels_in_another_partition_than_their_events_are_explained(stage, partition):
    stage.send([{"id": i, "x": i} for i in range(30)], 2, to=0)
    stage.send([{"id": i, "label": i % 2} for i in range(30)], to=partition)
    with stage.service(parallel=True) as service:
        report = settle(stage, service, 60)
    assert any("same partition number" in warning for warning in report["warnings"]) == bool(partition)

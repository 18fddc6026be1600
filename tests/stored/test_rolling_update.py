"""Taking over from a live process of release 0.2.0. `python -m benchmarks.upgrade` runs the real one."""

import json
import logging
from contextlib import closing

import pytest

from stream_perc.decode.settings import EventSettings
from stream_perc.kafka.interface import Offset
from stream_perc.service.context import Context
from stream_perc.service.restorer import Restorer
from stream_perc.service.state_records import JOURNAL, MANIFEST, SINGLE
from stream_perc.settings import ModelSettings
from tests.service.faults import KillableBroker
from tests.stored.examples import recorded, stopped_service
from tests.stored.test_format_1 import assert_goes_on


def write(stage, records):
    for key, value in records.items():
        partition = Context(stage.broker, stage.settings, None).partition_for(stage.topics.state, key.task_id)
        stage.send([value], topic=partition.topic, to=partition.number, keys=[key.encode()])


def before_sigterm(stage, task_id, mismatched):
    """Take back a task's last entry and its final snapshot's manifest, and return them.

    The last `mismatched` entries get checksums that no replay gives, as if the learning had changed.
    """
    state = {key: value for key, value in sorted(stage.state().items()) if key.task_id == task_id}
    journal, manifests = ([key for key in state if key.kind == kind] for kind in (JOURNAL, MANIFEST))
    for key in journal[-mismatched:]:
        state[key] = json.dumps(json.loads(state[key]) | {"predictions_checksum": "0"}).encode()
    last = journal[-1], manifests[-1]
    write(stage, {key: state[key] for key in journal} | dict.fromkeys(last))
    return {key: state[key] for key in last}


@pytest.mark.parametrize(("name", "task_id"), [("single", SINGLE), ("parallel", "0")])
@pytest.mark.parametrize("mismatched", [1, 1000], ids=["from the last entry", "throughout"])
def test_the_final_snapshot_replaces_a_replay_that_differs(name, task_id, mismatched):
    stage = stopped_service(name)
    final = before_sigterm(stage, task_id, mismatched)
    with closing(Restorer(Context(stage.broker, stage.settings, None), task_id)) as restorer:
        restorer.catch_up(Offset.LAST_STABLE, lambda: None)
        assert (restorer.inexact, restorer.other_release) == (None, "0.2.0")
        write(stage, final)
        restorer.catch_up(Offset.LAST_STABLE, lambda: None)
    assert not restorer.diverged
    assert_goes_on(restorer.replica.pipeline.snapshot(), recorded(name)[task_id])


@pytest.mark.parametrize("stop", ["sigterm", "kill"])
def test_a_standby_that_replays_otherwise_takes_over_under_its_own_settings(stop, caplog):
    stage, expected = stopped_service("single"), recorded("single")[SINGLE]
    final = before_sigterm(stage, SINGLE, 1000)
    old_process = stage.broker.member(stage.settings.name, [stage.topic])
    caplog.set_level(logging.INFO)
    with stage.service(ModelSettings(EventSettings(ignore=("shop",)), max_waiting=7)) as service:
        service.reaches("standby")
        assert service.ready()
        write(stage, {key: value for key, value in final.items() if stop == "sigterm" or key.kind == JOURNAL})
        old_process.close()
        service.reaches("active")
        assert service.report()["events"] == expected["report"]["events"]
        stage.send(expected["events"])
        stage.drain(service)
    assert service.status()["inexact_recoveries"] == 0
    assert ("release 0.2.0 left no final snapshot" in caplog.text) == (stop == "kill")
    assert sorted(p["id"] for p in stage.predictions()) == sorted(event["id"] for event in expected["events"])


def test_tasks_that_move_with_no_final_snapshot_learn_each_event_once():
    stage, tasks = stopped_service("parallel"), recorded("parallel")
    for task_id in tasks:
        final = before_sigterm(stage, task_id, 1000)
        write(stage, {key: value for key, value in final.items() if key.kind == JOURNAL})
    events = [event for task in tasks.values() for event in task["events"]]
    total = len(events) + sum(task["report"]["events"] for task in tasks.values())
    stage.send(events)
    broker = KillableBroker(stage.broker)
    with stage.service(ModelSettings(), broker, parallel=True) as first:
        first.until(lambda: first.report()["events"] == total)
        stage.drain(first)
        broker.dead = True
    with stage.service(ModelSettings(), parallel=True) as second:
        second.until(lambda: second.status()["recoveries"] == len(tasks))
    assert first.status()["inexact_recoveries"] == second.status()["inexact_recoveries"] == 0
    assert first.report()["version"] == len(events) + sum(
        task["report"]["version"] for task in tasks.values()
    )
    assert sorted(p["id"] for p in stage.predictions()) == sorted(event["id"] for event in events)


def test_a_new_member_averages_with_old_ones_and_sends_nothing_that_they_would_read():
    stage, tasks = stopped_service("parallel"), recorded("parallel").values()
    events = [event for task in tasks for event in task["events"]]
    total = len(events) + sum(task["report"]["events"] for task in tasks)
    old_keys = stage.read(stage.topics.mix).keys.tolist()
    stage.broker.member(stage.settings.name, [stage.topic], spread=True)
    with stage.service(ModelSettings(), parallel=True) as service:
        service.reaches("active")
        stage.send(events, to=service.status()["partitions"][0])
        service.until(lambda: service.report()["events"] == total)
    assert len(service.report()["partitions"]) > len(service.status()["partitions"])
    assert service.status()["mixes"] and not service.status()["inexact_recoveries"]
    # Release 0.2.0 passes over any key that is not three numbers.
    new_keys = set(stage.read(stage.topics.mix).keys.tolist()).difference(old_keys)
    assert {key.count(b"/") for key in old_keys} == {2} and {key.count(b"/") for key in new_keys} == {3}

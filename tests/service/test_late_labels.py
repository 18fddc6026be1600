"""Late labels across a rollback, and those of events from before a first start."""

import logging
from dataclasses import replace

import pytest

from stream_perc.decode.settings import EventSettings
from stream_perc.service import admin
from stream_perc.service.state_records import CHUNK
from tests.model.test_carrying import labels_of, unlabelled
from tests.service.faults import KillableBroker
from tests.service.harness import PERCEPTRON, events

TIMED = replace(PERCEPTRON, label_wait=1_000_000, events=EventSettings(time="t"))


def send(stage, records):
    """By id, as --parallel needs."""
    stage.send(records, to=[int(record["id"].removeprefix("e")) % 3 for record in records])


def run(stage, records, total, settings=PERCEPTRON, kill=False, **options):
    """The report once `total` records are counted."""
    broker = KillableBroker(stage.broker)
    send(stage, records)
    with stage.service(settings, broker, **options) as service:
        service.reaches("active")
        stage.drain(service)
        service.until(lambda: service.report()["events"] == total)
        broker.dead = kill
    return service.report()


def go_wrong(stage, stream, **options):
    """Save with 100 events waiting. They get their labels, junk is learned, and 300 others begin to wait."""
    run(stage, stream[:200] + unlabelled(stream[200:300]), 300, **options)
    saved = admin.save(stage.broker, stage.settings.name)
    junk = [event | {"label": "junk", "bug": 1} for event in stream[300:400]]
    run(stage, labels_of(stream[200:300]) + junk + unlabelled(stream[400:]), 800, kill=True, **options)
    return saved


def assert_labels_join(stage, stream, **options):
    report = run(stage, labels_of(stream[400:]), 300, **options)
    published = {p["id"]: p["prediction"] for p in stage.predictions()}
    assert (report["labelled"], report["waiting"], report["join"]["share_joined"]) == (300, 0, 1)
    assert report["mistakes"] == sum(published[event["id"]] != event["label"] for event in stream[400:])
    assert sorted(report["classes"]) == ["c0", "c1"] and "--id" not in str(report["warnings"])
    assert len(stage.predictions()) == len(stream)


def test_a_rollback_keeps_the_events_that_wait_now(either_stage):
    stage, stream = either_stage, events(700)
    admin.reset(stage.broker, stage.settings.name, go_wrong(stage, stream))
    assert_labels_join(stage, stream)


@pytest.mark.parametrize(("before", "after"), [(True, True), (False, True), (True, False)])
def test_each_event_goes_to_the_task_that_will_get_its_label(stage, before, after):
    stream = events(700)
    admin.reset(stage.broker, stage.settings.name, go_wrong(stage, stream, parallel=before))
    assert_labels_join(stage, stream, parallel=after)


@pytest.mark.parametrize("parallel", [False, True])
def test_a_second_reset_before_any_start_keeps_them_too(stage, parallel):
    stream = events(700)
    saved = go_wrong(stage, stream, parallel=parallel)
    admin.reset(stage.broker, stage.settings.name, saved)
    admin.reset(stage.broker, stage.settings.name, saved, "latest")
    assert_labels_join(stage, stream, parallel=parallel)


def test_a_rewind_begins_with_the_saved_models_own(stage):
    admin.reset(stage.broker, stage.settings.name, go_wrong(stage, events(700)), 2**50)
    assert stage.run()["waiting"] == 100


def test_a_damaged_state_is_still_reset_and_its_labels_are_not_blamed_on_the_id(stage, caplog):
    stream = events(700)
    saved = go_wrong(stage, stream)
    for key in [key for key in stage.state() if key.kind == CHUNK]:
        stage.overwrite(key, b"x")
    with caplog.at_level(logging.WARNING):
        admin.reset(stage.broker, stage.settings.name, saved)
    assert "replaced by those in the saved model" in caplog.text
    report = run(stage, labels_of(stream[400:]), 300)
    assert (report["waiting"], report["join"]["unmatched"], report["warnings"]) == (100, 300, [])


def test_a_wrong_id_after_a_rollback_is_named_at_once(stage):
    admin.reset(stage.broker, stage.settings.name, go_wrong(stage, events(700)))
    assert "--id" in str(
        run(stage, [{"id": f"e{i}", "label": "c0"} for i in range(1000, 1010)], 10)["warnings"]
    )


def begin_at_latest(stage, settings=PERCEPTRON, **options):
    with stage.service(settings, start="latest", **options) as service:
        service.until(lambda: len(stage.broker.committed(stage.settings.name, stage.partitions())) == 3)


def test_a_challenger_is_not_warned_of_labels_of_earlier_events(either_stage, tmp_path):
    stage, stream, path = either_stage, events(700), tmp_path / "model"
    run(stage, stream[:100], 100)
    path.write_bytes(admin.save(stage.broker, stage.settings.name))
    send(stage, unlabelled(stream[100:600]))
    stage.settings = replace(stage.settings, name=f"{stage.topic}-challenger")
    begin_at_latest(stage, model=path)
    report = run(stage, unlabelled(stream[600:]) + labels_of(stream[100:600]), 600)
    assert (report["join"]["unmatched"], report["warnings"]) == (500, [])
    report = run(stage, labels_of(stream[600:]), 700)
    assert (report["labelled"], report["warnings"]) == (100, [])


@pytest.mark.parametrize("parallel", [False, True])
def test_more_strays_than_there_were_earlier_events_are_blamed_on_the_id(stage, parallel):
    stream = events(700)
    send(stage, unlabelled(stream[:300]))
    begin_at_latest(stage, parallel=parallel)
    report = run(stage, unlabelled(stream[300:400]) + labels_of(stream[:300]), 400, parallel=parallel)
    assert (report["join"]["earlier_records"], report["warnings"]) == (300, [])
    assert "--id" in str(run(stage, labels_of(stream[400:430]), 430, parallel=parallel)["warnings"])


@pytest.mark.parametrize("right_id", [True, False])
def test_after_a_long_history_a_wrong_id_is_named_once_waits_end(stage, right_id):
    stream = [event | {"t": 10 * i} for i, event in enumerate(events(5300))]
    send(stage, unlabelled(stream[:5000]))
    begin_at_latest(stage, TIMED)
    records = []
    for i in range(5000, 5300):
        label = labels_of([stream[i - 90]])[0] | {"t": 10 * i}
        records += [*unlabelled([stream[i]]), label if right_id else label | {"id": f"e{i + 9000}"}]
    assert not run(stage, records[:180], 180, TIMED)["warnings"]
    assert ("--id" in str(run(stage, records[180:], 600, TIMED)["warnings"])) != right_id

from dataclasses import replace

import pytest

from stream_perc.core.arrays import Spans
from stream_perc.errors import UserError
from stream_perc.persistence import snapshot
from stream_perc.service import admin
from tests.service.faults import crash
from tests.service.harness import PERCEPTRON, events


def test_save_gives_the_model_as_of_the_last_commit(either_stage):
    report = crash(either_stage, events(400))
    saved = admin.save(either_stage.broker, either_stage.settings.name)
    assert snapshot.load(saved).fingerprint() == report["fingerprint"]


def test_reset_goes_back_to_a_saved_model_and_on_from_where_it_stopped(either_stage):
    stage, name, stream = either_stage, either_stage.settings.name, events(900)
    stage.send(stream[:300])
    good = stage.run()
    saved = admin.save(stage.broker, name)
    crash(stage, [event | {"label": "wrong"} for event in stream[300:600]])
    admin.reset(stage.broker, name, saved)
    assert admin.save(stage.broker, name) == saved
    assert stage.run()["fingerprint"] == good["fingerprint"]
    stage.send(stream[600:])
    report = stage.run()
    assert (report["version"], report["labelled"], report["classes"]) == (600, 300, good["classes"])
    assert len(stage.predictions()) == 900
    assert {key.task_id for key in stage.state()} == {"all"}


@pytest.mark.parametrize(("start", "learned"), [(None, 150), ("earliest", 150), ("latest", 50), (1040, 110)])
def test_reset_starts_over_under_any_settings(stage, start, learned):
    stream = events(150)
    stage.send(stream[:100], 1, timestamps=range(1000, 1100))
    stage.run()
    admin.reset(stage.broker, stage.settings.name, None, start)
    stage.send(stream[100:], timestamps=range(1100, 1150))
    assert stage.run(replace(PERCEPTRON, scale="none"))["version"] == learned


def test_reset_mends_a_state_that_was_lost(stage):
    stage.send(events(100))
    stage.run()
    stage.broker.delete(stage.topics.state)
    with pytest.raises(UserError):
        stage.run()
    admin.reset(stage.broker, stage.settings.name)
    assert stage.run()["version"] == 100


def test_reset_aborts_what_a_killed_process_left_open(stage):
    stage.send(events(100))
    stage.run()
    stage.broker.writer(stage.settings.name).send(
        stage.topics.state, 0, Spans.of([b"{}"]), Spans.of([b"key"])
    )
    admin.reset(stage.broker, stage.settings.name)
    assert {key.task_id for key in stage.state()} == {"seed"}


def test_no_backfill_does_not_silence_what_came_during_a_rollback(stage):
    stream, name = events(200), stage.settings.name
    stage.send(stream[:100])
    stage.run(backfill=False)
    admin.reset(stage.broker, name, admin.save(stage.broker, name))
    stage.send(stream[100:])
    stage.run(backfill=False)
    assert len(stage.predictions()) == 100


def test_a_running_service_is_not_reset(stage, monkeypatch):
    monkeypatch.setattr(admin, "_LEAVING_SECONDS", 0)
    stage.send(events(100))
    with stage.service() as service:
        stage.drain(service)
        with pytest.raises(UserError, match="is running"):
            admin.reset(stage.broker, stage.settings.name)
        assert snapshot.load(admin.save(stage.broker, stage.settings.name)).version == 100


@pytest.mark.parametrize("command", [admin.save, admin.reset])
def test_a_mistyped_name_is_refused(either_stage, command):
    with pytest.raises(UserError, match="no state is stored"):
        command(either_stage.broker, either_stage.topic)


def test_a_saved_model_is_used_only_when_no_state_exists(stage, tmp_path):
    stream, path = events(300), tmp_path / "model"
    stage.send(stream[:200])
    stage.run()
    path.write_bytes(admin.save(stage.broker, stage.settings.name))
    options = {"name": "second", "model": path, "start": "latest"}
    with stage.service(**options) as service:
        service.reaches("active")
    stage.send(stream[200:])
    with stage.service(**options) as service:
        service.until(lambda: service.report()["version"] == 300)
    assert service.report()["labelled"] == 100
    with pytest.raises(UserError, match=r"--model .*--scale"):
        stage.service(replace(PERCEPTRON, scale="none"), **options)

import json
from dataclasses import replace

import pytest

from stream_perc.decode.settings import EventSettings
from stream_perc.errors import UserError
from stream_perc.kafka.interface import Partition
from stream_perc.service import active_task, checkpoint_writer
from stream_perc.service.state_records import CHUNK, FORMAT, JOURNAL, MANIFEST
from stream_perc.settings import ModelSettings
from tests.service.faults import FaultyBroker, KillableBroker, crash
from tests.service.harness import PERCEPTRON, events

FAULTS = [
    (step, when, nth)
    for step, nth in [
        ("predictions", 3),
        ("rejected", 1),
        ("chunk", 1),
        ("chunk", 9),
        ("manifest", 1),
        ("manifest", 3),
        ("tombstones", 1),
        ("journal", 1),
        ("journal", 4),
        ("commit", 1),
        ("commit", 2),
        ("commit", 7),
    ]
    for when in ("before", "after")
]


@pytest.fixture
def small_chunks(monkeypatch, eager_snapshots):
    """Snapshots are frequent, and each takes several chunks and transactions."""
    monkeypatch.setattr(checkpoint_writer, "_BYTES_A_COMMIT", 30_000)
    return {"cleanup.policy": "compact", "max.message.bytes": "20000"}


def run_through_fault(stage, config, fault, **options):
    broker, stream = FaultyBroker(stage.broker, *fault), events(3000)
    stage.broker.create(stage.topics.state, 1, config)
    stage.send([b"{"])
    with stage.service(broker=broker, **options) as service:
        for sent in range(150, len(stream), 150):
            stage.send(stream[sent - 150 : sent])
            stage.drain(service)
            if broker.fired and sent >= 300:
                break
        stage.send(stream[sent : sent + 150])
        stage.drain(service)
    assert broker.fired
    return service.report()


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: "-".join(map(str, fault)))
def test_a_fault_at_any_step_changes_nothing(either_stage, small_chunks, fault):
    report = run_through_fault(either_stage, small_chunks, fault)
    either_stage.assert_undisturbed(report, rejected=1)
    assert report["service"]["inexact_recoveries"] == report["service"]["damaged_snapshots"] == 0
    assert either_stage.run()["fingerprint"] == report["fingerprint"]


@pytest.mark.parametrize("step", ["predictions", "flush", "manifest", "journal", "commit"])
def test_at_least_once_loses_no_prediction_and_learns_each_event_once(stage, small_chunks, step):
    report = run_through_fault(stage, small_chunks, (step, "after", 3), delivery="at-least-once")
    sent = stage.read(stage.topic).size - 1
    assert len({prediction["id"] for prediction in stage.predictions()}) == report["labelled"] == sent
    assert report["service"]["inexact_recoveries"] == 0


def test_a_crash_before_the_first_snapshot_is_whole_leaves_a_first_start(either_stage, small_chunks):
    stage, broker = either_stage, FaultyBroker(either_stage.broker, "commit", "after", 1)
    stage.send(events(100))
    report = stage.run(ModelSettings(), broker)
    assert broker.steps.index("commit") < broker.steps.index("manifest")
    stage.assert_undisturbed(report, ModelSettings())


def test_without_transactions_predictions_are_stored_before_their_entry(stage):
    broker = FaultyBroker(stage.broker)
    stage.send(events(500))
    stage.run(broker=broker, delivery="at-least-once")
    unflushed = False
    for step in broker.steps:
        unflushed = step == "predictions" or (unflushed and step != "flush")
        assert not (unflushed and step in ("journal", "manifest"))


@pytest.mark.parametrize("learner", ["perceptron", "auto"])
def test_a_crash_is_mended_by_a_silent_replay(either_stage, learner):
    stream, settings = events(1200), ModelSettings(learner=learner)
    crash(either_stage, stream[:500], stream[500:900], model_settings=settings)
    either_stage.send(stream[900:])
    report = either_stage.run(settings)
    either_stage.assert_undisturbed(report, settings)
    assert (report["service"]["recoveries"], report["service"]["inexact_recoveries"]) == (1, 0)


def test_the_state_topic_holds_two_snapshots_and_the_journal_since_the_older(stage, eager_snapshots):
    stream = events(1000)
    report = crash(stage, *(stream[at : at + 100] for at in range(0, 1000, 100)))
    assert report["service"]["snapshots"] > 5
    keys = stage.state()
    older, newer = sorted(key.sequence for key in keys if key.kind == MANIFEST)
    assert {key.sequence for key in keys if key.kind == CHUNK} == {older, newer}
    assert min(key.sequence for key in keys if key.kind == JOURNAL) == older + 1
    stage.broker.partition(Partition(stage.topics.state, 0)).compact()
    stage.assert_undisturbed(stage.run())


def test_a_slow_stream_is_stored_before_its_input_ages_out(stage, monkeypatch):
    monkeypatch.setattr(active_task, "SNAPSHOT_AGE_SECONDS", 0.1)
    broker = KillableBroker(stage.broker)
    stage.send(events(3), 1)
    with stage.service(broker=broker) as service:
        stage.drain(service)
        service.until(lambda: json.loads(stage.state()[newest(stage, MANIFEST)])["offsets"][0][1] == 3)
        broker.dead = True
    stage.broker.partition(Partition(stage.topic, 0)).delete_before(3)
    report = stage.run()
    assert (report["labelled"], report["service"]["inexact_recoveries"]) == (3, 0)


def newest(stage, kind):
    return max(key for key in stage.state() if key.kind == kind)


@pytest.mark.parametrize(("kind", "value"), [(CHUNK, b"\xff" * 9), (CHUNK, None), (MANIFEST, b"\xff{")])
def test_a_damaged_snapshot_falls_back_to_the_one_before(either_stage, kind, value):
    stage, stream = either_stage, events(900)
    for at in (0, 300):
        stage.send(stream[at : at + 300])
        stage.run()
    stage.overwrite(newest(stage, kind), value)
    stage.send(stream[600:])
    report = stage.run()
    stage.assert_undisturbed(report)
    assert (report["service"]["damaged_snapshots"], report["service"]["inexact_recoveries"]) == (1, 0)
    assert any("damaged" in warning for warning in report["warnings"])
    assert stage.run()["service"]["damaged_snapshots"] == 0


def test_with_every_snapshot_damaged_it_refuses_to_start(stage):
    stage.send(events(100))
    stage.run()
    for key in [key for key in stage.state() if key.kind == CHUNK]:
        stage.overwrite(key, b"x")
    with pytest.raises(UserError, match=r"every snapshot .* is damaged.*reset"):
        stage.run()


def test_a_lost_state_topic_is_not_a_first_start(stage):
    stage.send(events(100))
    stage.run()
    stage.broker.delete(stage.topics.state)
    with pytest.raises(UserError, match=r"has run before.*reset"):
        stage.run()


def test_a_damaged_journal_entry_repeats_nothing(stage):
    stream = events(300)
    crash(stage, stream[:100], stream[100:200])
    stage.overwrite(newest(stage, JOURNAL), b"?")
    stage.send(stream[200:])
    assert stage.run()["service"]["inexact_recoveries"] == 1
    assert sorted(p["id"] for p in stage.predictions()) == sorted(event["id"] for event in stream)


def amend(stage, kind, **fields):
    key = newest(stage, kind)
    stage.overwrite(key, json.dumps(json.loads(stage.state()[key]) | fields).encode())


@pytest.mark.parametrize("kind", [MANIFEST, JOURNAL])
def test_state_from_a_newer_release_is_refused(stage, kind):
    crash(stage, events(100))
    amend(stage, kind, format=FORMAT + 1, release="9.0")
    with pytest.raises(UserError, match=r"newer stream-perc \(9.0.*upgrade"):
        stage.run()


def test_a_replay_that_predicts_otherwise_is_inexact_and_stored_at_once(stage):
    before = crash(stage, events(100))
    amend(stage, JOURNAL, predictions_checksum="0")
    report = crash(stage)
    assert (report["service"]["inexact_recoveries"], report["fingerprint"]) == (1, before["fingerprint"])
    assert any("not those that were published" in warning for warning in report["warnings"])
    assert stage.run()["service"]["inexact_recoveries"] == 0


@pytest.mark.parametrize("checksum", [None, "predictions_checksum", "input_checksum"])
def test_another_releases_journal_must_match_only_the_input_and_is_stored_at_once(either_stage, checksum):
    stage, before = either_stage, crash(either_stage, events(100))
    amend(stage, JOURNAL, release="0.0.1", **({checksum: "0"} if checksum else {}))
    report = crash(stage)
    assert report["service"]["inexact_recoveries"] == (checksum == "input_checksum")
    assert (report["service"]["snapshots"], report["fingerprint"]) == (1, before["fingerprint"])


@pytest.mark.parametrize(
    ("model", "options", "named"),
    [
        ({"events": EventSettings(label="x00")}, {}, "--label label, not --label x00"),
        ({"scale": "none"}, {}, "--scale standard, not --scale none"),
        ({}, {"topic": "other"}, "--topic events, not other"),
        ({}, {"parallel": True}, "without --parallel"),
    ],
)
def test_settings_that_change_the_models_meaning_are_refused(stage, model, options, named):
    stage.send(events(100))
    stage.broker.create("other")
    stage.run()
    before = stage.state()
    with pytest.raises(UserError, match=f"{named}.*reset --name events-perc"):
        stage.run(replace(PERCEPTRON, **model), **options)
    assert stage.state() == before


def test_the_journal_is_replayed_under_the_settings_it_was_written_with(stage):
    stream, frozen = events(600), replace(PERCEPTRON, freeze=True)
    crash(stage, stream[:200])
    crash(stage, stream[200:400], model_settings=frozen)
    report = crash(stage, stream[400:])
    assert (report["version"], report["events"], report["service"]["inexact_recoveries"]) == (400, 600, 0)


def test_a_state_topic_that_would_age_out_is_refused(stage):
    stage.send([])
    stage.broker.create(stage.topics.state)
    with pytest.raises(UserError, match="set it to compact"):
        stage.run()


def test_a_standby_follows_answers_and_takes_over(either_stage):
    stage, stream = either_stage, events(900)
    stage.send(stream[:300])
    with stage.service() as first:
        first.reaches("active")
        with stage.service() as second:
            second.reaches("standby")
            stage.send(stream[300:600])
            stage.drain(first)
            second.until(lambda: second.report()["fingerprint"] == first.report()["fingerprint"])
            assert second.ready() and second.predict([{"x00": 1}]) == first.predict([{"x00": 1}])
            assert (first.status()["recoveries"], second.status()["commits"]) == (0, 0)
            first.stop()
            stage.send(stream[600:])
            second.reaches("active")
            stage.drain(second)
    stage.assert_undisturbed(second.report())


def test_what_a_stale_process_wrote_without_transactions_is_void(stage):
    stream = events(300)
    crash(stage, stream[:100], delivery="at-least-once")
    stale = newest(stage, JOURNAL)
    crash(stage, stream[100:200], delivery="at-least-once")
    for ahead in (1, 50):
        stage.overwrite(stale._replace(sequence=stale.sequence + ahead), stage.state()[stale])
    stage.send(stream[200:])
    stage.assert_undisturbed(stage.run(delivery="at-least-once"))

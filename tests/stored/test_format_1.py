"""What release 0.2.0 stored opens whole, and goes on within a point of the error that it had."""

import json
import pickle
from contextlib import closing

import pytest

from stream_perc.kafka.interface import Offset
from stream_perc.persistence import snapshot
from stream_perc.pipeline import Pipeline
from stream_perc.service.context import Context
from stream_perc.service.restorer import Restorer
from stream_perc.service.state_records import MANIFEST
from stream_perc.settings import ModelSettings
from tests.stored.examples import assert_reports, recorded, stopped_service, stored
from tests.streams import as_records


def assert_counts(report, expected):
    """What does not depend on how `auto` learns."""
    for key in "events", "labelled", "waiting":
        assert report[key] == expected[key], key
    held_back = expected["version"] - report["version"]  # The first two labels of a late class now are.
    assert held_back == 2 * (len(expected["per_class"]) > 30)
    for key in () if held_back else ("updates", "updates_total", "radius"):
        assert report["certificate"][key] == expected["certificate"][key], key


def assert_same_error(before, after, expected):
    assert_counts(after, expected["report_after"])
    ours = after["mistakes"] + after["unscored"] - before["mistakes"] - before["unscored"]
    theirs = expected["report_after"]["mistakes"] - expected["report"]["mistakes"]
    assert abs(ours - theirs) <= 0.01 * (after["labelled"] - before["labelled"])


def assert_goes_on(data, expected, replayed=False):
    """A model that was `replayed` from a journal has learned those events as this release does."""
    pipeline = Pipeline(snapshot.load(data), baselines="none")
    (assert_counts if replayed else assert_reports)(before := pipeline.report(), expected["report"])
    outcome = pipeline.step(pipeline.decode(as_records(expected["events"], expected["first_row"])))
    ours, theirs = (list(map(json.loads, p)) for p in (outcome.predictions.tolist(), expected["predictions"]))
    assert [p["id"] for p in ours] == [p["id"] for p in theirs]
    if not replayed:
        assert ours[0]["probabilities"] == pytest.approx(theirs[0]["probabilities"], abs=1e-6)
    assert_same_error(before, pipeline.report(), expected)


@pytest.mark.parametrize("name", ["changed-rule", "label-wait", "text", "many-classes"])
def test_a_model_file(name):
    assert_goes_on(stored(f"{name}.model"), recorded(name))


def test_a_pickled_classifier():
    classifier, expected = pickle.loads(stored("classifier.pickle")), recorded("classifier")
    assert_reports(before := classifier.report(), expected["report"])
    first = expected["examples"][0][0]
    assert [classifier.predict_one(first), classifier.predict_proba_one(first)[True]] == expected[
        "predictions"
    ][0]
    for x, y in expected["examples"]:
        classifier.learn_one(x, y)
    assert_same_error(before, classifier.report(), expected)


@pytest.mark.parametrize("name", ["single", "parallel"])
@pytest.mark.parametrize("source", ["snapshot", "journal"])
def test_a_state_topic(name, source):
    stage = stopped_service(name)
    for task, expected in recorded(name).items():
        context = Context(stage.broker, stage.settings, None)
        if source == "journal":
            last = max(key for key in stage.state() if (key.task_id, key.kind) == (task, MANIFEST))
            home = context.partition_for(stage.topics.state, task)
            stage.send([None], topic=home.topic, to=home.number, keys=[last.encode()])
        with closing(Restorer(context, task)) as restorer:
            restorer.catch_up(Offset.LAST_STABLE, lambda: None)
        assert restorer.inexact is None and not restorer.damaged
        assert_goes_on(restorer.replica.pipeline.snapshot(), expected, replayed=source == "journal")


@pytest.mark.parametrize("name", ["single", "parallel"])
def test_a_stopped_service_goes_on_with_each_event_predicted_once(name):
    stage, tasks = stopped_service(name), recorded(name).values()
    events = [event for task in tasks for event in task["events"]]
    total = len(events) + sum(task["report"]["events"] for task in tasks)
    stage.send(events)
    with stage.service(ModelSettings(), parallel=name == "parallel") as service:
        service.until(lambda: service.report()["events"] == total)
        stage.drain(service)
    status = service.status()
    assert (status["recoveries"], status["inexact_recoveries"]) == (len(tasks), 0)
    assert not any(status["input_faults"].values())
    assert sorted(p["id"] for p in stage.predictions()) == sorted(event["id"] for event in events)

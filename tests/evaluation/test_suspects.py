import io
import random

import numpy as np
import pytest

from stream_perc.cli.report import show
from stream_perc.core.arrays import Rows
from stream_perc.core.packing import digest, pieces
from stream_perc.evaluation.group_report import group_report
from stream_perc.evaluation.suspects import suspects
from stream_perc.evaluation.suspects.recent_origins import ID_BYTES
from stream_perc.model.model import Model
from stream_perc.persistence import snapshot
from stream_perc.pipeline import Pipeline
from stream_perc.settings import ModelSettings
from tests.evaluation.streams import with_late_labels
from tests.streams import as_events, as_records, cuts, pipeline_for, planted, predictions


def learn(pipeline, events, first=1):
    pipeline.step(pipeline.decode(as_records(events, first)), publish=False)
    return pipeline


def suspects_in(events, learner="perceptron", **settings):
    return learn(pipeline_for(learner=learner, **settings), events).report()["suspects"]


def flipped(seed, count, classes=2):
    """Events of which 1% have a wrong label, and the true labels of those by id."""
    events, truth = as_events(*planted(seed, count, classes=classes, margin=0.2)), {}
    rng = random.Random(seed)
    for event in rng.sample(events, count // 100):
        truth[event["id"]] = event["label"]
        event["label"] = rng.choice([f"c{c}" for c in range(classes) if f"c{c}" != event["label"]])
    return events, truth


def by_chance(seed, count, slope, offset=0.0):
    """Labels that are all right, and that the features only make more or less likely."""
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(count, 3))
    return as_events(points, (slope * points[:, 0] + offset + rng.logistic(size=count) > 0).astype(int))


def delayed(events):
    return with_late_labels(events, 200)


def texts(seed, count):
    rng = random.Random(seed)
    words = [[f"{topic}{chr(97 + k // 26)}{chr(97 + k % 26)}" for k in range(300)] for topic in "pq"]
    return [
        {"id": f"t{i}", "text": " ".join(rng.sample(words[i % 2], 30)), "label": f"c{i % 2}"}
        for i in rng.sample(range(count), count)
    ]


@pytest.mark.parametrize(
    ("learner", "classes", "arrive"),
    [("auto", 2, list), ("auto", 4, delayed), ("perceptron", 2, list), ("logistic", 2, delayed)],
)
def test_flipped_labels_are_found_with_their_true_classes(learner, classes, arrive):
    events, truth = flipped(1, 10_000, classes)
    found = suspects_in(arrive(events), learner)
    labels = {event["id"]: event["label"] for event in events}
    assert len(found) == 20
    assert sum(truth.get(one["id"]) == one["likely_label"] for one in found) >= 18
    assert all(one["label"] == labels[one["id"]] for one in found)


def test_the_probability_in_a_reason_is_true_of_the_published_prediction():
    pipeline = pipeline_for(learner="perceptron")
    published = {one["id"]: one["probabilities"] for one in predictions(pipeline, flipped(2, 6000)[0])}
    found = pipeline.report()["suspects"]
    assert found
    for one in found:
        stated = float(one["why"].split("over ")[1].split("%")[0]) / 100
        assert stated <= published[one["id"]][one["likely_label"]] < stated + 0.0011


@pytest.mark.parametrize("learner", ["auto", "perceptron"])
@pytest.mark.parametrize(("slope", "offset"), [(2, 0), (10, 0), (2, -8), (1.5, -5)])
def test_mistakes_that_chance_explains_are_not_suspects(learner, slope, offset):
    assert suspects_in(by_chance(3, 12_000, slope, offset), learner) == []


@pytest.mark.parametrize(("limit", "ordinary"), [(2.2, 0.004), (1.8, 0.05)])
def test_a_class_that_is_rare_or_mostly_looks_ordinary_is_not_suspect(limit, ordinary):
    rng = np.random.default_rng(4)
    points = rng.normal(size=(20_000, 3))
    labels = (points[:, 0] > limit) | (rng.random(len(points)) < ordinary)
    assert suspects_in(as_events(points, labels.astype(int)), "auto") == []


def test_the_run_of_mistakes_after_a_drift_is_the_models_fault():
    points, labels = planted(5, 8000, margin=0.2)
    labels[6000:] = 1 - labels[6000:]
    assert suspects_in(as_events(points, labels)) == []


@pytest.mark.parametrize("rare_at", [1000, 11_000])
def test_equal_records_with_opposite_labels_are_found_far_apart_in_a_rare_class(rare_at):
    events = by_chance(6, 12_000, 2, -8)
    events[rare_at] = events[12_000 - rare_at] | {"id": "odd", "label": "c1"}
    why = f"Record 'e{12_000 - rare_at}' has the same features, and the label 'c0'."
    assert suspects_in(events) == [{"id": "odd", "label": "c1", "likely_label": "c0", "why": why}]


@pytest.mark.parametrize("share", [0.005, 0.3])
def test_equal_records_may_differ_where_few_are_distinct_and_labels_are_chancy(share):
    rng = random.Random(7)
    events = [{"site": f"s{rng.randrange(40)}", "label": rng.random() < share} for _ in range(5000)]
    assert suspects_in(events) == []


def test_two_wordings_with_different_labels_are_found_unless_another_field_differs():
    events = texts(8, 1500)
    first, second = events[100], events[101]
    other = {"c0": "c1", "c1": "c0"}
    events.append({"id": "again", "text": first["text"] + " please", "label": other[first["label"]]})
    events.append(second | {"id": "urgent", "urgent": "yes", "label": other[second["label"]]})
    why = f"Record {first['id']!r} has nearly the same words, and the label {first['label']!r}."
    assert [(one["id"], one["why"]) for one in suspects_in(events)] == [("again", why)]


def test_a_record_from_kafka_has_its_place():
    pipeline, events = pipeline_for(learner="perceptron"), by_chance(9, 50, 2)
    events += [{"x00": 1, "label": "c0"}, {"x00": 1, "label": "c1"}]
    records = as_records(events, 0)
    pipeline.step(pipeline.decode(records._replace(partition=np.full(records.size, 3, np.int32))))
    (one,) = pipeline.report()["suspects"]
    assert one["id"] == f"3:{one['offset']}"
    assert (one["partition"], events[one["offset"]]["label"]) == (3, one["label"])
    assert f"'3:{101 - one['offset']}'" in one["why"]


@pytest.mark.parametrize("padding", [0, 900])
def test_batch_cuts_and_restarts_change_nothing(monkeypatch, padding):
    """The window wraps round, some labels go unexamined, and long ids are forgotten early."""
    monkeypatch.setattr(suspects, "PERIOD", 9000)
    monkeypatch.setattr(suspects, "EXAMINED", 8000)
    events, rng = flipped(10, 19_000)[0] + texts(10, 1000), random.Random(10)
    for i in rng.sample(range(3000, len(events)), 40):
        events[i] = events[i - rng.randrange(1, 3000)] | {"label": rng.choice(["c0", "c1"])}
    events = [event | {"id": f"{i}{'-' * padding}"} for i, event in enumerate(events)]
    whole, model = (Model(ModelSettings(learner="perceptron")) for _ in range(2))
    learn(Pipeline(whole, baselines="none"), events)
    for cut in cuts(10, len(events), 12):
        model = snapshot.load(learn(Pipeline(model, baselines="none"), events[cut], cut.start + 1).snapshot())
    states = [each.state()["report"]["suspects"] for each in (whole, model)]
    assert digest(states[0]) == digest(states[1])
    assert sum(map(len, pieces(states[0]))) < 2 * ID_BYTES
    found = model.report()["suspects"]
    assert found == whole.report()["suspects"]
    assert {one["why"].split()[0] for one in found} == {"Record", "The"}
    model.reset_metrics()
    assert model.report()["suspects"] == []


def test_old_suspects_give_way():
    def stream(seed, count, noise):
        points = np.random.default_rng(seed).normal(size=(count, 1))
        labels = (points[:, 0] > 0) ^ (np.random.default_rng(seed).random(count) < noise)
        return Rows.dense(points + np.sign(points)), labels.astype(np.int32)

    pipeline = learn(pipeline_for(learner="perceptron"), [{"x": -1, "label": 0}, {"x": 1.5, "label": 1}])
    pipeline.learn(*stream(1, 20_000, 0.01))
    assert len(pipeline.report()["suspects"]) == 20
    pipeline.learn(*stream(2, 900_000, 0.01))
    assert [one["id"] > 20_000 for one in pipeline.report()["suspects"]] == [True] * 20
    pipeline.learn(*stream(3, 1_200_000, 0))
    assert pipeline.report()["suspects"] == []


def test_later_passes_add_nothing():
    events, pipeline = flipped(11, 5000)[0], pipeline_for(learner="perceptron")
    for _ in range(3):
        pipeline.begin_pass()
        learn(pipeline, events).end_pass()
    assert pipeline.report()["suspects"] == suspects_in(events) != []


def test_a_group_takes_suspects_from_each_partition_in_turn_and_the_terminal_shows_them():
    streams = [[event | {"id": f"{k}-{event['id']}"} for event in flipped(k, 6000)[0]] for k in range(3)]
    reports = {k: learn(pipeline_for(learner="perceptron"), one).report() for k, one in enumerate(streams)}
    reports[2]["suspects"] = []
    report = group_report(reports, [])
    assert [report["suspects"][k::2] for k in range(2)] == [reports[k]["suspects"][:10] for k in range(2)]
    show(report, page := io.StringIO())
    one = report["suspects"][0]
    assert f"{one['id']}: labelled {one['label']}, but may be {one['likely_label']}." in page.getvalue()

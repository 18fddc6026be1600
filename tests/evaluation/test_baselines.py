import os
from collections import Counter

import numpy as np
import pytest
from river import datasets, linear_model, preprocessing, tree

from stream_perc.core.arrays import Rows
from stream_perc.evaluation.baselines import budget, river_models, sampled
from stream_perc.evaluation.baselines.messages import RIVER_MODELS, RiverJob
from stream_perc.evaluation.baselines.process import river_process
from stream_perc.model.model import Model
from stream_perc.pipeline import Pipeline
from stream_perc.settings import ModelSettings
from tests.streams import as_events, cuts, planted, predictions


def report(events, mode="auto", learner="perceptron", slices=(slice(0, None),)):
    pipeline = Pipeline(Model(ModelSettings(learner=learner)), baselines=mode, finite=True)
    predictions(pipeline, events, slices)
    return pipeline.report(ended=True)


def stream(count, **options):
    return as_events(*planted(0, count, **{"noise": 0.05, **options}))


def test_river_makes_the_mistakes_that_it_makes_in_a_loop_of_its_own():
    data = list(datasets.Phishing())
    data = [(x, y != data[0][1]) for x, y in data]
    linear = linear_model.Perceptron(), linear_model.LogisticRegression(), linear_model.PAClassifier()
    learners = [*(preprocessing.StandardScaler() | each for each in linear), tree.HoeffdingTreeClassifier()]
    lines = report([{**x, "label": y} for x, y in data], slices=cuts(0, len(data)))["baselines"]
    for name, learner in zip(RIVER_MODELS, learners, strict=True):
        mistakes, seen = 0, set()
        for x, y in data:
            mistakes += y not in seen or learner.predict_one(x) != y
            learner.learn_one(x, y)
            seen.add(y)
        assert (lines[name]["events"], lines[name]["mistakes"]) == (len(data) - 1, mistakes - 1)


@pytest.mark.parametrize("classes", [2, 4])
def test_river_learns_from_levels_and_words(classes):
    labels = np.random.default_rng(0).integers(classes, size=1500).tolist()
    events = [{"label": c, "kind": f"k{c}", "note": f"it is {'abcd'[c] * 3} today", "x": 1.0} for c in labels]
    lines = report(events)["baselines"]
    assert all(lines[name]["recent_error"] < 0.02 for name in RIVER_MODELS)


def test_levels_that_come_late_and_wild_values_stop_nothing():
    events = stream(600)
    events[300:] = [{**event, "late": f"l{i % 3}"} for i, event in enumerate(events[300:])]
    events[50]["x00"], events[60]["x01"] = 1e300, -1e-300
    done = report([{"label": "c0", "unused": None, "id": None}, *events])
    assert {done["baselines"][name]["events"] for name in RIVER_MODELS} == {done["labelled"] - 1}
    assert done["baselines"]["river.LogisticRegression"]["error_rate"] < 0.45


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("learner", ["perceptron", "auto"])
def test_a_matched_copy_that_sees_everything_errs_as_the_model_does(learner, classes):
    done = report(stream(700, classes=classes), learner=learner, slices=cuts(1, 700))
    assert {line["twin_error_rate"] for line in done["baselines"].values()} == {done["error_rate"]}


def test_in_a_file_river_and_the_matched_copy_stop_together_and_the_naive_ones_go_on(monkeypatch):
    monkeypatch.setattr(budget, "FILE_LABELS", 300)
    events = stream(900, classes=3)
    lines = report(events, slices=cuts(0, 900))["baselines"]
    assert lines["river.Perceptron"] == report(events[:300])["baselines"]["river.Perceptron"]
    assert report(events, "all")["baselines"]["river.Perceptron"]["events"] == 899

    labels, counts, leader, missed = [event["label"] for event in events], Counter(), None, 0
    for label in labels:
        missed += label != leader
        counts[label] += 1
        leader = label if counts[label] > counts[leader] else leader
    assert lines["majority"]["mistakes"] == missed - 1
    assert lines["repeat-last"]["mistakes"] == sum(map(str.__ne__, labels, labels[1:]))


def test_rivers_process_has_idle_priority_only_beside_a_service():
    river_process().stop()
    assert report(stream(300, classes=3))["baselines"]["river.Perceptron"]["events"] == 299
    process = river_process()._process
    Pipeline(Model(ModelSettings(learner="perceptron")), baselines="all")
    assert os.sched_getscheduler(process.pid) == os.sched_getscheduler(0)
    Pipeline(Model(ModelSettings(learner="perceptron")))
    assert os.sched_getscheduler(process.pid) == os.SCHED_IDLE


def test_they_change_nothing_in_the_model():
    with_them, without = report(stream(300)), report(stream(300), "none")
    assert without["baselines"] == {}
    assert with_them["fingerprint"] == without["fingerprint"]


def test_a_file_sorted_by_class_is_warned_of_and_a_rare_class_is_not():
    events = stream(400)
    assert "sorted by class" in report(sorted(events, key=lambda e: e["label"]), "none")["warnings"][0]
    rare = [{**event, "label": i % 100 == 50} for i, event in enumerate(events)]
    assert report(events, "none")["warnings"] == report(rare, "none")["warnings"] == []


@pytest.mark.parametrize("fault", ["killed", "raises", "matched copy"])
def test_a_fault_stops_the_comparison_and_not_the_stream(fault, monkeypatch):
    pipeline = Pipeline(Model(ModelSettings(learner="perceptron")), baselines="all", finite=True)
    if fault == "killed":
        river_process().stop()
    elif fault == "raises":
        monkeypatch.setattr(sampled, "RiverJob", lambda *parts: RiverJob(*parts)._replace(asked=[]))
    else:
        monkeypatch.setattr(sampled.MatchedCopy, "run", lambda *_: 1 / 0)
    assert len(predictions(pipeline, stream(900), cuts(0, 900))) == 900
    done = pipeline.report()
    assert "baselines have stopped" in done["warnings"][0]
    assert done["baselines"]["majority"]["events"] == 899
    monkeypatch.undo()
    assert report(stream(10))["baselines"]["river.Perceptron"]["events"] == 9


def test_the_linear_learners_hold_a_bounded_number_of_weights(monkeypatch):
    monkeypatch.setattr(river_models, "MAX_WEIGHTS", 100)
    learners, count = river_models.RiverModels(), 500
    rows = Rows(np.arange(count + 1), np.arange(count, dtype=np.int32), np.ones(count))
    learners.run(RiverJob(0, rows, np.zeros(count, np.bool_), [0, 1] * (count // 2), [True] * count, {}))
    assert [len(learner.weights) for learner in learners._linear] == [50] * 3

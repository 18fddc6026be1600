"""Learners of a parallel group: their mixing, and their one report."""

import json

import numpy as np
import pytest

from stream_perc.evaluation.group_report import group_report
from stream_perc.persistence import model_updates, snapshot
from tests.streams import as_events, pipeline_for, planted, predictions


def shares_of(group):
    return {number: pipeline.model_update() for number, pipeline in enumerate(group)}


def mix_all(group):
    shares = shares_of(group)
    for number, pipeline in enumerate(group):
        pipeline.average({other: share for other, share in shares.items() if other != number})


def report_of(group):
    return group_report(
        {n: pipeline.report() for n, pipeline in enumerate(group)},
        map(model_updates.load, shares_of(group).values()),
    )


def flat(rule):
    return {"bias": rule["bias"]["c1"], **rule["weights"]["c1"]}


def error(pipeline, events):
    published = map(json.loads, pipeline.predict(events))
    return np.mean([p["prediction"] != event["label"] for p, event in zip(published, events, strict=True)])


def test_the_mix_is_the_mean_by_name_in_raw_units():
    points, labels = planted(0, 1200, noise=0.05)
    events = as_events(points * 1000 + 5000, labels)
    first_of_c1 = next(event for event in events if event["label"] == "c1")
    group = [pipeline_for(learner="perceptron", positive="c1") for _ in range(2)]
    predictions(group[0], events[:400])
    predictions(group[1], [{"colour": "red", **event} for event in [first_of_c1, *events[401:]]])
    one, two = (flat(pipeline.export()) for pipeline in group)
    mix_all(group)
    mean = {name: (one.get(name, 0) + 2 * two[name]) / 3 for name in two}
    assert [flat(pipeline.export()) for pipeline in group] == [pytest.approx(mean)] * 2


@pytest.mark.parametrize("learner", ["auto", "logistic", "averaged"])
def test_every_member_comes_to_predict_classes_that_it_never_saw(learner):
    events = as_events(*planted(1, 9000, classes=4, margin=0.3))
    group = [pipeline_for(learner=learner) for _ in range(2)]
    for start in range(0, 8000, 200):
        for pipeline, own in zip(group, (("c0", "c1"), ("c2", "c3")), strict=True):
            predictions(pipeline, [event for event in events[start : start + 200] if event["label"] in own])
        mix_all(group)
    assert max(error(pipeline, events[8000:]) for pipeline in group) < 0.2  # alone, each gets half wrong


def test_an_idle_partition_does_not_drag_the_rest_back():
    events, group = as_events(*planted(2, 1500)), [pipeline_for(learner="logistic") for _ in range(2)]
    predictions(group[0], events[:500])
    predictions(group[1], events[500:550])
    mix_all(group)
    predictions(group[0], events[550:])
    before = group[0].export()
    mix_all(group)
    assert group[0].export() == before
    assert error(group[1], events) == error(group[0], events)


def test_the_certified_perceptron_is_never_mixed_and_a_mix_survives_a_restart():
    events = as_events(*planted(3, 3000, margin=0.2))
    group, alone = [pipeline_for(learner="perceptron") for _ in range(2)], pipeline_for(learner="perceptron")
    for start in range(0, 3000, 600):
        for pipeline, offset in ((group[0], 0), (group[1], 300), (alone, 0)):
            predictions(pipeline, events[start + offset : start + offset + 300])
        mix_all(group)
    assert group[0].report()["certificate"] == alone.report()["certificate"]
    assert group[0].export() != alone.export()
    assert snapshot.load(group[0].snapshot()).export() == group[0].export()


@pytest.mark.parametrize("contradict", [False, True])
def test_separable_partitions_that_contradict_each_other_get_a_witness(contradict):
    points, labels = planted(4, 1200, margin=0.3)
    labels[600:] ^= contradict
    events, group = as_events(points, labels), [pipeline_for(learner="perceptron") for _ in range(2)]
    predictions(group[0], events[:600])
    predictions(group[1], events[:599:-1])
    report = report_of(group)
    certificate = report["certificate"]
    assert (report["events"], report["mistakes"]) == (1200, sum(p.report()["mistakes"] for p in group))
    assert [part["verdict"] for part in report["partitions"].values()] == ["separable"] * 2
    assert certificate["verdict"] == ("noisy" if contradict else "separable")
    assert 0 < certificate["updates"] <= certificate["bound"]
    rows, weights = ([record[key] for record in certificate["witness"]] for key in ("id", "weight"))
    rows = [int(name[1:]) for name in rows]
    z = np.column_stack([points, np.ones(1200)])[rows] * (2 * labels[rows, None] - 1)
    assert sum(weights) == pytest.approx(int(contradict))
    assert np.array(weights) @ z == pytest.approx(0, abs=1e-9)

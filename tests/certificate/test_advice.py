"""What a verdict says is true of the stream and of the settings."""

from dataclasses import replace
from itertools import groupby, islice

import numpy as np
import pytest

from stream_perc.demo.scenarios import SCENARIOS
from stream_perc.evaluation.group_report import group_report
from stream_perc.model.model import Model
from stream_perc.persistence import snapshot
from stream_perc.pipeline import Pipeline
from tests.certificate.trials import WINDOW, Run
from tests.streams import as_events, planted


def scenario(name, count, seed=0):
    return list(islice(SCENARIOS[name].events(seed), count))


def passengers(count):
    """The labels are chance, and each record has words of its own, as a name gives it."""
    rng = np.random.default_rng(0)
    return [
        {"label": int(rng.integers(2)), "age": rng.uniform(1, 80), "name": {f"w{i}": 1, f"s{i // 2}": 1}}
        for i in range(count)
    ]


@pytest.mark.parametrize("ended", [False, True])
def test_so_many_features_fit_any_labels(ended):
    report = Run(passengers(300)).report(ended)
    assert report["verdict"] == "separable"
    assert "(451, for 300 distinct examples) can fit almost any labels" in report["explanation"]
    assert "updates" not in report["advice"]


def test_labels_learned_by_heart_are_not_called_good():
    report = Run().passes(passengers(300), 200).report(ended=True)
    assert report["verdict"] == "converged"
    assert "any labels" in report["explanation"]


def test_the_many_features_of_one_record_fit_only_that_one():
    events = scenario("separable", 300)
    events[100]["words"] = {f"w{i}": 1 for i in range(400)}
    report = Run(events).report()
    assert report["verdict"] == "separable"
    assert "any labels" not in report["explanation"]


@pytest.mark.parametrize(("learner", "told"), [("auto", False), ("kernel", False), ("perceptron", True)])
def test_only_a_linear_learner_is_told_to_give_way(learner, told):
    report = Run(scenario("xor", 1000), learner=learner).report()
    assert report["verdict"] == "nonlinear"
    assert ("--learner auto" in report["advice"]) == told
    assert "side test" in report["explanation"]
    assert "%" not in report["explanation"]


def test_a_file_is_not_told_to_wait_or_to_roll_back():
    for name, count, word in (
        ("separable", 1000, "run"),
        ("separable", 6000, "Alert"),
        ("drift", 5000, "roll"),
    ):
        run = Run(scenario(name, count), learner="auto")
        assert word in run.report()["advice"]
        assert word not in run.report(ended=True)["advice"]


def test_a_frozen_model_is_not_said_to_adapt():
    saved = snapshot.dump(Run(scenario("drift", 5000), learner="auto").model)
    frozen = snapshot.load(saved, replace(snapshot.stored_settings(saved), freeze=True))
    report = Run(model=frozen).report()
    assert report["verdict"] == "drifting"
    assert report["advice"].startswith("Under --freeze")


def test_a_witness_without_a_bias_rules_out_no_more_than_that():
    points = np.random.default_rng(0).uniform(1, 2, (500, 1))
    report = Run(as_events(points, points[:, 0] > 1.5), bias=False, scale="none").report()
    assert report["explanation"].startswith("No linear classifier without a bias")
    assert "same features" not in report["advice"]


def test_a_large_witness_shows_overlap_and_a_small_one_points_at_labels():
    overlap = Run(as_events(*planted(0, 1500, 20, noise=0.1))).report()
    assert len(overlap["witness"]) == 22
    assert "may all be right" in overlap["advice"]
    assert "suspects" in overlap["advice"]

    events = [event | {"id": i} for i, event in enumerate(passengers(400))]
    twins = Run([*events, events[7] | {"id": "copy", "label": 1 - events[7]["label"]}]).report()
    assert [record["id"] for record in twins["witness"]] == [7, "copy"]
    assert "check those labels" in twins["advice"]


def test_a_witness_shows_its_true_age_and_gives_way_to_converged():
    tight = SCENARIOS["tight"]
    changes, run = tight.changes(), Run(model=Model(tight.settings))
    events = tight.events(0, changes)
    for changes.drifts, changes.noise, count in (0, 0, 3000), (1, 0, 3000), (1, 0.1, 9000):
        run.feed(islice(events, count))
    assert run.report()["witness"]
    changes.noise = 0
    reports = list(run.reports(islice(events, 8 * WINDOW), 1000))
    assert [verdict for verdict, _ in groupby(r["verdict"] for r in reports)] == ["noisy", "converged"]
    for turn, report in enumerate(reports, 1):
        # A clean record of the first 400 may be the one that contradicts a flipped one.
        assert report["witness_age"] >= turn * 1000 - 400
        assert bool(report["witness"]) != bool(report["last_witness"])
    assert (report["witness"], report["kind"]) == ([], "hinge")
    assert report["updates"] <= report["bound"]


def group_certificate(*runs):
    reports = {number: Pipeline(run.model, baselines="none").report() for number, run in enumerate(runs)}
    return group_report(reports, [run.model.model_update() for run in runs])["certificate"]


def test_a_group_keeps_an_aged_witness_apart():
    events = scenario("separable", 3000)
    events[301] = events[300] | {"label": "blue" if events[300]["label"] == "orange" else "orange"}
    clean, healed = Run(scenario("separable", 3000, 1), window=300), Run(events, window=300)
    certificate, own = group_certificate(clean, healed), healed.report()
    assert certificate["verdict"] in ("separable", "converged")
    assert (certificate["witness"], certificate["kind"]) == ([], "hinge")
    assert (certificate["last_witness"], certificate["witness_age"]) == (
        own["last_witness"],
        own["witness_age"],
    )
    assert own["last_witness"]


def test_a_group_is_not_separable_above_a_witness_from_a_warm_up():
    certificate = group_certificate(Run(scenario("separable", 1000)), Run(scenario("noisy", 200)))
    assert certificate["verdict"] == "noisy"
    assert certificate["witness"]

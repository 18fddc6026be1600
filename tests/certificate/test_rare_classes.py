"""Verdicts where one class is rare, or the labels are late."""

import numpy as np
import pytest

from stream_perc.certificate.label_windows import LONGEST, MAX_LEAD, LabelWindows
from stream_perc.core.packing import pack
from stream_perc.persistence import snapshot
from tests.certificate import trials
from tests.certificate.trials import Run, delayed, rare_class, verdicts_in_turn
from tests.streams import as_events, cuts, planted


@pytest.mark.parametrize(
    ("period", "length"),
    [
        ([0, 1], 2000),
        (range(150), 2000),
        ([1] + [0] * 99, 10_000),
        ([1, 2] + [0] * 198, 10_000),
        ([0], LONGEST * 2000),
    ],
)
def test_a_window_holds_a_hundred_of_the_rarer_class(period, length):
    windows = LabelWindows(2000)
    windows.observe(np.resize(period, 60_000).astype(np.int32))
    assert (windows.length(1), windows.length(5)) == (length, 5 * length)


def test_the_rarer_class_is_that_of_late():
    rarer = LabelWindows(2000).observe(np.repeat(np.int32([0, 1, 0]), [50_000, 1000, 3]))
    assert np.flatnonzero(rarer).tolist() == [*range(50_000, 50_001 + MAX_LEAD), 51_000, 51_001, 51_002]


@pytest.mark.parametrize("seed", range(2))
def test_two_equal_records_of_opposite_labels_are_not_forgotten(seed):
    points, labels = rare_class("separable", seed, 40_000, share=0.002)
    first = np.flatnonzero(labels)[2]
    points[first + 1], labels[first + 1] = points[first], 0
    run, events = Run(), as_events(points, labels)
    reports = [*run.feed(events[: first + 2]).reports(events[first + 2 :]), run.report(ended=True)]
    assert {report["verdict"] for report in reports} == {"warming_up", "noisy"}
    assert all(f"e{first + 1}" in [record["id"] for record in report["witness"]] for report in reports)


def test_a_rare_third_class_keeps_its_witness_and_a_stray_label_does_not():
    def last_verdict(every):
        points, labels = planted(0, 24_000, 3, margin=0.3)
        points = np.column_stack([points, np.zeros(len(points))])
        points[400::every, -1], labels[400::every] = 1, 2
        points[401] = points[400]
        labels[401] = 0
        return Run(as_events(points, labels)).report()["verdict"]

    assert last_verdict(500) == "noisy"
    assert last_verdict(10**6) in ("separable", "converged")


def test_the_warm_up_waits_for_the_rarer_class():
    points, labels = rare_class("separable", 0, 5000)
    events, thirtieth = as_events(points, labels), np.flatnonzero(labels)[29]
    run = Run(events[:thirtieth])
    assert run.report()["verdict"] == "warming_up"
    assert f"Only 29 of {thirtieth:,} labels" in run.report()["explanation"]
    assert "too few to rely on" in run.report(ended=True)["explanation"]
    assert run.feed([events[thirtieth]]).report()["verdict"] == "separable"


def test_converged_waits_for_the_rarer_class_and_outlasts_an_update_but_not_many():
    def stream(axes):
        return [
            {"label": i % 100 == 0, "axis": {"rare" if i % 100 == 0 else next(axes): 1}} for i in range(6000)
        ]

    run, steady = Run(scale="none", bias=False), stream(iter(["common"] * 6000))
    assert [run.feed(steady).report()["verdict"] for _ in range(2)] == ["separable", "converged"]
    report = run.feed([{"label": False, "axis": {"new": 1}}]).report()
    assert report["verdict"] == "converged"
    assert "has needed 1 in the 1 since" in report["explanation"]
    novel = stream(f"a{i}" for i in range(6000))[:100]
    assert run.feed(novel).report()["verdict"] == "separable"


@pytest.mark.parametrize(
    ("kind", "seed", "delay", "learner", "last"),
    [
        ("separable", 30, 0, "perceptron", "converged"),
        ("separable", 31, 2000, "auto", "converged"),
        ("noisy", 32, 0, "perceptron", "noisy"),
        ("noisy", 33, 2000, "auto", "noisy"),
        ("curved", 34, 0, "auto", "nonlinear"),
        ("curved", 35, 2000, "perceptron", "nonlinear"),
    ],
)
def test_a_steady_stream_changes_its_verdict_once_at_most(kind, seed, delay, learner, last):
    verdicts = trials.with_a_rare_class(kind, seed, delay, learner)
    assert len(verdicts) <= 2
    assert verdicts[-1] == last


def test_the_nonlinearity_test_says_when_it_cannot_tell():
    run, events = Run(), as_events(*rare_class("noisy", 0, 45_000))
    early, late = run.feed(events[:4000]).report(), run.feed(events[4000:]).report()
    assert early["verdict"] == late["verdict"] == "noisy"
    assert "too little evidence" in early["explanation"]
    assert "not clearly better" in late["explanation"]
    assert run.model._monitor._nonlinearity.compare(run.model._vocabulary.kinds, True, None).rarer > 250


@pytest.mark.parametrize("delay", [0, 2000])
def test_drift_in_a_rare_class_is_found_and_not_taken_for_a_curve(delay):
    points, labels = rare_class("separable", 1, 60_000)
    points[30_000:] = points[30_000:, ::-1]
    verdicts = verdicts_in_turn(delayed(as_events(points, labels), delay), learner="auto")
    assert verdicts[0] == "separable"
    assert "drifting" in verdicts[1:-1]
    assert "nonlinear" not in verdicts


def test_the_first_predictions_after_a_long_wait_for_labels_are_no_drift():
    events = as_events(*planted(0, 9000, noise=0.1))
    assert verdicts_in_turn(delayed(events, 3000), 500, learner="auto") == ["noisy"]


@pytest.mark.parametrize("kind", ["separable", "curved"])
def test_cuts_reports_and_restarts_change_nothing(kind):
    events = as_events(*rare_class(kind, 3, 20_000, 2, share=0.03))
    whole, run = Run(events, window=300), Run(window=300)
    for cut in cuts(3, len(events)):
        run.feed(events[cut]).report()
        run = Run(model=snapshot.load(snapshot.dump(run.model)))
    assert pack(run.model.state()["certificate"]) == pack(whole.model.state()["certificate"])
    assert run.report() == whole.report()

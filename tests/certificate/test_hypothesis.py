from dataclasses import replace

import pytest

from stream_perc.errors import UserError
from stream_perc.persistence import snapshot
from tests.certificate import exact
from tests.certificate.trials import Run
from tests.streams import as_events, planted

LINE = {"weights": {"up": {"x": 3, "y": 4}}, "bias": {"up": 0}}


def on_a_line(*heights):
    return [
        {"id": f"r{i}", "label": "up" if y > 0 else "down", "x": 0, "y": y} for i, y in enumerate(heights)
    ]


def test_a_true_margin_is_never_refuted():
    points, labels = planted(0, 3000, margin=0.1)
    margin, _ = exact.margin(exact.signed(points, labels))
    for report in Run(scale="none", expect_margin=margin).reports(as_events(points, labels), 300):
        assert report["expected_bound"] == pytest.approx((report["radius"] / margin) ** 2)
        assert report["expected_ratio"] == pytest.approx(report["updates"] / report["expected_bound"])
        assert not report["belief_refuted"]


def test_a_refuted_margin_stays_refuted_when_the_radius_grows():
    run = Run(as_events(*planted(0, 1000, noise=0.2)), scale="none", expect_margin=0.5)
    before = run.report()
    assert before["expected_ratio"] >= before["updates_total"] / before["expected_bound"] > 1
    run = Run([{"label": "c0", "x00": 1e6}], snapshot.load(snapshot.dump(run.model)))
    after = run.report()
    assert after["updates_total"] < after["expected_bound"]
    assert (after["expected_ratio"], after["belief_refuted"]) == (before["expected_ratio"], True)
    assert "below 0.5" in run.model._monitor.warnings()[0]


@pytest.mark.parametrize("first", [2, -2])
def test_a_reference_gives_its_own_margin(first):
    report = Run(on_a_line(first, -1, 0.5, 3), scale="none", reference=LINE).report()
    assert report["expected_margin"] == pytest.approx(0.5 * 4 / 5)
    assert report["expected_bound"] == pytest.approx(10 / 0.4**2)
    assert (report["reference_wrong"], report["belief_refuted"]) == (None, False)


def test_the_first_record_that_a_reference_gets_wrong_is_kept():
    events = on_a_line(1, -1, 2, -2, 3)
    events[2]["label"] = events[4]["label"] = "down"
    run = Run(events, scale="none", reference=LINE).feed(on_a_line(1, -1))
    assert (run.report()["reference_wrong"], run.report()["belief_refuted"]) == ({"id": "r2"}, True)
    assert '"r2"' in run.model._monitor.warnings()[0]


def test_a_class_that_the_reference_does_not_know_is_a_wrong_record():
    events = [*on_a_line(1, -1), {"id": "new", "label": "sideways", "y": -5}]
    assert Run(events, scale="none", reference=LINE).report()["reference_wrong"] == {"id": "new"}


@pytest.mark.parametrize("classes", [2, 4])
def test_an_exported_model_serves_as_a_reference(classes):
    points, labels = planted(1, 400, 4, classes, margin=0.3)
    events = as_events(points, labels)
    reference = Run(scale="none").passes(events, 500).model.export()
    report = Run(events[::-1], scale="none", reference=reference).report(ended=True)
    assert report["reference_wrong"] is None
    assert 0 < report["expected_margin"] <= report["margin"]
    assert report["expected_bound"] == pytest.approx((report["radius"] / report["expected_margin"]) ** 2)


@pytest.mark.parametrize(
    "settings",
    [
        {"reference": {"weights": [1, 2]}},
        {"reference": {"weights": {"up": {"x": 0}}}},
        {"reference": {"weights": {"up": {"x": "heavy"}}}},
        {"reference": {"weights": {"up": {"x": 1}}, "bias": {"up": 1}}, "bias": False},
    ],
)
def test_a_hypothesis_that_means_nothing_is_refused(settings):
    with pytest.raises(UserError, match="--reference"):
        Run(scale="none", **settings)


def under(run, **changes):
    return Run(model=snapshot.load(snapshot.dump(run.model), replace(run.model.settings, **changes)))


def test_a_margin_can_be_added_or_changed_as_if_it_had_been_there_all_along():
    events = as_events(*planted(0, 500, noise=0.2))
    wanted = Run(events, scale="none", expect_margin=0.01).report()
    for before in (None, 5.0):
        assert under(Run(events, scale="none", expect_margin=before), expect_margin=0.01).report() == wanted


@pytest.mark.parametrize("learner", ["perceptron", "averaged", "logistic"])
def test_a_hypothesis_that_changes_the_scale_starts_the_certificate_over_and_keeps_the_model(learner):
    events = as_events(*planted(0, 1000, margin=0.1))
    plain = Run(events[:500], learner=learner)
    believing = under(under(plain, scale="none", expect_margin=0.01)).feed(events[500:])
    assert believing.model.export() == plain.feed(events[500:]).model.export()
    alone = Run(events[500:], scale="none", expect_margin=0.01).report()
    assert believing.report()["expected_ratio"] == pytest.approx(alone["expected_ratio"])
    assert believing.report()["updates_total"] > alone["updates_total"]


def test_a_new_reference_is_not_blamed_for_the_old_one():
    upside_down = {"weights": {"up": {"y": -1}}}
    run = Run(on_a_line(1, -1), scale="none", reference=upside_down)
    assert run.report()["belief_refuted"]
    assert not under(run, reference=LINE).feed(on_a_line(2, -2)).report()["belief_refuted"]
    assert not under(run, reference=None, expect_margin=0.1).report()["belief_refuted"]

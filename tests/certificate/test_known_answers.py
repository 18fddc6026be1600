import math

import numpy as np
import pytest
from river.datasets import ImageSegments
from sklearn import datasets

from tests.certificate import exact
from tests.certificate.trials import Run, flipped_label, margin_excess
from tests.streams import as_events, planted

SIX = np.array([[0.3, 0.3], [0.4, 0.2], [0.2, 0.4], [0.8, 0.8], [0.9, 0.7], [0.7, 0.9]])
XOR = as_events(np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0]))
both_ways = pytest.mark.parametrize("ended", [False, True])


def figures(report):
    return round(report["margin"], 6), round(report["radius"], 3), report["updates"]


@both_ways
def test_six_points(ended):
    report = Run(scale="none").passes(as_events(SIX, np.repeat([0, 1], 3)), 100).report(ended)
    assert figures(report) == (0.279073, 1.517, 5)
    assert report["bound"] == pytest.approx((1.516575 / 0.279073) ** 2, rel=1e-5)
    assert report["verdict"] == ("converged" if ended else "warming_up")


@pytest.mark.parametrize("count", [1, 10, 700, 9000])
def test_unit_vectors_use_the_whole_bound(count):
    events = [{"label": i % 2, "axis": {f"e{i}": 1}} for i in range(count)]
    report = Run(events, scale="none", bias=False).report(ended=True)
    assert (report["updates"], report["radius"]) == (count, 1)
    assert report["margin"] == pytest.approx(1 / math.sqrt(count), rel=1e-12)
    assert report["ratio"] == pytest.approx(1, rel=1e-12)


@both_ways
def test_setosa(ended):
    points, labels = datasets.load_iris(return_X_y=True)
    report = Run(as_events(points, labels), scale="none", positive="c0").report(ended)
    assert figures(report)[:2] == (0.749117, 11.156)


@both_ways
def test_digit_zero(ended):
    points, labels = datasets.load_digits(return_X_y=True)
    report = Run(as_events(points, labels), scale="none", positive="c0").report(ended)
    assert figures(report) == (2.748398, 76.903, 38)


@both_ways
def test_sky(ended):
    events = [{**features, "label": label} for features, label in ImageSegments()]
    report = Run(events, scale="none", positive="sky").report(ended)
    assert figures(report) == (0.296082, 1514.401, 98)
    assert (report["kind"], report["witness"]) == ("novikoff", [])


@pytest.mark.parametrize("scale", ["standard", "none", "unit"])
def test_xor_has_a_witness_of_four_equal_weights(scale):
    report = Run(XOR, scale=scale).report(ended=True)
    assert [entry["id"] for entry in report["witness"]] == [event["id"] for event in XOR]
    assert [entry["weight"] for entry in report["witness"]] == pytest.approx([0.25] * 4)
    assert report["kind"] == "hinge"
    assert Run(scale=scale).passes(XOR, 100).report(ended=True)["verdict"] == "nonlinear"


def test_versicolor_and_virginica_have_a_witness_of_at_most_six():
    events = as_events(*datasets.load_iris(return_X_y=True))[50:]
    witness = Run(events).report(ended=True)["witness"]
    exact.check_witness(witness, events)
    assert len(witness) <= 6


def test_a_margin_of_a_hundred_millionth_of_the_radius_is_no_witness():
    report = Run(as_events(*datasets.load_breast_cancer(return_X_y=True)), scale="none").report(ended=True)
    assert (report["verdict"], report["witness"]) in [("separable", []), ("drifting", [])]
    assert 0 < report["margin"] < 1e-8 * report["radius"]


def test_three_wines():
    least, most = margin_excess(*datasets.load_wine(return_X_y=True))
    assert most > -1e-9
    assert least < 1e-6


@pytest.mark.parametrize(
    ("count", "width", "classes", "allowed"),
    [(500, 2, 2, 1e-6), (900, 100, 2, 1e-6), (150, 600, 2, 1e-5), (600, 6, 5, 1e-6), (30_000, 20, 2, 0.03)],
)
def test_planted_margins_match_the_quadratic_programme(count, width, classes, allowed):
    least, most = margin_excess(*planted(width, count, width, classes, margin=0.02))
    assert least > -1e-7
    assert most < allowed


def test_a_stream_sorted_by_class():
    points, labels = planted(3, 30_000, 5, margin=0.2)
    order = np.argsort(labels, kind="stable")
    least, most = margin_excess(points[order], labels[order])
    assert least > -1e-7
    assert most < 0.1


def test_repeats_do_not_crowd_out_other_examples():
    points, labels = planted(4, 1000, 5, margin=0.1)
    order = np.concatenate([np.arange(500), np.tile(np.arange(20), 1000), np.arange(500, 1000)])
    run = Run(as_events(points[order], labels[order]))
    assert len(run.model._monitor.working_set().labels) == 1000


@pytest.mark.parametrize("seed", range(3))
def test_one_flipped_label_is_named(seed):
    assert flipped_label(seed, 20_000) == (False, True)

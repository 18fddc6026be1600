import json

import numpy as np
import pytest
from scipy import optimize, special
from sklearn.datasets import load_digits, load_iris

from stream_perc.certificate.constraints import Constraints
from stream_perc.certificate.hull import Effort
from stream_perc.errors import UserError
from stream_perc.explain import orders, sample, separator
from stream_perc.explain.generalization import future_error
from stream_perc.explain.neural_collapse import frame
from stream_perc.learners.kernel import gram
from stream_perc.settings import LEARNERS
from tests.explain.data import SIX, XOR, explained, table
from tests.streams import as_batch, planted

IRIS, DIGITS = load_iris(return_X_y=True), load_digits(return_X_y=True)


def assert_the_theorem_holds(numbers):
    radius, margin = numbers["radius"], numbers["margin"]
    assert len(numbers["trace"]) == numbers["orders"]["given"]
    for updates, step in enumerate(numbers["trace"], 1):
        assert step["alignment"] >= updates * margin * (1 - 1e-9)
        assert step["alignment"] ** 2 * (1 - 1e-9) <= step["norm_squared"] <= updates * radius**2 * (1 + 1e-9)
    assert len(numbers["orders"]) == 4
    assert all(0 < updates <= numbers["bound"] * (1 + 1e-9) for updates in numbers["orders"].values())
    assert all(
        one["margin"] is None or one["margin"] <= margin * (1 + 1e-6) for one in numbers["learners"].values()
    )


@pytest.mark.parametrize(
    ("data", "settings", "margin", "radius"),
    [
        (SIX, {}, 0.279073, 1.516575),
        ((np.eye(16), [0, 1] * 8), {"bias": False}, 0.25, 1),
        (IRIS, {"positive": "0"}, 0.749117, 11.156),
        (DIGITS, {"positive": "0"}, 2.748398, 76.903),
    ],
    ids=["six points", "unit vectors", "iris", "digits"],
)
def test_known_answers(data, settings, margin, radius):
    numbers = explained(table(*data), **settings).numbers
    assert numbers["exact"]
    assert numbers["margin"] == pytest.approx(margin, abs=1e-6)
    assert numbers["radius"] == pytest.approx(radius, rel=2e-5)
    assert_the_theorem_holds(numbers)
    assert json.loads(json.dumps(numbers, allow_nan=False)) == numbers


def test_the_six_points():
    numbers = explained(table(*SIX)).numbers
    assert numbers["orders"]["given"] == 5
    assert numbers["trace"][-1]["norm_squared"] == pytest.approx(0.7**2 + 0.7**2 + 1)
    assert numbers["descent"][0]["angle"] > 30 > 5 > numbers["descent"][-1]["angle"]
    assert set(numbers["learners"]) == set(LEARNERS)
    assert numbers["learners"]["kernel"]["angle"] is None


@pytest.mark.parametrize("scale", ["standard", "none", "unit"])
@pytest.mark.parametrize("classes", [2, 4])
def test_the_separator_in_raw_units_gets_every_record_right(classes, scale):
    points, labels = planted(classes, 300, classes=classes, margin=0.4)
    points = points * [1, 2, 0.5, 1, 3] + 1
    numbers = explained(table(points, labels), scale=scale).numbers
    assert_the_theorem_holds(numbers)
    assert numbers["orders"]["adversarial"] > numbers["orders"]["given"] / 2
    rule, scores = numbers["separator"], np.zeros((len(points), classes))
    for name, weights in rule["weights"].items():
        scores[:, int(name)] = points @ [weights[f"x{j}"] for j in range(5)] + rule["bias"][name]
    assert (scores.argmax(axis=1) == labels).all()
    assert numbers["certificate"]["margin"] == pytest.approx(numbers["margin"], rel=1e-3)


def test_the_solver_finds_the_margin_from_a_poor_start(monkeypatch):
    events = table(*planted(0, 2000, width=12, classes=3, margin=0.2))
    expected = explained(events).numbers
    monkeypatch.setattr(separator, "_FIRST_SEARCH", Effort(0.5, 0, 1))
    solved = explained(events).numbers
    assert solved["exact"]
    assert solved["margin"] == pytest.approx(expected["margin"], rel=1e-6)

    alone = explained([events[record["id"] - 1] for record in solved["support"]]).numbers
    assert alone["records"] < 60
    assert alone["margin"] == pytest.approx(expected["margin"], rel=1e-5)


@pytest.mark.parametrize("certified", [True, False])
@pytest.mark.parametrize("data", [XOR, (IRIS[0][50:], IRIS[1][50:])], ids=["xor", "iris"])
def test_a_witness_where_nothing_separates(data, certified):
    (points, labels), explanation = map(np.array, data), explained(table(*data))
    numbers = explanation.numbers
    witness = (
        numbers["witness"]
        if certified
        else separator.separate(explanation.sample, {"witness": [], "last_witness": []}).witness
    )
    rows = [record["id"] - 1 for record in witness]
    z = np.c_[points, np.ones(len(points))][rows] * np.where(labels[rows] == labels[0], 1, -1)[:, None]
    assert np.abs([record["weight"] for record in witness] @ z).max() < 1e-8
    assert (numbers["separable"], numbers["margin"], numbers["bound"], numbers["separator"]) == (
        False,
        *[None] * 3,
    )
    assert set(numbers["orders"].values()) == {None}
    assert max(run["updates"] for run in numbers["runs"].values()) <= numbers["hinge"]["bound"] * (1 + 1e-9)
    assert numbers["cycling"]["pocket"][-1] < max(numbers["cycling"]["perceptron"][-30:])


def test_a_kernels_ratio_is_that_of_its_dual_programme():
    points, labels = planted(0, 30, width=2, noise=0.3)
    spaces = explained(table(points, labels)).numbers["kernels"]["spaces"]
    assert spaces["linear"] == {"ratio": None, "finished": True, "future_error": None}
    points, signs = points / np.sqrt(np.square(points).sum(axis=1).mean()), 2.0 * labels - 1
    for name in ("rbf", "ntk"):
        # The nearest point of the hull, by non-negative least squares. These kernels have R = 1.
        z = np.linalg.cholesky(gram(name, points, points)) * signs[:, None]
        weights = optimize.nnls(np.r_[z.T, np.ones((1, 30))], np.r_[np.zeros(30), 1], maxiter=9999)[0]
        assert spaces[name]["ratio"] == pytest.approx(weights.sum() / np.linalg.norm(weights @ z), rel=1e-3)


@pytest.mark.parametrize("noise", [0.0, 0.1])
def test_the_bound_on_future_error_is_above_the_true_error_and_falls_with_more_records(noise):
    rng, bounds = np.random.default_rng(0), []
    for count in (500, 20_000):
        labels = rng.integers(2, size=count)
        points = rng.normal(size=(count, 3)) + np.outer(4 * labels - 2, [1, 0, 0])
        batch = as_batch(points, labels ^ (rng.random(count) < noise))
        bounds.append(future_error(Constraints.of(batch.rows, batch.labels, 2), np.array([[1.0], [0], [0]])))
    true_error = noise + (1 - 2 * noise) * special.ndtr(-2)
    assert bounds[0] > bounds[1] > 2 * true_error > bounds[1] - 0.1


@pytest.mark.parametrize("width", [5, 40])
def test_an_equiangular_frame_measures_as_one_and_random_means_do_not(width):
    rng = np.random.default_rng(0)
    simplex = 3 * np.linalg.qr(rng.normal(size=(width, 5)))[0].T + rng.normal(size=width)
    labels = np.arange(50) % 5
    exact = explained(table(simplex[labels], labels), scale="standard").numbers["collapse"]
    assert exact["means"]["equiangular"]
    assert exact["means"]["deviation"] < 1e-9
    assert exact["within_over_between"] < 1e-9
    assert exact["means"]["cosines"][0][1:] == pytest.approx([-1 / 4] * 4)
    random = frame(rng.normal(size=(5, width)))
    assert not random["equiangular"]
    assert random["deviation"] > 0.1


def test_a_large_file_is_sampled_evenly_whatever_its_batches_and_keeps_its_rare_class(monkeypatch):
    monkeypatch.setattr(sample, "MAX_VALUES", 1200)
    events = table(*planted(0, 5000, noise=0.1))
    events[4000]["label"] = "rare"
    one, other = explained(events, size=333), explained(events, size=5000)
    rows = one.sample.raw.origins.offset
    assert one.numbers == other.numbers
    assert (one.numbers["sampled"], one.numbers["records"], one.numbers["labelled"]) == (True, 200, 5000)
    assert 4001 in rows
    assert (np.diff(rows) > 0).all()
    assert 2000 < rows.mean() < 3000
    assert "random sample of 200" in one.html()


def test_a_search_that_is_cut_short_is_not_shown_as_finished(monkeypatch):
    monkeypatch.setattr(orders, "WORK", 0)
    monkeypatch.setattr(separator, "_FIRST_SEARCH", Effort(0.3, 10**9, 100))
    monkeypatch.setattr(separator, "_SOLVER_WORK", 0)
    explanation = explained(table(*planted(0, 300, width=12, margin=0.01)))
    numbers, page = explanation.numbers, explanation.html()
    assert set(numbers["orders"].values()) == {None}
    assert not numbers["exact"]
    assert numbers["margin"] < numbers["margin_ceiling"]
    assert "Every order was cut short" in page
    assert "search for the widest was cut short" in page

    monkeypatch.setattr(separator, "_FIRST_SEARCH", Effort(0.5, 0, 1))
    explanation = explained(table(*planted(0, 300, width=12, margin=0.01)))
    assert explanation.numbers["separable"] is None
    assert "Undecided" in explanation.html()


@pytest.mark.parametrize(
    ("events", "words"),
    [
        ([], "no event met a label"),
        ([{"x": 1}], "--label"),
        ([{"x": 1, "label": "a"}], "every label is 'a'"),
        ([{"x": 0, "label": "a"}, {"x": 0, "label": "b"}], "needs features"),
    ],
)
def test_refusals(events, words):
    with pytest.raises(UserError, match=words):
        explained(events)


ODD = {
    "two records": [{"x": 1, "label": 0}, {"x": 2, "label": 1}],
    "the same twice": table([(1, 1)] * 3, [0, 1, 2]),
    "a zero vector": table([(0, 0), (1, 2), (-1, 0)], [0, 1, 0]),
    "extremes": table([(1e300, 1), (1e-300, 2), (3, -1e300), (4, 5), (-1e308, 0)], [0, 1, 2, 0, 1]),
    "gaps and text": [
        {"x": 1, "note": "one two three", "label": 0},
        {"y": 2, "kind": "a", "label": 1},
        {"x": 3, "y": None, "label": 2},
    ],
    "late labels": [{"id": 1, "x": 1}, {"id": 2, "x": -1}, {"id": 2, "label": 0}, {"id": 1, "label": 1}],
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("settings", [{"scale": "standard"}, {"scale": "unit", "bias": False}], ids=str)
@pytest.mark.parametrize("name", ODD)
def test_odd_files_get_finite_numbers_and_a_page(name, settings):
    explanation = explained(ODD[name], **settings)
    json.dumps(explanation.numbers, allow_nan=False)
    plots = explanation.html().split('id="plots">')[1].split("</script>")[0]
    json.dumps(json.loads(plots), allow_nan=False)
    assert explanation.numbers["separable"] is not None

"""Bad values and old age leave no mark on a learner."""

import functools

import numpy as np
import pytest

from stream_perc.core.packing import digest, pack, unpack
from tests.learners.test_contract import apply, make, unlabelled
from tests.streams import as_batch, as_events, cuts, pipeline_for, planted, predictions

LINEAR = ["logistic", "arow", "passive-aggressive"]
RULE, OTHER_RULE = np.array([1, 1, 0.5, 0]), np.array([1, -1, 0, 0.5])
MEANS = np.array([0, 10, 0, 0])


def stream(seed, count, rule=RULE):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(count, len(rule)))
    return points + MEANS, (points @ rule + rng.normal(0, 0.1, count) > 0).astype(np.int32)


def mistakes(learner, points, labels):
    return learner.run(as_batch(points, labels)).argmax(axis=1) != labels


@functools.cache
def state_at(name, age):
    learner = make(name)
    mistakes(learner, *stream(age, age))
    return pack(learner.state())


def aged(name, age):
    learner = make(name)
    learner.restore(unpack(state_at(name, age)))
    return learner


def later_errors(name, age, points, labels):
    """Of the learner and of its linear rule, on the last 10,000 events."""
    learner = aged(name, age)
    own, last = mistakes(learner, points, labels)[-10_000:], as_batch(points[-10_000:], labels[-10_000:])
    if (rule := learner.linear()) is None or name == "passive-aggressive":  # Its rule never settles.
        return np.array([own.mean()])
    return np.array([own.mean(), np.mean(apply(rule, last.rows).argmax(axis=1) != last.labels)])


@functools.cache
def undisturbed_errors(name, age):
    return later_errors(name, age, *stream(1, 40_000))


@pytest.mark.parametrize(
    ("name", "age"),
    [
        *((name, age) for name in LINEAR for age in (100, 20_000, 1_000_000)),
        ("auto", 20_000),
        ("kernel", 5000),
    ],
)
@pytest.mark.parametrize(
    ("rows", "field", "factor"),
    [
        pytest.param(slice(200), 0, 1e6, id="200 wild values"),
        pytest.param(slice(200), 1, 1e6, id="200 wild values about a mean"),
        pytest.param(slice(0, 400, 2), 0, 1e6, id="every other value wild"),
        pytest.param(slice(None), 0, 1e-3, id="a smaller unit"),
        pytest.param(slice(None), 1, 1e3, id="a larger unit"),
    ],
)
def test_a_scale_recovers(name, age, rows, field, factor):
    points, labels = stream(1, 40_000)
    points[rows, field] *= factor
    assert (later_errors(name, age, points, labels) < undisturbed_errors(name, age) + 0.005).all()


@pytest.mark.parametrize("name", [*LINEAR, "auto"])
@pytest.mark.parametrize("change", ["new rule", "small turn", "new mean"])
def test_an_old_learner_changes_as_a_young_one_does(name, change):
    rule = {"new rule": OTHER_RULE, "small turn": RULE + OTHER_RULE / 4, "new mean": RULE}[change]
    points, labels = stream(2, 60_000, rule)
    points[:, 0] += 100 * (change == "new mean")
    learners = aged(name, 200_000 if name == "auto" else 1_000_000), make(name)
    old, young = (mistakes(learner, points, labels)[20_000:].mean() for learner in learners)
    assert old < young + 0.01


@pytest.mark.parametrize("kind", ["trend", "seasons", "long tail"])
def test_a_number_that_keeps_its_ways_keeps_its_statistics(kind):
    rng, time, learner = np.random.default_rng(3), np.arange(300_000.0), make("logistic")
    values = {
        "trend": time,
        "seasons": np.sin(time / 10_000) + rng.normal(0, 0.01, len(time)),
        "long tail": np.exp(rng.normal(0, 2, len(time))),
    }[kind]
    learner.run(as_batch(values[:, None], rng.integers(2, size=len(time))))
    assert 0.2 < learner.scaler.centre_and_gain(1)[1][0] * values.std() < 5


def going_live(seed, before, count=22_000, live=20_000):
    """A rare class that depends on the first field, and 20 fields that say nothing and are 0 until `live`."""
    rng, points = np.random.default_rng(seed), np.zeros((count, 22))
    points[:, :2] = rng.normal(size=(count, 2))
    labels = (rng.random(count) < np.where(np.abs(points[:, 0]) > 2.5, 0.4, 0.002)).astype(np.int32)
    points[live:, 2:] = rng.lognormal(1, 1, (count - live, 20)).round(2)
    points[live:, 2::2] = points[live:, 2::2].round()
    if before == "tested":
        points[:3, 2:] = rng.integers(1, 9, (3, 20))
    if before == "stray values":
        points[rng.integers(100, live, 20), np.arange(2, 22)] = 5
    return as_batch(points, labels)


@pytest.mark.parametrize("name", ["auto", "logistic", "arow"])
@pytest.mark.parametrize("before", ["zero", "tested", "stray values"])
def test_fields_that_go_live_cause_no_storm(name, before):
    batch, learner, scores = going_live(4, before), make(name), []
    learner.run(batch.take(slice(19_500)))
    for start in range(20_000, 22_000, 50):
        asked = unlabelled(batch.take(slice(start, start + 50)))
        scores.append(learner.run(asked._replace(lapsed=np.ones(50, np.bool_))))
        learner.run(batch.take(slice(start - 500, start - 450)))
    lead = np.diff(np.concatenate(scores))[batch.labels[20_000:] == 0]
    # Their first rows gave tested fields some weight, which labels must undo.
    assert np.mean(lead > 0) < (0.1 if before == "tested" else 0.01)
    if name == "auto" and before != "tested":
        assert np.mean(lead > np.log(0.05)) < 0.05


def test_nor_when_the_rare_class_is_labelled_sooner():
    batch, learner = going_live(8, "zero"), make("auto")
    learner.run(batch.take(slice(20_000)))
    learner.run(batch.take(20_000 + np.flatnonzero(batch.labels[20_000:20_500])))
    asked = unlabelled(batch.take(np.arange(20_500, 22_000)))
    flagged = learner.run(asked._replace(lapsed=np.ones(1500, np.bool_))).argmax(axis=1)
    assert flagged[batch.labels[20_500:] == 0].mean() < 0.05


def test_the_scalers_changes_do_not_depend_on_batches_or_restarts():
    batch, whole, cut = going_live(5, "tested", 9000, 5000), make("logistic"), make("logistic")
    batch.rows.data[3000 * 22 : 3200 * 22 : 22] *= 1e6
    expected = whole.run(batch)
    for part in cuts(5, 9000, 40):
        state, cut = unpack(pack(cut.state())), make("logistic")
        cut.restore(state)
        np.testing.assert_array_equal(cut.run(batch.take(part)), expected[part])
    assert digest(cut.state()) == digest(whole.state())


@pytest.mark.parametrize("name", ["perceptron", "pocket", "averaged", "voted"])
@pytest.mark.parametrize("rows", [slice(200), slice(200, 400), slice(1500)], ids=str)
@pytest.mark.parametrize("factor", [1e6, 1e-6])
def test_wild_values_do_not_fix_the_perceptrons_scale(name, rows, factor):
    points, labels = stream(6, 20_000)
    clean = mistakes(make(name), points, labels)[10_000:].mean()
    points[rows, :2] *= factor
    assert mistakes(make(name), points, labels)[10_000:].mean() < clean + 0.01


def test_the_certificate_starts_over_with_a_new_scale():
    points, labels = planted(7, 3000, width=3, margin=0.2)
    points[:200, 0] *= 1e6
    events, (whole, cut) = as_events(points, labels), (pipeline_for(learner="perceptron") for _ in range(2))
    assert predictions(whole, events) == predictions(cut, events, cuts(7, 3000, 30))
    certificate = whole.report()["certificate"]
    assert certificate == cut.report()["certificate"]
    assert not certificate["witness"] and 0 < certificate["ratio"] <= 1
    assert certificate["updates"] < certificate["updates_total"]

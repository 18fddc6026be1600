"""Members and their weights are stored by name, and a state that does not fit is refused."""

import copy

import numpy as np
import pytest

from stream_perc.core.packing import digest
from stream_perc.core.state import SchemaError
from stream_perc.learners.ensemble.members.registry import MEMBERS
from stream_perc.learners.ensemble.stacked import StackedEnsemble
from tests.streams import as_batch, planted

MODELS = ("current", "pre_drift")
POINTS = np.random.default_rng(1).uniform(-1, 1, (9000, 3))
LABELS = np.where(POINTS[:, 0] * POINTS[:, 1] > 0, 1 + (POINTS[:, 2] > 0), 0)
"""No linear member can learn this."""


@pytest.fixture(scope="module")
def drifted():
    """An ensemble of three classes soon after a drift, while it has a pre-drift model."""
    ensemble = StackedEnsemble()
    ensemble.run(as_batch(*planted(2, 2000, width=3, classes=3)))
    ensemble.run(as_batch(POINTS[:500], LABELS[:500]))
    assert ensemble.pre_drift
    return ensemble


@pytest.fixture
def state(drifted):
    return copy.deepcopy(drifted.state())


def restored(state):
    ensemble = StackedEnsemble()
    ensemble.restore(state)
    return ensemble


def select_inputs(stacker, names):
    at = [stacker["inputs"].index(name) for name in names]
    stacker |= {key: stacker[key][at] for key in ("weights", "prior_variances")}
    stacker |= {"inputs": names, "covariance": stacker["covariance"][np.ix_(at, at)]}


def remove(state, member):
    for model in map(state.get, MODELS):
        del model["members"][member.name]
        select_inputs(model["stacker"], [n for n in model["stacker"]["inputs"] if n not in member.inputs()])


def test_the_order_of_members_does_not_matter(drifted, state):
    for model in map(state.get, MODELS):
        model["members"] = dict(reversed(model["members"].items()))
        select_inputs(model["stacker"], model["stacker"]["inputs"][::-1])
    assert digest(restored(state).state()) == digest(drifted.state())


@pytest.mark.parametrize("member", MEMBERS)
def test_a_missing_member_starts_with_no_weight(state, member):
    remove(state, member)
    ensemble = restored(state)
    after = ensemble.state()
    for name in MODELS:
        stacker, before = copy.deepcopy(after[name]["stacker"]), state[name]["stacker"]
        for key, prior in member.inputs().items():
            m = stacker["inputs"].index(key)
            assert stacker["weights"][m] == 0 and stacker["prior_variances"][m] == prior.variance
            assert stacker["covariance"][m].tolist() == [
                prior.variance * (k == key) for k in stacker["inputs"]
            ]
        select_inputs(stacker, before["inputs"])
        assert digest(stacker) == digest(before)
    again, batch = (
        restored(after),
        as_batch(POINTS[500:1500], LABELS[500:1500]),
    )  # The schema checks its sizes.
    scores = ensemble.run(batch)
    np.testing.assert_array_equal(again.run(batch), scores)
    assert np.mean(scores.argmax(axis=1) != batch.labels) < 0.15


def test_missing_members_earn_a_weight(state):
    for member in MEMBERS:
        if member.name in ("forest", "neighbours"):
            remove(state, member)
    ensemble = restored(state)
    assert np.mean(ensemble.run(as_batch(POINTS, LABELS)).argmax(axis=1)[-2000:] != LABELS[-2000:]) < 0.03


@pytest.mark.parametrize(
    ("path", "change"),
    [
        ("members boosted", lambda _: {}),
        ("stacker inputs", lambda names: ["boosted.scores", *names[1:]]),
        ("stacker inputs", lambda names: names[1:]),
        ("members forest children", lambda children: children + 1024),
        ("members forest columns", lambda columns: columns + 3),
        ("members newton mean", lambda mean: mean[:2]),
        ("members neighbours weights", lambda _: np.ones(4)),
        ("members gaussian_nb table", lambda _: np.ones((4, 3, 4))),
        ("shared window labels", lambda labels: labels + 3),
        ("next_review", lambda _: 10**6),
    ],
)
def test_a_state_that_does_not_fit_is_refused(state, path, change):
    *parents, last = path.split()
    owner = state["pre_drift"]
    for name in parents:
        owner = owner[name]
    owner[last] = change(owner.get(last))
    with pytest.raises(SchemaError, match=": ".join(["pre_drift", *parents, last])):
        restored(state)

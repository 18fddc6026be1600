"""The ensemble's savings: the branches for two classes, and what it spares once it has seen many labels."""

import numpy as np
import pytest

from stream_perc.core import elementary
from stream_perc.core.examples import WORD
from stream_perc.core.jit import noalloc_kernel
from stream_perc.core.kernel_types import LabelledRows
from stream_perc.core.packing import digest, pack, unpack
from stream_perc.learners.ensemble import schedule
from stream_perc.learners.ensemble.base_learners import PRIORS
from stream_perc.learners.ensemble.stacked import BUDGET_FULL, BUDGET_START, StackedEnsemble
from stream_perc.learners.ensemble.stacker import ERROR_RATE, Stacker
from stream_perc.learners.ensemble.terms import SPARE_TERMS
from stream_perc.learners.linear.diagonal import load_row
from stream_perc.learners.linear.logistic import Logistic, _step_many_classes
from tests.learners import naive
from tests.learners.test_contract import untidy
from tests.learners.test_ensemble import enabled, neighbour_votes, sparse, wrong
from tests.streams import as_batch, cuts, planted


@noalloc_kernel
def step_as_many(weights, examples, scores, work):
    for i in range(len(scores)):
        load_row(weights, examples, i)
        _step_many_classes(weights.table, weights.x, np.int64(examples.labels[i]), scores, i, work)


@noalloc_kernel
def softmax_and_best(scores, probabilities, best):
    for i in range(len(scores)):
        elementary.softmax(scores, i, probabilities[i])
        for excluded in range(-1, 2):
            best[i, excluded + 1] = elementary.best_but(scores, i, excluded)


def aged(seen):
    """An ensemble that has learned nothing, with the budget of one that has seen this many labels."""
    ensemble = StackedEnsemble()
    ensemble.n_seen = seen
    return ensemble


def after_a_change(points, labels):
    """An ensemble on a tight budget that has learned a hyperplane and then these, and its mistakes."""
    ensemble = aged(BUDGET_FULL)
    ensemble.run(as_batch(*planted(1, 3000, width=points.shape[1])))
    return ensemble, wrong(points, labels, ensemble)


def test_two_classes_are_filtered_as_many_are():
    batch, quick, general = untidy(1), Logistic(), Logistic()
    batch = batch._replace(labels=batch.labels % 2, classes=2)
    batch.labels[::7] = -1
    examples, scores = LabelledRows.of(batch), np.empty((batch.rows.size, 2))
    step_as_many(general.arrays(examples), examples, scores, np.empty((2, 2)))
    np.testing.assert_allclose(quick.run(batch), scores, atol=1e-9)
    np.testing.assert_allclose(quick.table, general.table, atol=1e-9)


def test_softmax_and_best_class_of_two_classes():
    scores = np.array([[0, 0], [1, -2], [-2, 1], [-600, 0], [5, 5.000001]])
    probabilities, best = np.empty((5, 2)), np.empty((5, 3), np.int64)
    softmax_and_best(scores, probabilities, best)
    np.testing.assert_allclose(probabilities, [naive.softmax(row) for row in scores], rtol=1e-10)
    assert best.tolist() == [[row.argmax(), 1, 0] for row in scores]


def test_neighbours_of_two_classes_vote_as_those_of_many_do():
    points, labels = planted(2, 500, noise=0.2)
    ensemble = StackedEnsemble()
    ensemble.run(as_batch(points, labels))
    two, many = (neighbour_votes(ensemble.current.members["neighbours"], points[:20], n) for n in (2, 3))
    np.testing.assert_allclose(two, many[:, :, :2], atol=1e-12)


def test_terms_get_more_room_in_the_middle_of_a_batch():
    words = np.arange(60_000).reshape(200, 300)
    batch, whole, pieces = sparse(words, np.arange(200) % 2, WORD), StackedEnsemble(), StackedEnsemble()
    expected = whole.run(batch)
    for i in range(200):
        np.testing.assert_array_equal(pieces.run(batch.take(slice(i, i + 1)))[0], expected[i])
    assert (
        20 * SPARE_TERMS
        < whole.current.shared.terms.size[0]
        <= len(whole.current.members["additive"].weights)
    )
    assert digest(pieces.state()) == digest(whole.state())


@pytest.mark.parametrize(
    ("age", "short_trials"), [(BUDGET_START - 2000, False), (2 * BUDGET_START - 6000, True)]
)
def test_a_tightening_budget_is_the_same_however_it_is_cut_and_restored(age, short_trials):
    points = np.random.default_rng(3).normal(size=(24_000, 4))
    rule = np.arange(24_000) // 4000
    labels = np.where(rule % 2, points[:, 0] * points[:, 1], points.sum(axis=1)) > 0
    batch, whole, pieces, seen = as_batch(points, labels), aged(age), aged(age), set()
    expected = whole.run(batch)
    for cut in cuts(3, 24_000, 60):
        state, pieces = unpack(pack(pieces.state())), StackedEnsemble()
        pieces.restore(state)
        np.testing.assert_array_equal(pieces.run(batch.take(cut)), expected[cut])
        seen.add((pieces.current.trial_start, enabled(pieces, "forest")))
    assert digest(pieces.state()) == digest(whole.state())
    assert ({(0, True), (0, False)} <= seen) == short_trials


def test_after_a_change_to_a_linear_rule_the_slow_members_are_disabled_early():
    ensemble, mistakes = after_a_change(*planted(4, 4000, noise=0.02))
    assert not enabled(ensemble, "forest") and not enabled(ensemble, "neighbours")
    assert mistakes[2000:].mean() < 0.04


def test_after_a_change_to_a_chequerboard_they_stay_enabled():
    points = np.random.default_rng(5).uniform(0, 3, (8000, 6))
    ensemble, mistakes = after_a_change(points - 1.5, points[:, :2].astype(int).sum(axis=1) % 2)
    assert (
        ensemble.current.trial_start == 0 and enabled(ensemble, "forest") and enabled(ensemble, "neighbours")
    )
    assert mistakes[5000:].mean() < 0.05


@pytest.mark.parametrize(("rate", "budget", "stays"), [(0.005, 1, False), (0.005, 0, True), (0.1, 1, True)])
def test_a_tight_budget_asks_more_evidence_where_mistakes_are_few(rate, budget, stays):
    stacker = Stacker(PRIORS)
    stacker.set_weight("forest.votes", weight=0.3, variance=0.01)
    stacker.stats[ERROR_RATE] = rate
    schedule.disable_weak_members(stacker, 2 * schedule.MATURE, schedule.MATURE, budget)
    assert stacker.is_enabled(["forest.votes"]) == stays


@pytest.mark.parametrize(("width", "offset"), [(4, 6.5), (100, 0)])
def test_skipped_updates_keep_the_log_loss(width, offset):
    rng = np.random.default_rng(6)
    points = rng.normal(size=(16_000, width))
    labels = rng.random(16_000) < 1 / (1 + np.exp(offset - points.sum(axis=1)))
    losses = []
    for ensemble in (StackedEnsemble(), aged(BUDGET_FULL)):
        scores = ensemble.run(as_batch(points, labels))
        losses.append(np.logaddexp(0, (scores[:, 0] - scores[:, 1]) * (2 * labels - 1))[8000:].mean())
    assert losses[1] == pytest.approx(losses[0], rel=0.03)

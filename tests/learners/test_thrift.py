"""The pool's savings: the lanes for two classes, and what it spares once it has seen many labels."""

import numpy as np
import pytest

from stream_perc.core import elementary
from stream_perc.core.examples import WORD
from stream_perc.core.jit import noalloc_kernel
from stream_perc.core.kernel_types import LabelledRows
from stream_perc.core.packing import digest, pack, unpack
from stream_perc.learners.ensemble import schedule
from stream_perc.learners.ensemble.members.additive import SPARE
from stream_perc.learners.ensemble.stacked import LAVISH, THRIFTY, StackedEnsemble
from stream_perc.learners.ensemble.stacker import RATE, Stacker
from stream_perc.learners.linear.diagonal import prepare
from stream_perc.learners.linear.logistic import Logistic, _filter_many
from tests.learners import naive
from tests.learners.test_contract import untidy
from tests.learners.test_pool import poll_once, sparse, wrong
from tests.streams import as_batch, cuts, planted


@noalloc_kernel
def filter_as_many(weights, examples, scores, work):
    for i in range(len(scores)):
        prepare(weights, examples, i)
        _filter_many(weights.table, weights.biased, np.int64(examples.labels[i]), scores, i, work)


@noalloc_kernel
def chances_and_best(scores, chances, best):
    for i in range(len(scores)):
        elementary.softmax(scores, i, chances[i])
        for excluded in range(-1, 2):
            best[i, excluded + 1] = elementary.best_but(scores, i, excluded)


def aged(seen):
    """A pool that has learned nothing, with the thrift of one that has seen this many labels."""
    pool = StackedEnsemble()
    pool.seen = seen
    return pool


def after_a_change(points, labels):
    """A thrifty pool that has learned a hyperplane, and then these examples. Returns it and its mistakes."""
    pool = aged(THRIFTY)
    pool.run(as_batch(*planted(1, 3000, width=points.shape[1])))
    return pool, wrong(points, labels, pool)


def test_two_classes_are_filtered_as_many_are():
    batch, quick, general = untidy(1), Logistic(), Logistic()
    batch = batch._replace(labels=batch.labels % 2, classes=2)
    batch.labels[::7] = -1
    examples, scores = LabelledRows.of(batch), np.empty((batch.rows.size, 2))
    filter_as_many(general.view(len(batch.kinds), examples.longest()), examples, scores, np.empty((2, 2)))
    np.testing.assert_allclose(quick.run(batch), scores, atol=1e-9)
    np.testing.assert_allclose(quick.table, general.table, atol=1e-9)


def test_chances_and_leaders_of_two_classes():
    scores = np.array([[0, 0], [1, -2], [-2, 1], [-600, 0], [5, 5.000001]])
    chances, best = np.empty((5, 2)), np.empty((5, 3), np.int64)
    chances_and_best(scores, chances, best)
    np.testing.assert_allclose(chances, [naive.softmax(row) for row in scores], rtol=1e-10)
    assert best.tolist() == [[row.argmax(), 1, 0] for row in scores]


def test_neighbours_of_two_classes_vote_as_those_of_many_do():
    points, labels = planted(2, 500, noise=0.2)
    pool = StackedEnsemble()
    pool.run(as_batch(points, labels))
    for x in points[:20]:
        two, many = np.zeros((2, 2)), np.zeros((2, 3))
        for votes in (two, many):
            poll_once(pool.team.neighbours.memory, np.append(1, x), votes)
        np.testing.assert_allclose(two, many[:, :2], atol=1e-12)


def test_terms_get_more_room_in_the_middle_of_a_batch():
    words = np.arange(60_000).reshape(200, 300)
    batch, whole, pieces = sparse(words, np.arange(200) % 2, WORD), StackedEnsemble(), StackedEnsemble()
    expected = whole.run(batch)
    for i in range(200):
        np.testing.assert_array_equal(pieces.run(batch.take(slice(i, i + 1)))[0], expected[i])
    assert 20 * SPARE < whole.team.additive.size[0] <= len(whole.team.additive.weights)
    assert digest(pieces.state()) == digest(whole.state())


@pytest.mark.parametrize(("age", "short_trials"), [(LAVISH - 2000, False), (2 * LAVISH - 6000, True)])
def test_growing_thrift_is_the_same_however_it_is_cut_and_restored(age, short_trials):
    points = np.random.default_rng(3).normal(size=(24_000, 4))
    rule = np.arange(24_000) // 4000
    labels = np.where(rule % 2, points[:, 0] * points[:, 1], points.sum(axis=1)) > 0
    batch, whole, pieces, seen = as_batch(points, labels), aged(age), aged(age), set()
    expected = whole.run(batch)
    for cut in cuts(3, 24_000, 60):
        state, pieces = unpack(pack(pieces.state())), StackedEnsemble()
        pieces.restore(state)
        np.testing.assert_array_equal(pieces.run(batch.take(cut)), expected[cut])
        seen.add((pieces.team.woken, pieces.team.stack.uses(schedule.FOREST)))
    assert digest(pieces.state()) == digest(whole.state())
    assert ({(0, True), (0, False)} <= seen) == short_trials


def test_after_a_change_to_a_linear_rule_the_slow_members_sleep_early():
    pool, mistakes = after_a_change(*planted(4, 4000, noise=0.02))
    assert not any(map(pool.team.stack.uses, schedule.SLOW))
    assert mistakes[2000:].mean() < 0.04


def test_after_a_change_to_a_chequerboard_they_stay_awake():
    points = np.random.default_rng(5).uniform(0, 3, (8000, 6))
    pool, mistakes = after_a_change(points - 1.5, points[:, :2].astype(int).sum(axis=1) % 2)
    assert pool.team.woken == 0 and all(map(pool.team.stack.uses, schedule.SLOW))
    assert mistakes[5000:].mean() < 0.05


@pytest.mark.parametrize(("rate", "thrift", "awake"), [(0.005, 1, False), (0.005, 0, True), (0.1, 1, True)])
def test_thrift_asks_more_evidence_where_mistakes_are_few(rate, thrift, awake):
    stack = Stacker(schedule.PRIOR)
    stack.reset(schedule.FOREST, weight=0.3, variance=0.01)
    stack.watch[RATE] = rate
    schedule.rest_idle(stack, 2 * schedule.MATURE, schedule.MATURE, thrift)
    assert stack.uses(schedule.FOREST) == awake


@pytest.mark.parametrize(("width", "offset"), [(4, 6.5), (100, 0)])
def test_lessons_that_are_saved_up_keep_the_log_loss(width, offset):
    rng = np.random.default_rng(6)
    points = rng.normal(size=(16_000, width))
    labels = rng.random(16_000) < 1 / (1 + np.exp(offset - points.sum(axis=1)))
    losses = []
    for pool in (StackedEnsemble(), aged(THRIFTY)):
        scores = pool.run(as_batch(points, labels))
        losses.append(np.logaddexp(0, (scores[:, 0] - scores[:, 1]) * (2 * labels - 1))[8000:].mean())
    assert losses[1] == pytest.approx(losses[0], rel=0.03)

"""What the ensemble does beyond the contract of every learner."""

import numpy as np
import pytest

from stream_perc.core.arrays import Rows
from stream_perc.core.examples import LEVEL, WORD, Examples, Origins
from stream_perc.core.jit import noalloc_kernel
from stream_perc.core.packing import digest, pack, unpack
from stream_perc.learners.ensemble.member import MemberBlock
from stream_perc.learners.ensemble.members.neighbours import Neighbours
from stream_perc.learners.ensemble.stacked import StackedEnsemble
from stream_perc.learners.linear.logistic import Logistic
from tests.streams import as_batch, cuts, planted


def wrong(points, labels, learner=None):
    return (learner or StackedEnsemble()).run(as_batch(points, labels)).argmax(axis=1) != labels


def enabled(ensemble, member):
    return ensemble.current.stacker.is_enabled(ensemble.current.members[member].inputs())


def asking(points, classes):
    return as_batch(points, np.full(len(points), -1), classes)


def sparse(features, labels, kind):
    count, width = features.shape
    rows = Rows(np.arange(count + 1) * width, features.astype(np.int32).ravel(), np.ones(features.size))
    kinds = np.full(features.max() + 1, kind, np.uint8)
    return Examples(rows, labels.astype(np.int32), int(labels.max()) + 1, kinds, Origins.numbered(count))


def test_a_noisy_linear_rule_is_learned_almost_to_its_floor():
    points, labels = planted(1, 12_000, width=10, noise=0.05)
    _, clean = planted(1, 12_000, width=10)
    floor = min(np.mean(labels[6000:] != clean[6000:]), np.mean(labels[6000:] == clean[6000:]))
    assert wrong(points, labels)[6000:].mean() < floor + 0.01


def test_a_chequerboard_among_irrelevant_numbers():
    points = np.random.default_rng(2).uniform(0, 3, (6000, 6))
    labels = points[:, :2].astype(int).sum(axis=1) % 2
    assert wrong(points, labels)[3000:].mean() < 0.05


def test_whole_numbers_are_read_as_codes():
    rng = np.random.default_rng(3)
    codes = rng.integers(300, size=(10_000, 4))
    labels = rng.normal(size=(300, 4))[codes, np.arange(4)].sum(axis=1) > 0
    assert wrong(codes.astype(float), labels.astype(int))[5000:].mean() < 0.16


def test_topics_are_told_from_words():
    rng = np.random.default_rng(4)
    labels = np.append(np.arange(6), rng.integers(6, size=1994))
    words = rng.integers(120, size=(2000, 12))
    words[:, :4] = words[:, :4] // 6 * 6 + labels[:, None]
    batch = sparse(words + 120 * np.arange(12), labels, WORD)
    assert np.mean(StackedEnsemble().run(batch).argmax(axis=1)[1000:] != labels[1000:]) < 0.15


def test_runs_of_labels_are_followed_unless_they_have_lapsed():
    rng = np.random.default_rng(5)
    labels = np.cumsum(rng.random(4000) < 0.1) % 2
    batch = as_batch(rng.normal(size=(4000, 2)), labels)
    prompt, lapsed = (
        StackedEnsemble().run(batch._replace(lapsed=mask)) for mask in (None, np.ones(4000, bool))
    )
    assert np.mean(prompt.argmax(axis=1) != labels) < 0.12 < np.mean(lapsed.argmax(axis=1) != labels)


def test_probabilities_are_calibrated_for_a_rare_class():
    rng = np.random.default_rng(6)
    points = rng.normal(size=(40_000, 4))
    truth = 1 / (1 + np.exp(6.5 - 1.5 * points[:, 0]))
    labels = rng.random(40_000) < truth
    scores = StackedEnsemble().run(as_batch(points, labels))
    probabilities = 1 / (1 + np.exp(scores[:, 0] - scores[:, 1]))
    ours, best = (-np.log(np.where(labels, p, 1 - p))[10_000:].mean() for p in (probabilities, truth))
    assert ours < 1.08 * best


def test_a_new_rule_is_learned_as_fast_as_from_the_start():
    (before, old), (after, new) = planted(7, 4000), planted(8, 1000)
    mistakes = wrong(np.vstack([before, after]), np.append(old, new))
    assert mistakes[4000:].sum() < wrong(after, new).sum() + 20


def test_a_burst_of_inverted_labels_costs_nothing_learned_before():
    points = np.random.default_rng(9).uniform(0, 3, (5000, 3))
    labels = points[:, :2].astype(int).sum(axis=1) % 2
    labels[4000:4500] ^= 1
    mistakes = wrong(points, labels)
    assert mistakes[4520:].mean() < mistakes[3000:4000].mean() + 0.015


def test_weak_members_are_disabled_and_come_back_for_a_new_rule():
    points, labels = planted(10, 34_000, noise=0.05)
    labels[31_000:] = points[31_000:, 0] * points[31_000:, 1] > 0
    ensemble = StackedEnsemble()
    ensemble.run(as_batch(points[:31_000], labels[:31_000]))
    assert not enabled(ensemble, "neighbours") and not enabled(ensemble, "forest")
    assert wrong(points[31_000:], labels[31_000:], ensemble)[2000:].mean() < 0.04


def test_a_long_life_is_the_same_however_it_is_cut_and_restored():
    """Past the window's first turn, disabling, a trial, and a pre-drift model that comes and goes."""
    points, labels = planted(11, 48_000, noise=0.02)
    labels[40_000:40_300] ^= 1
    batch, whole, pieces, pre_drifts = as_batch(points, labels), StackedEnsemble(), StackedEnsemble(), set()
    expected = whole.run(batch)
    for cut in cuts(11, 48_000, 40):
        state, pieces = unpack(pack(pieces.state())), StackedEnsemble()
        pieces.restore(state)
        np.testing.assert_array_equal(pieces.run(batch.take(cut)), expected[cut])
        pre_drifts.add(pieces.pre_drift is not None)
    assert digest(pieces.state()) == digest(whole.state())
    assert pre_drifts == {True, False} and whole.pre_drift is None


def test_memory_is_bounded_with_many_classes_and_features():
    rng = np.random.default_rng(12)
    labels = rng.integers(1000, size=2500)
    batch = sparse(np.column_stack([labels, np.linspace(1000, 1 << 20, 2500, dtype=int)]), labels, LEVEL)
    ensemble = StackedEnsemble()
    ensemble.ensure_classes(1000)
    assert np.isfinite(ensemble.run(batch._replace(classes=1000))).all()
    assert len(pack(ensemble.state())) < 350e6


def test_its_linear_rule_and_predictions_are_the_logistic_members():
    points, labels = planted(13, 500, noise=0.05)
    ensemble, alone = StackedEnsemble(), Logistic()
    members = np.full((500, 2), -1, np.int32)
    ensemble.run(as_batch(points, labels)._replace(member_predictions=members))
    np.testing.assert_array_equal(members[:, 0], alone.run(as_batch(points, labels)).argmax(axis=1))
    np.testing.assert_array_equal(ensemble.linear().weights, alone.linear().weights)


@pytest.mark.parametrize("name", ["logistic", "newton"])
@pytest.mark.parametrize("classes", [2, 3])
def test_adopting_its_own_rule_changes_no_score(name, classes):
    points, labels = planted(14, 600, classes=classes)
    ensemble = StackedEnsemble()
    ensemble.run(as_batch(points * 100 + 7, labels))
    before = ensemble.run(asking(points, classes))
    ensemble.mixable("auto")[name].adopt(ensemble.mixable("auto")[name].linear())
    np.testing.assert_allclose(ensemble.run(asking(points, classes)), before, atol=1e-8)


@pytest.mark.parametrize("each", [1, 2])
def test_peers_teach_classes_that_an_ensemble_has_never_seen(each):
    rng = np.random.default_rng(15)
    centres, ensembles = rng.normal(0, 4, (4, 5)), [StackedEnsemble() for _ in range(4)]
    for first, ensemble in enumerate(ensembles):
        labels = (first + rng.integers(each, size=2000)) % 4
        ensemble.run(as_batch(centres[labels] + rng.normal(size=(2000, 5)), labels))
    rows, labels = zip(*(ensemble.recent_examples()[:2] for ensemble in ensembles), strict=True)
    shared = as_batch(np.zeros((2048, 5)), np.concatenate(labels))._replace(rows=Rows.concat(rows))
    labels = rng.integers(4, size=400)
    for ensemble in ensembles:
        ensemble.learn_from_peers(shared.take(rng.permutation(2048)), np.zeros(2048, np.bool_))
        scores = ensemble.run(asking(centres[labels] + rng.normal(size=(400, 5)), 4))
        assert np.mean(scores.argmax(axis=1) != labels) < 0.02


def test_a_young_ensemble_learns_from_partitions_like_its_own_and_not_again_from_itself():
    points = np.random.default_rng(16).normal(size=(3000, 2))
    labels = ((points[:, 0] > 0) != (points[:, 1] > 0)).astype(np.int32)
    labels ^= labels[0]
    ensemble, shared = StackedEnsemble(), as_batch(points[30:2000], labels[30:2000])
    ensemble.run(as_batch(points[:30], labels[:30]))
    before = ensemble.run(asking(points[2000:], 2))
    ensemble.learn_from_peers(shared, np.ones(1970, np.bool_))
    np.testing.assert_array_equal(ensemble.run(asking(points[2000:], 2)), before)
    ensemble.learn_from_peers(shared, np.zeros(1970, np.bool_))
    after = ensemble.run(asking(points[2000:], 2))
    assert (
        np.mean(after.argmax(axis=1) != labels[2000:])
        < 0.03
        < np.mean(before.argmax(axis=1) != labels[2000:])
    )


def test_classes_that_differ_only_in_spread():
    rng = np.random.default_rng(17)
    labels = np.append(0, rng.integers(2, size=1999))
    assert wrong(rng.normal(size=(2000, 20)) * (1 + labels[:, None]), labels)[1000:].mean() < 0.04


def test_the_nearest_neighbour_gets_the_largest_vote():
    rng = np.random.default_rng(18)
    points, labels = rng.uniform(size=(300, 7)), rng.integers(40, size=300)
    ensemble = StackedEnsemble()
    ensemble.ensure_classes(40)
    ensemble.run(as_batch(points, labels, 40))
    window, neighbours = ensemble.current.shared.window, ensemble.current.members["neighbours"]
    scaled = (points - window.centre) * window.gain
    asked = scaled[1::10] + rng.normal(0, 0.1, (30, 7))
    distances = (((scaled - asked[:, None]) * neighbours.weights) ** 2).sum(axis=2)
    sharp = neighbour_votes(neighbours, asked, 40)[:, 0]
    np.testing.assert_array_equal(sharp.argmax(axis=1), labels[distances.argmin(axis=1)])


def neighbour_votes(neighbours, scaled, classes):
    arrays = neighbours.arrays(None, 0.0)._replace(block_scores=np.empty((len(scaled), 2, classes)))
    rows = np.column_stack([np.ones(len(scaled)), scaled])
    look_ahead(arrays, MemberBlock(np.full(len(rows), -1, np.int32), rows, rows))
    return arrays.block_scores


_look_ahead = Neighbours.look_ahead


@noalloc_kernel
def look_ahead(arrays, block):
    _look_ahead(arrays, block)


def test_the_leaves_count_the_examples_that_reach_them():
    points, labels = planted(19, 500, classes=3, noise=0.1)
    ensemble = StackedEnsemble()
    ensemble.run(as_batch(points, labels))
    forest, window = ensemble.current.members["forest"], ensemble.current.shared.window
    forest.regrow(16)
    for nodes, counts in zip(forest.nodes, forest.counts, strict=True):
        column, threshold, child = nodes["column"], nodes["threshold"], nodes["child"]
        expected = np.zeros_like(counts)
        for x, label in zip(window.values[:500], labels, strict=True):
            node = 0
            while child[node] != node:
                node = child[node] + (x[column[node]] > threshold[node])
            expected[node, label] += 1
        leaves = expected.any(axis=1)
        assert leaves.sum() > 20
        np.testing.assert_array_equal(np.floor(counts[leaves]), expected[leaves])

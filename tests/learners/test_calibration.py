import numpy as np
import pytest

from stream_perc.core.packing import digest, pack, unpack
from stream_perc.learners.calibration import Calibrator
from tests.streams import cuts


def drawn(seed, count, offsets, sharpness=2.0):
    """Scores that lack the classes' offsets, the true probabilities, and labels drawn from those."""
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=(count, len(offsets)))
    logits = sharpness * scores + offsets
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1).astype(np.int32)
    return scores, np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True), labels


def log_loss(chances, labels):
    late = np.arange(len(labels) // 2, len(labels))
    return -np.log(chances[late, labels[late]]).mean()


@pytest.mark.parametrize("size", [1e-200, 1.0, 1e200])
@pytest.mark.parametrize("offsets", [[0, 0], [0, -9], [0, 1, -1, 2, -3], [0] * 26])
def test_it_comes_close_to_the_true_probabilities(offsets, size):
    scores, truth, labels = drawn(1, 30_000, offsets)
    chances = Calibrator().run(scores * size, labels)
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert log_loss(chances, labels) < 1.06 * log_loss(truth, labels)


def test_scores_that_say_nothing_give_the_base_rate():
    scores, _, labels = drawn(2, 20_000, [0, -4], sharpness=0)
    assert Calibrator().run(scores, labels)[10_000:, 1].mean() == pytest.approx(labels.mean(), rel=0.15)


def test_scores_that_grow_and_a_wild_one():
    scores, truth, labels = drawn(3, 20_000, [0, 0])
    scores *= np.sqrt(np.arange(20_000))[:, None]
    scores[[1, 9_000]] = [1e308, -1e308]
    assert log_loss(Calibrator().run(scores, labels), labels) < 1.06 * log_loss(truth, labels)


def test_a_class_has_no_probability_until_it_is_met_or_admitted():
    calibrator, scores = Calibrator(), np.ones((2, 4))
    assert (calibrator.run(scores, np.array([2, -1], np.int32)) > 0).tolist() == [[1, 1, 0, 0], [1, 1, 1, 0]]
    calibrator.admit(4)
    assert calibrator.run(scores, np.full(2, -1, np.int32)).all()


def test_cuts_restores_and_questions_change_nothing():
    scores, _, labels = drawn(4, 6_000, [0, 1, -1])
    whole, pieces = Calibrator(), Calibrator()
    expected = whole.run(scores, labels)
    for cut in cuts(4, 6_000):
        pieces.run(scores, np.full(6_000, -1, np.int32))
        state, pieces = unpack(pack(pieces.state())), Calibrator()
        pieces.restore(state)
        np.testing.assert_array_equal(pieces.run(scores[cut], labels[cut]), expected[cut])
    assert digest(pieces.state()) == digest(whole.state())

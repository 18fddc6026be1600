"""The kernels against their naive versions."""

import numpy as np
import pytest

from stream_perc.core import elementary
from stream_perc.core.examples import LEVEL
from stream_perc.core.jit import noalloc_kernel
from stream_perc.learners.ensemble.kalman import kalman_update
from stream_perc.learners.kernel import BUDGET, NAMES, KernelLearner, gram
from stream_perc.learners.linear.arow import Arow
from stream_perc.learners.linear.logistic import Logistic
from stream_perc.learners.linear.passive_aggressive import PassiveAggressive
from tests.learners import naive
from tests.streams import as_batch, planted


def unscaled(learner, points, labels, classes):
    """The learner's scores when its scaler is made to leave the values as they are."""
    learner.ensure_classes(classes)
    learner.scaler.assume_weights(np.ones(points.shape[1]))
    batch = as_batch(points, labels, classes)
    return learner.run(batch._replace(kinds=batch.kinds + LEVEL))


@noalloc_kernel
def exps_and_logs(values, out):
    for k in range(len(values)):
        out[0, k] = elementary.exp(values[k])
        out[1, k] = elementary.log(out[0, k])


@noalloc_kernel
def update_all(mean, covariance, points, signs, noise_odds, work):
    for i in range(len(points)):
        score = 0.0
        for a in range(len(mean)):
            score += signs[i] * mean[a] * points[i, a]
        kalman_update(mean, covariance, points[i], work, 1 / (1 + np.exp(-score)), noise_odds, signs[i])


def test_exp_and_log():
    values, out = np.linspace(-700, 700, 4001), np.empty((2, 4001))
    exps_and_logs(values, out)
    np.testing.assert_allclose(out[0], np.exp(values), rtol=2e-11)
    np.testing.assert_allclose(out[1], values, atol=1e-10)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    ("make", "oracle"),
    [(PassiveAggressive, naive.passive_aggressive), (Arow, naive.arow), (Logistic, naive.logistic)],
)
def test_linear_learners(make, oracle, classes):
    points, labels = planted(1, 400, classes=classes, noise=0.05)
    expected = list(oracle(np.column_stack([np.ones(400), points]), labels, classes))
    np.testing.assert_allclose(unscaled(make(), points, labels, classes), expected, atol=1e-7)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", NAMES)
def test_kernel_learner(name, classes):
    points, labels = planted(2, 80, classes=classes, noise=0.05)
    expected = list(naive.kernel(name, points, labels, classes, BUDGET))
    np.testing.assert_allclose(unscaled(KernelLearner(name), points, labels, classes), expected, atol=1e-7)


def test_kernel_learner_forgets_the_oldest_past_its_budget():
    points, labels = planted(3, BUDGET + 90, noise=0.5)
    learner = KernelLearner()
    scores = unscaled(learner, points, labels, 2)
    np.testing.assert_allclose(scores, list(naive.kernel("rbf", points, labels, 2, BUDGET)), atol=1e-7)
    assert np.count_nonzero(learner.steps) == BUDGET


@pytest.mark.parametrize("name", NAMES)
def test_gram_matrices_are_the_kernels_and_positive(name):
    points = np.random.default_rng(4).normal(size=(30, 4)) / 2
    matrix = gram(name, points, points)
    np.testing.assert_allclose(
        matrix, [[naive.similarity(name, a, b) for b in points] for a in points], atol=1e-7
    )
    assert np.linalg.eigvalsh(matrix).min() > 0


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("blur", [0, 0.1])
def test_kernels_learn_xor(name, blur):
    corners = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (100, 1))
    labels = corners.sum(axis=1) % 2
    scores = KernelLearner(name).run(
        as_batch(corners + np.random.default_rng(5).normal(0, blur, (400, 2)), labels)
    )
    np.testing.assert_array_equal(scores[100:].argmax(axis=1), labels[100:])


@pytest.mark.parametrize("noise_odds", [0.0, 0.05])
def test_full_covariance_update(noise_odds):
    points, labels = planted(6, 300, noise=0.1)
    mean, covariance = np.zeros(5), np.eye(5)
    update_all(mean, covariance, points, 2.0 * labels - 1, noise_odds, np.empty(5))
    for ours, expected in zip((mean, covariance), naive.kalman(points, labels, noise_odds), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-7)

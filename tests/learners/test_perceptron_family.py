"""The perceptron and its three variants against plain Python, update for update."""

import numpy as np
import pytest

from stream_perc.core.arrays import grown
from stream_perc.learners.linear import pocket, voted
from stream_perc.learners.linear.averaged import Averaged
from stream_perc.learners.linear.perceptron import Perceptron
from stream_perc.learners.linear.scaled import Scaled
from tests.streams import as_batch, cuts, planted


def scores_of(weights, x):
    return [sum(w * v for w, v in zip(column, x, strict=True)) for column in weights]


def best(scores):
    return scores.index(max(scores))


def rival_of(weights, x, label):
    scores = scores_of(weights, x)
    rival = max((c for c in range(len(weights)) if c != label), key=lambda c: scores[c])
    return rival if scores[rival] >= scores[label] else None


def history(examples, classes):
    """The perceptron's weights after each example."""
    weights = [[0.0] * len(examples[0][0]) for _ in range(classes)]
    after = []
    for x, label in examples:
        if (rival := rival_of(weights, x, label)) is not None:
            weights = list(weights)
            weights[label] = [w + v for w, v in zip(weights[label], x, strict=True)]
            weights[rival] = [w - v for w, v in zip(weights[rival], x, strict=True)]
        after.append(weights)
    return after


def naive_perceptron(examples, after):
    return [best(scores_of(weights, x)) for weights, (x, _) in zip(after, examples[1:], strict=False)]


def naive_averaged(examples, after):
    return naive_perceptron(examples, np.cumsum(after, axis=0).tolist())


def naive_pocket(examples, after):
    kept, served = np.zeros_like(after[0]).tolist(), []
    for n, weights in enumerate(after, 1):
        errors = [sum(rival_of(w, *example) is not None for example in examples[:n]) for w in (weights, kept)]
        kept = weights if errors[0] < errors[1] else kept
        served.append(kept)
    return naive_perceptron(examples, served)


def naive_voted(examples, after):
    choices = [[best(scores_of(w, x)) for w in after[:n]] for n, (x, _) in enumerate(examples) if n]
    return [best([votes.count(c) for c in range(len(after[0]))]) for votes in choices]


def run(variant, points, labels, seed, bias=True):
    learner, batch = Scaled(variant, "none", bias), as_batch(points, labels)
    scores = np.concatenate([learner.run(batch.take(cut)) for cut in cuts(seed, len(labels))])
    return learner, scores.argmax(axis=1).tolist()


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("variant", "naive", "count"),
    [
        (Perceptron, naive_perceptron, 400),
        (Averaged, naive_averaged, 400),
        (pocket.Pocket, naive_pocket, 120),
        (voted.Voted, naive_voted, voted.VOTERS),
    ],
)
def test_equals_plain_python(variant, naive, count, seed, classes, bias):
    points, labels = planted(seed, count, classes=classes, noise=0.1)
    examples = [([float(bias), *x], label) for x, label in zip(points.tolist(), labels.tolist(), strict=True)]
    _, predicted = run(variant, points, labels, seed, bias)
    assert predicted[1:] == naive(examples, history(examples, labels.max() + 1))


def test_weights_are_the_textbooks_with_ties_among_whole_numbers():
    points, labels = planted(0, 300, noise=0.1)
    points = points.round()
    learner, _ = run(Perceptron, points, labels, 0)
    examples = [([1.0, *x], label) for x, label in zip(points.tolist(), labels.tolist(), strict=True)]
    rule = learner.linear()
    assert [rule.bias[1], *grown(rule.weights, 5)[:5, 1]] == history(examples, 2)[-1][1]


@pytest.mark.parametrize("variant", [pocket.Pocket, Averaged, voted.Voted])
def test_beats_the_perceptron_on_a_long_noisy_stream(variant):
    points, labels = planted(1, 10 * pocket.SAMPLE, noise=0.1)
    errors = [np.mean(run(f, points, labels, 1)[1] != labels) for f in (variant, Perceptron)]
    assert errors[0] < errors[1] - 0.05


def test_the_pocket_follows_a_change_of_rule():
    points, labels = planted(2, 8 * pocket.SAMPLE, noise=0.05)
    labels[len(labels) // 2 :] ^= 1
    wrong = run(pocket.Pocket, points, labels, 2)[1] != labels
    assert wrong[-2 * pocket.SAMPLE :].mean() < 0.12

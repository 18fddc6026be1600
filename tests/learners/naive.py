"""The learners as their formulas read, in plain numpy, for dense rows that are already standardised."""

import numpy as np


def softmax(scores):
    chances = np.exp(scores - scores.max())
    return chances / chances.sum()


def moderation(variance):
    return (1 + np.pi / 8 * variance) ** -0.5


def rival(scores, label):
    return np.argmax(np.where(np.arange(len(scores)) == label, -np.inf, scores))


def widening(variances, error):
    return error**2 / (512 + 32 * len(variances)) * variances * (1 - variances)


def passive_aggressive(points, labels, classes):
    weights = np.zeros((classes, points.shape[1]))
    for x, y in zip(points, labels, strict=True):
        yield (scores := weights @ x)
        r = rival(scores, y)
        step = min(0.5, max(0, 1 - scores[y] + scores[r]) / (2 * x @ x))
        weights[y] += step * x
        weights[r] -= step * x


def arow(points, labels, classes):
    weights, variances = np.zeros((classes, points.shape[1])), np.ones((classes, points.shape[1]))
    for x, y in zip(points, labels, strict=True):
        yield (scores := weights @ x)
        r = rival(scores, y)
        if (loss := 1 - scores[y] + scores[r]) > 0:
            beta = 1 / ((variances[y] + variances[r]) @ x**2 + 4)
            for c, sign in ((y, 1), (r, -1)):
                weights[c] += sign * loss * beta * variances[c] * x
                variances[c] += widening(variances[c], min(loss / 2, 1)) - beta * (variances[c] * x) ** 2


def logistic(points, labels, classes):
    weights, variances = np.zeros((classes, points.shape[1])), np.ones((classes, points.shape[1]))
    for x, y in zip(points, labels, strict=True):
        spreads = variances @ x**2
        leaders = spreads[np.argsort(-(weights @ x), kind="stable")[:2]].sum()
        yield (scores := weights @ x * moderation(leaders))
        for c, p in enumerate(softmax(scores)):
            if abs((c == y) - p) > 1e-3:
                kappa = moderation(max(leaders, spreads[c]))
                weights[c] += kappa * ((c == y) - p) * variances[c] * x
                narrowing = kappa**2 * p * (1 - p) * (variances[c] * x) ** 2
                variances[c] += widening(variances[c], (c == y) - p) - narrowing


def similarity(name, a, b):
    if name == "rbf":
        return np.exp(-2 * (a - b) @ (a - b))
    a, b = np.append(a, 1), np.append(b, 1)
    cosine = np.clip(a @ b / np.linalg.norm(a) / np.linalg.norm(b), -1, 1)
    if name == "polynomial":
        return ((1 + cosine) / 2) ** 6
    angle = np.arccos(cosine)
    step, ramp = (np.pi - angle) / np.pi, (np.sin(angle) + (np.pi - angle) * cosine) / np.pi
    return (cosine * step + ramp) / 2


def kernel(name, points, labels, classes, budget):
    support, squares = [], []
    for x, y in zip(points, labels, strict=True):
        length, scores = np.sqrt(max(np.mean(squares or [0]), 1)), np.zeros(classes)
        for vector, step, label, other in support[-budget:]:
            scores[[label, other]] += np.array([step, -step]) * similarity(name, x / length, vector / length)
        yield scores
        squares.append(x @ x)
        r = rival(scores, y)
        if (loss := 1 - scores[y] + scores[r]) > 0.1:
            support.append((x, min(0.5, loss / 2), y, r))


def kalman(points, labels, stray):
    """Logistic regression with a full covariance, which starts as the identity."""
    mean, covariance = np.zeros(points.shape[1]), np.eye(points.shape[1])
    for x, y in zip(points, labels, strict=True):
        kappa = moderation(x @ covariance @ x)
        p, spread = 1 / (1 + np.exp(-(kappa if stray else 1) * mean @ x)), covariance @ x
        genuine = 1 / (1 + stray / (p if y else 1 - p))
        mean = mean + genuine * kappa * (y - p) * spread
        covariance = covariance - genuine * kappa**2 * p * (1 - p) * np.outer(spread, spread)
    return mean, covariance

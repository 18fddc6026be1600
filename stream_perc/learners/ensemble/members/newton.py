"""Logistic regression with a full covariance, which learns correlated features from few examples."""

import math
from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Floats, Longs, grown
from stream_perc.core.elementary import log, softmax
from stream_perc.core.jit import subroutine
from stream_perc.core.kernel_types import Index
from stream_perc.learners.ensemble.kalman import observe
from stream_perc.learners.growing import Stored

CELLS = 1 << 19
"""The most entries in all the classes' covariances."""
SMALL = 0.05
"""Surprises below this are saved up, and learned together from the example that brings their sum to it."""
NARROW = 32
"""A lesson costs the square of the size, so past this one thrift saves up larger surprises too."""
PERIOD = 4
"""The weights wander once in this many lessons."""
STRETCH = 0.0005
NOISE_MEMORY = 300
LEAST_NOISE, MOST_NOISE = 0.001, 0.3


class Posterior(NamedTuple):
    mean: Floats
    covariance: Floats
    owed: Floats
    lessons: Longs
    noise: Floats
    """The share of labels that fall at random, by online expectation-maximisation."""
    work: Floats
    drift: float
    small: float


class Newton(Stored):
    """A Kalman filter for each class's weights, which wander by `drift` in variance at each lesson.

    It allows for labels that fall at random, so a flipped label far from the boundary hardly moves it.
    """

    stored = ("mean", "covariance", "owed", "lessons", "noise")

    def __init__(self, drift: float, widest: int) -> None:
        self.drift, self.widest = drift, widest
        self.mean = np.zeros((0, 0))
        self.covariance = np.zeros((0, 0, 0))
        self.owed = np.zeros(0)
        self.lessons = np.zeros(0, np.int64)
        self.noise = np.full(1, 0.02)

    def view(self, thrift: float) -> Posterior:
        size = self.mean.shape[1]
        arrays = self.mean, self.covariance, self.owed, self.lessons, self.noise, np.empty(size)
        return Posterior(*arrays, self.drift, SMALL * max(1.0, thrift * size / NARROW))

    def resize(self, columns: int, classes: int) -> None:
        size = min(columns + 1, self.widest, math.isqrt(CELLS // classes))
        if self.mean.shape == (classes, size):
            return
        had, kept = len(self.mean), min(size, self.mean.shape[1])
        mean, covariance = np.zeros((classes, size)), np.tile(np.eye(size), (classes, 1, 1))
        mean[:had, :kept] = self.mean[:, :kept]
        covariance[:had, :kept, :kept] = self.covariance[:, :kept, :kept]
        self.mean, self.covariance = mean, covariance
        self.owed, self.lessons = grown(self.owed, classes)[:classes], grown(self.lessons, classes)[:classes]

    def adopt(self, mean: Floats) -> None:
        self.mean[:] = 0
        self.mean[: len(mean)] = mean - mean[0] if len(self.mean) == 2 else mean


@subroutine
def filter_dense(
    belief: Posterior, x: Floats, label: Index, frequencies: Floats, scores: Floats, i: Index, chances: Floats
) -> None:
    """Put x's log-probabilities in row i of the scores, then learn its label if it has one."""
    mean, covariance, owed, lessons, noise, work, drift, small = belief
    classes, size = mean.shape
    # With two classes only the difference matters, so the first keeps weights of zero.
    first = 1 if classes == 2 else 0
    scores[i, 0] = 0.0
    for c in range(first, classes):
        total = 0.0
        for a in range(size):
            total += mean[c, a] * x[a]
        scores[i, c] = total
    softmax(scores, i, chances)
    odds = noise[0] / (1 - noise[0])
    for c in range(classes):
        scores[i, c] = log(chances[c] + odds * frequencies[c])
    if label < 0:
        return
    stray = odds * frequencies[label] / (odds * frequencies[label] + chances[label])
    noise[0] = min(max(noise[0] + (stray - noise[0]) / NOISE_MEMORY, LEAST_NOISE), MOST_NOISE)
    for c in range(first, classes):
        p, frequency = (chances[c], frequencies[c]) if c == label else (1 - chances[c], 1 - frequencies[c])
        owed[c] += min(1 - p, small)
        if owed[c] >= small:
            owed[c] -= small
            times = max(1.0, small / (1 - p)) * (1 if c == label else -1)
            observe(mean[c], covariance[c], x, work, p, odds * frequency, times)
            lessons[c] += 1
            if lessons[c] % PERIOD == 0:
                _wander(mean[c], covariance[c], drift, lessons[c])


@subroutine
def _wander(mean: Floats, covariance: Floats, drift: float, lessons: int) -> None:
    """Widen the belief.

    The weights may always grow or shrink together, or early doubt would fix their length for good. The first
    lessons fade, since they were linearised about a poor guess. The bias drifts most, as base rates do.
    """
    square = 0.0
    for a in range(len(mean)):
        square += mean[a] * mean[a]
    stretch = PERIOD * STRETCH / (1 + square * 1e-6)
    fading = 3 * square / len(mean) / (lessons + 10) ** 2
    for a in range(len(mean)):
        value = mean[a]
        for b in range(len(mean)):
            covariance[a, b] += stretch * (value * mean[b])
        # A column that never varies teaches nothing, so its variance would grow without end.
        if covariance[a, a] < 4 + square / 100:
            covariance[a, a] += PERIOD * (fading + (8 * drift if a == 0 else drift))

"""Logistic regression with a full covariance, which learns correlated features from few examples."""

import math
from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Floats, Longs, grown
from stream_perc.core.elementary import log, softmax
from stream_perc.core.jit import inline_subroutine, subroutine
from stream_perc.core.kernel_types import Index, LabelledRows
from stream_perc.core.state import Array, require
from stream_perc.learners.base import Linear
from stream_perc.learners.ensemble.kalman import kalman_update
from stream_perc.learners.ensemble.member import (
    EnsembleMember,
    Forgotten,
    MemberReview,
    MemberRow,
    SharedFeatures,
)
from stream_perc.learners.ensemble.stacker import Prior
from stream_perc.learners.forgetting import ClassMap
from stream_perc.learners.linear.diagonal import to_raw, to_standard

CELLS = 1 << 19
"""The most entries in all the classes' covariances."""
MIN_SURPRISE = 0.05
"""A label with less error is skipped. Such errors are summed, and the label that brings their sum to this is
learned for them all."""
NARROW = 32
"""An update costs the square of the size, so past this size a tight budget raises MIN_SURPRISE with it."""
WIDEN_EVERY = 4
"""The covariance is widened once in this many updates."""
STRETCH = 0.0005
"""The variance, for each update, of a factor common to all the weights."""
NOISE_MEMORY, MIN_NOISE, MAX_NOISE = 300, 0.001, 0.3


class NewtonArrays(NamedTuple):
    mean: Floats
    covariance: Floats
    skipped_error: Floats
    n_updates: Longs
    label_noise: Floats
    """The share of labels that fall at random, by online expectation-maximisation."""
    work: Floats
    process_noise: float
    min_surprise: float


class Newton(EnsembleMember):
    """An extended Kalman filter for each class's weights (after Spiegelhalter and Lauritzen, 1990).

    It allows for labels that fall at random, so a flipped label far from the boundary hardly moves it.
    """

    name, priors = "newton", {"scores": Prior(0.18)}
    cost, needs_columns, averaged = 10, True, True
    process_noise, max_size = 0.0, 128
    schema = {
        "mean": Array(float, "classes", "size"),
        "covariance": Array(float, "classes", "size", "size"),
        "skipped_error": Array(float, "classes"),
        "n_updates": Array(np.int64, "classes"),
        "label_noise": Array(float, 1),
    }

    mean: Floats
    covariance: Floats
    n_updates: Longs

    def __init__(self, shared: SharedFeatures) -> None:
        super().__init__(shared)
        self.on_drift()

    def rebuild(self) -> None:
        require(0 < self.mean.shape[1] <= self.shared.window.width + 1, "mean: does not fit the columns")

    def arrays(self, examples: LabelledRows, budget: float) -> NewtonArrays:
        size = self.mean.shape[1]
        stored = self.mean, self.covariance, self.skipped_error, self.n_updates, self.label_noise
        min_surprise = MIN_SURPRISE * max(1.0, budget * size / NARROW)
        return NewtonArrays(*stored, np.empty(size), self.process_noise, min_surprise)

    @staticmethod
    @inline_subroutine
    def step(arrays: NewtonArrays, row: MemberRow, scores: Floats) -> None:
        _step(arrays, row.dense, row.label, row.class_frequencies, scores, row.work[0])

    def add_classes(self) -> None:
        self._resize()

    def forget_features(self, forgotten: Forgotten) -> None:
        if len(forgotten.columns):
            kept = np.setdiff1d(np.arange(self.mean.shape[1]), forgotten.columns + 1)
            self.mean = self.mean.take(kept, axis=1)
            self.covariance = self.covariance.take(kept, axis=1).take(kept, axis=2)
            self._resize()

    def remap_classes(self, class_map: ClassMap) -> None:
        """With two classes, before or after, the second holds all that is known of their difference."""
        if len(self.mean) == 2:
            self.covariance[0], self.n_updates[0] = self.covariance[1], self.n_updates[1]
        self.mean, self.covariance = class_map.commonest(self.mean), class_map.commonest(self.covariance)
        self.skipped_error = np.zeros(class_map.classes)
        self.n_updates = class_map.commonest(self.n_updates)
        if class_map.classes == 2:
            self.mean, self.covariance[0], self.n_updates[0] = self.mean - self.mean[0], 0, 0
        self.covariance[self.covariance[:, 0, 0] == 0] = np.eye(self.mean.shape[1])
        self._resize()

    def review(self, review: MemberReview) -> None:
        self._resize()

    def on_drift(self) -> None:
        self.mean, self.covariance = np.zeros((0, 0)), np.zeros((0, 0, 0))
        self.skipped_error, self.n_updates = np.zeros(0), np.zeros(0, np.int64)
        self.label_noise = np.full(1, 0.02)

    def linear(self) -> Linear:
        """It covers the features that are its columns, and is exact for values that are not squashed."""
        features, centre, gain = self._columns()
        rule = to_raw(self.mean.T, centre, gain)
        weights, missing = np.zeros((2, features.max(initial=-1) + 1, len(rule.bias)))
        weights[features], missing[features] = rule.weights, rule.missing
        return Linear(weights, missing, rule.bias)

    def adopt(self, rule: Linear) -> None:
        features, centre, gain = self._columns()
        weights, missing = (grown(part, features.max(initial=-1) + 1) for part in rule[:2])
        others = np.delete(missing, features, axis=0).sum(axis=0)
        mean = to_standard(Linear(weights[features], missing[features], rule.bias + others), centre, gain).T
        self.mean[:] = 0
        self.mean[: len(mean)] = mean - mean[0] if len(self.mean) == 2 else mean

    def _columns(self) -> tuple[Longs, Floats, Floats]:
        window, used = self.shared.window, slice(self.mean.shape[1] - 1)
        return window.features[used], window.centre[used], window.gain[used]

    def _resize(self) -> None:
        classes = self.shared.classes
        size = min(self.shared.window.width + 1, self.max_size, math.isqrt(CELLS // classes))
        if self.mean.shape == (classes, size):
            return
        had, kept = len(self.mean), min(size, self.mean.shape[1])
        mean, covariance = np.zeros((classes, size)), np.tile(np.eye(size), (classes, 1, 1))
        mean[:had, :kept] = self.mean[:, :kept]
        covariance[:had, :kept, :kept] = self.covariance[:, :kept, :kept]
        self.mean, self.covariance = mean, covariance
        self.skipped_error = grown(self.skipped_error, classes)[:classes]
        self.n_updates = grown(self.n_updates, classes)[:classes]


class Tracker(Newton):
    """The same with weights that wander, for gradual drift. It outlasts a short trial, for the next drift."""

    name, priors = "tracker", {"scores": Prior(0.05)}
    cost, short_trial, needs_columns, averaged = 40, "exempt", False, False
    process_noise, max_size = 0.01, 32


@subroutine
def _step(
    arrays: NewtonArrays, x: Floats, label: Index, frequencies: Floats, scores: Floats, probabilities: Floats
) -> None:
    mean, covariance, skipped_error, n_updates, noise, work, process_noise, min_surprise = arrays
    classes, size = mean.shape
    # With two classes only the difference matters, so the first keeps weights of zero.
    first = 1 if classes == 2 else 0
    for c in range(first, classes):
        total = 0.0
        for a in range(size):
            total += mean[c, a] * x[a]
        scores[0, c] = total
    softmax(scores, 0, probabilities)
    odds = noise[0] / (1 - noise[0])
    for c in range(classes):
        scores[0, c] = log(probabilities[c] + odds * frequencies[c])
    if label < 0:
        return
    random = odds * frequencies[label] / (odds * frequencies[label] + probabilities[label])
    noise[0] = min(max(noise[0] + (random - noise[0]) / NOISE_MEMORY, MIN_NOISE), MAX_NOISE)
    for c in range(first, classes):
        p, frequency = probabilities[c], frequencies[c]
        if c != label:
            p, frequency = 1 - p, 1 - frequency
        skipped_error[c] += min(1 - p, min_surprise)
        if skipped_error[c] >= min_surprise:
            skipped_error[c] -= min_surprise
            times = max(1.0, min_surprise / (1 - p)) * (1 if c == label else -1)
            kalman_update(mean[c], covariance[c], x, work, p, odds * frequency, times)
            n_updates[c] += 1
            if n_updates[c] % WIDEN_EVERY == 0:
                _widen(mean[c], covariance[c], process_noise, n_updates[c])


@subroutine
def _widen(mean: Floats, covariance: Floats, process_noise: float, n_updates: int) -> None:
    """Add process noise to the covariance.

    The weights may always grow or shrink together, or early doubt would fix their length for good. The first
    updates fade, since they were linearised about a poor guess. The bias drifts most, as base rates do.
    """
    square = 0.0
    for a in range(len(mean)):
        square += mean[a] * mean[a]
    stretch = WIDEN_EVERY * STRETCH / (1 + square * 1e-6)
    fading = 3 * square / len(mean) / (n_updates + 10) ** 2
    for a in range(len(mean)):
        value = mean[a]
        for b in range(len(mean)):
            covariance[a, b] += stretch * (value * mean[b])
        # A column that never varies teaches nothing, so its variance would grow without end.
        if covariance[a, a] < 4 + square / 100:
            covariance[a, a] += WIDEN_EVERY * (fading + (8 * process_noise if a == 0 else process_noise))

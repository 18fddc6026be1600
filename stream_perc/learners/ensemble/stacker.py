"""Weighs several sets of scores by how they lower the log loss together, and detects drift in the result."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Floats
from stream_perc.core.elementary import best_but, golden_fraction, log, softmax
from stream_perc.core.jit import inline_subroutine
from stream_perc.core.kernel_types import Index
from stream_perc.core.state import Array, Named, Stateful, Value, require
from stream_perc.learners.ensemble.kalman import kalman_update

MAX_PENALTY = 10.0
"""No input counts for more than this against a class."""
PROCESS_NOISE = 2e-4
"""The share of its prior variance by which a weight may wander at a label, times the label's surprise.

So the memory is of a number of informative labels, and is long where one class is rare.
"""
INITIAL_SHARE, RAMP = 0.2, 200
"""A weight starts with this share of its prior variance, since the first few labels would only mislead.
The rest is added over about RAMP labels."""
ALARM = 13.0
"""At a steady error rate, the CUSUM reaches this less than once in e^ALARM labels."""
MIN_ERROR_RATE = 0.005
"""The error rate counts as no lower than this, so that it takes several mistakes to raise the alarm."""
ERROR_RATE_MEMORY = 512
SUBSAMPLE_BELOW = 0.1
"""`StackerArrays.subsample_below` under the tightest budget."""
CUSUM, SINCE_DRIFT, ERROR_RATE, N_SEEN, VARIANCE_TO_COME = range(5)


class Prior(NamedTuple):
    """Of an input's weight."""

    weight: float
    variance: float = 0.06


class StackerArrays(NamedTuple):
    weights: Floats
    covariance: Floats
    prior_variances: Floats
    """0 for an input that is disabled."""
    stats: Floats
    inputs: Floats
    """The current row's scores, by input and class."""
    work: Floats
    subsample_below: float
    """A label less surprising than this is learned in proportion less often, and then counts for more."""


class Stacker(Stateful):
    """A Kalman filter over one weight for each named input, shared by the classes."""

    schema = {
        "inputs": Value(list[str], at="_names"),
        "weights": Array(float, "inputs"),
        "prior_variances": Array(float, "inputs"),
        "covariance": Array(float, "inputs", "inputs"),
        "stats": Named("cusum", "since_drift", "error_rate", "n_seen", "variance_to_come"),
    }

    def __init__(self, priors: Mapping[str, Prior]) -> None:
        self._priors, self._names = priors, list(priors)
        self.weights, self.prior_variances = np.array(list(priors.values())).T.copy()
        self.covariance = np.diag(INITIAL_SHARE * self.prior_variances)
        self.stats = np.array([0.0, 0.0, 0.5, 1.0, 1 - INITIAL_SHARE])

    def rebuild(self) -> None:
        """Put the stored inputs in the order of the priors. One that was not stored has no weight."""
        stored, self._names = self._names, list(self._priors)
        require(len(set(stored)) == len(stored) == len(self.weights), "inputs: does not name each weight")
        for name in stored:
            require(name in self._priors, f"inputs: {name}: is unknown to this release")
        at, variances = [self._names.index(name) for name in stored], Stacker(self._priors).prior_variances
        weights, covariance = np.zeros(len(variances)), np.diag(variances)
        weights[at], covariance[np.ix_(at, at)] = self.weights, self.covariance
        variances[at] = self.prior_variances
        self.weights, self.covariance, self.prior_variances = weights, covariance, variances

    @property
    def error_rate(self) -> float:
        return float(self.stats[ERROR_RATE])

    @property
    def labels_since_drift(self) -> int:
        """Once `detect_drift` has found one: the labels since its likeliest moment."""
        return int(self.stats[SINCE_DRIFT])

    def arrays(self, classes: int, budget: float) -> StackerArrays:
        scratch = np.zeros((len(self.weights), classes)), np.empty((2, len(self.weights)))
        arrays = self.weights, self.covariance, self.prior_variances, self.stats, *scratch
        return StackerArrays(*arrays, budget * SUBSAMPLE_BELOW)

    def is_enabled(self, inputs: Iterable[str]) -> bool:
        """Whether any of them is."""
        return bool(self._enabled(inputs))

    def evidence(self, inputs: Iterable[str]) -> float:
        """Wald's statistic against a weight being zero: the highest among these inputs that are enabled."""
        weights, covariance = self.weights, self.covariance
        return float(max(weights[m] * weights[m] / covariance[m, m] for m in self._enabled(inputs)))

    def disable(self, inputs: Iterable[str]) -> None:
        """Condition on their weights being zero, so that inputs like them take up their share."""
        for m in self._enabled(inputs):
            shared, variance = self.covariance[m].copy(), self.covariance[m, m]
            self.weights -= shared * self.weights[m] / variance
            self.covariance -= np.outer(shared, shared) / variance
            self.set_weight(self._names[m], 0.0, 0.0)
            self.prior_variances[m] = 0

    def restart(self, inputs: Iterable[str]) -> None:
        """Enable them with no weight, and with their prior variance, so that they can earn one."""
        for name in inputs:
            self.prior_variances[self._names.index(name)] = variance = self._priors[name].variance
            self.set_weight(name, 0.0, variance)

    def set_weight(self, name: str, weight: float, variance: float) -> None:
        m = self._names.index(name)
        self.covariance[m] = self.covariance[:, m] = 0
        self.weights[m], self.covariance[m, m] = weight, variance

    def _enabled(self, inputs: Iterable[str]) -> list[int]:
        return [m for m in map(self._names.index, inputs) if self.prior_variances[m]]


@inline_subroutine
def stack(stacker: StackerArrays, label: Index, scores: Floats, i: Index, probabilities: Floats) -> None:
    """Sum the inputs into row i of the scores, then learn the label if there is one."""
    weights, _, enabled, stats, inputs, _, subsample_below = stacker
    classes = len(probabilities)
    for c in range(classes):
        scores[i, c] = 0.0
    for m in range(len(weights)):
        if not enabled[m]:
            continue
        top = inputs[m, 0]
        for c in range(1, classes):
            top = max(top, inputs[m, c])
        for c in range(classes):
            inputs[m, c] = max(inputs[m, c] - top, -MAX_PENALTY)
            scores[i, c] += weights[m] * inputs[m, c]
    if label < 0:
        return
    softmax(scores, i, probabilities)
    if 1 - probabilities[label] >= subsample_below * golden_fraction(stats[N_SEEN]):
        _learn(stacker, label, probabilities)


@inline_subroutine
def _learn(stacker: StackerArrays, label: Index, probabilities: Floats) -> None:
    """The label against the rest is a logistic model, whose inputs are the label's leads over the rest."""
    weights, covariance, prior_variances, stats, inputs, work, subsample_below = stacker
    p, rest = probabilities[label], 1e-300
    probabilities[label] = 0.0
    for c in range(len(probabilities)):
        rest += probabilities[c]
    for m in range(len(weights)):
        total = 0.0
        for c in range(len(probabilities)):
            total += probabilities[c] * inputs[m, c]
        work[0, m] = inputs[m, label] - total * (1 / rest) if prior_variances[m] else 0.0
    kalman_update(weights, covariance, work[0], work[1], p, 0.0, max(1.0, subsample_below / rest))
    noise = PROCESS_NOISE * max(1 - p, subsample_below) + stats[VARIANCE_TO_COME] / RAMP
    stats[VARIANCE_TO_COME] = max(0.0, stats[VARIANCE_TO_COME] * (1 - 1 / RAMP) - 1e-9)
    for m in range(len(weights)):
        if covariance[m, m] < prior_variances[m]:
            covariance[m, m] += noise * prior_variances[m]


@inline_subroutine
def detect_drift(stacker: StackerArrays, label: Index, scores: Floats, i: Index) -> bool:
    """Whether the rule has changed, given row i's scores. If so, the weights' variances are widened.

    This is Page's CUSUM of the evidence that a fifth of the answers that used to be right are now wrong.
    """
    stats, wrong = stacker.stats, best_but(scores, i, -1) != label
    evidence = log(0.8 + 0.2 / stats[ERROR_RATE]) if wrong else log(0.8)
    stats[SINCE_DRIFT] = stats[SINCE_DRIFT] + 1 if stats[CUSUM] > 0 else 1.0
    stats[CUSUM] = max(0.0, stats[CUSUM] + evidence)
    stats[N_SEEN] += 1
    step = (wrong - stats[ERROR_RATE]) / min(stats[N_SEEN], ERROR_RATE_MEMORY)
    stats[ERROR_RATE] = max(stats[ERROR_RATE] + step, MIN_ERROR_RATE)
    if stats[CUSUM] < ALARM:
        return False
    stats[CUSUM] = 0.0
    for m in range(len(stacker.weights)):
        stacker.covariance[m, m] += stacker.prior_variances[m]
    return True

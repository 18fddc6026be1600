"""Probabilities from any learner's scores."""

from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Floats, Ints, grown, trimmed
from stream_perc.core.elementary import exp
from stream_perc.core.jit import inline_subroutine, noalloc_kernel, subroutine
from stream_perc.core.state import State

CLASSES, SEEN, SCALE, STREAK, SLOPE, SLOPE_CURVATURE = range(6)
OFFSET, CURVATURE, COUPLING = range(3)
"""For each class. COUPLING is the loss's second derivative in its offset and the slope."""
MEMORY = 4000
"""About how many labels the fit remembers."""
PERIOD = 16
"""Once it remembers that many, one label hardly moves it, so this many share a step."""
FLOOR = 1e-6
LARGEST = 1e300


class Fit(NamedTuple):
    shared: Floats
    by_class: Floats
    gradient: Floats
    """Summed since the last step: the slope's, then each offset's."""
    u: Floats
    """For the rows in hand."""


class Calibrator:
    """Platt scaling, online and for many classes: p = softmax(slope·u + offset), by Newton steps.

    u is how far a class is behind the best, in units of the best's usual lead and squashed into -8 to 0, so
    scores may have any size.
    """

    fit: Fit

    def __init__(self) -> None:
        self.restore({"shared": np.array([2.0, 0.0, 0.0, 0.0, 0.5, 0.0]), "by_class": np.zeros((0, 3))})

    def admit(self, classes: int) -> None:
        """Give a probability to classes that no label has shown, as after mixing."""
        self.fit.shared[CLASSES] = max(self.fit.shared[CLASSES], classes)

    def run(self, scores: Floats, labels: Ints) -> Floats:
        """Each row's probabilities, before its label is learned. Classes not yet met get 0."""
        (shared, by_class, gradient, u), classes = self.fit, scores.shape[1]
        if u.shape[1] < classes:
            u = np.empty((PERIOD, classes))
            self.fit = Fit(shared, grown(by_class, classes), grown(gradient, classes + 1), u)
        chances = np.zeros(scores.shape)
        calibrate(self.fit, scores, labels, chances)
        return chances

    def state(self) -> State:
        shared, by_class, gradient, _ = self.fit
        owed = {"gradient": trimmed(gradient)} if gradient.any() else {}
        return {"shared": shared, "by_class": trimmed(by_class), **owed}

    def restore(self, state: State) -> None:
        gradient = np.array(state.get("gradient", []))
        self.fit = Fit(state["shared"].copy(), state["by_class"].copy(), gradient, np.zeros((0, 0)))


@noalloc_kernel
def calibrate(fit: Fit, scores: Floats, labels: Ints, out: Floats) -> None:
    start = 0
    while start < len(labels):
        classes = min(int(fit.shared[CLASSES]), scores.shape[1])
        # Told that there are two, the compiler unrolls the loops over classes.
        if classes == 2:
            start += _stretch(fit, scores[start:], labels[start:], out[start:], 2)
        else:
            start += _stretch(fit, scores[start:], labels[start:], out[start:], classes)


@inline_subroutine
def _stretch(fit: Fit, scores: Floats, labels: Ints, out: Floats, classes: int) -> int:
    """Take rows up to the next step or new class, and return how many.

    Each stage has a loop of its own, so that the processor can work on several rows at once.
    """
    shared, u = fit.shared, fit.u
    due = shared[SEEN] + (1 if shared[SEEN] < MEMORY else PERIOD - int(shared[SEEN]) % PERIOD)
    size, met = 0, shared[CLASSES]
    while size < min(len(labels), PERIOD) and shared[SEEN] < due and shared[CLASSES] == met:
        lead = _standing(scores[size], shared[SCALE], u[size], classes)
        if labels[size] >= classes:
            shared[CLASSES] = labels[size] + 1
        elif labels[size] >= 0:
            shared[SEEN] += 1
            _follow(shared, lead)
        size += 1
    for i in range(size):
        _chances(fit, u[i], out[i], classes)
    for i in range(size):
        if 0 <= labels[i] < classes:
            _differentiate(fit, u[i], out[i], labels[i], classes)
    if shared[SEEN] == due:
        _step(fit, classes)
    return size


@inline_subroutine
def _standing(scores: Floats, scale: float, u: Floats, classes: int) -> float:
    """Write u, and return the best class's lead."""
    top, second = -np.inf, -np.inf
    for c in range(classes):
        top, second = max(top, scores[c]), max(second, min(top, scores[c]))
    lead = 2 * min(top / 2 - second / 2, LARGEST)
    scale = scale if scale > 0 else max(lead, 1 / LARGEST)
    for c in range(classes):
        behind = min(top / 2 - scores[c] / 2, LARGEST)
        u[c] = -8 * behind / (behind + 4 * scale)
    return lead


@inline_subroutine
def _follow(shared: Floats, lead: float) -> None:
    """Track the usual lead. A run of leads far from it shows that a wild one set it."""
    if lead == 0:
        return
    scale = shared[SCALE]
    shared[STREAK] = 0.0 if scale * 0.001 < lead < scale * 1000 else shared[STREAK] + 1
    if scale == 0 or shared[STREAK] > 8:
        shared[SCALE] = lead
    else:
        shared[SCALE] += (min(lead, 8 * scale) - scale) * (1 / min(shared[SEEN], 256))


@inline_subroutine
def _chances(fit: Fit, u: Floats, chances: Floats, classes: int) -> None:
    """The softmax, by each class's odds against the first."""
    chances[0] = total = 1.0
    for c in range(1, classes):
        offset = fit.by_class[c, OFFSET] - fit.by_class[0, OFFSET]
        chances[c] = exp(fit.shared[SLOPE] * (u[c] - u[0]) + offset)
        total += chances[c]
    share = (1 - classes * FLOOR) / total
    for c in range(classes):
        chances[c] = chances[c] * share + FLOOR


@inline_subroutine
def _differentiate(fit: Fit, u: Floats, chances: Floats, label: int, classes: int) -> None:
    """Add one label's log likelihood to the gradient and the Hessian."""
    shared, by_class, gradient, _ = fit
    mean = spread = 0.0
    for c in range(classes):
        mean += chances[c] * u[c]
    for c in range(classes):
        p = chances[c]
        spread += p * (u[c] - mean) ** 2
        # Twice its diagonal bounds the offsets' block.
        by_class[c, CURVATURE] += 2 * p * (1 - p)
        by_class[c, COUPLING] += p * (u[c] - mean)
        gradient[1 + c] += (c == label) - p
    gradient[0] += u[np.uint32(label)] - mean
    shared[SLOPE_CURVATURE] += spread


@subroutine
def _step(fit: Fit, classes: int) -> None:
    """One Newton step. The Hessian is an arrow, so the offsets are eliminated and the slope found first."""
    shared, by_class, gradient, u = fit
    pull, eliminated, inverse = gradient[0], 0.0, u[0]
    for c in range(classes):
        inverse[c] = 1 / (by_class[c, CURVATURE] + 2)
        pull -= by_class[c, COUPLING] * inverse[c] * gradient[1 + c]
        eliminated += by_class[c, COUPLING] ** 2 * inverse[c]
    slope = shared[SLOPE] + pull / (max(shared[SLOPE_CURVATURE] - eliminated, 0.0) + 1)
    step = min(max(slope, 0.01), 50.0) - shared[SLOPE]
    keep = 1 - (1 / (shared[SEEN] + 1) if shared[SEEN] < MEMORY else PERIOD / MEMORY)
    shared[SLOPE] += step
    shared[SLOPE_CURVATURE] *= keep
    gradient[0] = 0.0
    for c in range(classes):
        by_class[c, OFFSET] += (gradient[1 + c] - by_class[c, COUPLING] * step) * inverse[c]
        by_class[c, CURVATURE] *= keep
        by_class[c, COUPLING] *= keep
        gradient[1 + c] = 0.0

"""Probabilities from any learner's scores."""

from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Floats, Ints, grown
from stream_perc.core.elementary import exp
from stream_perc.core.jit import inline_subroutine, noalloc_kernel, subroutine
from stream_perc.core.state import Array, Group, Named, Stateful, require
from stream_perc.learners.forgetting import ClassMap

CLASSES, SEEN, SCALE, STREAK, SLOPE, SLOPE_CURVATURE, SLOPE_GRADIENT = range(7)
MEMORY = 4000
"""About how many labels the fit remembers."""
PERIOD = 16
"""Once it remembers that many, one label hardly moves it, so this many share a step."""
FLOOR = 1e-6
"""The least probability, which bounds the log loss of one label."""
LARGEST = 1e300
"""Differences between scores are clipped to this, so that sums of them stay finite."""


class _Offsets(NamedTuple):
    """For each class, its offset and the derivatives of the log likelihood in it."""

    offset: Floats
    gradient: Floats
    """Summed since the last step."""
    curvature: Floats
    coupling: Floats
    """The second derivative in the offset and the slope."""


class Fit(NamedTuple):
    shared: Floats
    by_class: _Offsets
    u: Floats
    """Scratch space for PERIOD rows."""


class Calibrator(Stateful):
    """Platt scaling, online and for many classes: p = softmax(slope·u + offset), by Newton steps.

    u is how far a class is behind the best, in units of the best's usual lead and squashed into -8 to 0, so
    scores may have any size.
    """

    schema = {
        "shared": Named(
            "classes", "seen", "scale", "streak", "slope", "slope_curvature", "slope_gradient", at="_shared"
        ),
        "by_class": Group(
            _Offsets,
            dict.fromkeys(("offset", "gradient", "curvature", "coupling"), Array(float, None, trim=True)),
            at="_by_class",
        ),
    }

    fit: Fit

    def __init__(self) -> None:
        self._shared, self._by_class = np.zeros(7), _Offsets(*np.zeros((4, 0)))
        self._shared[CLASSES], self._shared[SLOPE] = 2, 0.5
        self.rebuild()

    def admit(self, classes: int) -> None:
        """Give a probability to classes that no label has shown, as after averaging."""
        self._shared[CLASSES] = max(self._shared[CLASSES], classes)

    def remap_classes(self, mapping: Ints) -> None:
        """A rare class has added little to its curvature, so that tells which is the commoner."""
        class_map = ClassMap(mapping, self._by_class.curvature)
        self._by_class = _Offsets(*map(class_map.commonest, self._by_class))
        self._shared[CLASSES] = class_map.classes
        self.rebuild()

    def run(self, scores: Floats, labels: Ints) -> Floats:
        """Each row's probabilities, before its label is learned. Classes not yet met get 0."""
        if (classes := scores.shape[1]) > self.fit.u.shape[1]:
            self._by_class = _Offsets(*(grown(array, classes) for array in self._by_class))
            self.fit = Fit(self._shared, self._by_class, np.empty((PERIOD, classes)))
        p = np.zeros(scores.shape)
        calibrate(self.fit, scores, labels, p)
        return p

    def rebuild(self) -> None:
        require(self._shared[CLASSES] >= 2 and self._shared[SEEN] >= 0, "shared: has a count out of range")
        self.fit = Fit(self._shared, self._by_class, np.zeros((0, 0)))


@noalloc_kernel
def calibrate(fit: Fit, scores: Floats, labels: Ints, out: Floats) -> None:
    start = 0
    while start < len(labels):
        classes = min(int(fit.shared[CLASSES]), scores.shape[1])
        start += _run_to_next_step(fit, scores[start:], labels[start:], out[start:], classes)


@inline_subroutine
def _run_to_next_step(fit: Fit, scores: Floats, labels: Ints, out: Floats, classes: int) -> int:
    """Take rows up to the next step or new class, and return how many.

    Each stage has a loop of its own, so that the processor can work on several rows at once.
    """
    shared, u = fit.shared, fit.u
    due = shared[SEEN] + (1 if shared[SEEN] < MEMORY else PERIOD - int(shared[SEEN]) % PERIOD)
    size, met = 0, shared[CLASSES]
    while size < min(len(labels), PERIOD) and shared[SEEN] < due and shared[CLASSES] == met:
        lead = _normalise(scores[size], shared[SCALE], u[size], classes)
        if labels[size] >= classes:
            shared[CLASSES] = labels[size] + 1
        elif labels[size] >= 0:
            shared[SEEN] += 1
            _update_scale(shared, lead)
        size += 1
    for i in range(size):
        _softmax(fit, u[i], out[i], classes)
    for i in range(size):
        if 0 <= labels[i] < classes:
            _differentiate(fit, u[i], out[i], labels[i], classes)
    if shared[SEEN] == due:
        _step(fit, classes)
    return size


@inline_subroutine
def _normalise(scores: Floats, scale: float, u: Floats, classes: int) -> float:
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
def _update_scale(shared: Floats, lead: float) -> None:
    """Track the usual lead. A streak of leads far from it shows that an outlier set it, and resets it."""
    if lead == 0:
        return
    scale = shared[SCALE]
    shared[STREAK] = 0.0 if scale * 0.001 < lead < scale * 1000 else shared[STREAK] + 1
    if scale == 0 or shared[STREAK] > 8:
        shared[SCALE] = lead
    else:
        shared[SCALE] += (min(lead, 8 * scale) - scale) * (1 / min(shared[SEEN], 256))


@inline_subroutine
def _softmax(fit: Fit, u: Floats, p: Floats, classes: int) -> None:
    """The softmax, by each class's odds against the first."""
    p[0] = total = 1.0
    for c in range(1, classes):
        offset = fit.by_class.offset[c] - fit.by_class.offset[0]
        p[c] = exp(fit.shared[SLOPE] * (u[c] - u[0]) + offset)
        total += p[c]
    share = (1 - classes * FLOOR) / total
    for c in range(classes):
        p[c] = p[c] * share + FLOOR


@inline_subroutine
def _differentiate(fit: Fit, u: Floats, p: Floats, label: int, classes: int) -> None:
    """Add one label's log likelihood to the gradient and the Hessian."""
    shared, by_class, _ = fit
    mean = spread = 0.0
    for c in range(classes):
        mean += p[c] * u[c]
    for c in range(classes):
        spread += p[c] * (u[c] - mean) ** 2
        # Twice its diagonal bounds the offsets' block.
        by_class.curvature[c] += 2 * p[c] * (1 - p[c])
        by_class.coupling[c] += p[c] * (u[c] - mean)
        by_class.gradient[c] += (c == label) - p[c]
    shared[SLOPE_GRADIENT] += u[np.uint32(label)] - mean
    shared[SLOPE_CURVATURE] += spread


@subroutine
def _step(fit: Fit, classes: int) -> None:
    """One Newton step. The Hessian is an arrow, so the offsets are eliminated and the slope found first."""
    shared, by_class, u = fit
    gradient, eliminated, inverse = shared[SLOPE_GRADIENT], 0.0, u[0]
    for c in range(classes):
        inverse[c] = 1 / (by_class.curvature[c] + 2)
        gradient -= by_class.coupling[c] * inverse[c] * by_class.gradient[c]
        eliminated += by_class.coupling[c] ** 2 * inverse[c]
    slope = shared[SLOPE] + gradient / (max(shared[SLOPE_CURVATURE] - eliminated, 0.0) + 1)
    step = min(max(slope, 0.01), 50.0) - shared[SLOPE]
    keep = 1 - (1 / (shared[SEEN] + 1) if shared[SEEN] < MEMORY else PERIOD / MEMORY)
    shared[SLOPE] += step
    shared[SLOPE_CURVATURE] *= keep
    shared[SLOPE_GRADIENT] = 0.0
    for c in range(classes):
        by_class.offset[c] += (by_class.gradient[c] - by_class.coupling[c] * step) * inverse[c]
        by_class.curvature[c] *= keep
        by_class.coupling[c] *= keep
        by_class.gradient[c] = 0.0

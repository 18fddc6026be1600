"""The learner that serves, its calibration, and the certified perceptron that always runs beside it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Bytes, Flags, Floats, Ints, Longs, Rows
from stream_perc.core.elementary import softmax
from stream_perc.core.examples import Examples
from stream_perc.core.jit import noalloc_kernel
from stream_perc.core.state import Part, State, Stateful
from stream_perc.learners.base import Learner, Linear, Mixable
from stream_perc.learners.calibration import Calibrator
from stream_perc.learners.factory import make_learner
from stream_perc.learners.linear.scaled import CertifiedPerceptron, UpdateObserver
from stream_perc.settings import ModelSettings


class Scores(NamedTuple):
    served: Floats
    probabilities: Floats
    perceptron: Floats


@noalloc_kernel
def _probabilities(scores: Floats, out: Floats) -> None:
    for i in range(len(scores)):
        softmax(scores, i, out[i])


class Serving(Stateful):
    schema = {"perceptron": Part(), "learner": Part(at="_own_learner"), "calibrator": Part()}

    def __init__(self, settings: ModelSettings, observer: UpdateObserver | None) -> None:
        self._settings = settings
        self.perceptron = CertifiedPerceptron(settings.scale, settings.bias, observer)
        self.learner: Learner = (
            self.perceptron if settings.learner == "perceptron" else make_learner(settings)
        )
        self.calibrator = Calibrator()

    def run(self, batch: Examples) -> Scores:
        perceptron = self.perceptron.run(batch)
        served = perceptron if self.learner is self.perceptron else self.learner.run(batch)
        if not self.learner.calibrated:
            return Scores(served, self.calibrator.run(served, batch.labels), perceptron)
        probabilities = np.empty_like(served)
        _probabilities(served, probabilities)
        return Scores(served, probabilities, perceptron)

    def linear(self) -> tuple[str, Linear]:
        """The serving learner's rule if it has one, else the certified perceptron's, and whose it is."""
        name, rule = self.learner.linear_member or self._settings.learner, self.learner.linear()
        if rule is None:
            name, rule = "perceptron", self.perceptron.linear()
        assert rule is not None
        return name, rule

    def mixable(self) -> dict[str, Mixable]:
        return self.learner.mixable(self._settings.learner)

    def recent_examples(self) -> Examples | None:
        return self.learner.recent_examples()

    def learn_from_peers(self, examples: Examples, own: Flags) -> None:
        self.learner.learn_from_peers(examples, own)

    def prepare_to_mix(self, kinds: Bytes, classes: int) -> None:
        """Make room for others' features and classes. The certified perceptron itself is never mixed."""
        self._detach_learner()
        nothing = Rows.empty(), np.zeros(0, np.int32)
        self.run(Examples.of(*nothing, classes=max(classes, 2), kinds=kinds))
        self.calibrator.admit(classes)

    def forget_features(self, features: Longs) -> None:
        """See `Learner`. The certified perceptron loses those weights: its certificate must allow for it."""
        self.perceptron.forget_features(features)
        if self.learner is not self.perceptron:
            self.learner.forget_features(features)

    def remap_classes(self, mapping: Ints) -> None:
        """See `Learner`. The certified perceptron starts over, so its certificate must too."""
        self.start_over(self.perceptron.observer)
        self.learner.remap_classes(mapping)
        self.calibrator.remap_classes(mapping)

    def start_over(self, observer: UpdateObserver | None) -> None:
        """The certified perceptron starts from zero, and the serving learner goes on as it was."""
        self._detach_learner()
        self.perceptron = CertifiedPerceptron(self._settings.scale, self._settings.bias, observer)

    def _detach_learner(self) -> None:
        """If the certified perceptron serves, let a copy of it serve from now on."""
        if self.learner is self.perceptron:
            self.learner = self.perceptron.detached()

    @property
    def _own_learner(self) -> Learner | None:
        return None if self.learner is self.perceptron else self.learner

    @_own_learner.setter
    def _own_learner(self, learner: Learner | None) -> None:
        self.learner = learner or self.perceptron

    def restore(self, state: State, shared: Mapping[str, int] | None = None) -> None:
        if state.get("learner"):
            self._detach_learner()
        super().restore(state, shared)

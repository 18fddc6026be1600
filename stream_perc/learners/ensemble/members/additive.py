"""An additive model, for bent effects, codes sent as numbers, and text."""

import numpy as np

from stream_perc.core.arrays import Floats
from stream_perc.core.jit import inline_subroutine
from stream_perc.core.kernel_types import LabelledRows
from stream_perc.core.state import Array
from stream_perc.learners.ensemble.member import EnsembleMember, Forgotten, MemberRow, SharedFeatures
from stream_perc.learners.ensemble.stacker import Prior
from stream_perc.learners.forgetting import ClassMap
from stream_perc.learners.linear.diagonal import remapped_table
from stream_perc.learners.linear.logistic import logistic_step


class Additive(EnsembleMember):
    """The rule of `Logistic` over terms: a generalised additive model (Hastie and Tibshirani, 1986)."""

    name, priors = "additive", {"scores": Prior(0.15)}
    schema = {"weights": Array(float, None, None, 2, trim=True)}

    def __init__(self, shared: SharedFeatures) -> None:
        super().__init__(shared)
        self.weights = np.zeros((0, 2, 2))

    def arrays(self, examples: LabelledRows, budget: float) -> Floats:
        self.weights = self.shared.terms.reserve(self.weights, self.shared.classes, examples.longest)
        return self.weights

    @staticmethod
    @inline_subroutine
    def step(weights: Floats, row: MemberRow, scores: Floats) -> None:
        logistic_step(weights, row.terms, row.label, scores, 0, row.work)

    def add_classes(self) -> None:
        self.weights = self.shared.terms.reserve(self.weights, self.shared.classes)

    def forget_features(self, forgotten: Forgotten) -> None:
        self.weights = forgotten.terms.of(self.weights)

    def remap_classes(self, class_map: ClassMap) -> None:
        self.weights = remapped_table(self.weights, class_map)

    def on_drift(self) -> None:
        """Rare terms take long to learn again, so the weights are only halved, with their certainty."""
        self.weights /= 2

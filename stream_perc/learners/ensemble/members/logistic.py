"""The `logistic` learner as a member."""

from typing import NamedTuple

from stream_perc.core.arrays import Floats
from stream_perc.core.jit import inline_subroutine
from stream_perc.core.kernel_types import LabelledRows, SparseVector
from stream_perc.core.state import Array
from stream_perc.learners.base import Linear
from stream_perc.learners.ensemble.member import EnsembleMember, Forgotten, MemberRow, SharedFeatures
from stream_perc.learners.ensemble.stacker import Prior
from stream_perc.learners.forgetting import ClassMap, clear_rows
from stream_perc.learners.linear.diagonal import add_bias, remapped_table
from stream_perc.learners.linear.logistic import Logistic, logistic_step


class LogisticArrays(NamedTuple):
    table: Floats
    x: SparseVector


class LogisticMember(EnsembleMember):
    """`Logistic` on the shared scaler. It sees every feature, so it suits wide data."""

    name, priors, averaged = "logistic", {"scores": Prior(0.1)}, True
    schema = {"weights": Array(float, None, None, 2, trim=True, at="_learner.table")}

    def __init__(self, shared: SharedFeatures) -> None:
        super().__init__(shared)
        self._learner = Logistic(shared.scaler)

    def rebuild(self) -> None:
        self._learner.classes = self.shared.classes

    def arrays(self, examples: LabelledRows, budget: float) -> LogisticArrays:
        return LogisticArrays(
            self._learner.reserve(len(examples.kinds)), SparseVector.empty(examples.longest + 1)
        )

    @staticmethod
    @inline_subroutine
    def step(arrays: LogisticArrays, row: MemberRow, scores: Floats) -> None:
        add_bias(row.scaled, len(arrays.table), arrays.x)
        logistic_step(arrays.table, arrays.x, row.label, scores, 0, row.work)

    def add_classes(self) -> None:
        self._learner.ensure_classes(self.shared.classes)

    def forget_features(self, forgotten: Forgotten) -> None:
        clear_rows(self._learner.table, forgotten.features + 1)

    def remap_classes(self, class_map: ClassMap) -> None:
        self._learner.table = remapped_table(self._learner.table, class_map)
        self.rebuild()

    def on_drift(self) -> None:
        """Rare features take long to learn again, so the weights are only halved, with their certainty."""
        self._learner.table /= 2

    def linear(self) -> Linear:
        return self._learner.linear()

    def adopt(self, rule: Linear) -> None:
        self._learner.adopt(rule)

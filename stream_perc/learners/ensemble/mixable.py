"""The pool's linear members as they are averaged with those of other partitions."""

from typing import NamedTuple, Protocol

import numpy as np

from stream_perc.core.arrays import Floats, Longs, grown
from stream_perc.learners.base import Linear
from stream_perc.learners.ensemble.base_learners import BaseLearners
from stream_perc.learners.linear.diagonal import to_raw, to_standard


class Host(Protocol):
    team: BaseLearners

    def admit(self, classes: int) -> None: ...


class MixedLogistic(NamedTuple):
    pool: Host

    def linear(self) -> Linear:
        return self.pool.team.logistic.linear()

    def adopt(self, rule: Linear) -> None:
        self.pool.admit(len(rule.bias))
        self.pool.team.logistic.adopt(rule)


class MixedNewton(NamedTuple):
    """Its rule covers the features that are its columns, and is exact for values that are not squashed."""

    pool: Host

    def linear(self) -> Linear:
        features, centre, gain = self._columns()
        rule = to_raw(self.pool.team.newton.mean.T, centre, gain)
        weights, missing = np.zeros((2, features.max(initial=-1) + 1, len(rule.bias)))
        weights[features], missing[features] = rule.weights, rule.missing
        return Linear(weights, missing, rule.bias)

    def adopt(self, rule: Linear) -> None:
        self.pool.admit(len(rule.bias))
        features, centre, gain = self._columns()
        weights, missing = (grown(part, features.max(initial=-1) + 1) for part in rule[:2])
        others = np.delete(missing, features, axis=0).sum(axis=0)
        mean = to_standard(Linear(weights[features], missing[features], rule.bias + others), centre, gain).T
        self.pool.team.newton.adopt(mean)

    def _columns(self) -> tuple[Longs, Floats, Floats]:
        columns, used = self.pool.team.columns, slice(self.pool.team.newton.mean.shape[1] - 1)
        return columns.features[used], columns.centre[used], columns.gain[used]

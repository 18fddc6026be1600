"""The margin or the separator that the user expects, checked against the stream."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Any

import msgspec
import numpy as np

from stream_perc.certificate.constraints import blocks, weakest
from stream_perc.core.arrays import Floats, Ints, Longs, grown
from stream_perc.core.examples import HASHED
from stream_perc.errors import UserError
from stream_perc.features.classes import Classes
from stream_perc.features.vocabulary import Vocabulary, has_hashed
from stream_perc.learners.forgetting import clear_rows
from stream_perc.learners.linear.trace import UpdateTrace
from stream_perc.settings import ModelSettings

ROUNDING = 1e-9
"""A ratio must pass 1 by this much to refute anything."""


class _ExportedRule(msgspec.Struct):
    weights: Annotated[dict[str, dict[str, float]], msgspec.Meta(min_length=1)]
    bias: dict[str, float] = {}


class ReferenceSeparator:
    """A separator in the format of `export`, scaled to length 1."""

    def __init__(self, settings: ModelSettings, vocabulary: Vocabulary, classes: Classes) -> None:
        try:
            given = msgspec.convert(settings.reference, _ExportedRule)
        except msgspec.ValidationError as error:
            raise UserError(f"--reference is not in the format of `export`: {error}") from None
        self._names = list(given.weights | given.bias)
        self._weights = [given.weights.get(name, {}) for name in self._names]
        self._bias = np.array([given.bias.get(name, 0.0) for name in self._names])
        if not settings.bias and self._bias.any():
            raise UserError("--reference has a bias, so it promises nothing of a perceptron with --no-bias")
        if len(self._names) == 2:
            first, second = self._weights
            lead = {name: first.get(name, 0.0) - second.get(name, 0.0) for name in first | second}
            self._weights, self._bias = [lead], self._bias[:1] - self._bias[1]
        self._length = math.hypot(*self._bias, *(w for column in self._weights for w in column.values()))
        if not 0 < self._length < math.inf:
            raise UserError("--reference separates nothing: its weights must be finite and not all zero")
        self._vocabulary, self._classes = vocabulary, classes
        self._matrix, self._named = self._bias[None] / self._length, np.zeros(0, np.bool_)

    @property
    def blocks(self) -> int:
        """‖z‖²/‖x‖² in the space that this separator lives in."""
        return blocks(max(len(self._weights), 2))

    def margins(self, trace: UpdateTrace) -> Floats:
        """The margin on each example, or 0 on one of a class that it does not know."""
        self._matrix = grown(self._matrix, 2 * self._vocabulary.size + 1)
        self._named, rows = grown(self._named, self._vocabulary.size), trace.raw.rows
        features = rows.indices[rows.indptr[0] : rows.indptr[-1]]
        for j in np.unique(features[~self._named[features]]).tolist():
            name = self._vocabulary.name(j)
            self._matrix[2 * j + 1] = [column.get(name, 0.0) / self._length for column in self._weights]
            self._named[j] = True
        column = self._columns()[trace.raw.labels]
        return weakest(self._matrix, trace.scaled, np.maximum(column, 0))[0] * (column >= 0)

    def forget_features(self, features: Longs) -> None:
        clear_rows(self._named, features)

    def _columns(self) -> Ints:
        """Each class's column. With one column, 1 is its own class and 0 the first other to have come."""
        columns = np.full(max(self._classes.size, 2), -1, np.int32)
        for column, name in reversed(list(enumerate(self._names))):
            if (number := self._classes.find(name)) is not None:
                columns[number] = 1 - column if len(self._weights) == 1 else column
        if len(self._names) == 1:
            columns[columns.argmin()] = 0
        return columns


@dataclass
class HypothesisStats:
    updates: int = 0
    max_square: float = 0.0
    """The largest ‖x‖²."""
    peak: float = 0.0
    """The most that updates / (max_square · (1 + forgettings)) has been, since a refutation stands."""
    margin: float | None = None
    """The reference's, up to its first wrong record."""
    wrong: dict[str, Any] | None = None
    hashed: bool = False
    """An example has had a hashed feature, so the margin of the records no longer bounds the updates."""


class MarginHypothesis:
    """Under --scale none, where the perceptron's examples are the raw ones.

    A perceptron that has dropped some of its weights S times makes at most (1 + S)·(R/γ)² updates.
    """

    def __init__(self, settings: ModelSettings, vocabulary: Vocabulary, classes: Classes) -> None:
        self._expected = settings.expect_margin
        if self._expected is not None and not 0 < self._expected < math.inf:
            raise UserError("--expect-margin must be a number above zero")
        self._reference = (
            None if settings.reference is None else ReferenceSeparator(settings, vocabulary, classes)
        )
        self._vocabulary, self.stats = vocabulary, HypothesisStats()

    def begin(self, updates: int, max_square: float, forgettings: int) -> None:
        """Start from a perceptron that has made these updates, with this largest ‖x‖²."""
        hashed = updates > 0 and HASHED in self._vocabulary.kinds
        peak = updates / max_square / (1 + forgettings) if max_square > 1e-290 and not hashed else 0.0
        self.stats = HypothesisStats(updates, max_square, peak, hashed=hashed)

    def resume(self, stats: HypothesisStats) -> None:
        """Go on from stored figures. Those of a reference that is no longer given are dropped."""
        self.stats = stats if self._reference else replace(stats, margin=None, wrong=None)

    def forget_features(self, features: Longs) -> None:
        if self._reference:
            self._reference.forget_features(features)

    def observe(self, trace: UpdateTrace, forgettings: int) -> None:
        stats, hashed = self.stats, has_hashed(trace.raw)
        squares = np.maximum(np.maximum.accumulate(trace.squares), stats.max_square)
        updates = stats.updates + np.cumsum(trace.rival >= 0)
        shares = np.divide(updates, squares, out=np.zeros(len(squares)), where=squares > 1e-290)
        stats.updates, stats.max_square = int(updates[-1]), float(squares[-1])
        shares[np.logical_or.accumulate(hashed) | stats.hashed] = 0
        stats.peak = max(stats.peak, float(shares.max()) / (1 + forgettings))
        stats.hashed |= bool(hashed.any())
        if self._reference and not stats.wrong:
            margins = np.where(hashed, math.inf, self._reference.margins(trace))
            if (margins <= 0).any():
                first = int((margins <= 0).argmax())
                stats.wrong, margins = trace.raw.origins.describe(first), margins[:first]
            if margins.min(initial=math.inf) < math.inf:
                stats.margin = min(stats.margin or math.inf, float(margins.min()))

    def report(self, classes: int, forgettings: int) -> dict[str, Any]:
        stats, margin, stretch = self.stats, self._expected, blocks(classes)
        if margin is None and self._reference:
            margin, stretch = stats.margin, self._reference.blocks
        bound = ratio = None
        if margin:
            bound = (
                math.inf if stats.hashed else (1 + forgettings) * stretch * stats.max_square / margin / margin
            )
            highest = stats.peak * margin * margin / stretch
            ratio = highest if highest > 1 + ROUNDING or not bound else stats.updates / bound
            ratio = None if stats.hashed and highest <= 1 + ROUNDING else ratio
        return {
            "expected_margin": margin,
            "expected_bound": bound if bound is None or bound < math.inf else None,
            "expected_ratio": ratio if ratio is None or ratio < math.inf else None,
            "reference_wrong": stats.wrong,
            "belief_refuted": bool(stats.wrong or (ratio or 0) > 1 + ROUNDING),
        }

"""The margin or the separator that the user believes in, held against the stream."""

import math
from dataclasses import asdict, dataclass
from typing import Annotated, Any

import msgspec
import numpy as np

from stream_perc.certificate.constraints import blocks, squares_of, weakest
from stream_perc.core.arrays import Floats, Ints, grown
from stream_perc.core.state import State
from stream_perc.errors import UserError
from stream_perc.features.classes import Classes
from stream_perc.features.vocabulary import Vocabulary
from stream_perc.learners.linear.trace import UpdateTrace
from stream_perc.settings import ModelSettings

ROUNDING = 1e-9
"""A ratio must pass 1 by this much to refute anything."""


class _Separator(msgspec.Struct):
    weights: Annotated[dict[str, dict[str, float]], msgspec.Meta(min_length=1)]
    bias: dict[str, float] = {}


class Reference:
    """A separator in the format of `export`, scaled to length 1."""

    def __init__(self, settings: ModelSettings, vocabulary: Vocabulary, classes: Classes) -> None:
        try:
            given = msgspec.convert(settings.reference, _Separator)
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
        self._matrix, self._named = self._bias[None] / self._length, 0

    @property
    def blocks(self) -> int:
        """‖z‖²/‖x‖² in the space that this separator lives in."""
        return blocks(max(len(self._weights), 2))

    def margins(self, evidence: UpdateTrace) -> Floats:
        """The margin on each example, or 0 on one of a class that it does not know."""
        self._matrix = grown(self._matrix, 2 * self._vocabulary.size + 1)
        for j in range(self._named, self._vocabulary.size):
            name = self._vocabulary.name(j)
            self._matrix[2 * j + 1] = [column.get(name, 0.0) / self._length for column in self._weights]
        self._named = self._vocabulary.size
        column = self._columns()[evidence.raw.labels]
        return weakest(self._matrix, evidence.scaled, np.maximum(column, 0))[0] * (column >= 0)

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
class _Record:
    updates: int = 0
    square: float = 0.0
    """The largest ‖x‖²."""
    peak: float = 0.0
    """The most that updates / square has been. A longer example lowers it, but unproves nothing."""
    margin: float | None = None
    """The reference's, up to its first wrong record."""
    wrong: dict[str, Any] | None = None


class MarginHypothesis:
    """Under --scale none, where the perceptron's examples are the raw ones."""

    def __init__(self, settings: ModelSettings, vocabulary: Vocabulary, classes: Classes) -> None:
        self._expected = settings.expect_margin
        if self._expected is not None and not 0 < self._expected < math.inf:
            raise UserError("--expect-margin must be a number above zero")
        self._reference = None if settings.reference is None else Reference(settings, vocabulary, classes)
        self._record = _Record()

    def begin(self, updates: int, square: float) -> None:
        """Hold the belief against a perceptron that has made these updates, with this largest ‖x‖²."""
        self._record = _Record(updates, square, updates / square if square > 1e-290 else 0.0)

    def observe(self, evidence: UpdateTrace) -> None:
        record = self._record
        squares = np.maximum(np.maximum.accumulate(squares_of(evidence.scaled)), record.square)
        updates = record.updates + np.cumsum(evidence.rival >= 0)
        shares = np.divide(updates, squares, out=np.zeros(len(squares)), where=squares > 1e-290)
        record.updates, record.square = int(updates[-1]), float(squares[-1])
        record.peak = max(record.peak, float(shares.max()))
        if self._reference and not record.wrong:
            margins = self._reference.margins(evidence)
            if (margins <= 0).any():
                first = int((margins <= 0).argmax())
                record.wrong, margins = evidence.raw.origins.describe(first), margins[:first]
            if len(margins):
                record.margin = min(record.margin or math.inf, float(margins.min()))

    def report(self, classes: int) -> dict[str, Any]:
        record, margin, stretch = self._record, self._expected, blocks(classes)
        if margin is None and self._reference:
            margin, stretch = record.margin, self._reference.blocks
        bound = ratio = None
        if margin:
            bound = stretch * record.square / margin / margin
            highest = record.peak * margin * margin / stretch
            ratio = highest if highest > 1 + ROUNDING or not bound else record.updates / bound
        return {
            "expected_margin": margin,
            "expected_bound": bound if bound is None or bound < math.inf else None,
            "expected_ratio": ratio if ratio is None or ratio < math.inf else None,
            "reference_wrong": record.wrong,
            "belief_refuted": bool(record.wrong or (ratio or 0) > 1 + ROUNDING),
        }

    def state(self) -> State:
        return asdict(self._record)

    def restore(self, state: State) -> None:
        self._record = _Record(**state)
        if not self._reference:
            self._record.margin = self._record.wrong = None

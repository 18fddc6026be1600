"""A file's labelled records, or an even sample of them, as the certified perceptron sees them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from stream_perc.certificate.constraints import Constraints, weakest
from stream_perc.core.arrays import Floats, Rows, grown
from stream_perc.core.buffers import ExampleBuffer
from stream_perc.core.examples import Examples, Origins
from stream_perc.decode.decoder import Decoder
from stream_perc.decode.parts import Source
from stream_perc.errors import UserError
from stream_perc.evaluation.label_warnings import LabelSource
from stream_perc.features.labels import text_of
from stream_perc.learners.base import Linear
from stream_perc.learners.export import fitted
from stream_perc.learners.linear.perceptron import Weights
from stream_perc.model.model import Model
from stream_perc.settings import ModelSettings

MAX_RECORDS = 20_000
MAX_VALUES = 1_000_000
MAX_PRODUCTS = 12_000_000
"""Limits on the records kept, on their values, and on their values times the classes."""


@dataclass(frozen=True)
class FileSample:
    """Weights, here, are a matrix on the features of `examples`, with one column for two classes."""

    model: Model
    """Has learned the whole file."""
    raw: Examples
    scaled: Rows
    shrink: Floats
    examples: Constraints

    @property
    def size(self) -> int:
        return self.raw.rows.size

    @property
    def radius(self) -> float:
        return float(np.sqrt(self.examples.squares.max()))

    @property
    def batch(self) -> Examples:
        """The examples, for the perceptron and its variants."""
        examples = self.examples
        kinds = np.zeros(len(examples.features), np.uint8)
        return Examples(examples.rows, examples.labels, examples.classes, kinds, Origins.numbered(self.size))

    def leads(self, weights: Floats) -> Floats:
        """Each example's lowest w·z."""
        return weakest(weights, self.examples.rows, self.examples.labels)[0]

    def error(self, weights: Floats) -> float:
        return float(np.mean(self.leads(weights) <= 0))

    def weights_of(self, columns: Floats) -> Floats:
        """From a column for each class, which may lack the last features."""
        width = len(self.examples.features)
        return Weights.by_class(grown(columns, width)[:width]).array

    def from_raw(self, rule: Linear) -> Floats:
        whole = fitted(rule, len(self.raw.kinds), self.raw.classes)
        return self.weights_of(self.model.scaler.from_raw(*whole, self.raw.kinds)[self.examples.features])

    def to_raw(self, weights: Floats) -> Linear:
        columns = np.zeros((2 * len(self.raw.kinds) + 1, self.raw.classes))
        columns[self.examples.features, -weights.shape[1] :] = weights
        return Linear(*self.model.scaler.to_raw(columns))


def read(sources: Iterable[Source], settings: ModelSettings) -> FileSample:
    model = Model(replace(settings, learner="perceptron", freeze=False))
    model.forgetting.stop()  # The sample's rows must keep their meaning to the end of the file.
    model.classes.keeps_all = True  # The sample holds class numbers, and a witness may need any record.
    decoder, reservoir = Decoder(settings.events), _Reservoir()
    for source in sources:
        for _, events in decoder.decode(source).split():
            for result in model.step(events)[1]:
                for examples in result.scored:
                    reservoir.offer(examples)
    if model.classes.size < 2:
        names = model.classes.names
        seen = f"every label is {text_of(names[0])!r}" if model.version else "no event met a label"
        raise UserError(
            model.missing_label(LabelSource(finite=True)) or f"explain needs two classes or more, but {seen}"
        )
    raw = reservoir.trimmed()._replace(classes=model.classes.size, kinds=model.features.vocabulary.kinds)
    scaled, shrink, _ = model.scaler.apply(raw._replace(labels=np.full_like(raw.labels, -1)))
    if not raw.rows.data.any():
        raise UserError("explain needs features, but the labelled events have none that is not zero")
    return FileSample(model, raw, scaled, shrink, Constraints.of(scaled, raw.labels, raw.classes))


class _Reservoir:
    """Keeps, in their order, the examples with the lowest random keys, and the first of each class."""

    def __init__(self) -> None:
        self._rng, self._buffer = np.random.default_rng(0), ExampleBuffer()
        self._keys: list[Floats] = []
        self._threshold, self._classes, self._values = 1.0, 0, 0

    def offer(self, batch: Examples) -> None:
        keys = self._rng.random(batch.size)
        met = np.maximum.accumulate(np.append(self._classes, batch.labels + 1))
        keys[np.diff(met) > 0], self._classes = -1, int(met[-1])
        chosen = np.flatnonzero(keys < self._threshold)
        self._buffer.append(batch, chosen)
        self._keys.append(keys[chosen])
        self._values += int(np.diff(batch.rows.indptr)[chosen].sum()) + len(chosen)
        if self._values > 2 * MAX_VALUES:
            self.trimmed()

    def trimmed(self) -> Examples:
        keys = np.concatenate(self._keys)
        order = np.argsort(keys, kind="stable")
        values = np.cumsum(np.diff(self._buffer.held.rows.indptr)[order] + 1)
        room = min(MAX_VALUES, MAX_PRODUCTS // self._classes)
        count = max(min(int(np.searchsorted(values, room, side="right")), MAX_RECORDS), self._classes)
        if count < len(order):
            self._threshold = keys[order[count]]
        self._buffer.keep(kept := np.sort(order[:count]))
        self._keys, self._values = [keys[kept]], int(values[count - 1])
        return self._buffer.held

"""A perceptron, or one of its variants, behind the fixed feature map."""

from typing import Protocol

import numpy as np

from stream_perc.core.arrays import Floats, Ints, Longs
from stream_perc.core.buffers import ExampleBuffer
from stream_perc.core.examples import Examples, Origins, StoredOrigins
from stream_perc.core.state import Part, Value, require
from stream_perc.features.fixed_scaler import FixedScaler
from stream_perc.learners.base import Learner, Linear
from stream_perc.learners.forgetting import ClassMap, without_features
from stream_perc.learners.linear.perceptron import Perceptron
from stream_perc.learners.linear.trace import UpdateTrace

WARM_UP = 256
"""The scale is fitted at 2, 4, … this many labels. Each time, the learner starts over on them."""
LAST_CHECK = 4096
"""As the labels go on doubling, the scale is checked on the latest WARM_UP, in case wild values set it.
It is final once it passes at this many or more."""
MAX_INDICATORS = 2**21
"""A scaled row has an entry for each centred number that it lacks. Rows go in parts of about this many."""
MAX_ADOPTED = 1e100
"""An averaged weight this large comes from a peer's extreme scale. It is dropped, or scores overflow."""


class UpdateObserver(Protocol):
    def observe(self, trace: UpdateTrace) -> None: ...

    def restart(self) -> None: ...

    def start_over(self) -> None: ...


class Scaled(Learner):
    """Scales raw rows for a variant. During the warm-up it keeps them, to fit the scale on."""

    schema = {
        "scaler": Part(at="scale"),
        "variant": Part(),
        "warming": Value(bool),
        "warm_up_labels": Value(int, at="_n_seen"),
        "warm_up": Part(at="_kept"),
    }

    observer: UpdateObserver | None = None
    """Is shown each labelled example, with the update that it made."""

    def __init__(self, make: type[Perceptron], scale: str, bias: bool) -> None:
        self.scale = FixedScaler(scale, bias)
        self.variant = make()
        self._make = make
        self.warming = scale == "standard"
        self._kept, self._n_seen = ExampleBuffer(), 0
        self._kinds = np.zeros(0, np.uint8)

    def run(self, batch: Examples) -> Floats:
        parts = []
        while self.warming and (labelled := np.flatnonzero(batch.labels >= 0)).size:
            due = self.until_refit()
            cut = labelled[due - 1] + 1 if due <= len(labelled) else batch.size
            parts.append(self._step(batch.take(slice(cut))))
            if len(kept := labelled[max(due - WARM_UP, 0) : due]):
                self._kept.append(batch, kept)
            self._n_seen += min(due, len(labelled))
            if due <= len(labelled):
                (self._refit if self._n_seen <= WARM_UP else self._check)(self._kept.held)
            batch = batch.take(slice(cut, None))
        last = self._step(batch)
        return np.concatenate([*parts, last]) if parts else last

    def forget_features(self, features: Longs) -> None:
        """A number that has long been missing has acted as a second bias, which the first takes over."""
        self._forget(features, into_bias=self.scale.indicators(features))

    def remap_classes(self, mapping: Ints) -> None:
        class_map = ClassMap(mapping)
        self.variant.remap_classes(class_map)
        self._kept.held = class_map.examples(self._kept.held)

    def until_refit(self) -> int:
        """While it is warming up, the labels that it takes to reach the next fit or check."""
        return max(2, 1 << self._n_seen.bit_length()) - self._n_seen

    def linear(self) -> Linear | None:
        weights = self.variant.weights()
        return None if weights is None else Linear(*self.scale.to_raw(weights))

    def adopt(self, rule: Linear) -> None:
        """Features that came after the last batch are left out: show the learner an empty one first."""
        weights = self.scale.from_raw(*rule, self._kinds)
        self.variant.adopt(np.where(np.abs(weights) < MAX_ADOPTED, weights, 0.0))

    def rebuild(self) -> None:
        require(self._kept.size < WARM_UP, "warm_up: has too many examples")
        require(self._kept.size <= self._n_seen, "warm_up_labels: is fewer than the examples")

    def _forget(self, features: Longs, into_bias: Longs) -> None:
        self.variant.forget_features(np.concatenate([2 * features + 1, 2 * features + 2]), into_bias)
        self.scale.forget_features(features)
        self._kept.held = without_features(self._kept.held, features)

    def _refit(self, examples: Examples) -> None:
        self.scale.fit(examples)
        self.variant = self._make()
        if self.observer:
            self.observer.restart()
        self._step(examples)
        if self._n_seen == WARM_UP:
            self._kept.clear()

    def _check(self, examples: Examples) -> None:
        """The theorem holds under one scale, so under a new one the learner starts from zero."""
        if self.scale.is_far_off(examples):
            self.scale.fit(examples)
            self.variant = self._make()
            if self.observer:
                self.observer.start_over()
        else:
            self.warming = self._n_seen < LAST_CHECK
        self._kept.clear()

    def _step(self, batch: Examples) -> Floats:
        size = 1 + MAX_INDICATORS // (1 + len(self.scale.map.centred))
        if batch.size > size:
            starts = range(0, batch.size, size)
            return np.concatenate([self._step(batch.take(slice(at, at + size))) for at in starts])
        self._kinds = batch.kinds
        mapped = self.scale.apply(batch)
        # The variants take only the number of features from the kinds.
        kinds = np.ndarray(2 * len(batch.kinds) + 1, np.uint8, b"\0", strides=(0,))
        scores = self.variant.run(batch._replace(rows=mapped.rows, kinds=kinds))
        if self.observer and (count := np.count_nonzero(batch.labels >= 0)):
            rivals = self.variant.rivals
            if count < batch.size:
                which = np.flatnonzero(batch.labels >= 0)
                batch, mapped, rivals = batch.take(which), mapped.take(which), rivals[which]
            self.observer.observe(UpdateTrace(batch, *mapped, rivals))
        return scores


class CertifiedPerceptron(Scaled):
    """The classic perceptron, which passes each example and update to its certificate."""

    schema = {**Scaled.schema, "warm_up_origins": StoredOrigins(at="_origins", hashed=False)}

    def __init__(self, scale: str, bias: bool, observer: UpdateObserver | None) -> None:
        super().__init__(Perceptron, scale, bias)
        self.observer, self._options = observer, (scale, bias)

    def forget_features(self, features: Longs) -> None:
        """The other weights stay the sum of the updates, as the certificate needs."""
        self._forget(features, into_bias=features[:0])

    def needed_features(self) -> Longs:
        """The certificate cannot do without the centred ones, or those of examples yet to be replayed."""
        rows = self._kept.held.rows
        return np.union1d(self.scale.map.centred, rows.indices[rows.indptr[0] : rows.indptr[-1]]).astype(
            np.int64
        )

    def detached(self) -> Scaled:
        """A copy that goes on alone, and passes nothing to the certificate."""
        clone = Scaled(Perceptron, *self._options)
        clone.restore({name: part for name, part in self.state().items() if name in Scaled.schema})
        return clone

    @property
    def _origins(self) -> Origins:
        """A witness may name the warm-up's examples. No prediction depends on where they came from."""
        return self._kept.held.origins

    @_origins.setter
    def _origins(self, origins: Origins) -> None:
        require(len(origins.offset) == self._kept.size, "warm_up_origins: has not one for each example")
        self._kept.held = self._kept.held._replace(origins=origins)

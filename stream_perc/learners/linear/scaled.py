"""A perceptron, in any of its forms, behind the fixed feature map."""

import copy
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

import numpy as np

from stream_perc.core.arrays import Floats, Rows
from stream_perc.core.examples import Examples, Origins
from stream_perc.core.state import State
from stream_perc.features.fixed_scaler import FixedScaler
from stream_perc.features.fixed_scaler_kernels import ScaledRows
from stream_perc.learners.base import Learner, Linear
from stream_perc.learners.linear.perceptron import Perceptron
from stream_perc.learners.linear.trace import UpdateTrace

WARM_UP = 256
"""The scale is fitted at 2, 4, … this many labels. Each time, the learner starts over on them."""
MAX_INDICATORS = 2**21
"""A scaled row has an entry for each centred number that it lacks. Rows go in parts of about this many."""
MAX_ADOPTED = 1e100
"""A mixed weight this large comes of another partition's wild scale. It is left out, lest scores overflow."""


class PerceptronVariant(Protocol):
    """A learner on scaled vectors."""

    def run(self, batch: Examples) -> Floats: ...

    def weights(self) -> Floats | None:
        """A column for each class, if the learner is linear."""

    def adopt(self, columns: Floats) -> None: ...

    def state(self) -> State: ...

    def restore(self, state: State) -> None: ...


class UpdateObserver(Protocol):
    def observe(self, evidence: UpdateTrace) -> None: ...

    def restart(self) -> None: ...


F = TypeVar("F", bound=PerceptronVariant)


class Scaled(Learner, Generic[F]):
    """A Learner on raw rows."""

    def __init__(self, make: Callable[[], F], scale: str, bias: bool) -> None:
        self.scale = FixedScaler(scale, bias)
        self.form = make()
        self._make = make
        self.warming = scale == "standard"
        self._kept: Examples | None = None
        self._kinds = np.zeros(0, np.uint8)

    def run(self, batch: Examples) -> Floats:
        parts = []
        while self.warming and (labelled := np.flatnonzero(batch.labels >= 0)).size:
            due = self.until_refit()
            cut = labelled[due - 1] + 1 if due <= len(labelled) else batch.rows.size
            parts.append(self._step(batch.take(slice(cut))))
            examples = batch.take(labelled[:due])
            self._kept = Examples.concat([self._kept, examples] if self._kept else [examples])
            if due <= len(labelled):
                self._refit(self._kept)
            batch = batch.take(slice(cut, None))
        last = self._step(batch)
        return np.concatenate([*parts, last]) if parts else last

    def until_refit(self) -> int:
        """While it is warming up, the labels that it takes to reach the next fit."""
        kept = self._kept.rows.size if self._kept else 0
        return max(2, 1 << kept.bit_length()) - kept

    def linear(self) -> Linear | None:
        weights = self.form.weights()
        return None if weights is None else Linear(*self.scale.to_raw(weights))

    def adopt(self, rule: Linear) -> None:
        """Features that came after the last batch are left out: show the learner an empty one first."""
        weights = self.scale.from_raw(*rule, self._kinds)
        self.form.adopt(np.where(np.abs(weights) < MAX_ADOPTED, weights, 0.0))

    def state(self) -> State:
        kept = None if self._kept is None else [list(self._kept.rows), self._kept.labels]
        return {
            "scale": self.scale.state(),
            "form": self.form.state(),
            "warming": self.warming,
            "kept": kept,
        }

    def restore(self, state: State) -> None:
        self.scale.restore(state["scale"])
        self.form.restore(state["form"])
        self.warming = state["warming"]
        if state["kept"]:
            rows, labels = state["kept"]
            self._kept = Examples(Rows(*rows), labels, 2, self._kinds, Origins.numbered(len(labels)))

    def _refit(self, examples: Examples) -> None:
        self.scale.fit(examples)
        self._restart()
        self._step(examples)
        if examples.rows.size == WARM_UP:
            self.warming, self._kept = False, None

    def _restart(self) -> None:
        self.form = self._make()

    def _step(self, batch: Examples) -> Floats:
        size = 1 + MAX_INDICATORS // (1 + len(self.scale.map.centred))
        if batch.rows.size > size:
            starts = range(0, batch.rows.size, size)
            return np.concatenate([self._step(batch.take(slice(at, at + size))) for at in starts])
        self._kinds = batch.kinds
        mapped = self.scale.apply(batch)
        # The forms take only the number of features from the kinds.
        kinds = np.ndarray(2 * len(batch.kinds) + 1, np.uint8, b"\0", strides=(0,))
        scores = self.form.run(Examples(mapped.rows, batch.labels, batch.classes, kinds, batch.origins))
        self._stepped(batch, mapped)
        return scores

    def _stepped(self, batch: Examples, mapped: ScaledRows) -> None:
        """Called after each run of the form."""


class CertifiedPerceptron(Scaled[Perceptron]):
    """The classic perceptron, showing all that it does to its certificate."""

    def __init__(self, scale: str, bias: bool, watcher: UpdateObserver) -> None:
        super().__init__(Perceptron, scale, bias)
        self._watcher, self._options = watcher, (scale, bias)

    def detached(self) -> Scaled[Perceptron]:
        """A copy that goes on alone, and shows nothing to the certificate."""
        clone = Scaled(Perceptron, *self._options)
        clone.restore(copy.deepcopy(super().state()))
        return clone

    def state(self) -> State:
        """Where the warm-up's examples came from is needed by a witness, and by no prediction."""
        return {"decides": super().state(), "rest": self._kept.origins.state() if self._kept else {}}

    def restore(self, state: State) -> None:
        super().restore(state["decides"])
        if self._kept:
            self._kept = self._kept._replace(origins=Origins.restored(state["rest"]))

    def _restart(self) -> None:
        super()._restart()
        self._watcher.restart()

    def _stepped(self, batch: Examples, mapped: ScaledRows) -> None:
        labelled, rivals = batch.labels >= 0, self.form.rivals
        if not (count := np.count_nonzero(labelled)):
            return
        if count < len(labelled):
            which = np.flatnonzero(labelled)
            batch, mapped, rivals = batch.take(which), mapped.take(which), rivals[which]
        self._watcher.observe(UpdateTrace(batch, *mapped, rivals))

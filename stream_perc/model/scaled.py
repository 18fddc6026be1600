"""A perceptron, in any of its forms, behind the fixed feature map."""

from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

import numpy as np

from stream_perc.arrays import Batch, Floats, Origins, Rows, State
from stream_perc.certificate.evidence import Evidence
from stream_perc.features.mapping import Mapped
from stream_perc.features.scale import Scale
from stream_perc.learners.base import Linear
from stream_perc.learners.perceptron import Perceptron

WARM_UP = 256
"""The scale is fitted at 2, 4, … this many labels. Each time, the learner starts over on them."""
MAX_INDICATORS = 2**21
"""A scaled row has an entry for each centred number that it lacks. Rows go in parts of about this many."""
MAX_ADOPTED = 1e100
"""A mixed weight this large comes of another partition's wild scale. It is left out, lest scores overflow."""


class Form(Protocol):
    """A learner on scaled vectors."""

    def run(self, batch: Batch) -> Floats: ...

    def weights(self) -> Floats | None:
        """A column for each class, if the learner is linear."""

    def adopt(self, columns: Floats) -> None: ...

    def state(self) -> State: ...

    def restore(self, state: State) -> None: ...


class Watcher(Protocol):
    def observe(self, evidence: Evidence) -> None: ...

    def restart(self) -> None: ...


F = TypeVar("F", bound=Form)


class Scaled(Generic[F]):
    """A Learner on raw rows."""

    def __init__(self, make: Callable[[], F], scale: str, bias: bool) -> None:
        self.scale = Scale(scale, bias)
        self.form = make()
        self._make = make
        self.warming = scale == "standard"
        self._kept: Batch | None = None
        self._kinds = np.zeros(0, np.uint8)

    def run(self, batch: Batch) -> Floats:
        parts = []
        while self.warming and (labelled := np.flatnonzero(batch.labels >= 0)).size:
            due = self.until_refit()
            cut = labelled[due - 1] + 1 if due <= len(labelled) else batch.rows.size
            parts.append(self._step(batch.take(slice(cut))))
            examples = batch.take(labelled[:due])
            self._kept = Batch.concat([self._kept, examples] if self._kept else [examples])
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
            self._kept = Batch(Rows(*rows), labels, 2, self._kinds, Origins.numbered(len(labels)))

    def _refit(self, examples: Batch) -> None:
        self.scale.fit(examples)
        self._restart()
        self._step(examples)
        if examples.rows.size == WARM_UP:
            self.warming, self._kept = False, None

    def _restart(self) -> None:
        self.form = self._make()

    def _step(self, batch: Batch) -> Floats:
        size = 1 + MAX_INDICATORS // (1 + len(self.scale.map.centred))
        if batch.rows.size > size:
            starts = range(0, batch.rows.size, size)
            return np.concatenate([self._step(batch.take(slice(at, at + size))) for at in starts])
        self._kinds = batch.kinds
        mapped = self.scale.apply(batch)
        # The forms take only the number of features from the kinds.
        kinds = np.ndarray(2 * len(batch.kinds) + 1, np.uint8, b"\0", strides=(0,))
        scores = self.form.run(Batch(mapped.rows, batch.labels, batch.classes, kinds, batch.origins))
        self._stepped(batch, mapped)
        return scores

    def _stepped(self, batch: Batch, mapped: Mapped) -> None:
        """Called after each run of the form."""


class Watched(Scaled[Perceptron]):
    """The classic perceptron, showing all that it does to its certificate."""

    def __init__(self, scale: str, bias: bool, watcher: Watcher) -> None:
        super().__init__(Perceptron, scale, bias)
        self._watcher = watcher

    def kept_origins(self) -> State:
        """Where the warm-up's examples came from, which a witness needs and no prediction does."""
        return self._kept.origins.state() if self._kept else {}

    def restore_origins(self, state: State) -> None:
        if self._kept:
            self._kept = self._kept._replace(origins=Origins.restored(state))

    def _restart(self) -> None:
        super()._restart()
        self._watcher.restart()

    def _stepped(self, batch: Batch, mapped: Mapped) -> None:
        labelled, rivals = batch.labels >= 0, self.form.rivals
        if not (count := np.count_nonzero(labelled)):
            return
        if count < len(labelled):
            which = np.flatnonzero(labelled)
            batch, mapped, rivals = batch.take(which), mapped.take(which), rivals[which]
        self._watcher.observe(Evidence(batch, *mapped, rivals))

"""What a stage of the feature pipeline does."""

from abc import ABC, abstractmethod

import numpy as np

from stream_perc.core.arrays import Floats, Longs, Rows
from stream_perc.core.examples import NUMBER, Examples
from stream_perc.core.state import Stateful
from stream_perc.decode.events import LATE_LABEL, Events
from stream_perc.features.label_validation import LARGEST_UNSCALED
from stream_perc.features.vocabulary import Vocabulary
from stream_perc.settings import ModelSettings


class Stage(Stateful, ABC):
    """Adds features to each example. What it remembers of earlier events, it declares in its `schema`."""

    def __init__(self, settings: ModelSettings, vocabulary: Vocabulary) -> None:
        self.settings, self.vocabulary = settings, vocabulary

    def number_features(self) -> None:
        """Add to the vocabulary any features that are known before the first event."""

    @abstractmethod
    def transform(self, examples: Examples, events: Events, which: Longs, update: bool) -> Examples:
        """The examples of the records at the positions `which`, with this stage's features in their rows.

        With `update`, a row may depend on the records before it, but not on later ones, nor on where the
        batch begins. Without it, as for `/predict` and `--freeze`, the stage must not change, and a row may
        not depend on the others in its batch. `examples.labels` are codes: a row must not use its own.
        """


class FieldStage(Stage):
    """The event's own fields: numbers, levels and words."""

    def transform(self, examples: Examples, events: Events, which: Longs, update: bool) -> Examples:
        return examples._replace(rows=self.vocabulary.encode(events, which, examples.labels, update))


class DerivedStage(Stage):
    """Numbers under fixed `names`, computed from each example and those before it."""

    names: tuple[str, ...]

    @abstractmethod
    def derive(self, examples: Examples, events: Events, which: Longs, update: bool) -> Floats:
        """A row for each example, and a column for each name. NaN is a missing value.

        The rules of `Stage.transform` hold. `examples` has only the records at `which`, and `events` has the
        whole batch: their times are `events.time[which]`, in milliseconds or NO_TIME. Those whose
        `record_kind` is LATE_LABEL are no events, and their values are dropped.
        """

    def number_features(self) -> None:
        self._features = self.vocabulary.add(self.names, np.full(len(self.names), NUMBER, np.uint8))

    def transform(self, examples: Examples, events: Events, which: Longs, update: bool) -> Examples:
        own, values = examples.rows.take(np.arange(len(which))), self.derive(examples, events, which, update)
        is_event = events.record_kind[which] != LATE_LABEL
        usable = np.abs(values) <= LARGEST_UNSCALED if self.settings.scale == "none" else np.isfinite(values)
        row, column = np.nonzero(usable & is_event[:, None] & (self._features >= 0))
        rows = np.append(row, np.repeat(np.arange(own.size), np.diff(own.indptr)))
        indices = np.append(self._features[column], own.indices)
        data = np.append(values[row, column] + 0.0, own.data)  # no event holds -0
        # This sorts the entries, and drops that of a field which has the name of a derived feature.
        order = np.unique(rows << 32 | indices, return_index=True)[1]
        indptr = np.searchsorted(rows[order], np.arange(own.size + 1))
        return examples._replace(rows=Rows(indptr, indices[order], data[order]))

"""The stages that turn decoded events into vectors, in order."""

from collections.abc import Sequence

import numpy as np

from stream_perc.core.arrays import Ints, Longs
from stream_perc.core.examples import Examples
from stream_perc.core.state import Part, Parts, Stateful
from stream_perc.decode.events import Events
from stream_perc.features.stage import FieldStage, Stage
from stream_perc.features.vocabulary import Vocabulary
from stream_perc.settings import ModelSettings

STAGES: dict[str, type[Stage]] = {"fields": FieldStage}
"""By stored name. A stage that a saved model lacks starts empty."""


class FeaturePipeline(Stateful):
    schema = {"vocabulary": Part(), "stages": Parts(at="_stages")}

    def __init__(self, settings: ModelSettings) -> None:
        self.vocabulary = Vocabulary(settings.events)
        self._stages = {name: stage(settings, self.vocabulary) for name, stage in STAGES.items()}
        self.rebuild()

    def rebuild(self) -> None:
        for stage in self._stages.values():
            stage.number_features()

    def transform(self, events: Events, which: Longs, codes: Ints, update: bool) -> Examples:
        """The examples of the records at these rising positions, with these label codes."""
        examples = events.examples if len(which) == events.size else events.examples.take(which)
        examples = examples._replace(labels=codes)
        for stage in self._stages.values():
            examples = stage.transform(examples, events, which, update)
        return examples._replace(kinds=self.vocabulary.kinds)

    def plain_numbers(self, fields: Sequence[str]) -> Ints:
        """Each field's feature, if an event of such numbers is a row as it stands; else -1."""
        derived = len(self._stages) > 1
        return np.full(len(fields), -1, np.int32) if derived else self.vocabulary.plain_numbers(fields)

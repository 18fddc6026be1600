"""What one learner of a parallel group sends the others."""

import json
from typing import NamedTuple

from stream_perc.core.arrays import Bytes
from stream_perc.core.examples import Examples
from stream_perc.decode.events import Label
from stream_perc.learners.base import Linear


class ModelUpdate(NamedTuple):
    """Features and classes go by name, and weights in raw units, so that the learners' own may differ."""

    version: int
    features: list[str]
    kinds: Bytes
    classes: str
    """A JSON list, since a label may be a whole number of any size."""
    in_use: list[bool]
    """For each class. One that no learner has in use is passed on no further, so that it can be retired."""
    rules: dict[str, Linear]
    bias: bool
    support: Examples
    """Some of the certificate's working set, in which to look for a witness across partitions."""
    recent: Examples
    """The latest examples, from a learner that also learns from its peers' examples."""

    @property
    def class_names(self) -> list[Label]:
        return list(json.loads(self.classes))

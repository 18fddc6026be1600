"""What every learner does."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple, Protocol

from stream_perc.core.arrays import Flags, Floats, Ints, Longs
from stream_perc.core.examples import Examples
from stream_perc.core.state import Stateful

REPORTED_MEMBERS = ("logistic", "additive")
"""The members of the ensemble whose mistakes the report gives. They are never disabled."""


class Linear(NamedTuple):
    """A linear rule in raw units, which picks the class with the highest of

        bias[c] + Σ weights[j, c]·x[j] over the features present + Σ missing[j, c] over those absent.

    Features beyond its rows weigh nothing.
    """

    weights: Floats
    missing: Floats
    bias: Floats


class Mixable(Protocol):
    """A learner, or a member of one, whose weights are averaged with those of other partitions."""

    def linear(self) -> Linear | None: ...

    def adopt(self, rule: Linear) -> None: ...


class Learner(Stateful, ABC):
    """An exact online learner: its state depends on the order of the labelled rows and on nothing else."""

    calibrated: ClassVar[bool] = False
    """Its scores are log-probabilities up to a shift, and need no Platt scaling."""
    linear_member: ClassVar[str | None] = None
    """The member whose rule `linear` gives, if that is not the whole learner's."""

    @abstractmethod
    def run(self, batch: Examples) -> Floats:
        """Score each row, then learn from it if it has a label. A row without one changes nothing.

        Returns a finite score for each row and class; the highest, or the first of equals, is predicted.
        """

    @abstractmethod
    def forget_features(self, features: Longs) -> None:
        """Drop all that is kept about these features. Their numbers may go to others, of any kind."""

    @abstractmethod
    def remap_classes(self, mapping: Ints) -> None:
        """Old class c becomes `mapping[c]`, so classes may merge. At -1, or past the end, it is retired.

        Later batches have `max(mapping) + 1` classes, or 2 if that is more.
        """

    def linear(self) -> Linear | None:
        """The rule that gives this learner's predictions now, if it is linear."""
        return None

    def adopt(self, rule: Linear) -> None:
        """Go on from an average of `linear` rules, which may know features and classes that are new here."""
        raise NotImplementedError(f"{type(self).__name__} has no linear rule")

    def mixable(self, name: str) -> dict[str, Mixable]:
        """What is averaged, under the names that it has on the sync topic. `name` is this learner's own."""
        return {name: self}

    def recent_examples(self) -> Examples | None:
        """The latest labelled examples, if this learner also learns from its peers' examples."""
        return None

    def learn_from_peers(self, examples: Examples, own: Flags) -> None:
        """Take the `recent_examples` of every partition, with which of them are this one's."""
        raise NotImplementedError(f"{type(self).__name__} shares no examples")

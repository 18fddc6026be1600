"""What every learner does."""

from typing import NamedTuple, Protocol, runtime_checkable

from stream_perc.core.arrays import Floats
from stream_perc.core.examples import Examples
from stream_perc.core.state import State


class Linear(NamedTuple):
    """A linear rule in raw units, which picks the class with the highest of

        bias[c] + Σ weights[j, c]·x[j] over the features present + Σ missing[j, c] over those absent.

    Features beyond its rows weigh nothing.
    """

    weights: Floats
    missing: Floats
    bias: Floats


class Learner(Protocol):
    """An exact online learner: its state depends on the order of the labelled rows and on nothing else."""

    def run(self, batch: Examples) -> Floats:
        """Score each row, then learn from it if it has a label. A row without one changes nothing.

        Returns a finite score for each row and class; the highest, or the first of equals, is predicted.
        """

    def linear(self) -> Linear | None:
        """The rule that gives this learner's predictions now, if it is linear."""

    def state(self) -> State:
        """All that `restore` needs. The arrays may be views."""

    def restore(self, state: State) -> None:
        """Make a new learner go on exactly as the one that gave this state. It may keep the arrays."""


@runtime_checkable
class Mixable(Protocol):
    """A learner whose weights can be averaged with those of others."""

    def linear(self) -> Linear | None: ...

    def adopt(self, rule: Linear) -> None:
        """Go on from this rule, which may know features and classes that this learner has not met."""

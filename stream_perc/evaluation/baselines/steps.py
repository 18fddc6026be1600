"""What the model shows to the baselines."""

from typing import NamedTuple

from stream_perc.core.arrays import Flags
from stream_perc.core.examples import Examples


class Steps(NamedTuple):
    """What the learners did, in order."""

    examples: Examples
    published: Flags
    """Whether the event came at this step. If not, it came earlier, and this step brings its label."""
    waiting: int
    """About how many events were waiting for labels."""
    numbering: int
    """It changes when the classes are numbered anew."""

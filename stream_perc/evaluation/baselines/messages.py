"""What passes between this process and the one that runs river, as pickles over its pipes."""

from typing import NamedTuple

from stream_perc.core.arrays import Flags, Floats, Rows

RIVER_MODELS = (
    "river.Perceptron",
    "river.LogisticRegression",
    "river.PAClassifier",
    "river.HoeffdingTreeClassifier",
)

TREE_FEATURES = 1000
"""The tree keeps statistics on every feature in every leaf, so it is shown only the first to appear."""


class RiverJob(NamedTuple):
    """Rows for the models of one stream."""

    stream: int
    rows: Rows
    is_number: Flags
    """For each entry of the rows. The others are levels and words."""
    labels: list[int]
    """-1 for a row that is only to be predicted."""
    asked: list[bool]
    """Whether the row is to be predicted, and not only learned."""
    fields: dict[int, str]
    """The field of each level that the tree may meet, unless an earlier job named it."""


class RiverResult(NamedTuple):
    predictions: Floats
    """For each row and each of RIVER_MODELS, the class or -1, and the log odds for class 1."""
    seconds: float
    """The processor time that the job took."""

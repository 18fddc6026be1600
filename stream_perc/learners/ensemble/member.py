"""What a member of the ensemble declares, and what it is given.

A member is a subclass of `EnsembleMember`, in a file of its own, listed in `members/registry.py`.
`members/additive.py` is a short example on sparse terms, and `members/gaussian_nb.py` one on dense columns.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from stream_perc.core.arrays import Floats, Ints, Longs
from stream_perc.core.jit import inline_kernel
from stream_perc.core.kernel_types import Index, LabelledRows, SparseVector
from stream_perc.core.state import Array, Part, Stateful
from stream_perc.features.running_scaler import RunningScaler
from stream_perc.learners.ensemble.dense_window import DenseWindow
from stream_perc.learners.ensemble.stacker import Prior
from stream_perc.learners.ensemble.terms import KeptTerms, TermIndex
from stream_perc.learners.forgetting import ClassMap

REVIEW_INTERVAL = 2048
"""The most labels between reviews."""


class SharedFeatures(Stateful):
    """What the ensemble keeps for all its members."""

    schema = {
        "class_counts": Array(float, "classes"),
        **{name: Part() for name in ("scaler", "terms", "window")},
    }

    def __init__(self) -> None:
        self.classes, self.class_counts = 2, np.zeros(2)
        self.scaler, self.terms, self.window = RunningScaler(), TermIndex(), DenseWindow()


class MemberRow(NamedTuple):
    """One row, in each form that a member may read."""

    label: Index
    """-1 if it has none."""
    position: int
    """In the latest block."""
    scaled: SparseVector
    """Every feature, standardised. One that has not yet come with a label has the index ~j."""
    terms: SparseVector
    """See `terms.py`. `shared.terms.reserve` makes room in a table by term."""
    n_terms: int
    """How many terms have been numbered."""
    dense: Floats
    """1 for the bias, then the window's columns: scaled as of the latest review, and 0 where absent."""
    class_frequencies: Floats
    work: Floats
    """Two rows of scratch space, by class."""


class MemberBlock(NamedTuple):
    """The next rows, at most `dense_window.BLOCK`. The window's column a is at index a + 1."""

    labels: Ints
    raw: Floats
    scaled: Floats


class MemberReview(NamedTuple):
    age: int
    """Labels since the latest drift."""
    budget: float
    """How tight the compute budget is, from 0 to 1."""
    enabled: bool
    resumed: bool
    """The member has missed the latest labels: it was disabled until now, or a saved model lacked it."""
    short_trial_evidence: float | None
    """Wald's statistic for its weight, if it has been kept on the strength of a short trial."""
    members: Mapping[str, "EnsembleMember"]
    """Those that are registered earlier have had this review."""


class Forgotten(NamedTuple):
    """What the shared features have just lost."""

    features: Longs
    terms: KeptTerms
    columns: Longs
    """Their old places in the window, rising. The columns after them have closed up."""


class EnsembleMember(Stateful, ABC):
    """Its schema may use the dimensions "classes" and "columns" (the window's, without the bias).

    An array that uses one must have that size after every hook but `on_drift`, even while the member
    is disabled, or the saved model will not load. It is made with 2 classes and no columns.
    """

    name: ClassVar[str]
    """Its key in a saved model, in the report and on the sync topic."""
    priors: ClassVar[Mapping[str, Prior]]
    """Its inputs to the stacker: each is a score for every class, on the scale of log-probabilities."""
    cost: ClassVar[int | None] = None
    """A rank with no unit, from 10 (newton) to 60 (neighbours). Members that add nothing are disabled, the
    higher first, and `step` is then not called. With None it never is."""
    short_trial: ClassVar[Literal["quick", "slow", "exempt"]] = "quick"
    """How it is judged soon after a drift: see `schedule.disable_weak_members`."""
    needs_columns: ClassVar[bool] = False
    """It is skipped while the window has no columns, as with text alone."""
    averaged: ClassVar[bool] = False
    """It is `Mixable`. The ensemble makes room for a rule's classes before `adopt` is called."""

    def __init__(self, shared: SharedFeatures) -> None:
        self.shared = shared

    @classmethod
    @functools.cache
    def inputs(cls) -> dict[str, Prior]:
        """The priors, under the names that the stacker knows them by."""
        return {f"{cls.name}.{name}": prior for name, prior in cls.priors.items()}

    @abstractmethod
    def arrays(self, examples: LabelledRows, budget: float) -> Any:
        """What `step` works on, with room for these rows: an array or a tuple, always of one type."""

    @staticmethod
    @abstractmethod
    def step(arrays: Any, row: MemberRow, scores: Floats) -> None:
        """An `inline_subroutine`, which cannot allocate. Score the row, then learn from it if it has a label.

        A row without one must change nothing. `scores` comes as zeros, by input and class.
        """

    @staticmethod
    @inline_kernel
    def look_ahead(arrays: Any, block: MemberBlock) -> None:
        """Compiled. Work that is quicker for many rows at once.

        A drift can end the block early, so only `step` may change what is stored.
        """

    def add_classes(self) -> None:
        """`shared.classes` has risen, or the member is joining a saved model, which may have columns."""

    @abstractmethod
    def forget_features(self, forgotten: Forgotten) -> None:
        """Drop what is kept by feature, term or column. It is called every few thousand rows."""

    @abstractmethod
    def remap_classes(self, class_map: ClassMap) -> None:
        """Classes have been retired, merged or reordered, in `shared` already. Shrink the tables to fit."""

    def review(self, review: MemberReview) -> None:
        """Called before any row, then at most REVIEW_INTERVAL labels apart, even if the member is disabled.

        Only now may `shared.window.width` have risen. Columns keep their places, but their scale changes.
        """

    def on_drift(self) -> None:
        """The rule has changed, and the window holds only the examples since. A review follows."""

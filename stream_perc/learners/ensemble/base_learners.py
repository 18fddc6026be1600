"""The ensemble's members, run side by side on each row and stacked."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from stream_perc.core.arrays import Floats, Ints, Longs, grown
from stream_perc.core.elementary import best_but, log
from stream_perc.core.jit import inline_kernel, noalloc_kernel
from stream_perc.core.kernel_types import LabelledRows, SparseVector
from stream_perc.core.state import Part, Parts, Size, State, Stateful, Value, require
from stream_perc.features.running_scaler import ScalerArrays, damp, standardise
from stream_perc.learners.base import REPORTED_MEMBERS
from stream_perc.learners.ensemble import schedule
from stream_perc.learners.ensemble.dense_window import WindowArrays, append_to_window, load_block
from stream_perc.learners.ensemble.member import (
    REVIEW_INTERVAL,
    Forgotten,
    MemberBlock,
    MemberReview,
    MemberRow,
    SharedFeatures,
)
from stream_perc.learners.ensemble.members.registry import MEMBERS
from stream_perc.learners.ensemble.stacker import Prior, Stacker, StackerArrays, detect_drift, stack
from stream_perc.learners.ensemble.terms import RARE, SPARE_TERMS, TermArrays, expand_terms
from stream_perc.learners.forgetting import ClassMap

PRIORS = {name: prior for member in MEMBERS for name, prior in member.inputs().items()}
PRIORS["class_counts"] = Prior(0.0)
"""The stacker's last input is the log of each class's count."""
ESTABLISHED = 8
"""A class's first examples surprise any learner, so this many are no sign of a drift."""

_REPORTED_INPUTS = tuple(list(PRIORS).index(f"{name}.scores") for name in REPORTED_MEMBERS)
_NO_PREDICTIONS = np.empty((0, len(REPORTED_MEMBERS)), np.int32)


class SharedArrays(NamedTuple):
    class_counts: Floats
    scaler: ScalerArrays
    scaled: SparseVector
    terms: TermArrays
    window: WindowArrays
    work: Floats


class BaseLearners(Stateful):
    """The members and their stacker. Reviews come between rows, further apart as the labels add up."""

    schema = {
        "classes": Size("classes", at="shared.classes"),
        "columns": Size("columns", at="shared.window.width"),
        "shared": Part(),
        "members": Parts(),
        "stacker": Part(),
        **{name: Value(int) for name in ("age", "next_review", "trial_start")},
    }

    def __init__(self) -> None:
        self.shared, self.stacker = SharedFeatures(), Stacker(PRIORS)
        self.members = {member.name: member(self.shared) for member in MEMBERS}
        self.age = 0
        """Labels since the latest drift."""
        self.next_review, self.trial_start = 1, schedule.first_trial(budget=0.0)
        self._review_members(self.members, budget=0.0)

    def restore(self, state: State, shared: Mapping[str, int] | None = None) -> None:
        """A member that the state lacks is fitted to the model, and gets a trial to earn a weight in."""
        super().restore(state, shared)
        missing = [name for name in self.members if name not in state["members"]]
        for name in missing:
            self.trial_start = max(self.trial_start, self.age)
            self.stacker.restart(self.members[name].inputs())
            self.members[name].add_classes()
        self._review_members(missing, budget=0.0, resumed=missing)

    def rebuild(self) -> None:
        due_in = self.next_review - self.age
        require(self.age >= 0 and 0 < due_in <= REVIEW_INTERVAL, "next_review: is out of range")

    def copy(self) -> "BaseLearners":
        clone = BaseLearners()
        clone.restore(self.state())
        return clone

    def add_classes(self, classes: int) -> None:
        self.shared.classes = classes
        self.shared.class_counts = grown(self.shared.class_counts, classes)[:classes]
        for member in self.members.values():
            member.add_classes()

    def forget_features(self, features: Longs) -> None:
        shared = self.shared
        shared.scaler.forget_features(features)
        terms = shared.terms.forget_features(features, shared.classes)
        forgotten = Forgotten(features, terms, shared.window.forget_features(features))
        for member in self.members.values():
            member.forget_features(forgotten)

    def remap_classes(self, class_map: ClassMap) -> None:
        shared, none = self.shared, np.zeros(0, np.int64)
        forgotten = Forgotten(none, shared.terms.change_capacity(shared.classes, class_map.classes), none)
        for member in self.members.values():
            member.forget_features(forgotten)
        shared.classes, shared.class_counts = class_map.classes, class_map.summed(shared.class_counts)
        shared.window.remap_classes(class_map)
        for member in self.members.values():
            member.remap_classes(class_map)

    def run(
        self, examples: LabelledRows, scores: Floats, budget: float, predictions: Ints | None = None
    ) -> tuple[int, bool]:
        """Stop at a review, at a drift, or when the terms need more room.

        Returns the rows done, and whether a drift was detected. `predictions` is for the reported members'.
        """
        shared, room, longest = self.shared, self.next_review - self.age, examples.longest
        arrays = SharedArrays(
            shared.class_counts,
            shared.scaler.arrays(len(examples.kinds)),
            SparseVector.empty(longest),
            shared.terms.arrays(shared.classes, longest),
            shared.window.arrays(room),
            np.empty((4, shared.classes)),
        )
        members = tuple(member.arrays(examples, budget) for member in self.members.values())
        stacker = self.stacker.arrays(shared.classes, budget)
        predictions = _NO_PREDICTIONS if predictions is None else predictions
        done, learned, drifted = _run(members, arrays, stacker, examples, room, scores, predictions)
        self.age += learned
        return done, drifted

    def review(self, budget: float) -> None:
        """Choose the columns and the members that run, and let each member refit."""
        self._make_room_for_terms()
        self.shared.window.review(self.shared.scaler)
        resumed = []
        if schedule.trial_due(self.age, self.trial_start):
            self.trial_start = self.age
            for name, member in self.members.items():
                if not self.stacker.is_enabled(member.inputs()):
                    self.stacker.restart(member.inputs())
                    resumed.append(name)
        else:
            schedule.disable_weak_members(self.stacker, self.age, self.trial_start, budget)
        self.next_review = schedule.next_review(self.stacker, self.age, budget)
        self._review_members(self.members, budget, resumed)

    def on_drift(self, budget: float) -> None:
        """Forget the examples from before the drift, and doubt what they taught."""
        self.age, self.trial_start = self.stacker.labels_since_drift, schedule.first_trial(budget)
        self.stacker = Stacker(PRIORS)
        self.shared.window.keep(self.age)
        for member in self.members.values():
            member.on_drift()
        self.review(budget)

    def _make_room_for_terms(self) -> None:
        """The terms fill up well before the vocabulary does. Looking is dear, so most reviews do not."""
        shared, none = self.shared, np.zeros(0, np.int64)
        if shared.scaler.n_seen[0] % RARE >= REVIEW_INTERVAL:
            return
        if len(rarest := shared.terms.rarest_features(shared.scaler.arrays(0), shared.classes)):
            forgotten = Forgotten(none, shared.terms.forget_features(rarest, shared.classes), none)
            for member in self.members.values():
                member.forget_features(forgotten)

    def _review_members(self, names: Collection[str], budget: float, resumed: Collection[str] = ()) -> None:
        judged = schedule.short_trial_over(self.age, self.trial_start)
        for name in names:
            inputs = self.members[name].inputs()
            enabled = self.stacker.is_enabled(inputs)
            evidence = self.stacker.evidence(inputs) if judged and enabled else None
            review = MemberReview(self.age, budget, enabled, name in resumed, evidence, self.members)
            self.members[name].review(review)


def _chain(m: int, first_input: int) -> tuple[Callable[..., None], Callable[..., None]]:
    """The `look_ahead` and the `step` of the members from the m-th on, each as one function.

    They are pasted into `_run` as a direct call for each member. A loop with `literal_unroll` cost 0.6 µs a
    row, and functions passed as arguments defeat numba's cache.
    """
    if m == len(MEMBERS):
        return _nothing, _nothing
    member, next_input = MEMBERS[m], first_input + len(MEMBERS[m].priors)
    look_ahead, step, least_width = member.look_ahead, member.step, int(member.needs_columns)
    others_look_ahead, others_step = _chain(m + 1, next_input)

    @inline_kernel
    def all_look_ahead(members: Any, enabled: Floats, block: MemberBlock, inputs: Floats) -> None:
        if enabled[first_input] and block.raw.shape[1] > least_width:
            look_ahead(members[m], block)
        others_look_ahead(members, enabled, block, inputs)

    @inline_kernel
    def all_step(members: Any, enabled: Floats, row: MemberRow, inputs: Floats) -> None:
        if enabled[first_input] and len(row.dense) > least_width:
            scores = inputs[first_input:next_input]
            for k in range(len(scores)):
                for c in range(scores.shape[1]):
                    scores[k, c] = 0.0
            step(members[m], row, scores)
        others_step(members, enabled, row, inputs)

    return all_look_ahead, all_step


@inline_kernel
def _nothing(members: Any, enabled: Floats, given: Any, inputs: Floats) -> None:
    pass


_look_ahead, _step = _chain(0, 0)


@noalloc_kernel
def _run(
    members: tuple[Any, ...],
    shared: SharedArrays,
    stacker: StackerArrays,
    examples: LabelledRows,
    room: int,
    scores: Floats,
    predictions: Ints,
) -> tuple[int, int, bool]:
    counts, scaler, scaled, terms, window, work = shared
    inputs, frequencies, log_counts = stacker.inputs, work[2], work[3]
    learned, total, most_terms = 0, 0.0, terms.size[0] + SPARE_TERMS
    for c in range(len(counts)):
        total += counts[c] + 1
        log_counts[c] = log(counts[c] + 1)
    start = stop = 0
    for i in range(len(examples.labels)):
        if i == stop:
            size = load_block(window, examples, i, room - learned)
            start, stop = i, i + size
            block = MemberBlock(examples.labels[start:stop], window.raw[:size], window.scaled[:size])
            _look_ahead(members, stacker.prior_variances, block, inputs)
        label, r = np.int64(examples.labels[i]), i - start
        for c in range(len(counts)):
            inputs[-1, c], frequencies[c] = log_counts[c], (counts[c] + 1) / (total + learned)
        damp(scaler.table, examples, i, terms.damping)
        standardise(scaler, examples, i, scaled)
        expand_terms(terms, scaler, scaled, examples, i)
        row = MemberRow(label, r, scaled, terms.row, terms.size[0], window.scaled[r], frequencies, work[:2])
        _step(members, stacker.prior_variances, row, inputs)
        stack(stacker, label, scores, i, work[1])
        for k in range(len(_REPORTED_INPUTS) if len(predictions) else 0):
            predictions[i, k] = best_but(inputs, _REPORTED_INPUTS[k], -1)
        if label < 0:
            continue
        append_to_window(window, r, label)
        counts[label] += 1
        log_counts[label] = log(counts[label] + 1)
        learned += 1
        drifted = counts[label] > ESTABLISHED and detect_drift(stacker, label, scores, i)
        if drifted or learned == room or terms.size[0] > most_terms:
            return i + 1, learned, drifted
    return len(examples.labels), learned, False

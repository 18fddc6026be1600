"""When members are disabled and tried again, and how often they are reviewed. All go by counts of labels.

`age` counts the labels since the latest drift. `trial_start` is the age at which all members were last
enabled for a trial, or 0 for a short trial. `budget` is how tight the compute budget is, from 0 to 1.
"""

from collections.abc import Collection

from stream_perc.learners.ensemble.member import REVIEW_INTERVAL
from stream_perc.learners.ensemble.members.registry import MEMBERS
from stream_perc.learners.ensemble.stacker import Stacker

MATURE = 16384
"""The age at the first full trial. Without a tight budget, no member is disabled before it ends."""
TRIAL, SHORT_TRIAL = 4096, 512
SHORT_TRIAL_BUDGET = 1 / 3
"""The budget from which a drift is followed by a short trial."""

SIGNIFICANT = 4.0
"""Wald's statistic for a weight that is two deviations from zero."""
DWARFED = 6.0
"""After a short trial, the slow members go only if another has this many times their evidence."""
LOW_ERROR = 0.02
"""Below this error rate there is little left for a member to cure, so a tight budget asks more evidence."""

_OPTIONAL = sorted((m for m in MEMBERS if m.cost is not None), key=lambda member: -(member.cost or 0))
_SLOW_INPUTS = [name for member in _OPTIONAL if member.short_trial == "slow" for name in member.inputs()]
_ALL_INPUTS = [name for member in MEMBERS for name in member.inputs()]


def next_review(stacker: Stacker, age: int, budget: float) -> int:
    """Reviews are mostly for the slow members, so under a budget there are fewer while those are disabled."""
    if not budget:
        return age + min(age // 8 + 1, 1024)
    return age + min(age // 3 + 8 if stacker.is_enabled(_SLOW_INPUTS) else age, REVIEW_INTERVAL)


def first_trial(budget: float) -> int:
    """The next drift may come before maturity, so under a tight budget there is a short trial at once."""
    return 0 if budget >= SHORT_TRIAL_BUDGET else MATURE


def trial_due(age: int, trial_start: int) -> bool:
    """At maturity, and again as the age quadruples."""
    return age >= max(MATURE, trial_start + min(3 * trial_start, 16 * MATURE))


def short_trial_over(age: int, trial_start: int) -> bool:
    return not trial_start and age >= SHORT_TRIAL


def disable_weak_members(stacker: Stacker, age: int, trial_start: int, budget: float) -> None:
    """Once their trial is over, disable the members whose stacking weights fail a Wald test.

    Only the quick ones can show their worth in a short trial. The slow ones may yet find what the others
    cannot, so they stay or go together, on an easier test.
    """
    if trial_start and age >= trial_start + TRIAL:
        needed = SIGNIFICANT * max(1, budget * LOW_ERROR / stacker.error_rate)
        for member in _OPTIONAL:
            _disable_below(stacker, member.inputs(), needed)
    elif short_trial_over(age, trial_start):
        _disable_below(stacker, _SLOW_INPUTS, stacker.evidence(_ALL_INPUTS) / DWARFED - 1)
        for member in _OPTIONAL:
            if member.short_trial == "quick":
                _disable_below(stacker, member.inputs(), SIGNIFICANT)


def _disable_below(stacker: Stacker, inputs: Collection[str], needed: float) -> None:
    if stacker.is_enabled(inputs) and stacker.evidence(inputs) < needed:
        stacker.disable(inputs)

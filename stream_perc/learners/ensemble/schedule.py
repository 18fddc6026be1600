"""Who is in a team, who may sleep, and how often the team is tended.

These depend on the team's age, on `woken`, the age at which its latest trial of all members began, and on the
pool's thrift, which rises from 0 to 1 with the labels that it has seen.
"""

from stream_perc.learners.ensemble.stacker import RATE, Stacker

LOGISTIC, ADDITIVE, BAYES, NEWTON, TRACKER, FOREST, NEAREST, NEARBY, NORMAL, CENTROID, FREQUENCY = range(11)
"""The inputs to the stack."""
PRIOR = [
    *((weight, 0.06) for weight in (0.1, 0.15, 0.25, 0.18, 0.05, 0.4, 0.25, 0.0)),
    *((weight, 0.015) for weight in (0.03, 0.08)),
    (0.0, 0.06),
]
"""Each weight's mean and variance. The Gaussians' scores are overconfident, so their weights are smaller."""
SLEEPERS = ((NEAREST, NEARBY), (FOREST,), (TRACKER,), (BAYES,), (NORMAL, CENTROID), (NEWTON,))
"""The members that may sleep, the dearest first."""
QUICK = ((BAYES,), (NORMAL, CENTROID), (NEWTON,))
"""Those that show their worth in a short trial. The tracker is kept for the next change."""
SLOW = (NEAREST, NEARBY, FOREST)
"""Those that may yet find what the others cannot."""
MATURE = 16384
TRIAL, SHORT_TRIAL = 4096, 512
HASTY = 1 / 3
"""The thrift from which a trial may be short."""
LONGEST = 2048
"""The most labels between reviews."""

SIGNIFICANT = 4.0
"""The evidence of a weight two deviations from zero."""
DECISIVE = 40.0
DWARFED = 6.0
"""A ratio of one member's evidence to another's."""
FEW = 0.02
"""Below this error rate there is little left for a member to cure, so thrift asks more evidence of it."""


def next_review(stack: Stacker, age: int, thrift: float) -> int:
    """Reviews are mostly for the slow members, so thrift holds fewer while those sleep."""
    if not thrift:
        return age + min(age // 8 + 1, 1024)
    return age + min(age // 3 + 8 if any(map(stack.uses, SLOW)) else age, LONGEST)


def trees_due(age: int, thrift: float) -> int:
    """How many to regrow at a review."""
    if not thrift:
        return 8 if age < 1024 else 4 if age < 8192 else 2
    return 2 if age < LONGEST else 1


def first_trial(thrift: float) -> int:
    """A team that starts over may not live to be mature, so a thrifty pool gives it a short trial at once."""
    return 0 if thrift >= HASTY else MATURE


def trial_due(age: int, woken: int) -> bool:
    """At maturity, and again as the age quadruples."""
    return age >= max(MATURE, woken + min(3 * woken, 16 * MATURE))


def rest_idle(stack: Stacker, age: int, woken: int, thrift: float) -> None:
    """Once their trial is over, put to sleep the members that add nothing."""
    if woken and age >= woken + TRIAL:
        needed = SIGNIFICANT * max(1, thrift * FEW / stack.watch[RATE])
        for inputs in SLEEPERS:
            _rest(stack, inputs, needed)
    elif not woken and age >= SHORT_TRIAL:
        _rest(stack, SLOW, stack.evidence(range(FREQUENCY)) / DWARFED - 1)
        for inputs in QUICK:
            _rest(stack, inputs, SIGNIFICANT)


def reach_earned(stack: Stacker, age: int, woken: int, thrift: float) -> float:
    """The neighbours' share of their full reach. After a short trial, their evidence must pay for it."""
    if woken or age < SHORT_TRIAL:
        return 1.0
    return min(max(stack.evidence((NEAREST, NEARBY)) / (thrift * DECISIVE), 1 / 4), 1.0)


def _rest(stack: Stacker, inputs: tuple[int, ...], needed: float) -> None:
    if stack.uses(inputs[0]) and stack.evidence(inputs) < needed:
        for m in inputs:
            stack.drop(m)

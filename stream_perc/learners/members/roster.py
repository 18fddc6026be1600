"""Who is in a team, who may sleep, and how often the team is tended."""

from stream_perc.learners.members.stack import RATE, Stack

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
"""Those that show their worth within a short trial."""
SLOW = (NEAREST, NEARBY, FOREST)
MATURE = 16384
TRIAL, SHORT_TRIAL = 4096, 512
SIGNIFICANT = 4.0
"""A weight two deviations from zero."""
DECISIVE = 40.0
FEW = 0.02
"""An error rate."""
DWARFED = 6.0
LONGEST = 2048
"""The most labels between reviews."""


def next_review(age: int, lavish: bool) -> int:
    return age + (min(age // 8 + 1, 1024) if lavish else min(age // 3 + 8, LONGEST))


def trees_due(age: int, lavish: bool) -> int:
    """How many to regrow. Under a rule that has lasted, a tree gains by counting for longer."""
    if lavish:
        return 8 if age < 1024 else 4 if age < 8192 else 2
    return 2 if age < LONGEST else 1 if age < MATURE else age // LONGEST % 2


def trial_due(age: int, woken: int) -> bool:
    """All members are tried at maturity, and again as the age quadruples."""
    return age >= max(MATURE, woken + min(3 * woken, 16 * MATURE))


def rest_idle(stack: Stack, age: int, woken: int, lavish: bool) -> None:
    """Put to sleep the members that add nothing. Thrift asks more of them when few mistakes are left to cure.

    A team whose trial began at age 0 may not live to be mature, so it is judged early. Its slow members may
    yet find what the others cannot, and sleep only if another's evidence dwarfs that of them all.
    """
    if _on_trial(age, woken):
        return
    if not woken:
        _rest(stack, SLOW, stack.evidence(range(FREQUENCY)) / DWARFED - 1)
    needed = SIGNIFICANT * (max(1, FEW / stack.watch[RATE]) if woken and not lavish else 1)
    for inputs in SLEEPERS if woken else QUICK:
        _rest(stack, inputs, needed)


def reach_earned(stack: Stack, age: int, woken: int) -> float:
    """The neighbours' share of their full reach. In a team that is judged early, evidence must pay for it."""
    if woken or _on_trial(age, woken):
        return 1.0
    return min(max(stack.evidence((NEAREST, NEARBY)) / DECISIVE, 1 / 4), 1.0)


def _on_trial(age: int, woken: int) -> bool:
    return age < woken + (TRIAL if woken else SHORT_TRIAL)


def _rest(stack: Stack, inputs: tuple[int, ...], needed: float) -> None:
    if stack.uses(inputs[0]) and stack.evidence(inputs) < needed:
        for m in inputs:
            stack.drop(m)

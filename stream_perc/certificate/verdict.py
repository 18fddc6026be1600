"""Why the model errs, in a word, a sentence of evidence, and what to do about it."""

from collections.abc import Callable
from typing import NamedTuple

from stream_perc.certificate.drift import Rise

VERDICTS = ("warming_up", "drifting", "nonlinear", "noisy", "converged", "undecided", "separable")
WARM_UP = 256
"""Until this many labels the scale is still being fitted, and the perceptron keeps starting over."""
DRIFTING = 2
"""A rise in the error is news for this many windows."""

_ADVICE = {
    "warming_up": "Wait for more labels. If none of a second class comes, check --label and --positive.",
    "drifting": "Look for a change upstream, in the features or in how labels are given. If the change is "
    "real, the model is adapting to it; if it is a fault, mend it and roll back to a saved model.",
    "nonlinear": "--learner auto (the default) and kernel follow a curve. Any other learner needs features "
    "that combine the present ones.",
    "noisy": "Check the labels of the witness's records. If they are right, a feature that tells them apart "
    "is missing. Some errors will go on until then, whichever learner serves.",
    "converged": "Nothing to do. To be told if this changes, alert on the verdict or set --expect-margin.",
    "undecided": "Go by the error rate and the baselines. Leaving out id-like or very wide fields with "
    "--ignore makes the question easier to settle.",
    "separable": "Let it run: while the stream stays separable, the updates must come to an end.",
}


class Comparison(NamedTuple):
    """The best curved learner, here called the kernel, against the best linear one, on the same examples."""

    examples: int
    kernel_only: int
    """Mistakes that the kernel learner alone made."""
    linear_only: int
    both: int

    @property
    def curved(self) -> bool:
        """The kernel's lead is a sixth of the errors or more, and three deviations by McNemar's test."""
        lead = self.linear_only - self.kernel_only
        significant = lead**2 > 9 * (self.linear_only + self.kernel_only)
        return significant and 6 * lead >= self.linear_only + self.both


class VerdictFacts(NamedTuple):
    labels: int
    several_classes: bool
    ended: bool
    window: int
    rise: Rise | None
    witness: int
    """How many records the witness has, if it is recent; else 0."""
    clean_pass: bool
    streak: int | None
    """The examples since the last update, if they are enough to call the perceptron converged."""
    separable: bool
    kept: int


def decide(facts: VerdictFacts, compare: Callable[[], Comparison]) -> dict[str, str]:
    """The first verdict that applies. The learners are compared only if it matters."""
    name, explanation = _first(facts, compare)
    return {"verdict": name, "explanation": explanation, "advice": _ADVICE[name]}


def _first(facts: VerdictFacts, compare: Callable[[], Comparison]) -> tuple[str, str]:
    if not facts.several_classes:
        return "warming_up", "Only one class has come so far." if facts.labels else "No label has come yet."
    if facts.labels < WARM_UP and not facts.ended:
        return "warming_up", f"Only {facts.labels} labels have come, of the {WARM_UP} that a verdict needs."
    if (rise := facts.rise) and rise.age < DRIFTING * facts.window:
        change = f"The error rose from {rise.before:.1%} to {rise.after:.1%} over {rise.over:,} labels"
        return "drifting", f"{change}, {rise.age:,} labels ago, which is more than chance allows."
    if facts.witness:
        return _contradicted(facts.witness, compare())
    if facts.clean_pass:
        return "converged", "The perceptron went through a whole pass without an update."
    if facts.streak:
        return "converged", f"The perceptron has needed no update for the last {facts.streak:,} labels."
    if not facts.separable:
        return "undecided", (
            "Within its limits of size and work, the tracker has found neither a hyperplane that fits the "
            "examples nor records that rule one out."
        )
    return "separable", f"No contradiction has been found among the {facts.kept:,} examples kept."


def _contradicted(records: int, errors: Comparison) -> tuple[str, str]:
    proof = f"No linear classifier gets all {records} records of the witness right"
    if records == 1:
        proof = "No linear classifier gets the witness's one record right"
    kernel = (errors.kernel_only + errors.both) / errors.examples
    linear = (errors.linear_only + errors.both) / errors.examples
    rates = f"{kernel:.1%} errors against {linear:.1%}, on {errors.examples:,} recent labels"
    if errors.curved:
        return "nonlinear", f"{proof}, and a curved boundary does clearly better ({rates})."
    return "noisy", f"{proof}, and a curved boundary is not clearly better ({rates})."

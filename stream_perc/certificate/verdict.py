"""Why the model errs, in a word, with the evidence, and what to do about it."""

from collections.abc import Callable
from typing import NamedTuple

from stream_perc.certificate.drift import Rise
from stream_perc.certificate.nonlinearity import Comparison
from stream_perc.certificate.update_counts import ENOUGH, CleanRun
from stream_perc.certificate.working_set import Shape
from stream_perc.settings import ModelSettings

VERDICTS = ("warming_up", "drifting", "nonlinear", "noisy", "converged", "undecided", "separable")
WARM_UP = 256
"""Until this many labels the scale is still being fitted, and the perceptron keeps starting over."""
FEW = 4
"""More records than this can make a witness by chance among those that share most of their levels."""

_CURVED_LEARNERS = ("auto", "kernel")
_BURSTY_LEARNERS = ("perceptron", "passive-aggressive")
_BY_ERROR = "Judge the model by its error and the baselines."
_FROZEN = (
    "Under --freeze nothing is learned, so this verdict is of the labels that came before and will not "
    "change. Judge the model on new labels by its error and the baselines."
)


class VerdictFacts(NamedTuple):
    settings: ModelSettings
    ended: bool
    """No more labels are known to be coming, as at the end of a file."""
    labels: int
    rarer: int
    rare: bool
    rise: Rise | None
    witness: int
    """How many records the witness has, unless it has aged out."""
    witness_features: int
    aged_out: int | None
    """The age of a witness that has."""
    clean_pass: bool
    replayed: bool
    """The perceptron has met the same examples in an earlier pass."""
    clean_run: CleanRun | None
    separable: bool
    kept: Callable[[], Shape]
    compare: Callable[[], Comparison]
    """These two are dear, and are called only if they matter."""


class Verdict(NamedTuple):
    verdict: str
    explanation: str
    advice: str


def decide(facts: VerdictFacts) -> Verdict:
    """The first verdict that applies."""
    found = _warming_up(facts) or _drifting(facts) or _contradicted(facts) or _uncontradicted(facts)
    return found._replace(advice=_FROZEN) if facts.settings.freeze else found


def no_classifier_fits(records: int, bias: bool) -> str:
    """What a witness proves."""
    which = {1: "the one record", 2: "both records"}.get(records, f"all {records} records")
    return f"No linear classifier {'' if bias else 'without a bias '}gets {which} of the witness right"


def _points_at_labels(records: int, features: int) -> bool:
    """Wherever classes overlap, some features + 2 records make a witness. Far fewer is no such accident."""
    return records <= 2 or (records <= FEW and 2 * records <= features + 2)


def _warming_up(facts: VerdictFacts) -> Verdict | None:
    if not facts.labels:
        advice = "Check --label." if facts.ended else "Wait for labels."
        return Verdict("warming_up", "No label has come yet.", advice)
    if not facts.rarer:
        options = "--label" if facts.settings.positive is None else "--label and --positive"
        wait = "Check" if facts.ended else "Wait for a second class. If none comes, check"
        return Verdict("warming_up", "Only one class has come so far.", f"{wait} {options}.")
    if facts.ended:
        return None
    if facts.labels < WARM_UP:
        count = f"Only {facts.labels} labels have come, of the {WARM_UP} that a verdict needs."
        return Verdict("warming_up", count, "Wait for more labels.")
    if facts.rarer < ENOUGH:
        count = f"{_rarer_labels(facts)}, and a verdict needs {ENOUGH}."
        return Verdict("warming_up", count, "Wait for more labels.")
    return None


def _drifting(facts: VerdictFacts) -> Verdict | None:
    if not ((rise := facts.rise) and rise.recent):
        return None
    # With a rare class these err for thousands of labels after one update, while the rule is as it was.
    if facts.rare and facts.separable and not facts.witness and facts.settings.learner in _BURSTY_LEARNERS:
        return None
    digits = 1 if rise.after >= 0.02 else 2
    explanation = (
        f"The error of {facts.settings.learner}'s predictions rose from {rise.before:.{digits}%} to "
        f"{rise.after:.{digits}%} over {rise.over:,} labels, {rise.age:,} labels ago, which is more than "
        "chance allows."
    )
    if facts.ended:
        advice = (
            "Look for a change at that point, in the features or in how labels are given. If the records are "
            "sorted by anything but time, shuffle them."
        )
    else:
        advice = (
            "Look for a change upstream, in the features or in how labels are given. If the change is real, "
            "the model is adapting to it; if it is a fault, mend it and roll back to a saved model."
        )
    return Verdict("drifting", explanation, advice)


def _contradicted(facts: VerdictFacts) -> Verdict | None:
    if not facts.witness:
        return None
    settings, errors = facts.settings, facts.compare()
    proof = no_classifier_fits(facts.witness, settings.bias)
    if not errors.examples:
        return Verdict("noisy", f"{proof}.", _about_witness(facts))
    evidence = (
        f"In a side test on {errors.examples:,} sampled labels, {errors.rarer:,} of them outside the "
        f"commonest class, a new curved learner got {errors.curved_wrong:,} wrong and a new linear one "
        f"{errors.linear_wrong:,}; neither is the model that serves."
    )
    if not errors.curved:
        finding = "a curved boundary is not clearly better"
        if not errors.conclusive:
            finding = "there is too little evidence to say whether a curved boundary would do better"
        return Verdict("noisy", f"{proof}, and {finding}. {evidence}", _about_witness(facts))
    if settings.learner in _CURVED_LEARNERS:
        advice = f"Nothing needs changing: {settings.learner}, which serves, can follow a curve."
    else:
        advice = (
            f"--learner {settings.learner} does not follow a curve. Learn a new model with --learner auto, "
            "or add features that combine the present ones."
        )
    return Verdict("nonlinear", f"{proof}, and a curved boundary does clearly better. {evidence}", advice)


def _about_witness(facts: VerdictFacts) -> str:
    if not _points_at_labels(facts.witness, facts.witness_features):
        advice = (
            "A witness of this size shows only that the classes overlap, and its records may all be right. "
            "The labels likeliest to be wrong are in the report's suspects. Where the labels are right, it "
            "takes a new feature to tell the classes apart."
        )
    elif facts.witness == 2 and facts.settings.bias:
        advice = (
            "The witness's two records have the same features and different labels, so check those labels. "
            "If both are right, a feature that tells them apart is missing."
        )
    else:
        advice = (
            "So small a witness points at its own records: check their labels. If they are right, a feature "
            "that tells them apart is missing."
        )
    return advice if facts.settings.bias else f"{advice} A model without --no-bias may fit them as they are."


def _uncontradicted(facts: VerdictFacts) -> Verdict:
    found = _converged(facts) or _separable(facts) or _undecided()
    notes = [found.explanation]
    if facts.rarer < ENOUGH and facts.labels >= WARM_UP:
        notes.append(f"{_rarer_labels(facts)}, which is too few to rely on.")
    if facts.aged_out is not None:
        notes.append(f"The last witness, from {facts.aged_out:,} labels ago, has aged out.")
    return found._replace(explanation=" ".join(notes))


def _converged(facts: VerdictFacts) -> Verdict | None:
    run = facts.clean_run
    if facts.clean_pass:
        explanation = "The perceptron went through a whole pass without an update."
    elif not run or (run.updates_since and not facts.separable):
        return None
    elif run.updates_since:
        explanation = (
            f"The perceptron needed no update for {run.length:,} labels, and has needed "
            f"{run.updates_since:,} in the {run.labels_since:,} since."
        )
    else:
        explanation = f"The perceptron has needed no update for the last {run.length:,} labels."
    if facts.replayed and (chance := _fits_any_labels(facts)):
        return Verdict("converged", f"{explanation} {chance}", "Judge the model on records it has not seen.")
    advice = "Nothing to do." if facts.ended else "Nothing to do. Alert on the verdict to hear of a change."
    return Verdict("converged", explanation, advice)


def _separable(facts: VerdictFacts) -> Verdict | None:
    if not facts.separable:
        return None
    explanation = f"A linear classifier fits the {facts.kept().examples:,} examples kept."
    if chance := _fits_any_labels(facts):
        advice = f"{_BY_ERROR} If some fields are names or ids, leave them out with --ignore."
        return Verdict("separable", f"{explanation} {chance}", advice)
    more = "Further passes or labels will show more" if facts.ended else "Let it run"
    advice = f"{more}: if a gap remains between the classes, the perceptron's updates will come to an end."
    return Verdict("separable", explanation, advice)


def _undecided() -> Verdict:
    explanation = (
        "Within its limits of size and work, the search has found neither a hyperplane that fits the "
        "examples nor records that rule one out."
    )
    advice = f"{_BY_ERROR} If some fields are ids or very wide, --ignore makes the question easier to settle."
    return Verdict("undecided", explanation, advice)


def _fits_any_labels(facts: VerdictFacts) -> str | None:
    """Most labellings of n points in d dimensions are separable while n ≤ 2d (Cover, 1965)."""
    kept = facts.kept()
    if not 0 < kept.examples <= 2 * kept.dimensions:
        return None
    return (
        f"But so many features ({kept.features:,}, for {kept.examples:,} distinct examples) can fit almost "
        "any labels, so this says nothing of how well the model predicts."
    )


def _rarer_labels(facts: VerdictFacts) -> str:
    verb = "is" if facts.rarer == 1 else "are"
    return f"Only {facts.rarer} of {facts.labels:,} labels {verb} outside the commonest class"

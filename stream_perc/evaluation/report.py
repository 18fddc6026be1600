"""What the model says of itself."""

from typing import Any

import numpy as np

from stream_perc.evaluation.prequential import share
from stream_perc.features.classes import identity, text_of
from stream_perc.learners.export import heaviest
from stream_perc.model.model import Model

_FIELDS_LISTED = 30
_MANY_CLASSES = 20
_GAPS = {"na", "n/a", "#n/a", "<na>", "nan", "null", "?", "\\n"}


def report(model: Model, ended: bool) -> dict[str, Any]:
    counts, quality, join = model.counts, model.quality, model.join.report()
    before = counts.member_mistakes_before
    members = {} if model.settings.freeze else model.serving.members()
    mistakes = {name: count - before.get(name, 0) for name, count in members.items()}
    mistakes |= {"perceptron": quality.perceptron_mistakes, model.settings.learner: quality.mistakes}
    warnings = [
        missing_label(model),
        _mostly_rejected(model),
        _doubtful_classes(model),
        *model.vocabulary.warnings(),
        *model.join.warnings(),
        *model.certified.warnings(),
    ]
    return {
        "events": counts.events,
        "labelled": quality.labelled,
        "rejected": sum(counts.rejected.values()),
        "rejected_by_reason": dict(counts.rejected),
        "skipped": counts.skipped,
        "waiting": join["waiting"],
        "version": model.version,
        "classes": model.classes.names,
        "learner": model.settings.learner,
        **quality.report([text_of(name) for name in model.classes.names], model.classes.positive),
        "learners": {
            name: {"mistakes": count, "error_rate": share(count, quality.labelled)}
            for name, count in mistakes.items()
        },
        "certificate": model.certified.report(ended),
        "join": join,
        "fields": model.vocabulary.fields(),
        "warnings": [warning for warning in [*warnings, _missing_positive(model, ended)] if warning],
    }


@np.errstate(over="ignore", invalid="ignore")
def top_features(model: Model) -> list[dict[str, Any]]:
    """A feature whose effect overflows is left out."""
    spreads = model.serving.perceptron.scale.spreads(model.vocabulary.size)
    return heaviest(model.serving.linear()[1], spreads, model.classes, model.vocabulary)


def missing_label(model: Model) -> str | None:
    if model.counts.with_label or model.settings.freeze or not model.counts.events:
        return None
    fields = list(model.vocabulary.fields())
    listed = ", ".join(map(repr, fields[:_FIELDS_LISTED])) + (", …" if len(fields) > _FIELDS_LISTED else "")
    return (
        f"No event has the label field {model.settings.events.label!r}: name the right one with --label. "
        f"The fields are: {listed or 'none'}."
    )


def _missing_positive(model: Model, ended: bool) -> str | None:
    positive = model.settings.positive
    if positive is None or model.classes.find(positive) is not None or model.version < (1 if ended else 1000):
        return None
    return f"None of {model.version:,} labels is {positive!r}: check the spelling of --positive."


def _doubtful_classes(model: Model) -> str | None:
    names, field = model.classes.names, model.settings.events.label
    if model.settings.classes:
        return None
    if len(names) >= _MANY_CLASSES and 2 * len(names) > model.version:
        count = f"{model.version:,} labels make {len(names):,} classes"
        return f"{count}: is {field!r} a quantity or an id, rather than a class?"
    if gaps := [name for name in names if isinstance(name, str) and identity(name) in _GAPS]:
        mend = "leave it empty, or name the true --classes"
        return f"The label {gaps[0]!r} is learned as a class. If it stands for a missing one, {mend}."
    return None


def _mostly_rejected(model: Model) -> str | None:
    rejected, accepted = model.counts.rejected, model.counts.events
    total = sum(rejected.values())
    if total <= accepted:
        return None
    commonest = max(sorted(rejected), key=rejected.__getitem__)
    return f"{total:,} of {total + accepted:,} records were rejected; the commonest reason is {commonest!r}."

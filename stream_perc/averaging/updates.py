"""Averaging the weights of a parallel group's learners (after McDonald, Hall and Mann, 2010).

Weights travel by feature and class name, in raw units, so vocabularies, scales and the order of classes may
differ. Each learner counts in proportion to the labels it has learned since it was last mixed in: one that is
idle or dead counts for nothing.
"""

import copy
import json
from collections.abc import Mapping, Sequence

import numpy as np

from stream_perc.core.arrays import Flags, Floats, Ints, Rows
from stream_perc.core.examples import Examples
from stream_perc.core.state import State
from stream_perc.errors import UserError
from stream_perc.learners.base import Linear
from stream_perc.learners.export import fitted
from stream_perc.model.model import Model
from stream_perc.persistence.packing import pack, unpack

FORMAT = 1
_OWN = "own"
_SHARED_ENTRIES = 2**13


def share(model: Model) -> bytes:
    """What the other learners need of this one."""
    size, known = model.vocabulary.size, model.classes.size
    rules = {name: learner.linear() for name, learner in model.serving.mixable().items()}
    return pack(
        {
            "format": FORMAT,
            "version": model.version,
            "features": model.vocabulary.names(),
            "kinds": model.vocabulary.kinds[:size],
            "classes": json.dumps(model.classes.names),
            "rules": {name: _centred(rule, size, known) for name, rule in rules.items() if rule and known},
            "examples": _examples(model),
            "sample": _sample(model),
        }
    )


def read(data: bytes) -> State:
    state = copy.deepcopy(unpack(data))
    if state["format"] > FORMAT:
        raise UserError("another member of this group runs a newer stream-perc: upgrade this one too")
    return state


def mix(model: Model, shares: Mapping[int, bytes]) -> None:
    """Move the model to the mean of itself and the others, which are keyed by partition."""
    others = []
    for partition in sorted(shares):
        other = read(shares[partition])
        if (fresh := other["version"] - model.mixed.get(str(partition), 0)) > 0:
            others.append((fresh, other))
        model.mixed[str(partition)] = other["version"]
    if not others or model.settings.freeze:
        return
    own = model.version - model.mixed.get(_OWN, 0)
    model.mixed[_OWN] = model.version

    places = [_places_in(model, other) for _, other in others]
    model.serving.prepare_to_mix(model.vocabulary.kinds, model.classes.size)
    size, classes = model.vocabulary.size, max(model.classes.size, 2)
    for name, learner in model.serving.mixable().items():
        rule = learner.linear()
        parts = [(own, fitted(_centred(rule, size, classes), size, classes))] if rule and own else []
        parts += [
            (fresh, _placed(Linear(*other["rules"][name]), *place, size, classes))
            for (fresh, other), place in zip(others, places, strict=True)
            if name in other["rules"]
        ]
        if parts:
            with np.errstate(over="ignore", invalid="ignore"):  # Learners leave out what overflows.
                learner.adopt(_mean(parts))
    if sample := _sample(model):
        itself = np.arange(size, dtype=np.int32), np.arange(classes, dtype=np.int32)
        theirs = (
            _latest(other["sample"], fresh, *place)
            for (fresh, other), place in zip(others, places, strict=True)
        )
        model.serving.learn_from_peers(*_interleaved(model, [_latest(sample, own, *itself), *theirs]))


def _sample(model: Model) -> State | None:
    recent = model.serving.recent_examples()
    return {"rows": list(recent[0]), "labels": recent[1]} if recent else None


def _interleaved(model: Model, samples: Sequence[tuple[Rows, Ints, Floats]]) -> tuple[Examples, Flags]:
    """The samples in turn, and which rows are from the first."""
    rows, labels, turns = zip(*samples, strict=True)
    order = np.argsort(np.concatenate(turns), kind="stable")
    batch = model.asking(Rows.concat(rows).take(order))._replace(labels=np.concatenate(labels)[order])
    return batch, order < rows[0].size


def _latest(sample: State, fresh: int, features: Ints, classes: Ints) -> tuple[Rows, Ints, Floats]:
    """A sample's fresh rows and labels in this model's numbering, and how far through them each one is."""
    labels = classes[sample["labels"]]
    chosen = np.flatnonzero((labels >= 0) & (np.arange(len(labels)) >= len(labels) - fresh))
    rows = Rows(*sample["rows"]).take(chosen).mapped(features)
    return rows, labels[chosen], np.linspace(0, 1, len(chosen))


def _places_in(model: Model, other: State) -> tuple[Ints, Ints]:
    """Where another learner's features and classes are in this model, which adds those it lacks; else -1."""
    features = model.vocabulary.lookup(other["features"], other["kinds"], add=True)
    classes = model.classes.meet(json.loads(other["classes"]))
    return features, np.array([-1 if c is None else c for c in classes], np.int32)


def _examples(model: Model) -> State:
    """Some of the certificate's working set, in which to look for a witness across partitions."""
    kept = model.certified.working_set()
    entries = int(kept.rows.indptr[-1] - kept.rows.indptr[0])
    chosen = Examples.concat([kept.take(np.arange(0, kept.rows.size, 1 + entries // _SHARED_ENTRIES))])
    return {
        "bias": model.settings.bias,
        "rows": list(chosen.rows),
        "labels": chosen.labels,
        **chosen.origins.state(),
    }


def _centred(rule: Linear, size: int, known: int) -> Linear:
    """Adding the same to every class's score changes nothing, so rules are compared with a mean of zero."""
    parts = fitted(rule, size, max(known, 2))
    return Linear(*((part - part.mean(axis=-1, keepdims=True))[..., :known] for part in parts))


def _placed(rule: Linear, features: Ints, classes: Ints, size: int, count: int) -> Linear:
    # One more row and column, where what has no place (-1) falls.
    placed = Linear(np.zeros((size + 1, count + 1)), np.zeros((size + 1, count + 1)), np.zeros(count + 1))
    cells = np.ix_(features, classes)
    placed.weights[cells], placed.missing[cells], placed.bias[classes] = rule
    return fitted(placed, size, count)


def _mean(parts: Sequence[tuple[int, Linear]]) -> Linear:
    total = sum(weight for weight, _ in parts)
    return Linear(*(np.sum([weight / total * rule[i] for weight, rule in parts], axis=0) for i in range(3)))

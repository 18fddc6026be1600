"""Averaging the weights of a parallel group's learners (after McDonald, Hall and Mann, 2010).

Each learner counts in proportion to the labels that it has learned since it was last averaged in, so one that
is idle or dead counts for nothing.
"""

import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from stream_perc.averaging.model_update import ModelUpdate
from stream_perc.certificate.bound_monitor import BoundMonitor
from stream_perc.core.arrays import Flags, Floats, Ints, Rows
from stream_perc.core.examples import Examples
from stream_perc.core.state import Stateful, Value
from stream_perc.features.classes import Classes
from stream_perc.features.vocabulary import Vocabulary
from stream_perc.learners.base import Linear
from stream_perc.learners.export import fitted
from stream_perc.learners.serving import Serving
from stream_perc.settings import ModelSettings

_SUPPORT_ENTRIES = 2**13
"""About how many entries of the working set are sent."""


@dataclass
class WeightAveraging(Stateful):
    schema = {
        "own_version": Value(int, at="_own_version"),
        "peer_versions": Value(dict[str, int], at="_peer_versions"),
    }

    _settings: ModelSettings
    _vocabulary: Vocabulary
    _classes: Classes
    _serving: Serving
    _monitor: BoundMonitor
    _own_version: int = 0
    _peer_versions: dict[str, int] = field(default_factory=dict)
    """This model's, and each other partition's, when it was last averaged in."""

    def update(self, version: int) -> ModelUpdate:
        size, known, kept = self._vocabulary.size, self._classes.size, self._monitor.working_set()
        rules = {name: learner.linear() for name, learner in self._serving.mixable().items()}
        stride = 1 + int(kept.rows.indptr[-1] - kept.rows.indptr[0]) // _SUPPORT_ENTRIES
        support = Examples.concat([kept.take(np.arange(0, kept.rows.size, stride))])
        recent = self._serving.recent_examples() or Examples.of(Rows.empty(), np.zeros(0, np.int32))
        update = ModelUpdate(
            version,
            self._vocabulary.names(),
            self._vocabulary.kinds,
            json.dumps(self._classes.names),
            self._classes.in_use(),
            {name: _centred(rule, size, known) for name, rule in rules.items() if rule and known},
            self._settings.bias,
            support,
            recent,
        )
        named = self._vocabulary.named()
        return update if named.all() else _only(update, named)

    def average(
        self, version: int, updates: Mapping[int, ModelUpdate], unlabelled: Callable[[Rows], Examples]
    ) -> None:
        """Move the model to the mean of itself and the others, which are keyed by partition."""
        peers = []
        for partition, update in sorted(updates.items()):
            if (fresh := update.version - self._peer_versions.get(str(partition), 0)) > 0:
                peers.append((fresh, update, partition))
            self._peer_versions[str(partition)] = update.version
        if not peers or self._settings.freeze:
            return
        own, self._own_version = version - self._own_version, version
        numbered = [(fresh, update, self._numbering(update, partition)) for fresh, update, partition in peers]
        self._serving.prepare_to_mix(self._vocabulary.kinds, self._classes.size)
        shape = self._vocabulary.size, max(self._classes.size, 2)
        for name, learner in self._serving.mixable().items():
            rule = learner.linear()
            parts = [(own, fitted(_centred(rule, *shape), *shape))] if rule and own else []
            for fresh, update, numbering in numbered:
                if name in update.rules:
                    parts.append((fresh, _renumbered(update.rules[name], *numbering, *shape)))
            if parts:
                with np.errstate(over="ignore", invalid="ignore"):  # Learners leave out what overflows.
                    learner.adopt(_mean(parts))
        if recent := self._serving.recent_examples():
            samples = [_fresh(recent, own, *(np.arange(size, dtype=np.int32) for size in shape))]
            samples += [_fresh(update.recent, fresh, *numbering) for fresh, update, numbering in numbered]
            rows, labels, progress = zip(*samples, strict=True)
            order = np.argsort(np.concatenate(progress), kind="stable")
            examples = unlabelled(Rows.concat(rows))._replace(labels=np.concatenate(labels))
            self._serving.learn_from_peers(examples.take(order), order < rows[0].size)

    def _numbering(self, update: ModelUpdate, partition: int) -> tuple[Ints, Ints]:
        """This model's numbers for a peer's features and classes, which are added if new; else -1."""
        features = self._vocabulary.adopt(update.features, update.kinds, self._classes.size)
        classes = self._classes.adopt(update.class_names, update.in_use, partition)
        return features, np.array([-1 if c is None else c for c in classes], np.int32)


def _only(update: ModelUpdate, kept: Flags) -> ModelUpdate:
    """With these features alone, numbered anew."""
    numbers = np.where(kept, np.cumsum(kept) - 1, -1).astype(np.int32)
    support, recent = (
        examples._replace(rows=examples.rows.take(np.arange(examples.size)).mapped(numbers))
        for examples in (update.support, update.recent)
    )
    return update._replace(
        features=list(itertools.compress(update.features, kept.tolist())),
        kinds=update.kinds[kept],
        rules={
            name: Linear(w[kept], missing[kept], bias) for name, (w, missing, bias) in update.rules.items()
        },
        support=support,
        recent=recent,
    )


def _fresh(recent: Examples, count: int, features: Ints, classes: Ints) -> tuple[Rows, Ints, Floats]:
    """The last `count` examples, renumbered, with a key from 0 to 1 by which to interleave them."""
    labels = classes[recent.labels]
    chosen = np.flatnonzero((labels >= 0) & (np.arange(len(labels)) >= len(labels) - count))
    return recent.rows.take(chosen).mapped(features), labels[chosen], np.linspace(0, 1, len(chosen))


def _centred(rule: Linear, size: int, known: int) -> Linear:
    """Adding the same to every class's score changes nothing, so rules are compared with a mean of zero."""
    parts = fitted(rule, size, max(known, 2))
    return Linear(*((part - part.mean(axis=-1, keepdims=True))[..., :known] for part in parts))


def _renumbered(rule: Linear, features: Ints, classes: Ints, size: int, count: int) -> Linear:
    # One more row and column, for what has no number (-1).
    placed = Linear(np.zeros((size + 1, count + 1)), np.zeros((size + 1, count + 1)), np.zeros(count + 1))
    cells = np.ix_(features, classes)
    placed.weights[cells], placed.missing[cells], placed.bias[classes] = rule
    return fitted(placed, size, count)


def _mean(parts: Sequence[tuple[int, Linear]]) -> Linear:
    total = sum(weight for weight, _ in parts)
    return Linear(*(np.sum([weight / total * rule[i] for weight, rule in parts], axis=0) for i in range(3)))

"""From labels, however they are spelled, to numbered classes.

A label gets a code when it first arrives, and its class gets a number when it is first learned, which may
be much later. Under --positive all other labels share one code. Otherwise `ClassUsage` may hold a new label
back, and retire an idle class.
"""

import itertools
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from stream_perc.core.arrays import Flags, Ints
from stream_perc.core.state import Part, Stateful, Value, require
from stream_perc.decode.events import Label, Rejection
from stream_perc.errors import UserError
from stream_perc.features.class_usage import MAX_CLASSES, NEVER, SIGHTINGS, ClassUsage
from stream_perc.features.labels import identity, text_of, typed
from stream_perc.settings import ModelSettings

if TYPE_CHECKING:
    from stream_perc.features.vocabulary import Vocabulary

MAX_WEIGHTS = 2**25
"""No class is added that would take features times classes past this. A feature, once numbered, stays."""
MAX_LABEL_LENGTH = 1000
UNKNOWN = MAX_CLASSES
"""The code of any label that is not admitted. It is scored, and not learned."""
NOT_A_CLASS = MAX_CLASSES - 1
"""What a published class that the model does not have is scored as."""

_POSITIVE, _REST = range(2)


class Recoding(NamedTuple):
    """What each old code and each old class has become, or -1."""

    codes: Ints
    numbers: Ints


class Classes(Stateful):
    schema = {
        "codes": Value(dict[str, int], at="_codes"),
        "order": Value(list[int], at="_order"),
        "usage": Part(),
        "peers": Value(dict[str, list[str]], at="_peers"),
        "labels": Value(str, at="_spellings_json", hashed=False),
    }

    def __init__(self, settings: ModelSettings, vocabulary: "Vocabulary") -> None:
        self._settings, self._vocabulary = settings, vocabulary
        self._renamed = {identity(old): typed(new) for old, new in settings.rename_class}
        self._allowed = {self.key(label) for label in settings.classes}
        self._positive = None if settings.positive is None else self.key(settings.positive)
        self.usage, self._review_at = ClassUsage(), 0
        self._peers: dict[str, list[str]] = {}
        """By partition, the classes that the other learners of a parallel group have in use."""
        self.keeps_all = False
        """Every label is a class for good."""
        self.repeating = False
        """The records have come before, in an earlier pass."""
        self._codes: dict[str, int] = {}
        self._spellings: list[Label] = []
        if settings.positive is not None:
            self._spellings = [self._read(typed(settings.positive)), self._not_positive]
        self._order: list[int] = []
        self.numbers: Ints = np.full(MAX_CLASSES + 2, -1, np.int32)
        """Each code's class, or -1 if it has not been learned. The last entry serves the code -1."""
        self.default = -1
        if settings.default_label is not None:
            self.admit(typed(settings.default_label))
            self.default = self.code(settings.default_label)

    @property
    def size(self) -> int:
        return len(self._order)

    @property
    def names(self) -> list[Label]:
        return [self._spellings[code] for code in self._order]

    @property
    def spellings(self) -> Sequence[Label]:
        """By code."""
        return self._spellings

    @property
    def positive(self) -> int:
        """Of two classes, the one for which the score is above zero."""
        return 0 if self._positive is not None and self._order[:1] == [_POSITIVE] else 1

    def key(self, label: Label) -> str:
        """A label's identity, once it is renamed."""
        return identity(self._read(label))

    def code(self, label: Label) -> int:
        """-1 for a label that must be admitted first."""
        key = self.key(label)
        if key in self._codes:
            return self._codes[key]
        if self._positive is None or key == self._positive or self.refusal(label):
            return -1
        return _REST if self.rest_is_several or self._settings.freeze else -1

    def knows(self, label: Label) -> bool:
        """Whether it was admitted, or is --positive."""
        return (key := self.key(label)) in self._codes or key == self._positive

    def lookup(self, label: Label) -> int:
        """The code of the class with this label or name, whether or not it was admitted; else UNKNOWN."""
        if self._positive is not None:
            return _POSITIVE if self.key(label) == self._positive else _REST
        return self._codes.get(self.key(label), UNKNOWN)

    def find(self, label: Label) -> int | None:
        """The number of the class with this label or name."""
        number = int(self.numbers[self.lookup(label)])
        return None if number < 0 else number

    def has_room(self, new_features: int = 0) -> bool:
        """For one more class, once this many more features have come."""
        return (self._vocabulary.size + new_features) * (len(self._spellings) + 1) <= MAX_WEIGHTS

    def fault(self, label: Label) -> Rejection | None:
        """Why a label can never be a class."""
        field = self._settings.events.label
        if len(str(label)) > MAX_LABEL_LENGTH:
            return Rejection("label", f"the label in {field!r} is over {MAX_LABEL_LENGTH:,} characters long")
        if self._allowed and self.key(label) not in self._allowed:
            return Rejection("label", f"the label {text_of(label)[:80]!r} is not one of --classes")
        return None

    def refusal(self, label: Label) -> Rejection | None:
        """Why a label that has no code cannot have one."""
        field = self._settings.events.label
        if fault := self.fault(label):
            return fault
        if len(self._spellings) == MAX_CLASSES:
            question = f"is {field!r} a quantity or an id, rather than a class?"
            return Rejection("too_many_classes", f"there are {MAX_CLASSES:,} classes already: {question}")
        if not (self._settings.freeze or self.has_room()):
            cause = f"the model has too many features for more than {len(self._spellings):,} classes"
            return Rejection("too_many_classes", f"{cause}: check {field!r}, or --ignore the widest fields")
        return None

    def holds_back(self, label: Label) -> bool:
        """Whether a label that has no code, and is not refused, is to go without one for now."""
        return self._by_usage and (self.repeating or not self.usage.admits(self.key(label)))

    def hold_back(self, label: Label) -> None:
        if not self.repeating:
            self.usage.hold(self.key(label), text_of(self._read(label)))

    def admit(self, label: Label) -> None:
        label = self._read(label)
        key = identity(label)
        if self._positive is None:
            self.usage.add(key)
            self._review_at = 0
            self._codes[key] = len(self._spellings)
            self._spellings.append(label)
        elif key == self._positive:
            self._codes[key], self._spellings[_POSITIVE] = _POSITIVE, label
        else:
            if _REST not in self._codes.values():
                self._spellings[_REST] = label
            self._codes[key] = _REST

    @property
    def rest_is_several(self) -> bool:
        return self._positive is not None and len(self._codes.keys() - {self._positive}) > 1

    def name_rest(self) -> None:
        """Apart from `admit`, so that the event which brings a second other label is answered as before."""
        if self.rest_is_several:
            self._spellings[_REST] = self._not_positive

    def learn(self, code: int) -> None:
        self.numbers[code] = len(self._order)
        self._order.append(code)

    def count(self, codes: Ints) -> int | None:
        """Count labels as they come. If classes are to be retired after so many, it stops there."""
        if self._positive is not None or self._settings.freeze:
            return None
        done = 0
        while (room := self.until_review()) <= len(codes) - done:
            self.usage.count(codes[done : done + room])
            done += room
            if self.usage.to_retire(self._protected()).any():
                return done
        self.usage.count(codes[done:])
        return None

    def until_review(self) -> int:
        """No class will be retired before this many more labels have come."""
        if not self._by_usage or self.repeating:
            return NEVER
        if self._review_at <= self.usage.clock:
            self._review_at = self.usage.next_review(self._protected())
        return self._review_at - self.usage.clock

    def retire_idle(self) -> Recoding:
        retired = self.usage.to_retire(self._protected())
        for code in np.flatnonzero(retired & (self.usage.counts < SIGHTINGS)).tolist():
            label = self._spellings[code]
            self.usage.hold(identity(label), text_of(label), int(self.usage.counts[code]))
        return self._recode(
            [None if gone else label for label, gone in zip(self._spellings, retired, strict=True)]
        )

    def apply_settings(self) -> Recoding | None:
        """To restored classes: --rename-class renames or merges them, and --classes retires the others."""
        if self._positive is not None:
            self._rename_under_positive()
            return None
        # A class that another joins keeps its spelling.
        spelled = {identity(label): label for label in self._spellings}
        labels = [spelled.get(self.key(label), self._read(label)) for label in self._spellings]
        kept = [label if not self._allowed or identity(label) in self._allowed else None for label in labels]
        if self._order and all(kept[code] is None for code in self._order):
            names = ", ".join(text_of(name)[:80] for name in self.names[:10])
            raise UserError(f"--classes names none of the stored model's classes, which begin: {names}")
        size, recoding = len(kept), self._recode(kept)
        return None if np.array_equal(recoding.codes, np.arange(size)) else recoding

    def in_use(self) -> list[bool]:
        """For each class, whether this model's own labels keep it from being retired."""
        if not self._by_usage:
            return [True] * self.size
        return [bool(flag) for flag in (~self.usage.idle() & (self.usage.counts > 0))[self._order]]

    def adopt(self, names: Sequence[Label], in_use: Sequence[bool], partition: int) -> list[int | None]:
        """The numbers of a peer's classes. Those that it has in use are learned here, if they can be."""
        used = list(itertools.compress(names, in_use))
        self._peers[str(partition)], self._review_at = [self.key(name) for name in used], 0
        for name in used:
            if self.code(name) < 0 and not self.refusal(name):
                self.admit(name)
            if self.code(name) >= 0 and self.find(name) is None:
                self.learn(self.code(name))
        self.name_rest()
        return [self.find(name) for name in names]

    def rebuild(self) -> None:
        codes = {*self._codes.values(), *self._order}
        require(codes <= set(range(min(len(self._spellings), MAX_CLASSES))), "a code has no label")
        require(
            self._positive is not None or len(self.usage.counts) == len(self._spellings),
            "usage: does not fit",
        )
        self.numbers[:] = -1
        self.numbers[self._order] = np.arange(self.size)
        self._review_at = 0
        if self._settings.default_label is not None:
            self.default = self.lookup(self._settings.default_label)

    @property
    def _by_usage(self) -> bool:
        return self._positive is None and not (self._allowed or self._settings.freeze or self.keeps_all)

    @property
    def _not_positive(self) -> str:
        return f"not {text_of(self._read(str(self._settings.positive)))}"

    def _read(self, label: Label) -> Label:
        return self._renamed.get(identity(label), label) if self._renamed else label

    def _protected(self) -> Flags:
        """The default label, which never comes as one, and the classes that peers have in use."""
        protected: Flags = np.arange(len(self._spellings)) == self.default
        protected[
            [self._codes[key] for keys in self._peers.values() for key in keys if key in self._codes]
        ] = True
        return protected

    def _recode(self, labels: Sequence[Label | None]) -> Recoding:
        """Each code's new label, or None. Classes keep their order, and merged ones the earlier's place."""
        self._codes, self._spellings, codes = {}, [], np.full(len(labels), -1, np.int32)
        for old, label in enumerate(labels):
            if label is not None:
                codes[old] = self._codes.setdefault(identity(label), len(self._spellings))
                self._spellings[codes[old] : codes[old] + 1] = [label]
        by_number = codes[self._order]
        self._order = list(dict.fromkeys(by_number[by_number >= 0].tolist()))
        self.usage.recode(codes)
        self.rebuild()
        return Recoding(codes, self.numbers[by_number])

    def _rename_under_positive(self) -> None:
        """The two classes stay what they were, so only their names can change."""
        keys = dict.fromkeys(map(self.key, self._codes))
        self._codes = {
            key: int(key != self._positive) for key in keys if not self._allowed or key in self._allowed
        }
        self._spellings = [self._read(label) for label in self._spellings]
        if identity(self._spellings[_REST]) == self._positive:
            self._spellings[_REST] = self._not_positive
        self.name_rest()

    @property
    def _spellings_json(self) -> str:
        """JSON holds whole numbers of any size, which MessagePack does not."""
        return json.dumps(self._spellings)

    @_spellings_json.setter
    def _spellings_json(self, text: str) -> None:
        self._spellings = json.loads(text)

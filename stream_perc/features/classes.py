"""From labels, however they are spelled, to numbered classes.

A label gets a code when it first arrives, and its class gets a number when it is first learned, which may
be much later. Under --positive all other labels share one code.
"""

import json
import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from typing import TYPE_CHECKING

import numpy as np

from stream_perc.core.arrays import Ints
from stream_perc.core.state import Stateful, Value, require
from stream_perc.decode.events import Label, Rejection
from stream_perc.settings import ModelSettings

if TYPE_CHECKING:
    from stream_perc.features.vocabulary import Vocabulary

MAX_CLASSES = 1000
MAX_WEIGHTS = 2**25
"""No class is added that would take features times classes past this. A feature, once numbered, stays."""
MAX_LABEL_LENGTH = 1000
UNKNOWN = MAX_CLASSES
"""The code of any label that is not admitted: by a frozen model, or from before a change."""

_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]{1,3})?")
_POSITIVE, _REST = range(2)


def identity(label: Label) -> str:
    """The same for all spellings of one class: "Yes" and " yes", or 1, 1.0 and "+1"."""
    text = unicodedata.normalize("NFKC", str(label)).strip().casefold()
    if not _NUMBER.fullmatch(text):
        return text
    number = Decimal(text)
    whole, point, fraction = f"{number:f}".partition(".")
    return (whole + point + fraction.rstrip("0")).removesuffix(".") if number else "0"


def text_of(label: Label) -> str:
    """A label as the key of a JSON object."""
    return label if isinstance(label, str) else json.dumps(label)


def _typed(text: str) -> Label:
    """What a label given as an option stands for until it arrives in an event."""
    literal = re.fullmatch(r"true|false|-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?", text)
    return json.loads(text) if literal else text


class Classes(Stateful):
    schema = {
        "codes": Value(dict[str, int], at="_codes"),
        "order": Value(list[int], at="_order"),
        "labels": Value(str, at="_spellings_json", hashed=False),
    }

    def __init__(self, settings: ModelSettings, vocabulary: "Vocabulary") -> None:
        self._settings, self._vocabulary = settings, vocabulary
        self._allowed = {identity(label) for label in settings.classes}
        self._positive = None if settings.positive is None else identity(settings.positive)
        self._codes: dict[str, int] = {}
        self._spellings: list[Label] = []
        if settings.positive is not None:
            self._spellings = [_typed(settings.positive), f"not {settings.positive}"]
        self._order: list[int] = []
        self.numbers: Ints = np.full(MAX_CLASSES + 2, -1, np.int32)
        """Each code's class, or -1 if it has not been learned. The last entry serves the code -1."""
        self.default = -1
        if settings.default_label is not None:
            self.admit(_typed(settings.default_label))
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

    def code(self, label: Label) -> int:
        """-1 for a label that must be admitted first."""
        key = identity(label)
        if key in self._codes:
            return self._codes[key]
        if self._positive is None or key == self._positive or self.refusal(label):
            return -1
        return _REST if self.rest_is_several or self._settings.freeze else -1

    def knows(self, label: Label) -> bool:
        """Whether it was admitted, or is --positive."""
        return (key := identity(label)) in self._codes or key == self._positive

    def lookup(self, label: Label) -> int:
        """The code of the class with this label or name, whether or not it was admitted; else UNKNOWN."""
        if self._positive is not None:
            return _POSITIVE if identity(label) == self._positive else _REST
        return self._codes.get(identity(label), UNKNOWN)

    def find(self, label: Label) -> int | None:
        """The number of the class with this label or name."""
        number = int(self.numbers[self.lookup(label)])
        return None if number < 0 else number

    def has_room(self, new_features: int = 0) -> bool:
        """For one more class, once this many more features have come."""
        return (self._vocabulary.size + new_features) * (len(self._spellings) + 1) <= MAX_WEIGHTS

    def refusal(self, label: Label) -> Rejection | None:
        """Why a label that has no code cannot have one."""
        field = self._settings.events.label
        if len(str(label)) > MAX_LABEL_LENGTH:
            return Rejection("label", f"the label in {field!r} is over {MAX_LABEL_LENGTH:,} characters long")
        if self._allowed and identity(label) not in self._allowed:
            return Rejection("label", f"the label {text_of(label)[:80]!r} is not one of --classes")
        if len(self._spellings) == MAX_CLASSES:
            question = f"is {field!r} a quantity or an id, rather than a class?"
            return Rejection("too_many_classes", f"there are {MAX_CLASSES:,} classes already: {question}")
        if not (self._settings.freeze or self.has_room()):
            cause = f"the model has too many features for more than {len(self._spellings):,} classes"
            return Rejection("too_many_classes", f"{cause}: check {field!r}, or --ignore the widest fields")
        return None

    def admit(self, label: Label) -> None:
        key = identity(label)
        if self._positive is None:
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
            self._spellings[_REST] = f"not {self._settings.positive}"

    def learn(self, code: int) -> None:
        self.numbers[code] = len(self._order)
        self._order.append(code)

    def adopt(self, names: Sequence[Label]) -> list[int | None]:
        """The numbers of another model's classes, which are learned here if they can be."""
        for name in names:
            if self.code(name) < 0 and not self.refusal(name):
                self.admit(name)
            if self.code(name) >= 0 and self.find(name) is None:
                self.learn(self.code(name))
        self.name_rest()
        return [self.find(name) for name in names]

    def rebuild(self) -> None:
        codes = {*self._codes.values(), *self._order}
        require(codes <= set(range(min(len(self._spellings), MAX_CLASSES))), "a code has no label")
        self.numbers[self._order] = np.arange(self.size)

    @property
    def _spellings_json(self) -> str:
        """JSON holds whole numbers of any size, which MessagePack does not."""
        return json.dumps(self._spellings)

    @_spellings_json.setter
    def _spellings_json(self, text: str) -> None:
        self._spellings = json.loads(text)

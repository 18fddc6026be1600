"""Carrying the events that wait for labels from one model to another, as a rollback does.

Two models number their features and their classes differently, so both are matched by name.
"""

import numpy as np
from numpy.typing import NDArray

from stream_perc.core.arrays import Bytes, Ints
from stream_perc.core.state import Stateful, Value
from stream_perc.errors import UserError
from stream_perc.features.class_usage import MAX_CLASSES
from stream_perc.features.classes import NOT_A_CLASS, UNKNOWN, Classes
from stream_perc.features.labels import same_class, text_of
from stream_perc.features.renumbering import Renumbering
from stream_perc.join.store import ENDED
from stream_perc.join.transfer import Unpacked
from stream_perc.join.waiting_features import without_gaps
from stream_perc.predictions.decisions import SUMMARY
from stream_perc.settings import ModelSettings

_CLASS_FIELDS = [name for name, field in (SUMMARY.fields or {}).items() if field[0].base == np.int16]
_NAMED = MAX_CLASSES
"""From this number on, a class in a waiting event's summary is a position in `UnlearnedClasses`."""
_MAX_NAMED = np.iinfo(np.int16).max - _NAMED


def check_alike(source: ModelSettings, target: ModelSettings) -> None:
    """Refuse a model to which another's waiting events would mean something else."""
    differs = {
        "--label": source.events.label != target.events.label,
        "--id": source.events.id != target.events.id,
        "--time": source.events.time != target.events.time,
        "--categorical": set(source.events.categorical) != set(target.events.categorical),
        "--positive": not (same_class("positive", source, target) or same_class("positive", target, source)),
        "--label-wait": source.label_wait is not None and target.label_wait is None,
    }
    if options := [option for option, found in differs.items() if found]:
        raise UserError(f"the two models differ in {' and '.join(options)}")


class UnlearnedClasses(Stateful):
    """Classes that another model published for events which now wait in this one.

    They may be the junk that was rolled back, so they are not learned until a label brings them.
    """

    schema = {"names": Value(list[str])}

    def __init__(self) -> None:
        self.names: list[str] = []

    def number(self, name: str) -> int:
        if name not in self.names and len(self.names) < _MAX_NAMED:
            self.names.append(name)
        return _NAMED + self.names.index(name) if name in self.names else NOT_A_CLASS

    def resolved(self, summaries: Bytes, labels: Ints, classes: Classes, known: int) -> Bytes:
        """Summaries with those classes under the numbers that they had when each label came."""
        if not self.names:
            return summaries
        summaries = summaries.copy()
        for field in _CLASS_FIELDS:
            column = summaries.view(SUMMARY)[field]
            for number in np.unique(column[column >= _NAMED]).tolist():
                at, learned = np.nonzero(column == number), classes.find(self.names[number - _NAMED])
                learned = NOT_A_CLASS if learned is None else learned
                column[at] = np.where((learned < known) | (labels[at[0]] == learned), learned, NOT_A_CLASS)
        return summaries


class Translation:
    """From the entries of one model's join to those of another's."""

    def __init__(
        self,
        features: Renumbering,
        source: tuple[Classes, UnlearnedClasses],
        target: tuple[Classes, UnlearnedClasses],
        positive: bool,
    ) -> None:
        """With `positive`, both have the same two label codes."""
        self._features, self._positive, self._had_gaps = features, positive, False
        self._labels, (self._classes, self._unlearned) = source[0].spellings, target
        self._own_codes = len(self._classes.spellings)
        self._names = dict(enumerate(map(text_of, source[0].names))) | dict(
            enumerate(source[1].names, _NAMED)
        )
        if positive:  # One model may have renamed a class, and any name but its own would be the other class.
            spellings, code = target[0].spellings, source[0].lookup
            self._names = {number: text_of(spellings[code(name)]) for number, name in self._names.items()}

    @property
    def lossy(self) -> bool:
        """Whether some event so far lacks a feature that it had when it was predicted."""
        return self._had_gaps or self._features.dropped_any

    def __call__(self, part: Unpacked) -> Unpacked:
        stubs, waiting = part.stubs, part.waiting
        ended = stubs["status"] == ENDED
        known = waiting["code"] != UNKNOWN
        waiting["code"] = self._codes(waiting["code"], admit=True)
        refused = known & (waiting["code"] == UNKNOWN)
        waiting["code"][refused], waiting["joined"][refused] = -1, False
        stubs["code"][~ended] = self._codes(stubs["code"][~ended], admit=True)
        # Uncounted, a class that these labels bring would be retired as idle before they were learned.
        codes = np.concatenate([waiting["code"], stubs["code"][~ended]]).astype(np.int32)
        self._classes.usage.count(codes[(codes >= self._own_codes) & (codes != UNKNOWN)])
        # The label of an ended wait is only compared with later ones, so junk among those takes no code.
        stubs["code"][ended] = self._codes(stubs["code"][ended], admit=False)
        summaries = np.ascontiguousarray(waiting["summary"])
        for field in _CLASS_FIELDS:
            column = summaries.view(SUMMARY)[field]
            numbers, inverse = np.unique(column, return_inverse=True)
            column[...] = np.array([*map(self._class, numbers.tolist())], np.int16)[inverse].reshape(
                column.shape
            )
        waiting["summary"] = summaries
        stubs = stubs[ended | (stubs["code"] != UNKNOWN)]
        rows = without_gaps(part.rows, None)
        self._had_gaps |= len(rows.data) < len(part.rows.data)
        return Unpacked(stubs, waiting, self._features.rows(rows), part.origins)

    def _codes(self, codes: NDArray[np.int16], admit: bool) -> NDArray[np.int16]:
        if self._positive:
            return codes
        distinct, inverse = np.unique(codes, return_inverse=True)
        return np.array([self._code(code, admit) for code in distinct.tolist()], np.int16)[inverse]

    def _code(self, code: int, admit: bool) -> int:
        if not 0 <= code < len(self._labels):
            return code
        label = self._labels[code]
        if admit and self._classes.code(label) < 0 and not self._classes.refusal(label):
            self._classes.admit(label)
        return self._classes.lookup(label)

    def _class(self, number: int) -> int:
        if (name := self._names.get(number)) is None:
            return number
        if (learned := self._classes.find(name)) is not None:
            return learned
        if self._classes.code(name) < 0:
            self._classes.usage.expect(self._classes.key(name))
        return self._unlearned.number(name)

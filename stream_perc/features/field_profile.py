"""What the report says about the fields: how each is read, and which look wrong."""

import shlex
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_perc.core.arrays import Flags, Longs
from stream_perc.decode.name_table import NameTable
from stream_perc.decode.rejections import quoted
from stream_perc.decode.scalars import MISSING_MARKERS
from stream_perc.decode.settings import EventSettings
from stream_perc.features.field_stats import (
    DATES,
    DECREASED,
    LEVELS,
    NEEDS_REPEAT,
    NOT_COUNTER,
    NOT_EPOCH,
    NUMERIC,
    TEXT,
    TIMESTAMP,
)

MAX_FIELDS = 300
MAX_WARNINGS = 5
"""Of each kind."""
_MIN_EVENTS = 20
"""The fewest events on which a warning rests."""

_REVEALS_LABEL = "is a likely leak: whether it is present gives the label away. If so, use {}."
_ONLY_LABELLED = "is a likely leak: only labelled events carry it. If so, use {}."
_ID = "looks like an id, so values that do not repeat are left out. Use {} to confirm it."
_TIMES = "holds times, which are left out. Use {} to confirm it."
_COUNTER = "rises by 1 with every event. If it only numbers them, use {}."


@dataclass(frozen=True)
class FieldProfile:
    settings: EventSettings
    names: NameTable
    stats: NDArray[np.void]
    labels: Longs
    """The count of events with no label, and then with each label code."""
    hashing: bool
    """The vocabulary is full, and has had to hash a name."""
    buckets: int

    def fields(self) -> dict[str, str]:
        """How each is read, or why it is left out. Past MAX_FIELDS, those left out and then the commonest."""
        timestamps, ids = self._timestamps(), self._ids()
        shown = np.flatnonzero(self.names.named())
        if len(shown) > MAX_FIELDS:
            seen = (self.stats["labelled"] + self.stats["unlabelled"]).astype(np.float64)
            seen[timestamps | ids | self._has(DATES)] = np.inf
            shown = shown[np.argsort(-seen[shown], kind="stable")[:MAX_FIELDS]]
        flags, name = self.stats["flags"], self.names.at
        fields = dict(sorted((name(j), _describe(flags[j], timestamps[j], ids[j])) for j in shown.tolist()))
        fields |= dict.fromkeys(self.settings.ignore, "left out: --ignore")
        fields |= dict.fromkeys(self.settings.copy, "left out: --copy passes it on")
        if len(shown) < self.names.count:
            fields["…"] = f"{self.names.count - len(shown):,} more fields"
        return fields

    def warnings(self) -> list[str]:
        counters = self._has(NOT_EPOCH) & ~self._has(NOT_COUNTER) & (self.stats["numbers"] >= 5 * _MIN_EVENTS)
        times = _TIMES if self.settings.time else _TIMES.replace("{}", "{} or --time")
        findings = [
            (self._reveals_label(), _REVEALS_LABEL),
            (self._only_labelled(), _ONLY_LABELLED),
            (self._ids(), _ID),
            (self._timestamps() | self._has(DATES), times),
            (counters, _COUNTER),
        ]
        warnings = [
            f"The field {quoted(name)} {finding.format(_ignore(name))}"
            for found, finding in findings
            for name in map(self.names.at, np.flatnonzero(found)[:MAX_WARNINGS].tolist())
        ]
        if self.hashing:
            warnings.append(
                "The vocabulary is full, so new features are hashed and share weights, until others "
                "have been idle long enough to be forgotten. "
                "Use --ignore on any field whose names or values seldom repeat."
            )
        return warnings

    def rules(self) -> dict[str, Any]:
        """What a program needs, beside the features' names, to make the same features from an event."""

        def named(found: Flags) -> list[str]:
            return sorted(map(self.names.at, np.flatnonzero(found).tolist()))

        settings = self.settings
        time = [] if settings.time is None else [settings.time]
        return {
            "left_out": [settings.label, *settings.id, *time, *settings.ignore, *settings.copy],
            "clocks": named(self._timestamps()),
            "categorical": list(settings.categorical),
            "text": named(self._has(TEXT)),
            "mixed": named(self._has(NUMERIC) & self._has(LEVELS | TEXT)),
            "missing_markers": list(MISSING_MARKERS),
            "hashed": self.hashing,
            "buckets": self.buckets,
        }

    def _has(self, flags: int) -> Flags:
        return self.stats["flags"] & flags != 0  # type: ignore[no-any-return]

    def _timestamps(self) -> Flags:
        return self._has(TIMESTAMP) | (self._has(NUMERIC) & ~self._has(NOT_EPOCH | DECREASED))

    def _ids(self) -> Flags:
        """Fields whose levels have nearly all been new, and are being kept from the vocabulary."""
        fresh, strings = self.stats["new_strings"], self.stats["strings"]
        held_back = self._has(NEEDS_REPEAT) | (fresh > self.stats["levels"] + _MIN_EVENTS)
        return held_back & (fresh >= 0.9 * strings)  # type: ignore[no-any-return]

    def _reveals_label(self) -> Flags:
        """Present in much of one class and next to none of the rest, beyond what chance would do."""
        present, lead = self.stats["labelled"], self.stats["vote_lead"]
        by_label = np.append(self.labels[1:], 0)
        ours = by_label[np.minimum(self.stats["vote_label"], len(by_label) - 1)]
        others = by_label.sum() - ours
        # The vote's lead shows that at most this many of the events that held the field had another label.
        strays = (present - lead) / 2
        share = np.minimum((present - strays) / np.maximum(ours, 1), 1)
        # Among hundreds of sparse fields, some honest ones belong to one class.
        least_share = 0.25 if self.names.count <= 100 else 0.9
        sure = (present >= _MIN_EVENTS) & (others >= _MIN_EVENTS) & (share >= least_share)
        sure &= strays <= 0.02 * np.minimum(present, others)
        sure[sure] = (1 - share[sure]) ** others[sure] < 1e-6
        return sure  # type: ignore[no-any-return]

    def _only_labelled(self) -> Flags:
        present, labelled, unlabelled = self.stats["labelled"], self.labels[1:].sum(), self.labels[0]
        sure = (present >= max(_MIN_EVENTS, labelled / 2)) & (self.stats["unlabelled"] == 0)
        return sure & (unlabelled >= _MIN_EVENTS)  # type: ignore[no-any-return]


def _describe(flags: int, is_timestamp: bool, is_id: bool) -> str:
    kinds = ["number"] if flags & NUMERIC and not is_timestamp else []
    if flags & TEXT:
        kinds.append("text")
    elif flags & LEVELS and not is_id:
        kinds.append("level")
    if kinds:
        return " and ".join(kinds)
    return "left out: looks like an id" if is_id else "left out: looks like a time"


def _ignore(name: str) -> str:
    """The option, safe to paste into a shell. A name that would not print is escaped."""
    return f"--ignore {shlex.quote(name if name.isprintable() else repr(name)[1:-1])}"

"""The report's list of suspects: contradictory duplicates, and mistakes that chance does not explain."""

import bisect
import itertools
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from stream_perc.core.arrays import Bytes
from stream_perc.core.examples import Examples
from stream_perc.core.state import Part, Stateful, Value
from stream_perc.decode.events import Label
from stream_perc.decode.rejections import quoted
from stream_perc.evaluation.suspects.duplicates import EQUAL, Duplicates
from stream_perc.evaluation.suspects.mistakes import HALF_LIFE, NEIGHBOURS, ConfidentMistakes
from stream_perc.evaluation.suspects.recent_origins import RecentOrigins
from stream_perc.features.labels import text_of
from stream_perc.predictions.decisions import SUMMARY

LISTED = 20
_KEPT = 3 * LISTED
"""Of each kind, since some will be one record twice, or will prove to be expected."""
PERIOD, EXAMINED = 1 << 17, 1 << 15
"""Every label of the first period is examined, and so many of each later one, to cost under 2% of the CPU."""
_OLDEST = 4 * HALF_LIFE
"""Examined labels, about a million in all, after which a suspect goes even if none has taken its place."""

Suspect = dict[str, Any]


@dataclass
class _Candidate:
    number: int
    record: str
    """`Origins.describe`, as JSON."""
    label: int
    likely: int
    rank: float
    """The lowest is listed first. It falls with the label's number, so that old suspects give way."""


@dataclass
class _Mistake(_Candidate):
    risk: float


@dataclass
class _Contradiction(_Candidate):
    kind: int
    other: str


C = TypeVar("C", bound=_Candidate)


class Suspects(Stateful):
    schema = {
        "labels": Value(int, at="_labels"),
        "origins": Part(at="_origins"),
        "duplicates": Part(at="_duplicates"),
        "confident_mistakes": Part(at="_confident"),
        "contradictions": Value(list[_Contradiction], at="_contradictions"),
        "mistakes": Value(list[_Mistake], at="_mistakes"),
    }

    def __init__(self) -> None:
        self._labels = 0
        self._origins, self._duplicates, self._confident = RecentOrigins(), Duplicates(), ConfidentMistakes()
        self._contradictions: list[_Contradiction] = []
        self._mistakes: list[_Mistake] = []

    def observe(self, examples: Examples, summaries: Bytes) -> None:
        """Take labelled examples, each with the summary of the prediction that was published for it."""
        first, self._labels = self._labels, self._labels + examples.size
        for period in range(first - first % PERIOD, self._labels, PERIOD):
            start, stop = max(period - first, 0), period + (EXAMINED if period else PERIOD) - first
            if start < stop:
                self._examine(examples.take(slice(start, stop)), summaries[start:stop])

    def forget_rows(self) -> None:
        """Features are about to be numbered anew, so no later record is compared with those so far."""
        self._duplicates.forget_rows()

    def _examine(self, examples: Examples, summaries: Bytes) -> None:
        # A label that a frozen model never learned; a class that was published, and is not this model's.
        published = summaries.view(SUMMARY)[:, 0]
        known = (examples.labels >= 0) & (
            np.maximum(published["first"], published["second"]) < examples.classes
        )
        if not known.all():
            examples, summaries = examples.take(np.flatnonzero(known)), summaries[known]
        fields, count, batch = summaries.view(SUMMARY)[:, 0], self._origins.count, examples.origins
        for *pair, label, likely, kind, distance in self._duplicates.observe(examples, fields, count):
            now = max(pair)
            own, other = (self._origins.describe(number, now, batch) for number in pair)
            if own and other:
                rank = distance - now / HALF_LIFE
                _keep(
                    self._contradictions,
                    _Contradiction(now, json.dumps(own), label, likely, rank, kind, json.dumps(other)),
                )
        mistakes = self._confident.observe(fields, examples.labels, count, self._worst)
        for number, label, likely, risk, rank in mistakes:
            if rank < self._worst and (own := self._origins.describe(number, number + NEIGHBOURS, batch)):
                _keep(self._mistakes, _Mistake(number, json.dumps(own), label, likely, rank, risk))
        self._origins.append(batch)

    def report(self, names: Sequence[Label]) -> list[Suspect]:
        count, limit = self._origins.count, self._confident.risk_limit()
        contradictions = {
            pair.record: _suspect(pair, names, _contradicts(pair, names))
            for pair in self._contradictions
            if count - pair.number <= _OLDEST
            and self._duplicates.unexpected(pair.kind, (pair.label, pair.likely), count)
        }
        mistakes = (
            contradictions.get(mistake.record) or _suspect(mistake, names, _improbable(mistake, names))
            for mistake in self._mistakes
            if count - mistake.number <= _OLDEST and mistake.risk < limit
        )
        return merged([contradictions.values(), mistakes])

    @property
    def _worst(self) -> float:
        return self._mistakes[-1].rank if len(self._mistakes) == _KEPT else math.inf


def merged(lists: Iterable[Iterable[Suspect]]) -> list[Suspect]:
    """The first of each list, then the second of each, and so on, with no id twice."""
    by_id: dict[str, Suspect] = {}
    in_turn: Iterator[Suspect] = filter(None, itertools.chain.from_iterable(itertools.zip_longest(*lists)))
    while len(by_id) < LISTED and (suspect := next(in_turn, None)):
        by_id.setdefault(str(suspect["id"]), suspect)
    return list(by_id.values())


def _keep(ranked: list[C], candidate: C) -> None:
    bisect.insort(ranked, candidate, key=lambda each: each.rank)
    del ranked[_KEPT:]


def _suspect(candidate: _Candidate, names: Sequence[Label], why: str) -> Suspect:
    labels = {"label": names[candidate.label], "likely_label": names[candidate.likely]}
    return {**json.loads(candidate.record), **labels, "why": why}


def _contradicts(pair: _Contradiction, names: Sequence[Label]) -> str:
    own, other = json.loads(pair.record)["id"], json.loads(pair.other)["id"]
    record = "Another record with this id" if own == other else f"Record {_shown(other)}"
    shared = "the same features" if pair.kind == EQUAL else "nearly the same words"
    return f"{record} has {shared}, and the label {_shown(names[pair.likely])}."


def _improbable(mistake: _Mistake, names: Sequence[Label]) -> str:
    sure = f"over {math.floor(1000 * (1 - mistake.risk) - 1e-3) / 10:g}%"
    return (
        f"The model gave {_shown(names[mistake.likely])} a probability of {sure}, and predictions so sure "
        "are contradicted more often than chance explains."
    )


def _shown(value: Any) -> str:
    return quoted(value) if isinstance(value, str) else text_of(value)

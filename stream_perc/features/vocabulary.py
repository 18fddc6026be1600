"""The features of a stream, by name and by number."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_perc.core.arrays import Bytes, Ints, Longs, Rows, Spans, grown
from stream_perc.core.examples import LEVEL, NUMBER, WORD
from stream_perc.core.jit import noalloc_kernel
from stream_perc.core.state import State
from stream_perc.decode.events import LATE_LABEL, Events
from stream_perc.decode.name_table import NameTable, spans_of
from stream_perc.decode.settings import EventSettings
from stream_perc.features.field_profile import FieldProfile
from stream_perc.features.field_stats import CLOCK, DECIDING, FACTS, ORDINARY, note_presence
from stream_perc.features.sparse_accumulator import SparseAccumulator
from stream_perc.features.tokenizer import Tokenizer, script
from stream_perc.features.vectorizer import BUCKETS, LONGEST_FEATURE, encode
from stream_perc.features.vocabulary_arrays import NEW, SIGHTINGS, UNSEEN, VectorizerInput, VocabularyArrays

CAP = 1 << 20
CAP_BYTES = 64 << 20
ROOMY_CLASSES = 16
"""Each feature has a weight for each class. So whenever the classes double past this, the cap is halved."""
_BUCKET_BYTES = BUCKETS * len(f"#{BUCKETS}")


class Vocabulary:
    """Features are numbered in order of first appearance up to `cap`, and hashed past it."""

    def __init__(self, settings: EventSettings, cap: int = CAP) -> None:
        self._settings, self._cap = settings, cap
        self._labels = np.zeros(1, np.int64)
        """The events seen with no label, and then with each label code."""
        self._halvings = 0
        self._places = np.zeros(0, np.int32)
        """For each feature that `plain_numbers` has given, the place of its field's facts."""
        self._adopt(_lexicon(NameTable.empty(), NameTable.empty()))

    @property
    def size(self) -> int:
        return self._lexicon.features.size

    @property
    def kinds(self) -> Bytes:
        return self._lexicon.kinds[: self.size]

    def name(self, j: int) -> str:
        return self._lexicon.features.at(j)

    def names(self) -> list[str]:
        return self._lexicon.features.tolist()

    def encode(self, events: Events, which: Longs, labels: Ints, grow: bool = True) -> Rows:
        """A row for each of the rising positions. Unless `grow`, nothing changes and new names are dropped.

        `labels` has a small stable code for each row's label, or -1. It serves to notice leaks, and to count
        the classes.
        """
        if not events.parts:
            return self._encode(events, which, labels, grow)
        rows = []
        for start, part in events.split(which[0], which[-1]) if len(which) else events.split(0, 0):
            own = slice(*np.searchsorted(which, [start, start + part.size]))
            rows.append(self._encode(part, which[own] - start, labels[own], grow))
        return Rows.concat(rows)

    def _encode(self, events: Events, which: Longs, labels: Ints, grow: bool) -> Rows:
        cells, widths = events.cells, events.cells.width[which]
        widest, total = int(widths.max(initial=0)), int(widths.sum())
        rows = Rows(np.zeros(len(which) + 1, np.int64), np.empty(total, np.int32), np.empty(total))
        table = script(ascii_only=bool(cells.text.max(initial=0) < 128))
        ends, order = np.zeros((2, widest + 2), np.int64)
        speller = Tokenizer(table, np.empty(widest + 2, np.int32), np.empty(8 * widest + 32, np.uint8), ends)
        known, levels = (np.full(size, UNSEEN, np.int32) for size in (cells.fields.size, len(cells.strings)))
        new, votes = np.empty(widest, NEW), np.empty(2, FACTS)
        which, labels = np.ascontiguousarray(which, np.int64), np.ascontiguousarray(labels, np.int32)
        done = 0
        while done < len(which):
            stops = self._make_room(widest, min(widest, len(known))) if grow else self._make_room(0, 0)
            stop = done + self._same_cap(labels[done:]) if grow else len(which)
            limits = self._cap >> self._halvings, CAP_BYTES, BUCKETS >> self._halvings, stops
            task = VectorizerInput(
                which[:stop], labels, bool(grow), *limits, known, levels, new, order, votes
            )
            done = encode(self._lexicon, cells, task, speller, self._row, rows, done)
            while grow and done == stop and labels[stop - 1] >= ROOMY_CLASSES << self._halvings:
                self._halvings += 1
        if grow:
            self._count(labels[events.record_kind[which] != LATE_LABEL])
        # Long strings leave nearly all of the room unused, and a learner that keeps a view would hold it all.
        used = rows.indptr[-1]
        kept = np.copy if total > 32 * used else np.asarray
        return Rows(rows.indptr, kept(rows.indices[:used]), kept(rows.data[:used]))

    def begin_pass(self) -> None:
        """The same events are about to come again, which does not make their ids levels that repeat."""
        self._lexicon.sightings[:] = 0

    def lookup(self, names: Sequence[str], kinds: Bytes | None = None, add: bool = False) -> Ints:
        """Each feature's number, or -1. If `add`, unknown ones are numbered as far as the cap allows."""
        wanted = spans_of(names)
        found = self._lexicon.features.numbers(wanted, False)
        if add:
            features = self._lexicon.features
            new = np.flatnonzero(found < 0)[: max((self._cap >> self._halvings) - self.size, 0)]
            new = new[features.bounds[self.size] + np.cumsum(wanted.length[new]) <= CAP_BYTES]
            features = features.with_room(len(new), int(wanted.length[new].sum()) + 1)
            self._adopt(self._lexicon._replace(features=features))
            found[new] = features.numbers(wanted.take(new), True)
            given = [_kind_of(names[k]) for k in new] if kinds is None else np.asarray(kinds)[new]
            self._lexicon.kinds[found[new]] = given
        return found

    def plain_numbers(self, names: Sequence[str]) -> Ints:
        """For each field whose numbers now pass into a row as they are, its feature; -1 for any other."""
        places = self._lexicon.fields.numbers(spans_of(names), False) + 1
        plain = self._lexicon.facts["flags"][places] & (ORDINARY | CLOCK) == ORDINARY
        features = np.where(plain, self.lookup(names), -1).astype(np.int32)
        self._places = grown(self._places, self.size)
        self._places[features[features >= 0]] = places[features >= 0]
        return features

    def note(self, rows: Rows, labels: Ints) -> None:
        """What `encode` would have noted of rows that were made from `plain_numbers` instead."""
        _note(self._lexicon.facts, self._places, rows, labels)
        self._count(labels)

    def fields(self) -> dict[str, str]:
        """How each field is read, or why it is left out."""
        return self._survey().fields()

    def warnings(self) -> list[str]:
        return self._survey().warnings()

    def describe(self) -> dict[str, Any]:
        """What a program needs, beside the features' names, to make the same features from an event."""
        return {"reading": self._survey().rules() | {"buckets": BUCKETS >> self._halvings}}

    def state(self) -> State:
        features, kinds, fields, facts, sightings = self._lexicon
        facts, slots = facts[1 : fields.size + 1], np.flatnonzero(sightings)
        informing = [name for name in FACTS.names or () if name not in (*DECIDING, "feature")]
        decides = {
            "features": _stored(features),
            "halvings": self._halvings,
            "kinds": kinds[: self.size].copy(),
            "fields": _stored(fields),
            "facts": {name: facts[name].copy() for name in DECIDING},
            "sightings": {"slots": slots.astype(np.int32), "checks": sightings[slots]},
        }
        labels = np.trim_zeros(self._labels, "b").copy()
        return {
            "decides": decides,
            "rest": {"facts": {name: facts[name].copy() for name in informing}, "labels": labels},
        }

    def restore(self, state: State) -> None:
        decides, rest = state["decides"], state["rest"]
        self._adopt(_lexicon(_restored(decides["features"]), _restored(decides["fields"])))
        self._lexicon.kinds[: self.size], self._halvings = decides["kinds"], decides["halvings"]
        for name, values in (decides["facts"] | rest["facts"]).items():
            self._lexicon.facts[name][1 : len(values) + 1] = values
        self._lexicon.sightings[decides["sightings"]["slots"]] = decides["sightings"]["checks"]
        self._labels = grown(np.array(rest["labels"], np.int64), 1)

    def _count(self, labels: Ints) -> None:
        counts = np.bincount(labels + 1)
        self._labels = grown(self._labels, len(counts))
        self._labels[: len(counts)] += counts

    def _same_cap(self, labels: Ints) -> int:
        """How many of these rows come under the present cap: up to the first whose label lowers it."""
        beyond = labels >= ROOMY_CLASSES << self._halvings
        return int(beyond.argmax()) + 1 if beyond.any() else len(labels)

    def _survey(self) -> FieldProfile:
        fields = self._lexicon.fields
        return FieldProfile(
            self._settings, fields, self._lexicon.facts[1 : fields.size + 1], self._labels, self.kinds
        )

    def _adopt(self, lexicon: VocabularyArrays) -> None:
        """Take up tables of names, and size the arrays that go with them."""
        room = len(lexicon.features.hashes)
        facts = grown(lexicon.facts, len(lexicon.fields.hashes) + 1)
        self._lexicon = lexicon._replace(kinds=grown(lexicon.kinds, room), facts=facts)
        self._row = SparseAccumulator.empty(room + 1)

    def _make_room(self, features: int, fields: int) -> Longs:
        """Fit an event of so many new names, and say how far the tables may fill before it no longer does."""
        lexicon = self._lexicon
        roomy_features, *feature_stops = _with_room(lexicon.features, features, self._cap + BUCKETS)
        roomy_fields, *field_stops = _with_room(lexicon.fields, fields, self._cap)
        if roomy_features is not lexicon.features or roomy_fields is not lexicon.fields:
            self._adopt(lexicon._replace(features=roomy_features, fields=roomy_fields))
        return np.array(feature_stops + field_stops, np.int64)


@noalloc_kernel
def _note(facts: Any, places: Ints, rows: Rows, labels: Ints) -> None:
    for i in range(len(labels)):
        for k in range(np.uint64(rows.indptr[i]), np.uint64(rows.indptr[i + 1])):
            note_presence(facts[np.uint32(places[np.uint32(rows.indices[k])])], labels[i])


def _with_room(names: NameTable, count: int, most: int) -> tuple[NameTable, int, int]:
    """A table with room for `count` more names or for all it will ever hold, and where it must stop."""
    size, most_bytes = count * (LONGEST_FEATURE + 1), CAP_BYTES + _BUCKET_BYTES + 2 * LONGEST_FEATURE
    used, used_bytes = names.size, int(names.bounds[names.size])
    more, more_bytes = min(count, most - used), min(size, most_bytes - used_bytes)
    if used + more > len(names.hashes) or used_bytes + more_bytes > len(names.text):
        names = names.with_room(more, more_bytes)
    room, room_bytes = len(names.hashes), len(names.text)
    return names, room - (count if room < most else 0), room_bytes - (size if room_bytes < most_bytes else 0)


def _lexicon(features: NameTable, fields: NameTable) -> VocabularyArrays:
    return VocabularyArrays(
        features, np.zeros(0, np.uint8), fields, np.zeros(0, FACTS), np.zeros(SIGHTINGS, np.int32)
    )


def _kind_of(name: str) -> int:
    return LEVEL if "=" in name else WORD if ":" in name else NUMBER


def _stored(names: NameTable) -> State:
    bounds = names.bounds[: names.size + 1]
    return {"text": names.text[: bounds[-1]].copy(), "lengths": np.diff(bounds).astype(np.int32)}


def _restored(state: State) -> NameTable:
    lengths = state["lengths"].astype(np.int64)
    return NameTable.of(Spans(np.array(state["text"], np.uint8), np.cumsum(lengths) - lengths, lengths))

"""The features of a stream, by name and by number."""

from collections.abc import Sequence
from typing import Annotated, Any, Unpack

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_perc.core.arrays import Bytes, Ints, Longs, Rows, Spans, grown
from stream_perc.core.examples import HASHED
from stream_perc.core.jit import noalloc_kernel
from stream_perc.core.state import Array, FieldOptions, Group, Sizes, Stateful, Value, require
from stream_perc.decode.events import LATE_LABEL, Events
from stream_perc.decode.name_table import NameTable, spans_of
from stream_perc.decode.settings import EventSettings
from stream_perc.features.field_profile import FieldProfile
from stream_perc.features.field_stats import FIELD_STATS, QUANTITY, TIMESTAMP, count_presence
from stream_perc.features.sparse_accumulator import SparseAccumulator
from stream_perc.features.tokenizer import Tokenizer
from stream_perc.features.vectorizer import BUCKETS, MAX_FEATURE_BYTES, encode
from stream_perc.features.vocabulary_arrays import (
    NEW_NAME,
    SEEN_ONCE_SLOTS,
    UNRESOLVED,
    VectorizerInput,
    VocabularyArrays,
)

CAP = 1 << 20
CAP_BYTES = 64 << 20
"""The most features, and bytes of their names, before hashing begins. They bound a model's memory."""
FULL_CAP_CLASSES = 16
"""Each feature has a weight for each class. So whenever the classes double past this, the cap is halved."""
_BUCKET_BYTES = BUCKETS * len(f"#{BUCKETS}")


class _NameList(Group):
    """A `NameTable`, stored as its names' UTF-8 end to end."""

    def __init__(self, dimension: str, **options: Unpack[FieldOptions]) -> None:
        schema = {"text": Array(np.uint8, None), "lengths": Array(np.int32, dimension, within=(0, None))}
        super().__init__(_name_table, schema, **options)

    def dump(self, value: NameTable, hashed_only: bool) -> Any:
        bounds = value.bounds[: value.size + 1]
        return {"text": value.text[: bounds[-1]], "lengths": np.diff(bounds).astype(np.int32)}


def _name_table(text: Bytes, lengths: Ints) -> NameTable:
    require(lengths.sum() == len(text), "has lengths that do not add up to its text")
    table = NameTable.of(Spans(text, np.cumsum(lengths) - lengths, lengths.astype(np.int64)))
    require(table.size == len(lengths), "holds a name twice")
    return table


class _SparseArray(Group):
    """An array of int32, stored as its entries that are not zero."""

    def __init__(self, size: int, **options: Unpack[FieldOptions]) -> None:
        schema = {"indices": Array(np.int32, "nnz", within=(0, size)), "values": Array(np.int32, "nnz")}
        super().__init__(dict, schema, **options)

    def dump(self, value: Ints, hashed_only: bool) -> Any:
        indices = np.flatnonzero(value).astype(np.int32)
        return {"indices": indices, "values": value[indices]}

    def load(self, stored: Any, current: Ints, sizes: Sizes) -> Any:
        entries = super().load(stored, None, sizes)
        current[:] = 0
        current[entries["indices"]] = entries["values"]
        return current


_STORED_STATS = {
    "flags": Array(np.int32, "fields"),
    "new_streak": Array(np.int32, "fields"),
    "levels": Array(np.int64, "fields"),
    "numbers": Array(np.int64, "fields"),
    **dict.fromkeys(["last", "low", "high", "high_half", "high_quarter"], Array(float, "fields")),
    # The rest serve only the report.
    "vote_label": Array(np.int32, "fields", within=(0, None), hashed=False),
    **dict.fromkeys(
        ["vote_lead", "labelled", "unlabelled", "strings", "new_strings"],
        Array(np.int64, "fields", hashed=False),
    ),
}


class Vocabulary(Stateful):
    """Features are numbered in order of first appearance up to `cap`, and hashed past it."""

    schema = {
        "names": _NameList("names", at="_features"),
        "kinds": Array(np.uint8, "names", within=(0, HASHED + 1)),
        "field_names": _NameList("fields", at="_fields"),
        "field_stats": Group(dict, _STORED_STATS, at="_field_stats"),
        "seen_once": _SparseArray(SEEN_ONCE_SLOTS, at="_seen_once"),
        "cap_halvings": Value(Annotated[int, msgspec.Meta(ge=0, lt=BUCKETS.bit_length())], at="_halvings"),
        "label_counts": Array(np.int64, None, trim=True, at="_label_counts", hashed=False),
    }

    def __init__(self, settings: EventSettings, cap: int = CAP) -> None:
        self._settings, self._cap, self._halvings = settings, cap, 0
        self._features, self._kinds = NameTable.empty(), np.zeros(0, np.uint8)
        self._fields, self._stats = NameTable.empty(), np.zeros(0, FIELD_STATS)
        self._seen_once = np.zeros(SEEN_ONCE_SLOTS, np.int32)
        self._label_counts = np.zeros(1, np.int64)
        """The events seen with no label, and then with each label code."""
        self._stats_index = np.zeros(0, np.int32)
        """For each feature that `plain_numbers` has given, its field's index in `_stats`."""
        self._fit_arrays()

    def rebuild(self) -> None:
        self._label_counts = grown(self._label_counts, 1)
        self._fit_arrays()

    @property
    def size(self) -> int:
        return self._features.size

    @property
    def kinds(self) -> Bytes:
        return self._kinds[: self.size]

    @kinds.setter
    def kinds(self, kinds: Bytes) -> None:
        self._kinds = kinds

    @property
    def _field_stats(self) -> NDArray[np.void]:
        return self._stats[1 : self._fields.size + 1]

    @_field_stats.setter
    def _field_stats(self, columns: Any) -> None:
        self._stats = np.zeros(self._fields.size + 1, FIELD_STATS)
        for name, column in columns.items():
            self._stats[name][1:] = column

    def name(self, j: int) -> str:
        return self._features.at(j)

    def names(self) -> list[str]:
        return self._features.tolist()

    def encode(self, events: Events, which: Longs, labels: Ints, grow: bool = True) -> Rows:
        """A row for each of the rising positions. Unless `grow`, nothing changes and new names are dropped.

        `labels` has a small stable code for each row's label, or -1. It serves to notice leaks, and to count
        the classes.
        """
        cells, widths = events.cells, events.cells.width[which]
        widest, total = int(widths.max(initial=0)), int(widths.sum())
        rows = Rows(np.zeros(len(which) + 1, np.int64), np.empty(total, np.int32), np.empty(total))
        tokenizer = Tokenizer.for_events(widest, ascii_only=bool(cells.text.max(initial=0) < 128))
        stats_index = np.full(cells.fields.size, UNRESOLVED, np.int32)
        levels = np.full(len(cells.strings), UNRESOLVED, np.int32)
        new, order = np.empty(widest, NEW_NAME), np.empty(widest + 2, np.int64)
        scratch = stats_index, levels, tokenizer, new, order, np.empty(2, FIELD_STATS)
        which, labels = np.ascontiguousarray(which, np.int64), np.ascontiguousarray(labels, np.int32)
        done, most_new = 0, widest if grow else 0
        while done < len(which):
            limits = self._make_room(most_new, min(most_new, cells.fields.size))
            stop = done + self._rows_under_cap(labels[done:]) if grow else len(which)
            caps = self._cap >> self._halvings, CAP_BYTES, BUCKETS >> self._halvings
            batch = VectorizerInput._make(
                [which[:stop], labels, bool(grow), *caps, limits, *scratch, self._row]
            )
            arrays = VocabularyArrays(self._features, self._kinds, self._fields, self._stats, self._seen_once)
            done = encode(arrays, cells, batch, rows, done)
            while grow and done == stop and labels[stop - 1] >= FULL_CAP_CLASSES << self._halvings:
                self._halvings += 1
        if grow:
            self._count_labels(labels[events.record_kind[which] != LATE_LABEL])
        # Long strings leave nearly all of the room unused, and a learner that keeps a view would hold it all.
        used = rows.indptr[-1]
        kept = np.copy if total > 32 * used else np.asarray
        return Rows(rows.indptr, kept(rows.indices[:used]), kept(rows.data[:used]))

    def begin_pass(self) -> None:
        """The same events are about to come again, which neither repeats an id nor bears out a leak."""
        self._seen_once[:] = self._label_counts[:] = 0
        for name in ("labelled", "unlabelled", "vote_lead"):
            self._stats[name] = 0

    def add(self, names: Sequence[str], kinds: Bytes) -> Ints:
        """Each feature's number. Unknown ones are numbered as far as the cap allows, and are otherwise -1."""
        wanted = spans_of(names)
        found = self._features.numbers(wanted, False)
        new = np.flatnonzero(found < 0)[: max((self._cap >> self._halvings) - self.size, 0)]
        new = new[self._features.text_size + np.cumsum(wanted.length[new]) <= CAP_BYTES]
        self._features = self._features.with_room(len(new), int(wanted.length[new].sum()) + 1)
        self._fit_arrays()
        found[new] = self._features.numbers(wanted.take(new), True)
        self._kinds[found[new]] = kinds[new]
        return found

    def plain_numbers(self, names: Sequence[str]) -> Ints:
        """For each field whose numbers now pass into a row as they are, its feature; -1 for any other."""
        wanted = spans_of(names)
        indices = self._fields.numbers(wanted, False) + 1
        plain = self._stats["flags"][indices] & (QUANTITY | TIMESTAMP) == QUANTITY
        features = np.where(plain, self._features.numbers(wanted, False), -1).astype(np.int32)
        self._stats_index = grown(self._stats_index, self.size)
        self._stats_index[features[features >= 0]] = indices[features >= 0]
        return features

    def note(self, rows: Rows, labels: Ints) -> None:
        """Update the field statistics as `encode` would, for rows made with `plain_numbers` instead."""
        _count_presences(self._stats, self._stats_index, rows, labels)
        self._count_labels(labels)

    def profile(self) -> FieldProfile:
        counts = self._field_stats, self._label_counts
        return FieldProfile(self._settings, self._fields, *counts, self.kinds, BUCKETS >> self._halvings)

    def _count_labels(self, labels: Ints) -> None:
        counts = np.bincount(labels + 1)
        self._label_counts = grown(self._label_counts, len(counts))
        self._label_counts[: len(counts)] += counts

    def _rows_under_cap(self, labels: Ints) -> int:
        """How many of these rows come under the present cap: up to the first whose label lowers it."""
        beyond = labels >= FULL_CAP_CLASSES << self._halvings
        return int(beyond.argmax()) + 1 if beyond.any() else len(labels)

    def _fit_arrays(self) -> None:
        """Grow the arrays that go with the name tables to the tables' capacity."""
        self._kinds = grown(self._kinds, self._features.capacity)
        self._stats = grown(self._stats, self._fields.capacity + 1)
        self._row = SparseAccumulator.empty(self._features.capacity + 1)

    def _make_room(self, new_features: int, new_fields: int) -> Longs:
        """Fit an event of so many new names, and say how far the tables may fill before it no longer does."""
        features, *feature_limits = _with_room(self._features, new_features, self._cap + BUCKETS)
        fields, *field_limits = _with_room(self._fields, new_fields, self._cap)
        if features is not self._features or fields is not self._fields:
            self._features, self._fields = features, fields
            self._fit_arrays()
        return np.array(feature_limits + field_limits, np.int64)


@noalloc_kernel
def _count_presences(stats: Any, indices: Ints, rows: Rows, labels: Ints) -> None:
    for i in range(len(labels)):
        for k in range(np.uint64(rows.indptr[i]), np.uint64(rows.indptr[i + 1])):
            count_presence(stats[np.uint32(indices[np.uint32(rows.indices[k])])], labels[i])


def _with_room(names: NameTable, count: int, most: int) -> tuple[NameTable, int, int]:
    """A table with room for `count` more names or for all it will ever hold, and its `fill_limits`."""
    size, most_bytes = count * (MAX_FEATURE_BYTES + 1), CAP_BYTES + _BUCKET_BYTES + 2 * MAX_FEATURE_BYTES
    used, used_bytes = names.size, names.text_size
    more, more_bytes = min(count, most - used), min(size, most_bytes - used_bytes)
    if used + more > names.capacity or used_bytes + more_bytes > len(names.text):
        names = names.with_room(more, more_bytes)
    room, room_bytes = names.capacity, len(names.text)
    return names, room - (count if room < most else 0), room_bytes - (size if room_bytes < most_bytes else 0)

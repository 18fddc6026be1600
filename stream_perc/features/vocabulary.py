"""The features of a stream, by name and by number."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, Unpack

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_perc.core.arrays import Bytes, Flags, Ints, Longs, Rows, Spans, grown
from stream_perc.core.examples import HASHED, LEVEL, Examples
from stream_perc.core.jit import noalloc_kernel
from stream_perc.core.state import Array, FieldOptions, Group, Part, Sizes, Stateful, Value, require
from stream_perc.decode.events import LATE_LABEL, Events
from stream_perc.decode.name_table import NameTable, spans_of
from stream_perc.decode.settings import EventSettings
from stream_perc.features.field_profile import FieldProfile
from stream_perc.features.field_stats import FIELD_STATS, QUANTITY, TIMESTAMP, count_presence
from stream_perc.features.sparse_accumulator import SparseAccumulator
from stream_perc.features.tokenizer import Tokenizer
from stream_perc.features.usage import Usage, spare_room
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
"""The most features, and bytes of their names, that a model holds at a time. They bound a model's memory."""
FULL_CAP_CLASSES = 16
"""Each feature has a weight for each class. So whenever the classes double past this, the cap is halved."""
_BUCKET_BYTES = BUCKETS * len(f"#{BUCKETS}")


class _NameList(Group):
    """A `NameTable`, stored as its names' UTF-8 end to end. A free number has the length -1."""

    def __init__(self, dimension: str, **options: Unpack[FieldOptions]) -> None:
        schema = {"text": Array(np.uint8, None), "lengths": Array(np.int32, dimension, within=(-1, None))}
        super().__init__(_name_table, schema, **options)

    def dump(self, value: NameTable, hashed_only: bool) -> Any:
        return {"text": value.packed(), "lengths": value.spans().length.astype(np.int32)}


def _name_table(text: Bytes, lengths: Ints) -> NameTable:
    sizes = np.maximum(lengths, 0)
    require(sizes.sum() == len(text), "has lengths that do not add up to its text")
    table = NameTable.of(Spans(text, np.cumsum(sizes) - sizes, lengths.astype(np.int64)))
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
    "repeat_lead": Array(np.int64, "fields"),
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
    """A new feature takes the lowest free number. While there are `cap` features, it is hashed instead."""

    schema = {
        "names": _NameList("names", at="_features"),
        "kinds": Array(np.uint8, "names", within=(0, HASHED + 1)),
        "field_names": _NameList("fields", at="_fields"),
        "field_stats": Group(dict, _STORED_STATS, at="_field_stats"),
        "feature_usage": Part(at="_feature_usage"),
        "field_usage": Part(at="_field_usage"),
        "seen_once": _SparseArray(SEEN_ONCE_SLOTS, at="_seen_once"),
        "cap_halvings": Value(Annotated[int, msgspec.Meta(ge=0, lt=BUCKETS.bit_length())], at="_halvings"),
        "label_counts": Array(np.int64, None, trim=True, at="_label_counts", hashed=False),
    }

    def __init__(self, settings: EventSettings, cap: int | None = None) -> None:
        self._settings, self._cap, self._halvings = settings, cap or CAP, 0
        self._feature_usage, self._field_usage = Usage(), Usage()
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
        """One more than the highest number that a feature has had."""
        return self._features.size

    @property
    def cap(self) -> int:
        return self._cap >> self._halvings

    @property
    def watching(self) -> bool:
        """Whether it records when each name comes, which it does once it has a fair share of its room."""
        return self._feature_usage.watching or self._field_usage.watching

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
        """By number. That of a free number is empty."""
        return self._features.tolist()

    def named(self) -> Flags:
        """Which numbers are not free."""
        return self._features.named()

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
            caps = self.cap, CAP_BYTES, BUCKETS >> self._halvings
            batch = VectorizerInput._make(
                [which[:stop], labels, bool(grow), *caps, limits, *scratch, self._row]
            )
            arrays = VocabularyArrays(self._features, self._kinds, self._fields, self._stats, self._seen_once)
            done = encode(arrays, cells, batch, rows, done)
            while grow and done == stop and labels[stop - 1] >= FULL_CAP_CLASSES << self._halvings:
                self._halvings += 1
        used = rows.indptr[-1]
        if grow:
            self._count_labels(labels[events.record_kind[which] != LATE_LABEL])
            if self._field_usage.watching:
                self._field_usage.touch(stats_index[stats_index > 0] - 1, self._fields.size)
        # Long strings leave nearly all of the room unused, and a learner that keeps a view would hold it all.
        kept = np.copy if total > 32 * used else np.asarray
        return Rows(rows.indptr, kept(rows.indices[:used]), kept(rows.data[:used]))

    def begin_pass(self) -> None:
        """The same events are about to come again, which neither repeats an id nor bears out a leak."""
        self._seen_once[:] = 0
        self._clear_label_counts()

    def recode_labels(self, codes: int) -> None:
        """There are now this many label codes, numbered anew. Fewer classes leave room for more features."""
        self._halvings = min(self._halvings, (max(codes - 1, 0) // FULL_CAP_CLASSES).bit_length())
        self._clear_label_counts()

    def _clear_label_counts(self) -> None:
        self._label_counts[:] = 0
        for name in ("labelled", "unlabelled", "vote_lead"):
            self._stats[name] = 0

    def add(self, names: Sequence[str], kinds: Bytes, most: tuple[int, int] | None = None) -> Ints:
        """Each feature's number. Unknown ones are numbered while there is room, and are otherwise -1.

        `most` is the count of features and of their bytes at which to stop, in place of the caps.
        """
        wanted, (count, size) = spans_of(names), most or (self.cap, CAP_BYTES)
        found = self._features.numbers(wanted, False)
        new = np.flatnonzero(found < 0)[: max(count - self._features.count, 0)]
        new = new[self._features.text_size + np.cumsum(wanted.length[new]) <= size]
        self._features = self._features.with_room(len(new), int(wanted.length[new].sum()) + 1)
        self._fit_arrays()
        found[new] = self._features.numbers(wanted.take(new), True)
        self._kinds[found[new]] = kinds[new]
        self._feature_usage.touch(found[new], self.size)
        return found

    def adopt(self, names: Sequence[str], kinds: Bytes, classes: int) -> Ints:
        """As `add`, for a peer's features, which get only room to spare.

        Otherwise each learner would give back to the others what they had just forgotten.
        """
        return self.add(names, kinds, spare_room(self._room(classes)))

    def touch(self, rows: Rows, plain: bool) -> None:
        """These rows' features have just come. If any row was made with `plain_numbers`, say so."""
        features = rows.indices[rows.indptr[0] : rows.indptr[-1]]
        self._feature_usage.touch(features, self.size)
        if plain and self._field_usage.watching:
            indices = grown(self._stats_index, self.size)[features]
            self._field_usage.touch(indices[indices > 0] - 1, self._fields.size)

    def end_period(self, classes: int, held: Callable[[], Flags], kept: Longs) -> tuple[Longs, Longs]:
        """The features and the fields that should now make room. See `Usage.end_period`."""
        room = self._room(classes)
        features = self._feature_usage.end_period(self._features, room, held, kept)
        return features, self._field_usage.end_period(self._fields, (self.cap, CAP_BYTES))

    def under(self, fields: Sequence[str]) -> tuple[Longs, Longs]:
        """The features that come of these fields or of those nested in them, and all of those fields."""
        known, nested = self._fields.tolist(), tuple(f"{field}." for field in fields)
        chosen = {name for name in known if name.startswith(nested)} | set(fields)
        starts = nested + tuple(field + separator for field in fields for separator in "=:")
        # The field `a:b` is not nested in `a`, though its features are named like `a`'s words.
        others = {name for name in known if name.startswith(starts)} - chosen
        other_starts = tuple(field + separator for field in others for separator in "=:")
        features = [
            name in chosen
            or (name.startswith(starts) and not (name in others or name.startswith(other_starts)))
            for name in self.names()
        ]
        return (
            np.flatnonzero(np.array(features, np.bool_) & self.named() & (self.kinds != HASHED)),
            np.flatnonzero(np.array([name in chosen for name in known], np.bool_) & self._fields.named()),
        )

    def forget(self, features: Longs, fields: Longs) -> None:
        """Free these numbers. Whatever else holds one of the features must drop it before the next event."""
        if len(features):
            # Examples that are still on their way to the baselines keep the kinds that they came with.
            self._features, self._kinds = self._features.without(features), self._kinds.copy()
            self._kinds[features], self._stats["feature"] = LEVEL, 0
            self._stats_index[features[features < len(self._stats_index)]] = 0
            self._feature_usage.forget(features)
        if len(fields):
            self._fields, self._stats[fields + 1] = self._fields.without(fields), 0
            self._stats_index[np.isin(self._stats_index, fields + 1)] = 0
            self._field_usage.forget(fields)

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
        full = self._features.count >= self.cap or self._features.text_size > CAP_BYTES
        hashing = full and HASHED in self.kinds
        return FieldProfile(self._settings, self._fields, *counts, hashing, BUCKETS >> self._halvings)

    def _room(self, classes: int) -> tuple[int, int]:
        """The features, and bytes, within which to stay by forgetting.

        A learner's table has room for half of the cap's features times FULL_CAP_CLASSES.
        """
        halvings = ((max(classes, 1) - 1) // (FULL_CAP_CLASSES // 2)).bit_length()
        return min(self.cap, self._cap >> halvings), CAP_BYTES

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


def having(rows: Rows, features: Flags) -> Flags:
    """Which rows have any of the features that are flagged."""
    found = np.append(0, np.cumsum(features[rows.indices[rows.indptr[0] : rows.indptr[-1]]]))
    return np.asarray(np.diff(found[rows.indptr - rows.indptr[0]]) > 0)


def has_hashed(examples: Examples) -> Flags:
    """Which examples have a hashed feature, and so do not say just what their records said."""
    if HASHED not in examples.kinds:
        return np.zeros(examples.size, np.bool_)
    return having(examples.rows, examples.kinds == HASHED)


@noalloc_kernel
def _count_presences(stats: Any, indices: Ints, rows: Rows, labels: Ints) -> None:
    for i in range(len(labels)):
        for k in range(np.uint64(rows.indptr[i]), np.uint64(rows.indptr[i + 1])):
            count_presence(stats[np.uint32(indices[np.uint32(rows.indices[k])])], labels[i])


def _with_room(names: NameTable, count: int, most: int) -> tuple[NameTable, int, int]:
    """A table with room for `count` more names or for all it will ever hold, and its `fill_limits`."""
    size, most_bytes = count * (MAX_FEATURE_BYTES + 1), CAP_BYTES + _BUCKET_BYTES + 2 * MAX_FEATURE_BYTES
    used, used_bytes = names.count, names.text_size
    more, more_bytes = min(count, most - used), min(size, most_bytes - used_bytes)
    if used + more > names.capacity or used_bytes + more_bytes > len(names.text):
        names = names.with_room(more, more_bytes)
    room, room_bytes = names.capacity, len(names.text)
    return names, room - (count if room < most else 0), room_bytes - (size if room_bytes < most_bytes else 0)

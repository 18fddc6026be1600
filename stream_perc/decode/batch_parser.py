"""One run of the compiled reader over a batch, with the arrays that it writes."""

from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Flags, Spans, grown
from stream_perc.decode.cells import CELL, Cells, Numbers
from stream_perc.decode.flatten import (
    CATEGORICAL,
    COPIED,
    FIELD,
    ID,
    IGNORED,
    INHERITED,
    KEPT,
    LABEL,
    NUMBERS,
    RENAMED,
    STRINGS,
    TEXT,
    TIME,
    DecodeBuffers,
)
from stream_perc.decode.name_table import NameTable, spans_of
from stream_perc.decode.parse_loop import LENGTH, LITERAL, NAMED, START, WIDTH, RecordMetadata, Source, read
from stream_perc.decode.rejections import MAX_BYTES, MAX_NAME, PART_BYTES, PART_NAMES, BatchTooLarge
from stream_perc.decode.settings import EventSettings
from stream_perc.decode.table_tape import TableLayout
from stream_perc.decode.tape import Tape

_PUBLISHED = "id", "prediction", "probabilities", "score", "version", "partition", "offset", "timestamp"
"""A prediction's own fields. One of these names is copied as `event.NAME`, so that it hides nothing."""
_RECALLED = 1 << 14


class ParsedBatch(NamedTuple):
    sheet: DecodeBuffers
    notes: RecordMetadata

    def cells(self) -> Cells:
        sheet, notes = self
        strings = sheet.strings[: notes.bounds[-1]]
        return Cells(sheet.numbers, notes.bounds, strings, sheet.text, sheet.names, notes.table[WIDTH])

    def named(self, k: int) -> tuple[Spans, Flags]:
        """The texts of the time (0) or of a part of the id (from 1), and which of them are JSON."""
        rows = self.notes.table[NAMED + 3 * k :]
        return Spans(self.sheet.text, rows[START], rows[LENGTH]), rows[LITERAL] != 0


class BatchParser:
    def __init__(self, settings: EventSettings) -> None:
        roles = _roles(settings)
        self.names = NameTable.of(spans_of(list(roles)))
        """The fields that the settings give a role."""
        self._roles = np.array(list(roles.values()))
        named = [settings.label, settings.time, *settings.id]
        self._named = np.array([-1 if name is None else list(roles).index(name) for name in named], np.int64)
        self._last_names = 0
        """How many the last batch had: a guess at the room that the next needs, which decides nothing."""

    def read(self, values: Spans, is_label: Flags, layout: TableLayout | None = None) -> ParsedBatch:
        """Read JSON records, or the rows of a table that was laid out with `self.names`."""
        size, lengths = values.size, np.minimum(values.length, MAX_BYTES)
        source, total = Source(values, layout is not None, is_label, self._named), int(lengths.sum()) + size
        if layout is None:
            tape = Tape.blank(int(lengths.max(initial=0)))
            room = min(self._last_names, total // 8)
            names, numbers = (
                self.names.copy().with_room(room, 16 * room),
                Numbers.blank(size, total // 6 + 16),
            )
        else:
            tape, names, numbers = layout
        fields = np.zeros(len(names.hashes), FIELD)
        fields["role"][: len(self._roles)] = self._roles
        sheet = DecodeBuffers(
            names,
            fields,
            numbers,
            np.empty(total // 12 + 16, CELL),
            np.zeros(min(1 << (total // 16).bit_length(), _RECALLED), np.int32),
            np.empty(total + 256, np.uint8),
            np.empty(len(fields), np.int64),
            np.zeros(7, np.int64),
        )
        table = np.empty((NAMED + 3 * (len(self._named) - 1), size), np.int64)
        notes = RecordMetadata(np.empty(size, np.uint8), np.zeros(size + 1, np.int64), table)
        done = 0
        while (done := read(source, tape, sheet, notes, done)) < size:
            if done and _is_full(sheet):
                raise BatchTooLarge
            sheet = _with_room(sheet)
        self._last_names = sheet.names.size
        return ParsedBatch(sheet._replace(text=sheet.text[: sheet.counts[TEXT]]), notes)


def _roles(settings: EventSettings) -> dict[str, int]:
    given = [
        (LABEL, (settings.label,)),
        (TIME, () if settings.time is None else (settings.time,)),
        (ID, settings.id),
        (IGNORED, settings.ignore),
        (COPIED, settings.copy),
        (RENAMED, tuple(name for name in settings.copy if name in _PUBLISHED)),
        (CATEGORICAL, settings.categorical),
    ]
    roles = {name: 0 for _, names in given for name in names}
    for role, names in given:
        for field in roles:
            if any(field == name or (role & INHERITED and field.startswith(f"{name}.")) for name in names):
                roles[field] |= role
    return roles


def _is_full(sheet: DecodeBuffers) -> bool:
    """Dotted names can far exceed the records that they come from. A cell's place in the text has 32 bits."""
    names = sheet.names
    crowded = names.size >= PART_NAMES or names.bounds[names.size] > PART_BYTES
    return bool(crowded or sheet.counts[TEXT] >= 1 << 31)


def _with_room(sheet: DecodeBuffers) -> DecodeBuffers:
    counts = sheet.counts
    values, strings, text = counts[[NUMBERS, STRINGS, TEXT]].tolist()
    names, numbers = sheet.names, sheet.numbers
    if values <= len(numbers.value) and strings <= len(sheet.strings) and text <= len(sheet.text):
        names = names.with_room(3 * names.size, 3 * int(names.bounds[names.size]) + 8 * MAX_NAME)
    counts[TEXT], room = counts[KEPT], len(names.hashes)
    return sheet._replace(
        names=names,
        fields=grown(sheet.fields, room),
        numbers=numbers._replace(field=grown(numbers.field, values), value=grown(numbers.value, values)),
        strings=grown(sheet.strings, strings),
        text=grown(sheet.text, text),
        copies=grown(sheet.copies, room),
    )

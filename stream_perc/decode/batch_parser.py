"""Allocates the buffers for a batch, runs the compiled loop over it, and grows them when they fill."""

from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Flags, Spans, grown
from stream_perc.decode.cells import CELL, Cells, Numbers
from stream_perc.decode.flatten import CURSOR, FIELD, DecodeBuffers
from stream_perc.decode.name_table import NameTable, spans_of
from stream_perc.decode.parse_loop import ParserInput, RecordMetadata, read
from stream_perc.decode.rejections import MAX_BYTES, MAX_NAME, PART_BYTES, PART_NAMES, BatchTooLarge
from stream_perc.decode.roles import roles_of
from stream_perc.decode.settings import EventSettings
from stream_perc.decode.table_tape import ParsedTable
from stream_perc.decode.tape import Tape

_CACHE_SLOTS = 1 << 14


class ParsedBatch(NamedTuple):
    buffers: DecodeBuffers
    meta: RecordMetadata

    def cells(self) -> Cells:
        buffers, bounds = self.buffers, self.meta.string_bounds
        strings = buffers.strings[: bounds[-1]]
        return Cells(buffers.numbers, bounds, strings, buffers.text, buffers.names, self.meta.width)

    def texts(self, k: int) -> tuple[Spans, Flags]:
        """The texts of the time (0) or of a part of the id (from 1), and which of them are JSON."""
        meta = self.meta
        return Spans(self.buffers.text, meta.text_start[k], meta.text_length[k]), meta.is_literal[k] != 0


class BatchParser:
    def __init__(self, settings: EventSettings) -> None:
        roles = roles_of(settings)
        self.names = NameTable.of(spans_of(list(roles)))
        """The fields that the settings give a role."""
        self._roles = np.array(list(roles.values()))
        named = [settings.label, settings.time, *settings.id]
        fields = [-1 if name is None else list(roles).index(name) for name in named]
        self._label_field, self._text_fields = fields[0], np.array(fields[1:], np.int64)

    def read(self, values: Spans, is_label: Flags, table: ParsedTable | None = None) -> ParsedBatch:
        """Read JSON records, or the rows of a table that `to_tape` was given with `self.names`."""
        size, lengths = values.size, np.minimum(values.length, MAX_BYTES)
        source = ParserInput(values, table is not None, is_label, self._label_field, self._text_fields)
        total = int(lengths.sum()) + size
        if table is None:
            tape, numbers = Tape.blank(int(lengths.max(initial=0))), Numbers.blank(size, total // 6 + 16)
            names = self.names.copy()
        else:
            tape, names, numbers = table
        fields, copies = np.zeros(names.capacity, FIELD), np.empty(names.capacity, np.int64)
        fields["role"][: len(self._roles)] = self._roles
        strings, text = np.empty(total // 12 + 16, CELL), np.empty(total + 256, np.uint8)
        string_cache = np.zeros(min(1 << (total // 16).bit_length(), _CACHE_SLOTS), np.int32)
        buffers = DecodeBuffers(
            names, fields, numbers, strings, string_cache, text, copies, np.zeros(1, CURSOR)[0]
        )
        meta, done = RecordMetadata.empty(size, len(self._text_fields)), 0
        while (done := read(source, tape, buffers, meta, done)) < size:
            if done and _is_full(buffers):
                raise BatchTooLarge
            buffers = _with_room(buffers)
        return ParsedBatch(buffers._replace(text=buffers.text[: buffers.cursor["text"]]), meta)


def _is_full(buffers: DecodeBuffers) -> bool:
    """Dotted names can far exceed the records that they come from. A cell's start in the text has 32 bits."""
    names = buffers.names
    return bool(names.size >= PART_NAMES or names.text_size > PART_BYTES or buffers.cursor["text"] >= 1 << 31)


def _with_room(buffers: DecodeBuffers) -> DecodeBuffers:
    """Grow what the last record overflowed, which is the table of names if it is nothing else."""
    names, numbers, cursor = buffers.names, buffers.numbers, buffers.cursor
    values, strings, text = cursor["numbers"], cursor["strings"], cursor["text"]
    if values <= len(numbers.value) and strings <= len(buffers.strings) and text <= len(buffers.text):
        names = names.with_room(3 * names.size, 3 * names.text_size + 8 * MAX_NAME)
    cursor["text"] = cursor["record_start"]
    return buffers._replace(
        names=names,
        fields=grown(buffers.fields, names.capacity),
        numbers=numbers._replace(field=grown(numbers.field, values), value=grown(numbers.value, values)),
        strings=grown(buffers.strings, strings),
        text=grown(buffers.text, text),
        copies=grown(buffers.copies, names.capacity),
    )

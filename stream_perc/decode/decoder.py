"""Records, table rows and Python values to events. What a record means never depends on its neighbours."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import orjson

from stream_perc.core.arrays import Flags, Floats, Ints, Rows, Spans
from stream_perc.core.examples import Examples, Origins
from stream_perc.core.records import Records
from stream_perc.decode.batch_parser import BatchParser, ParsedBatch
from stream_perc.decode.confluent import Framing, framed_among
from stream_perc.decode.connect_decimals import with_plain_decimals
from stream_perc.decode.events import CHANGE, LATE_LABEL, REJECTED, SKIPPED, Events, Label, Rejection
from stream_perc.decode.flatten import SPELLING
from stream_perc.decode.ids import Part, composite, id_in_key, parts_of
from stream_perc.decode.normalization import composed
from stream_perc.decode.parse_loop import (
    COPY_LENGTH,
    COPY_START,
    FAULT,
    FIELD_AT_FAULT,
    HAS_SCHEMA,
    IS_CHANGE,
    LABEL_BEFORE,
    LABEL_NOW,
)
from stream_perc.decode.parts import Source, in_parts
from stream_perc.decode.python_objects import from_objects
from stream_perc.decode.rejections import (
    BAD_ID,
    BAD_LABEL,
    BAD_TIME,
    MAX_BYTES,
    MAX_NAME,
    NO_ID,
    NO_LABEL,
    NOT_JSON,
    rejection,
)
from stream_perc.decode.schemas import Schema
from stream_perc.decode.settings import EventSettings
from stream_perc.decode.table_tape import TableLayout, lay_out
from stream_perc.decode.times import read_times

_NO_ENTRIES, _NO_KINDS = (np.zeros(0, np.int32), np.zeros(0)), np.zeros(0, np.uint8)


class Decoder:
    """No call bears on the result of another, so any threads may share it.

    `schemas` asks the registry for an id, and gives None if there is no such schema. Whatever it raises
    passes through, and nothing is rejected for it. Any other exception that a record causes rejects it.
    """

    def __init__(
        self, settings: EventSettings, schemas: Callable[[int], Schema | None] | None = None
    ) -> None:
        self._settings = settings
        self._reader = BatchParser(settings)
        self._framing = Framing(schemas and partial(_ask, schemas))
        ids = ",".join(settings.id)
        self._subjects = {BAD_LABEL: settings.label, NO_LABEL: settings.label, BAD_ID: ids, NO_ID: ids}

    def decode(self, source: Source) -> Events:
        return in_parts(source, self._decode, self._reject)

    def objects(self, values: Sequence[object], first: int = 1) -> Events:
        """Events that are Python values already, numbered from `first`."""
        texts, rejections = from_objects(values)
        events = self.decode(Records.of(texts, first))
        if not rejections:
            return events
        events.record_kind[list(rejections)] = REJECTED
        return replace(events, rejections=dict(sorted((events.rejections | rejections).items())))

    def _decode(self, source: Source) -> Events:
        if isinstance(source, Records):
            return self._events(source, {})
        layout, rows, rejections = lay_out(source, self._settings.label, reserved=self._reader.names)
        return self._events(Records.of(rows)._replace(offset=source.numbers), rejections, layout)

    def _reject(self, source: Source, why: Rejection) -> Events:
        blank = Spans.nulls(1)
        if isinstance(source, Records):
            return self._events(source._replace(values=blank, keys=blank), {0: why})
        return self._events(Records.of(blank, int(source.numbers[0])), {0: why})

    def _events(
        self, records: Records, rejections: dict[int, Rejection], layout: TableLayout | None = None
    ) -> Events:
        reading = self._read(records, rejections, layout)
        record_kind, table = reading.notes.record_kind, reading.notes.table
        ids, literal = self._ids(records, reading, rejections)
        time = records.timestamp
        if self._settings.time is not None:
            time, unreadable = read_times(reading.named(0)[0], time)
            rejections |= dict.fromkeys(unreadable, rejection(BAD_TIME, self._settings.time))
        labels, label, label_before = self._labels(reading, rejections)
        if rejections:
            rejections = dict(sorted(rejections.items()))
            record_kind[list(rejections)], label[list(rejections)] = REJECTED, -1
        copied = (
            Spans(reading.sheet.text, table[COPY_START], table[COPY_LENGTH]) if self._settings.copy else None
        )
        origins = Origins(ids, literal, records.partition, records.offset)
        rows = Rows(np.zeros(records.size + 1, np.int64), *_NO_ENTRIES)
        examples = Examples(rows, label, max(len(labels), 2), _NO_KINDS, origins)
        times, cells = (time, records.timestamp), composed(reading.cells())
        return Events(record_kind, rejections, examples, labels, label_before, *times, copied, cells)

    def _read(
        self, records: Records, rejections: dict[int, Rejection], layout: TableLayout | None
    ) -> ParsedBatch:
        values = records.values
        framed = framed_among(values) if layout is None else np.zeros(0, np.int64)
        if len(framed):
            values, refused = self._framing.unframe(values, framed)
            rejections |= refused
        reading = self._reader.read(values, records.is_label, layout)
        if layout is None and reading.notes.table[HAS_SCHEMA].any():
            enveloped = np.setdiff1d(np.flatnonzero(reading.notes.table[HAS_SCHEMA]), framed, True)
            plain, refused = with_plain_decimals(values, enveloped)
            rejections |= refused
            if plain is not values:
                values, reading = plain, self._reader.read(plain, records.is_label)
        faults, fields = reading.notes.table[FAULT], reading.notes.table[FIELD_AT_FAULT]
        for i in np.flatnonzero(faults).tolist():
            if faults[i] == NOT_JSON:
                rejections[i] = _why_not_json(values.at(i) or b"")
            else:
                field = (
                    reading.sheet.names.at(fields[i]) if fields[i] >= 0 else self._subjects.get(faults[i], "")
                )
                rejections[i] = rejection(faults[i], field)
        return reading

    def _labels(
        self, reading: ParsedBatch, rejections: dict[int, Rejection]
    ) -> tuple[list[Label], Ints, Ints | None]:
        names, table = reading.sheet.names, reading.notes.table
        spellings = np.flatnonzero(reading.sheet.fields["role"] == SPELLING)
        labels: list[Label] = [json.loads(names.at(j)) for j in spellings.tolist()]
        # The last two places leave -2 and -1 as they are.
        position = np.empty(names.size + 2, np.int32)
        position[spellings], position[-2], position[-1] = np.arange(len(spellings)), -2, -1
        for k, label in enumerate(labels):
            if isinstance(label, float) and math.isinf(label):
                labels[k], position[spellings[k]] = "", -1
                overflowed = np.flatnonzero(table[LABEL_NOW] == spellings[k]).tolist()
                rejections |= dict.fromkeys(overflowed, rejection(BAD_LABEL, self._settings.label))
        before = position[table[LABEL_BEFORE]] if (reading.notes.record_kind == CHANGE).any() else None
        return labels, position[table[LABEL_NOW]], before

    def _ids(
        self, records: Records, reading: ParsedBatch, rejections: dict[int, Rejection]
    ) -> tuple[Spans, Flags]:
        parts = [reading.named(k + 1) for k in range(len(self._settings.id))]
        if len(parts) == 1:
            ids, literal = parts[0]
        elif parts:
            ids, literal = _as_arrays(
                list(map(composite, zip(*(parts_of(*part) for part in parts), strict=True)))
            )
        else:
            ids, literal = Spans.nulls(records.size), np.zeros(records.size, np.bool_)
        keyed = records.is_label | (reading.notes.table[IS_CHANGE] != 0)
        if not keyed.any():
            return ids, literal
        wanting = np.flatnonzero(keyed & (ids.length < 0) & (reading.notes.record_kind < SKIPPED))
        keys = records.keys.take(wanting)
        oversized = keys.length > MAX_BYTES
        rejections |= dict.fromkeys(wanting[oversized].tolist(), rejection(BAD_ID, self._subjects[BAD_ID]))
        keys.length[oversized] = -1
        found, literal[wanting] = self._ids_in_keys(keys)
        for i, length in zip(wanting.tolist(), found.length.tolist(), strict=True):
            if length > MAX_NAME or (length < 0 and reading.notes.record_kind[i] == LATE_LABEL):
                rejections.setdefault(i, rejection(NO_ID if length < 0 else BAD_ID, self._subjects[NO_ID]))
        order = np.arange(records.size)
        order[wanting] = records.size + np.arange(len(wanting))
        return Spans.concat([ids, found]).take(order), literal

    def _ids_in_keys(self, keys: Spans) -> tuple[Spans, Flags]:
        plain = keys.tolist()
        framed = np.array(
            [i for i, key in enumerate(plain) if key and key[0] == 0 and len(key) > 5], np.int64
        )
        if len(framed):
            unframed = self._framing.unframe(keys, framed)[0].tolist()
            plain = [inside or key for inside, key in zip(unframed, plain, strict=True)]
        return _as_arrays([id_in_key(key, self._settings.id) for key in plain])


def largest(events: Events) -> Floats:
    """Each event's largest number, without its sign; 0 if it has none."""
    return np.concatenate([part.cells.numbers.largest() for _, part in events.split()])


def _ask(schemas: Callable[[int], Schema | None], schema_id: int) -> Schema | None:
    try:
        return schemas(schema_id)
    except Exception as error:
        vars(error)["from_registry"] = True
        raise


def _as_arrays(ids: list[Part]) -> tuple[Spans, Flags]:
    return Spans.of([text for text, _ in ids]), np.array([literal for _, literal in ids], np.bool_)


def _why_not_json(record: bytes) -> Rejection:
    try:
        orjson.loads(record.decode("utf-8-sig"))
    except UnicodeError as error:
        place = f" at byte {error.start + 1}" if isinstance(error, UnicodeDecodeError) else ""
        return Rejection(
            "encoding", f"the record is not UTF-8{place}; bare Avro and Protobuf are not supported"
        )
    except orjson.JSONDecodeError as error:
        return Rejection(
            "malformed", f"the record is not valid JSON: {error.msg}, at character {error.pos + 1}"
        )
    return Rejection("malformed", "the record is not valid JSON")

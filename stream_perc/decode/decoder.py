"""Records, table rows and Python values to events. What a record means never depends on its neighbours."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from stream_perc.core.arrays import Flags, Floats, Ints, Rows, Spans
from stream_perc.core.examples import Examples, Origins
from stream_perc.core.records import Records
from stream_perc.decode.batch_parser import BatchParser, ParsedBatch
from stream_perc.decode.confluent import Framed, InputTopics
from stream_perc.decode.connect_decimals import with_plain_decimals
from stream_perc.decode.events import CHANGE, LATE_LABEL, REJECTED, SKIPPED, Events, Label, Rejection
from stream_perc.decode.ids import Id, composite, id_in_key
from stream_perc.decode.normalization import to_nfc
from stream_perc.decode.parts import Source, in_parts
from stream_perc.decode.python_objects import from_objects
from stream_perc.decode.rejections import MAX_BYTES, MAX_NAME, Fault, rejection
from stream_perc.decode.rewritten_records import overlaid, to_list
from stream_perc.decode.roles import LABEL_VALUE
from stream_perc.decode.schemas import Schemas
from stream_perc.decode.settings import EventSettings
from stream_perc.decode.table_tape import ParsedTable, to_tape
from stream_perc.decode.times import read_times

_Rejections: TypeAlias = dict[int, Rejection]
_NO_KINDS = np.zeros(0, np.uint8)


class Decoder:
    """No call bears on the result of another, so any threads may share it.

    `schemas` asks the registry for an id, and gives None if there is no such schema. Whatever it raises
    passes through, and nothing is rejected for it. Any other exception that a record causes rejects it.
    """

    def __init__(
        self, settings: EventSettings, schemas: Schemas | None = None, topics: InputTopics | None = None
    ) -> None:
        self._settings, self._schemas, self._parser = settings, schemas, BatchParser(settings)
        self._topics, self._id_fields = topics or InputTopics(), ",".join(settings.id)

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
        table, rows, rejections = to_tape(source, self._settings.label, reserved=self._parser.names)
        return self._events(Records.of(rows)._replace(offset=source.numbers), rejections, table)

    def _reject(self, source: Source, why: Rejection) -> Events:
        blank = Spans.nulls(1)
        if isinstance(source, Records):
            return self._events(source._replace(values=blank, keys=blank), {0: why})
        return self._events(Records.of(blank, int(source.numbers[0])), {0: why})

    def _events(self, records: Records, rejections: _Rejections, table: ParsedTable | None = None) -> Events:
        buffers, meta = parsed = self._parse(records, rejections, table)
        ids, literal = self._ids(records, parsed, rejections)
        time = records.timestamp
        if self._settings.time is not None:
            time, unreadable = read_times(parsed.texts(0)[0], time)
            rejections |= dict.fromkeys(unreadable, rejection(Fault.BAD_TIME, self._settings.time))
        labels, label, label_before = self._labels(parsed, rejections)
        if rejections:
            rejections = dict(sorted(rejections.items()))
            meta.kind[list(rejections)], label[list(rejections)] = REJECTED, -1
        copied = Spans(buffers.text, meta.copy_start, meta.copy_length) if self._settings.copy else None
        origins = Origins(ids, literal, records.partition, records.offset)
        examples = Examples(Rows.empty(records.size), label, max(len(labels), 2), _NO_KINDS, origins)
        times, cells = (time, records.timestamp), to_nfc(parsed.cells())
        return Events(meta.kind, rejections, examples, labels, label_before, *times, copied, cells)

    def _parse(self, records: Records, rejections: _Rejections, table: ParsedTable | None) -> ParsedBatch:
        values, framed = records.values, Framed.values(records) if table is None else None
        if framed is not None:
            values, rejected = framed.unframe(self._schemas, self._topics)
            rejections |= rejected
        parsed = self._parser.read(values, records.is_label, table)
        if framed is not None and parsed.meta.has_schema.any():
            enveloped = np.setdiff1d(np.flatnonzero(parsed.meta.has_schema), framed.positions, True)
            plain, rejected = with_plain_decimals(values, enveloped)
            rejections |= rejected
            if plain is not values:
                values, parsed = plain, self._parser.read(plain, records.is_label)
        for i in np.flatnonzero(parsed.meta.fault).tolist():
            fault, field = Fault(parsed.meta.fault[i]), parsed.meta.fault_field[i]
            if fault == Fault.NOT_JSON:
                rejections[i] = _json_error(values.at(i) or b"")
            else:
                role = self._id_fields if fault == Fault.BAD_ID else self._settings.label
                rejections[i] = rejection(fault, parsed.buffers.names.at(field) if field >= 0 else role)
        return parsed

    def _labels(self, parsed: ParsedBatch, rejections: _Rejections) -> tuple[list[Label], Ints, Ints | None]:
        """The distinct labels, and each record's position among them, now and before a change."""
        names, meta = parsed.buffers.names, parsed.meta
        numbers = np.flatnonzero(parsed.buffers.fields["role"] == LABEL_VALUE)
        labels: list[Label] = [json.loads(names.at(j)) for j in numbers.tolist()]
        # The last two entries leave -2 and -1 as they are.
        position = np.empty(names.size + 2, np.int32)
        position[numbers], position[-2], position[-1] = np.arange(len(numbers)), -2, -1
        for k, label in enumerate(labels):
            if isinstance(label, float) and math.isinf(label):
                labels[k], position[numbers[k]] = "", -1
                overflowed = np.flatnonzero(meta.label == numbers[k]).tolist()
                rejections |= dict.fromkeys(overflowed, rejection(Fault.BAD_LABEL, self._settings.label))
        before = position[meta.label_before] if (meta.kind == CHANGE).any() else None
        return labels, position[meta.label], before

    def _ids(self, records: Records, parsed: ParsedBatch, rejections: _Rejections) -> tuple[Spans, Flags]:
        """From the id fields. A change or a record of the label topic that lacks them takes its key."""
        parts = [parsed.texts(k + 1) for k in range(len(self._settings.id))]
        if len(parts) == 1:
            ids, literal = parts[0]
        elif parts:
            by_record = zip(*(_as_list(*part) for part in parts), strict=True)
            ids, literal = _as_arrays(list(map(composite, by_record)))
        else:
            ids, literal = Spans.nulls(records.size), np.zeros(records.size, np.bool_)
        keyed = records.is_label | (parsed.meta.is_change != 0)
        if not keyed.any():
            return ids, literal
        missing = np.flatnonzero(keyed & (ids.length < 0) & (parsed.meta.kind < SKIPPED))
        lacking = records.take(missing)
        oversized = lacking.keys.length > MAX_BYTES
        rejections |= dict.fromkeys(missing[oversized].tolist(), rejection(Fault.BAD_ID, self._id_fields))
        lacking.keys.length[oversized] = -1
        found, literal[missing] = self._ids_in_keys(lacking)
        for i, length in zip(missing.tolist(), found.length.tolist(), strict=True):
            if length > MAX_NAME or (length < 0 and parsed.meta.kind[i] == LATE_LABEL):
                fault = Fault.NO_ID if length < 0 else Fault.BAD_ID
                rejections.setdefault(i, rejection(fault, self._id_fields))
        return overlaid(ids, [(missing, found)]), literal

    def _ids_in_keys(self, records: Records) -> tuple[Spans, Flags]:
        plain, framed = records.keys.tolist(), Framed.keys(records)
        if framed.groups:
            unframed = framed.unframe(self._schemas, self._topics)[0].tolist()
            plain = [inside or key for inside, key in zip(unframed, plain, strict=True)]
        return _as_arrays([id_in_key(key, self._settings.id) for key in plain])


def largest(events: Events) -> Floats:
    """Each event's largest number, without its sign; 0 if it has none."""
    return np.concatenate([part.cells.numbers.largest() for _, part in events.split()])


def _as_list(texts: Spans, literal: Flags) -> list[Id]:
    return [(text or None, flag) for text, flag in zip(to_list(texts), literal.tolist(), strict=True)]


def _as_arrays(ids: list[Id]) -> tuple[Spans, Flags]:
    return Spans.of([text for text, _ in ids]), np.array([literal for _, literal in ids], np.bool_)


def _json_error(record: bytes) -> Rejection:
    try:
        json.loads(record.decode("utf-8-sig"), parse_int=str)
    except UnicodeDecodeError as error:
        fault = f"the record is not UTF-8 at byte {error.start + 1}"
        return Rejection("encoding", f"{fault}; Avro and Protobuf need a schema registry's id")
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting").lower()
        return Rejection("malformed", f"the record is not valid JSON: {cause}, at character {error.pos + 1}")
    except RecursionError:
        pass
    return Rejection("malformed", "the record is not valid JSON")

"""Avro records as JSON. A run of flat records is read a column at a time, and any other one by one."""

import functools
import io
import json
from typing import TYPE_CHECKING, Any

import numpy as np

from stream_perc.core.arrays import Spans
from stream_perc.decode.avro_limits import AvroTypes
from stream_perc.decode.avro_schemas import logical_type, parse
from stream_perc.decode.connect_decimals import LongDecimal
from stream_perc.decode.events import Rejection
from stream_perc.decode.parts import is_caused_by_record
from stream_perc.decode.python_objects import json_of
from stream_perc.decode.rejections import MAX_BYTES, Fault, rejection
from stream_perc.decode.rewritten_records import overlaid, rewritten, to_list
from stream_perc.decode.schemas import Schema, SchemaId, describe
from stream_perc.decode.table_json import to_json
from stream_perc.decode.tables import Table

if TYPE_CHECKING:
    import pyarrow as pa

MIN_COLUMNAR = 100
"""Fewer records than this are quicker to read one by one."""
_RUN = 32
"""fastavro reads this many records a call: enough to hide its cost, and few to read again after an error."""
_SCALARS = "boolean", "int", "long", "float", "double", "string"
_MICROSECONDS = {"timestamp-millis": 1000, "timestamp-micros": 1}
_YEAR_10000 = 253_402_300_800 * 10**6


class AvroReader:
    def __init__(self, schema_id: SchemaId | None, source: Schema) -> None:
        self._wrapped, named = parse(source)
        self._schema = self._wrapped["fields"][0]["type"]["items"]
        self.types, self._flat_schema = AvroTypes.of(self._schema, named), _flat_schema(self._schema)
        which = "" if schema_id is None else f", which has {describe(schema_id)}"
        self._mismatch = Rejection("malformed", f"the record does not fit its Avro schema{which}")

    def read(self, bodies: Spans) -> tuple[Spans, dict[int, Rejection]]:
        """Each record as JSON, or a null and its rejection."""
        faults = self.types.faults(bodies)
        valid = np.flatnonzero(faults == Fault.NONE)
        texts = overlaid(Spans.nulls(bodies.size), [(valid, self._columns(bodies.take(valid)))])
        rest = valid[texts.length[valid] < 0]
        rows = dict(zip(rest.tolist(), self._rows(to_list(bodies.take(rest))), strict=True))
        for i in np.flatnonzero(faults).tolist():
            rows[i] = self._mismatch if faults[i] == Fault.NOT_AVRO else rejection(Fault(faults[i]))
        return rewritten(texts, rows)

    def _rows(self, bodies: list[bytes]) -> list[bytes | Rejection]:
        return [text for at in range(0, len(bodies), _RUN) for text in self._run(bodies[at : at + _RUN])]

    def _run(self, bodies: list[bytes]) -> list[bytes | Rejection]:
        """Records whose lengths are known to fit the schema, read as an array with one in each block."""
        import fastavro

        array = io.BytesIO(b"\2" + b"\2".join(bodies) + b"\0")
        try:
            record: Any = fastavro.schemaless_reader(array, self._wrapped, None)
            return [json_of(value) for value, _ in zip(record["values"], bodies, strict=True)]
        except Exception as error:  # fastavro raises errors of many unrelated types
            if not is_caused_by_record(error):
                raise
            why = rejection(Fault.LONG_DECIMAL) if isinstance(error, LongDecimal) else self._mismatch
        return [why] if len(bodies) == 1 else [self._run([body])[0] for body in bodies]

    def _columns(self, bodies: Spans) -> Spans:
        """With a null for each record that is left to `_rows`."""
        if self._flat_schema is None or bodies.size < MIN_COLUMNAR:
            return Spans.nulls(bodies.size)
        try:
            texts = to_json(self._table(bodies, self._flat_schema), nulls=True)
        except ValueError:
            return Spans.nulls(bodies.size)
        # The two readers write numbers at different lengths, which must not decide what is over the limit.
        texts.length[texts.length > MAX_BYTES // 8] = -1
        return texts

    def _table(self, bodies: Spans, flat: str) -> Table:
        import pyarrow as pa
        import pyruhvro

        records = to_list(bodies)
        read = pyruhvro.deserialize_array(records, flat)
        read.validate(full=True)
        # pyruhvro overlooks overlong integers, so each row must give its record back.
        again = pyruhvro.serialize_record_batch(read, flat, 1)[0].to_numpy(zero_copy_only=False)
        different = np.flatnonzero(again != np.array(records, object)).tolist()
        fields = self._schema["fields"]
        columns = [
            _format_timestamps(column, field["type"])
            for column, field in zip(read.columns, fields, strict=True)
        ]
        named = pa.RecordBatch.from_arrays(columns, [field["name"] for field in fields])
        return Table(named, np.arange(bodies.size), dict.fromkeys(different, self._mismatch), typed=True)


@functools.lru_cache(256)
def avro_reader(schema_id: SchemaId | None, source: Schema) -> AvroReader | None:
    """None if the schema is not valid."""
    try:
        return AvroReader(schema_id, source)
    except Exception as error:  # fastavro raises errors of many unrelated types
        if not is_caused_by_record(error):
            raise
        return None


def _flat_schema(schema: Any) -> str | None:
    """For a record of distinct scalars, a schema that says no more than how its bytes lie."""
    fields = schema.get("fields", ()) if isinstance(schema, dict) and schema["type"] == "record" else ()
    names = {field["name"] for field in fields if isinstance(field["name"], str)}
    kinds = [_column_type(field["type"], f"e{j}") for j, field in enumerate(fields)]
    if not fields or len(names) < len(fields) or None in kinds or not all(map(str.isidentifier, names)):
        return None
    columns = [{"name": f"c{j}", "type": kind} for j, kind in enumerate(kinds)]
    return json.dumps({"type": "record", "name": "Row", "fields": columns})


def _column_type(kind: Any, name: str) -> Any:
    """A scalar's type, alone or in a union with null; None for any other."""
    if isinstance(kind, list):
        branches = [branch if branch == "null" else _column_type(branch, name) for branch in kind]
        return branches if len(kind) == 2 and kind.count("null") == 1 and None not in branches else None
    if not isinstance(kind, dict):
        return kind if kind in _SCALARS else None
    if "logicalType" in kind:
        return "long" if kind["type"] == "long" and logical_type(kind) in _MICROSECONDS else None
    if kind["type"] == "enum":
        return {"type": "enum", "name": name, "symbols": kind["symbols"]}
    return kind["type"] if kind["type"] in _SCALARS else None


def _format_timestamps(column: "pa.Array", kind: Any) -> "pa.Array":
    """Timestamps as `json_of` writes them. Raises ValueError for one before 1970 or after 9999."""
    import pyarrow as pa
    import pyarrow.compute as pc

    kind = kind[kind[0] == "null"] if isinstance(kind, list) else kind
    if not isinstance(kind, dict) or "logicalType" not in kind:
        return column
    moments = pc.multiply_checked(column, _MICROSECONDS[logical_type(kind)])
    if not all(0 <= (end or 0) < _YEAR_10000 for end in pc.min_max(moments).as_py().values()):
        raise ValueError("a timestamp is out of range")
    text = pc.replace_substring(moments.cast(pa.timestamp("us")).cast(pa.string()), ".000000", "")
    return pc.binary_join_element_wise(pc.replace_substring(text, " ", "T"), "Z", "")

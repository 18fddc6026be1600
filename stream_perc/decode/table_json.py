"""A table's rows as JSON events."""

from stream_perc.core.arrays import Spans, grown
from stream_perc.core.jit import noalloc_kernel
from stream_perc.decode.table_tape import to_tape
from stream_perc.decode.tables import SparseTable, Table
from stream_perc.decode.tape import Tape, copy_bytes, serialize


def to_json(table: Table | SparseTable, label: str = "label", nulls: bool = False) -> Spans:
    """One object for each row, or null for a row that cannot be read. The options are `to_tape`'s."""
    parsed, rows, _ = to_tape(table, label, nulls)
    if parsed is None:
        return rows
    events, done = Spans.nulls(table.size), 0
    while done < table.size:
        size = 2 * max(len(events.data), int(rows.length.sum()), 1024)
        events = events._replace(data=grown(events.data, size))
        done = _write(parsed.tape, rows, events, done)
    return events


@noalloc_kernel
def _write(tape: Tape, rows: Spans, events: Spans, first: int) -> int:
    """Returns the row that there was no room for, or their count."""
    at = events.start[first]
    for i in range(first, len(rows.start)):
        events.start[i] = at
        if rows.length[i] >= 0:
            text = serialize(tape, tape.words, rows.start[i])
            if at + len(text) > len(events.data):
                return i
            events.length[i] = len(text)
            at = copy_bytes(text, events.data, at)
    return len(rows.start)

"""A table's cells, read directly and as the JSON that `feed` sends."""

import json
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from stream_perc.core.arrays import Spans
from stream_perc.core.records import Records
from stream_perc.decode.decoder import Decoder
from stream_perc.decode.events import Rejection
from stream_perc.decode.settings import EventSettings
from stream_perc.decode.table_json import to_json
from stream_perc.decode.tables import SparseTable, Table
from tests.decode.reading import ids_of, labels_of, named, reasons_of

CELLS = {
    "12.5": 12.5,
    " -3 ": -3,
    "+1": 1,
    ".5": 0.5,
    "1e-05": 1e-5,
    "0.30000000000000004": 0.30000000000000004,
    "TRUE": True,
    "false": False,
    "": None,
    " ": None,
    "NaN": None,
    "NA": "NA",
    "Nan": "Nan",
    "inf": "inf",
    "007": "007",
    "+4930123": "+4930123",
    "12e45": "12e45",
    "9" * 25: "9" * 25,
    'a "b"\n\\ é': 'a "b"\n\\ é',
}


def table_of(columns, **options):
    batch = pa.record_batch(columns)
    return Table(batch, np.arange(1, batch.num_rows + 1), **options)


def both_ways(table, **settings):
    """The table's events, which must equal those of its JSON."""
    decoder = Decoder(EventSettings(**settings))
    direct = decoder.decode(table)
    fed = decoder.decode(Records.of(to_json(table, settings.get("label", "label"))))
    for view in named, labels_of, ids_of, lambda events: events.time.tolist():
        assert repr(view(direct)) == repr(view(fed))
    return direct


def test_a_cell_is_sent_as_a_number_or_boolean_only_if_nothing_is_lost():
    sent = [json.loads(text).get("x") for text in to_json(table_of({"x": list(CELLS)})).tolist()]
    assert list(map(repr, sent)) == list(map(repr, CELLS.values()))


@pytest.mark.parametrize(
    "settings", [{}, {"categorical": ("x",)}, {"label": "x"}, {"id": ("x", "y")}], ids=str
)
def test_cells_mean_the_same_read_or_fed(settings):
    assert both_ways(table_of({"x": list(CELLS), "y": list(CELLS)[::-1]}), **settings).rejections == {}


def test_a_cell_and_the_same_string_in_json_make_the_same_features():
    events = Decoder(EventSettings()).objects([{"x": cell} for cell in CELLS])
    assert named(both_ways(table_of({"x": list(CELLS)}))) == named(events)


@pytest.mark.parametrize("extra", [{}, {"m": [{"l": [1.0]}, None]}], ids=["flat", "nested"])
def test_typed_columns(extra):
    columns = {
        "id": ["17", "18"],
        "label": [True, None],
        "i": pa.array([-1, None], pa.int8()),
        "u": pa.array([2**64 - 1, 0], pa.uint64()),
        "f": pa.array([0.5, float("nan")], pa.float32()),
        "c": pa.array(["a", None]).dictionary_encode(),
        "s": pa.array(["b", "c"], pa.large_string()),
        "d": [Decimal("1.50"), None],
        "day": [date(2024, 1, 5), None],
        "t": pa.array([datetime(2024, 1, 5), None], pa.timestamp("ns", "Europe/Oslo")),
        "none": [None, None],
    }
    events = both_ways(table_of(columns | extra, typed=True), time="t")
    first = {"i": -1, "u": 2.0**64, "f": 0.5, "c=a": 1, "s=b": 1, "d": 1.5} | ({"m.l.0": 1} if extra else {})
    assert named(events) == [first, {"u": 0, "s=c": 1}]
    assert (ids_of(events), labels_of(events), events.time[0]) == (["17", "18"], [True, None], 1704412800000)


@pytest.mark.parametrize("extra", [{}, {"m": [[1]] * 4}], ids=["flat", "nested"])
def test_rejected_and_broken_rows_leave_their_neighbours(extra):
    text = pa.array([b"a", b"\xff", b"b", b"c"]).view(pa.string())
    table = table_of({"s": text} | extra, rejections={2: Rejection("malformed", "short")}, typed=True)
    events = both_ways(table, ignore=("m",))
    assert (reasons_of(events), named(events)) == (
        [None, "encoding", "malformed", None],
        [{"s=a": 1}, {"s=c": 1}],
    )


def test_slices_empty_tables_and_long_rows():
    batch = pa.record_batch(
        {"s": ["a", None, "b", "\x01" * 3000 + "z", "x" * 2**20], "n": [1, 2, None, 4, 5]}
    )
    assert named(both_ways(Table(batch.slice(1, 2), np.arange(1, 3)))) == [{"n": 2}, {"s=b": 1}]
    assert both_ways(Table(batch.slice(0, 0), np.arange(0))).size == 0
    assert reasons_of(both_ways(Table(batch, np.arange(1, 6), typed=True))) == [None] * 4 + ["too_large"]


def test_libsvm_rows():
    labels = Spans.of([b"+1", b"-1", None, b"\xff"])
    table = SparseTable(
        labels, np.array([0, 2, 2, 3, 3]), np.array([0, 120, 3]), np.array([0.5, 2, 7]), np.arange(1, 5)
    )
    events = both_ways(table, label="y", categorical=("3",))
    assert named(events) == [{"0": 0.5, "120": 2}, {}, {"3=7": 1}]
    assert (labels_of(events), reasons_of(events)[3]) == ([1, -1, None, None], "encoding")

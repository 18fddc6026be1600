"""Small files that would cost much time or memory."""

import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stream_perc.decode.settings import EventSettings
from stream_perc.errors import UserError
from stream_perc.files.column_roles import MAX_COLUMNS
from stream_perc.files.event_file import EventFile
from stream_perc.files.settings import FileSettings
from tests.files.reading import read


def first_rows(folder, data):
    (folder / "events").write_bytes(data)
    with EventFile(folder / "events", FileSettings(), EventSettings()) as file:
        return next(file.chunks()).rows


def test_too_many_columns_are_refused(tmp_path):
    with pytest.raises(UserError, match="columns, over the limit"):
        read(tmp_path, "label,x" + "," * MAX_COLUMNS + "\n1,2\n")


def test_short_rows_do_not_pay_for_a_wide_header(tmp_path):
    assert first_rows(tmp_path, b"label,x" + b"," * 50_000 + b"\n1,2\n1\n").names == ["label", "x"]


@pytest.mark.parametrize("cell", [" " * 900_000 + "x", "7" * 900_000 + "x"], ids=["spaces", "digits"])
def test_a_long_cell_is_matched_in_linear_time(tmp_path, cell):
    assert read(tmp_path, f"x,label\n{cell},1\n").rows == [{"x": cell.strip(), "label": "1"}]


@pytest.mark.parametrize("shape", ["string", "struct", "list"])
def test_parquet_that_expands_is_read_a_few_rows_at_a_time(tmp_path, shape):
    column = pa.DictionaryArray.from_arrays([0] * 2000, ["s" * 500_000])
    if shape == "struct":
        column = pa.StructArray.from_arrays([column], ["y"])
    elif shape == "list":
        column = pa.array([[0] * 50_000] * 100, pa.list_(pa.int8()))
    pq.write_table(pa.table({"x": column}), file := io.BytesIO(), store_schema=False)
    rows = first_rows(tmp_path, file.getvalue())
    assert rows.size < len(column) / 5

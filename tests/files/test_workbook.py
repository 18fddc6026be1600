import datetime
import io
import zipfile

import pytest

from stream_perc.errors import UserError
from tests.files.reading import read
from tests.files.writing import workbook, zipped

TABLE = [["x", "label"], [1, "a"]]


def test_cells_are_read_as_their_text(tmp_path):
    texts = {
        datetime.date(2026, 3, 1): "2026-03-01",
        datetime.datetime(2026, 3, 1): "2026-03-01T00:00:00",
        datetime.time(9, 30): "09:30:00",
        datetime.timedelta(hours=30): "108000.0",
        True: "true",
        1.234: "1.234",
        "007": "007",
        "a,\nb": "a,\nb",
        "#N/A": "",
        None: "",
    }
    got = read(tmp_path, workbook({"t": [["label", "x"], *(["a", value] for value in texts)]}))
    assert [row["x"] for row in got.rows] == list(texts.values())


def test_numbers_typed_as_text_have_their_own_decimal_mark(tmp_path):
    rows = [["x", "y", "label"], ["12,5", 1.234, 0.5], ["1.234", 0.25, 1.5]]
    got = read(tmp_path, workbook({"t": rows}))
    assert [list(row.values()) for row in got.rows] == [["12.5", "1.234", "0.5"], ["1234", "0.25", "1.5"]]
    with pytest.raises(UserError, match="--decimal"):
        read(tmp_path, workbook({"t": [TABLE[0], ["1,234", "a"]]}))


def test_titles_and_blank_rows_are_skipped_and_lines_are_the_sheets_rows(tmp_path):
    rows = [["Report"], [], [None, "x", "Label"], [None, 1, "a"], [], [None, " "], [None, 2, "b"]]
    got = read(tmp_path, workbook({"t": rows}))
    assert [(row["x"], row["label"]) for row in got.rows] == [("1", "a"), ("2", "b")]
    assert got.lines == [4, 7]


def test_a_formula_gives_its_saved_value_or_a_rejection(tmp_path):
    with zipfile.ZipFile(io.BytesIO(workbook({"t": [TABLE[0], ["=1+1", "a"], ["=2+2", "b"]]}))) as book:
        entries = {
            name: book.read(name).replace(b"1+1</f><v />", b"1+1</f><v>2</v>") for name in book.namelist()
        }
    got = read(tmp_path, zipped(entries))
    assert got.rows == [{"x": "2", "label": "a"}, 3]
    assert "formula in A3 has no saved value" in got.problems[0]


def test_sheets_are_parts_in_the_workbooks_order(tmp_path):
    sheets = {"Notes": [["about"]], "Q2": TABLE, "Q1": [["label", "x"], ["b", 2]], "lookup": [["k"], [1]]}
    got = read(tmp_path, workbook(sheets, hidden=["lookup"]))
    assert [row["x"] for row in got.rows] == ["1", "2"]
    assert ["Notes" in warning for warning in got.file.warnings] == [True]


def test_sheets_that_differ_need_a_choice(tmp_path):
    data = workbook({"Data": TABLE, "Totals": [["class", "count"], ["a", 1]]})
    with pytest.raises(UserError, match=r"events/Totals: .*--member"):
        read(tmp_path, data)
    assert read(tmp_path, data, member=("Data",)).rows == [{"x": "1", "label": "a"}]


def test_another_office_document_is_refused(tmp_path):
    with pytest.raises(UserError, match="not an xlsx workbook"):
        read(tmp_path, zipped({"mimetype": "", "content.xml": ""}))

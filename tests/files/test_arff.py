import pytest

from stream_perc.errors import UserError
from tests.files.reading import read

HEADER = """% made up, with @data in a comment
@RELATION 'some points'

@ATTRIBUTE 'the size' REAL % in cm
@attribute note\tstring
@attribute label{'no, never', yes}
@DATA
"""


@pytest.mark.parametrize(
    ("row", "cells"),
    [
        ("1.5,a,yes", ["1.5", "a", "yes"]),
        (" 1.5 , a , yes ", ["1.5", "a", "yes"]),
        ("1.5\ta\tyes", ["1.5", "a", "yes"]),
        ("?,'?',?", ["", "?", ""]),
        (r"""1, 'it\'s 5 %,\n{so}', "no, never" % why""", ["1", "it's 5 %,\n{so}", "no, never"]),
        ("1,o'clock,yes", ["1", "o'clock", "yes"]),
        ("{0 2, 2 yes}", ["2", "", "yes"]),
        ("{ 1 'a, b}',0 ? }", ["", "a, b}", "no, never"]),
        ("{}", ["0", "", "no, never"]),
    ],
)
def test_rows(tmp_path, any_blocks, row, cells):
    got = read(tmp_path, f"{HEADER}% a, b, c\n\n{row}\r\n")
    assert got.rows == [dict(zip(["the size", "note", "label"], cells, strict=True))]
    assert (got.lines, got.file.warnings) == ([10], [])


@pytest.mark.parametrize("row", ["1,a", "1,'a,yes", "{3 1}", "{-1 1}", "{0 1, 0 2}", "{0}", "{0 1", "{a 1}"])
def test_a_bad_row_is_rejected_alone(tmp_path, row):
    got = read(tmp_path, f"{HEADER}1,a,yes\n{row}\n2,'b',yes\n")
    assert [one if isinstance(one, int) else one["note"] for one in got.rows] == ["a", 9, "b"]


def test_weights_are_dropped_with_a_warning(tmp_path):
    got = read(tmp_path, HEADER + "1,a,yes,{2}\n{0 1, 1 a, 2 yes}, {0.5}\n")
    assert got.rows == [{"the size": "1", "note": "a", "label": "yes"}] * 2
    assert ["weights" in warning for warning in got.file.warnings] == [True]


def test_a_header_may_be_long(tmp_path, any_blocks):
    attributes = "".join(f"@attribute w{i} numeric\n" for i in range(250))
    (row,) = read(tmp_path, "%\n" * 250 + f"@relation r\n{attributes}@data\n{{249 7}}").rows
    assert (len(row), row["w0"], row["w249"]) == (250, "0", "7")


@pytest.mark.parametrize(
    ("header", "cause"),
    [("@attribute a real\n", "@data"), ("@attribute a\n@data\n", "line 2"), ("@data\n", "no @attribute")],
)
def test_a_bad_header_is_refused(tmp_path, header, cause):
    with pytest.raises(UserError, match=cause):
        read(tmp_path, f"@relation r\n{header}1\n")

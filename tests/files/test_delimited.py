import csv
import gzip
import io
import random

import pytest

from stream_perc.decode.settings import EventSettings
from stream_perc.errors import UserError
from stream_perc.files import stream
from stream_perc.files.csv_blocks import CsvReader
from stream_perc.files.event_file import EventFile
from stream_perc.files.settings import FileSettings
from tests.files.reading import read

TIDY = 'amount,note,label\n1234.5,"paid twice, by card",ok\n-3,café,fraud\n,"a ""b""",ok\n'
ROWS = [
    {"amount": "1234.5", "note": "paid twice, by card", "label": "ok"},
    {"amount": "-3", "note": "café", "label": "fraud"},
    {"amount": "", "note": 'a "b"', "label": "ok"},
]


def written(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def saved(**dialect):
    return written([ROWS[0], *(row.values() for row in ROWS)], **dialect)


SAME = {
    "tidy": TIDY,
    "CRLF": TIDY.replace("\n", "\r\n"),
    "CR": TIDY.replace("\n", "\r"),
    "no final line end": TIDY.rstrip(),
    "byte-order mark": TIDY.encode("utf-8-sig"),
    "UTF-16": saved(delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "UTF-16 with no mark": TIDY.encode("utf-16-le"),
    "gzip": gzip.compress(TIDY.encode()),
    "gzip in two members": gzip.compress(TIDY[:30].encode()) + gzip.compress(TIDY[30:].encode()),
    "semicolons": saved(delimiter=";"),
    "bars": saved(delimiter="|"),
    "all quoted": saved(quoting=csv.QUOTE_ALL),
    "spaces after commas": TIDY.replace(",", ", ").replace(",  ", ", "),
    "decimal comma": saved(delimiter=";").replace("1234.5", "1234,5"),
    "thousands points": saved(delimiter=";").replace("1234.5", "1.234,5"),
    "thousands spaces": saved(delimiter=";").replace("1234.5", "1\u00a0234,5"),
    "thousands commas": TIDY.replace("1234.5", '"1,234.5"'),
    "title": "Payments, March\n\n" + TIDY,
    "padded title": "Payments,,\n,,\n" + TIDY,
    "group names": "money,money,outcome\n" + TIDY,
    "Excel's hint": "sep=;\n" + saved(delimiter=";"),
    "empty rows": TIDY.replace("ok\n-3", "ok\n\n  \n,,\n-3") + ",,\n\n",
    "delimiter after each row": TIDY.replace("ok\n", "ok,\n").replace("fraud\n", "fraud,\n"),
    "other letter case": TIDY.replace("label", "Label "),
}


@pytest.mark.parametrize("data", SAME.values(), ids=SAME)
def test_every_way_of_saving_gives_the_same_rows(tmp_path, any_blocks, data):
    assert read(tmp_path, data).rows == ROWS


def test_columns_parted_by_runs_of_spaces(tmp_path):
    assert read(tmp_path, ' x   label\n 1.5 a\n22   "b c"\n').rows == [
        {"x": "1.5", "label": "a"},
        {"x": "22", "label": "b c"},
    ]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (b"1,2", "3 cells, but found 2"),
        (b"1,2,3,4", "3 cells, but found 4"),
        (b'1,"never closed,a', "quote"),
        (b"1,caf\xe9,a", "--encoding"),
        (b"x,y,label", "header"),
    ],
)
def test_a_bad_row_is_rejected_alone_with_its_line(tmp_path, any_blocks, row, cause):
    got = read(tmp_path, b'x,y,label\n1,2,a\n\n%s\n3,"4",b\n5,6,"a"\n' % row)
    assert [row if isinstance(row, int) else row["x"] for row in got.rows] == ["1", 4, "3", "5"]
    assert cause in got.problems[0]


@pytest.mark.parametrize("row", ["a,label", ",", " , "])
def test_a_blank_row_or_a_repeated_header_is_noticed_among_regular_rows(tmp_path, row):
    rows = read(tmp_path, f"a,label\nx,y\n{row}\nz,y\n").rows
    assert [row["a"] for row in rows if isinstance(row, dict)] == ["x", "z"]


def test_a_quoted_cell_may_span_lines(tmp_path, any_blocks):
    got = read(tmp_path, 'note,label\n"one\n\ntwo, three",a\nfour,b\n')
    assert [row["note"] for row in got.rows] == ["one\n\ntwo, three", "four"]
    assert got.lines == [2, 5]


def test_cells_of_several_lines_do_not_hide_the_tables_width(tmp_path):
    got = read(tmp_path, '1,2,"one\ntwo",a\n' * 20, header=False)
    assert got.rows == [{"c1": "1", "c2": "2", "c3": "one\ntwo", "c4": "a"}] * 20


@pytest.mark.parametrize("row", ["a,2024-01-01 12:30", "#fff,a", "[1],a"])
def test_a_table_is_not_taken_for_another_format(tmp_path, row):
    assert read(tmp_path, f"{row}\n" * 5, header=False).rows[0]["c2"] == row.split(",")[1]


def test_unbalanced_quotes_in_tab_separated_text_join_no_rows(tmp_path, any_blocks):
    texts = ['"Keep going', "plain", 'said so"', '"Hi" she said', '5" disk']
    got = read(tmp_path, "".join(f"ham\t{text}\n" for text in texts), header=False)
    assert [row["c2"] for row in got.rows] == texts


def test_rows_that_each_reopen_a_quote_do_not_run_together(tmp_path):
    got = read(tmp_path, "x,label\n" + "1,a\n" * 300 + 'b","c\n' * 3000 + "2,a\n")
    assert len(got.rows) == 3301
    assert got.rows[-1] == {"x": "2", "label": "a"}


def test_both_paths_read_random_tables_as_the_csv_module_does(tmp_path, monkeypatch):
    rng, tidy = random.Random(0), CsvReader._regular
    for _ in range(60):
        letters = rng.choice(["ab", 'ab"', "abé;", 'a"\n;', "ab "])
        rows = [["".join(rng.choices(letters, k=rng.randrange(4))) for _ in "xy"] + ["k"] for _ in range(20)]
        text = written(
            [["x", "y", "label"], *rows],
            delimiter=";",
            quoting=rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
        )
        expected = [{"x": x.strip(), "y": y.strip(), "label": label} for x, y, label in rows]
        for path in (tidy, lambda *_: None):
            monkeypatch.setattr(CsvReader, "_regular", path)
            monkeypatch.setattr(stream, "BLOCK", rng.choice([5, 50, 5000]))
            assert read(tmp_path, text, delimiter=";").rows == expected


def test_short_bad_rows_in_a_wide_table_do_not_multiply_its_memory(tmp_path):
    header = ",".join(f"x{j}" for j in range(999)) + ",label\n"
    (tmp_path / "wide").write_text(header + "1\n" * 5000)
    with EventFile(tmp_path / "wide", FileSettings(), EventSettings()) as file:
        table = next(file.chunks()).rows
    assert len(table.rejections) == table.size < 1000


def test_a_named_encoding(tmp_path):
    assert read(tmp_path, TIDY.encode("cp1252"), encoding="cp1252").rows == ROWS


def test_columns_by_number(tmp_path):
    got = read(tmp_path, TIDY, events=EventSettings(label="3", id=("2",), ignore=("1",)))
    assert got.file.events == EventSettings(label="label", id=("note",), ignore=("amount",))
    got = read(tmp_path, "1,a\n2,b\n", events=EventSettings(label="2"), header=False)
    assert (got.file.events.label, got.rows[0]) == ("c2", {"c1": "1", "c2": "a"})


def test_a_name_comes_before_a_number(tmp_path):
    assert read(tmp_path, "0,1,2\n5,6,a\n", events=EventSettings(label="2")).file.events.label == "2"


def test_unnamed_and_repeated_columns_are_all_kept(tmp_path):
    assert list(read(tmp_path, ",x,x,label\n0,1,2,a\n").rows[0]) == ["c1", "x", "x_3", "label"]


@pytest.mark.parametrize(
    ("text", "label", "cause"),
    [
        ("x;label\n1,234;a\n2;b\n", "label", "'1,234' on line 2.*--decimal"),
        ("0.5,0.25,a\n0.1,0.3,b\n", "3", "--no-header"),
        ("ham\thello\nspam\twin\nham\tbye\n", "1", "--no-header"),
        ("Label,LABEL\n1,2\n", "label", "'Label' and 'LABEL'"),
        ("x,y\n1,2\n", "3", "no column 3"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_cause(tmp_path, text, label, cause):
    with pytest.raises(UserError, match=cause):
        read(tmp_path, text, events=EventSettings(label=label))


@pytest.mark.parametrize(("decimal", "number"), [("comma", "1.234"), ("point", "1234")])
def test_the_decimal_option_settles_a_doubt(tmp_path, decimal, number):
    assert read(tmp_path, "x;label\n1,234;a\n", decimal=decimal).rows[0]["x"] == number


def test_a_decimal_comma_that_first_shows_late(tmp_path):
    assert read(tmp_path, "x;label\n" + "1;a\n" * 500 + "2,5;b\n").rows[-1]["x"] == "2.5"


def test_labels_and_ids_keep_their_commas(tmp_path):
    assert read(tmp_path, "id;x;label\n1,5;1,5;1,5\n").rows == [{"id": "1,5", "x": "1.5", "label": "1,5"}]


@pytest.mark.parametrize("cell", ["(7)", "7-", "–7", "7 kg", "$7.50", "7%", "７"])
def test_a_number_that_will_be_read_as_a_level_is_pointed_out(tmp_path, cell):
    (warning,) = read(tmp_path, f"x,day,label\n1,2024-01-02,a\n{cell},31.01.2024,b\n").file.warnings
    assert f"{cell!r} in column x, line 3" in warning


def test_a_first_row_with_a_typeset_minus_looks_like_data(tmp_path):
    with pytest.raises(UserError, match="looks like data"):
        read(tmp_path, "−3,a\n4,b\n")

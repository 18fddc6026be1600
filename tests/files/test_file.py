import bz2
import gzip
import io
import json
import lzma
import os
import random
import tracemalloc
from pathlib import Path

import lz4.frame
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stream_perc.decode.rejections import MAX_BYTES
from stream_perc.decode.settings import EventSettings
from stream_perc.errors import UserError
from stream_perc.files import stream
from stream_perc.files.event_file import EventFile
from stream_perc.files.lines import read_json_lines
from stream_perc.files.settings import FileSettings
from tests.files.reading import read

EVENTS = [
    {"x": 1.5, "note": 'a "}" ], {\\', "tags": [{"k": 1}, {"k": 2}], "label": "a"},
    {"x": -2.0, "note": "é", "tags": [], "label": "b"},
]
LINES = "".join(json.dumps(event) + "\n" for event in EVENTS)


def parquet(events):
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(events), file, row_group_size=1)
    return file.getvalue()


SAME = {
    "JSON Lines": LINES,
    "blank lines": "\n" + LINES.replace("\n", "\r\n \r\n"),
    "UTF-16": LINES.encode("utf-16"),
    "gzip": gzip.compress(LINES.encode()),
    "bzip2": bz2.compress(LINES.encode()),
    "bzip2 at level 1": bz2.compress(LINES.encode(), 1),
    "bzip2 in two streams": bz2.compress(b"", 5) + bz2.compress(LINES.encode(), 5),
    "xz": lzma.compress(LINES.encode()),
    "zstd in two frames": b"".join(stream.zstd.compress(line.encode()) for line in LINES.splitlines(True)),
    "zstd after a skippable frame": b"P*M\x18\1\0\0\0x" + stream.zstd.compress(LINES.encode()),
    "lz4": lz4.frame.compress(LINES.encode()),
    "gzipped twice": gzip.compress(gzip.compress(LINES.encode())),
    "array": json.dumps(EVENTS),
    "indented array": json.dumps(EVENTS, indent=2).encode("utf-8-sig"),
    "array of lines, with a last comma": "[\n" + LINES.replace("\n", ",\n") + "]\n",
    "indented objects": "\n".join(json.dumps(event, indent=2) for event in EVENTS),
    "Parquet": parquet(EVENTS),
    "gzipped Parquet": gzip.compress(parquet(EVENTS)),
}


@pytest.mark.parametrize("data", SAME.values(), ids=SAME)
def test_the_content_tells_the_format_whatever_the_name(tmp_path, any_blocks, data):
    assert read(tmp_path, data, "events.csv").rows == EVENTS


@pytest.mark.parametrize("broken", ['{"x": 1,', '{"x": "open', "12", '{"x": 1 "y": 2}', "// note"])
@pytest.mark.parametrize("position", [0, 1])
@pytest.mark.parametrize("array", [False, True])
def test_a_broken_record_harms_no_other(tmp_path, any_blocks, broken, position, array):
    lines = [json.dumps(event) for event in EVENTS * 2]
    lines.insert(position, broken)
    got = read(tmp_path, "[\n" + ",\n".join(lines) + "\n]" if array else "\n".join(lines))
    assert got.rows[:position] + got.rows[position + 1 :] == EVENTS * 2
    assert got.lines[position] == position + 1 + array


def test_an_array_that_is_cut_short_keeps_its_whole_events(tmp_path):
    assert read(tmp_path, json.dumps(EVENTS)[:-9]).rows == [EVENTS[0], 1]


def test_parquet_from_pandas(tmp_path):
    frame = pd.DataFrame({"x": [1.5, 2.5], "Label": pd.Categorical(["a", "b"])}, index=["p", "q"])
    assert read(tmp_path, frame.to_parquet()).rows == [{"x": 1.5, "label": "a"}, {"x": 2.5, "label": "b"}]


def test_any_bytes_are_read_or_refused(tmp_path):
    rng, outcomes = random.Random(0), set()
    sound = [LINES, json.dumps(EVENTS, indent=1), 'x;y;label\n1,5;"a\nb";c\n2;d;e\n', "1 1:2 3:4\n0 2:1e3\n"]
    for _ in range(400):
        data = bytearray(rng.choice(sound).encode())
        for _ in range(rng.randrange(1, 6)):
            at = rng.randrange(len(data) + 1)
            data[at : at + rng.randrange(3)] = rng.choices(b'\0\t\n\r ",:;[]{}#\\\xff1', k=rng.randrange(3))
        try:
            outcomes.add(bool(read(tmp_path, bytes(data)).problems))
        except UserError:
            outcomes.add("refused")
    assert outcomes == {True, False, "refused"}


def test_libsvm(tmp_path, any_blocks):
    got = read(
        tmp_path, "# made by hand\n+1 1:0.5 3:-2e3 \n\n-1 qid:7 10:1\t2:.25 # why\n 4:1\n0\n2 1:7\n3 1:8\n"
    )
    assert got.rows[:4] == [
        {"label": "+1", 1: 0.5, 3: -2000},
        {"label": "-1", 10: 1, 2: 0.25},
        {"label": None, 4: 1},
        {"label": "0"},
    ]
    assert got.lines == [2, 4, 5, 6, 7, 8]


def test_libsvm_lines_with_no_word_before_a_comment_are_not_rows(tmp_path, any_blocks):
    got = read(tmp_path, " \t\n1 1:1\n  # 0 2:2\n\n#\n0 2:2 #\n\x1a", format="libsvm")
    assert (got.rows, got.lines) == ([{"label": "1", 1: 1}, {"label": "0", 2: 2}], [2, 6])


@pytest.mark.parametrize("row", ["1 2", "1 a:1", "1 2:x", "1 2:", "1 2:1 2:3", "1 " + "9" * 30 + ":1"])
def test_a_bad_libsvm_row_is_rejected_alone(tmp_path, row):
    assert read(tmp_path, f"1 1:1\n{row}\n0 2:2\n").rows == [{"label": "1", 1: 1}, 2, {"label": "0", 2: 2}]


def test_libsvm_values_are_rounded_as_python_rounds_them(tmp_path):
    rng = random.Random(0)
    texts = [
        format(rng.gauss() * 10 ** rng.randint(-30, 30), rng.choice(["", ".3f", ".20e", ".9g"]))
        for _ in range(3000)
    ]
    rows = read(tmp_path, "".join(f"1 1:{text}\n" for text in texts)).rows
    assert [row[1] for row in rows] == list(map(float, texts))


HUGE = {
    "JSON Lines": (b'{"label":1}\n{"x":"', b'"}\n{"label":2}\n'),
    "array": (b'[{"label":1},{"x":"', b'"},{"label":2}]'),
    "CSV": (b"x,label\n1,1\n", b",a\n2,2\n"),
    "LIBSVM": (b"1 1:1\n1 1:", b"\n2 1:1\n"),
}


@pytest.mark.parametrize(("before", "after"), HUGE.values(), ids=HUGE)
def test_a_huge_row_is_rejected_in_bounded_memory(tmp_path, before, after):
    read(tmp_path, before + b"1" + after)
    data = gzip.compress(before) + gzip.compress(b"1" * MAX_BYTES) * 100 + gzip.compress(after)
    tracemalloc.start()
    try:
        first, huge, last = read(tmp_path, data).rows
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (int(first["label"]), int(last["label"])) == (1, 2)
    assert isinstance(huge, int) or len(huge["x"]) > MAX_BYTES
    assert peak < 70 * MAX_BYTES


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (gzip.compress(LINES.encode())[:-12], "cut short"),
        (parquet(EVENTS)[:-5], "not whole Parquet"),
        (b"\xd0\xcf\x11\xe0 a workbook", "save it as xlsx or CSV"),
        (stream.zstd.compress(LINES.encode())[:-5], "cut short"),
        (LINES.encode("utf-16")[:-1], "--encoding"),
        (b"1 |f 9:0.5\n", "Vowpal"),
        (bytes(range(128, 256)), "not UTF-8"),
    ],
    ids=range(7),
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(tmp_path, data, cause):
    with pytest.raises(UserError, match=cause):
        read(tmp_path, data)


@pytest.mark.parametrize("data", ["", "\n \n", "[]", "x,label\n"])
def test_a_file_with_no_rows(tmp_path, data):
    assert read(tmp_path, data).rows == []


@pytest.mark.parametrize("data", [LINES.encode(), parquet(EVENTS), b"x,label\n1,a\n2,b\n"], ids=range(3))
def test_a_pipe_can_be_read_twice(data):
    reading, writing = os.pipe()
    os.write(writing, data)
    os.close(writing)
    with EventFile(Path(f"/dev/fd/{reading}"), FileSettings(), EventSettings(), reread=True) as file:
        assert [sum(chunk.rows.size for chunk in file.chunks()) for _ in range(2)] == [2, 2]
        assert file.progress() == 1
    os.close(reading)


def test_lines_are_handed_on_while_the_pipe_is_still_open():
    reading, writing = os.pipe()
    os.write(writing, b'{"x":1}\n{"x"')
    with EventFile(Path(f"/dev/fd/{reading}"), FileSettings(), EventSettings()) as file:
        chunks = file.chunks()
        assert next(chunks).rows.values.tolist() == [b'{"x":1}']
        os.write(writing, b":2}\n")
        assert next(chunks).rows.values.tolist() == [b'{"x":2}']
        assert file.progress() is None
    os.close(reading)
    os.close(writing)


@pytest.mark.parametrize("piece", [1, 7, 1000])
def test_json_lines_may_spread_a_record_and_a_broken_one_swallows_nothing(piece):
    data = b'{"a":1}\n{\n  "a": [\n    {"b": 2}\n  ]\n}\n{"a":\n{"a":4} \n{"a":5,\n\n"b":6}\noops\n{"a":7,\n'
    chunks = list(read_json_lines(data[at : at + piece] for at in range(0, len(data), piece)))
    values = [b"".join(value.split()) for chunk in chunks for value in chunk.rows.values.tolist()]
    wanted = [b'{"a":1}', b'{"a":[{"b":2}]}', b'{"a":', b'{"a":4}', b'{"a":5,"b":6}', b"oops", b'{"a":7,']
    assert values == wanted
    assert [line for chunk in chunks for line in chunk.lines] == [1, 2, 7, 8, 9, 12, 13]

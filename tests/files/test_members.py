import gzip
import io
import os
import random
import tarfile
import zipfile
from pathlib import Path

import pytest

from stream_perc.decode.settings import EventSettings
from stream_perc.errors import UserError
from stream_perc.files import archives
from stream_perc.files.event_file import EventFile
from stream_perc.files.settings import FileSettings
from tests.files.reading import read, read_path
from tests.files.writing import container, folder, tarred, workbook, zipped

A, B, C = "x,label\n1,a\n", "Label;X\nb;2\n", "x,label\n3,c\n"
ROWS = [{"x": "1", "label": "a"}, {"x": "2", "label": "b"}, {"x": "3", "label": "c"}]
WHOLE = "x,label\n1,a\n2,b\n3,c\n"
SAME = {
    "with a README": {"README.txt": "a, b", "LICENSE": "c", "d/t.csv": WHOLE, "__MACOSX/d/._t.csv": b"\0\5"},
    "named like a licence": {"license-plates.csv": WHOLE, "LICENSE-MIT": "c"},
    "with no suffix": {"readme.md": "# a", "table": WHOLE, ".DS_Store": b"\0\1"},
    "numbered": {"./p10.csv": C, "./p2.csv.gz": gzip.compress(B.encode()), "./p1.csv": A},
    "Spark": {
        "_SUCCESS": "",
        ".part-00000.crc": b"crc\0",
        "_temporary/0/part-00009": C,
        "part-00000": "",
        "part-00001": A,
        "part-00002": "x,label\n",
        "part-00003": B,
        "part-00004": C,
    },
    "bzip2 inside": {"t.zip": zipped({"t.csv": WHOLE}, zipfile.ZIP_BZIP2)},
    "nested": {"1.zip": zipped({"t.csv": A}), "2.tgz": tarred({"t1.csv": B, "t2.csv": C})},
}


@pytest.fixture(params=["zip", "tar", "tar.gz", "folder"])
def packed(request, tmp_path):
    def pack(entries):
        if request.param == "folder":
            return folder(tmp_path / "all", entries)
        data = zipped(entries) if request.param == "zip" else tarred(entries, request.param[4:])
        return folder(tmp_path, {"all": data}) / "all"

    return pack


@pytest.mark.parametrize("entries", SAME.values(), ids=SAME)
def test_parts_are_one_stream_in_the_order_of_their_names(packed, any_blocks, entries):
    got = read_path(packed(entries))
    assert (got.rows, got.file.warnings) == (ROWS, [])


def test_what_is_left_out_or_joined_on_a_guess_is_named(packed):
    got = read_path(packed({"train.csv": C, "test.csv": A, "iris.names": "x", "dataset-metadata.json": "{}"}))
    left_out, joined = got.file.warnings
    assert got.rows == ROWS[::2]
    assert "dataset-metadata.json, iris.names" in left_out
    assert "one stream: test.csv, train.csv" in joined


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"a.csv": A, "b.csv": "y,label\n1,a\n"}, "b.csv: .*a.csv: it lacks x and adds y; .*--member"),
        ({"p1.csv": A, "p2.csv": "x,y\n1,2\n"}, "p2.csv: .* it lacks label"),
        ({"t.csv": A, "t.jsonl": '{"x":1}\n'}, "it is jsonl, but .*t.csv is csv"),
        ({"README": "a", "_SUCCESS": ""}, "no data, only README, _SUCCESS"),
        ({"_delta_log/0.json": "{}", "part-0.csv": A}, "Delta"),
        ({"p1.csv": A, "p2.csv.gz": gzip.compress(A.encode())[:-3]}, "^[^:]*p2.csv.gz: the file is damaged"),
    ],
    ids=range(6),
)
def test_what_is_ambiguous_is_refused_with_the_cause(packed, entries, cause):
    with pytest.raises(UserError, match=cause):
        read_path(packed(entries))


def test_member_chooses_at_any_depth(packed):
    path = packed({"train/a.csv": A, "test/a.csv": C, "more.zip": zipped({"b.txt": B.lower()}), "_c": C})
    for patterns, rows in {("train",): [0], ("*.txt", "test/a.csv"): [1, 2], ("_c",): [2]}.items():
        assert read_path(path, member=patterns).rows == [ROWS[i] for i in rows]
    with pytest.raises(UserError, match=r"matches none of: .*train/a.csv"):
        read_path(path, member=("absent",))


def test_columns_in_folder_names_get_a_warning(packed):
    (warning,) = read_path(packed({"day=1/part-0": A, "day=2/part-0": C})).file.warnings
    assert "values of day in the folder names" in warning


def test_a_column_that_comes_later_is_read_with_a_warning(tmp_path):
    got = read(tmp_path, zipped({"p1.csv": A, "p2.csv": "y,x,label\n5,2,b\n"}))
    assert got.rows[1] == {"y": "5", "x": "2", "label": "b"}
    assert got.file.warnings[0].endswith("it adds y.")


def test_a_later_part_keeps_the_label_column_and_the_decimal_mark(tmp_path):
    data = zipped({"1.csv": "x;y\n1,5;a\n", "2.csv": "y;x\nb;1.234\n"})
    got = read(tmp_path, data, events=EventSettings(label="2"))
    assert (got.rows, got.file.events.label) == ([{"x": "1.5", "y": "a"}, {"x": "1234", "y": "b"}], "y")


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_an_archive_in_a_pipe_can_be_read_twice(pack):
    reading, writing = os.pipe()
    os.write(writing, pack({"1.csv": A, "2.csv": B}))
    os.close(writing)
    with EventFile(Path(f"/dev/fd/{reading}"), FileSettings(), EventSettings(), reread=True) as file:
        assert [[chunk.place(0)["row"] for chunk in file.chunks()] for _ in range(2)] == [[1, 2], [1, 2]]
        assert file.progress() == 1
    os.close(reading)


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_nothing_is_written_under_a_members_name(tmp_path, pack, monkeypatch):
    monkeypatch.chdir(folder(tmp_path / "in", {"events": ""}))
    assert read(tmp_path / "in", pack({"../1.csv": A, f"{tmp_path}/2.csv": C})).rows == ROWS[::2]
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["events", "in"]


def test_a_link_in_a_tar_is_not_followed(tmp_path):
    file, link = io.BytesIO(), tarfile.TarInfo("t.csv")
    link.type, link.linkname = tarfile.SYMTYPE, str(folder(tmp_path, {"real.csv": A}) / "real.csv")
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.addfile(link)
    with pytest.raises(UserError, match="is a link"):
        read(tmp_path, file.getvalue())


def test_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "FREE_BYTES", 1 << 20)
    monkeypatch.setattr(archives, "MAX_ENTRIES", 20)
    deep, long = A, A + "1,a\n" * (1 << 20)
    for _ in range(archives.MAX_LAYERS + 1):
        deep = zipped({"in.zip": deep})
    many = {f"{i}.csv": A for i in range(21)}
    for data, cause in [
        (deep, "layers deep"),
        (zipped({"t.csv": long}), "times its size"),
        (tarred({"t.csv": long}), "times its size"),
        (zipped({"t.csv.gz": gzip.compress(long.encode())}), "times its size"),
        (zipped(many), "20 entries"),
        (tarred(many), "20 entries"),
    ]:
        with pytest.raises(UserError, match=cause):
            read(tmp_path, data)


def test_a_tar_that_is_cut_between_members_is_refused(tmp_path):
    with pytest.raises(UserError, match="cut short"):
        read(tmp_path, tarred({"1.csv": A, "2.csv": C}, "")[:1024])


def test_damage_is_read_or_refused(tmp_path):
    rng, refused = random.Random(0), 0
    parts, records = {"1.csv": A, "2.csv": B}, [{"x": 1.5, "label": "a"}] * 5
    sound = [zipped(parts), zipped(parts, zipfile.ZIP_LZMA), tarred(parts, "")[:3072], tarred(parts)]
    sound += [container({"x": "double", "label": "string"}, records, codec=c) for c in ("null", "snappy")]
    sound += [workbook({"t": [["x", "label"], [1, "a"]]})]
    for data in map(bytearray, sound * 60):
        for _ in range(rng.randrange(1, 4)):
            data[rng.randrange(len(data))] = rng.randrange(256)
        try:
            read(tmp_path, bytes(data))
        except UserError:
            refused += 1
    assert 100 < refused < 420

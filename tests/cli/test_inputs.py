"""Archives, workbooks, folders and several files, through each command that reads them."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stream_perc.cli import feed
from stream_perc.files import stream
from tests.files.writing import container, folder, tarred, workbook, zipped


def table(events, names=("x", "y", "label")):
    rows = [names, *([event[name] for name in names] for event in events)]
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


@pytest.fixture
def inputs(events):
    """The same events, as each list of arguments."""
    whole, rows = table(events), [list(event.values()) for event in events]
    parts = {"part-10.csv": table(events[90:], ("label", "y", "x")), "part-9.csv": table(events[:90])}
    header = "@relation r\n@attribute x real\n@attribute y real\n@attribute label {down,up}\n@data\n"
    files = {
        "t.csv": whole,
        "t.csv.zst": stream.zstd.compress(whole.encode()),
        "t.zip": zipped(parts | {"README": "a, b"}),
        "t.tar.gz": tarred(parts),
        "t.xlsx": workbook({"t": [["x", "y", "label"], *rows]}),
        "t.avro": container({"x": "double", "y": "double", "label": "string"}, events, codec="deflate"),
        "dense.arff": header + whole.partition("\n")[2],
        "sparse.arff": header + "".join(f"{{0 {x}, 1 {y}{', 2 up' * (c == 'up')}}}\n" for x, y, c in rows),
    }
    folder(Path(), files | {"last.jsonl": "\n".join(map(json.dumps, events[200:]))})
    folder(Path("parts"), parts | {"_SUCCESS": ""})
    pq.write_table(pa.Table.from_pylist(events[90:200]), "middle.parquet")
    return [*([name] for name in files), ["parts"], ["parts/part-9.csv", "middle.parquet", "last.jsonl"]]


def test_learn_gives_the_same_model_and_ids(learn, inputs):
    def outcome(files):
        report = learn(*files, "--json", "--passes", 2, "--predictions", "out").json
        return report["fingerprint"], report["warnings"], Path("out").read_text()

    first, *others = map(outcome, inputs)
    assert others == [first] * len(others)


def test_feed_sends_the_same_events(cli, inputs, events, monkeypatch):
    sent = []

    def send(kafka, topic, batches, *_, **__):
        sent[:] = [json.loads(value) for values, _ in batches for value in values.tolist()]
        return len(sent)

    monkeypatch.setattr(feed, "send", send)
    for files in inputs:
        assert (cli("feed", *files, "--topic", "t").status, sent) == (0, events)


def test_explain_gives_the_same_numbers(cli, inputs):
    plain, parts = (
        cli("explain", *files, "--json", "--learner", "perceptron").json for files in (inputs[0], inputs[-1])
    )
    assert plain | {"title": None} == parts | {"title": None}


def test_a_rejection_names_its_file_and_line(learn, events):
    Path("t.zip").write_bytes(zipped({"1.csv": table(events), "2.csv": table(events[:3]) + "1,2\n"}))
    (one,) = learn("t.zip", "--json").json["rejections"]
    assert (one["file"], one["line"], one["row"]) == ("t.zip/2.csv", 5, len(events) + 4)
    assert "t.zip/2.csv, line 5: expected 3 cells" in learn("t.zip").out


def test_refusals(learn, events):
    folder(Path("d"), {"test.csv": table(events, ("x", "y")), "train.csv": table(events)})
    assert "d/test.csv: no column is named 'label'" in learn("d").refusal
    assert learn("d", "--member", "train.csv").status == 0
    assert "would overwrite the input d/train.csv" in learn("d", "--save", "d/train.csv").refusal
    assert "absent.csv: No such file" in learn("d/train.csv", "absent.csv").refusal

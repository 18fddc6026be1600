import csv
import json
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stream_perc.files import stream


def write_lines(name, events):
    Path(name).write_text("".join(json.dumps(event) + "\n" for event in events))


def read_lines(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def write_table(name, events, rng, broken=(), **dialect):
    names = list(events[0])
    rng.shuffle(names)
    rows = [[event[name] for name in names] for event in events]
    for row in broken:
        rows.insert(rng.randrange(len(rows)), row)
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows([names, *rows])


@pytest.mark.parametrize("seed", range(3))
def test_every_format_gives_the_same_model(learn, monkeypatch, seed):
    rng = random.Random(seed)
    words = ["paid", "twice,", '"by"', "card", "café", "a\nb"]
    events = [
        {
            "id": f"e{i}",
            "amount": rng.choice([None, rng.gauss(0, 1e3), round(rng.random(), 2)]),
            "count": rng.randrange(5),
            "flag": rng.random() < 0.5,
            "country": rng.choice(["DE", "FR", "?", None]),
            "note": " ".join(rng.choices(words, k=rng.randrange(1, 6))),
            "label": rng.choice(["a", "b", "c", None]),
        }
        for i in range(300)
    ]
    lines = [json.dumps(dict(rng.sample(list(event.items()), len(event)))) for event in events]
    lines.insert(rng.randrange(300), '{"amount": 1,')
    Path("lines").write_text("\n".join(lines))
    Path("array").write_text(json.dumps(events, indent=1))
    write_table("csv", events, rng, broken=[["too", "few"]])
    write_table("tsv", events, rng, delimiter="\t", quoting=csv.QUOTE_ALL)
    pq.write_table(pa.Table.from_pylist(events), "parquet")
    reports = {}
    for name in ("lines", "array", "csv", "tsv", "parquet"):
        monkeypatch.setattr(stream, "BLOCK", rng.choice([3000, 10_000, 1 << 20]))
        reports[name] = learn(name, "--json", "--predictions", f"{name}.out").json
    assert [report["rejected"] for report in reports.values()] == [1, 0, 1, 0, 0]
    assert len({report["fingerprint"] for report in reports.values()}) == 1
    assert all(read_lines(f"{name}.out") == read_lines("lines.out") for name in reports)


def test_libsvm_gives_the_same_model_as_its_json(learn):
    rng = random.Random(0)
    rows = [(rng.choice([-1, 1]), {j: rng.gauss() for j in rng.sample(range(30), 5)}) for _ in range(300)]
    Path("svm").write_text("".join(f"{y:+} {' '.join(f'{j}:{v}' for j, v in x.items())}\n" for y, x in rows))
    write_lines("lines", [{"label": y} | x for y, x in rows])
    assert learn("svm", "--json").json["fingerprint"] == learn("lines", "--json").json["fingerprint"]


def test_predictions_are_one_a_row_and_agree_with_the_report(learn, events):
    report = learn("events.jsonl", "--json", "--predictions", "out").json
    predictions = read_lines("out")
    assert [one["id"] for one in predictions] == list(range(1, len(events) + 1))
    wrong = [one["prediction"] != event["label"] for one, event in zip(predictions, events, strict=True)]
    assert report["mistakes"] == sum(wrong[1:]) > 0


def test_predictions_on_standard_output_push_the_report_aside(learn, events):
    result = learn("events.jsonl", "--predictions", "-")
    assert len([json.loads(line) for line in result.out.splitlines()]) == len(events)
    assert "Certificate" in result.err


def test_passes_end_at_the_first_without_an_update(learn):
    points = [(0.3, 0.3), (0.4, 0.2), (0.2, 0.4), (0.8, 0.8), (0.9, 0.7), (0.7, 0.9)]
    Path("six.csv").write_text("".join(f"{x},{y},{int(x > 0.5)}\n" for x, y in points))
    report = learn("six.csv", "--no-header", "--label", 3, "--scale", "none", "--passes", 100, "--json").json
    assert (report["certificate"]["updates"], report["certificate"]["verdict"]) == (5, "converged")
    assert report["events"] == 6 * report["passes"] < 60


def test_a_saved_model_goes_on_as_the_original_does(learn, cli, events):
    write_lines("first", events[:200])
    write_lines("second", events[200:])
    assert learn("first", "--scale", "unit", "--save", "model").status == 0
    resumed = cli(
        "learn", "second", "--model", "model", "--save", "model", "--baselines", "none", "--json"
    ).json
    assert resumed["fingerprint"] == learn("events.jsonl", "--scale", "unit", "--json").json["fingerprint"]
    assert resumed["events"] == len(events) - 200
    assert set(*cli("export", "model").json["weights"].values()) == {"x", "y"}
    assert "scale" in learn("second", "--model", "model", "--scale", "none").refusal


def test_a_frozen_model_scores_a_file_with_no_labels(learn, events):
    assert learn("events.jsonl", "--save", "model").status == 0
    Path("new.csv").write_text("x,y\n-1.5,2\n2.5,-1\n")
    assert learn("new.csv", "--model", "model", "--freeze", "--predictions", "out").status == 0
    assert [one["prediction"] for one in read_lines("out")] == ["up", "down"]


def test_an_exported_model_serves_as_the_reference(learn, cli, events):
    assert learn("events.jsonl", "--passes", 100, "--save", "model").status == 0
    Path("reference").write_text(cli("export", "model").out)
    assert (
        0
        < learn("events.jsonl", "--reference", "reference", "--json").json["certificate"]["expected_ratio"]
        <= 1
    )


@pytest.mark.parametrize("option", ["--save", "--predictions"])
def test_the_input_is_never_overwritten(learn, events, option):
    Path("link").symlink_to("events.jsonl")
    assert "would overwrite the input" in learn("events.jsonl", option, "link").refusal
    assert read_lines("events.jsonl") == events


def test_a_run_that_fails_leaves_its_outputs_as_they_were(learn, events):
    Path("model").write_text("precious")
    assert (
        "'x', 'y'"
        in learn("events.jsonl", "--label", "target", "--save", "model", "--predictions", "out").refusal
    )
    assert sorted(path.name for path in Path().iterdir()) == ["events.jsonl", "model"]
    assert Path("model").read_text() == "precious"


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("", [], "no events"),
        ("x,target\n1,a\n", [], "--label one of: x, target"),
        ("x,label\n1,a\n", ["--id", "key"], "--id one of"),
        ('{"x": 1,}\n{"x": 2,}\n', [], "every row was rejected; the first, at line 1"),
        ("x,label\n1,a\n", ["--model", "file"], "file: "),
        ("t,label\n1,a\n", ["--time", "t", "--label-wait", "1s", "--passes", "2"], "turn time back"),
        ("x,label\n1,a\n", ["--reference", "file"], "not JSON"),
        ("x,label\n1,a\n", ["--save", "absent/model"], "cannot write"),
    ],
)
def test_a_file_that_will_not_do(learn, text, options, cause):
    Path("file").write_text(text)
    assert cause in learn("file", *options).refusal


def test_rejections_are_shown_by_line(learn):
    Path("file").write_text("Title\n\nx,label\n1,a\n\n2\n3,b\n4,c\n")
    report = learn("file", "--classes", "a,b", "--json").json
    assert [(one["row"], one["line"]) for one in report["rejections"]] == [(2, 6), (4, 8)]
    assert "line 6: expected 2 cells, but found 1" in learn("file").out


def test_a_label_that_only_one_row_has_is_pointed_out(learn, events):
    assert learn("events.jsonl", "--json").json["warnings"] == []
    write_lines("file", [*events, {"x": 1, "label": "up."}, {"x": 1, "label": "ＵＰ"}])
    (warning,) = learn("file", "--json").json["warnings"]
    assert "The label 'up.' has come too seldom" in warning


def test_the_report_keeps_hostile_text_as_text(learn):
    hostile = "[bold red]\x1b[2J:smile:\n[/x]"
    write_lines("file", [{"id": hostile, hostile: i % 3, "label": [hostile, "b"][i % 2]} for i in range(300)])
    result = learn("file")
    assert "[bold red]\\x1b[2J:smile:\\n[/x]" in result.out
    assert "\x1b" not in result.out + result.err


def test_advice_under_a_saved_model_can_be_followed(learn, events):
    assert learn("events.jsonl", "--save", "model").status == 0
    write_lines("bare", [{"x": 1}])
    Path("bare.csv").write_text("x,y\n1,2\n")
    for name in ("bare", "bare.csv"):
        assert "give --freeze" in learn(name, "--model", "model").refusal
        assert learn(name, "--model", "model", "--freeze").status == 0
    write_lines("numbered", [event | {"row": i} for i, event in enumerate(events)])
    (warning,) = learn("numbered", "--model", "model", "--json").json["warnings"]
    assert warning.endswith("use --ignore row.")
    assert learn("numbered", "--model", "model", "--ignore", "row", "--json").json["warnings"] == []


def test_a_saved_model_gains_and_loses_an_ignored_field(learn, events):
    write_lines("file", [event | {"leak": event["label"]} for event in events])
    assert learn("file", "--save", "model").status == 0
    report = learn("file", "--model", "model", "--ignore", "leak", "--save", "mended", "--json").json
    assert report["fields"]["leak"] == "left out: --ignore" and "leak" not in str(report["top_features"])
    assert learn("file", "--model", "mended", "--json").json["fields"]["leak"] == "left out: --ignore"
    report = learn("file", "--model", "mended", "--ignore", "", "--json").json
    assert report["fields"]["leak"] == "level" and "'leak' is no longer left out" in str(report["warnings"])


def test_a_class_of_one_row_is_no_slip_if_it_is_named_and_is_not_held_against_a_later_file(learn, events):
    write_lines("file", [*events, {"x": 1, "label": "level"}])
    assert learn("file", "--classes", "up,down,level", "--json").json["warnings"] == []
    assert learn("file", "--save", "model", "--json").json["warnings"]
    assert learn("events.jsonl", "--model", "model", "--json").json["warnings"] == []


def test_a_file_in_which_every_event_gets_the_default_label_is_learned(learn):
    write_lines("file", [{"x": i % 3, "t": 1_800_000_000 + i} for i in range(20)])
    report = learn("file", "--time", "t", "--label-wait", "5s", "--default-label", "no", "--json").json
    assert report["labelled"] == 15
    assert "each event is labelled 'no'" in report["warnings"][0]

"""Saved models."""

import gzip
import json
import lzma
from dataclasses import replace
from pathlib import Path

import pytest

from stream_perc.decode.settings import EventSettings
from stream_perc.errors import UserError
from stream_perc.persistence import snapshot
from stream_perc.pipeline import Pipeline
from stream_perc.settings import LEARNERS
from tests.streams import as_records, messy, pipeline_for, predictions

STORED = Path(__file__).parent / "stored"


@pytest.fixture(scope="module")
def saved():
    pipeline = pipeline_for(learner="perceptron")
    predictions(pipeline, messy(0, 300))
    return pipeline.snapshot()


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_model_of_format_1_opens_whole_and_learns_on(learner):
    """These files are never made again: each later release must open them."""
    expected = json.loads((STORED / "format-1.json").read_text())
    pipeline = Pipeline(snapshot.load(gzip.decompress((STORED / f"format-1-{learner}.gz").read_bytes())))
    report, wanted = pipeline.report(), expected["models"][learner]
    report["mistakes"] += report["unscored"]  # as format 1 counted them
    assert {key: report[key] for key in wanted["report"]} == wanted["report"]
    answers = [json.loads(answer) for answer in pipeline.predict(expected["questions"])]
    assert [answer["score"] for answer in answers] == pytest.approx(wanted["scores"])
    predictions(pipeline, messy(1, 300))
    assert pipeline.version > wanted["report"]["version"]


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_model_of_format_1_goes_on_as_it_did(learner):
    """The predictions are those that release 0.2.0 made from each file. The records' bytes are as Latin-1."""
    expected = json.loads(lzma.decompress((STORED / "format-1-continued.json.xz").read_bytes()))
    model = snapshot.load(gzip.decompress((STORED / f"format-1-{learner}.gz").read_bytes()))
    pipeline = Pipeline(snapshot.load(snapshot.dump(model)), baselines="none")
    records = as_records([None if text is None else text.encode("latin-1") for text in expected["records"]])
    published = pipeline.step(pipeline.decode(records)).predictions.tolist()
    if learner not in ("auto", "arow", "logistic"):
        assert [text.decode() for text in published] == expected["predictions"][learner]
        return
    # These now learn otherwise. With under 1% of the answers changed, the error is within a point.
    pairs = zip(published, expected["predictions"][learner], strict=True)
    changed = [json.loads(ours)["prediction"] != json.loads(theirs)["prediction"] for ours, theirs in pairs]
    assert sum(changed) <= 0.01 * len(changed)


def test_saving_changes_nothing(saved):
    assert snapshot.dump(snapshot.load(saved)) == saved


@pytest.mark.parametrize("damage", [lambda d: d[:-1], lambda d: d[:9], lambda d: b"", lambda d: b"{}" * 99])
def test_a_file_that_is_cut_short_or_no_model_is_refused(saved, damage):
    with pytest.raises(snapshot.DamagedSnapshot):
        snapshot.load(damage(saved))


def test_a_flipped_bit_anywhere_is_noticed(saved):
    for at in [*range(40), *range(40, len(saved), 997)]:
        with pytest.raises(snapshot.DamagedSnapshot):
            snapshot.load(saved[:at] + bytes([saved[at] ^ 2]) + saved[at + 1 :])


def test_a_newer_format_is_refused_with_the_way_out(saved, monkeypatch):
    model = snapshot.load(saved)
    with monkeypatch.context() as later:
        later.setattr(snapshot, "FORMAT", snapshot.FORMAT + 1)
        data = snapshot.dump(model)
    with pytest.raises(UserError, match="upgrade"):
        snapshot.load(data)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"scale": "none"}, "--scale standard, not --scale none"),
        ({"events": EventSettings(label="class")}, "--label label, not --label class"),
        ({"bias": False}, "made without --no-bias, but --no-bias is now given$"),
        ({"positive": "c1"}, "made without --positive, but --positive c1 is now given$"),
    ],
)
def test_settings_that_would_change_its_meaning_are_named(saved, change, named):
    with pytest.raises(snapshot.SettingsDiffer, match=named):
        snapshot.load(saved, replace(snapshot.stored_settings(saved), **change))


def test_a_frozen_model_is_scored_and_learns_nothing(saved):
    model = snapshot.load(saved, replace(snapshot.stored_settings(saved), freeze=True))
    model.reset_metrics()
    pipeline, before = Pipeline(model, baselines="none"), model.fingerprint()
    events = [
        {"x00": i - 5, "new": f"level {i}", "label": ["c0", "c1", "stranger"][i % 3]} for i in range(12)
    ]
    published, report = predictions(pipeline, events), pipeline.report()
    wrong = sum(p["prediction"] != event["label"] for p, event in zip(published, events, strict=True))
    assert (report["labelled"], report["mistakes"], report["fingerprint"]) == (12, wrong, before)

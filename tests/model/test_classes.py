"""Labels that are held back, and classes that are retired, renamed or merged."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from stream_perc import Classifier
from stream_perc.cli.settings import model_settings
from stream_perc.cli.values import renaming
from stream_perc.errors import UserError
from stream_perc.model.model import Model
from stream_perc.persistence import snapshot
from stream_perc.pipeline import Pipeline
from stream_perc.settings import LEARNERS, ModelSettings
from tests.evaluation.streams import with_late_labels
from tests.streams import predictions

CENTRES = {"a": (-2, 0), "b": (2, 0), "c": (0, 4), "d": (0, -4)}


def blobs(seed, count, names="ab", first=0):
    rng = np.random.default_rng(seed)
    labels = rng.choice(list(names), count).tolist()
    points = (np.array([CENTRES[label] for label in labels]) + 0.7 * rng.normal(size=(count, 2))).tolist()
    rows = enumerate(zip(points, labels, strict=True), first)
    return [{"id": i, "x": x, "y": y, "label": label} for i, ((x, y), label) in rows]


def with_junk(events, start, count):
    return [e | {"label": i + 0.5} if start <= i < start + count else e for i, e in enumerate(events)]


def pipeline_for(**options):
    return Pipeline(Model(ModelSettings(**options)), baselines="none")


def run(pipeline, events):
    return predictions(pipeline, events, [slice(0, None)])


def restarted(pipeline, **changes):
    return Pipeline(
        snapshot.load(pipeline.snapshot(), replace(pipeline.settings, **changes)), baselines="none"
    )


def error(published, events):
    return np.mean(
        [one["prediction"] != event["label"] for one, event in zip(published, events, strict=True)]
    )


@pytest.mark.parametrize("count", [1, 1100])
@pytest.mark.parametrize("learner", ["auto", "perceptron"])
def test_labels_that_come_once_change_no_later_prediction_and_are_named(learner, count):
    events, marked, clean = blobs(0, 3000), pipeline_for(learner=learner), pipeline_for(learner=learner)
    published = run(marked, with_junk(events, 600, count))[600 + count :]
    assert published == run(clean, events[:600] + events[600 + count :])[600:]
    report = marked.report()
    assert (report["classes"], report["rejected"]) == (clean.report()["classes"], 0)
    assert report["auc"] > 0.99 and report["mistakes"] == clean.report()["mistakes"] + count
    (warning,) = report["warnings"]
    assert f"'{600 + count - 0.5}'" in warning and "too seldom" in warning


@pytest.mark.parametrize("start", [0, 600])
def test_junk_labels_leave_the_features_their_room(start):
    model = Model(ModelSettings(learner="perceptron"))
    room = model.features.vocabulary.cap
    run(Pipeline(model, baselines="none"), with_junk(blobs(0, 3000), start, 1100))
    assert model.features.vocabulary.cap == room


def test_a_stream_forgets_that_warning_and_a_file_does_not():
    pipeline = pipeline_for(learner="logistic")
    run(pipeline, with_junk(blobs(0, 12_000), 500, 1))
    assert not pipeline.report()["warnings"] and "'500.5'" in pipeline.report(ended=True)["warnings"][0]


@pytest.mark.parametrize("start", [0, 40])
@pytest.mark.parametrize("learner", LEARNERS)
def test_junk_that_comes_first_is_retired(learner, start):
    events, marked, clean = blobs(1, 4000), pipeline_for(learner=learner), pipeline_for(learner=learner)
    published, usual = run(marked, with_junk(events, start, 1100)), run(clean, events)
    report = marked.report()
    assert (sorted(report["classes"]), report["rejected"]) == (["a", "b"], 0)
    assert error(published[-1500:], events[-1500:]) < error(usual[-1500:], events[-1500:]) + 0.01
    assert report["recent_auc"] > 0.99 and report["certificate"]["ratio"] <= 1
    assert len(marked.snapshot()) < 1.3 * len(clean.snapshot()) + 50_000


@pytest.mark.parametrize("seed", range(3))
def test_after_junk_a_real_new_class_is_predicted_within_ten_of_its_labels(seed):
    pipeline, later = pipeline_for(), blobs(seed, 600, "aaaaabbbbbc")
    run(pipeline, with_junk(blobs(seed, 8000), 3000, 1100))
    said = [
        one["prediction"] for one, e in zip(run(pipeline, later), later, strict=True) if e["label"] == "c"
    ]
    assert "c" in said[:10] and said[-20:].count("c") >= 18


def test_a_class_is_learned_from_its_first_label_early_and_where_classes_keep_coming():
    def versions(labels):
        pipeline = pipeline_for(learner="perceptron")
        run(pipeline, [{"x": label % 7, "label": label} for label in labels])
        return pipeline.version

    rng = np.random.default_rng(0)
    for classes in 5, 77, 1000:
        assert versions(rng.integers(classes, size=3000).tolist()) == 3000
    # The third class comes to a settled stream, and shows that more may.
    assert versions([max(i // 500 + 1 - i % 2, 0) for i in range(10_000)]) == 10_000 - 2


def test_classes_that_come_and_go_never_fill_the_model():
    pipeline = pipeline_for(learner="logistic")
    events = [{"x": i % 2, "label": i // 25 + i % 2} for i in range(27_000)]
    run(pipeline, events)
    report = pipeline.report()
    assert (
        report["rejected"] == 0 and len(report["classes"]) < 1000 < events[-1]["label"] in report["classes"]
    )


def test_a_rare_second_class_and_a_default_label_are_never_retired():
    rare = pipeline_for(learner="logistic")
    run(rare, [{"x": i % 5, "label": "b" if i == 3 else "z" if i == 1 else "a"} for i in range(3000)])
    assert rare.report()["classes"] == ["a", "b"]
    events = blobs(0, 3000, "bc")
    events[:5] = [{"id": f"none{i}", "x": 0} for i in range(5)]
    waiting = Model(ModelSettings(learner="logistic", label_wait=1, default_label="a"))
    run(Pipeline(waiting, baselines="none"), events)
    assert waiting.classes.knows("a")


@pytest.mark.parametrize("delay", [0, 300])
@pytest.mark.parametrize("seed", range(3))
def test_neither_batches_nor_restarts_matter(seed, delay):
    rng = np.random.default_rng(seed)
    events = with_junk(with_junk(blobs(seed, 1500) + blobs(seed, 2500, "abc", 1500), 20, 90), 900, 50)
    for i in rng.integers(4000, size=40).tolist():
        events[i]["label"] = f"slip {i % 17}"
    records, whole, cut = with_late_labels(events, delay), pipeline_for(), pipeline_for()
    expected, published = run(whole, records), []
    for part in np.split(
        np.arange(len(records)), np.sort(rng.choice(len(records) - 1, 25, replace=False) + 1)
    ):
        published += predictions(cut, records, [slice(int(part[0]), int(part[-1]) + 1)])
        cut = restarted(cut)
    assert published == expected and cut.fingerprint() == whole.fingerprint()
    assert not any(isinstance(name, float) for name in whole.report()["classes"])
    assert cut.report()["per_class"] == whole.report()["per_class"]


def test_the_python_api_makes_the_same_model():
    events, classifier = with_junk(blobs(2, 2500, "abc"), 10, 3), Classifier("perceptron")
    pipeline = pipeline_for(learner="perceptron")
    events = [{key: value for key, value in event.items() if key != "id"} for event in events]
    published = run(pipeline, events)
    for event, one in zip(events, published, strict=True):
        x = {key: event[key] for key in "xy"}
        assert classifier.predict_one(x) == one["prediction"]
        classifier.learn_one(x, event["label"])
    assert len(classifier.report()["classes"]) == 3
    assert classifier.report()["fingerprint"] == pipeline.fingerprint()
    batched, frame = Classifier("perceptron"), pd.DataFrame(events)
    frame["label"] = frame["label"].astype(str)
    for start in range(0, len(frame), 100):
        batched.learn_many(frame[["x", "y"]][start : start + 100], frame["label"][start : start + 100])
    assert batched.report()["fingerprint"] == pipeline.fingerprint()


def test_a_group_lets_a_stray_class_go_and_keeps_one_that_a_peer_uses():
    members = [pipeline_for(learner="logistic") for _ in range(2)]
    for turn in range(8):
        first = blobs(turn, 500)
        run(members[0], with_junk(first, 9, 1) if turn == 0 else first)
        run(members[1], blobs(100 + turn, 500, "abc"))
        updates = [member.model_update() for member in members]
        for k, member in enumerate(members):
            member.average({1 - k: updates[1 - k]})
        assert turn or 9.5 in members[1].report()["classes"]
    assert [sorted(member.report()["classes"]) for member in members] == [["a", "b", "c"]] * 2


@pytest.mark.parametrize("learner", LEARNERS)
def test_classes_retires_one_from_a_stored_model_and_keeps_the_rest(learner):
    pipeline, later = pipeline_for(learner=learner), blobs(4, 300, "abc", 5000)
    run(pipeline, blobs(3, 1500, "abc"))
    frozen = restarted(pipeline, classes=("a", "c"), freeze=True)
    published = run(frozen, [{key: e[key] for key in "xy"} for e in later])
    assert {name for one in published for name in (one["prediction"], *one["probabilities"])} == {"a", "c"}
    kept = [k for k, event in enumerate(later) if event["label"] != "b"]
    assert error([published[k] for k in kept], [later[k] for k in kept]) < 0.06
    assert sorted(frozen.export()["classes"]) == ["a", "c"]
    learning = restarted(pipeline, classes=("a", "c"))
    assert len(run(learning, later)) == len(kept) and learning.report()["recent_auc"] > 0.99


def test_classes_that_would_retire_every_class_are_refused():
    run(pipeline := pipeline_for(learner="logistic"), blobs(0, 20))
    with pytest.raises(UserError, match="none of the stored model's classes"):
        restarted(pipeline, classes=("yes", "no"))


def test_renaming_a_class_changes_only_its_name():
    pipeline, later = pipeline_for(), blobs(6, 300, "abc", 5000)
    run(pipeline, blobs(5, 600, "abc"))
    renamed = restarted(pipeline, rename_class=(("B", "7"),))
    either = [event | {"label": 7} if event["label"] == "b" and event["id"] % 2 else event for event in later]
    expected = json.dumps(run(pipeline, later)).replace('"b":', '"7":').replace('"b"', "7")
    assert json.dumps(run(renamed, either)) == expected
    assert renamed.report()["certificate"]["examples"] == 900
    assert restarted(renamed).fingerprint() == renamed.fingerprint()


def test_merged_classes_are_one_for_the_events_that_wait_too():
    events, pipeline = blobs(7, 2400, "abc"), pipeline_for()
    records = with_late_labels(events, 400)
    run(pipeline, records[:3000])
    merged = restarted(pipeline, rename_class=(("c", "a"),))
    before = merged.report()["mistakes"]
    assert {one["prediction"] for one in run(merged, records[3000:])} == {"a", "b"}
    report = merged.report()
    assert sorted(report["classes"]) == ["a", "b"] and report["mistakes"] - before < 20
    assert report["recent_auc"] > 0.99 and report["join"]["joined"] == 2000


def test_renaming_under_positive():
    pipeline = pipeline_for(learner="logistic", positive="a", threshold=0.5)
    run(pipeline, blobs(8, 300))
    renamed, later = restarted(pipeline, rename_class=(("a", "fraud"), ("c", "fraud"))), blobs(9, 600, "abc")
    published = run(renamed, later)
    truth = [event | {"label": "b" if event["label"] == "b" else "fraud"} for event in later]
    assert error(published[300:], truth[300:]) < 0.05 and renamed.report()["positive"] == "fraud"


@pytest.mark.parametrize("option", ["positive", "default_label"])
def test_an_option_follows_the_class_that_it_names_through_a_renaming(option):
    pipeline = pipeline_for(learner="logistic", **{option: "a"})
    run(pipeline, blobs(8, 300))
    for name in "a", "fraud":
        renamed = restarted(pipeline, rename_class=(("a", "fraud"),), **{option: name})
        done = restarted(renamed, rename_class=(), **{option: "fraud"})
        later = [event | {"label": event["label"].replace("a", "fraud")} for event in blobs(9, 200)]
        assert error(run(done, later), later) < 0.03 and sorted(done.report()["classes"]) == ["b", "fraud"]
    with pytest.raises(UserError, match=f"give --{option.replace('_', '-')} fraud"):
        restarted(restarted(pipeline, rename_class=(("a", "fraud"),)), rename_class=())
    with pytest.raises(UserError, match=r"a, not --\S+ b"):
        restarted(pipeline, **{option: "b"})


def test_the_option():
    assert renaming("<=50K.=<=50K") == ("<=50K.", "<=50K") and renaming(r"a\=b = c") == ("a=b", "c")
    for text in "a", "a=", "a=b=c":
        with pytest.raises(ValueError, match="OLD=NEW"):
            renaming(text)
    for pairs in (("a", "b"), ("b", "c")), (("a", "b"), ("A", "c")):
        with pytest.raises(UserError, match="--rename-class"):
            model_settings({"rename_class": pairs})

"""Labels as users spell them."""

import numpy as np
import pytest

from stream_perc.features.classes import MAX_CLASSES
from tests.streams import as_events, cuts, pipeline_for, planted, predictions


def relabelled(spell, seed=0, count=300, **shape):
    events = as_events(*planted(seed, count, **shape))
    return [event | {"label": spell(int(event["label"][1:]), i)} for i, event in enumerate(events)]


@pytest.mark.parametrize(
    "names", [(0, 1), (-1, 1), (True, False), ("spam", "ham"), (0.5, "1"), ('<b>"\n', "é")]
)
def test_spelling_changes_nothing_but_the_spelling(names):
    plain, spelled = pipeline_for(), pipeline_for()
    expected = predictions(plain, relabelled(lambda c, _: "ab"[c], noise=0.1))
    published = predictions(spelled, relabelled(lambda c, _: names[c], noise=0.1))
    wanted = [None if p["prediction"] is None else names["ab".index(p["prediction"])] for p in expected]
    assert [repr(p["prediction"]) for p in published] == list(map(repr, wanted))
    assert spelled.report()["mistakes"] == plain.report()["mistakes"] > 0


def test_spellings_of_one_class_are_one_class():
    spellings = [["Yes", " yes", "YES"], [1, 1.0, "1", "+1", "1.00"]]
    pipeline = pipeline_for()
    predictions(pipeline, relabelled(lambda c, i: spellings[c][i % len(spellings[c]) if i > 20 else 0]))
    assert list(map(repr, pipeline.report()["classes"])) == ["'Yes'", "1"]


def test_long_whole_numbers_stay_apart():
    pipeline = pipeline_for()
    predictions(pipeline, relabelled(lambda c, _: str(10**30 + c)))
    assert len(pipeline.report()["classes"]) == 2


def test_an_event_without_a_label_is_predicted_and_not_learned():
    pipeline = pipeline_for()
    events = [{"x": 1, "label": "a"}, {"x": 1, "label": None}, {"x": 1, "label": ""}, {"x": 1}]
    published = predictions(pipeline, events)
    assert [(p["prediction"], p["version"]) for p in published] == [(None, 0), *[("a", 1)] * 3]
    assert [pipeline.report()[key] for key in ("events", "labelled", "unscored", "mistakes")] == [4, 1, 1, 0]


@pytest.mark.parametrize("learner", ["auto", "perceptron", "voted"])
def test_a_late_class_is_learned_and_the_others_are_not_forgotten(learner):
    points, labels = planted(1, 12_000, classes=3, margin=0.3)
    events = [e for i, e in enumerate(as_events(points, labels)) if i > 10_000 or e["label"] != "c2"]
    published = predictions(pipeline_for(learner=learner), events)
    for name in ("c0", "c1", "c2"):
        last = [p["prediction"] == name for p, e in zip(published, events, strict=True) if e["label"] == name]
        assert sum(last[-300:]) > 280


def test_a_label_outside_the_classes_is_rejected_and_leaves_no_trace():
    events = relabelled(lambda c, _: "ab"[c])
    clean, dirty = pipeline_for(classes=("A", "b")), pipeline_for(classes=("A", "b"))
    predictions(clean, events)
    predictions(dirty, [*events[:9], {"label": "c", "novel": 1}, *events[9:]])
    report = dirty.report()
    assert report["fingerprint"] == clean.report()["fingerprint"]
    assert report["rejected"] == 1
    assert "'c' is not one of --classes" in report["rejections"][0]["message"]


def test_one_class_too_many_asks_whether_the_label_is_a_quantity():
    pipeline = pipeline_for(learner="perceptron")
    predictions(
        pipeline, [{"x": i % 7, "label": i / 4} for i in [*sorted([*range(MAX_CLASSES)] * 3), -1, -2, 3]]
    )
    report = pipeline.report()
    assert (len(report["classes"]), report["rejected"], report["labelled"]) == (
        MAX_CLASSES,
        2,
        3 * MAX_CLASSES + 1,
    )
    assert "quantity" in report["rejections"][0]["message"]


@pytest.mark.parametrize("seed", range(4))
def test_the_rest_is_named_after_its_one_label_until_there_are_several(seed):
    labels = ["sky", "path", "sky", "path", "grass", "path", "cement"]
    events = [{"x": 1 if label == "sky" else -1, "label": label} for label in labels]
    published = predictions(pipeline_for(learner="perceptron", positive="SKY"), events, cuts(seed, 7, 3))
    assert [p["prediction"] for p in published[2:]] == ["sky", "path", "path", "not SKY", "not SKY"]
    assert all((p["score"] > 0) == (p["prediction"] == "sky") for p in published[2:])


def test_a_missing_label_field_is_explained_with_the_fields():
    pipeline = pipeline_for()
    assert len(predictions(pipeline, [{"amount": 1, "class": "a"}] * 3)) == 3
    assert "'amount', 'class'" in pipeline.missing_label()
    assert pipeline.missing_label() in pipeline.report()["warnings"]


def test_complete_events_that_share_an_id_stand_alone():
    events = relabelled(lambda c, _: c)
    unique, shared = pipeline_for(), pipeline_for()
    predictions(unique, events)
    predictions(shared, [event | {"id": 7} for event in events])
    assert shared.report()["fingerprint"] == unique.report()["fingerprint"]


@pytest.mark.parametrize(
    ("labels", "doubt"), [(np.arange(30) / 7, "a quantity or an id"), (["a", "b", "NA"], "a missing one")]
)
def test_labels_that_are_hardly_classes_get_a_warning(labels, doubt):
    pipeline = pipeline_for(learner="perceptron")
    predictions(pipeline, [{"x": 1, "label": label} for label in labels])
    assert doubt in pipeline.report()["warnings"][0]


@pytest.mark.parametrize("options", [{}, {"positive": "0"}, {"label_wait": 1000}, {"freeze": True}], ids=str)
@pytest.mark.parametrize("before", [1, "1.0", 0.0, 7])
def test_the_label_before_an_update_means_the_same_wherever_the_batch_is_cut(before, options):
    update = {"op": "u", "before": {"id": 1, "label": before}, "after": {"id": 1, "x": 2, "label": 0}}
    events = [update | {"source": {}}, {"id": 2, "x": 1, "label": 1}, {"id": 1, "x": 2}, {"x": 3, "label": 7}]
    results = []
    for at in range(len(events)):
        pipeline = pipeline_for(learner="perceptron", **options)
        published = predictions(pipeline, events, [slice(0, at), slice(at, None)])
        results.append((published, pipeline.report()))
    assert all(result == results[0] for result in results)
    assert results[0][1]["join"]["joined"] == 0

"""Warnings and advice are true of the stream and of the settings in force."""

import random

import pytest

from stream_perc.decode.settings import EventSettings
from stream_perc.evaluation.group_report import group_report
from stream_perc.model.model import Model
from stream_perc.persistence import snapshot
from stream_perc.persistence.fixed_settings import refused_changes, with_remedy
from stream_perc.pipeline import Pipeline
from stream_perc.settings import ModelSettings
from tests.streams import pipeline_for, predictions

HOUR = 3_600_000
UNLABELLED = [{"id": i, "x": i % 7, "t": 1_800_000_000 + i} for i in range(30)]
TIMED = {"events": EventSettings(time="t"), "label_wait": HOUR}
PLAIN = {"events": EventSettings(ignore=("t",))}


def warnings_of(events, /, passes=1, **settings):
    pipeline = pipeline_for(learner="perceptron", **PLAIN | settings)
    for _ in range(passes):
        pipeline.begin_pass()
        predictions(pipeline, events)
    return pipeline.report(ended=True)["warnings"]


def test_a_stream_without_labels_may_only_be_waiting_for_them():
    (warning,) = warnings_of(UNLABELLED)
    assert warning.startswith("No record has had the label field 'label' yet. If labels are in another field")
    (warning,) = warnings_of(UNLABELLED, **TIMED, default_label="no")
    assert "so each event is labelled 'no' when its wait ends. If labels are in another field" in warning


def test_labels_that_were_all_rejected_are_not_called_missing():
    (warning,) = warnings_of([*UNLABELLED, {"id": 1, "label": "c"}], classes=("a", "b"))
    assert warning.startswith("No label has been accepted.")
    assert warning.endswith("(1 so far): check --classes and --label.")


def test_a_rare_positive_class_is_not_called_misspelled():
    events = [{"x": i % 7, "label": "ok"} for i in range(1000)]
    assert warnings_of(events, positive="fraud") == [
        "None of 1,000 labels is 'fraud', so the model knows only one class."
    ]
    assert "spelling of --positive" in warnings_of([*events, {"x": 1, "label": "fraud"}], positive="frad")[0]


def test_a_positive_label_that_still_waits_has_been_seen():
    events = [event | {"label": "ok"} for event in UNLABELLED] + [
        {"x": 1, "t": 1_800_009_000, "label": "fraud"}
    ]
    assert warnings_of(events, positive="fraud", **TIMED) == []


def test_passes_add_no_evidence_of_a_leak_even_to_a_saved_model():
    """By chance, none of the four positives has the optional field."""
    rng = random.Random(0)
    events = [
        {"x": rng.random(), "label": "ok"} | ({"note": 1} if rng.random() < 0.4 else {}) for _ in range(2000)
    ]
    events[::500] = [{"x": 0.5, "label": "fraud"}] * 4
    pipeline = pipeline_for(learner="perceptron")
    for _ in range(10):
        pipeline.begin_pass()
        predictions(pipeline, events)
    assert pipeline.report()["warnings"] == snapshot.load(pipeline.snapshot()).report()["warnings"] == []


def test_passes_neither_repeat_ids_nor_multiply_counts():
    events = UNLABELLED + [{"id": i, "label": i % 2} for i in range(10)]
    assert warnings_of(events, passes=3) == []
    assert warnings_of(events + [b"{"] * 50, passes=3)[0].startswith("50 of 90 records were rejected")


def test_an_option_that_is_set_is_not_asked_for():
    (warning,) = warnings_of(UNLABELLED + [{"id": i, "label": 1} for i in range(5)], **TIMED)
    assert warning.endswith("may be rare or slow to come; but if it is never labelled, give --default-label.")
    labelled = [event | {"label": event["id"] % 2, "born": "2020-01-05"} for event in UNLABELLED]
    assert warnings_of(labelled, **TIMED)[0].endswith("Use --ignore born to confirm it.")
    assert warnings_of(labelled)[0].endswith("Use --ignore born or --time to confirm it.")
    misnamed = warnings_of(labelled, label_wait=HOUR, events=EventSettings(time="at"))
    assert misnamed[-1].endswith("Check that --time at names the events' time.")


@pytest.mark.parametrize(
    ("settings", "words"),
    [({}, "or give --label-wait"), (TIMED, "or shorten --label-wait"), ({"freeze": True}, "not be scored")],
)
def test_advice_on_dropped_events_fits_the_settings(settings, words):
    assert words in warnings_of(UNLABELLED, max_waiting=10, **settings)[-1]


def test_dropped_events_are_not_blamed_on_a_limit_that_has_since_been_raised():
    predictions(pipeline := pipeline_for(max_waiting=10, learner="perceptron"), UNLABELLED)
    model = snapshot.load(pipeline.snapshot(), ModelSettings(max_waiting=900, learner="perceptron"))
    assert "If this count still rises, raise --max-waiting (now 900)" in model.report()["warnings"][-1]


def test_labels_for_events_that_had_their_own_need_not_mean_a_wrong_id():
    labels = [{"id": i, "label": i % 2} for i in range(30)]
    (warning,) = warnings_of(
        [event | label for event, label in zip(UNLABELLED, labels, strict=True)] + labels
    )
    assert "or had labels of their own, check that --id" in warning


def test_a_groups_warning_names_the_partitions_that_it_is_true_of():
    reports = {}
    for number, events in enumerate([UNLABELLED, [{"x": 1, "label": 0}], UNLABELLED]):
        model = Model(ModelSettings(learner="perceptron", **PLAIN))
        predictions(pipeline := Pipeline(model, baselines="none", label_topic="outcomes"), events)
        reports[number] = pipeline.report()
    waiting = "Partitions 0, 2: No label has come yet: waiting for labels on outcomes."
    assert group_report(reports, [])["warnings"] == [waiting]


@pytest.mark.parametrize(
    ("before", "now", "change"),
    [
        ({}, {"positive": "t"}, "without --positive, but --positive t is now given"),
        ({"positive": "t"}, {}, "with --positive t, which is now left out"),
        ({}, {"events": EventSettings(id=("a b", "t"))}, "with --id id, not --id 'a b,t'"),
        ({"bias": False}, {}, "with --no-bias, which is now left out"),
        ({"label_wait": 720 * HOUR}, {"label_wait": 1500}, "with --label-wait 30d, not --label-wait 1500ms"),
    ],
)
def test_a_refused_change_is_told_in_a_sentence(before, now, change):
    assert refused_changes(ModelSettings(**before), ModelSettings(**now)) == [change]


def test_only_advice_that_a_stored_model_would_refuse_gets_a_remedy():
    assert with_remedy("Give --threshold or --classes.", "reset") == "Give --threshold or --classes."
    assert with_remedy("Raise --max-waiting, or give --label-wait.", "reset").endswith(
        ". A stored model refuses a change to --label-wait: reset."
    )

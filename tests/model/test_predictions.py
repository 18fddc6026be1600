"""What is published, and how it is scored."""

import json

import numpy as np
import orjson
import pytest

from stream_perc.decode.settings import EventSettings
from stream_perc.errors import BadEvent
from stream_perc.predictions.encoder import _spelled
from stream_perc.settings import LEARNERS
from tests.streams import as_events, as_records, pipeline_for, planted, predictions


@pytest.mark.parametrize("name", ["a1", 17, 2**63 - 1, 'q"uo\\t\ne', "<script>", "naïve 😀", "a\x00b"])
def test_an_id_comes_back_as_it_went_in(name):
    published = predictions(pipeline_for(), [{"id": "plain", "x": 1}, {"id": name, "x": 1}, {"x": 1}])
    assert [p["id"] for p in published] == ["plain", name, 3]


def test_numbers_of_any_size_are_written_as_orjson_writes_them():
    bits = np.frombuffer(np.random.default_rng(0).bytes(80_000))
    powers = 10.0 ** np.arange(-30, 16)
    for numbers in bits, powers, np.array([1e16]), np.array([np.nan, -1.5e17, -np.inf, -0.0]):
        assert _spelled(numbers).tobytes() == orjson.dumps(numbers.tolist())


def test_a_record_from_a_log_says_where_it_was():
    pipeline = pipeline_for(events=EventSettings(copy=("user",)))
    records = as_records([{"x": 1, "label": "a"}, {"x": 2, "user": "u7"}], first=4132)
    records = records._replace(partition=np.array([2, 2], np.int32), timestamp=np.array([-1, 1798880000000]))
    first, second = map(json.loads, pipeline.step(pipeline.decode(records)).predictions.tolist())
    assert (first["prediction"], first["probabilities"], first["timestamp"]) == (None, {}, -1)
    del second["score"]
    assert second == {
        "id": "2:4133",
        "prediction": "a",
        "probabilities": {"a": 1.0},
        "version": 1,
        "partition": 2,
        "offset": 4133,
        "timestamp": 1798880000000,
        "user": "u7",
    }


def test_the_five_likeliest_classes_are_given_in_order():
    published = predictions(pipeline_for(), as_events(*planted(0, 600, classes=8)))[-50:]
    for prediction in published:
        chances = list(prediction["probabilities"].values())
        assert len(chances) == 5
        assert chances == sorted(chances, reverse=True)
        assert 5 / 8 <= sum(chances) <= 1 + 1e-9
        assert next(iter(prediction["probabilities"])) == prediction["prediction"]


def test_a_threshold_moves_the_decision_and_nothing_else():
    events = as_events(*planted(4, 1000, noise=0.1))
    usual = predictions(pipeline_for(positive="c0"), events)[20:]
    eager = predictions(pipeline_for(positive="c0", threshold=0.2), events)[20:]
    assert [p["probabilities"] for p in eager] == [p["probabilities"] for p in usual]
    assert all((p["prediction"] == "c0") == (p["probabilities"]["c0"] >= 0.2) for p in eager)
    assert eager != usual


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("at", [0, 100, 1500])
@pytest.mark.parametrize("wild", [1e300, -1.7e308, 1e-300])
def test_one_extreme_value_does_no_lasting_harm(learner, at, wild):
    events = as_events(*planted(5, 6000, margin=0.1))
    errors = []
    for stream in (events, [*events[:at], events[at] | {"x01": wild}, *events[at + 1 :]]):
        published = predictions(pipeline_for(learner=learner), stream)
        assert all(np.isfinite([p["score"], *p["probabilities"].values()]).all() for p in published[at:][:50])
        errors.append(
            np.mean([p["prediction"] != e["label"] for p, e in zip(published, stream, strict=True)][2000:])
        )
    assert errors[1] < errors[0] + 0.01


def test_without_scaling_what_would_overflow_is_rejected():
    pipeline = pipeline_for(scale="none")
    assert len(predictions(pipeline, [{"x": 1, "label": 0}, {"x": 1e300, "label": 1}, {"x": 1e-300}])) == 2
    assert pipeline.report()["rejected_by_reason"] == {"overflow": 1}


@pytest.mark.parametrize("learner", ["auto", "perceptron"])
def test_units_do_not_matter(learner):
    points, labels = planted(6, 3000, noise=0.02)
    errors = []
    for stream in (points, points * [1e6, 1e-3, 1, 1e-9, 1e12] + [5e7, 1, -300, 0, 0]):
        pipeline = pipeline_for(learner=learner)
        predictions(pipeline, [event | {"constant": 7e5} for event in as_events(stream, labels)])
        errors.append(pipeline.report()["error_rate"])
    assert errors[1] == pytest.approx(errors[0], abs=0.01)


@pytest.mark.parametrize(
    ("events", "cause"),
    [([{"x": 1}, 5], "event 2: "), ([None], "not an object"), ([{"id": 1, "label": 0}], "no feature")],
)
def test_a_bad_request_names_its_cause(events, cause):
    with pytest.raises(BadEvent, match=cause):
        pipeline_for().predict(events)


def test_the_last_label_is_a_hint_only_while_labels_keep_coming():
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(600) % 2, 10)
    events = [{"x": label + rng.normal(), "label": int(label)} for label in labels]
    pipeline = pipeline_for()
    predictions(pipeline, events[:4052])
    assert pipeline.report()["recent_error"] < 0.15  # x alone allows 0.31
    published = predictions(pipeline, [{"x": event["x"]} for event in events[4052:]])
    assert np.mean([p["prediction"] for p in published] != labels[4052:]) < 0.4


def test_a_copied_field_never_hides_one_of_the_predictions_own():
    copied = {"prediction": "theirs", "score": {"credit": 5}, "timestamp": "noon", "scores": 1}
    pipeline = pipeline_for(events=EventSettings(copy=tuple(copied)))
    last = predictions(pipeline, [{"x": 1, "label": "a", **copied}] * 2)[-1]
    assert (last["prediction"], last["event.prediction"], last["scores"]) == ("a", "theirs", 1)
    assert (last["event.score"], last["event.timestamp"]) == ({"credit": 5}, "noon")

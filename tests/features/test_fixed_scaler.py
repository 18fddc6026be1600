"""Numbers that first vary after the scale has been fitted."""

import numpy as np
import pytest

from stream_perc.persistence import snapshot
from stream_perc.pipeline import Pipeline
from tests.streams import cuts, pipeline_for, predictions


def late(first, rest, gaps=0.0, count=3000):
    """`z` stays at `rest` (None: absent), moves by `first` at event 500, and then matters."""
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, count))
    z[:500], z[500] = 0, first
    events = [{"x": a, "z": (rest or 0) + b} for a, b in zip(x.tolist(), z.tolist(), strict=True)]
    for i, event in enumerate(events):
        if (rest is None and i < 500) or (i > 600 and rng.random() < gaps):
            del event["z"]
        event["label"] = int(event["x"] + event.get("z", 0) - (rest or 0) > 0)
    return events


@pytest.mark.parametrize("rest", [None, 0, 7])
@pytest.mark.parametrize("first", [1e-6, 1e4])
def test_a_first_deviation_far_from_the_rest_does_no_lasting_harm(first, rest):
    pipeline = pipeline_for(learner="perceptron")
    predictions(pipeline, late(first, rest))
    assert pipeline.report()["recent_error"] < 0.04


@pytest.mark.parametrize("rest", [None, 0, 7])
def test_a_moved_number_keeps_the_stream_separable_and_the_export_true(rest):
    events, pipeline = late(1e-6, rest, gaps=0.1), pipeline_for(learner="perceptron")
    predictions(pipeline, events)
    certificate, rule = pipeline.report(ended=True)["certificate"], pipeline.export()
    assert certificate["kind"] == "novikoff"
    assert certificate["ratio"] <= 1
    ((name, weights),) = rule["weights"].items()
    asked = events[-50:]
    scores = [
        rule["bias"][name]
        + sum(weights[f] * e[f] if f in e else rule["missing"][name].get(f, 0) for f in "xz")
        for e in asked
    ]
    answers = predictions(pipeline, [{"x": e["x"], "z": e.get("z")} for e in asked])
    assert [answer["score"] > 0 for answer in answers] == [score > 0 for score in scores]


def test_the_move_depends_on_no_batch_or_restart():
    events, whole, cut = late(1e-6, 7, gaps=0.1, count=700), *(pipeline_for(learner="averaged") for _ in "ab")
    expected = predictions(whole, events)
    found = predictions(cut, events, cuts(0, 508))
    cut = Pipeline(snapshot.load(cut.snapshot()), baselines="none")
    assert found + predictions(cut, events, [slice(508, None)]) == expected
    assert cut.fingerprint() == whole.fingerprint()

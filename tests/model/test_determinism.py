"""The model is a function of the sequence of events."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_perc.persistence import snapshot
from stream_perc.pipeline import Pipeline
from stream_perc.settings import LEARNERS, SCALES
from tests.streams import cuts, messy, pipeline_for, predictions


def shuffled(event, rng):
    return dict(rng.sample(list(event.items()), len(event))) if isinstance(event, dict) else event


@pytest.mark.parametrize("learner", LEARNERS)
@settings(max_examples=4, deadline=None, derandomize=True, database=None)
@given(seed=st.integers(0, 10**6), scale=st.sampled_from(SCALES), bias=st.booleans())
def test_batches_key_order_restarts_and_requests_change_nothing(learner, seed, scale, bias):
    events, rng = messy(seed, 700), random.Random(seed)
    options = {"learner": learner, "scale": scale, "bias": bias, "window": 100}
    calm, disturbed = pipeline_for(**options), pipeline_for(**options)
    expected, published = predictions(calm, events), []
    events = [shuffled(event, rng) for event in events]
    for cut in [*cuts(seed, 12, 4), *(slice(c.start + 12, c.stop + 12) for c in cuts(seed, 688))]:
        published += predictions(disturbed, events, [cut])
        disturbed.predict([{"x00": 3, "never seen": "before", "x01": 1e9}])
        disturbed.report()
        disturbed.export()
        if rng.random() < 0.5:
            disturbed = Pipeline(snapshot.load(disturbed.snapshot()), baselines="none")
    assert published == expected
    reports = [pipeline.report(ended=True) | {"rejections": None} for pipeline in (disturbed, calm)]
    assert reports[0] == reports[1]
    json.dumps(reports[0], allow_nan=False)


@pytest.mark.parametrize("learner", LEARNERS)
def test_asking_gives_the_prediction_that_is_then_published(learner):
    pipeline, events = pipeline_for(learner=learner), messy(3, 500)
    predictions(pipeline, events)
    event = {"id": "q", "x00": 0.4, "x01": -2.0, "colour": "red"}
    asked = json.loads(pipeline.predict([event])[0])
    assert predictions(pipeline, [event | {"label": "c1"}]) == [asked]


def test_the_fingerprint_tells_models_apart():
    events, fingerprints = messy(0, 300), set()
    for stream in (events, events[:-5], events[::-1]):
        pipeline = pipeline_for()
        predictions(pipeline, stream)
        fingerprints.add(pipeline.report()["fingerprint"])
    assert len(fingerprints) == 3

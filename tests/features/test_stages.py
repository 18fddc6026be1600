"""A stage of derived features, added as docs/development.md says."""

import numpy as np
import pytest

from stream_perc import Classifier
from stream_perc.core.state import Value
from stream_perc.features.pipeline import STAGES
from stream_perc.features.stage import DerivedStage
from stream_perc.persistence import snapshot
from stream_perc.pipeline import Pipeline
from tests.streams import pipeline_for, predictions


class Parity(DerivedStage):
    """Whether an odd number of records came before."""

    names = ("parity",)
    schema = {"seen": Value(int)}
    seen = 0

    def derive(self, examples, events, which, update):
        before = self.seen + np.arange(len(which)) * update
        self.seen += len(which) * update
        return before[:, None] % 2 * 2.0 - 1


EVENTS = [{"x": i * 7 % 5, "label": i % 2} for i in range(400)]


@pytest.fixture
def parity(monkeypatch):
    monkeypatch.setitem(STAGES, "parity", Parity)


def test_its_features_are_learned_alike_in_any_batches_and_through_a_restart(parity):
    whole, cut = pipeline_for(learner="perceptron"), pipeline_for(learner="perceptron")
    published = predictions(whole, EVENTS)
    for start in range(0, len(EVENTS), 37):
        predictions(cut, EVENTS[start : start + 37])
        cut.predict([{"x": 1}])
        cut = Pipeline(snapshot.load(cut.snapshot()), baselines="none")
    assert [p["prediction"] for p in published[-100:]] == [event["label"] for event in EVENTS[-100:]]
    assert cut.fingerprint() == whole.fingerprint()
    assert whole.report()["top_features"][0]["feature"] == "parity"


def test_a_value_that_would_overflow_unscaled_is_missing(parity, monkeypatch):
    monkeypatch.setattr(Parity, "derive", lambda self, examples, *_: np.full((examples.size, 1), 1e200))
    pipeline = pipeline_for(learner="perceptron", scale="none")
    predictions(pipeline, EVENTS)
    assert [top["feature"] for top in pipeline.report()["top_features"]] in ([], ["x"])
    assert pipeline.report()["certificate"]["radius"] < 5


def test_the_classifier_takes_no_path_around_it(parity):
    pipeline, classifier = pipeline_for(learner="perceptron"), Classifier("perceptron")
    predictions(pipeline, EVENTS)
    for event in EVENTS:
        classifier.learn_one({"x": event["x"]}, event["label"])
    assert classifier.report()["fingerprint"] == pipeline.fingerprint()


def test_a_model_saved_before_it_existed_takes_it_up(monkeypatch):
    pipeline = pipeline_for(learner="logistic")
    predictions(pipeline, EVENTS)
    monkeypatch.setitem(STAGES, "parity", Parity)
    pipeline = Pipeline(snapshot.load(pipeline.snapshot()), baselines="none")
    assert [p["prediction"] for p in predictions(pipeline, EVENTS)[-100:]] == [0, 1] * 50


def test_a_field_of_the_same_name_and_late_labels_leave_the_rows_valid(parity):
    pipeline = pipeline_for(learner="logistic")
    for i in range(0, 200, 2):
        pair = [{"id": i + k, "parity": 5, "x": 1} for k in (0, 1)]
        published = predictions(pipeline, [*pair, *({"id": i + k, "label": k} for k in (0, 1))])
    assert [p["prediction"] for p in published] == [0, 1]

"""A stored model goes on under another --ignore."""

import pytest

from stream_perc.decode.settings import EventSettings
from stream_perc.join import store
from stream_perc.model.model import Model
from stream_perc.persistence import snapshot
from stream_perc.pipeline import Pipeline
from stream_perc.settings import ModelSettings
from tests.model.test_carrying import copy, fed, labels_of, rolled_back, unlabelled, waiting_rows
from tests.streams import as_events, planted, predictions

EVENTS = as_events(*planted(0, 1500, width=2, margin=0.3))


def ignoring(*fields, learner="perceptron"):
    return ModelSettings(learner=learner, events=EventSettings(ignore=fields))


def under(model, settings):
    return snapshot.load(snapshot.dump(model), settings)


def keyed(events):
    """Only `key` tells the classes apart."""
    return [event | {"x00": 1.0, "x01": i % 3, "key": event["label"]} for i, event in enumerate(events)]


@pytest.mark.parametrize("learner", ["perceptron", "auto"])
def test_a_leak_is_forgotten_with_its_nested_fields_and_in_waiting_events(learner):
    events = [event | {"audit": {"verdict": event["label"]}} for event in EVENTS]
    leaky = fed(Model(ignoring(learner=learner)), events[:500], unlabelled(events[500:1000]))
    model = fed(under(leaky, ignoring("audit", learner=learner)), labels_of(events[500:1000]))
    report = model.report()
    assert report["fields"] == {"x00": "number", "x01": "number", "audit": "left out: --ignore"}
    assert "audit." not in str([model.export(), model.top_features(), report])
    published = predictions(Pipeline(model, baselines="none"), events[1000:])
    assert sum(p["prediction"] != e["label"] for p, e in zip(published, events[1000:], strict=True)) < 10


def test_a_margin_is_not_claimed_once_its_field_is_gone():
    events = keyed(EVENTS)
    model = fed(Model(ignoring()), events[:1000])
    assert model.report()["certificate"]["verdict"] in ("separable", "converged")
    certificate = fed(under(model, ignoring("key")), events[1000:]).report()["certificate"]
    assert certificate["witness"] and certificate["verdict"] not in ("separable", "converged")


@pytest.mark.parametrize("way", ["restart", "rollback"])
def test_no_witness_rests_on_the_lack_of_a_field_that_is_now_read(monkeypatch, way):
    monkeypatch.setattr(store, "MIN_GARBAGE", 100)
    events = keyed(EVENTS)
    blind = fed(Model(ignoring("key")), events[:500], unlabelled(events[500:1000]))
    assert blind.report()["certificate"]["witness"]
    model = under(blind, ignoring()) if way == "restart" else rolled_back(Model(ignoring()), blind)
    for part in [], labels_of(events[500:900]), labels_of(events[900:1000]), events[1000:]:
        model = copy(fed(model, part))
        assert not model.report()["certificate"]["witness"]
    assert model.report()["fields"]["key"] == "level"
    # Events that began to wait later are whole.
    twins = [{"id": f"twin {i}", "x00": 1.0, "key": "c0", "label": f"c{i % 2}"} for i in range(3000)]
    assert fed(model, unlabelled(twins), labels_of(twins)).report()["certificate"]["witness"]


def test_the_same_fields_in_other_words_change_nothing():
    model = fed(Model(ignoring("a", "a.b")), EVENTS[:300])
    other = under(model, ignoring("a"))
    assert (other.fingerprint(), other.report()["certificate"]) == (
        model.fingerprint(),
        model.report()["certificate"],
    )


def test_a_rollback_carries_neither_forgotten_fields_nor_those_that_the_saved_model_ignores():
    current = fed(Model(ignoring()), [{"id": 1, "a": 1, "b": 2, "c": 3}])
    current = fed(under(current, ignoring("a")), [{"id": 2, "d": 4}])
    model = rolled_back(Model(ignoring("b")), current)
    assert waiting_rows(model) == {b"1": {"c": 3}, b"2": {"d": 4}}

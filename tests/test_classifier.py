"""The Python API."""

import copy
import doctest
import itertools
import json
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import checks

from stream_perc import Classifier, classifier
from stream_perc.errors import BadEvent, UserError
from stream_perc.estimator import engine, single_row
from stream_perc.persistence import snapshot
from tests.streams import as_events, pipeline_for, planted, predictions


def stream(count, classes=3):
    events = as_events(*planted(0, count, classes=classes, noise=0.05))
    return [{k: v for k, v in event.items() if k != "id"} for event in events]


def split(event):
    return {k: v for k, v in event.items() if k != "label"}, event["label"]


def test_passes_rivers_checks():
    checks.check_estimator(Classifier())


def test_the_example_in_its_docstring_runs():
    assert doctest.testmod(classifier) == (0, 4)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"learner": "perceptron"},
        {"learner": "pocket"},
        {"learner": "perceptron", "positive": "c0", "threshold": 0.2},
    ],
    ids=str,
)
def test_one_at_a_time_it_is_the_services_model(options, classes):
    events = stream(1500, classes)
    for at, odd in [(400, None), (600, "unknown"), (800, float("nan")), (1000, 1e300), (1200, True)]:
        events[at]["x01"] = odd
    events[1300]["label"] = "late"
    pipeline, model = pipeline_for(**options), Classifier(**options)
    for i, (event, expected) in enumerate(zip(events, predictions(pipeline, events), strict=True)):
        x, y = split(event)
        assert model.predict_one(x) == expected["prediction"]
        assert model.predict_proba_one(x) == expected["probabilities"]
        model.learn_one(x, y)
        if i == 700:
            model = pickle.loads(pickle.dumps(model))
    assert model.report() == pipeline.report(ended=True)


def ragged(seed, count):
    """Keys that come and go in any order, with now and then a gap, a level, an id or a new class."""
    rng = np.random.default_rng(seed)
    for i in range(count):
        keys = rng.choice(min(8 + i // 10, 60), rng.integers(7), replace=False).tolist()
        x = {f"k{key}": float(rng.normal() * (1 + key)) for key in keys}
        label = "a" if i < 20 else f"new{i}" if i % 400 == 399 else "ab"[sum(x.values()) > 0]
        odd = [
            {"k1": None},
            {"k2": math.nan},
            {"k3": 1e90},
            {"level": f"l{i % 7}"},
            {"id": f"e{i}"},
            {"k4": "2"},
        ]
        yield x | (odd[rng.integers(len(odd))] if rng.random() < 0.06 else {}) | {"label": label}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"learner": "arow"},
        {"learner": "perceptron"},
        {"learner": "perceptron", "scale": "unit", "bias": False},
    ],
    ids=str,
)
def test_keys_that_vary_give_the_services_model(options, monkeypatch):
    monkeypatch.setattr(single_row, "_ENTRIES", 100)
    pipeline, model = pipeline_for(**options), Classifier(**options)
    for row, event in enumerate(ragged(3, 1500), 1):
        x, y = split(event)
        expected = json.loads(pipeline.predict([x])[0])
        pipeline.step(pipeline.read([event], row))
        assert model.predict_one(x) == expected["prediction"]
        assert model.predict_proba_one(x).items() >= expected["probabilities"].items()
        model.learn_one(x, y)
    assert model.report() == pipeline.report(ended=True)


@pytest.mark.parametrize("nothing", [math.nan, ""])
def test_a_missing_label_is_not_one_of_the_rest(nothing):
    model = Classifier("perceptron", positive="a")
    for i, label in enumerate([*"abc" * 20, *[nothing, "a"] * 20]):
        model.learn_one({"x": i % 7}, label)
    model.learn_many(pd.DataFrame({"x": [1.0, 2.0]}), pd.Series([nothing, "b"]))
    assert model.report()["labelled"] == 81


@pytest.mark.parametrize("learner", ["auto", "perceptron"])
def test_mini_batches_give_the_same_model_and_answers(learner):
    events = stream(1500)
    events[900]["x02"] = None
    frame = pd.DataFrame(events, index=range(100, 1600))
    X, y = frame.drop(columns="label"), frame["label"]
    pipeline, model = pipeline_for(learner=learner), Classifier(learner)
    predictions(pipeline, events)
    for start in range(0, 1500, 300):
        model.learn_many(X[start : start + 300], y[start : start + 300])
    assert model.report() == pipeline.report(ended=True)
    for part in (X[:20], X[890:910]):
        rows = part.to_dict("records")
        assert model.predict_many(part).to_dict() == dict(
            zip(part.index, map(model.predict_one, rows), strict=True)
        )
        assert model.predict_proba_many(part).to_dict("records") == list(map(model.predict_proba_one, rows))


@pytest.mark.parametrize("spell", [bool, lambda c: 2 * c - 1, lambda c: 1000 * c, ["no", "yes"].__getitem__])
def test_rows_that_wait_are_learned_in_order_whatever_comes_between(spell, monkeypatch):
    monkeypatch.setattr(engine, "_BUFFERED", 2000)
    events = [{**event, "label": spell(int(event["label"][1]))} for event in stream(6000, 2)]
    events[3500]["x01"] = events[5990]["x00"] = None
    frame = pd.DataFrame(events)
    X, y = frame.drop(columns="label"), frame["label"]
    pipeline, model = pipeline_for(learner="perceptron"), Classifier("perceptron")
    expected = predictions(pipeline, events)
    stops = [300, 310, 400, 1700, 1750, 1800, 2000, 2040, 2500, 3600, 3700, 5000, 5100, 5980, 6000]
    for turn, (start, stop) in enumerate(itertools.pairwise([0, *stops])):
        if turn % 5 == 4:
            assert model.predict_many(X[start : start + 1]).tolist() == [expected[start]["prediction"]]
        if stop - start == 50:
            for event in events[start:stop]:
                model.learn_one(*split(event))
        else:
            part = X[start:stop][X.columns[:: -1 if turn == 7 else 1]].copy()
            model.learn_many(part, y[start:stop])
            part.iloc[:] = 0.0
    assert model.report() == pipeline.report(ended=True)


def test_a_long_frame_with_one_bad_row_teaches_nothing(monkeypatch):
    monkeypatch.setattr(engine, "_BUFFERED", 2000)
    frame = pd.DataFrame(stream(3000))
    X, y, model = frame.drop(columns="label"), frame["label"], Classifier("perceptron", scale="none")
    model.learn_many(X, y)
    before, X.iloc[-1, 0] = model.report(), 1e100
    with pytest.raises(BadEvent, match="event 3000"):
        model.learn_many(X, y)
    assert model.report() == before


def test_a_frame_may_hold_levels_text_and_mixed_columns():
    X = pd.DataFrame(
        {"level": ["a", "b"] * 50, "text": ["all is well", "not so good"] * 50, 0: [1, "many"] * 50}
    )
    model = Classifier()
    model.learn_many(X, pd.Series([True, False] * 50))
    assert model.predict_many(X[:2]).tolist() == [True, False]


def test_a_saved_model_goes_on_as_the_original_does(tmp_path):
    events, model = stream(800), Classifier("averaged")
    for event in events[:500]:
        model.learn_one(*split(event))
    model.save(tmp_path / "model")
    loaded = Classifier.load(tmp_path / "model")
    for event in events[500:]:
        model.learn_one(*split(event))
        loaded.learn_one(*split(event))
    assert (repr(loaded), loaded.report()) == (repr(model), model.report())


def test_bad_input_is_named_and_changes_nothing():
    model = Classifier()
    model.learn_one({"x": np.float32(1)}, np.bool_(True))
    before = model.report()
    with pytest.raises(BadEvent, match="label"):
        model.learn_one({"x": 1}, {"not": "a class"})
    with pytest.raises(BadEvent, match="3 rows but 2 labels"):
        model.learn_many(pd.DataFrame({"x": [1, 2, 3]}), pd.Series([0, 1]))
    with pytest.raises(UserError, match="not 'forest'"):
        Classifier("forest")
    assert model.report() == before


def test_keys_need_not_be_strings():
    model = Classifier("perceptron")
    for label in "abab":
        model.learn_one({("very", label): 1.0, 7: 0}, label)
    assert model.predict_one({("very", "b"): 1.0}) == "b"


@pytest.mark.parametrize("labels", [[0, 1, 0], np.array([0, 1, 0])])
def test_durations_are_seconds_and_labels_need_no_series(labels):
    frame = pd.DataFrame({"wait": pd.to_timedelta([1500, 90_000, None], unit="ms")})
    many, one, plain = (Classifier("perceptron", positive=np.int64(1)) for _ in range(3))
    many.learn_many(frame, labels)
    for row, seconds, label in zip(frame.to_dict("records"), [1.5, 90, None], labels, strict=True):
        one.learn_one(row, label)
        plain.learn_one({"wait": seconds}, label)
    assert many.export() == one.export() == plain.export()


@pytest.mark.parametrize("options", [{"window": 0}, {"threshold": 0.2}])
def test_options_that_the_command_refuses_are_refused(options):
    with pytest.raises(UserError, match=next(iter(options))):
        Classifier(**options)


def test_a_number_that_gives_the_label_away_is_noticed_one_event_at_a_time():
    rng, pipeline, model = (
        np.random.default_rng(0),
        pipeline_for(learner="perceptron"),
        Classifier("perceptron"),
    )
    labels = (rng.random(600) < 0.3).tolist()
    events = [{"x": rng.normal(), "label": y} | ({"refund": rng.normal()} if y else {}) for y in labels]
    for event in events[::50]:
        event["level"] = "rare"
    for event in events:
        model.learn_one(*split(event))
    pipeline.step(pipeline.read(events))
    assert any("'refund' is a likely leak" in warning for warning in model.report()["warnings"])
    ours, theirs = (
        snapshot.load(data).features.state() for data in (model.__getstate__(), pipeline.snapshot())
    )
    np.testing.assert_equal(ours, theirs)


def test_a_negative_zero_gives_the_services_fingerprint():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)).round(), columns=["a", "b"])
    y, pipeline, singly, batched = (X["a"] > 0).tolist(), pipeline_for(), Classifier(), Classifier()
    events = X.assign(label=y).to_dict("records")
    pipeline.step(pipeline.read(events))
    for event in events:
        singly.learn_one(*split(event))
    for start in (0, 200):
        batched.learn_many(X[start : start + 200], y[start : start + 200])
    assert singly.report()["fingerprint"] == batched.report()["fingerprint"] == pipeline.fingerprint()


def test_a_prediction_knows_that_labels_have_come_again():
    X = pd.DataFrame({"x": np.random.default_rng(0).normal(size=600)})
    y, model = [i // 50 % 2 for i in range(600)], Classifier()
    model.learn_many(X, y)
    for _ in range(5):
        model.learn_one({"x": 0.5}, None)
    model.learn_many(X[:20], y[:20])
    assert model.predict_proba_one({"x": 0.5}) == model.predict_proba_one({"x": 0.5})


def test_polars_gets_classes_of_several_types_as_text():
    X, model = pl.DataFrame({"x": [-1.0, 1.0, 2.0] * 50}), Classifier("perceptron", positive=0)
    model.learn_many(X, [0, 1, 2] * 50)
    assert model.predict_many(X[:3]).to_list() == ["0", "not 0", "not 0"]


@pytest.mark.parametrize("batch", [1, 10])
def test_labels_that_come_in_runs_are_noticed(batch):
    X = pd.DataFrame({"x": np.random.default_rng(0).normal(size=600)})
    y, pipeline, model = [i // 100 % 2 for i in range(600)], pipeline_for(), Classifier()
    pipeline.step(pipeline.read(X.assign(label=y).to_dict("records")))
    for at in range(0, 600, batch):
        if batch == 1:
            model.learn_one({"x": X["x"][at]}, y[at])
        else:
            model.learn_many(X[at : at + batch], y[at : at + batch])
    assert any("come in runs" in warning for warning in model.report()["warnings"])
    assert model.report() == pipeline.report(ended=True)


@pytest.mark.parametrize("learner", ["perceptron", "auto"])
def test_threads_that_predict_get_their_own_answers(learner):
    model, pairs = Classifier(learner), list(map(split, stream(600)))
    for x, y in pairs:
        model.learn_one(x, y)

    def answers(part):
        return [(model.predict_one(x), model.predict_proba_one(x)) for x, _ in part]

    parts = [pairs[i::4] * (40 if learner == "perceptron" else 2) for i in range(4)]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(answers, parts)) == list(map(answers, parts))


@pytest.mark.parametrize("learner", ["perceptron", "auto"])
def test_threads_that_learn_lose_no_event(learner):
    model, events = Classifier(learner), stream(2000)

    def work(first):
        for i, (x, y) in enumerate(map(split, events[first::4])):
            if i % 100 == 99:
                model.learn_many(pd.DataFrame([x]), [y])
                assert model.predict_proba_many(pd.DataFrame([x])).sum(axis=1).item() == pytest.approx(1)
                assert copy.deepcopy(model).report()["labelled"] > i
            else:
                model.learn_one(x, y)
                assert sum(model.predict_proba_one(x).values()) == pytest.approx(1)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))
    support = {name: one["support"] for name, one in model.report()["per_class"].items()}
    missing = pd.DataFrame(events)["label"].value_counts() - pd.Series(support)
    assert missing.min() == 0 and missing.sum() == model.report()["unscored"] == 1


@pytest.mark.parametrize("positive", [None, 1, True])
@pytest.mark.parametrize("types", [(int, bool), (bool, float), (np.bool_, np.int8, np.float32, bool, int)])
def test_labels_that_python_takes_for_equal_are_one_class(types, positive):
    points, labels = planted(0, 300)
    X, labels = pd.DataFrame(points), labels.tolist()
    mixed = [types[i // 3 % len(types)](label) for i, label in enumerate(labels)]
    plain, singly, batched = (Classifier("perceptron", positive=positive) for _ in range(3))
    plain.learn_many(X, [types[0](label) if positive is None else type(positive)(label) for label in labels])
    for x, y in zip(X.to_dict("records"), mixed, strict=True):
        singly.learn_one(x, y)
    batched.learn_many(X[:100], pd.Series(mixed[:100], dtype=object))
    batched.learn_many(X[100:], np.array(labels[100:], types[1]))
    for model in (singly, batched):
        assert len(model.report()["classes"]) == 2
        assert model.predict_proba_many(X).to_dict() == plain.predict_proba_many(X).to_dict()


def test_a_saved_model_with_both_1_and_true_gives_probabilities_that_sum_to_one(tmp_path):
    pipeline = pipeline_for()
    predictions(pipeline, [{"x": i % 4, "label": [0, 1, True, False][i % 4]} for i in range(80)])
    (tmp_path / "model").write_bytes(pipeline.snapshot())
    model, rows = Classifier.load(tmp_path / "model"), {"x": [0, 1, 2, 3]}
    sums = [sum(model.predict_proba_one({"x": x}).values()) for x in rows["x"]]
    for frame in (pd.DataFrame(rows), pl.DataFrame(rows)):
        sums += model.predict_proba_many(frame).to_numpy().sum(axis=1).tolist()
    assert sums == pytest.approx([1] * 12)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("labels", [[10**24, 10**24 + 1], [0, True, 1, False]])
def test_labels_that_fit_no_column_type_are_learned_as_one_at_a_time(frame, labels):
    xs, ys, many, single = [float(i % 2) for i in range(40)], (labels * 20)[:40], Classifier(), Classifier()
    many.learn_many(frame({"x": xs}), ys)
    for x, y in zip(xs, ys, strict=True):
        single.learn_one({"x": x}, y)
    assert len(many.report()["classes"]) == 2
    assert many.report()["fingerprint"] == single.report()["fingerprint"]

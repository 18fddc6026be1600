"""Idle features make room for new ones, and nothing that holds a feature's number is misled by that."""

import itertools
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from stream_perc import Classifier
from stream_perc.decode.settings import EventSettings
from stream_perc.features import vocabulary
from stream_perc.learners.ensemble import base_learners, terms
from stream_perc.model.forgetting import MARKER
from stream_perc.persistence import model_updates, snapshot
from stream_perc.persistence.format_1.features import forgetting
from stream_perc.pipeline import Pipeline
from tests.churn import CAP, errors, model_for, sessions, small_cap  # noqa: F401
from tests.evaluation.streams import with_late_labels
from tests.streams import as_records, cuts, predictions

pytestmark = pytest.mark.usefixtures("small_cap")


def names(model):
    return set(model.features.vocabulary.names())


def learn(pipeline, events):
    pipeline.step(pipeline.decode(as_records(events)), publish=False)


def learned_rows(model, pipeline, events):
    """By id, the named features that each event was learned with."""
    rows, name = {}, model.features.vocabulary.name
    for result in model.step(pipeline.decode(as_records(events)))[1]:
        for examples in result.scored:
            for i in range(examples.size):
                _, indices, data = examples.rows.take(np.array([i]))
                rows[examples.origins.describe(i)["id"]] = dict(zip(map(name, indices), data, strict=True))
    return rows


@pytest.mark.parametrize(("learner", "as_keys"), [("auto", False), ("logistic", False), ("logistic", True)])
def test_an_old_model_errs_as_a_young_one_does_in_flat_memory(learner, as_keys):
    model, pipeline = model_for(learner=learner)
    events, wrong, sizes = sessions(1, 48_000, as_keys=as_keys), [], []
    for start in range(0, len(events), 8000):
        part = events[start : start + 8000]
        wrong.append(errors(predictions(pipeline, part), part).mean())
        sizes.append(len(pipeline.snapshot()))
    assert wrong[-1] < wrong[0] + 0.02 < 0.2
    assert sizes[-1] < 1.1 * sizes[2]
    assert model.features.vocabulary.size <= CAP
    assert not any("full" in warning for warning in pipeline.report()["warnings"])
    assert model.features.vocabulary.profile().names.size <= CAP


def test_nothing_is_forgotten_while_there_is_room():
    model, pipeline = model_for(learner="perceptron")
    early = sessions(2, 5 * (CAP * 7 // 8 - 2))
    learn(pipeline, early + [{"label": "no", "x": 1}] * 20_000)
    assert names(model) == {"x"} | {f"session={event['session']}" for event in early}


def test_a_rare_level_that_recurs_outlives_any_number_that_do_not():
    model, pipeline = model_for(learner="logistic")
    events = sessions(3, 60_000)
    visits = [1000, 5000, 12_000, 30_000, 59_999]  # The last gaps are several times what an id is kept for.
    for i in visits:
        events[i] |= {"session": "regular", "label": "yes", "x": -1}
    published = predictions(pipeline, events)
    assert published[visits[-1]]["prediction"] == "yes"
    assert f"session={events[45_000]['session']}" not in names(model)


@pytest.mark.parametrize(("learner", "delay"), [("auto", 0), ("perceptron", 300), ("logistic", 6000)])
def test_batches_restarts_and_questions_change_nothing(learner, delay):
    events = sessions(4, 5000, life=1, as_keys=True) + sessions(5, 8000, life=2, first=5000)
    events = with_late_labels(events, delay)
    model, whole = model_for(learner=learner)
    expected, published = predictions(whole, events), []
    pipeline = model_for(learner=learner)[1]
    for cut in cuts(6, len(events), 12):
        published += predictions(pipeline, events, [cut])
        pipeline.predict([{"session": "s1", "seen": {"other": "here"}}])
        pipeline.report()
        pipeline = Pipeline(snapshot.load(pipeline.snapshot()), baselines="none")
    assert model.forgetting.count > 5
    assert published == expected
    assert pipeline.report() == whole.report()
    assert pipeline.snapshot() == whole.snapshot()


def test_the_features_of_a_few_events_that_wait_are_kept_for_their_labels():
    model, pipeline = model_for(learner="logistic")
    learn(pipeline, [*sessions(7, 2000), {"id": "slow", "session": "rare"}, *sessions(8, 30_000, first=2000)])
    assert learned_rows(model, pipeline, [{"id": "slow", "label": "yes"}]) == {"slow": {"session=rare": 1}}


def test_an_event_that_outwaits_a_feature_is_never_learned_with_another():
    model, pipeline = model_for(learner="logistic")
    events = sessions(9, 14_000, life=2)
    for event in events[::2]:
        event["x"] /= 3  # which is no short decimal, and is stored otherwise
    rows = learned_rows(model, pipeline, with_late_labels(events, 6000))
    assert len(rows) == 8000
    for event in events[:8000]:
        own = {"x": event["x"], f"session={event['session']}": 1}
        assert rows[event["id"]] in (own, {"x": event["x"], MARKER: 0})
    assert MARKER in rows["e7000"]


def test_a_full_vocabulary_of_format_1_heals():
    model, pipeline = model_for(learner="logistic")
    model.forgetting.stop()
    early, late = sessions(10, 30_000), sessions(11, 6000, first=30_000)
    young = errors(predictions(pipeline, early), early)[:6000].mean()
    assert any("full" in warning for warning in pipeline.report()["warnings"])
    healing, pipeline = model_for(learner="logistic")
    healing.restore(model.state() | {"forgetting": forgetting()})
    assert errors(predictions(pipeline, late), late)[1000:].mean() < young + 0.02
    assert not any("full" in warning for warning in pipeline.report()["warnings"])
    assert not healing.export()["reading"]["hashed"]
    assert f"session={late[-1]['session']}" in names(healing)


def test_long_names_are_forgotten_to_keep_within_the_cap_on_bytes(monkeypatch):
    monkeypatch.setattr(vocabulary, "CAP_BYTES", 50_000)
    model, pipeline = model_for(learner="perceptron")
    learn(pipeline, [event | {"session": event["session"] + "z" * 150} for event in sessions(12, 6000)])
    assert 30_000 < sum(map(len, names(model))) < 50_000
    assert not any(name.startswith("#") for name in names(model))


def test_a_frozen_model_and_a_later_pass_forget_nothing():
    model, pipeline = model_for(learner="perceptron")
    pipeline.begin_pass()
    learn(pipeline, events := sessions(13, 12_000))
    saved, known = pipeline.snapshot(), names(model) - {""}
    frozen = snapshot.load(saved, replace(snapshot.stored_settings(saved), freeze=True))
    before = frozen.fingerprint()
    learn(Pipeline(frozen, baselines="none"), events)
    assert frozen.fingerprint() == before
    pipeline.begin_pass()
    learn(pipeline, events)
    assert known < names(model)


def test_the_export_has_each_weight_under_its_own_name():
    model, pipeline = model_for(learner="perceptron", scale="none")
    learn(pipeline, events := sessions(14, 20_000))
    exported, asked = model.export(), [{"x": 0.5, "session": e["session"]} for e in events[::37]]
    ((label, weights),) = exported["weights"].items()
    scores = [
        exported["bias"][label] + weights["x"] / 2 + weights.get(f"session={e['session']}", 0) for e in asked
    ]
    assert [json.loads(answer)["score"] for answer in pipeline.predict(asked)] == pytest.approx(scores)
    assert "" not in weights


def test_parallel_learners_do_not_give_each_other_back_what_they_forgot():
    group = [model_for(learner="logistic") for _ in range(2)]
    for turn in range(12):
        for k, (_, pipeline) in enumerate(group):
            learn(pipeline, latest := sessions(turn * 2 + k, 2000, first=(turn * 2 + k) * 2000))
        updates = [pipeline.model_update() for _, pipeline in group]
        for k, (_, pipeline) in enumerate(group):
            pipeline.average({1 - k: updates[1 - k]})
    for model, _ in group:
        assert not any(name.startswith("#") for name in names(model))
        assert names(model).isdisjoint(f"session=s{s}" for s in range(8000, 20_000))
    update, model = model_updates.load(group[1][1].model_update()), group[1][0]
    assert "" in names(model)
    assert set(update.features) == names(model) - {""}
    ((label, weights),) = model.export()["weights"].items()
    name = f"session={latest[-1]['session']}"
    column = update.rules["logistic"].weights[update.features.index(name), update.class_names.index(label)]
    assert 2 * column == pytest.approx(weights[name])


@pytest.mark.parametrize("learner", ["perceptron", "logistic"])
def test_the_estimators_quick_paths_forget_where_the_general_one_does(learner):
    rng = np.random.default_rng(15)
    # Keys that last long enough to become plain numbers; old ones then come back, beside levels and frames.
    keys = [[f"k{i // 12 if i < 2400 else rng.integers(200)}.{k}" for k in range(12)] for i in range(3000)]
    events = [dict(zip(["x", *own], rng.normal(size=13).tolist(), strict=True)) for own in keys]
    for i in range(5, 3000, 9):
        events[i]["session"] = f"s{i}"
    frame = pd.DataFrame(rng.normal(size=(700, 3)), columns=["x", "k150.0", "k199.1"])
    quick, (model, general) = Classifier(learner), model_for(learner=learner)
    for part in events[:2400], frame.to_dict("records"), events[2400:]:
        labels = [bool(event["x"] > rng.normal()) for event in part]
        learn(general, [event | {"label": label} for event, label in zip(part, labels, strict=True)])
        if len(part) == len(frame):
            for start in range(0, len(frame), 100):
                quick.learn_many(frame[start : start + 100], pd.Series(labels[start : start + 100]))
        else:
            for event, label in zip(part, labels, strict=True):
                quick.learn_one(event, label)
    assert model.forgetting.count > 3
    assert quick.report()["fingerprint"] == general.fingerprint()


def test_a_forgotten_field_leaves_nothing_behind():
    model, pipeline = model_for(learner="logistic", events=EventSettings(categorical=("a:b",)))
    event = {"x": 1.5, "a": "red", "a:b": "kept", "ab": 2, "u": {"n": 3, "t": "go go now"}}
    learn(pipeline, [*(event | {"label": i % 2, "x": i} for i in range(300)), event | {"id": "late"}])
    model.forget_fields(["a", "u"])
    assert names(model) - {""} == {"x", "a:b=kept", "ab"}
    assert set(pipeline.report()["fields"]) == {"x", "a:b", "ab"}
    model = snapshot.load(pipeline.snapshot())
    rows = learned_rows(model, pipeline, [{"id": "new", "z": 7, "label": 0}, {"id": "late", "label": 1}])
    assert rows == {"new": {"z": 7}, "late": {"x": 1.5, "a:b=kept": 1, "ab": 2}}


def test_records_that_only_shared_a_number_are_no_duplicates():
    _, pipeline = model_for(learner="perceptron", events=EventSettings(categorical=("session",)))
    labels = np.random.default_rng(16).integers(2, size=9000).tolist()
    events = [{"id": i, "session": f"s{i}", "label": label} for i, label in enumerate(labels)]
    for stream in events[:4000], with_late_labels(events[4000:], 3000):
        learn(pipeline, stream)
        assert not [suspect for suspect in pipeline.report()["suspects"] if "same" in suspect["why"]]


def test_the_additive_member_goes_on_learning_new_levels_once_its_terms_have_filled(monkeypatch):
    monkeypatch.setattr(vocabulary, "CAP", 1 << 20)
    monkeypatch.setattr(terms, "MAX_CELLS", 1 << 17)  # 6,144 terms, and 2,048 shared
    for module in terms, base_learners:
        monkeypatch.setattr(module, "RARE", 2048)
    pipeline, mistakes = model_for(learner="auto")[1], [0]
    for k in range(4):
        learn(pipeline, sessions(k, 20_000, first=20_000 * k))
        mistakes.append(pipeline.report()["learners"]["additive"]["mistakes"])
    young, *_, old = np.diff(mistakes) / 20_000
    assert old < young + 0.02


def test_river_goes_on_when_words_take_the_places_of_numbers(monkeypatch):
    monkeypatch.setattr(vocabulary, "CAP", 256)
    model = model_for(learner="perceptron")[0]
    pipeline = Pipeline(model, baselines="all", finite=True)
    words = ["".join(letters) for letters in itertools.product("abcdefghij", repeat=3)]
    learn(pipeline, [{"label": i % 2, "c": "red", f"n{i // 3}": i} for i in range(900)])
    learn(pipeline, [{"label": i % 2, "c": "red", "t": f"see the {words[i // 3]}"} for i in range(900)])
    report = pipeline.report(ended=True)
    assert model.forgetting.count > 5
    assert not [warning for warning in report["warnings"] if "river" in warning]

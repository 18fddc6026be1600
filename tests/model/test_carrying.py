"""One model takes over the events that wait in another."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from stream_perc.decode.settings import EventSettings
from stream_perc.errors import UserError
from stream_perc.features import vocabulary
from stream_perc.join import transfer
from stream_perc.model.model import Model
from stream_perc.persistence import snapshot
from stream_perc.pipeline import Pipeline
from stream_perc.settings import ModelSettings
from tests.streams import as_events, cuts, planted, predictions

PLAIN = ModelSettings(learner="perceptron")
TIMED = replace(PLAIN, label_wait=1_000_000, default_label="no", events=EventSettings(time="t"))
ALL = np.ones(transfer.PARTITIONS, np.bool_)


def fed(model, *parts):
    pipeline = Pipeline(model, baselines="none")
    for part in parts:
        predictions(pipeline, part)
    return model


def copy(model):
    return snapshot.load(snapshot.dump(model))


def rolled_back(saved, current):
    model = copy(saved)
    model.clear_waiting()
    model.take_waiting(copy(current), ALL)
    model.reset_metrics()
    return copy(model)


def unlabelled(events):
    return [{name: value for name, value in event.items() if name != "label"} for event in events]


def labels_of(events):
    return [{"id": event["id"], "label": event["label"]} for event in events]


def waiting_rows(model):
    """By id, each waiting event's values by feature name."""
    names, found = model.features.vocabulary.names(), {}
    for part in transfer.read(model._join._store):
        for i, key in enumerate(part.origins.ids.tolist()):
            row = part.rows.take(np.array([i]))
            assert (np.diff(row.indices) > 0).all()
            found[key] = dict(zip([names[j] for j in row.indices], row.data.tolist(), strict=True))
    return found


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(transfer, "_PART_WORDS", 500)


def test_a_model_that_takes_over_its_own_events_is_unchanged():
    events = [event | {"t": 10 * i} for i, event in enumerate(as_events(*planted(0, 400, classes=3)))]
    model = fed(Model(TIMED), unlabelled(events), labels_of(events[::3]), [{"id": "early", "label": "c1"}])
    assert model.report()["waiting"] == 100
    assert rolled_back(model, model).fingerprint() == model.fingerprint()


def test_a_model_from_before_the_positive_class_was_renamed_takes_over_the_events():
    events, before = as_events(*planted(0, 300)), replace(PLAIN, positive="c1")
    saved = fed(Model(before), events[:200])
    renamed = replace(before, positive="fraud", rename_class=(("c1", "fraud"),))
    current, late = snapshot.load(snapshot.dump(saved), renamed), events[200:]
    published = predictions(Pipeline(current, baselines="none"), unlabelled(late))
    report = fed(rolled_back(saved, current), labels_of(late)).report()
    wrong = [
        (p["prediction"] == "fraud") != (e["label"] == "c1") for p, e in zip(published, late, strict=True)
    ]
    assert (report["labelled"], report["mistakes"]) == (100, sum(wrong))


@pytest.mark.parametrize("seed", range(3))
def test_labels_are_learned_by_name_and_scored_against_what_was_published(seed):
    events = as_events(*planted(seed, 900, classes=4, noise=0.05))
    events = [event | {"shop": f"s{i // 40}"} for i, event in enumerate(events)]
    older = [event for event in events[:300] if event["label"] != "c3"]
    saved = fed(Model(PLAIN), older)
    junk = [{"junk": i, "shop": f"junk {i}", "label": "junk"} for i in range(40)]
    current, late = fed(Model(PLAIN), junk[:20], events[300:600][::-1], junk[20:]), events[600:]
    published = predictions(Pipeline(current, baselines="none"), unlabelled(late))
    assert {"c3", "junk"} & {p["prediction"] for p in published}

    model, reports = rolled_back(saved, current), []
    assert waiting_rows(model) == waiting_rows(current)
    assert model.classes.names == saved.classes.names and "junk" not in model.features.vocabulary.names()
    for slices in ([slice(0, None)], cuts(seed, len(late), 40)):
        predictions(pipeline := Pipeline(copy(model), baselines="none"), labels_of(late), slices)
        reports.append(pipeline.report())
    report = reports[0]
    assert report == reports[1] and "junk" not in report["classes"]
    assert (report["labelled"], report["waiting"], report["warnings"]) == (len(late), 0, [])
    assert report["mistakes"] == sum(
        p["prediction"] != e["label"] for p, e in zip(published, late, strict=True)
    )
    # The saved model, had it met those events itself, would have learned the same.
    saved.classes.usage.expect("c3")
    assert pipeline.export() == fed(saved, unlabelled(late), labels_of(late)).export()


def test_a_second_rollback_still_knows_what_was_published():
    first, empty = fed(Model(PLAIN), [{"x": 1, "label": "new"}], [{"id": 1, "x": 1}]), Model(PLAIN)
    saved = fed(Model(PLAIN), [{"x": 1, "label": "old"}])
    report = fed(rolled_back(saved, rolled_back(empty, first)), [{"id": 1, "label": "new"}]).report()
    assert (report["labelled"], report["mistakes"]) == (1, 0)


def test_the_clock_held_labels_early_labels_and_ended_ids_go_along():
    saved = fed(
        Model(TIMED), [{"id": "stale", "x": 1, "t": 0}, {"id": "other", "x": 2, "t": 0, "label": "b"}]
    )
    history = [
        {"id": "stale", "x": 1, "t": 0},
        {"id": "stale", "label": "junk", "t": 1},
        {"id": "held", "x": 1, "t": 5000},
        {"id": "held", "label": "a", "t": 5001},
        {"id": "silent", "x": 1, "t": 5002},
        {"id": "early", "label": "b", "t": 5003},
    ]
    current = fed(Model(TIMED), history)
    model = rolled_back(saved, current)
    assert model.state()["join"]["clock"] == current.state()["join"]["clock"]
    later = [{"id": "stale", "label": "b", "t": 5004}, {"id": "early", "x": 1, "t": 5005}]
    report = fed(model, later, [{"id": "last", "x": 1, "t": 9000}]).report()
    assert (report["classes"], report["version"], report["waiting"]) == (["a", "no", "b"], 3, 1)
    counts = {name: report["join"][name] for name in ("changed", "defaulted", "dropped", "unmatched")}
    assert counts == {"changed": 1, "defaulted": 1, "dropped": 0, "unmatched": 0}
    assert not model.classes.knows("junk")


def test_a_held_label_that_the_saved_model_refuses_leaves_its_event_waiting_for_another():
    history = [{"id": 1, "x": 1, "t": 0}, {"id": 1, "label": "junk"}, {"id": 2, "label": "junk"}]
    model = rolled_back(Model(replace(TIMED, classes=("no", "yes"))), fed(Model(TIMED), history))
    later = [{"id": 2, "x": 1, "t": 1}, {"id": 1, "label": "yes"}, {"id": 3, "x": 1, "t": 5000}]
    report = fed(model, later).report()
    assert (report["classes"], report["join"]["joined"]) == (["yes", "no"], 1)


def test_a_class_that_only_held_labels_bring_outlasts_their_wait():
    usual = [{"x": i % 2, "t": 0, "label": "ab"[i % 2]} for i in range(2000)]
    current = fed(Model(TIMED), [{"id": i, "x": 9, "t": 0, "label": "new"} for i in range(5)])
    model = rolled_back(fed(Model(TIMED), usual), current)
    report = fed(model, usual, [{"x": 1, "t": 5000}] * 10).report()
    assert (report["classes"], report["version"]) == (["new", "a", "b"], 2005)


def test_under_positive_the_rest_stay_one_class():
    settings = replace(TIMED, positive="yes")
    history = [{"id": i, "x": 1, "t": 0, "label": label} for i, label in enumerate(["b", "yes", "c"])]
    model = rolled_back(Model(settings), fed(Model(settings), history))
    report = fed(model, [{"id": "last", "x": 1, "t": 5000}]).report()
    assert (report["version"], report["classes"]) == (3, ["no", "yes"])


@pytest.mark.parametrize(("source_cap", "target_cap"), [(1000, 8), (8, 8), (8, 1000)])
def test_hashed_features_go_where_the_model_would_put_their_names(monkeypatch, source_cap, target_cap):
    def capped(cap):
        model = Model(PLAIN)
        model.features.vocabulary._cap = cap
        return fed(model, [{"label": "a", **{f"early{j}": 1 for j in range(10)}}])

    monkeypatch.setattr(vocabulary, "BUCKETS", 16)
    events = [{"id": i, **{f"late{i + j}": j + 1 for j in range(6)}} for i in range(20)]
    model = capped(target_cap)
    model.take_waiting(fed(capped(source_cap), events), ALL)
    expected = waiting_rows(fed(capped(target_cap), events))
    assert waiting_rows(model) == (expected if target_cap == 8 else {key: {} for key in expected})
    assert ("vocabulary is full" in str(model.report()["warnings"])) == (target_cap == 8)


def test_an_event_from_a_file_that_several_tasks_hold_waits_once():
    task = fed(Model(PLAIN), [{"id": 1, "x": 1}])
    model = rolled_back(task, task)
    model.take_waiting(task, ALL)
    assert model.report()["waiting"] == 1


@pytest.mark.parametrize(
    ("settings", "option"),
    [
        (replace(TIMED, events=EventSettings(id=("key",), time="t")), "--id"),
        (replace(TIMED, label_wait=None), "--label-wait"),
    ],
)
def test_events_that_would_mean_something_else_are_not_taken(settings, option):
    with pytest.raises(UserError, match=option):
        Model(settings).take_waiting(Model(TIMED), ALL)


def test_it_needs_little_memory_beyond_the_events_themselves(monkeypatch):
    monkeypatch.setattr(transfer, "_PART_WORDS", 10_000)
    current = fed(Model(PLAIN), [{"id": i, "x": [i / 7] * 100} for i in range(20_000)])
    model = rolled_back(Model(PLAIN), fed(Model(PLAIN), [{"id": -1, "x": 1}]))
    tracemalloc.start()
    try:
        model.take_waiting(current, ALL)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert model.report()["waiting"] == 20_001 and peak < 1.2 * model.report()["join"]["waiting_bytes"]

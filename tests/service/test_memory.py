"""How many copies of a large model are in memory at once."""

import gc
import threading
import tracemalloc
import weakref
from dataclasses import replace

import pytest

from stream_perc.join import store
from stream_perc.persistence import snapshot
from stream_perc.pipeline import Pipeline
from stream_perc.service import restorer
from tests.service.faults import FaultyBroker
from tests.service.harness import PERCEPTRON, events
from tests.streams import pipeline_for, predictions


def peak(call):
    call()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_storing_and_loading_each_copy_the_waiting_events_once(monkeypatch):
    monkeypatch.setattr(store, "_PIECE", 10_000)
    pipeline = pipeline_for(learner="perceptron")
    predictions(pipeline, [{"id": i, "x": [i / 7] * 100} for i in range(20_000)])
    data, empty = pipeline.snapshot(), pipeline_for(learner="perceptron").snapshot()
    assert Pipeline(snapshot.load(data), baselines="none").report()["waiting"] == 20_000
    assert peak(pipeline.snapshot) < 1.3 * len(data)
    assert peak(lambda: snapshot.load(data)) - peak(lambda: snapshot.load(empty)) < 1.3 * len(data)


@pytest.mark.parametrize("cause", ["a failed commit", "another setting"])
def test_a_large_model_is_unloaded_before_the_next_is_loaded(stage, monkeypatch, cause):
    stream, models, load = events(200), weakref.WeakSet(), snapshot.load
    stage.send(stream[:100])
    stage.run()
    beside = []

    def counting(*arguments):
        beside.append(len(models))
        models.add(model := load(*arguments))
        return model

    monkeypatch.setattr(restorer, "_UNLOAD_BYTES", 0)
    monkeypatch.setattr(snapshot, "load", counting)
    stage.send(stream[100:])
    gc.collect()
    if cause == "another setting":
        report = stage.run(replace(PERCEPTRON, max_waiting=7))
    else:
        report = stage.run(broker=FaultyBroker(stage.broker, "commit"))
    assert beside == [0, 0]
    stage.assert_undisturbed(report)


def test_a_takeover_waits_for_a_request_to_let_go_of_the_old_model(stage, monkeypatch):
    models, beside, load = weakref.WeakSet(), [], snapshot.load
    entered, answer = threading.Event(), threading.Event()

    def counting(*arguments):
        beside.append(len(models))
        models.add(model := load(*arguments))
        return model

    def slow_export(pipeline):
        entered.set()
        answer.wait(60)

    monkeypatch.setattr(restorer, "_UNLOAD_BYTES", 0)
    monkeypatch.setattr(snapshot, "load", counting)
    monkeypatch.setattr(Pipeline, "export", slow_export)
    stage.send(events(100))
    with stage.service() as old:
        stage.drain(old)
        with stage.service(replace(PERCEPTRON, max_waiting=7)) as new:
            new.reaches("standby")
            threading.Thread(target=new.export).start()
            assert entered.wait(60)
            old.stop()
            new.until(lambda: all(task.replica is None for task in new._tasks.values()))
            threading.Timer(0.5, answer.set).start()
            new.reaches("active")
    assert len(beside) > 1 and not any(beside)

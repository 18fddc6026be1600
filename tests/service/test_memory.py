"""How many copies of a large model are in memory at once."""

import gc
import tracemalloc
import weakref
from dataclasses import replace

import pytest

from stream_perc.model import snapshot
from stream_perc.service import replica
from tests.service.faults import FaultyLog
from tests.service.harness import PERCEPTRON, events
from tests.streams import pipeline_for, predictions


def test_loading_copies_the_waiting_events_once():
    pipeline = pipeline_for(learner="perceptron")
    predictions(pipeline, [{"id": i, "x": [i / 7] * 100} for i in range(20_000)])
    data = snapshot.dump(pipeline.model)
    snapshot.load(data)
    tracemalloc.start()
    try:
        assert snapshot.load(data).join.waiting == 20_000
        assert tracemalloc.get_traced_memory()[1] < 1.3 * len(data)
    finally:
        tracemalloc.stop()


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

    monkeypatch.setattr(replica, "_TOO_LARGE_TWICE", 0)
    monkeypatch.setattr(snapshot, "load", counting)
    stage.send(stream[100:])
    gc.collect()
    if cause == "another setting":
        report = stage.run(replace(PERCEPTRON, max_waiting=7))
    else:
        report = stage.run(log=FaultyLog(stage.log, "commit"))
    assert beside == [0, 0]
    stage.assert_undisturbed(report)

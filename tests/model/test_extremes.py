"""No accepted record stops the model, its report or its snapshot, or makes it depend on the batches."""

import json
import os
import tracemalloc

import msgspec
import numpy as np
import pytest

from stream_perc.decode.settings import EventSettings
from stream_perc.features import classes
from stream_perc.learners.linear import pocket, scaled
from stream_perc.model.model import Model
from stream_perc.persistence import snapshot
from stream_perc.pipeline import Pipeline
from stream_perc.settings import LEARNERS, ModelSettings
from tests.extremes import extreme_records, settings_for
from tests.streams import as_events, as_records, cuts, pipeline_for, planted, predictions

SEEDS = int(os.environ.get("STREAM_PERC_TEST_SEEDS", "4"))
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def outputs(pipeline, records):
    """By offset, each record's prediction or rejection."""
    outcome = pipeline.step(pipeline.decode(records))
    by_position = dict(zip(outcome.predicted.tolist(), outcome.predictions.tolist(), strict=True))
    return {int(records.offset[i]): output for i, output in (by_position | outcome.rejections).items()}


def check(settings, records, slices):
    whole, restarted = (Pipeline(Model(settings), baselines="none") for _ in range(2))
    expected, published = outputs(whole, records), {}
    for cut in slices:
        published |= outputs(restarted, records.take(cut))
        json.dumps(restarted.report(), allow_nan=False)
        restarted = Pipeline(snapshot.load(restarted.snapshot()), baselines="none")
    assert published == expected
    for prediction in (json.loads(output) for output in expected.values() if isinstance(output, bytes)):
        assert np.isfinite([prediction["score"], *prediction["probabilities"].values()]).all()
    assert restarted.fingerprint() == whole.fingerprint()
    assert snapshot.load(restarted.snapshot()).report(True) == snapshot.load(whole.snapshot()).report(True)
    for answer in (whole.report(ended=True), whole.export()):
        assert msgspec.json.decode(msgspec.json.encode(answer)) == json.loads(
            json.dumps(answer, allow_nan=False)
        )
    restarted.average({1: whole.model_update()})
    assert outputs(restarted, records.take(slice(20))).keys() <= set(records.offset[:20].tolist())
    json.dumps(restarted.report(), allow_nan=False)


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("turn", range(SEEDS))
def test_extreme_records_give_one_model_however_they_are_cut(turn, learner):
    seed = turn * len(LEARNERS) + LEARNERS.index(learner)
    check(settings_for(seed, learner), extreme_records(seed, 400), cuts(seed, 400, 6))


@pytest.mark.parametrize("fields", [("id",), ("id", "x00")])
@pytest.mark.parametrize("spelling", [b"1%024d", b"-1%024d", b"1%de999", b'"1%024d"'])
def test_a_witness_with_huge_ids_and_labels_is_saved_reported_and_shared(spelling, fields):
    points, labels = planted(0, 400, width=2, noise=0.2)
    line = b'{"id":%s,"x00":%f,"x01":%f,"label":%d}'
    values = [line % (spelling % i, *points[i], 10**24 + int(labels[i])) for i in range(400)]
    settings = ModelSettings(EventSettings(id=fields, copy=("id",)), learner="perceptron", window=50)
    check(settings, as_records(values), cuts(0, 400))

    pipeline = Pipeline(Model(settings), baselines="none")
    published = outputs(pipeline, as_records(values))
    assert spelling.strip(b'"') % 7 in published[8]
    report = pipeline.report(ended=True)
    assert report["classes"] == [10**24, 10**24 + 1]
    named = {record["id"][0] if fields[1:] else record["id"] for record in report["certificate"]["witness"]}
    assert set() < named <= {(spelling.strip(b'"') % i).decode() for i in range(400)}


def test_records_whose_witness_would_overflow_give_none():
    pipeline = pipeline_for(learner="perceptron", scale="unit", bias=False)
    predictions(pipeline, [{"x": 5e-324, "label": 0}, {"x": 1.0, "label": 1}])
    assert pipeline.report(ended=True)["certificate"]["witness"] == []


def test_a_row_wider_than_the_pockets_sample_is_learned():
    rng = np.random.default_rng(0)
    wide = {f"t{k}": "".join(map(chr, 0x4E00 + rng.permutation(20_000))) for k in range(17)}
    events = as_events(*planted(0, 400, margin=0.3))
    events[300] = json.dumps(wide | {"label": "c1"}, ensure_ascii=False).encode()
    pipeline = pipeline_for(learner="pocket")
    published = predictions(pipeline, events)
    assert snapshot.load(pipeline.snapshot()).features.vocabulary.size > pocket.ENTRIES
    assert pipeline.version == 400
    assert sum(p["prediction"] != e["label"] for p, e in zip(published[301:], events[301:], strict=True)) < 5


@pytest.mark.parametrize("seed", range(3))
def test_a_class_is_refused_once_the_features_leave_no_room_for_it(seed, monkeypatch):
    monkeypatch.setattr(classes, "MAX_WEIGHTS", 3000)
    events = [{"x": [i] * (500 if i == 8 else 2), "label": i // 3 % 10} for i in range(60)]
    settings = ModelSettings(learner="perceptron")
    check(settings, as_records(events), cuts(seed, 60, 3 + 10 * seed))

    pipeline = Pipeline(Model(settings), baselines="none")
    predictions(pipeline, events)
    report = pipeline.report()
    assert (report["classes"], report["rejected_by_reason"]) == ([*range(6)], {"too_many_classes": 24})
    assert "too many features for more than 6 classes" in report["rejections"][0]["message"]


def test_rows_that_lack_many_centred_numbers_take_bounded_memory(monkeypatch):
    events = [*({"x": [i] * 2000, "label": i} for i in range(2)), *({"y": i} for i in range(2000))]
    expected = predictions(pipeline_for(learner="perceptron"), events)
    monkeypatch.setattr(scaled, "MAX_INDICATORS", 20_000)
    tracemalloc.start()
    try:
        assert predictions(pipeline_for(learner="perceptron"), events) == expected
        assert tracemalloc.get_traced_memory()[1] < 2000 * 2000 * 12 // 2
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("learner", LEARNERS)
def test_partitions_whose_scales_are_far_apart_stay_finite_when_mixed(learner):
    pipelines = [pipeline_for(learner=learner) for _ in range(2)]
    for turn in range(4):
        for partition, pipeline in enumerate(pipelines):
            points, labels = planted(turn, 300, width=2, noise=0.1)
            unit = [1e-150, 1e139, 1e-90, 1e300][(turn + partition) % 4]
            published = predictions(pipeline, as_events(points * unit, labels))
            assert all(prediction["score"] is not None for prediction in published)
        shares = [pipeline.model_update() for pipeline in pipelines]
        for partition, pipeline in enumerate(pipelines):
            pipeline.average({1 - partition: shares[1 - partition]})
            json.dumps([pipeline.report(), pipeline.export()], allow_nan=False)

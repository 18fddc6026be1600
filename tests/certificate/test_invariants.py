"""What must hold on every stream, tried on awkward ones."""

import json

import numpy as np
import pytest

from stream_perc.core.packing import pack
from stream_perc.persistence import snapshot
from tests.certificate import exact
from tests.certificate.trials import Run
from tests.streams import as_events, cuts, planted

SCALES = ["standard", "none", "unit"]


def awkward(seed, noise, bias, count=700):
    """Odd units, missing values, a feature and a class that come late, and an outlier or two.

    But for the noise, a linear rule on the raw values (missing read as 0) gives the labels.
    """
    rng = np.random.default_rng(seed)
    width, classes = rng.integers(2, 7), rng.choice([2, 2, 3, 4])
    points = rng.normal(size=(count, width)) + rng.normal(size=width) * bias
    points[rng.random(points.shape) < rng.choice([0, 0.1, 0.5])] = 0
    points[: rng.choice([0, count // 2]), -1] = 0
    for row in rng.integers(count, size=rng.integers(3)):
        points[row, rng.integers(width)] = rng.choice([1e-100, 1e6, -1e12, 1e100])
    scores = points @ rng.normal(size=(width, classes)) + rng.normal(size=classes) * bias / 2
    ranked, labels = np.sort(scores, axis=1), scores.argmax(axis=1)
    flipped = rng.random(count) < noise
    labels[flipped] = (labels[flipped] + rng.integers(1, classes, flipped.sum())) % classes
    late = (labels == 2) & (np.arange(count) < count // 2)
    points *= 10.0 ** rng.integers(-3, 6, width)
    return [
        {"id": i, "label": f"c{labels[i]}", **{f"x{j}": x for j, x in enumerate(points[i].tolist()) if x}}
        for i in np.flatnonzero((ranked[:, -1] > ranked[:, -2]) & ~late & points.any(axis=1)).tolist()
    ]


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("seed", range(12))
def test_updates_never_pass_the_bound(seed, scale):
    bias = seed % 3 > 0
    events = awkward(seed, [0, 0.01, 0.3][seed // 3 % 3], bias)
    run = Run(scale=scale, bias=bias, window=[2000, 64, 7][seed % 4 % 3])
    for cut in [*(slice(i, i + 1) for i in range(6)), *(slice(i, i + 45) for i in range(6, len(events), 45))]:
        report = run.feed(events[cut]).report()
        json.dumps(report, allow_nan=False)
        if report["bound"] is not None:
            assert report["updates"] <= report["bound"] * (1 + 1e-9)
            assert report["ratio"] == (report["updates"] and report["updates"] / report["bound"])
    assert report["bound"] is not None


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("seed", range(20))
def test_a_separable_stream_gets_no_witness(seed, scale):
    bias = seed % 3 > 0
    report = Run(awkward(seed, 0, bias), scale=scale, bias=bias, window=100).report(ended=True)
    assert (report["kind"], report["witness"], report["witness_age"]) == ("novikoff", [], None)


@pytest.mark.parametrize("scale", SCALES)
def test_a_threshold_on_a_clock_gets_no_witness(scale):
    """Neighbours differ by one part in 1e10, which is within the tolerance promised for a witness."""
    times = np.random.default_rng(0).permutation(600).tolist()
    events = [{"label": time < 300, "reading": 5e10 + time} for time in times]
    assert Run(events, scale=scale).report(ended=True)["witness"] == []


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("seed", range(20))
def test_a_witness_holds_on_the_raw_records(seed, scale):
    bias = seed % 3 > 0
    events = awkward(seed, 0.1, bias)
    witness = Run(events, scale=scale, bias=bias, window=[2000, 150][seed % 2]).report(ended=True)["witness"]
    parts = exact.check_witness(witness, events, bias)
    parts /= np.maximum(np.abs(parts).max(axis=0), 1e-300)
    assert not exact.separable(parts / np.abs(parts).max(axis=1, keepdims=True))


@pytest.mark.parametrize(
    ("seed", "noise", "count"), [(1, 0, 700), (2, 0.1, 700), (3, 0.002, 9000), (4, 0, 16_000), (9, 0, 16_000)]
)
def test_cuts_reports_and_restarts_change_nothing(seed, noise, count):
    events = awkward(seed, noise, True, count)
    whole, run = Run(events, window=300), Run(window=300)
    for cut in [slice(0, 3), slice(3, 100), *(slice(c.start + 100, c.stop + 100) for c in cuts(seed, count))]:
        run.feed(events[cut]).report(ended=cut.stop % 2 == 0)
        run = Run(model=snapshot.load(snapshot.dump(run.model)))
    assert pack(run.model.state()["certificate"]) == pack(whole.model.state()["certificate"])
    assert (run.report(), run.report(ended=True)) == (whole.report(), whole.report(ended=True))


def test_cuts_and_restarts_change_nothing_while_witnesses_are_deferred():
    events = as_events(*planted(5, 20_000, 2, noise=0.2))
    whole, run, deferred = Run(events, window=300), Run(window=300), set()
    for cut in cuts(5, len(events)):
        report = run.feed(events[cut]).report()
        deferred.add(run.model.state()["certificate"]["certificate"]["tracker"]["deferred"]["filled_at"])
        run = Run(model=snapshot.load(snapshot.dump(run.model)))
        assert run.report() == report
    assert len(deferred) > 3
    assert pack(run.model.state()["certificate"]) == pack(whole.model.state()["certificate"])
    assert run.report() == whole.report()


def test_a_witness_that_was_deferred_is_recent_and_holds():
    events = as_events(*planted(6, 50_000, 3, noise=0.2))
    order = {event["id"]: at for at, event in enumerate(events)}
    for turn, report in enumerate(Run(events[:1000], window=300).reports(events[1000:], 700)):
        assert report["verdict"] in ("noisy", "drifting")
        assert min(order[entry["id"]] for entry in report["witness"]) > 1700 + 700 * turn - 7 * 300
        if turn % 8 == 0:
            exact.check_witness(report["witness"], events)


def test_the_tracker_resumes_when_the_noise_ends():
    points, labels = (part[:12_000] for part in planted(7, 40_000, 3, margin=0.5))
    labels[:6000:4] ^= 1
    verdicts = [report["verdict"] for report in Run(window=300).reports(as_events(points, labels), 300)]
    assert verdicts[19] == "noisy"
    assert set(verdicts[-8:]) <= {"separable", "converged"}


def test_replays_of_the_warm_up_never_lower_the_counter():
    points, labels = planted(0, 300, noise=0.2)
    events = [{"label": int(label), "x": point.tolist()} for point, label in zip(points, labels, strict=True)]
    steps = np.diff([0, *(report["updates_total"] for report in Run().reports(events, 1))])
    assert set(steps) == {0, 1}


def test_no_events():
    report = Run().report(ended=True)
    assert (report["verdict"], report["updates"], report["ratio"]) == ("warming_up", 0, 0)
    assert report["radius"] is report["margin"] is report["bound"] is None


def test_a_zero_vector_is_its_own_witness():
    events = [{"id": 1, "label": "a", "x": 1}, {"id": 2, "label": "b", "x": 0}]
    assert Run(events, bias=False).report(ended=True)["witness"] == [{"id": 2, "weight": 1, "label": "b"}]


@pytest.mark.parametrize("scale", SCALES)
def test_a_witness_holds_on_levels_and_tags(scale):
    rng, names = np.random.default_rng(0), ["red", "green", "blue", "small", "large", "round", "flat"]
    events, spelled_out = [], []
    for i in range(500):
        level, words, size = str(rng.choice(names)), rng.choice(names, 3, replace=False), rng.normal(50, 3)
        common = {"id": i, "label": int(rng.integers(2)), "size": size}
        events.append(common | {"kind": level, "tags": words.tolist()})
        spelled_out.append(common | {f"kind={level}": 1} | {f"tags={word}": 1 for word in words})
    exact.check_witness(Run(events, scale=scale).report(ended=True)["witness"], spelled_out)

"""The bound and the witness while features are forgotten, against the raw records."""

import math
from collections import Counter

import numpy as np
import pytest

from stream_perc.decode.settings import EventSettings
from stream_perc.features import vocabulary
from tests.churn import model_for
from tests.evaluation.streams import with_late_labels
from tests.streams import as_records, cuts

LEVELS = EventSettings(categorical=("user",))


@pytest.fixture(autouse=True)
def tiny_cap(monkeypatch):
    monkeypatch.setattr(vocabulary, "CAP", 256)


def users(seed, count, classes=2, noise=0.0):
    """Each user has a class. Most come a few times in a row, and some come back after being forgotten."""
    rng = np.random.default_rng(seed)
    user = np.arange(count) // 3
    user = np.where(rng.random(count) < 0.2, rng.integers(user + 1), user)
    labels = np.where(rng.random(count) < noise, rng.integers(classes, size=count), user % classes)
    x = rng.integers(3, size=count)
    return [{"id": i, "label": f"c{labels[i]}", "user": f"u{user[i]}", "x": int(x[i])} for i in range(count)]


def certificates(pipeline, events, seed):
    for cut in cuts(seed, len(events), 16):
        pipeline.step(pipeline.decode(as_records(events[cut], cut.start + 1)), publish=False)
        yield pipeline.report()["certificate"]


def residual(witness, events):
    """The largest entry of Σ weight·z, by the records' own names."""
    total = Counter()
    for record in witness:
        event = events[record["id"]]
        assert record["label"] == event["label"]
        rival = record.get("rival", "c0" if event["label"] == "c1" else "c1")
        for name, value in ("bias", 1), ("x", event["x"]), (event["user"], 1):
            total[name, event["label"]] += record["weight"] * value
            total[name, rival] -= record["weight"] * value
    return max(map(abs, total.values()))


@pytest.mark.parametrize("seed", range(12))
def test_the_bound_holds_and_every_witness_cancels_on_the_raw_records(seed):
    noise, delay, scale = [0.0, 0.05][seed % 2], [0, 40, 1500][seed % 3], ["none", "standard"][seed // 6]
    events = users(seed, 5000, classes=2 + seed // 2 % 2, noise=noise)
    model, pipeline = model_for(
        learner="perceptron", scale=scale, events=LEVELS, window=[100, 2000][seed > 7]
    )
    witnesses = 0
    for certificate in certificates(pipeline, with_late_labels(events, delay), seed):
        assert certificate["ratio"] <= 1 + 1e-9
        if witness := certificate["witness"] or certificate["last_witness"]:
            assert residual(witness, events) < 1e-8
            witnesses += 1
    assert model.forgetting.count > 10
    assert bool(witnesses) == bool(noise) or (delay > 1000 and noise)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_norm_of_the_weights_counts_those_that_were_dropped(classes):
    """The oracle is a perceptron for which a name is a new dimension each time that it is numbered."""
    model, pipeline = model_for(learner="perceptron", scale="none", events=LEVELS, window=300)
    events, weights, dropped, updates = users(classes, 2400, classes), {}, 0.0, 0
    for start in range(0, len(events), 4):  # a period
        for i, event in enumerate(events[start : start + 4], start):
            x, label = {"bias": 1, "x": event["x"], f"user={event['user']}": 1}, int(event["label"][1])
            known = max(2, len({earlier["label"] for earlier in events[: min(i, 50) + 1]}))
            scores = sum(value * weights.setdefault(name, np.zeros(classes)) for name, value in x.items())
            rival = max((c for c in range(known) if c != label), key=lambda c: (scores[c], -c))
            if scores[rival] >= scores[label]:
                updates += 1
                for name, value in x.items():
                    weights[name][[label, rival]] += value, -value
        pipeline.step(pipeline.decode(as_records(events[start : start + 4])), publish=False)
        for name in weights.keys() - {"bias", *model.features.vocabulary.names()}:
            dropped += np.square(weights.pop(name)).sum()
    square = (dropped + sum(np.square(w).sum() for w in weights.values())) / (2 if classes == 2 else 1)
    certificate = model._monitor._certificate
    assert dropped > square / 2
    assert certificate.counts.updates == updates
    assert certificate._hinge.length_of_weights() == pytest.approx(math.sqrt(square))


@pytest.mark.parametrize("delay", [0, 1500])
def test_forgetting_refutes_no_true_belief(delay):
    """Users come round again and again, and are forgotten in between, which costs updates without end."""
    events = [{"id": i, "label": f"c{i % 2}", "user": f"u{i % 600}"} for i in range(4000)]
    reference = {"weights": {"c1": {f"user=u{u}": 2.0 * (u % 2) - 1 for u in range(600)}}}
    _, pipeline = model_for(learner="perceptron", scale="none", events=LEVELS, reference=reference)
    *_, last = reports = list(certificates(pipeline, with_late_labels(events, delay), 0))
    assert not any(report["belief_refuted"] for report in reports)
    assert last["updates"] > 0
    if not delay:
        assert last["expected_margin"] == pytest.approx(600**-0.5)
        assert last["updates_total"] > 2 * 600, "the bound of a perceptron that forgets nothing"

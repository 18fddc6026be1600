"""Bounded memory, and what the certificate does at its limits."""

import numpy as np

from stream_perc.certificate import hinge_windows, working_set
from stream_perc.certificate.certificate import Certificate
from stream_perc.core.arrays import Rows
from stream_perc.core.examples import HASHED, NUMBER
from stream_perc.core.packing import pack
from stream_perc.learners.linear.trace import UpdateTrace
from tests.certificate.trials import Run
from tests.streams import as_batch, as_events, planted


def documents(seed, count, words):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        drawn = {f"w{word}": 1 for word in rng.integers(30_000, size=words).tolist()}
        yield {"label": int(rng.integers(2)), "words": drawn}


def test_wide_text_fills_the_limits_and_no_more(monkeypatch):
    monkeypatch.setattr(working_set, "MAX_BYTES", 1_000_000)
    monkeypatch.setattr(hinge_windows, "MAX_ENTRIES", 50_000)
    run, sizes = Run(), []
    for report in run.reports(documents(0, 4000, 300), 500):
        sizes.append(len(pack(run.model.state()["certificate"])))
        assert report["updates"] <= report["bound"]
    assert max(sizes) < 1_000_000 + 12 * (2 * 50_000 + 2 * 200_000) + 2 * 16 * 30_000
    assert (report["verdict"], report["witness"]) == ("undecided", [])


def test_long_ids_count_against_the_limit(monkeypatch):
    monkeypatch.setattr(working_set, "MAX_BYTES", 100_000)
    events = [event | {"id": event["id"].ljust(500, "-")} for event in as_events(*planted(0, 2000))]
    assert 0 < len(Run(events).model._monitor.working_set().origins.ids.data) <= 100_000


def test_a_window_of_too_many_entries_ends_early(monkeypatch):
    monkeypatch.setattr(hinge_windows, "MAX_ENTRIES", 3000)
    report = Run(as_events(*planted(0, 1000, 5, noise=0.1))).report()
    assert report["examples"] == 3000 // 6
    assert 0 < report["updates"] <= report["bound"]


def test_two_labels_for_one_text_are_found_among_many():
    events = [event | {"id": i} for i, event in enumerate(documents(1, 3000, 12))]
    events.append(events[17] | {"id": "copy", "label": 1 - events[17]["label"]})
    witness = Run(events).report(ended=True)["witness"]
    assert [entry["id"] for entry in witness] == [17, "copy"]


def test_hashed_features_prove_nothing():
    def witness(kind):
        raw = as_batch(np.ones((2, 1)), np.array([0, 1]))._replace(kinds=np.array([kind], np.uint8))
        certificate = Certificate(2000)
        certificate.observe(
            UpdateTrace(
                raw, Rows.dense(np.ones((2, 2))), np.ones(2), np.full(2, 2.0), np.array([1, 0], np.int32)
            )
        )
        return certificate.read(True, raw.kinds, 0)[1].witness

    assert (len(witness(NUMBER)), len(witness(HASHED))) == (2, 0)

"""Late labels from JSON to the report."""

from dataclasses import replace

import numpy as np
import pytest

from stream_perc.decode.settings import EventSettings
from stream_perc.model.model import Model
from stream_perc.persistence.snapshot import load
from stream_perc.pipeline import Pipeline
from stream_perc.settings import LEARNERS, ModelSettings
from tests.join import clicks
from tests.streams import as_events, cuts, planted, predictions

TEXTBOOK = ModelSettings(learner="perceptron", scale="none")


def pipeline(settings):
    return Pipeline(Model(settings), baselines="none")


def apart(event):
    """An event without its label, and the label."""
    label = {"id": event["id"], "label": event["label"]}
    return {name: value for name, value in event.items() if name != "label"}, label


def delayed(events, seed, longest):
    delays = np.random.default_rng(seed).integers(0, longest, len(events))
    timed = [
        (i + late * (delay + 0.5), apart(event)[late])
        for i, (event, delay) in enumerate(zip(events, delays, strict=True))
        for late in (0, 1)
    ]
    return [record for _, record in sorted(timed, key=lambda pair: pair[0])]


def plain_mistakes(records):
    """Test, then train when the label comes."""
    weights, waiting, classes, mistakes = np.zeros(6), {}, [], 0
    for record in records:
        if "label" not in record:
            x = np.array([1, *(value for name, value in record.items() if name != "id")])
            guess = classes[-1] if weights @ x > 0 else classes[0] if classes else None
            waiting[record["id"]] = x, guess
            continue
        (x, guess), label = waiting.pop(record["id"]), record["label"]
        mistakes += guess not in (label, None)
        classes += [label] * (label not in classes)
        sign = 1 if label != classes[0] else -1
        if sign * weights @ x <= 0:
            weights += sign * x
    return mistakes


@pytest.mark.parametrize("longest", [3, 50, 2000])
def test_the_mistakes_are_those_of_a_plain_delayed_loop(longest):
    records, late = delayed(as_events(*planted(longest, 1500, noise=0.05)), 0, longest), pipeline(TEXTBOOK)
    assert len(predictions(late, records, cuts(0, len(records)))) == 1500
    report = late.report()
    assert (report["events"], report["labelled"], report["waiting"]) == (3000, 1500, 0)
    assert report["mistakes"] == plain_mistakes(records)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("learner", LEARNERS)
def test_a_label_straight_after_its_event_is_as_good_as_one_in_it(learner, classes):
    events, settings = (
        as_events(*planted(1, 400, classes=classes, noise=0.05)),
        ModelSettings(learner=learner),
    )
    whole, late = pipeline(settings), pipeline(settings)
    records = [record for event in events for record in apart(event)]
    assert predictions(late, records, cuts(1, 800)) == predictions(whole, events)
    for figure in ("mistakes", "learners", "auc", "per_class", "certificate", "fingerprint"):
        assert late.report()[figure] == whole.report()[figure]


@pytest.mark.parametrize("wait", [None, 40_000])
def test_what_waits_is_part_of_the_saved_model(wait):
    records = delayed(as_events(*planted(2, 500, noise=0.05)), 2, 60)
    records = [{**record, "at": clicks.START + 500 * i} for i, record in enumerate(records)]
    settings = ModelSettings(events=EventSettings(time="at"), label_wait=wait)
    whole, resumed, published = pipeline(settings), pipeline(settings), []
    for cut in cuts(2, len(records)):
        published += predictions(resumed, records, [cut])
        resumed = Pipeline(load(resumed.snapshot()), baselines="none")
    assert published == predictions(whole, records)
    assert resumed.report(ended=True) == whole.report(ended=True)


def test_ids_are_compared_as_text_and_may_have_several_fields():
    late = pipeline(replace(TEXTBOOK, events=EventSettings(id=("shop", "order"))))
    events = [{"shop": shop, "order": order, "x": 1} for shop, order in [("a", 11), ("a1", 1), ("b", 11)]]
    predictions(
        late, [*events, {"order": "11", "shop": "a", "label": 1}, {"shop": "b", "order": 1, "label": 1}]
    )
    assert (late.report()["labelled"], late.report()["waiting"], late.report()["join"]["unmatched"]) == (
        1,
        2,
        1,
    )

    late = pipeline(TEXTBOOK)
    predictions(late, [{"id": 7, "x": 1}, {"x": 2}, {"id": "7", "label": 1}, {"id": 2, "label": 0}])
    assert late.report()["labelled"] == 2


def test_a_witness_names_the_events_and_not_their_labels():
    late = pipeline(TEXTBOOK)
    events = [{"id": name, "x": 1} for name in ("é", 5)]
    predictions(late, [*events, {"id": 5, "label": "a"}, {"id": "é", "label": "b"}])
    assert {record["id"] for record in late.report(ended=True)["certificate"]["witness"]} == {"é", 5}


def test_conversions_alone_on_their_own_topic_do_as_well_as_full_labels(kafka_stage):
    stream = clicks.clicks(40_000, seed=0)
    full, (live, replayed) = clicks.with_full_labels(stream), clicks.live_then_replayed(kafka_stage, stream)
    for published in (live, replayed):
        ours = clicks.quality(stream, published)
        assert ours.auc > max(full.auc - 0.01, 0.75)
        assert ours.mean_probability == pytest.approx(ours.rate, rel=0.5)


def test_the_probabilities_of_rare_conversions_are_calibrated():
    stream = clicks.clicks(150_000, seed=1)
    records = clicks.in_time_order(stream.events + stream.conversions)
    ours = clicks.quality(stream, predictions(pipeline(clicks.WAITING), records))
    assert ours.mean_probability == pytest.approx(ours.rate, rel=0.18)

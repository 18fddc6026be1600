"""A click stream in which only conversions are labelled, and what a service makes of it."""

import bisect
import json
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import optimize, special
from sklearn.metrics import roc_auc_score

from stream_perc.decode.settings import EventSettings
from stream_perc.model.model import Model
from stream_perc.pipeline import Pipeline
from stream_perc.settings import ModelSettings
from tests.streams import predictions

MINUTE = 60_000
WAIT = 240 * MINUTE
START = 1_790_000_000_000
FULL = ModelSettings(events=EventSettings(time="at"), positive="converted")
WAITING = replace(FULL, label_wait=WAIT, default_label="no")


class Clicks(NamedTuple):
    events: list[dict]
    conversions: list[dict]
    converted: np.ndarray


class Quality(NamedTuple):
    auc: float
    mean_probability: float
    rate: float
    """Of conversions, among the same clicks."""


def clicks(count, seed, rate=0.002):
    """Two days of them. A conversion comes from two minutes to three hours after its click."""
    rng = np.random.default_rng(seed)
    points, sites = rng.normal(size=(count, 6)).round(3), rng.integers(12, size=count)
    lean = points @ (0.6 * rng.normal(size=6)) + 0.7 * rng.normal(size=12)[sites]
    shift = optimize.brentq(lambda shift: special.expit(lean + shift).mean() - rate, -40, 10)
    converted = rng.random(count) < special.expit(lean + shift)
    times = (START + np.sort(rng.integers(12 * WAIT, size=count))).tolist()
    events = [
        {"id": f"c{i}", "at": times[i], "site": f"s{site}", **{f"x{j}": x for j, x in enumerate(point)}}
        for i, (site, point) in enumerate(zip(sites.tolist(), points.tolist(), strict=True))
    ]
    delays = (2 * MINUTE * 90 ** rng.random(count)).astype(int).tolist()
    conversions = [
        {"id": f"c{i}", "at": times[i] + delays[i], "label": "converted"} for i in np.flatnonzero(converted)
    ]
    return Clicks(events, in_time_order(conversions), converted)


def in_time_order(records):
    return sorted(records, key=lambda record: record["at"])


def quality(stream, published):
    """Over the second half of the clicks, once the first waits are long over."""
    chance = {one["id"]: (one["probabilities"] or {}).get("converted", 0.0) for one in published}
    assert len(chance) == len(published) == len(stream.events)
    half = len(stream.events) // 2
    chances, truth = [chance[event["id"]] for event in stream.events[half:]], stream.converted[half:]
    return Quality(roc_auc_score(truth, chances), float(np.mean(chances)), float(truth.mean()))


def with_full_labels(stream):
    """The best that can be hoped for: every click gets its true label when its wait would end."""
    labels = [
        {"id": event["id"], "at": event["at"] + WAIT, "label": "converted" if converted else "no"}
        for event, converted in zip(stream.events, stream.converted, strict=True)
    ]
    records = in_time_order(labels + stream.events)
    slices = [slice(start, start + 50_000) for start in range(0, len(records), 50_000)]
    return quality(stream, predictions(Pipeline(Model(FULL), baselines="none"), records, slices))


def live_then_replayed(stage, stream, partitions=3):
    """What a service publishes that meets the stream half an hour at a time, and one that starts after."""
    label_topic = f"{stage.topic}-labels"
    topics = {label_topic: stream.conversions, stage.topic: stream.events}
    for topic in topics:
        stage.broker.create(topic, partitions)
    with stage.service(WAITING, label_topic=label_topic) as service:
        service.reaches("active")
        for start in range(START, START + 13 * WAIT, 30 * MINUTE):
            for topic, records in topics.items():
                first, last = (_before(records, time) for time in (start, start + 30 * MINUTE))
                if first < last:
                    stage.send(records[first:last], topic=topic)
        stage.drain(service)
    live = stage.predictions()
    with stage.service(WAITING, label_topic=label_topic, name=f"{stage.topic}-again") as service:
        service.until(lambda: service.report(False)["events"] == len(stream.events) + len(stream.conversions))
    replayed = stage.read(f"{stage.topic}-again.predictions").values.tolist()
    return live, [json.loads(value) for value in replayed]


def _before(records, time):
    return bisect.bisect_left(records, time, key=lambda record: record["at"])

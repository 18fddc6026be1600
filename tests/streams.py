"""Seeded streams, and ways to put them through the product."""

import json
import random
from itertools import pairwise

import numpy as np

from stream_perc.core.arrays import Rows, Spans
from stream_perc.core.examples import Examples, Origins
from stream_perc.core.records import Records
from stream_perc.model.model import Model
from stream_perc.pipeline import Pipeline
from stream_perc.settings import ModelSettings


def planted(seed, count, width=5, classes=2, noise=0.0, margin=0.0):
    """Points and labels from a hidden linear rule, with classes numbered in order of arrival."""
    rng = np.random.default_rng(seed)
    rule = rng.normal(size=(width, classes))
    points = rng.normal(size=(count * (4 if margin else 1), width))
    scores = points @ (rule / np.linalg.norm(rule, axis=0))
    ranked = np.sort(scores, axis=1)
    kept = np.flatnonzero(ranked[:, -1] - ranked[:, -2] >= margin)[:count]
    labels = scores[kept].argmax(axis=1)
    flipped = rng.random(len(kept)) < noise
    labels[flipped] = (labels[flipped] + rng.integers(1, classes, flipped.sum())) % classes
    numbers = {label: n for n, label in enumerate(dict.fromkeys(labels.tolist()))}
    return points[kept], np.array([numbers[label] for label in labels.tolist()], np.int32)


def as_batch(points, labels, classes=None):
    classes = classes or max(2, int(labels.max()) + 1)
    kinds = np.zeros(points.shape[1], np.uint8)
    return Examples(
        Rows.dense(points), labels.astype(np.int32), classes, kinds, Origins.numbered(len(points))
    )


def as_events(points, labels):
    return [
        {"id": f"e{i}", "label": f"c{label}", **{f"x{j:02}": x for j, x in enumerate(point)}}
        for i, (point, label) in enumerate(zip(points.tolist(), labels.tolist(), strict=True))
    ]


def cuts(seed, count, pieces=8):
    """Slices that cover `count` items in runs of random lengths."""
    inner = np.random.default_rng(seed).integers(0, count + 1, pieces - 1).tolist()
    return [slice(a, b) for a, b in pairwise(sorted({0, count, *inner}))]


def as_records(events, first=1):
    values = [event if isinstance(event, bytes | None) else json.dumps(event).encode() for event in events]
    return Records.of(Spans.of(values), first)


def predictions(pipeline, events, slices=(slice(0, None),)):
    """Put events through a pipeline in these batches, and return what it publishes."""
    published = []
    for cut in slices:
        outcome = pipeline.step(pipeline.decode(as_records(events[cut], cut.start + 1)))
        published += map(json.loads, outcome.predictions.tolist())
    return published


def pipeline_for(**settings):
    return Pipeline(Model(ModelSettings(**settings)), baselines="none")


def messy(seed, count):
    """Events with gaps, levels, text, outliers, a late class, late labels and records that cannot be read."""
    rng = random.Random(seed)
    events = as_events(*planted(seed, count, width=3, classes=3, noise=0.05))
    for i, event in enumerate(events):
        event["colour"] = rng.choice(["red", "green", f"shade {i // 50}"])
        if event["label"] == "c2" and i < count // 2:
            event["label"] = "c0"
        match rng.randrange(25):
            case 0:
                event["x00"] = rng.choice([None, "NA", "12.5", "unknown", 1e300, 1e-300])
            case 1:
                event["note"] = rng.choice(["paid twice by card", "sent to the wrong address"])
            case 2:
                event[f"new{i // 100}"] = {"tags": ["a", "b"], "size": rng.random()}
            case 3:
                events[i] = rng.choice([b"{", b"\xff", b"7", None, b'{"label": {}, "x00": 1}'])
            case 4 | 5:
                del event["label"]
            case 6 | 7 | 8:
                events[i] = {"id": f"e{rng.randint(max(i - 9, 0), i + 1)}", "label": event["label"]}
    return events

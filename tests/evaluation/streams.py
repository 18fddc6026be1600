"""Streams with a rare class and late labels."""

import numpy as np

from stream_perc.decode.settings import EventSettings
from stream_perc.model.model import Model
from stream_perc.pipeline import Pipeline
from stream_perc.settings import ModelSettings
from tests.streams import as_records


def logistic_stream(seed, count, intercept):
    """About 0.8% of labels are 1 with an intercept of -6.5, and 3% with -5."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, count)).round(4)
    labels = rng.random(count) < 1 / (1 + np.exp(-intercept - 2 * a))
    columns = a.tolist(), b.tolist(), labels.astype(int).tolist()
    return [{"id": i, "a": a, "b": b, "label": y} for i, (a, b, y) in enumerate(zip(*columns, strict=True))]


def with_late_labels(events, delay):
    """Each label comes by itself, after this many more events. The last never come."""
    if not delay:
        return events
    records = []
    for i, event in enumerate(events):
        records.append({key: value for key, value in event.items() if key != "label"})
        if i >= delay:
            records.append({key: events[i - delay][key] for key in ("id", "label")})
    return records


def report_of(records, baselines="none", time=None, **options):
    pipeline = Pipeline(
        Model(ModelSettings(EventSettings(time=time), **options)), baselines=baselines, finite=True
    )
    pipeline.step(pipeline.decode(as_records(records)), publish=False)
    return pipeline.report(ended=True)

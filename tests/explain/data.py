import numpy as np

from stream_perc.explain.explanation import explain
from stream_perc.settings import ModelSettings
from tests.streams import as_records

SIX = [(0.3, 0.3), (0.4, 0.2), (0.2, 0.4), (0.8, 0.8), (0.9, 0.7), (0.7, 0.9)], [-1] * 3 + [1] * 3
XOR = [(0, 0), (0, 1), (1, 0), (1, 1)], [0, 1, 1, 0]


def table(points, labels):
    rows = zip(np.asarray(points, float).tolist(), np.asarray(labels).tolist(), strict=True)
    return [{"label": label, **{f"x{j}": x for j, x in enumerate(point)}} for point, label in rows]


def explained(events, title="data", size=1000, **settings):
    batches = (as_records(events[start : start + size], start + 1) for start in range(0, len(events), size))

    return explain(batches, ModelSettings(**{"scale": "none", **settings}), title)

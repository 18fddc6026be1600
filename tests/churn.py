"""Streams whose names come and go, and a vocabulary small enough for them to fill."""

import numpy as np
import pytest

from stream_perc.features import vocabulary
from stream_perc.model.model import Model
from stream_perc.pipeline import Pipeline
from stream_perc.settings import ModelSettings

CAP = 2048
"""A period is then 32 records."""


@pytest.fixture
def small_cap(monkeypatch):
    monkeypatch.setattr(vocabulary, "CAP", CAP)


def model_for(**settings):
    model = Model(ModelSettings(**settings))
    return model, Pipeline(model, baselines="none")


def sessions(seed, count, life=5, first=0, as_keys=False):
    """Each session lives for `life` events among those of a few others, and has an effect of its own."""
    rng = np.random.default_rng(seed)
    session = np.argsort(np.arange(count) // life + rng.uniform(0, 4, count), kind="stable") // life
    effect, x = rng.choice([-2.0, 2.0], count // life + 1), rng.normal(size=count).round(2)
    labels = np.where(x + effect[session] > 0, "yes", "no")
    return [
        {"id": f"e{first + i}", "label": label, "x": value}
        | ({"seen": {f"s{first + s}": "here"}} if as_keys else {"session": f"s{first + s}"})
        for i, (label, value, s) in enumerate(zip(labels.tolist(), x.tolist(), session.tolist(), strict=True))
    ]


def errors(published, events):
    return np.array([p["prediction"] != event["label"] for p, event in zip(published, events, strict=True)])

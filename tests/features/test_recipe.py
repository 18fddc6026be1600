"""The plain Python in the docs gives the learner's own predictions."""

import json
import random
import re
import uuid
from pathlib import Path

import pytest

from stream_perc.decode.settings import EventSettings
from tests.streams import pipeline_for, predictions

PAGE = Path(__file__).parents[2] / "docs" / "events.md"
WORDS = ["Free", "prize,", "meet", "at", "5", "$9", "x0123456", "555-123-4567", "bob@example.org", "see_you"]


def event(i, rng):
    return {
        "label": rng.choice("abc"),
        "amount": rng.choice([rng.gauss(50, 9), str(rng.randrange(99)), None, "unknown"] if i else ["NA"]),
        "age": rng.choice([rng.randrange(90), "?", "", float("nan")]),
        "user": {"new": rng.choice([True, "false"]), "zip": rng.choice([7, 7.0, "007"]), "secret": i % 3},
        "x": [rng.random(), None, {"k": rng.choice("uv")}],
        "tags": rng.sample(["red", "12", "dark blue"], 2),
        "note": " ".join(rng.choices(WORDS, k=rng.randrange(1, 6))),
        "at": 1_700_000_000 + i + rng.randrange(9),
        "day": "2024-01-05",
        "uuid": str(uuid.UUID(int=rng.getrandbits(128))),
    }


@pytest.mark.parametrize("learner", ["perceptron", "logistic"])
def test_the_recipe_reproduces_the_predictions(learner):
    recipe, rng = {}, random.Random(0)
    exec(re.search(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)[1], recipe)
    settings = EventSettings(categorical=("user.zip",), ignore=("user.secret",))
    pipeline, events = pipeline_for(learner=learner, events=settings), [event(i, rng) for i in range(1000)]
    predictions(pipeline, events[:600])
    model = json.loads(json.dumps(pipeline.export()))
    ours = [max(scores, key=scores.get) for scores in (recipe["scores"](e, model) for e in events[600:])]
    assert ours == [json.loads(answer)["prediction"] for answer in pipeline.predict(events[600:])]
    assert len(set(ours)) > 1

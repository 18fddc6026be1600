"""Events that repeat their neighbours' fields or strings are quicker, and mean what each would alone."""

import random

import pytest

from stream_perc.decode.decoder import largest
from stream_perc.decode.settings import EventSettings
from stream_perc.features.vocabulary import Vocabulary
from tests.decode.reading import comparable, decode, labels_of, reasons_of, rows_of

STRINGS = ["red", " red", "NA", "12", "007", "true", "é", "e\u0301", "2024-01-05", "a@b.org", "", "x" * 70]
STRINGS += ["one two three", "abcdefgh", "abcdefghi", "abcdefgh" * 2, "abcdefgh" * 2 + "\0"]
LABELS = ["a", "bb", "1", 1, 1.0, -1, True, False, None, 10**30, str(10**30)]


def runs_of_numbers(rng):
    events = []
    for _ in range(30):
        names = rng.sample("abcde", rng.randrange(6)) + rng.sample(["at", "row", "s"], rng.random() < 0.3)
        for _ in range(rng.choice([1, 2, 3, 20])):
            odd = {"at": 1_700_000_000 + len(events), "row": len(events), "s": rng.choice([1, "NA", "x"])}
            event = {name: odd.get(name, rng.gauss()) for name in names}
            events.append(event | {"label": rng.choice(["a", "bb", "ccc", None])})
    return events


def recurring_strings(rng):
    def value():
        return rng.choice([rng.choice(STRINGS), rng.choice(STRINGS[:4]), rng.choices(STRINGS, k=3), 12])

    def event():
        fields = {name: value() for name in rng.sample(["a", "b", "c", "code"], 3)}
        return fields | {"label": [] if rng.random() < 0.1 else rng.choice(LABELS)}

    return [event() for _ in range(300)]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("cap", [2**20, 4])
@pytest.mark.parametrize("stream", [runs_of_numbers, recurring_strings])
def test_a_batch_gives_the_rows_and_state_of_its_events_one_by_one(stream, cap, seed):
    values, settings = stream(random.Random(seed)), {"categorical": ("code",)}
    batch, singles = decode(*values, **settings), [decode(value, **settings) for value in values]
    for view in labels_of, reasons_of, lambda events: largest(events).tolist():
        assert repr(view(batch)) == repr([view(single)[0] for single in singles])
    together, apart = (Vocabulary(EventSettings(**settings), cap) for _ in range(2))
    for grow in True, False:
        rows = [row for single in singles for row in rows_of(apart, single, grow)]
        assert rows_of(together, batch, grow) == rows
        assert comparable(together.state()) == comparable(apart.state())


def test_a_batch_of_more_strings_and_numbers_than_was_expected():
    values = [{"t": ["a", "b", "c"] * 40 + [f"k{i % 7}"], "x": [i % 3] * 90} for i in range(40)]
    together, apart = Vocabulary(EventSettings()), Vocabulary(EventSettings())
    assert rows_of(together, decode(*values)) == [rows_of(apart, decode(value))[0] for value in values]

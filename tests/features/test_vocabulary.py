"""Numbering, the cap, and looking features up."""

import random

import numpy as np
import pytest

from stream_perc.core.examples import HASHED, LEVEL, NUMBER, WORD
from stream_perc.core.state import SchemaError
from stream_perc.decode.settings import EventSettings
from stream_perc.features import vocabulary as vocabulary_module
from stream_perc.features.vectorizer import BUCKETS
from stream_perc.features.vocabulary import Vocabulary
from tests.decode.reading import comparable, decode, named, rows_of, vocabulary_of


def test_features_are_numbered_as_they_first_come():
    vocabulary = vocabulary_of([{"z": 1}, {"z": 1, "c": "red"}, {"t": "go go go", "z": 2}, {"a": 1}])
    assert vocabulary.names() == ["z", "c=red", "t:go", "a"]
    assert vocabulary.kinds.tolist() == [NUMBER, LEVEL, WORD, NUMBER]
    assert vocabulary.name(1) == "c=red"


def test_without_growth_unknown_features_are_dropped_and_nothing_changes():
    vocabulary = vocabulary_of([{"x": 1, "c": "red"}])
    before = comparable(vocabulary.state())
    asked = decode({"x": 2, "y": 3, "c": "now a sentence"}, {"c": "red", "x": "NA"}, {"c": 5})
    assert named(asked, vocabulary, grow=False) == [{"x": 2}, {"c=red": 1}, {}]
    assert comparable(vocabulary.state()) == before


def test_added_features_are_those_that_events_then_use():
    vocabulary = Vocabulary(EventSettings(), cap=4)
    kinds = np.array([NUMBER, LEVEL, NUMBER, WORD], np.uint8)
    assert vocabulary.add(["x", "c=red", "x", "t:hi"], kinds).tolist() == [0, 1, 0, 2]
    assert vocabulary.add(["a=b", "z", "x"], np.zeros(3, np.uint8)).tolist() == [3, -1, 0]
    assert vocabulary.kinds.tolist() == [NUMBER, LEVEL, WORD, NUMBER]
    for grow in False, True:
        assert rows_of(vocabulary, decode({"t": "hi hi hi", "c": "red", "x": 5}), grow) == [
            [(0, 5), (1, 1), (2, 1)]
        ]


def bucket(name):
    """As the docs give it."""
    code, odd, mask = 0x243F6A8885A308D3, 0x5851F42D4C957F2D, 2**64 - 1
    for byte in name.encode():
        code = (code ^ byte) * odd & mask
    signed = code - (code >> 63 << 64)
    return f"#{(((signed ^ signed >> 32) * odd & mask) >> 33) % BUCKETS}"


def test_past_the_cap_new_names_are_hashed_and_old_ones_keep_their_numbers():
    vocabulary = Vocabulary(EventSettings(), cap=100)
    events = decode(*({f"k{i}": i, "x": 1} for i in range(5000)))
    rows = named(events, vocabulary)
    assert rows[98] == {"k98": 98, "x": 1}
    assert rows[99:] == [{bucket(f"k{i}"): i, "x": 1} for i in range(99, 5000)]
    assert named(events, vocabulary, grow=False) == rows
    assert set(vocabulary.kinds[100:]) == {HASHED}
    assert len(vocabulary.profile().fields()) == 100
    assert "vocabulary is full" in vocabulary.profile().warnings()[0]


def test_long_names_reach_the_cap_on_bytes(monkeypatch):
    monkeypatch.setattr(vocabulary_module, "CAP_BYTES", 50_000)
    vocabulary = vocabulary_of([{f"{i:01000}": 1} for i in range(5000)])
    assert np.count_nonzero(vocabulary.kinds != HASHED) == 51
    assert len(vocabulary.profile().fields()) == 51


def test_rows_rise_across_a_wide_vocabulary():
    vocabulary = vocabulary_of([{"x": [1] * 20_000}])
    chosen = np.random.default_rng(0).permutation(20_000)[:500]
    row = rows_of(vocabulary, decode({vocabulary.name(j): int(j) for j in chosen}))[0]
    assert row == [(j, j) for j in sorted(chosen)]


def test_rows_of_one_shape_equal_those_made_one_at_a_time():
    rng, names = random.Random(0), list("abcdef")
    events = []
    for i in range(600):
        keys = rng.sample(names, 5) if rng.random() < 0.2 else names[:5]
        events.append(
            {"label": rng.choice(["no", "yes"])} | {k: rng.choice([i % 7] * 30 + ["z"]) for k in keys}
        )
    together, apart = Vocabulary(EventSettings()), Vocabulary(EventSettings())
    assert rows_of(together, decode(*events)) == [rows_of(apart, decode(event))[0] for event in events]
    assert comparable(together.state()) == comparable(apart.state())


def test_the_cap_falls_as_the_classes_double_whatever_the_batches():
    events = decode(*({f"x{i}": 1} for i in range(100)))
    codes = np.arange(100, dtype=np.int32)

    def after(batches):
        vocabulary = Vocabulary(EventSettings(), cap=160)
        for which in np.array_split(np.arange(100), batches):
            state, vocabulary = vocabulary.state(), Vocabulary(EventSettings(), cap=160)
            vocabulary.restore(state)
            vocabulary.encode(events, which, codes[which])
        return vocabulary.names(), vocabulary.profile().rules()["buckets"]

    names, buckets = after(1)
    assert [name.startswith("#") for name in names] == [False] * 40 + [True] * (len(names) - 40)
    assert buckets == BUCKETS // 8
    assert after(7) == after(100) == (names, buckets)


@pytest.mark.parametrize(
    ("part", "name", "value", "fault"),
    [
        ("names", "lengths", [1, 2], "names: has lengths that do not add up"),
        ("names", "lengths", [4, -2], "names: lengths: has an index out of range"),
        ("names", "text", list(b"xx"), "names: holds a name twice"),
        (None, "kinds", [0], "kinds: has a size of 1, not 2"),
        ("field_stats", "flags", [0], "field_stats: flags: has a size of 1, not 2"),
        ("seen_once", "indices", [2**18], "seen_once: indices: has an index out of range"),
    ],
)
def test_a_state_that_does_not_fit_is_refused(part, name, value, fault):
    state = vocabulary_of([{"x": 1, "y": 2}]).state()
    holder = state[part] if part else state
    holder[name] = np.array(value, holder[name].dtype)
    with pytest.raises(SchemaError, match=fault):
        Vocabulary(EventSettings()).restore(state)


def test_what_serves_only_the_report_is_not_hashed():
    labelled, unlabelled = (vocabulary_of([{"x": 1, "c": "red", "label": label}]) for label in ("a", None))
    assert comparable(labelled.state()) != comparable(unlabelled.state())
    assert comparable(labelled.state(hashed_only=True)) == comparable(unlabelled.state(hashed_only=True))


def test_a_new_name_takes_the_lowest_free_number_and_a_restore_agrees():
    vocabulary = vocabulary_of([{name: 1} for name in "abcde"])
    vocabulary.forget(*vocabulary.under(["d", "b"]))
    restored = Vocabulary(EventSettings())
    restored.restore(vocabulary.state())
    for each in vocabulary, restored:
        assert each.names() == ["a", "", "c", "", "e"]
        rows_of(each, decode({"c": 1, "k": "red"}, {"b": 2}, {"f": 3}))
        assert each.names() == ["a", "k=red", "c", "b", "e", "f"]
        assert each.kinds.tolist() == [NUMBER, LEVEL, NUMBER, NUMBER, NUMBER, NUMBER]
    assert comparable(restored.state()) == comparable(vocabulary.state())


@pytest.mark.parametrize("spelling", ["s{}", "{:032x}a"])
@pytest.mark.parametrize(("share", "at_once"), [(1.0, True), (0.3, False)])
def test_levels_are_held_back_only_while_most_never_come_again(spelling, share, at_once):
    rng = random.Random(1)
    unique = [{"s": spelling.format(i)} for i in range(300)]
    later = [{"s": spelling.format(i)} for i in range(300, 3000) for _ in range(1 + (rng.random() < share))]
    vocabulary = vocabulary_of(unique + later)
    assert bool(rows_of(vocabulary, decode({"s": spelling.format(5000)}))[0]) == at_once

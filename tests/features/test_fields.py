"""Ids, times and leaks are noticed and named, and honest fields are left alone."""

import random
import shlex
import uuid
from datetime import datetime, timedelta

import pytest

from stream_perc.features.field_profile import MAX_FIELDS
from stream_perc.features.field_stats import MAX_LEVELS, MAX_NEW_STREAK
from tests.decode.reading import decode, features, named, vocabulary_of
from tests.streams import as_events, pipeline_for, planted, predictions

NOISE = {
    "uuid": (lambda i, rng: str(uuid.UUID(int=rng.getrandbits(128))), "an id"),
    "serial": (lambda i, rng: f"order-{i}", "an id"),
    "iso": (lambda i, rng: (datetime(2024, 1, 5) + timedelta(seconds=i // 3)).isoformat() + "Z", "a time"),
    "seconds": (lambda i, rng: 1_700_000_000 + i // 100, "a time"),
    "milliseconds": (lambda i, rng: 1_700_000_000_000 + 37 * i, "a time"),
    "nanoseconds": (lambda i, rng: 1_700_000_000 * 10**9 + 10**6 * i, "a time"),
    "out of order": (lambda i, rng: 1_700_000_000.5 + i + rng.uniform(0, 40), "a time"),
}


@pytest.mark.parametrize("kind", NOISE)
def test_an_id_or_a_time_is_left_out_and_named(kind):
    (make, verdict), rng = NOISE[kind], random.Random(0)
    events = [{"x": rng.random(), "f": make(i, rng)} for i in range(1000)]
    vocabulary = vocabulary_of(events)
    assert vocabulary.size <= 1 + MAX_NEW_STREAK
    assert vocabulary.profile().fields() == {"f": f"left out: looks like {verdict}", "x": "number"}
    assert ["--ignore f" in warning for warning in vocabulary.profile().warnings()] == [True]
    assert named(decode({"x": 1, "f": make(1000, rng)}), vocabulary) == [{"x": 1}]


@pytest.mark.parametrize("learner", ["perceptron", "auto"])
def test_ids_and_times_raise_the_error_by_under_a_point(learner):
    rng, events, errors = random.Random(0), as_events(*planted(0, 4000, noise=0.02)), []
    noisy = [
        event | {kind: make(i, rng) for kind, (make, _) in NOISE.items()} for i, event in enumerate(events)
    ]
    for stream in events, noisy:
        pipeline = pipeline_for(learner=learner)
        predictions(pipeline, stream)
        errors.append(pipeline.report()["error_rate"])
    assert errors[1] < errors[0] + 0.01


@pytest.mark.parametrize(
    "make",
    [
        lambda i, rng: rng.uniform(1e9, 4e9),
        lambda i, rng: 1.7e9 + rng.gauss(0, 100),
        lambda i, rng: 5e6 + 3 * i,
        lambda i, rng: rng.lognormvariate(20, 3),
        lambda i, rng: f"shop{rng.randrange(1000)}",
    ],
)
def test_an_honest_field_is_kept(make):
    rng = random.Random(0)
    events = [{"f": make(i, rng)} for i in range(5000)]
    assert all(features(*events)[5:])
    assert vocabulary_of(events).profile().warnings() == []


def test_an_id_that_comes_again_is_a_level_from_its_second_time():
    customers = [{"c": str(uuid.UUID(int=3**70 * k))} for k in range(1, 101)]
    assert list(map(len, features(*customers * 3))) == [0] * 100 + [1] * 200
    assert vocabulary_of(customers * 3).profile().fields() == {"c": "level"}
    assert all(features(*customers, categorical=("c",)))


def test_another_pass_does_not_turn_ids_into_levels():
    events = [{"c": str(uuid.UUID(int=3**70 * k))} for k in range(1, 101)]
    vocabulary = vocabulary_of(events)
    vocabulary.begin_pass()
    assert not any(named(decode(*events), vocabulary))


def test_fresh_levels_among_common_ones_stop_filling_the_vocabulary():
    events = [{"c": ["common", *(f"v{i}.{k}" for k in range(100))]} for i in range(1000)]
    assert vocabulary_of(events).size <= MAX_LEVELS + 100


def test_a_row_number_is_kept_with_a_warning():
    vocabulary = vocabulary_of([{"n": i} for i in range(200)])
    assert vocabulary.profile().fields() == {"n": "number"}
    assert "rises by 1" in vocabulary.profile().warnings()[0]


def leaks(make, share=0.3, labelled=1.0, count=3000, seed=0):
    rng, events = random.Random(seed), []
    for _ in range(count):
        label = "yes" if rng.random() < share else "no"
        label = label if rng.random() < labelled else None
        events.append({"label": label, "x": rng.random()} | make(label, rng))
    return vocabulary_of(events).profile().warnings()


@pytest.mark.parametrize("share", [0.01, 0.3, 0.9])
@pytest.mark.parametrize("value", [12.5, "stolen", "2024-01-05", ["a", "b"]], ids=str)
def test_a_field_whose_presence_tells_the_label_is_a_leak(share, value):
    warning = leaks(lambda label, rng: {"refund": value if label == "yes" else None}, share)[0]
    assert "leak" in warning
    assert "--ignore refund" in warning


def test_a_leak_is_noticed_through_gaps_and_exceptions():
    assert leaks(
        lambda label, rng: {"refund": 1} if rng.random() < (0.6 if label == "yes" else 0.001) else {}
    )


def test_a_field_that_only_labelled_events_carry_is_a_leak():
    (warning,) = leaks(lambda label, rng: {"reviewer": "bob"} if label else {}, labelled=0.5)
    assert "only labelled events" in warning


@pytest.mark.parametrize("share", [0.0, 0.005, 0.5])
def test_fields_that_are_merely_sparse_or_telling_are_no_leaks(share):
    def make(label, rng):
        chances = {"a": 0.02, "b": 0.3, "c": 0.99, "d": 0.6 if label == "no" else 0.9}
        return {name: 1 for name, chance in chances.items() if rng.random() < chance} | {"e": label == "yes"}

    assert [leaks(make, share, 0.8, 1000, seed) for seed in range(10)] == [[]] * 10


def test_a_hostile_name_stays_one_quoted_word_in_a_warning():
    name = "a'; rm -rf $HOME\n\x1b[2J"
    (warning,) = leaks(lambda label, rng: {name: 1} if label == "yes" else {})
    assert warning.isprintable()
    assert len(shlex.split(warning[warning.index("--ignore") :])) == 2


def test_fields_says_how_each_is_read_and_stays_short():
    events = [{"n": 1, "c": "a", "t": "one two three", "m": 1, "j": 1, "k": 1}, {"m": "unknown", "n": "NA"}]
    assert vocabulary_of(events, ignore=("j",), copy=("k",)).profile().fields() == {
        "c": "level",
        "m": "number and level",
        "n": "number",
        "t": "text",
        "j": "left out: --ignore",
        "k": "left out: --copy passes it on",
    }
    fields = vocabulary_of([{"w": {f"k{i}": 1}, "common": 1} for i in range(1000)]).profile().fields()
    assert (len(fields), fields["common"], fields["…"]) == (MAX_FIELDS + 1, "number", "701 more fields")

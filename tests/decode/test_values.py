"""Every kind of value becomes the features that a user would expect."""

import json
import math
import unicodedata
from datetime import date
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_perc.decode.decoder import Decoder, largest
from stream_perc.decode.settings import EventSettings
from tests.decode.reading import decode, features, named, reasons_of


@pytest.mark.parametrize(
    "spelling",
    [
        "null",
        '""',
        '" "',
        "NaN",
        "Infinity",
        "-Infinity",
        "1e999",
        '"NaN"',
        '"-inf"',
        '"NA"',
        '"n/a"',
        '"?"',
        "[]",
        "{}",
    ],
)
def test_a_missing_number_leaves_the_rest_of_the_event(spelling):
    assert features({"x": 1}, f'{{"x": {spelling}, "y": 2}}'.encode())[1] == {"y": 2}


def test_a_marker_is_a_level_until_its_field_has_held_a_number():
    assert features({"x": "?"}, {"x": "NA"}, {"x": 3}, {"x": "?"}) == [{"x=?": 1}, {"x=NA": 1}, {"x": 3}, {}]


@pytest.mark.parametrize(
    "text",
    [
        "12.5",
        " 12.5 ",
        "-3",
        "+3",
        "007",
        "-00.50",
        ".5",
        "-.5e1",
        "5.",
        "5.e2",
        "1E-3",
        "0",
        "0.1234567890123456789",
        "9" * 30,
    ],
)
def test_a_quoted_number_is_the_number(text):
    assert features({"x": text}) == [{"x": float(text)}]


@pytest.mark.parametrize(
    "text", ["unknown", "1.2.3", "12a", "1e", "--1", "+", "1,5", "0x1F", "1_000", "1 2", "e5", "1.e"]
)
def test_any_other_string_is_a_level_beside_the_numbers(text):
    assert features({"x": 1}, {"x": text}, {"x": 2}) == [{"x": 1}, {f"x={text}": 1}, {"x": 2}]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(2**70), 2**70), max_size=20),
    st.integers(0, 17),
)
def test_numbers_are_read_exactly_as_python_reads_them(numbers, places):
    texts = [*map(repr, numbers), *(f"{number % 1e6:.{places}f}" for number in numbers)]
    texts.insert(0, "1")  # so that no number is taken for an epoch time
    expected = [{"x": float(text)} for text in texts]
    assert features(*(f'{{"x":{text}}}'.encode() for text in texts)) == expected
    assert features(*({"x": text} for text in texts)) == expected


def test_extreme_numbers_pass_unchanged_and_the_largest_is_known():
    events = decode({"x": -1e300, "y": 1e-300}, {"x": "level"}, {"x": 2**64 - 1})
    assert named(events)[0] == {"x": -1e300, "y": 1e-300}
    assert largest(events).tolist() == [1e300, 0, 2.0**64]


def test_a_zero_is_present_and_has_no_sign():
    assert [math.copysign(1, row["x"]) for row in features({"x": -0.0}, {"x": "-0.0"}, {"x": 0})] == [1, 1, 1]


def test_objects_lists_and_booleans():
    event = {"a": {"b": {"c": 1}}, "x": [5, None, 7], "t": ["red", "12", "red"], "on": True, "off": "FALSE"}
    assert features(event | {"m": [[1], {"k": "v"}]}) == [
        {"a.b.c": 1, "x.0": 5, "x.2": 7, "t=red": 1, "t=12": 1, "on": 1, "off": 0, "m.0.0": 1, "m.1.k=v": 1}
    ]


def test_a_dotted_key_is_the_nested_field():
    first, second = features({"a": {"b": 1}}, {"a.b": 1})
    assert first == second == {"a.b": 1}


def test_levels_are_trimmed_composed_and_cut_on_a_character():
    decomposed = unicodedata.normalize("NFD", "Zürich")
    assert features({"c": " Zürich\r"}, {"c": decomposed}) == [{"c=Zürich": 1}] * 2
    assert features({"c": "a" + "é" * 500}) == [{"c=a" + "é" * 99: 1}]


def test_typeset_spaces_and_minus_signs_are_read_as_plain_ones():
    event = {"n": "\u00a0−1.5\u3000", "t": "one\u00a0two\u202fthree", "c": "\u2003é\u00a0", "blank": "\u00a0"}
    assert features(event) == [{"n": -1.5, "t:one": 1, "t:two": 1, "t:three": 1, "c=é": 1}]


def test_full_width_digits_are_numbers():
    event = {"a": "２２", "b": "－１２.５", "c": "２２歳", "d": "－", "e": "１" * 41}
    assert features(event) == [{"a": 22, "b": -12.5, "c=２２歳": 1, "d=－": 1, f"e={'１' * 41}": 1}]


def test_dates_are_left_out_and_their_lookalikes_are_not():
    dates = ["2024-01-31", "31/01/2024", "1/31/24 9:05 pm", "31.01.2024 10:00", "2024/1/31T10:00:00.5+01:00"]
    others = ["10.12.13", "2024-01/31", "555-12-3456", "2024-01-31x", "1.2.3.2024", "2024-01-", "2024--31"]
    assert features(*({"d": text} for text in dates)) == [{}] * len(dates)
    assert features(*({"d": text} for text in others)) == [{f"d={text}": 1} for text in others]
    assert features({"d": "2024-01-31 10:00 disk full"})[0]["d:disk"] == 1


def test_ignore_covers_what_is_nested_beneath_however_it_is_written():
    event = {"m": {"a": 1, "t": ["x"]}, "m.b": 2, "mm": 3, "n": {"m": 4, "o": 5}, "x": [1, 2]}
    assert features(event, ignore=("m", "n.o", "x.0")) == [{"mm": 3, "n.m": 4, "x.1": 2}]


def test_a_label_is_found_beneath_an_ignored_field():
    events = decode({"m": {"y": "a", "z": 1}, "x": 2}, label="m.y", ignore=("m",))
    assert (events.labels, named(events)) == (["a"], [{"x": 2}])


def test_copied_fields_pass_on_as_json_and_make_no_feature():
    event = {"m": {"a": [1, math.nan]}, 'q"\n': "<b>\n", "k.x": 10**30, "label": 1, "x": 2}
    events = decode(event, {"x": 1}, copy=("m", "m.a", 'q"\n', "k", "label"))
    copied = json.loads(b'{"id":1' + events.copied.at(0) + b"}")
    assert copied == {"id": 1, "m": {"a": [1, None]}, 'q"\n': "<b>\n", "k.x": 10**30, "label": 1}
    assert events.copied.at(1) == b""
    assert (named(events)[0], events.labels) == ({"x": 2}, [1])


def test_categorical_numbers_are_levels_whatever_their_spelling():
    values = [
        7,
        7.0,
        "7",
        "7.0",
        2.5,
        "007",
        2**62 + 1,
        "a long enough sentence",
        "2024-01-05",
        "bob@example.org",
    ]
    names = ["7", "7", "7", "7", "2.5", "007", str(2**62 + 1), *values[-3:]]
    assert features(*({"z": v} for v in values), categorical=("z",)) == [{f"z={name}": 1} for name in names]
    assert features({"z": {"a": 1, "b": [3, 4], "c": None}}, categorical=("z",)) == [
        {"z.a=1": 1, "z.b=3": 1, "z.b=4": 1}
    ]


def test_python_values_are_read_like_their_json():
    event = {"a": np.float32(0.5), 3: np.int64(2), "v": np.arange(2), "t": {"x"}, "d": Decimal("1.5")}
    event |= {"n": math.nan, "b": np.True_, "day": date(2024, 1, 5), "s": np.str_("red"), "f": np.float64(4)}
    loop = {}
    loop["self"] = loop
    events = Decoder(EventSettings()).objects([event, {"x": object()}, loop, {"x": "\ud800"}, 5], first=10)
    assert named(events) == [
        {"a": 0.5, "3": 2, "v.0": 0, "v.1": 1, "t=x": 1, "d": 1.5, "b": 1, "s=red": 1, "f": 4}
    ]
    assert reasons_of(events) == [None, "malformed", "too_deep", "encoding", "malformed"]
    assert events.origins.offset.tolist() == [10, 11, 12, 13, 14]


def test_dates_with_a_month_in_words_are_left_out_and_sentences_are_not():
    dates = ["31 Jan 2024", "31-JAN-24", "31Jan2024", "September 3rd, 2024 at 9:05 pm", "Jan 31, 2024"]
    dates += ["Wed, 31 Jan 2024 10:00:00 GMT", "Wed Jan 31 09:05:00 UTC 2024", "31/Jan/2024:10:00:00 +0100"]
    others = [
        "may 2024",
        "paid 31 Jan 2024",
        "31 Jan 2024 lost",
        "March 12 15",
        "31 Janitors 2024",
        "1 2 3 May",
    ]
    assert features(*({"d": text} for text in dates)) == [{}] * len(dates)
    assert all(features(*({"d": text} for text in others)))

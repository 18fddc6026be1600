"""Text becomes words, and what is personal in it becomes shapes."""

import random
import re
import unicodedata

import pytest

from stream_perc.features.tokenizer import UNSPACED_RANGES
from tests.decode.reading import features


def words(text):
    row = features({"t": "make this text"}, {"t": text})[1]
    assert set(row.values()) <= {1}
    return {name.removeprefix("t:") for name in row}


def test_three_words_make_a_field_text_from_then_on():
    values = ["dark blue", "Married-civ-spouse", "10 - 20", "Paid twice, TWICE", "dark blue", 5]
    assert [set(row) for row in features(*({"t": value} for value in values))] == [
        {"t=dark blue"},
        {"t=Married-civ-spouse"},
        {"t=10 - 20"},
        {"t:paid", "t:twice"},
        {"t:dark", "t:blue"},
        {"t"},
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Привет, МИР и Größe", "привет мир и größe"),
        ("यह एक वाक्य है", "यह एक वाक्य है"),
        ("مرحبا بكم، جميعا", "مرحبا بكم جميعا"),
        ("오늘 날씨가 좋다", "오늘 날씨가 좋다"),
        ("今天天气。好", "今 天 气 好 今天 天天 天气"),
        ("iPhoneを買った", "iphone を 買 っ た を買 買っ った"),
        ("สวัสดี", "ส ว ั ด ี สว วั ัส สด ดี"),
        ("win £100 now 🎉❤️", "win £ 100 now 🎉 ❤"),
    ],
)
def test_a_sentence_in_any_script_is_text(text, expected):
    assert set(features({"t": text})[0]) == {f"t:{word}" for word in expected.split()}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("mail Bob.Ng+x@mail.example.org, ok", {"mail", "<email>", "ok"}),
        ("写信给josé@exämple.org吧", {"写", "信", "给", "写信", "信给", "<email>", "吧"}),
        ("meet@5 or @bob", {"meet", "5", "or", "bob"}),
        ("call09061701461now", {"call", "<11 digits>", "now"}),
        ("card 4111 1111 1111 1111.", {"card", "<16 digits>"}),
        ("on 555-123-4567 in 2024", {"on", "<10 digits>", "in", "2024"}),
        ("رقم ٠١٢٣٤٥٦٧", {"رقم", "<8 digits>"}),
        ("x" + "7" * 5000, {"x", "<20 digits>"}),
    ],
    ids=range(8),
)
def test_addresses_and_long_numbers_become_shapes(text, expected):
    assert words(text) == expected


def test_shapes_also_hide_what_is_too_short_to_be_text():
    values = ["bob@example.org", "Call 09061701461", "SKU12345678", "Store 10234"]
    names = ["t=<email>", "t=Call <11 digits>", "t=SKU12345678", "t=Store 10234"]
    assert features(*({"t": value} for value in values)) == [{name: 1} for name in names]


def naive_words(text):
    def class_of(character):
        category = unicodedata.category(character)
        if category == "Nd":
            return "d"
        if category[0] in "LMN":
            return "u" if any(low <= ord(character) <= high for low, high in UNSPACED_RANGES) else "a"
        return "s" if category in ("Sc", "So") else character

    classes, found = "".join(map(class_of, text)), set()
    address = r"(?<![ad._%+-])[ad._%+-]+@[ad._%+-]+\.[ad._%+-]+"
    digits = r"d(?:[ .-]?d){4,}"
    for match in re.finditer(rf"({address})|({digits})|((?:(?!{digits})[ad])+)|[us]", classes):
        start, end = match.span()
        if match[1] or match[2]:
            found.add("<email>" if match[1] else f"<{min(match[0].count('d'), 20)} digits>")
        else:
            found |= {
                text[start:end].lower(),
                *([text[start : end + 1]] * (classes[start : end + 1] == "uu")),
            }
    return found


@pytest.mark.parametrize(
    "pieces",
    [
        [*"aBéЖ天気ก£🎉 ,.-_12", "  ", "345", "٣", " b@c.de ", " x@y "],
        [*"aaBBzZ  ,.-_'`[\t$", " b@c.de "],
    ],
)
def test_words_equal_those_of_a_regular_expression(pieces):
    rng = random.Random(0)
    texts = ["x y z " + "".join(rng.choices(pieces, k=rng.randrange(30))) for _ in range(1000)]
    rows = features(*({"t": text} for text in texts))
    assert [{name[2:] for name in row} for row in rows] == list(map(naive_words, texts))


@pytest.mark.parametrize("piece", ["a", "1 ", "a@", "a.", "天", "Ⱥ", "a@b.c ", "12345,"])
def test_the_longest_text_fits(piece):
    text = piece * (170_000 // len(piece))
    assert 1 <= len(words(text)) <= 2

"""Decimals and delimiters, beside Python's and numpy's reading of them."""

import math
import random
import re

import numpy as np
import pytest

from stream_perc.core.arrays import Spans
from stream_perc.core.swar import cuts, padded
from stream_perc.decode.short_decimals import short_decimals
from tests.decode.reading import features

SHORT = re.compile(rb"-?(?=.{1,15}$)(?:0|[1-9][0-9]{0,6})(?:\.[0-9]+)?")


def numeral(rng):
    """A decimal of any length, or a near miss."""
    whole, fraction = ("".join(rng.choices("0123456789", k=rng.randrange(size))) for size in (10, 18))
    text = bytearray(f"{rng.choice(['', '-'])}{whole}{rng.choice(['', f'.{fraction}'])}".encode())
    if text and rng.random() < 0.3:
        text[rng.randrange(len(text))] = rng.choice([*b"./:-+e 0\0", rng.randrange(256)])
    return bytes(text)


@pytest.mark.parametrize("seed", range(3))
def test_short_decimals_are_rounded_as_python_rounds_them_and_all_else_is_declined(seed):
    rng = random.Random(seed)
    texts = [b"-0", b"-0.0", b"9999999.9999999", b"-", b"", *(numeral(rng) for _ in range(5000))]
    cells = Spans.of(texts)
    values = short_decimals(padded(cells.data), cells.start - 1, cells.start + cells.length).tolist()
    expected = [float(text) + 0.0 if SHORT.fullmatch(text) else math.nan for text in texts]
    assert list(map(repr, values)) == list(map(repr, expected))
    assert 1000 < sum(map(math.isnan, values)) < 4000


@pytest.mark.parametrize("seed", range(3))
def test_a_string_that_spells_a_decimal_is_the_number_that_python_reads(seed):
    rng = random.Random(seed)
    texts = [text.decode() for _ in range(2000) if re.fullmatch(rb"-?\d+\.?\d*", text := numeral(rng))]
    assert features(*({"x": text} for text in ["0", "0", *texts]))[2:] == [{"x": float(t)} for t in texts]


@pytest.mark.parametrize("size", [0, 1, 63, 64, 65, 1000])
@pytest.mark.parametrize("share", [0, 0.1, 1])
def test_cuts_are_the_marked_places(size, share):
    marked = np.random.default_rng(size).random(size) < share
    assert cuts(marked).tolist() == [-1, *np.flatnonzero(marked)]

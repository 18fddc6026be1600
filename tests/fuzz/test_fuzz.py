"""The first rounds of `python -m tests.fuzz`."""

from random import Random

import pytest

from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("target", TARGETS)
def test_damaged_input_is_read_or_refused_in_order(target):
    assert all(TARGETS[target](Random(seed)) > 0 for seed in range(25))

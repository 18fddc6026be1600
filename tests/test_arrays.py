import numpy as np
import pytest

from stream_perc.core.arrays import Spans
from stream_perc.core.examples import Origins


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (b"17", 17),
        (b"1.5", 1.5),
        (b"18446744073709551615", 2**64 - 1),
        (b"18446744073709551616", "18446744073709551616"),
        (b"-9223372036854775809", "-9223372036854775809"),
        (b"1e999", "1e999"),
        (b"0.1000000000000000000001", "0.1000000000000000000001"),
        (b'[1,"a",100000000000000000000]', [1, "a", "100000000000000000000"]),
    ],
)
def test_an_id_that_64_bits_cannot_hold_is_described_as_text(text, shown):
    origins = Origins.numbered(1)._replace(ids=Spans.of([text]), literal=np.ones(1, np.bool_))
    assert origins.describe(0) == {"id": shown}

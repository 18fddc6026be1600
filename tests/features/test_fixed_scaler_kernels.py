"""Rows that are alike are scaled in a run, which must give what each gives alone."""

import numpy as np
import pytest

from stream_perc.certificate.constraints import squares_of
from stream_perc.core.arrays import Rows
from stream_perc.core.examples import LEVEL, NUMBER, Examples, Origins
from stream_perc.core.packing import pack
from stream_perc.features.fixed_scaler import FixedScaler


def awkward(rng, count):
    """Long runs of one shape, with gaps, swaps, outliers, a level, and numbers that first vary late."""
    values, present = rng.normal(size=(count, 7)), np.ones((count, 7), np.bool_)
    values[: count // 2, 2], values[:, 3], values[: count // 3, 4] = 5.0, 1.0, 0.0
    values[count // 3, 4] = 1e-6
    values[rng.integers(count, size=12), rng.integers(2, size=12)] = rng.choice([50, 1e200, -1e308], 12)
    present[:, 5] = np.repeat(rng.random(count // 10) < 0.5, 10)
    present[:, 6] = ~present[:, 5]
    present[rng.integers(count, size=20), rng.integers(5, size=20)] = False
    bounds = np.append(0, np.cumsum(present.sum(axis=1)))
    rows = Rows(bounds, np.nonzero(present)[1].astype(np.int32), values[present])
    kinds = np.array([NUMBER] * 3 + [LEVEL] + [NUMBER] * 3, np.uint8)
    return Examples(rows, rng.integers(-1, 2, count, np.int32), 2, kinds, Origins.numbered(count))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("mode", ["standard", "none", "unit"])
def test_a_batch_is_scaled_as_its_rows_are(mode, bias, seed):
    batch, whole, single = (
        awkward(np.random.default_rng(seed), 900),
        FixedScaler(mode, bias),
        FixedScaler(mode, bias),
    )
    for scale in (whole, single) if mode == "standard" else ():
        scale.fit(batch.take(slice(64)))
    rows, *rest = zip(*(single.apply(batch.take(slice(i, i + 1))) for i in range(900)), strict=True)
    mapped = whole.apply(batch)
    assert pack([*mapped, whole.state()]) == pack(
        [Rows.concat(rows), *map(np.concatenate, rest), single.state()]
    )
    np.testing.assert_array_equal(mapped.squares, squares_of(mapped.rows))

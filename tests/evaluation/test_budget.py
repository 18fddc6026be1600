import numpy as np
import pytest

from stream_perc.evaluation.baselines.budget import (
    BURST_SECONDS,
    FILE_COST,
    FILE_LABELS,
    CpuBudget,
    FileBudget,
    cost,
)
from tests.streams import as_batch


def batch(rows, width=20, classes=2):
    return as_batch(np.ones((rows, width)), np.zeros(rows, np.int32), classes)


def simulate(rate, price, seconds=100):
    """The share of a stream's rows that river sees, and the share of a core that it takes."""
    now, seen, used = 0.0, 0, 0.0
    budget, rows = CpuBudget(lambda: now), batch(min(rate // 20, 4000))
    while now < seconds:
        now += rows.rows.size / rate
        if len(chosen := budget.choose(cost(rows))):
            units = int(cost(rows)[chosen].sum())
            budget.record(units, units * price)
            seen, used = seen + len(chosen), used + units * price
    return seen / (rate * now), used / now


@pytest.mark.parametrize("price", [1e-6, 1e-5])
def test_a_slow_stream_is_seen_whole(price):
    assert simulate(1000, price)[0] == pytest.approx(1)


@pytest.mark.parametrize("price", [1e-6, 1e-5, 1e-4])
def test_a_service_at_full_stretch_gives_under_a_tenth_of_a_core(price):
    seen, used = simulate(100_000, price, seconds=400)
    assert seen > 0
    assert 0.05 < used < 0.1


def test_a_row_that_costs_more_than_a_burst_is_still_seen_now_and_then():
    seen, used = simulate(20, BURST_SECONDS, seconds=3000)
    assert seen > 0
    assert used < 0.1


@pytest.mark.parametrize(("width", "classes"), [(20, 2), (500, 2), (20, 26)])
def test_a_files_sample_is_its_beginning_however_it_is_cut(width, classes):
    expected = min(FILE_LABELS, FILE_COST // int(cost(batch(1, width, classes))[0]))
    for size in (700, 4096):
        budget, rows = FileBudget(), batch(size, width, classes)
        chosen = np.concatenate([start + budget.choose(cost(rows)) for start in range(0, 30_000, size)])
        assert chosen.tolist() == list(range(expected))

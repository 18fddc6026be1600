"""The congestion window, on simulated paths."""

import pytest

from stream_perc.kafka.congestion import SLOW_SECONDS, CongestionWindow, Throttle

LEAST, MOST = 16 << 10, 128 << 20


def settled(window, latency, rate):
    """The seconds of the last transfers, when each fills the window."""
    times = []
    for _ in range(200):
        times.append(latency + window.bytes / rate)
        window.adapt(window.bytes, times[-1])
    return times[-50:]


@pytest.mark.parametrize("rate", [20e3, 100e3, 5e6])
@pytest.mark.parametrize("latency", [0.001, 0.3, 1.0])
@pytest.mark.parametrize("start", [LEAST, MOST])
def test_transfers_come_to_use_the_path_and_end_in_time(rate, latency, start):
    window = CongestionWindow(Throttle(), LEAST, MOST)
    window.resize(start)
    times = settled(window, latency, rate)
    assert latency + 0.3 < min(times) and max(times) < 1.2 * SLOW_SECONDS


def test_a_small_transfer_that_met_a_failover_says_nothing():
    window = CongestionWindow(Throttle(), LEAST, MOST)
    before = window.bytes
    window.adapt(200, 12.0)
    assert window.bytes == before


def test_under_a_quota_a_burst_of_quick_transfers_does_not_open_it():
    throttle = Throttle()
    throttle.note(0.5)
    free, throttled = CongestionWindow(Throttle(), LEAST, MOST), CongestionWindow(throttle, LEAST, MOST)
    for window in free, throttled:
        settled(window, 0, 1e12)
    assert free.bytes == MOST and throttled.bytes < 1 << 20


def test_throttles_that_overlap_count_once():
    throttle = Throttle()
    for seconds in 5, 10, 2:
        throttle.note(seconds)
    assert throttle.seconds == pytest.approx(10, abs=0.5) and not throttle.request_quota
    throttle.note(1, moves_records=False)
    assert throttle.request_quota

import numpy as np
import pytest
from scipy import stats

from stream_perc.certificate.drift import BLOCK, TAU, WANDER, DriftTest
from tests.certificate import trials
from tests.certificate.trials import Run
from tests.streams import as_events, planted


def even(count):
    return np.arange(count, dtype=np.int32) % 2


@pytest.mark.parametrize("name", trials.EXPECTED)
@pytest.mark.parametrize("seed", range(2))
def test_each_scenario_is_named(name, seed):
    assert trials.scenario_is_named(name, seed)


def test_a_stationary_noisy_stream_is_not_drifting():
    assert trials.share_drifting(0, 60_000, 0.1, "perceptron") == 0


def test_a_clean_stream_recovers_from_one_bad_label():
    verdicts = trials.after_one_bad_label(0)
    assert (verdicts[0], verdicts[-1]) == ("noisy", "converged")


@pytest.mark.parametrize("common", [1, 2])
def test_a_class_that_is_always_missed_rules_out_convergence(common):
    assert "converged" not in trials.with_a_missed_class(0, common)


def test_warming_up_ends_at_256_labels_or_with_the_stream():
    events = as_events(*planted(0, 256, margin=0.2))
    run = Run(events[:255])
    assert (run.report()["verdict"], run.report(ended=True)["verdict"]) == ("warming_up", "separable")
    assert run.feed(events[255:]).report()["verdict"] == "separable"


def test_one_class_is_warming_up_however_long():
    report = Run({"label": "a", "x": i} for i in range(7000)).report(ended=True)
    assert (report["verdict"], report["explanation"]) == ("warming_up", "Only one class has come so far.")


@pytest.mark.parametrize(("classes", "noise"), [(2, 0.1), (2, 0.002), (12, 0.1)])
def test_a_noisy_stream_always_has_a_recent_witness(classes, noise):
    reports = list(Run().reports(as_events(*planted(1, 30_000, 8, classes, noise))))
    assert {report["verdict"] for report in reports[1:]} == {"noisy"}
    assert len({report["witness"][0]["id"] for report in reports[1:]}) > 2


@pytest.mark.parametrize("seed", range(3))
def test_the_drift_test_against_a_plain_one(seed):
    def fit(errors):
        return stats.bernoulli.logpmf(errors, errors.mean()).sum()

    wrong = (np.random.default_rng(seed).random(1600) < np.repeat([0.4, 0.02, 0.25, 0.7], 400)) * 1
    test, oldest, rose = DriftTest(2000), 0, []
    for now in range(BLOCK, len(wrong) + 1, BLOCK):
        for split in (now - BLOCK * 2**k for k in range(12) if now - BLOCK * 2**k > oldest):
            old, new, both = wrong[oldest:split], wrong[split:now], wrong[oldest:now]
            material = abs(new.mean() - old.mean()) > WANDER * both.mean() ** 2
            if material and fit(old) + fit(new) - fit(both) > TAU + np.log(len(both)):
                oldest = split
                rose += [now] * int(new.mean() > old.mean())
                break
        test.observe(even(BLOCK), wrong[now - BLOCK : now] == 1)
        assert (test.last_rise() and now - test.last_rise().age) == (rose[-1] if rose else None)
    assert 800 < rose[0] < 1200 < rose[-1]


def test_many_classes_in_scattered_clumps_are_nonlinear():
    rng = np.random.default_rng(0)
    clumps = rng.integers(260, size=2500)
    points = rng.normal(size=(260, 16))[clumps] + rng.normal(size=(2500, 16)) / 3
    assert Run(as_events(points, clumps % 26)).report(ended=True)["verdict"] == "nonlinear"


def test_noise_is_not_called_curvature_for_being_read_again():
    events = as_events(*planted(0, 100, 10, noise=0.2))
    assert Run().passes(events, 30).report(ended=True)["verdict"] == "noisy"


def test_bursts_that_a_stream_has_always_had_are_less_of_a_surprise():
    def rises(history):
        test = DriftTest(2000)
        test.observe(even(len(history) + 8), np.concatenate([history, np.ones(7, bool), np.zeros(1, bool)]))
        return test.last_rise() is not None

    steady, bursty = np.arange(6400) % 50 == 0, np.arange(6400) % 200 < 4
    assert (rises(steady), rises(bursty)) == (True, False)

import itertools
import re
import signal
import subprocess
import sys

import pytest

from stream_perc.cli import options
from stream_perc.demo.controls import DemoControls
from stream_perc.demo.scenarios import DEFAULT, SCENARIOS, LabelChanges
from stream_perc.errors import UserError
from stream_perc.model.model import Model
from stream_perc.pipeline import Pipeline
from tests.streams import as_records
from tests.web.support import Client, events


def take(name, count, seed=0, changes=None):
    return list(itertools.islice(SCENARIOS[name].events(seed, changes), count))


def certificate(name, stream):
    pipeline = Pipeline(Model(SCENARIOS[name].settings), baselines="none")
    pipeline.step(pipeline.decode(as_records(stream)), publish=False)
    return pipeline.report()["certificate"]


@pytest.mark.parametrize(
    ("name", "count", "verdict"),
    [
        ("sky", 1000, "separable"),
        ("separable", 1000, "separable"),
        ("noisy", 3000, "noisy"),
        ("xor", 3000, "nonlinear"),
        ("drift", 5000, "drifting"),
        ("tight", 1000, "separable"),
    ],
)
def test_each_scenario_gets_its_verdict(name, count, verdict):
    assert certificate(name, events(name, count))["verdict"] == verdict


@pytest.mark.parametrize(
    ("changes", "count", "verdict"),
    [
        (LabelChanges(noise=0.1), 8000, "noisy"),
        (LabelChanges(bend=True), 8000, "nonlinear"),
        (LabelChanges(drifts=1), 500, "drifting"),
    ],
    ids=["noise", "bend", "drift"],
)
def test_the_default_scenario_answers_to_the_controls(changes, count, verdict):
    stream = take(DEFAULT, 2000) + take(DEFAULT, count, seed=1, changes=changes)
    assert certificate(DEFAULT, stream)["verdict"] == verdict


def test_tight_uses_the_whole_bound_and_no_more():
    found = certificate("tight", events("tight", 1000))
    assert (found["ratio"], found["expected_ratio"]) == pytest.approx((1, 1))
    assert not found["belief_refuted"]


def test_a_seed_decides_the_stream():
    assert take("noisy", 200, seed=1) == take("noisy", 200, seed=1) != take("noisy", 200, seed=2)


@pytest.mark.parametrize("body", [{"noise": 2}, {"bend": "yes"}, {"nois": 0.1}])
def test_a_wrong_control_is_named(body):
    with pytest.raises(UserError, match=next(iter(body))):
        DemoControls(SCENARIOS[DEFAULT]).change(body)


def test_the_command_offers_every_scenario():
    assert tuple(SCENARIOS) == options.SCENARIOS
    assert options.SCENARIOS[0] == DEFAULT


def test_the_command_reaches_a_verdict_and_stops_cleanly():
    command = [sys.executable, "-m", "stream_perc", "demo", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http://\S+", process.stdout.readline() + process.stdout.readline())[0]
            report = Client(url).report(lambda report: report["certificate"]["verdict"] != "warming_up")
        finally:
            process.send_signal(signal.SIGTERM)
            _, log = process.communicate(timeout=30)
    assert report["certificate"]["verdict"] in ("separable", "converged")
    assert sorted(report["classes"]) == ["not sky", "sky"]
    assert process.returncode == 0
    assert "WARNING" not in log and "Traceback" not in log

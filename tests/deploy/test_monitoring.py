import contextlib
import json
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yaml

from deploy.grafana import generate
from scripts.broker import free_port
from tests.programs import program
from tests.web.support import Client, demo, events, eventually, make_broker, served, write

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "deploy/prometheus"


def load(name):
    return yaml.safe_load((FOLDER / name).read_text(encoding="utf-8"))


def rules(name):
    return [rule for group in load(name)["groups"] for rule in group["rules"]]


@pytest.mark.parametrize("arguments", ["check config prometheus.yml", "test rules alerts.test.yml"])
def test_promtool_passes(arguments):
    done = subprocess.run(
        [*program("promtool"), *arguments.split()], cwd=FOLDER, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_alert_has_a_severity_a_runbook_section_and_a_test_in_which_it_fires():
    runbook = (ROOT / "docs/runbook.md").read_text(encoding="utf-8")
    cases = [case for test in load("alerts.test.yml")["tests"] for case in test.get("alert_rule_test", [])]
    assert {case["alertname"] for case in cases if case.get("exp_alerts")} == {
        rule["alert"] for rule in rules("alerts.yml")
    }
    for rule in rules("alerts.yml"):
        assert rule["labels"]["severity"] in ("warning", "critical")
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{rule['alert'].lower()}"
        assert f"\n## {rule['alert']}\n" in runbook


def test_the_grafana_dashboard_is_current():
    assert generate.FILE.read_text(encoding="utf-8") == generate.render(), "python -m deploy.grafana.generate"


@contextlib.contextmanager
def prometheus(folder, jobs):
    """With the shipped configuration, but for its targets and its pace."""
    config = load("prometheus.yml") | {"global": {"scrape_interval": "1s", "evaluation_interval": "1s"}}
    config["scrape_configs"] = [
        {"job_name": job, "static_configs": [{"targets": [f"127.0.0.1:{client.port}" for client in clients]}]}
        for job, clients in jobs.items()
    ]
    shutil.copytree(FOLDER, folder, dirs_exist_ok=True)
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"
    command = [*program("prometheus"), "--config.file=prometheus.yml", f"--web.listen-address={address}"]
    with subprocess.Popen(
        [*command, "--storage.tsdb.path=data"], cwd=folder, stderr=subprocess.DEVNULL
    ) as process:
        try:
            client = Client(f"http://{address}")
            eventually(lambda: client.get("/-/ready").status == 200)
            yield client
        finally:
            process.kill()


@pytest.fixture(scope="module")
def query(tmp_path_factory):
    """Asks a Prometheus that scrapes the `tight` demo, and a noisy stream's learner with its standby."""
    program("prometheus")
    log = make_broker()
    with (
        demo("tight", rate=200) as tight,
        served(log) as active,
        served(log) as standby,
        prometheus(
            tmp_path_factory.mktemp("prometheus"), {"tight": [tight], "noisy": [active, standby]}
        ) as server,
    ):

        def ask(expression):
            answer = server.get(f"/api/v1/query?{urlencode({'query': expression})}").json
            assert answer["status"] == "success", answer
            return [float(found["value"][1]) for found in answer["data"]["result"]]

        eventually(lambda: ask('stream_perc_events_total{job="noisy"}'))
        write(log, [*events("noisy", 600), b"{", {"id": "late", "x": 1}, {"id": "late", "label": "blue"}])
        standby.report(lambda report: report["events"] == 602)
        yield ask


def test_prometheus_answers_for_the_ratio(query):
    assert eventually(lambda: query('stream_perc_mistake_bound_ratio{job="tight"} > 0')) == pytest.approx([1])


def test_a_standby_is_not_counted(query):
    eventually(lambda: query('stream_perc_role{job="noisy",role="standby"} == 1'))
    assert eventually(lambda: query('sum(stream_perc_events_total{job="noisy"}) >= 602')) == [602]


def test_every_query_of_the_grafana_dashboard_returns_data(query):
    panels = json.loads(generate.FILE.read_text(encoding="utf-8"))["panels"]
    expressions = [target["expr"] for panel in panels for target in panel.get("targets", [])]
    assert len(expressions) > 30
    for expression in expressions:
        filled = [
            expression.replace("$__rate_interval", "5m").replace("$job", job) for job in ("noisy", "tight")
        ]
        print(expression)
        eventually(lambda filled=filled: any(map(query, filled)), 30)


def test_the_rules_name_only_series_that_exist(query):
    expressions = " ".join(rule["expr"] for rule in rules("recording.yml") + rules("alerts.yml"))
    for name in set(re.findall(r"[\w:]*stream_perc_[\w:]+", expressions)):
        print(name)
        eventually(lambda name=name: query(name), 30)

"""The compose file and the manifests. No container is run: their commands are, on this machine."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from scripts.broker import free_port
from stream_perc.core.jit import _CACHE
from stream_perc.kafka.broker import KafkaBroker
from tests.programs import program
from tests.web.support import Client, eventually

ROOT = Path(__file__).parents[2]
ENTRYPOINT = ROOT / "deploy/image/entrypoint.sh"
INHERITED = {name: value for name, value in os.environ.items() if not name.startswith("STREAM_PERC_")}


def output(*command):
    return subprocess.run(command, cwd=ROOT, env=INHERITED, capture_output=True, check=True).stdout


@pytest.fixture(scope="module")
def compose():
    # The first generation of Compose has no --format.
    command = program("docker-compose", "docker compose", probe="version --format json")
    return json.loads(output(*command, "config", "--format", "json"))["services"]


def manifests(name):
    kustomize = program("kubectl kustomize", probe="--help")
    documents = yaml.safe_load_all(output(*kustomize, f"deploy/kubernetes/{name}"))
    return {document["kind"]: document for document in documents}


@pytest.fixture
def container(bootstrap, topic, tmp_path):
    """Starts a command with a container's environment, but for the broker, the topic and the port."""
    port, processes = free_port(), []
    (tmp_path / "built").mkdir()
    image = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "TMPDIR": str(tmp_path),
        "KERNELS": str(tmp_path / "built"),
        "NUMBA_CACHE_DIR": str(_CACHE),
    }

    def start(command, environment):
        assert {"STREAM_PERC_BOOTSTRAP", "STREAM_PERC_TOPIC"} <= set(environment)
        here = {"STREAM_PERC_BOOTSTRAP": bootstrap, "STREAM_PERC_TOPIC": topic}
        if listen := environment.get("STREAM_PERC_LISTEN"):
            here["STREAM_PERC_LISTEN"] = listen.replace(":9464", f":{port}")
        command = [str(word).replace("/usr/local/bin/entrypoint.sh", str(ENTRYPOINT)) for word in command]
        process = subprocess.Popen(
            command, env=INHERITED | image | environment | here, start_new_session=True
        )
        processes.append(process)
        return f"http://127.0.0.1:{port}"

    yield start
    for process in processes:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def test_compose_publishes_ports_on_loopback_only(compose):
    assert set(compose) == {"kafka", "stream-perc", "feeder", "prometheus", "grafana"}
    assert {port["host_ip"] for service in compose.values() for port in service.get("ports", [])} == {
        "127.0.0.1"
    }
    mounted = [volume["source"] for service in compose.values() for volume in service.get("volumes", [])]
    assert mounted and all(Path(source).exists() for source in mounted)
    advertised = compose["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert f"//{compose['stream-perc']['environment']['STREAM_PERC_BOOTSTRAP']}" in advertised


def test_composes_service_and_feeder_reach_a_verdict_behind_a_fresh_token(compose, container, tmp_path):
    service, feeder = compose["stream-perc"], compose["feeder"]
    url = container(["sh", ENTRYPOINT, *service["command"]], service["environment"])
    eventually(lambda: Client(url).get("/healthz").status == 200)
    container(
        [word.replace("$$", "$") for word in feeder["entrypoint"] + feeder["command"]], feeder["environment"]
    )

    assert Client(url).get("/api/status").status == 401
    client = Client(url, (tmp_path / "token").read_text().strip())
    report = client.report(lambda report: report["certificate"]["verdict"] != "warming_up")
    assert report["certificate"]["verdict"] in ("separable", "converged")
    assert (
        b"\nstream_perc_mistake_bound_ratio "
        in Client(url).get("/metrics", {"Host": "stream-perc:9464"}).body
    )


@pytest.mark.parametrize("name", ["base", "parallel"])
def test_the_manifests_validate(name):
    found = manifests(name)
    assert set(found) == {"ConfigMap", "Deployment", "PodDisruptionBudget", "Service"}
    for document in found.values():
        kubernetes_validate.validate(document, kubernetes_validate.utils.latest_version(), strict=True)
    assert found["Deployment"]["spec"]["replicas"] >= 2


@pytest.mark.parametrize("name", ["base", "parallel"])
def test_the_pod_passes_its_probes_and_learns(name, container, kafka_settings, topic):
    with contextlib.closing(KafkaBroker(kafka_settings)) as log:
        log.create(topic, 2)
    found = manifests(name)
    [pod] = found["Deployment"]["spec"]["template"]["spec"]["containers"]
    assert pod["envFrom"][0]["configMapRef"]["name"] == found["ConfigMap"]["metadata"]["name"]
    environment = found["ConfigMap"]["data"] | {"STREAM_PERC_TOKEN": "from-the-secret"}
    assert environment["STREAM_PERC_LISTEN"].endswith(f":{pod['ports'][0]['containerPort']}")
    url = container(["sh", ENTRYPOINT, *pod["args"]], environment)

    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        path = pod[probe]["httpGet"]["path"]
        eventually(lambda path=path: Client(url).get(path, {"Host": "192.0.2.7:9464"}).status == 200)
    client = Client(url, "from-the-secret")
    assert client.post("/events", [{"id": i, "x": i, "label": i % 2} for i in range(10)]).status == 202
    report = client.report(lambda report: report["labelled"] == 10)
    assert report["service"]["parallel"] == (name == "parallel")


def test_the_images_step_that_compiles_kernels_runs():
    output(sys.executable, "deploy/image/compile_kernels.py")

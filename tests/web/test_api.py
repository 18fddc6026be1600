import gzip
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest

from stream_perc.errors import UserError
from stream_perc.kafka.interface import Partition
from stream_perc.model.model import Model
from stream_perc.pipeline import SLICE
from stream_perc.service.service import Service
from stream_perc.service.settings import ServiceSettings
from stream_perc.web import bodies, server
from stream_perc.web.server import serve
from tests.web.support import PERCEPTRON, TOPIC, Client, events, eventually, make_broker, served

ORANGE, BLUE = {"id": "a", "x": 1, "y": 1}, {"id": 7, "x": -1, "y": -1}
POST_HEAD = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"


def test_predict_answers_in_the_shape_that_it_was_asked(client):
    one = client.post("/predict", ORANGE).json
    assert (one["id"], one["prediction"], one["version"]) == ("a", "orange", 300)
    assert client.post("/predict", [ORANGE]).json == [one]
    both = client.post("/predict", [BLUE, ORANGE]).json
    assert [(p["id"], p["prediction"]) for p in both] == [(7, "blue"), ("a", "orange")]
    assert client.post("/predict", []).json == []


def test_predict_changes_nothing(client, service):
    before = service.report(True)
    assert client.post("/predict", {**ORANGE, "label": "green", "new": 3}).status == 200
    after = service.report(True)
    assert (after["fingerprint"], after["events"]) == (before["fingerprint"], before["events"])


def test_a_body_may_hold_what_a_record_may(client):
    answer = client.post("/predict", b'\xef\xbb\xbf{"x": 1,\n "y": 1, "hum": NaN}')
    assert answer.json["prediction"] == "orange"


@pytest.mark.parametrize("path", ["/predict", "/events"])
@pytest.mark.parametrize(
    ("body", "named"),
    [
        (b"", "not JSON"),
        (b'{"x": ', "not JSON"),
        (b'{"x": "\xff"}', "not JSON"),
        (b"[" * 100_000, "nested"),
        (b"3", "object"),
        (b'[{"x": 1}, null]', "event 2"),
        (b'[{"x": 1}, {"x": 1, "label": {"a": 1}}]', "label"),
    ],
    ids=["empty", "cut", "not-utf8", "deep", "number", "null", "label"],
)
def test_a_bad_body_is_refused_with_its_cause(client, path, body, named):
    answer = client.post(path, body)
    assert answer.status == 400
    assert named in answer.json["error"]


def test_events_go_through_the_log_keyed_by_id_and_a_bad_list_writes_nothing():
    broker = make_broker()
    with served(broker, baselines="none") as client:
        assert client.post("/events", [{"id": "lost", "x": 1}, 3]).status == 400
        answer = client.post("/events", [ORANGE, {"id": "a", "label": "orange"}])
        assert (answer.status, answer.json) == (202, {"accepted": 2})
        report = client.report(lambda report: report["events"] == 2)
    assert report["join"]["joined"] == 1
    reader = broker.reader()
    reader.seek({Partition(TOPIC, 0): 0})
    [fetched] = reader.poll(1)
    assert fetched.records.keys.tolist() == [b"a", b"a"]
    assert json.loads(fetched.records.values.at(0)) == ORANGE


def test_the_status_is_never_older_than_the_request(service, monkeypatch):
    state = {"events": 0}
    monkeypatch.setattr(service, "report", lambda fingerprint, real=service.report: real(fingerprint) | state)
    with serve(service, "127.0.0.1:0", None) as url:
        for state["events"] in range(5):
            assert Client(url).get("/api/status").json["events"] == state["events"]


def test_export_gives_the_weights(client, service):
    assert client.get("/api/export").json == json.loads(json.dumps(service.export()))


def test_the_size_limit_holds_with_or_without_a_length(client):
    full = b'{"x": 1}'.ljust(bodies.MAX_BODY)
    assert client.post("/predict", full).status == 200
    assert client.post("/predict", full + b" ").status == 413
    chunked = client.send("POST", "/predict", iter([full, b" "]), {"Content-Type": "application/json"})
    assert chunked.status == 413
    assert "8 MiB" in chunked.json["error"]
    assert client.post("/predict", [{}] * (bodies.MAX_EVENTS + 1)).status == 413


def test_a_long_list_is_answered_in_order(client):
    answers = client.post(
        "/predict", [{"id": i, "x": i % 2 - 0.5, "y": i % 2 - 0.5} for i in range(9000)]
    ).json
    assert [(p["id"], p["prediction"]) for p in answers] == [
        (i, ("blue", "orange")[i % 2]) for i in range(9000)
    ]


def test_a_long_list_is_predicted_in_slices_but_numbered_as_a_whole(client, monkeypatch):
    sizes, predict = [], Model.predict
    monkeypatch.setattr(Model, "predict", lambda self, some: sizes.append(some.size) or predict(self, some))
    values = [{"x": 1}] * (2 * SLICE)
    assert [p["id"] for p in client.post("/predict", values).json] == list(range(1, 2 * SLICE + 1))
    assert sizes == [SLICE, SLICE]
    for bad in (3, {"id": "a", "label": "blue"}):
        assert client.post("/predict", [*values, bad]).json["error"].startswith(f"event {2 * SLICE + 1}: ")


def test_unknown_paths_and_methods_get_json_errors(client):
    for answer, status in [(client.get("/nowhere"), 404), (client.get("/predict"), 405)]:
        assert (answer.status, list(answer.json)) == (status, ["error"])
    assert client.get("/static/../server.py").status == 404
    assert client.post("/api/demo", {"noise": 0.1}).status == 404


def test_a_service_that_has_not_started_is_not_ready():
    with serve(Service(make_broker(), ServiceSettings(TOPIC), PERCEPTRON), "127.0.0.1:0", None) as url:
        client = Client(url)
        assert client.get("/readyz").status == 503
        assert client.post("/predict", ORANGE).status == 503
        assert client.metrics()["ready",] == 0


def test_the_chart_library_is_compressed_and_kept(client):
    packed = client.get("/static/plotly.min.js", {"Accept-Encoding": "gzip"})
    plain = client.get("/static/plotly.min.js")
    assert gzip.decompress(packed.body) == plain.body
    assert len(packed.body) < len(plain.body) / 2
    assert client.get("/static/plotly.min.js", {"If-None-Match": packed.headers["ETag"]}).status == 304


def test_answers_match_the_openapi_description(client):
    description = client.get("/openapi.json").json
    answers = [("/predict", client.post("/predict", value)) for value in (ORANGE, [BLUE], 3)]
    answers += [("/events", client.post("/events", []))]
    answers += [(path, client.get(path)) for path in ("/api/status", "/api/export", "/healthz", "/readyz")]
    assert {path for path, _ in answers} | {"/metrics"} == set(description["paths"])
    for path, answer in answers:
        [operation] = description["paths"][path].values()
        response = operation["responses"][str(answer.status)]
        if "$ref" in response:
            response = description["components"]["responses"][str(answer.status)]
        schema = response["content"]["application/json"]["schema"]
        jsonschema.validate(answer.json, schema | {"components": description["components"]})


def test_many_readers_share_a_few_reports(service, monkeypatch):
    calls, report = [], service.report
    monkeypatch.setattr(service, "report", lambda fingerprint: calls.append(1) or report(fingerprint))
    with serve(service, "127.0.0.1:0", None) as url, ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(Client(url).get, ["/metrics", "/api/status", "/api/dashboard"] * 100))
    assert {answer.status for answer in answers} == {200}
    assert len(calls) < len(answers) / 2


def test_slow_clients_hold_up_nobody_and_the_oldest_are_closed(monkeypatch):
    monkeypatch.setattr(server, "MAX_CONNECTIONS", 40)
    with served(make_broker(), baselines="none") as client:
        slow = [socket.create_connection(("127.0.0.1", client.port), timeout=30) for _ in range(60)]
        for connection in slow:
            connection.sendall(POST_HEAD + b"Content-Length: 100\r\n\r\n{")
        assert client.post("/events", events("separable", 300)).status == 202
        client.report(lambda report: report["labelled"] == 300)
        assert client.post("/predict", ORANGE).json["prediction"] == "orange"
        assert slow[0].recv(1) == b""
        for connection in slow:
            connection.close()


def test_bodies_are_bounded_in_time_and_in_all(client, monkeypatch):
    monkeypatch.setattr(bodies, "MAX_HELD", 100)
    monkeypatch.setattr(bodies, "TIMEOUT_SECONDS", 2)
    with socket.create_connection(("127.0.0.1", client.port), timeout=30) as slow:
        slow.sendall(POST_HEAD + b"Content-Length: 100\r\n\r\n" + b" " * 99)
        eventually(lambda: client.post("/predict", ORANGE).status == 503, 10)
        assert slow.recv(100).startswith(b"HTTP/1.1 408")
    assert client.post("/predict", ORANGE).status == 200


def test_a_wrong_or_busy_address_is_the_users_error(service, client):
    for listen in ("9464", "127.0.0.1:port", "127.0.0.1:99999", f"127.0.0.1:{client.port}"):
        with pytest.raises(UserError, match="--listen"), serve(service, listen, None):
            pass

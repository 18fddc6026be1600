import io
import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import fastavro
import pytest

from stream_perc.core.arrays import Spans
from stream_perc.core.records import Records
from stream_perc.decode.decoder import Decoder
from stream_perc.decode.events import EVENT, REJECTED
from stream_perc.decode.settings import EventSettings
from stream_perc.errors import UserError
from stream_perc.kafka import registry as client
from stream_perc.kafka.registry import LookupCancelled, Registry
from tests.kafka.helpers import until
from tests.kafka.registry_server import StandIn
from tests.service.harness import PERCEPTRON, Running, Stage, events
from tests.simulated_broker import SimulatedBroker

PLACE = {"type": "record", "name": "Place", "fields": [{"name": "country", "type": "string"}]}
PAYMENT = {
    "type": "record",
    "name": "Payment",
    "fields": [{"name": "place", "type": "Place"}, {"name": "label", "type": "string"}],
}


@pytest.fixture
def server():
    with StandIn() as server:
        yield server


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(client, "_SERVER_ERROR_PATIENCE", 0.2)
    monkeypatch.setattr(client, "_LONGEST_PAUSE", 0.1)


def rejections(registry, *ids):
    """By its place, the message for each record of PLACE with one of these ids that is rejected."""
    values = Spans.of([b"\0" + id.to_bytes(4) + b"\x04DE" for id in ids])
    found = Decoder(EventSettings(), registry).decode(Records.of(values)).rejections
    assert {rejection.reason for rejection in found.values()} <= {"schema"}
    return {place: rejection.message for place, rejection in found.items()}


def test_schemas_are_fetched_once(server):
    avro, other = server.register("a", PLACE), server.register("b", {}, "JSON")
    registry = Registry(server.url + "/")
    for _ in range(3):
        assert (registry(avro).kind, json.loads(registry(avro).text)) == ("AVRO", PLACE)
        assert registry(other).kind == "JSON"
        assert registry(99) is None
    assert len(server.requests) == 3


def test_avro_with_a_reference_is_decoded_after_an_outage(server, caplog):
    server.register("shared/place", PLACE)
    id = server.register("payment", PAYMENT, references=["shared/place"])
    named, body = {}, io.BytesIO()
    fastavro.parse_schema(PLACE, named)
    fastavro.schemaless_writer(
        body, fastavro.parse_schema(PAYMENT, named), {"place": {"country": "DE"}, "label": "ok"}
    )
    values = [b"\0" + number.to_bytes(4) + body.getvalue() for number in (id, 99)]
    server.failures = 6
    decoded = Decoder(EventSettings(), Registry(server.url)).decode(Records.of(Spans.of(values)))
    assert (decoded.record_kind.tolist(), decoded.labels) == ([EVENT, REJECTED], ["ok"])
    assert caplog.text.count("waiting for the schema registry") == 1


def test_credentials_come_from_the_url_or_beside_it(server):
    id, server.authorization = server.register("a", PLACE), "Basic bWU6cEBzcy93b3Jk"
    assert Registry(server.url, "me:p@ss/word")(id)
    assert Registry(server.url.replace("//", "//me:p%40ss%2Fword@"))(id)


@pytest.mark.parametrize("user", ["me:hunter2@", "me:12/hunter2@", "me:hunter2 @"])
def test_a_wrong_password_is_refused_and_never_shown(server, user):
    server.authorization = "Basic bWU6b3RoZXI="
    with pytest.raises(UserError, match=r"refused access|percent-encoded") as refusal:
        Registry(server.url.replace("//", f"//{user}"))(1)
    assert "hunter2" not in str(refusal.value)


def test_a_wrong_path_is_not_taken_for_a_missing_schema(server):
    with pytest.raises(UserError, match="does not answer as a schema registry"):
        Registry(server.url + "/elsewhere")(1)


def test_the_wait_for_a_registry_that_is_down_can_be_ended(caplog):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        registry = Registry(f"http://me:hunter2@127.0.0.1:{unheard.getsockname()[1]}")
        registry.stop()
        with pytest.raises(LookupCancelled):
            Decoder(EventSettings(), registry).decode(Records.of(Spans.of([b"\0\0\0\0\1\0"])))
    assert "refused" in caplog.text
    assert "hunter2" not in caplog.text


def test_an_id_that_no_registry_can_have_is_not_asked_for(server):
    assert rejections(Registry(server.url), 2**31, 2**32 - 1).keys() == {0, 1}
    assert server.requests == []


@pytest.mark.parametrize(
    "answer",
    [
        (404, b""),
        (403, {"error_code": 40301}),
        (401, b""),
        (422, b"\xff"),
        (500, {"error_code": 50001}),
        (200, b"<html>"),
        (200, {"schema": "{}", "references": [7]}),
    ],
)
def test_an_id_that_alone_fails_is_rejected_whatever_came_before(server, impatient, answer):
    bad, good = server.register("bad", PLACE), server.register("good", PLACE)
    server.overrides[f"/schemas/ids/{bad}"] = answer
    live = Registry(server.url)
    assert rejections(live, good) == {}
    rejected = rejections(live, bad, good)
    assert (rejected.keys(), live.problem) == ({0}, None)
    assert f"status {answer[0]}" in rejected[0]
    assert rejections(Registry(server.url), bad) == rejected


def test_a_stray_id_is_rejected_by_a_client_that_may_not_list_subjects(server):
    good = server.register("a", PLACE)
    server.overrides[f"(?!/schemas/ids/{good}).*"] = 403, {"error_code": 40301}
    assert rejections(Registry(server.url), 0, good, good).keys() == {0}


def test_a_bare_404_from_an_empty_registry_rejects_the_record(server):
    server.overrides["/schemas/ids/.*"] = 404, b""
    assert rejections(Registry(server.url), 7).keys() == {0}


@pytest.mark.parametrize("paths", [".*", "/schemas/ids/.*"])
@pytest.mark.parametrize(
    ("status", "cause"), [(403, "refused access"), (404, "does not answer as"), (200, "does not answer as")]
)
def test_nothing_is_rejected_when_every_id_would_fail(server, paths, status, cause):
    ids = [server.register(name, PLACE) for name in "ab"]
    server.overrides[paths] = status, {"error_code": status}
    with pytest.raises(UserError, match=cause):
        rejections(Registry(server.url), ids[0])


def test_credentials_that_are_revoked_reject_nothing(server):
    registry = Registry(server.url)
    assert registry(server.register("a", PLACE))
    server.overrides[".*"] = 403, {"error_code": 40301}
    with pytest.raises(UserError, match="refused access"):
        registry(server.register("b", PLACE))


@pytest.mark.parametrize("answer", [(503, b""), (429, b""), (404, b""), (200, b"{", ("Content-Length", "9"))])
def test_an_outage_is_waited_out_and_is_the_problem_meanwhile(server, impatient, answer):
    registry = Registry(server.url)
    assert registry(server.register("a", PLACE))
    server.overrides[".*"] = answer
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(rejections, registry, server.register("b", PLACE))
        problem = until(lambda: registry.problem)
        time.sleep(2 * client._SERVER_ERROR_PATIENCE)
        server.overrides.clear()
        assert (waiting.result(), registry.problem) == ({}, None)
    assert problem.startswith(f"waiting for the schema registry at {server.url}")


def test_a_passing_error_for_one_id_is_waited_out(server):
    registry, _, id = Registry(server.url), server.register("a", PLACE), server.register("b", PLACE)
    server.overrides[f"/schemas/ids/{id}"] = 500, b""
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(rejections, registry, id)
        until(lambda: registry.problem)
        server.overrides.clear()
        assert waiting.result() == {}


def test_of_many_ids_with_server_errors_only_the_first_is_waited_for(server, impatient, caplog):
    good = server.register("a", PLACE)
    server.overrides[r"/schemas/ids/\d\d"] = 500, b""
    assert rejections(Registry(server.url), *range(10, 30), good).keys() == set(range(20))
    assert caplog.text.count("waiting for the schema registry") == 1


def test_junk_ids_take_bounded_memory_and_push_out_no_schema(server, monkeypatch):
    monkeypatch.setattr(client, "_CACHE_BYTES", 50 * client._ENTRY_BYTES)
    registry, good = Registry(server.url), server.register("a", PLACE)
    assert len(rejections(registry, good, *range(10**6, 10**6 + 100))) == 100
    server.requests.clear()
    assert len(rejections(registry, good, 10**6, 10**6 + 99)) == 2
    assert server.requests == [f"/schemas/ids/{10**6}"]


def test_a_long_run_of_junk_ids_is_the_problem_and_is_not_asked_for_twice(server, monkeypatch):
    monkeypatch.setattr(client, "_BUSY_SECONDS", 0.1)
    monkeypatch.setattr(client, "_REJECTED_FOR", 0.2)
    registry, answer = Registry(server.url), server.answer
    server.answer = lambda request: time.sleep(0.02) or answer(request)
    assert [registry(id) for id in range(20)] == [None] * 20
    assert "many ids" in registry.problem
    assert ([registry(id) for id in range(20)], len(server.requests)) == ([None] * 20, 20)
    until(lambda: not registry.problem)


def test_a_schema_that_is_huge_or_broken_rejects_its_records_alone(server):
    half = PLACE | {"doc": "x" * (client.MAX_SCHEMA_BYTES // 2)}
    server.register("half", half | {"name": "Other"})
    causes = {
        server.register("huge", PLACE | {"doc": "x" * client.MAX_SCHEMA_BYTES}): "over the limit",
        server.register("huge in all", half, references=["half"]): "over the limit",
        server.register("cycle", PLACE, references=["cycle"]): "cycle",
        server.register("dangling", PLACE, references=["absent"]): "lacks a schema that it refers to",
        server.register("nonsense", {"type": "nonsense"}): "not valid Avro",
    }
    rejected = rejections(Registry(server.url), *causes, server.register("good", half))
    assert all(cause in message for cause, message in zip(causes.values(), rejected.values(), strict=True))


def test_references_that_meet_again_and_again_are_followed_once(server):
    names = []
    for n in range(60):
        id = server.register(f"s{n}", PLACE | {"name": f"Place{n}"}, references=names[-2:])
        names.append(f"s{n}")
    assert (rejections(Registry(server.url), id), len(server.requests)) == ({}, 60)


def test_the_service_names_an_outage_and_a_standby_replays_its_rejections(server):
    stage, good = Stage(SimulatedBroker(), "events"), server.register("good", {}, "JSON")
    values = [b"\0" + good.to_bytes(4) + json.dumps(event).encode() for event in events(50)]
    stage.send([b"\0\0\0\0\7{}", *values, b"\0\x80junk"], 1)
    server.overrides = {".*": (503, b""), "/schemas/ids/7": (403, b"")}
    with Running(stage.broker, stage.settings, PERCEPTRON, Registry(server.url)) as live:
        live.until(lambda: "waiting for the schema registry" in (live.status()["problem"] or ""))
        del server.overrides[".*"]
        stage.drain(live)
        report = live.report()
        assert (report["events"], report["rejected"], report["service"]["problem"]) == (50, 2, None)
        with Running(stage.broker, stage.settings, PERCEPTRON, Registry(server.url)) as standby:
            standby.until(lambda: standby.report()["fingerprint"] == report["fingerprint"])
            assert standby.report()["rejected"] == 2

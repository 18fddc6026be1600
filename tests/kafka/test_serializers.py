"""What Confluent's own serialisers register and write, read through the registry's API."""

import contextlib
import json
import random

import pytest

from stream_perc.core.arrays import Spans
from stream_perc.decode.confluent import InputTopics
from stream_perc.decode.decoder import Decoder
from stream_perc.decode.settings import EventSettings
from stream_perc.kafka.registry import Registry
from stream_perc.model.model import Model
from stream_perc.persistence import snapshot
from stream_perc.pipeline import Pipeline
from stream_perc.service import admin
from tests import programs
from tests.decode.proto_files import SHOP, order
from tests.decode.reading import features, labels_of, named, records
from tests.decode.test_framing import PLACE, record_of
from tests.decode.test_headers import with_headers
from tests.kafka.registry_server import StandIn
from tests.service.harness import PERCEPTRON, Running, Stage
from tests.simulated_broker import SimulatedBroker

HEADER = "__value_schema_id"
each_framing = pytest.mark.parametrize("in_header", [False, True], ids=["prefix", "header"])


@pytest.fixture(params=["", ":.staging:"], ids=["default", "context"])
def server(request):
    """The default context has other schemas under the same ids."""
    with StandIn() as server:
        server.context = request.param
        for k in range(3):
            server.register(f"other{k}", record_of("Other", x="long"))
        yield server


@pytest.fixture
def confluent():
    try:
        from confluent_kafka import schema_registry
        from confluent_kafka.schema_registry import avro, protobuf  # noqa: F401
    except ImportError:
        programs.missing("confluent-kafka[schemaregistry] is not installed")
    return schema_registry


def written(confluent, server, make, schema, values, in_header):
    """Each value's bytes, and the headers."""
    from confluent_kafka.serialization import MessageField, SerializationContext

    conf = {"subject.name.strategy": confluent.topic_subject_name_strategy}
    if in_header:
        conf["schema.id.serializer"] = confluent.header_schema_id_serializer
    with confluent.SchemaRegistryClient({"url": server.url}) as client:
        serialize = make(schema_registry_client=client, conf=conf, **schema)
        contexts = [SerializationContext("events", MessageField.VALUE, {}) for _ in values]
        bodies = list(map(serialize, values, contexts))
    return bodies, {HEADER: [context.headers[HEADER] for context in contexts]} if in_header else {}


def protobuf(confluent, server, messages, in_header):
    schema = {"msg_type": type(messages[0])}
    return written(confluent, server, confluent.protobuf.ProtobufSerializer, schema, messages, in_header)


def decoded(server, bodies, headers):
    decoder = Decoder(EventSettings(), Registry(server.url), InputTopics("events"))
    return decoder.decode(with_headers(records(bodies), **headers))


@each_framing
def test_avro_with_a_union_of_references(confluent, server, in_header):
    trip = record_of("Trip", label="int", to="Place")
    server.register(f"{server.context}Place", PLACE)
    server.register(f"{server.context}Trip", trip, references=["Place"])
    values = [{"label": 0, "to": {"city": "Oslo"}}, {"city": "Lima"}]
    # The serialiser asks for its references in the default context.
    for name in "Place", "Trip":
        server.overrides[f"/subjects/{name}/versions/1"] = 200, server.subjects[server.context + name]
    references = [confluent.SchemaReference(name, name, 1) for name in ("Place", "Trip")]
    schema = {"schema_str": confluent.Schema('["Place", "Trip"]', "AVRO", references)}
    sent = written(confluent, server, confluent.avro.AvroSerializer, schema, values, in_header)
    server.overrides.clear()
    events = decoded(server, *sent)
    assert (events.rejections, named(events), labels_of(events)) == ({}, features(*values), [0, None])


@each_framing
@pytest.mark.parametrize(("name", "value"), [("Key", {"no": 0}), ("Order.Line", {"sku": "a", "count": 2})])
def test_protobuf_of_the_first_and_of_a_nested_message(confluent, server, in_header, name, value):
    events = decoded(server, *protobuf(confluent, server, [SHOP(name)(**value)], in_header))
    assert (events.rejections, named(events)) == ({}, features(value))


@each_framing
def test_protobuf_gives_the_model_of_json_live_and_when_replayed(confluent, server, in_header):
    rng = random.Random(0)
    messages, plain = zip(*(order(rng) for _ in range(200)), strict=True)
    bodies, headers = protobuf(confluent, server, messages, in_header)
    bodies[7] += b"\x0f"
    expected = Pipeline(Model(PERCEPTRON), baselines="none")
    expected.step(expected.decode(records([*plain[:7], b"{", *plain[8:]])))
    stage = Stage(SimulatedBroker(), "events")
    stage.broker.create("events", 1)
    with Running(stage.broker, stage.settings, PERCEPTRON, Registry(server.url)) as live:
        live.reaches("active")
        with contextlib.closing(stage.broker.writer()) as writer:
            writer.send("events", 0, Spans.of(bodies), headers={k: Spans.of(v) for k, v in headers.items()})
            writer.flush()
        stage.drain(live)
        report = live.report()
        replayed = Pipeline(
            snapshot.load(admin.save(stage.broker, stage.settings.name, Registry(server.url)))
        )
    assert (report["labelled"], report["rejected"]) == (199, 1)
    assert report["fingerprint"] == replayed.report()["fingerprint"] == expected.report()["fingerprint"]


def test_a_registry_that_refuses_the_subject_is_asked_without_it():
    with StandIn() as server:
        id, answer = server.register("other", PLACE), server.answer
        server.answer = lambda request: (403, b"") if "subject=" in request.path else answer(request)
        assert json.loads(Registry(server.url)(id, "events-value").text) == PLACE

import json
import logging

import pytest

from stream_perc.errors import BadEvent, UserError
from stream_perc.kafka.interface import MissingTopic
from stream_perc.service.errors import ServiceUnavailable
from stream_perc.service.settings import ServiceSettings
from stream_perc.settings import ModelSettings
from tests.service.faults import DownBroker, KillableBroker
from tests.service.harness import events


@pytest.mark.parametrize("learner", ["perceptron", "auto"])
def test_every_event_is_predicted_once(either_stage, learner):
    settings = ModelSettings(learner=learner)
    either_stage.send(events(3000))
    report = either_stage.run(settings)
    either_stage.assert_undisturbed(report, settings)
    assert sum(report["service"]["latency"]["end_to_end"]["counts"]) == 3000
    assert report["service"]["lag"] == {"0": 0, "1": 0, "2": 0}


def test_a_prediction_carries_its_key_and_keeps_to_a_partition(stage):
    stage.broker.create(stage.topics.predictions, 2)
    stage.send(events(30))
    stage.run()
    published = stage.read(stage.topics.predictions)
    for key, value, partition in zip(
        published.keys.tolist(), published.values.tolist(), published.partition, strict=True
    ):
        prediction = json.loads(value)
        assert key.decode() == prediction["id"].replace("e", "k")
        assert partition == prediction["partition"] % 2


def test_a_record_that_cannot_be_read_is_rejected_alone(stage):
    first, last = events(2)
    stage.send([first, b"{broken", None, last], 1)
    report = stage.run()
    assert (report["events"], report["rejected"], report["skipped"]) == (2, 1, 1)
    rejected = stage.read(stage.topics.rejected)
    assert (rejected.keys.tolist(), rejected.values.tolist()) == ([b"k1"], [b"{broken"])
    assert [prediction["offset"] for prediction in stage.predictions()] == [0, 3]


def test_a_prediction_too_large_for_its_topic_does_not_stop_the_stream(stage):
    stage.broker.create(stage.topics.predictions, 1, {"max.message.bytes": "2000"})
    stage.send(events(3), 1, keys=[b"a", b"b" * 3000, b"c"])
    stage.run()
    assert [prediction["offset"] for prediction in stage.predictions()] == [0, 2]
    assert stage.read(stage.topics.rejected).keys.tolist() == [b"b" * 3000]


def test_a_missing_topic_is_waited_for_and_not_made(either_stage, caplog):
    stage = either_stage
    with stage.service() as service:
        service.until(lambda: service.status()["problem"])
        assert stage.topic in service.status()["problem"]
        assert service.alive() and not service.ready()
        for topic in (stage.topic, stage.topics.state):
            with pytest.raises(MissingTopic):
                stage.broker.describe(topic)
        stage.send(events(10))
        stage.drain(service)
        service.until(service.ready)
    assert sum("does not exist" in record.message for record in caplog.records) == 1


def test_a_broker_that_is_down_fails_readiness_but_not_liveness(stage, caplog):
    broker = DownBroker(stage.broker)
    stage.send(events(10))
    with stage.service(broker=broker) as service:
        service.until(lambda: service.status()["problem"] == "no broker answers")
        with pytest.raises(ServiceUnavailable, match="no broker answers"):
            service.predict([{"x00": 1}])
        broker.up = True
        service.until(service.ready)
        broker.up = False
        service.until(lambda: not service.ready())
        assert service.alive()
        assert service.predict([{"x00": 1}])
    assert [r.message for r in caplog.records if r.levelno > logging.INFO] == [
        "no broker answers; trying again"
    ] * 2


def test_appended_events_go_through_the_log_keyed_by_id(either_stage):
    stage = either_stage
    stage.send([])
    with stage.service() as service:
        service.reaches("active")
        service.append(events(20))
        with pytest.raises(BadEvent):
            service.append([*events(1), {"label": {"an": "object"}, "x": 1}])
        stage.drain(service)
    assert sorted(stage.read(stage.topic).keys.tolist()) == sorted(b"e%d" % i for i in range(20))
    stage.assert_undisturbed(service.report())


def test_a_stream_without_the_label_field_is_predicted_and_said_so(stage, caplog):
    stage.send([{"x": i, "class": "a"} for i in range(2000)])
    with stage.service() as service:
        stage.drain(service)
        service.until(lambda: any("class" in record.message for record in caplog.records))
    assert len(stage.predictions()) == 2000


@pytest.mark.parametrize(("start", "first"), [("earliest", 0), ("latest", 30), (1012, 12)])
def test_from_says_where_a_first_start_begins_and_no_other(either_stage, start, first):
    stage, stream = either_stage, events(40)
    stage.broker.create(stage.topic, 1, {"retention.ms": "-1"})
    stage.send(stream[:30], 1, timestamps=range(1000, 1030))
    stage.run(start=start)
    stage.send(stream[30:])
    stage.run(start=start)
    assert [prediction["offset"] for prediction in stage.predictions()] == list(range(first, 40))


def test_no_backfill_learns_from_the_past_in_silence(stage):
    stream = events(500)
    stage.send([*stream[:400], b"{"])
    with stage.service(backfill=False) as service:
        service.reaches("active")
        stage.send(stream[400:450])
        stage.drain(service)
    stage.send(stream[450:])
    report = stage.run(backfill=False)
    assert (report["labelled"], report["rejected"]) == (500, 1)
    assert {prediction["id"] for prediction in stage.predictions()} == {event["id"] for event in stream[400:]}
    assert stage.read(stage.topics.rejected).size == 0


def test_lag_counts_what_is_not_committed(stage):
    broker = KillableBroker(stage.broker)
    stage.send(events(9))
    with stage.service(broker=broker) as service:
        stage.drain(service)
        broker.dead = True
        stage.send(events(4))
        service.until(lambda: service.status()["lag"] == {"0": 2, "1": 1, "2": 1})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "saved"}, "--from"),
        ({"label_topic": "t.state", "name": "t"}, "another --name"),
        ({"label_topic": "t"}, "must differ"),
    ],
)
def test_settings_that_cannot_work_are_refused(options, message):
    with pytest.raises(UserError, match=message):
        ServiceSettings("t", **options)

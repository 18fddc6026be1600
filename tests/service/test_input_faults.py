"""Input that is not where it was left."""

from confluent_kafka.admin import AdminClient

from stream_perc.kafka.interface import Partition, Unreadable
from tests.service.faults import Wrapper, crash
from tests.service.harness import events


def faults(report):
    return {fault: count for fault, count in report["service"]["input_faults"].items() if count}


def warned(report, *words):
    return any(all(word in warning for word in words) for warning in report["warnings"])


def test_records_that_aged_out_unread_are_counted_and_named(stage):
    stream = events(100)
    stage.send(stream[:30], 1)
    stage.run()
    stage.send(stream[30:])
    stage.broker.partition(Partition(stage.topic, 0)).delete_before(50)
    report = stage.run()
    assert faults(report) == {"aged_out": 1} and warned(report, "offsets 30 to 49", "aged out")
    assert [prediction["offset"] for prediction in stage.predictions()] == [*range(30), *range(50, 100)]


def test_records_that_age_out_under_a_running_service_do_not_stop_it(stage):
    stream = events(100)
    stage.send(stream[:30], 1)
    with stage.service() as service:
        stage.drain(service)
        with stage.broker.changed:
            stage.send(stream[30:])
            stage.broker.partition(Partition(stage.topic, 0)).delete_before(50)
        stage.drain(service)
    assert faults(service.report()) == {"aged_out": 1} and service.report()["labelled"] == 80


def test_a_replay_of_records_that_aged_out_is_inexact(stage):
    crash(stage, events(90))
    stage.broker.partition(Partition(stage.topic, 1)).delete_before(10)
    report = stage.run()
    assert faults(report) == {"aged_out": 1} and warned(report, "inexact", "aged out")
    assert (report["labelled"], len(stage.predictions())) == (80, 90)


def test_a_replay_of_records_that_were_compacted_is_inexact(stage):
    stage.broker.create(stage.topic, 3, {"cleanup.policy": "compact"})
    stream = events(120)
    crash(stage, stream[:90], stream[90:])
    stage.broker.partition(Partition(stage.topic, 0)).compact()
    report = stage.run()
    assert faults(report) == {"compacted": 1} and warned(report, "inexact", "compacted")
    assert (report["labelled"], len(stage.predictions())) == (110, 120)


def test_a_topic_made_again_is_read_from_its_start(stage):
    stream = events(300)
    stage.send(stream[:90])
    stage.run()
    stage.broker.delete(stage.topic)
    stage.send(stream[90:], 2)
    report = stage.run()
    assert faults(report) == {"recreated": 1} and warned(report, "made again")
    assert report["labelled"] == len(stage.predictions()) == 300


def test_a_running_service_keeps_its_model_while_the_topic_is_gone(kafka_stage, kafka_settings):
    stage, stream = kafka_stage, events(300)
    admin = AdminClient({"bootstrap.servers": kafka_settings.bootstrap[0]})
    stage.send(stream[:200], 1)
    with stage.service() as service:
        stage.drain(service)
        admin.delete_topics([stage.topic])[stage.topic].result()
        service.until(lambda: service.status()["role"] != "active")
        stage.send(stream[200:], 1)
        stage.drain(service)
    report = service.report()
    assert (report["labelled"], report["service"]["inexact_recoveries"]) == (300, 0)
    assert len(stage.predictions()) == 300


def test_a_new_topic_is_never_replayed_as_the_old_one(stage):
    stream = events(300)
    crash(stage, stream[:90])
    stage.broker.delete(stage.topic)
    stage.send(stream[90:])
    report = stage.run()
    assert (report["labelled"], report["service"]["inexact_recoveries"]) == (210, 1)


def test_added_partitions_are_read_from_their_start(stage):
    stream = events(300)
    stage.send([])
    with stage.service(start="latest") as service:
        service.reaches("active")
        stage.send(stream[:100])
        with stage.broker.changed:
            stage.broker.grow(stage.topic, 5)
            stage.send(stream[100:])
        stage.drain(service)
    assert faults(service.report()) == {"partitions_added": 1}
    stage.assert_undisturbed(service.report())


class CorruptBroker(Wrapper):
    """Offsets 0 to 9 of the input cannot be read."""

    def reader(self):
        return CorruptReader(self.inner.reader())


class CorruptReader(Wrapper):
    stuck, partition = False, Partition("events", 0)

    def seek(self, positions, leader_epochs=None):
        self.stuck = positions.get(self.partition, 10) < 10
        self.inner.seek(positions)

    def poll(self, timeout):
        if self.stuck:
            raise Unreadable(self.partition, 0, 10, "are corrupt")
        return self.inner.poll(timeout)


def test_a_corrupt_batch_is_passed_over_and_counted(stage):
    stage.send(events(30), 1)
    report = stage.run(broker=CorruptBroker(stage.broker))
    assert faults(report) == {"unreadable": 1} and report["labelled"] == 20

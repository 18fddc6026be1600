"""Reading the stored examples."""

import base64
import json
import lzma
from pathlib import Path

import numpy as np

from stream_perc.core.arrays import Spans
from stream_perc.kafka.interface import Partition
from stream_perc.kafka.outgoing import Outgoing
from tests.service.harness import Stage
from tests.simulated_broker import SimulatedBroker

FOLDER = Path(__file__).parent / "format-1"


def stored(name):
    return lzma.decompress((FOLDER / f"{name}.xz").read_bytes())


def recorded(name):
    return json.loads(stored(f"{name}.json"))


def stopped_service(name):
    """An in-process broker with the topics, ids and offsets that a service left on Kafka."""
    stage, dump = Stage(SimulatedBroker(), name), recorded(f"{name}.topics")
    for topic, content in dump["topics"].items():
        stage.broker.create(topic, len(content["partitions"]), content["config"])
        stage.broker._topics[topic] = stage.broker._topics[topic]._replace(id=content["id"])
        for number, part in enumerate(content["partitions"]):
            _fill(stage.broker.partition(Partition(topic, number)), **part)
    stage.broker.group_offsets[stage.settings.name] = {Partition(*p): at for p, at in dump["committed"]}
    return stage


def _fill(partition, records, end):
    for offset, timestamp, key, value in records:
        partition.end = offset
        values, keys = Spans.of([base64.b64decode(value)]), Spans.of([key.encode()])
        outgoing = Outgoing.of(values, keys, None, np.array([timestamp]))
        partition.append(outgoing, np.arange(1))
    partition.end = end


def assert_reports(report, expected):
    """Today's report holds what 0.2.0's did, except that a null prediction is no longer a mistake."""
    report = json.loads(json.dumps(report))
    for key in expected.keys() - {"fingerprint", "baselines", "certificate", "join", *_WITH_NULL_PREDICTIONS}:
        assert report[key] == expected[key], key
    # The wording is free to change, and that release took a witness's age from when it was found.
    for key in expected["certificate"].keys() - {"explanation", "advice", "witness_age"}:
        assert report["certificate"][key] == expected["certificate"][key], key
    waiting_bytes = expected["join"]["waiting_bytes"] + 8 * expected["waiting"]
    assert report["join"] == expected["join"] | {"waiting_bytes": waiting_bytes, "earlier_records": 0}
    unscored, scored = report["unscored"], report["labelled"] - report["unscored"]
    assert scored == sum(row["predicted"] for row in expected["per_class"].values())
    assert report["mistakes"] + unscored == expected["mistakes"]
    for name, row in expected["per_class"].items():
        now = report["per_class"][name]
        assert (now["predicted"], now["hits"]) == (row["predicted"], row["hits"])
        assert 0 <= row["support"] - now["support"] <= unscored
    for name, row in expected["learners"].items():
        if report["learners"][name]["events"] == scored and report["settings"]["threshold"] is None:
            assert report["learners"][name]["mistakes"] + unscored == row["mistakes"]
    if scored >= 1000:
        assert report["recent_error"] == expected["recent_error"]


_WITH_NULL_PREDICTIONS = ("mistakes", "error_rate", "recent_error", "per_class", "learners")

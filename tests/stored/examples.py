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

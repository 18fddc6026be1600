"""The model of a seed, and how the events that wait for labels pass through it from old tasks to new ones.

Each partition of the state topic has a seed, which answers for the input partitions that map to it.
"""

import gc
from collections.abc import Iterator, Sequence
from contextlib import closing

import numpy as np

from stream_perc.core.arrays import Flags
from stream_perc.errors import UserError
from stream_perc.join.transfer import PARTITIONS
from stream_perc.kafka.interface import Offset, Partition
from stream_perc.model.model import Model
from stream_perc.persistence import snapshot
from stream_perc.service.checkpoint_reader import CheckpointReader
from stream_perc.service.context import Check, Context
from stream_perc.service.errors import DamagedRecord
from stream_perc.service.metrics import logger
from stream_perc.service.replica import load_model
from stream_perc.service.restorer import Restorer
from stream_perc.service.state_records import MANIFEST, SEED, SINGLE, Manifest

_NUMBERS = np.arange(PARTITIONS)


def with_waiting_events(
    context: Context, saved: bytes, readers: Sequence[CheckpointReader], number: int, inputs: set[int]
) -> bytes | None:
    """The seed model for this partition of the state topic: `saved`, with the service's waiting events.

    None if there are none to be had. `inputs` are the numbers of the input's partitions.
    """
    holders = list(_holders(readers, number, inputs))
    model = snapshot.load(saved)
    model.clear_waiting()
    try:
        for task_id, partitions in holders:
            if task_id != SEED:
                _take_from_task(context, task_id, model, partitions)
            elif data := read_seed(readers[number], lambda: None)[1]:
                model.take_waiting(snapshot.load(data), partitions)
            elif len(holders) == 1:
                return None
            gc.collect()  # A model's parts form cycles.
    except (UserError, DamagedRecord) as error:
        logger.warning("the events that wait for labels are replaced by those in the saved model: %s", error)
        return None
    return snapshot.dump(model) if holders else None


def read_seed(reader: CheckpointReader, check: Check) -> tuple[Manifest | None, bytes | bytearray]:
    seeds = reader.keys(SEED, MANIFEST)
    return reader.snapshot(seeds[-1], check) if seeds else (None, b"")


def gather_waiting_events(context: Context, task_id: str, model: Model, check: Check) -> None:
    """Leave the model from a task's seed with the events of that task's partitions, and with all of them."""
    topic = context.settings.topics.state
    if task_id != SINGLE:
        model.keep_waiting(np.equal(_NUMBERS, int(task_id)))
    elif (count := context.broker.describe(topic).partitions) > 1:
        model.keep_waiting(_NUMBERS % count == 0)
        for number in range(1, count):
            with closing(CheckpointReader(context.broker, Partition(topic, number), SEED)) as reader:
                reader.read_to(Offset.LAST_STABLE, check)
                if data := read_seed(reader, check)[1]:
                    own = _NUMBERS % count == number
                    model.take_waiting(load_model(context, data, context.model_settings), own)
            gc.collect()


def _holders(
    readers: Sequence[CheckpointReader], number: int, inputs: set[int]
) -> Iterator[tuple[str, Flags]]:
    """The tasks that have this seed's events, each with its input partitions. SEED has any that are left."""
    left = _NUMBERS % len(readers) == number
    if SINGLE in readers[0].task_ids():
        yield SINGLE, left
        return
    for task in sorted(map(int, readers[number].task_ids() - {SEED})):
        left[task] = False
        yield str(task), np.equal(_NUMBERS, task)
    if SEED in readers[number].task_ids() and left[list(inputs)].any():
        yield SEED, left


def _take_from_task(context: Context, task_id: str, model: Model, partitions: Flags) -> None:
    with closing(Restorer(context, task_id)) as restorer:
        restorer.catch_up(Offset.HIGH_WATERMARK, lambda: None)
    if restorer.inexact:
        logger.warning("some events that wait for labels may be lost, because %s", restorer.inexact)
    if restorer.replica:
        restorer.replica.pipeline.hand_over_waiting(model, partitions)

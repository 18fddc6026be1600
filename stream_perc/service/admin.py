"""What an operator does to the stored state: `save` and `reset`."""

import time
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from stream_perc.decode.schemas import Schemas
from stream_perc.errors import UserError
from stream_perc.kafka.interface import Broker, BrokerError, MissingTopic, Offset, Partition
from stream_perc.service import state_records
from stream_perc.service.checkpoint_reader import CheckpointReader
from stream_perc.service.checkpoint_writer import CheckpointWriter
from stream_perc.service.context import Context
from stream_perc.service.errors import DamagedRecord
from stream_perc.service.metrics import logger
from stream_perc.service.restorer import Restorer
from stream_perc.service.seeds import read_seed, with_waiting_events
from stream_perc.service.settings import ServiceSettings, Start, Topics
from stream_perc.service.state_records import JOURNAL, MANIFEST, SEED, JournalEntry, Manifest, StateKey
from stream_perc.service.topics import partitions_in

_READ_TIMEOUT_SECONDS = 120
"""Longer than a dead process's transaction stays open."""
_LEAVING_SECONDS = 8
"""Longer than a dead process stays in its group."""


def save(broker: Broker, name: str, schemas: Schemas | None = None) -> bytes:
    """The model as of the last commit, running or not. Of a parallel service, the first partition's."""
    with _errors_for_users(name):
        reader = _read(broker, Partition(Topics.of(name).state, 0), Offset.LAST_STABLE)
        task_ids = sorted(reader.task_ids() - {SEED}, key=lambda task_id: (len(task_id), task_id))
        if not task_ids:
            return _seeded_model(reader, name)
        context = Context(broker, _settings(name, _last_manifest(reader, task_ids[0])), None, schemas)
        with closing(Restorer(context, task_ids[0])) as restorer:
            restorer.catch_up(Offset.LAST_STABLE, lambda: None)
    if restorer.replica is None:
        raise UserError(f"{name} was reset while its model was being read")
    if restorer.inexact:
        logger.warning("the saved model may differ a little from the service's, because %s", restorer.inexact)
    return restorer.replica.pipeline.snapshot()


def reset(
    broker: Broker,
    name: str,
    model: bytes | None = None,
    start: Start | None = None,
    schemas: Schemas | None = None,
) -> None:
    """Replace the state of a stopped service with a seed, from which its next start begins.

    With a model and no start, it goes on where it stopped. With neither, the next start is like a first one.
    Unless the input is to be read again, the model takes over the events that wait for labels.
    The caller must have checked that the model loads.
    """
    with _errors_for_users(name):
        partitions = partitions_in(broker.describe(Topics.of(name).state))
        _await_stop(broker, name)
        _abort_open_transactions(broker, name, partitions)
        readers = [_read(broker, partition, Offset.HIGH_WATERMARK) for partition in partitions]
        seed = _seed(broker, readers, model is not None, start)
        inputs = {partition.number for partition, _ in seed.offsets}
        # The first partition goes last, since without --parallel it has the events for all the seeds.
        for number in reversed(range(len(readers))):
            carried = None
            if model and inputs:
                context = Context(broker, _settings(name, seed), None, schemas)
                carried = with_waiting_events(context, model, readers, number, inputs)
            seed.carried = carried is not None
            _await_stop(broker, name)
            _write_seed(broker, readers[number], seed, carried or model or b"")


def _settings(name: str, manifest: Manifest) -> ServiceSettings:
    """Enough to replay the journal, whose records' schemas are looked up by their topics' names."""
    label_topic = min({partition.topic for partition, _ in manifest.offsets} - {manifest.topic}, default=None)
    return ServiceSettings(manifest.topic, name, label_topic, baselines="none")


def _write_seed(broker: Broker, reader: CheckpointReader, seed: Manifest, model: bytes) -> None:
    key = StateKey(SEED, max((key.epoch for key in reader.records), default=0) + 1, 0, MANIFEST)
    with closing(broker.writer()) as writer:
        checkpoints = CheckpointWriter(broker, writer, reader.partition, reader.records)
        checkpoints.begin_snapshot(key, seed, model)
        while checkpoints.uploading:
            checkpoints.send_snapshot()
            writer.flush()


@contextmanager
def _errors_for_users(name: str) -> Iterator[None]:
    try:
        yield
    except MissingTopic as error:
        raise UserError(f"no state is stored under --name {name}: {error}") from error
    except (BrokerError, DamagedRecord) as error:
        raise UserError(f"cannot use the state of {name}: {error}") from error


def _await_stop(broker: Broker, name: str) -> None:
    deadline = time.monotonic() + _LEAVING_SECONDS
    while count := broker.members(name):
        if time.monotonic() > deadline:
            raise UserError(f"{name} is running ({count} in its group): stop every process, standbys too")
        time.sleep(0.25)


def _abort_open_transactions(broker: Broker, name: str, partitions: list[Partition]) -> None:
    """A killed process's open transaction would hide the seed until it timed out."""
    stable, ends = (broker.offsets(partitions, end) for end in (Offset.LAST_STABLE, Offset.HIGH_WATERMARK))
    for partition in partitions:
        if stable[partition] < ends[partition]:
            for task_id in _read(broker, partition, Offset.LAST_STABLE).task_ids() - {SEED}:
                broker.writer(state_records.transactional_id(name, task_id)).close()


def _read(broker: Broker, partition: Partition, end: Offset) -> CheckpointReader:
    deadline = time.monotonic() + _READ_TIMEOUT_SECONDS

    def check() -> None:
        if time.monotonic() > deadline:
            raise BrokerError(f"its topic could not be read to the end in {_READ_TIMEOUT_SECONDS} s")

    with closing(CheckpointReader(broker, partition)) as reader:
        reader.read_to(end, check)
    return reader


def _seeded_model(reader: CheckpointReader, name: str) -> bytes:
    if not (data := read_seed(reader, lambda: None)[1]):
        raise UserError(f"{name} has not stored a model yet")
    return bytes(data)


def _last_manifest(reader: CheckpointReader, task_id: str) -> Manifest:
    """A task's newest sound manifest, with the offsets that its journal has reached."""
    for key in reversed(reader.keys(task_id, MANIFEST)):
        with suppress(DamagedRecord):
            manifest = state_records.decode(reader.records[key].value, Manifest)
            later = [reader.records[k] for k in reader.keys(task_id, JOURNAL) if k.sequence > key.sequence]
            entries = [state_records.decode(record.value, JournalEntry) for record in later]
            reached = {span.partition: span.stop for entry in entries for span in entry.ranges}
            manifest.offsets = sorted((dict(manifest.offsets) | reached).items())
            return manifest
    raise DamagedRecord(f"its records in {reader.partition} are damaged")


def _seed(broker: Broker, readers: list[CheckpointReader], has_model: bool, start: Start | None) -> Manifest:
    seed = Manifest(generation=uuid.uuid4().hex, topic="", offsets=[], start=start)
    manifests = list(_last_manifests(readers))
    for manifest in manifests:
        seed.topic, seed.topic_ids = manifest.topic, seed.topic_ids | manifest.topic_ids
    if start is None and has_model:
        seed.offsets = sorted({p: at for manifest in manifests for p, at in manifest.offsets}.items())
        if not seed.offsets:
            raise UserError(
                "the stored state does not tell where the service stopped, so --model needs --from"
            )
    elif start == "latest":
        seed.start = int(time.time() * 1000)
        _pin_ends(broker, seed)
    return seed


def _last_manifests(readers: list[CheckpointReader]) -> Iterator[Manifest]:
    """Seeds come first, for tasks that have moved on to override. What cannot be read is left out."""
    tasks = [(reader, task_id) for reader in readers for task_id in reader.task_ids()]
    for reader, task_id in sorted(tasks, key=lambda task: task[1] != SEED):
        with suppress(DamagedRecord, UserError):
            yield _last_manifest(reader, task_id)


def _pin_ends(broker: Broker, seed: Manifest) -> None:
    """`latest` means the end at the reset, not at the next start. Offsets say that better than a time."""
    try:
        topics = [broker.describe(topic) for topic in seed.topic_ids]
    except MissingTopic:
        return
    partitions = partitions_in(*topics)
    seed.topic_ids = {topic.name: topic.id for topic in topics}
    seed.offsets = sorted(broker.offsets(partitions, Offset.LAST_STABLE).items()) if partitions else []

"""What an operator does to the stored state: `save` and `reset`."""

import time
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager

from stream_perc.errors import UserError
from stream_perc.kafka.interface import Broker, BrokerError, MissingTopic, Offset, Partition
from stream_perc.persistence import snapshot
from stream_perc.service import state_records
from stream_perc.service.checkpoint_reader import CheckpointReader
from stream_perc.service.checkpoint_writer import CheckpointWriter
from stream_perc.service.context import Check, Context, Schemas
from stream_perc.service.metrics import logger
from stream_perc.service.replica import Restorer
from stream_perc.service.settings import ServiceSettings, Start, Topics
from stream_perc.service.state_records import JOURNAL, MANIFEST, SEED, Damaged, Entry, Key, Manifest

_PATIENCE_SECONDS = 120
"""Longer than a dead process's transaction stays open."""
_LEAVING_SECONDS = 8
"""Longer than a dead process stays in its group."""


def save(log: Broker, name: str, schemas: Schemas | None = None) -> bytes:
    """The model as of the last commit, running or not. Of a parallel service, the first partition's."""
    with _errors_for_users(name):
        store = _read(log, Partition(Topics(name).state, 0), Offset.LAST_STABLE)
        lanes = sorted(store.lanes() - {SEED}, key=lambda lane: (len(lane), lane))
        if not lanes:
            return _seeded_model(store, name)
        topic = _place(store, lanes[0]).topic
        context = Context(log, ServiceSettings(topic, name, baselines="none"), None, schemas)
        with closing(Restorer(context, lanes[0])) as follower:
            follower.catch_up(Offset.LAST_STABLE, lambda: None)
    if follower.replica is None:
        raise UserError(f"{name} was reset while its model was being read")
    if follower.inexact:
        logger.warning("the saved model may differ a little from the service's, because %s", follower.inexact)
    return follower.replica.pipeline.snapshot()


def reset(log: Broker, name: str, model: bytes | None = None, start: Start | None = None) -> None:
    """Replace the state of a stopped service with a seed, from which its next start begins.

    With a model and no start, it goes on where it stopped. With neither, the next start is like a first one.
    """
    if model is not None:
        snapshot.load(model)
    with _errors_for_users(name):
        state = log.describe(Topics(name).state)
        _await_stop(log, name)
        partitions = [Partition(state.name, number) for number in range(state.partitions)]
        _abort_leftovers(log, name, partitions)
        stores = [_read(log, partition, Offset.HIGH_WATERMARK) for partition in partitions]
        seed = _seed(log, stores, model is not None, start)
        _await_stop(log, name)
        with closing(log.writer()) as writer:
            for store in stores:
                key = Key(SEED, max((key.epoch for key in store.values), default=0) + 1, 0, MANIFEST)
                ledger = CheckpointWriter(log, writer, store.partition, store.values)
                ledger.begin_snapshot(key, seed, model or b"")
                while ledger.uploading:
                    ledger.send_snapshot()
                    writer.flush()


@contextmanager
def _errors_for_users(name: str) -> Iterator[None]:
    try:
        yield
    except MissingTopic as error:
        raise UserError(f"no state is stored under --name {name}: {error}") from error
    except (BrokerError, Damaged) as error:
        raise UserError(f"cannot use the state of {name}: {error}") from error


def _await_stop(log: Broker, name: str) -> None:
    deadline = time.monotonic() + _LEAVING_SECONDS
    while count := log.members(name):
        if time.monotonic() > deadline:
            raise UserError(f"{name} is running ({count} in its group): stop every process, standbys too")
        time.sleep(0.25)


def _abort_leftovers(log: Broker, name: str, partitions: list[Partition]) -> None:
    """A killed process's open transaction would hide the seed until it timed out."""
    stable, ends = (log.offsets(partitions, edge) for edge in (Offset.LAST_STABLE, Offset.HIGH_WATERMARK))
    for partition in partitions:
        if stable[partition] < ends[partition]:
            for lane in _read(log, partition, Offset.LAST_STABLE).lanes() - {SEED}:
                log.writer(state_records.transactional_id(name, lane)).close()


def _patience() -> Check:
    deadline = time.monotonic() + _PATIENCE_SECONDS

    def check() -> None:
        if time.monotonic() > deadline:
            raise BrokerError(f"its topic could not be read to the end in {_PATIENCE_SECONDS} s")

    return check


def _read(log: Broker, partition: Partition, edge: Offset) -> CheckpointReader:
    with closing(CheckpointReader(log, partition, lambda key: True)) as store:
        store.read_to(edge, _patience())
    return store


def _seeded_model(store: CheckpointReader, name: str) -> bytes:
    seeds = store.keys(SEED, MANIFEST)
    if not seeds or not (data := store.snapshot(seeds[-1], lambda: None)[1]):
        raise UserError(f"{name} has not stored a model yet")
    return bytes(data)


def _place(store: CheckpointReader, lane: str) -> Manifest:
    """A lane's newest sound manifest, with the positions that its journal has reached."""
    for key in reversed(store.keys(lane, MANIFEST)):
        try:
            manifest = state_records.decode(store.values[key], Manifest)
            later = [entry for entry in store.keys(lane, JOURNAL) if entry.sequence > key.sequence]
            spans = [
                span for entry in later for span in state_records.decode(store.values[entry], Entry).ranges
            ]
        except Damaged:
            continue
        reached = dict(manifest.positions) | {span.partition: span.stop for span in spans}
        manifest.positions = sorted(reached.items())
        return manifest
    raise Damaged(f"its records in {store.partition} are damaged")


def _seed(log: Broker, stores: list[CheckpointReader], has_model: bool, start: Start | None) -> Manifest:
    seed = Manifest(era=uuid.uuid4().hex, topic="", positions=[], start=start)
    places = _places(stores)
    for place in places:
        seed.topic, seed.topic_ids = place.topic, seed.topic_ids | place.topic_ids
    if start is None and has_model:
        seed.positions = sorted({p: at for place in places for p, at in place.positions}.items())
        if not seed.positions:
            raise UserError(
                "the stored state does not tell where the service stopped, so --model needs --from"
            )
    elif start == "latest":
        seed.start = int(time.time() * 1000)
        _pin_ends(log, seed)
    return seed


def _places(stores: list[CheckpointReader]) -> list[Manifest]:
    """Seeds come first, for lanes that have moved on to override. What cannot be read is left out."""
    places = []
    for store, lane in sorted(
        ((s, lane) for s in stores for lane in s.lanes()), key=lambda at: at[1] != SEED
    ):
        try:
            places.append(_place(store, lane))
        except (Damaged, UserError):
            continue
    return places


def _pin_ends(log: Broker, seed: Manifest) -> None:
    """`latest` means the end at the reset, not at the next start. Offsets say that better than a time."""
    try:
        topics = [log.describe(topic) for topic in seed.topic_ids]
    except MissingTopic:
        return
    partitions = [Partition(topic.name, number) for topic in topics for number in range(topic.partitions)]
    seed.topic_ids = {topic.name: topic.id for topic in topics}
    seed.positions = sorted(log.offsets(partitions, Offset.LAST_STABLE).items()) if partitions else []

"""What an operator does to the stored state: `save` and `reset`."""

import time
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager

from stream_perc.errors import UserError
from stream_perc.log.protocol import Edge, Log, LogError, MissingTopic, Partition
from stream_perc.model import snapshot
from stream_perc.service import formats
from stream_perc.service.context import Check, Context, Schemas
from stream_perc.service.formats import JOURNAL, MANIFEST, SEED, Damaged, Entry, Key, Manifest
from stream_perc.service.ledger import Ledger
from stream_perc.service.meter import logger
from stream_perc.service.replica import Follower
from stream_perc.service.settings import ServiceSettings, Start, Topics
from stream_perc.service.store import Store

_PATIENCE_SECONDS = 120
"""Longer than a dead process's transaction stays open."""
_LEAVING_SECONDS = 8
"""Longer than a dead process stays in its group."""


def save(log: Log, name: str, schemas: Schemas | None = None) -> bytes:
    """The model as of the last commit, running or not. Of a parallel service, the first partition's."""
    with _errors_for_users(name):
        store = _read(log, Partition(Topics(name).state, 0), Edge.END)
        lanes = sorted(store.lanes() - {SEED}, key=lambda lane: (len(lane), lane))
        if not lanes:
            return _seeded_model(store, name)
        topic = _place(store, lanes[0]).topic
        context = Context(log, ServiceSettings(topic, name, baselines="none"), None, schemas)
        with closing(Follower(context, lanes[0])) as follower:
            follower.catch_up(Edge.END, lambda: None)
    if follower.replica is None:
        raise UserError(f"{name} was reset while its model was being read")
    if follower.inexact:
        logger.warning("the saved model may differ a little from the service's, because %s", follower.inexact)
    return snapshot.dump(follower.replica.pipeline.model)


def reset(log: Log, name: str, model: bytes | None = None, start: Start | None = None) -> None:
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
        stores = [_read(log, partition, Edge.UNCOMMITTED_END) for partition in partitions]
        seed = _seed(log, stores, model is not None, start)
        _await_stop(log, name)
        with closing(log.writer()) as writer:
            for store in stores:
                key = Key(SEED, max((key.epoch for key in store.values), default=0) + 1, 0, MANIFEST)
                ledger = Ledger(log, writer, store.partition, store.values)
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
    except (LogError, Damaged) as error:
        raise UserError(f"cannot use the state of {name}: {error}") from error


def _await_stop(log: Log, name: str) -> None:
    deadline = time.monotonic() + _LEAVING_SECONDS
    while count := log.members(name):
        if time.monotonic() > deadline:
            raise UserError(f"{name} is running ({count} in its group): stop every process, standbys too")
        time.sleep(0.25)


def _abort_leftovers(log: Log, name: str, partitions: list[Partition]) -> None:
    """A killed process's open transaction would hide the seed until it timed out."""
    stable, ends = (log.offsets(partitions, edge) for edge in (Edge.END, Edge.UNCOMMITTED_END))
    for partition in partitions:
        if stable[partition] < ends[partition]:
            for lane in _read(log, partition, Edge.END).lanes() - {SEED}:
                log.writer(formats.transactional_id(name, lane)).close()


def _patience() -> Check:
    deadline = time.monotonic() + _PATIENCE_SECONDS

    def check() -> None:
        if time.monotonic() > deadline:
            raise LogError(f"its topic could not be read to the end in {_PATIENCE_SECONDS} s")

    return check


def _read(log: Log, partition: Partition, edge: Edge) -> Store:
    with closing(Store(log, partition, lambda key: True)) as store:
        store.read_to(edge, _patience())
    return store


def _seeded_model(store: Store, name: str) -> bytes:
    seeds = store.keys(SEED, MANIFEST)
    if not seeds or not (data := store.snapshot(seeds[-1], lambda: None)[1]):
        raise UserError(f"{name} has not stored a model yet")
    return bytes(data)


def _place(store: Store, lane: str) -> Manifest:
    """A lane's newest sound manifest, with the positions that its journal has reached."""
    for key in reversed(store.keys(lane, MANIFEST)):
        try:
            manifest = formats.decode(store.values[key], Manifest)
            later = [entry for entry in store.keys(lane, JOURNAL) if entry.sequence > key.sequence]
            spans = [span for entry in later for span in formats.decode(store.values[entry], Entry).ranges]
        except Damaged:
            continue
        reached = dict(manifest.positions) | {span.partition: span.stop for span in spans}
        manifest.positions = sorted(reached.items())
        return manifest
    raise Damaged(f"its records in {store.partition} are damaged")


def _seed(log: Log, stores: list[Store], has_model: bool, start: Start | None) -> Manifest:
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


def _places(stores: list[Store]) -> list[Manifest]:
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


def _pin_ends(log: Log, seed: Manifest) -> None:
    """`latest` means the end at the reset, not at the next start. Offsets say that better than a time."""
    try:
        topics = [log.describe(topic) for topic in seed.topic_ids]
    except MissingTopic:
        return
    partitions = [Partition(topic.name, number) for topic in topics for number in range(topic.partitions)]
    seed.topic_ids = {topic.name: topic.id for topic in topics}
    seed.positions = sorted(log.offsets(partitions, Edge.END).items()) if partitions else []

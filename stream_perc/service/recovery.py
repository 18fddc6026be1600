"""What a new holder settles before it publishes: where the model comes from, and where the input stands."""

import threading
import weakref
from collections.abc import Callable, Collection

from stream_perc.errors import UserError
from stream_perc.kafka.interface import Broker, Offset, Partition, ids_differ
from stream_perc.model.model import Model
from stream_perc.persistence import snapshot
from stream_perc.service.checkpoint_reader import CheckpointReader
from stream_perc.service.context import Check, Context
from stream_perc.service.metrics import logger
from stream_perc.service.replica import Replica, Restorer, load_model, pipeline_of, way_out
from stream_perc.service.settings import ServiceSettings, Start
from stream_perc.service.state_records import MANIFEST, SEED, SINGLE, Damaged, Manifest, Positions
from stream_perc.settings import ModelSettings


def _offsets_at(log: Broker, partitions: Collection[Partition], start: Start | None) -> Positions:
    if isinstance(start, int):
        return log.offsets(partitions, start)
    return log.offsets(partitions, Offset.LAST_STABLE if start == "latest" else Offset.EARLIEST)


def first_model(settings: ServiceSettings, model_settings: ModelSettings) -> Callable[[], bytes] | None:
    """Checked at once, so that a wrong file is refused before anything is touched.

    Only a first start needs it, so it is kept open instead of in memory.
    """
    if settings.model is None:
        return None
    try:
        file, lock = settings.model.open("rb"), threading.Lock()

        def read() -> bytes:
            with lock:
                file.seek(0)
                return file.read()

        weakref.finalize(read, file.close)
        snapshot.check_settings(snapshot.stored_settings(read()), model_settings)
    except OSError as error:
        raise UserError(f"cannot read --model {settings.model}: {error.strerror or error}") from error
    except UserError as error:
        raise UserError(f"--model {settings.model}: {error}") from error
    return read


def open_lane(
    context: Context, lane: str, follower: Restorer, partitions: Collection[Partition], check: Check
) -> tuple[Replica, bool]:
    """The replica to go on with, and whether it must be stored first, as no journal leads to it."""
    _check_mode(context, lane, follower.store)
    changed, replica = follower.adopt_settings(), follower.replica
    if replica is None:
        replica, changed = _first_start(context, lane, follower.store, partitions, check), True
    else:
        changed |= _recover(context, follower, replica, partitions) or lane not in follower.store.lanes()
    changed |= _meet_topics(context, replica, partitions)
    changed |= _meet_partitions(context, replica, partitions)
    changed |= _meet_leaders(context, replica)
    changed |= _meet_offsets(context, replica, partitions)
    return replica, changed


def _check_mode(context: Context, lane: str, store: CheckpointReader) -> None:
    if any((other == SINGLE) != (lane == SINGLE) for other in store.lanes() - {SEED}):
        name = context.settings.name
        raise UserError(
            f"the state of {name} was stored {'with' if lane == SINGLE else 'without'} --parallel: to carry "
            f"the model over, run `stream-perc save FILE --name {name}`, "
            f"then `stream-perc reset --name {name} --model FILE`"
        )


def _first_start(
    context: Context, lane: str, store: CheckpointReader, partitions: Collection[Partition], check: Check
) -> Replica:
    log, settings = context.log, context.settings
    seed, seeded = _seed(context, store, check)
    data = seeded or (context.first_model() if context.first_model else b"")
    has_run = any(key.lane == lane and key.sequence > 1 for key in store.values)
    if not data and (has_run or (not seed and log.committed(settings.name, partitions))):
        raise UserError(
            f"{settings.name} has run before, but {store.partition} holds no snapshot of its model: "
            f"give a saved one with --model and --from, {way_out(context)}"
        )
    model = load_model(context, data) if data else Model(context.model_settings or ModelSettings())
    if data:
        model.reset_metrics()
    state = log.describe(store.partition.topic)
    replica = Replica(pipeline_of(context, model), seed.era if seed else state.id)
    if seed and seed.topic == settings.topic and seed.positions:
        replica.topic_ids, stored = dict(seed.topic_ids), dict(seed.positions)
        replica.positions = log.offsets(partitions, Offset.EARLIEST) | {
            p: stored[p] for p in partitions if p in stored
        }
    elif not seed and lane != SINGLE and int(lane) >= state.partitions:
        replica.positions = log.offsets(partitions, Offset.EARLIEST)
        _warn_added(context, partitions)
    else:
        start = seed.start if seed and seed.start is not None else settings.start
        replica.positions = _offsets_at(log, partitions, start)
        if not settings.backfill:
            replica.silent_below = log.offsets(partitions, Offset.LAST_STABLE)
    logger.info(
        "%s holds no state yet: starting from %s model", store.partition, "a saved" if data else "an empty"
    )
    return replica


def _seed(
    context: Context, store: CheckpointReader, check: Check
) -> tuple[Manifest | None, bytes | bytearray]:
    """What the last reset left."""
    if not (seeds := store.keys(SEED, MANIFEST)):
        return None, b""
    try:
        return store.snapshot(seeds[-1], check)
    except Damaged as error:
        raise UserError(f"what `reset` left in {store.partition} is damaged: {way_out(context)}") from error


def _recover(
    context: Context, follower: Restorer, replica: Replica, partitions: Collection[Partition]
) -> bool:
    context.meter.count("recoveries")
    if follower.lost_entries:
        committed = context.log.committed(context.settings.name, partitions)
        replica.positions |= {p: max(at, replica.positions.get(p, 0)) for p, at in committed.items()}
    if follower.inexact:
        context.meter.warn(
            "inexact_recoveries",
            f"the recovery was inexact, because {follower.inexact}: nothing is published twice, "
            "but the model may differ a little from the one that stopped",
        )
    return bool(follower.inexact or follower.damaged)


def _meet_topics(context: Context, replica: Replica, partitions: Collection[Partition]) -> bool:
    """Notice topics that were made again, and a label topic that was added or taken away."""
    before = replica.topic_ids
    replica.topic_ids = {
        topic: context.log.describe(topic).id or before.get(topic, "")
        for topic in {p.topic for p in partitions}
    }
    replica.positions = {p: at for p, at in replica.positions.items() if p.topic in replica.topic_ids}
    for topic, now in replica.topic_ids.items():
        if ids_differ(before.get(topic, ""), now):
            context.meter.warn(
                "recreated",
                f"topic {topic} was deleted and made again: the model is kept, and reads it from the start",
            )
            fresh = context.log.offsets([p for p in partitions if p.topic == topic], Offset.EARLIEST)
            replica.positions = {p: at for p, at in replica.positions.items() if p.topic != topic} | fresh
            replica.silent_below = {p: at for p, at in replica.silent_below.items() if p.topic != topic}
    return replica.topic_ids != before


def _meet_partitions(context: Context, replica: Replica, partitions: Collection[Partition]) -> bool:
    added = [p for p in partitions if p not in replica.positions]
    known = {p.topic for p in replica.positions}
    if grown := [p for p in added if p.topic in known]:
        _warn_added(context, grown)
    if added:
        replica.positions |= context.log.offsets(added, Offset.EARLIEST)
    return bool(added)


def _warn_added(context: Context, partitions: Collection[Partition]) -> None:
    context.meter.warn(
        "partitions_added",
        f"added partitions are read from their start: {', '.join(map(str, partitions))}",
    )


def _meet_leaders(context: Context, replica: Replica) -> bool:
    """Notice records that were lost after they were read, even if others have taken their offsets."""
    epochs = context.log.leader_epochs(context.settings.name, replica.positions)
    replica.leader_epochs = {p: epoch.number for p, epoch in epochs.items()}
    truncated = {p: epoch.end for p, epoch in epochs.items() if epoch.end < replica.positions[p]}
    for partition, end in truncated.items():
        _go_back(context, replica, partition, end)
    return bool(truncated)


def _go_back(context: Context, replica: Replica, partition: Partition, end: int) -> None:
    context.meter.warn(
        "truncated",
        f"offsets {end} to {replica.positions[partition] - 1} of {partition} were lost after they were read, "
        f"as in an unclean leader election: the model is kept, and reads on from {end}",
    )
    replica.positions = replica.positions | {partition: end}
    replica.silent_below = replica.silent_below | {
        partition: min(replica.silent_below.get(partition, 0), end)
    }


def _meet_offsets(context: Context, replica: Replica, partitions: Collection[Partition]) -> bool:
    """Notice positions that are no longer in the log."""
    before = dict(replica.positions)
    starts, ends = (
        context.log.offsets(partitions, edge) for edge in (Offset.EARLIEST, Offset.HIGH_WATERMARK)
    )
    for partition in partitions:
        at, start, end = before[partition], starts[partition], ends[partition]
        if at < start:
            replica.positions[partition], replica.leader_epochs[partition] = start, -1
            context.meter.warn(
                "aged_out",
                f"offsets {at} to {start - 1} of {partition} aged out before they were read, and get no "
                "prediction: keep the input for longer, or keep the lag down",
            )
        elif at > end and replica.topic_ids[partition.topic]:
            _go_back(context, replica, partition, end)
        elif at > end:
            replica.positions[partition] = start
            context.meter.warn(
                "recreated",
                f"{partition} now ends at offset {end}, before offset {at} that had been reached, so it is "
                f"taken for a new topic: the model is kept, and reads on from {start}",
            )
    return replica.positions != before

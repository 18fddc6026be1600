"""A cooperative, sticky assignment of partitions to the members of a group."""

from collections.abc import Collection, Mapping, Set

from stream_perc.kafka.interface import Partition


def assign(
    partitions: Collection[Partition], owned: Mapping[str, Set[Partition]], spread: bool
) -> dict[str, set[Partition]]:
    """Divide the partitions evenly among the members in `owned`, moving as few as possible.

    Partitions move in units: all as one, or with `spread` one for each partition number. A unit that must
    move goes to nobody in this round, so that its owner revokes it before the next round assigns it.
    """

    def unit(partition: Partition) -> int:
        return partition.number if spread else 0

    units = {unit(partition) for partition in partitions}
    had = {member: {unit(partition) for partition in own} & units for member, own in owned.items()}
    members = sorted(owned, key=lambda member: (-len(had[member]), member))
    least, extra = divmod(len(units), len(members))
    quota = {member: least + (rank < extra) for rank, member in enumerate(members)}
    free = sorted(units.difference(*had.values()))
    kept: dict[str, list[int]] = {}
    for member in members:
        kept[member] = sorted(had[member].difference(*kept.values()))[: quota[member]]
    for member, own in kept.items():
        room = quota[member] - len(own)
        own += free[:room]
        del free[:room]
    return {member: {p for p in partitions if unit(p) in own} for member, own in kept.items()}

"""Which member of a group holds which partitions."""

from collections.abc import Collection, Mapping, Set

from stream_perc.kafka.interface import Partition


def assign(
    partitions: Collection[Partition], held: Mapping[str, Set[Partition]], spread: bool
) -> dict[str, set[Partition]]:
    """Share the partitions evenly among the members in `held`, moving as few as possible.

    They move in lots: all as one lot, or with `spread` a lot for each partition number. A lot that must move
    goes to nobody in this round, so that its holder lets go before the next round hands it on.
    """

    def lot(partition: Partition) -> int:
        return partition.number if spread else 0

    lots = {lot(partition) for partition in partitions}
    had = {member: {lot(partition) for partition in own} & lots for member, own in held.items()}
    members = sorted(held, key=lambda member: (-len(had[member]), member))
    least, extra = divmod(len(lots), len(members))
    quota = {member: least + (rank < extra) for rank, member in enumerate(members)}
    free = sorted(lots.difference(*had.values()))
    kept: dict[str, list[int]] = {}
    for member in members:
        kept[member] = sorted(had[member].difference(*kept.values()))[: quota[member]]
    for member, own in kept.items():
        room = quota[member] - len(own)
        own += free[:room]
        del free[:room]
    return {member: {p for p in partitions if lot(p) in own} for member, own in kept.items()}

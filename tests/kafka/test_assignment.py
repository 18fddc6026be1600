from hypothesis import given, settings
from hypothesis import strategies as st

from stream_perc.kafka.assignment import assign
from stream_perc.kafka.interface import Partition


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 12), st.booleans(), st.lists(st.sets(st.sampled_from("abcde"), min_size=1), max_size=8))
def test_two_rounds_share_evenly_and_never_take_from_a_holder(count, spread, groups):
    partitions = {Partition(topic, number) for topic in ("events", "labels") for number in range(count)}
    owned = {}
    for group in groups:
        owned = start = {member: owned.get(member, set()) for member in group}
        for _ in range(2):
            before, owned = owned, assign(partitions, owned, spread)
            assert not any(owned[one] & before[other] for one in group for other in group - {one})
        assert sorted(p for own in owned.values() for p in own) == sorted(partitions)
        sizes = [len({p.number for p in own}) for own in owned.values()]
        assert sum(sizes) == count
        assert max(sizes) - min(sizes) <= 1 if spread else max(sizes) == count
        assert all(own <= start[member] or own >= start[member] for member, own in owned.items())


def test_a_partition_that_two_members_claim_goes_to_one():
    partition = Partition("events", 0)
    assert assign([partition], {"a": {partition}, "b": {partition}}, False) == {"a": {partition}, "b": set()}

"""The shape of the report's `service` section. Counts in it are this process's, since it started."""

from typing import Literal, TypeAlias, TypedDict

Role: TypeAlias = Literal["starting", "restoring", "active", "standby", "stopped"]

INPUT_FAULTS = ("aged_out", "compacted", "recreated", "truncated", "partitions_added", "unreadable")


class Histogram(TypedDict):
    bounds: list[float]
    """Rising upper bounds in seconds."""
    counts: list[int]
    """Observations in each bucket, not cumulative; the last, one past `bounds`, has no upper bound."""
    sum: float


class Latency(TypedDict):
    end_to_end: Histogram
    """For each published prediction, from its event's timestamp to the end of its commit."""
    step: Histogram
    """For each batch, the model's work."""
    commit: Histogram


class Status(TypedDict):
    name: str
    topic: str
    label_topic: str | None
    delivery: str
    parallel: bool
    role: Role
    problem: str | None
    """One line on what the service is waiting out, such as a broker that is down or a missing topic."""
    partitions: list[int]
    """The input partitions that this process learns from."""
    lag: dict[str, int]
    """Offsets not yet committed, by partition of this process: `0`, or `labels-0` on the label topic."""
    standby_lag_seconds: float | None
    """For how long the state topic has held something that this standby has not applied."""
    throttled_seconds: float
    """The time for which Kafka has had a connection of this process wait, under a quota."""
    events_per_second: float
    uptime_seconds: float
    commits: int
    snapshots: int
    snapshot_bytes: int
    """The size of the latest snapshot."""
    recoveries: int
    inexact_recoveries: int
    damaged_snapshots: int
    mixes: int
    input_faults: dict[str, int]
    """How often each of INPUT_FAULTS was met. Each also puts a sentence in the report's `warnings`."""
    latency: Latency

"""The records of the state and sync topics in format 1."""

from stream_perc.core.state import State
from stream_perc.persistence.format_1.common import renamed
from stream_perc.persistence.format_1.report import peer_report


def migrate(old: State) -> State:
    """A journal entry, a manifest or a sync message's header."""
    new = renamed(old, generation="era", chunk_count="chunks", model_updates="mixed")
    if "per_class" in new.get("report", ()):
        new["report"] = peer_report(new["report"])
    return renamed(new, offsets="positions", publish_from="silent_below") | {"format": 2}


def sync_key(key: bytes) -> bytes:
    """The key of a sync record did not end with its format."""
    return key + b"/1" if key.count(b"/") == 2 else key

"""The vocabulary, and its forgetting."""

import numpy as np

from stream_perc.core.state import State
from stream_perc.persistence.format_1.common import renamed


def vocabulary(old: State) -> State:
    old, stats = old["decides"] | old["rest"], old["decides"]["facts"] | old["rest"]["facts"]
    stats = renamed(stats, new_streak="streak", new_strings="fresh", numbers="watched")
    unwatched = {"period": 0, "paused_until": 0} | dict.fromkeys(("first", "last"), np.zeros(0, np.int32))
    return {
        "names": old["features"],
        "kinds": old["kinds"],
        "field_names": old["fields"],
        "field_stats": renamed(stats, vote_label="favourite", vote_lead="lead")
        | {"repeat_lead": np.zeros(len(stats["flags"]), np.int64)},
        "feature_usage": unwatched,
        "field_usage": unwatched,
        "seen_once": renamed(old["sightings"], indices="slots", values="checks"),
        "cap_halvings": old["halvings"],
        "label_counts": old["labels"],
    }


def forgetting() -> State:
    """The vocabulary may be full, so the first period ends at once."""
    return {"until_review": 1, "gaps": False, "marker": None}

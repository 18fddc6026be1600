"""The vocabulary."""

from stream_perc.core.state import State
from stream_perc.persistence.format_1.common import renamed


def vocabulary(old: State) -> State:
    old, stats = old["decides"] | old["rest"], old["decides"]["facts"] | old["rest"]["facts"]
    stats = renamed(stats, new_streak="streak", new_strings="fresh", numbers="watched")
    return {
        "names": old["features"],
        "kinds": old["kinds"],
        "field_names": old["fields"],
        "field_stats": renamed(stats, vote_label="favourite", vote_lead="lead"),
        "seen_once": renamed(old["sightings"], indices="slots", values="checks"),
        "cap_halvings": old["halvings"],
        "label_counts": old["labels"],
    }

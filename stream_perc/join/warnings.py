"""What the join's counts say is wrong with the way that labels arrive."""

from collections.abc import Iterator, Mapping

from stream_perc.settings import ModelSettings

_EVIDENCE = 10
"""The fewest labels on which a doubt of --id rests. Of so many that are due, none comes 1 time in 22,000."""


def late_label_warnings(
    counts: Mapping[str, int], settings: ModelSettings, one_label: bool, has_time: bool
) -> Iterator[str]:
    joined, labels = counts["joined"], counts["labels"]
    timed, learned = settings.label_wait is not None, "scored" if settings.freeze else "learned"
    if one_label and settings.default_label is None and 3 <= labels <= (counts["waited"] - joined) // 2:
        options = "--default-label" if timed else "--label-wait and --default-label"
        yield (
            f"All {labels:,} labels so far are the same, and most events have none. Another class may be "
            f"rare or slow to come; but if it is never labelled, give {options}."
        )
    if timed and counts["waited"] and not has_time:
        field = settings.events.time
        remedy = "Give --time" if field is None else f"Check that --time {field} names the events' time"
        yield f"No event has a time, so no wait ends and nothing is {learned}. {remedy}."
    if counts["dropped"]:
        yield (
            f"{counts['dropped']:,} events were dropped and will not be {learned}, since too many were "
            "waiting for a label. If this count still rises, raise --max-waiting "
            f"(now {settings.max_waiting:,}) and --max-waiting-bytes ({settings.max_waiting_bytes:,}), "
            f"or {'shorten' if timed else 'give'} --label-wait."
        )
    if stray := _stray_labels(counts, timed):
        yield f"{stray}, check that --id names the same fields, spelled alike, in events and in labels."
    if counts["changed"] > counts["dropped"] and 20 * counts["changed"] >= joined:
        remedy = "Lengthen --label-wait" if timed else "Give --label-wait"
        yield (
            f"{counts['changed']:,} labels came or changed too late to be {learned}. {remedy}, so that each "
            f"event is {learned} with its last label."
        )
    if joined and 10 * counts["superseded"] >= counts["waited"]:
        yield (
            f"{counts['superseded']:,} events gave way to a later one with the same id before their label "
            "came. If they are different events, name enough fields with --id to tell them apart."
        )
    if counts["misdated"]:
        yield (
            f"{counts['misdated']:,} events had no valid time, or one far ahead of their neighbours'. Each "
            "waited from the stream's time instead."
        )


def _stray_labels(counts: Mapping[str, int], timed: bool) -> str | None:
    """The evidence that labels are missing their events, beyond those of events from before the start.

    No delay tells the two apart. But the earlier events are only so many, and some of the later ones get
    their labels before their waits end.
    """
    unmatched, joined, earlier = counts["unmatched"], counts["joined"], counts["earlier_records"]
    if unmatched - earlier >= max(joined, _EVIDENCE):
        others = f"more than {earlier:,} of their events" if earlier else "their events"
        return (
            f"{unmatched:,} late labels have met no event, and {joined:,} have met one. Unless {others} came "
            "before the start, are yet to come or had labels of their own"
        )
    own = counts["waited"] - counts["inherited"]
    ended = counts["expired"] + counts["defaulted"] + counts["dropped"] - counts["inherited"]
    if ended > 0 and unmatched * ended >= _EVIDENCE * own and not (joined or counts["changed"]):
        return (
            f"{unmatched:,} late labels have met no event, and {ended:,} events have stopped waiting with no "
            f"label. Unless labels take longer than {'--label-wait' if timed else '--max-waiting'} allows"
        )
    return None

"""What the join's counts say is wrong with the way that labels arrive."""

from collections.abc import Iterator, Mapping

from stream_perc.settings import ModelSettings


def late_label_warnings(
    counts: Mapping[str, int], settings: ModelSettings, one_label: bool, has_time: bool
) -> Iterator[str]:
    joined, labels = counts["joined"], counts["labels"]
    if one_label and settings.default_label is None and 3 <= labels <= (counts["waited"] - joined) // 2:
        yield (
            f"All {labels:,} labels so far are the same and most events have none, so the model sees one "
            "class. If no label means the other class, give --label-wait and --default-label."
        )
    if settings.label_wait is not None and counts["waited"] and not has_time:
        yield "No event has a time, so no --label-wait ends and nothing is learned. Give --time."
    if counts["dropped"]:
        yield (
            f"{counts['dropped']:,} events were dropped unlearned, since more than {settings.max_waiting:,} "
            f"events or {settings.max_waiting_bytes:,} bytes were waiting for a label. Raise --max-waiting "
            "and --max-waiting-bytes, or set a shorter --label-wait."
        )
    if counts["unmatched"] >= max(joined, 10):
        yield (
            f"{counts['unmatched']:,} late labels have met no event, and {joined:,} have met one. Check that "
            "--id names the same fields, spelled alike, in events and in labels."
        )
    if counts["changed"] > counts["dropped"] and 20 * counts["changed"] >= joined:
        remedy = "Give --label-wait" if settings.label_wait is None else "Lengthen --label-wait"
        yield (
            f"{counts['changed']:,} labels came or changed too late to be learned. {remedy}, so that each "
            "event is learned with its last label."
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

"""Which fields of an event mean what."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EventSettings:
    """Field names, dotted when nested."""

    label: str = "label"
    id: tuple[str, ...] = ("id",)
    time: str | None = None
    ignore: tuple[str, ...] = ()
    copy: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()

"""The dashboard's recent past, so that a fresh tab is not empty."""

from collections import deque
from typing import Any

from stream_perc.predictions.decisions import NAIVE

POINTS = 900
"""A quarter of an hour, at one a second."""


class History:
    def __init__(self) -> None:
        self._points: deque[dict[str, Any]] = deque(maxlen=POINTS)

    def add(self, now: float, report: dict[str, Any]) -> None:
        certificate, service = report["certificate"], report["service"]
        sampled = {name: line for name, line in report["baselines"].items() if name not in NAIVE}
        self._points.append(
            {
                "time": now,
                **{key: certificate[key] for key in ("verdict", "updates", "bound", "radius", "margin")},
                "error": report["recent_error"],
                "baselines": {name: line["recent_error"] for name, line in sampled.items()},
                "twin": next((line["twin_recent_error"] for line in sampled.values()), None),
                "rate": service["events_per_second"],
                "lag": sum(service["lag"].values()),
            }
        )

    def after(self, time: float) -> list[dict[str, Any]]:
        return [point for point in self._points if point["time"] > time]

"""All that the web server asks of the service behind it."""

from collections.abc import Sequence
from typing import Any, Protocol


class ServiceUnavailable(Exception):
    """The service cannot do this just now, and the message says why. It is answered with 503."""


class ServiceInterface(Protocol):
    """Called from the server's threads, several at once, while the service's loop runs on its own."""

    def report(self, fingerprint: bool) -> dict[str, Any]:
        """The pipeline's report, with a `service` section. Raises Unavailable while there is no model."""

    def predict(self, values: Sequence[object]) -> list[bytes]:
        """One JSON prediction for each event, changing nothing. Raises BadEvent or Unavailable."""

    def append(self, values: Sequence[object]) -> None:
        """Return once the input topic holds the events. Raises BadEvent or Unavailable."""

    def export(self) -> dict[str, Any]:
        """The weights by feature name. Raises UserError if the learner has none, or Unavailable."""

    def alive(self) -> bool:
        """No work is stalled. This must not block."""

    def ready(self) -> bool:
        """The state is restored and current, and the log answers. This must not block."""


class Controls(Protocol):
    """What a visitor may do to the demo's stream."""

    def state(self) -> dict[str, Any]: ...

    def change(self, wish: object) -> None:
        """Apply a request's JSON, or raise a UserError that names the field."""

"""What the dashboard's controls do to the stream."""

from typing import Annotated, Any

import msgspec

from stream_perc.demo.scenarios import Scenario
from stream_perc.errors import UserError


class _ChangeRequest(msgspec.Struct, forbid_unknown_fields=True):
    noise: Annotated[float, msgspec.Meta(ge=0, le=0.5)] | None = None
    bend: bool | None = None
    drift: bool = False


class DemoControls:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self.changes = scenario.changes()

    def state(self) -> dict[str, Any]:
        return {
            "summary": self._scenario.summary,
            "can_bend": self._scenario.can_bend,
            **vars(self.changes),
        }

    def change(self, request: object) -> None:
        try:
            asked = msgspec.convert(request, _ChangeRequest)
        except msgspec.ValidationError as error:
            raise UserError(str(error)) from None
        if asked.noise is not None:
            self.changes.noise = asked.noise
        if asked.bend is not None:
            self.changes.bend = asked.bend
        self.changes.drifts += asked.drift

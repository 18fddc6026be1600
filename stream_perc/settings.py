"""The settings that a model is made with."""

from dataclasses import dataclass, field
from typing import Any

from stream_perc.decode.settings import EventSettings
from stream_perc.errors import UserError

LEARNERS = (
    "auto",
    "perceptron",
    "pocket",
    "averaged",
    "voted",
    "passive-aggressive",
    "arow",
    "logistic",
    "kernel",
)
KERNELS = ("rbf", "polynomial", "ntk")
SCALES = ("standard", "none", "unit")


@dataclass(frozen=True)
class ModelSettings:
    events: EventSettings = field(default_factory=EventSettings)
    classes: tuple[str, ...] = ()
    rename_class: tuple[tuple[str, str], ...] = ()
    """Pairs of an old name and a new."""
    positive: str | None = None
    threshold: float | None = None
    label_wait: int | None = None
    """Milliseconds."""
    default_label: str | None = None
    max_waiting: int = 5_000_000
    max_waiting_bytes: int = 1_400_000_000
    learner: str = "auto"
    kernel: str = "rbf"
    scale: str = "standard"
    bias: bool = True
    window: int = 2000
    expect_margin: float | None = None
    reference: dict[str, Any] | None = None
    """A separator in the format of `export`."""
    freeze: bool = False

    def __post_init__(self) -> None:
        for name, allowed in (("learner", LEARNERS), ("kernel", KERNELS), ("scale", SCALES)):
            if getattr(self, name) not in allowed:
                raise UserError(f"the {name} is one of {', '.join(allowed)}, not {getattr(self, name)!r}")
        if self.window < 1:
            raise UserError(f"the window is a count of labels from 1 up, not {self.window}")
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise UserError(f"the threshold is a probability from 0 to 1, not {self.threshold}")
        if self.scale != "none" and (self.expect_margin is not None or self.reference is not None):
            raise UserError("--expect-margin and --reference are in raw units, so they need --scale none")

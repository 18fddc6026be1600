"""Endless seeded streams, each of which leads to one verdict."""

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from stream_perc.core.arrays import Flags
from stream_perc.settings import ModelSettings

Event = dict[str, Any]

BLOCK = 50
"""Events drawn at a time. A change to the labels takes effect at the next block."""
GAP = 0.1
"""No planted point lies nearer than this to the boundary."""
AXES = 400
"""The number of unit vectors in `tight`."""


@dataclass
class LabelChanges:
    """What is done to a scenario's labels. The dashboard's controls change it while the stream runs."""

    noise: float = 0.0
    """The share of labels that are flipped."""
    bend: bool = False
    drifts: int = 0
    """How many times the rule has been changed."""


class ExampleBlock(NamedTuple):
    features: list[Event]
    side: Flags
    """Which side of a hyperplane each example is on."""
    fold: Flags
    """Where a bent boundary gives the other label."""


BlockSource = Callable[[np.random.Generator, int, int], ExampleBlock]
"""Draws the block that starts at a given event, under a given concept, which counts the drifts so far."""


def _plane(rng: np.random.Generator, _first: int, concept: int) -> ExampleBlock:
    """Points of a square, clear of both diagonals, beside two features that mean nothing.

    The boundary is one diagonal, and each drift turns it by a right angle. Folded on the other, it is XOR.
    """
    across, along = rng.uniform(GAP, 1, (2, BLOCK)) * rng.choice([-1, 1], (2, BLOCK))
    point = (across + 1j * along) * np.exp(1j * np.pi * (concept / 2 + 1 / 4))
    columns = np.column_stack([point.real, point.imag, rng.uniform(-1, 1, (BLOCK, 2))]).round(4)
    features = [dict(zip(("x", "y", "hum", "hiss"), row, strict=True)) for row in columns.tolist()]
    return ExampleBlock(features, across > 0, along > 0)


def _axes(_rng: np.random.Generator, first: int, concept: int) -> ExampleBlock:
    """The unit vectors e₁…eₙ in turn. Each says nothing of the others, so each costs an update."""
    axis = np.arange(first, first + BLOCK) % AXES
    return ExampleBlock(
        [{f"e{i + 1}": 1} for i in axis], (axis + concept) % 2 == 1, np.zeros(BLOCK, np.bool_)
    )


@functools.cache
def _segments() -> list[tuple[Event, str]]:
    from river.datasets import ImageSegments

    return [({str(name): value for name, value in patch.items()}, kind) for patch, kind in ImageSegments()]


def _sky(rng: np.random.Generator, _first: int, concept: int) -> ExampleBlock:
    """Patches of outdoor photographs. The fold is the middle half of the picture's 256 columns.

    Under every other concept the labeller takes grass for sky, and sky for something else.
    """
    drawn = [_segments()[i] for i in rng.integers(len(_segments()), size=BLOCK)]
    is_sky = np.array([kind == ("grass" if concept % 2 else "sky") for _, kind in drawn])
    column = np.array([patch["region-centroid-col"] for patch, _ in drawn])
    return ExampleBlock([patch for patch, _ in drawn], is_sky, abs(column - 128) < 64)


@dataclass(frozen=True)
class Scenario:
    summary: str
    source: BlockSource
    labels: tuple[str, str] = ("blue", "orange")
    settings: ModelSettings = field(default_factory=ModelSettings)
    noise: float = 0.0
    bend: bool = False
    period: int | None = None
    """The rule changes by itself after every so many events."""

    @property
    def can_bend(self) -> bool:
        """Any labelling of the unit vectors is separable."""
        return self.source is not _axes

    def changes(self) -> LabelChanges:
        return LabelChanges(self.noise, self.bend)

    def events(self, seed: int = 0, changes: LabelChanges | None = None) -> Iterator[Event]:
        """Labelled events without end, with ids from 1."""
        rng, changes = np.random.default_rng(seed), changes or self.changes()
        for first in itertools.count(0, BLOCK):
            concept = changes.drifts + (first // self.period if self.period else 0)
            block = self.source(rng, first, concept)
            sides = block.side ^ (block.fold & changes.bend) ^ (rng.random(BLOCK) < changes.noise)
            for number, features, side in zip(itertools.count(first + 1), block.features, sides.tolist()):
                yield {"id": number, "label": self.labels[side], **features}


DEFAULT = "sky"
SCENARIOS = {
    "sky": Scenario(
        "Sky or not? 2,310 patches of photographs (UCI Image Segmentation), drawn again and again.",
        _sky,
        labels=("not sky", "sky"),
    ),
    "separable": Scenario("A straight boundary, with a gap on either side of it.", _plane),
    "noisy": Scenario("A straight boundary, with one label in ten flipped.", _plane, noise=0.1),
    "xor": Scenario("Opposite quarters of a square share a label, so no line fits.", _plane, bend=True),
    "drift": Scenario("A straight boundary that turns every 4,000 events.", _plane, period=4000),
    "tight": Scenario(
        f"{AXES} unit vectors with alternating labels: the perceptron uses its whole bound.",
        _axes,
        settings=ModelSettings(learner="perceptron", scale="none", bias=False, expect_margin=AXES**-0.5),
    ),
}

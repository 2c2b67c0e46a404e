"""Seeded street layouts."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from ..errors import require_choice, require_range
from .dressing import Dressing, dress
from .plan import Outline, Plan, Viewpoint
from .ways import Way

EXTENT = 90.0  # streets run this far from the origin
LIMITS = {
    "road_width": (4.0, 30.0),
    "pavement_width": (0.5, 8.0),
    "building_height": (3.0, 150.0),
    "traffic": (0.0, 1.0),
    "trees": (0.0, 1.0),
}


def _straight(_: random.Random) -> list[Outline]:
    return [((-EXTENT, 0), (EXTENT, 0))]


def _crossroads(rng: random.Random) -> list[Outline]:
    x = rng.uniform(8, 16)
    return [*_straight(rng), ((x, -EXTENT), (x, EXTENT))]


def _t_junction(rng: random.Random) -> list[Outline]:
    x = rng.uniform(12, 20)
    return [((x, -EXTENT), (x, EXTENT)), ((-EXTENT, 0), (x, 0))]


def _bend(rng: random.Random) -> list[Outline]:
    radius, side, sweep = rng.uniform(42, 55), rng.choice((-1, 1)), math.radians(rng.uniform(55, 85))
    arc = [(radius * math.sin(sweep * i / 10), side * radius * (1 - math.cos(sweep * i / 10))) for i in range(11)]
    end = (arc[-1][0] + 40 * math.cos(sweep), arc[-1][1] + side * 40 * math.sin(sweep))
    return [((-EXTENT, 0), *arc, end)]


def _square(rng: random.Random) -> list[Outline]:
    x, side = rng.uniform(2, 10), rng.choice((-1, 1))
    return [*_straight(rng), ((x, -side * rng.uniform(24, 28)), (x, side * rng.uniform(32, 42)))]


@dataclass(frozen=True)
class Preset:
    """A layout, and what it makes of the controls: each scale multiplies the control of that name."""

    lines: Callable[[random.Random], list[Outline]]
    road_scale: float = 1.0
    pavement_scale: float = 1.0
    height_scale: float = 1.0
    detached: bool = False
    plaza_width: float = 0.0  # turns the last line into an open, paved place


PRESETS = {
    "straight street": Preset(_straight),
    "crossroads": Preset(_crossroads),
    "T-junction": Preset(_t_junction),
    "bend": Preset(_bend),
    "square": Preset(_square, plaza_width=38),
    "alley": Preset(_straight, road_scale=0.35, pavement_scale=0.2),
    "suburb": Preset(_crossroads, road_scale=0.8, pavement_scale=0.6, height_scale=0.4, detached=True),
}


@dataclass(frozen=True)
class PresetStreet:
    """A preset and its controls."""

    preset: str = "crossroads"
    seed: int = 0
    road_width: float = 11.0
    pavement_width: float = 3.5
    building_height: float = 14.0
    traffic: float = 0.4
    trees: float = 0.4
    viewpoint: Viewpoint = field(default_factory=Viewpoint)

    def __post_init__(self) -> None:
        require_choice("The plan's preset", self.preset, PRESETS)
        for name, limits in LIMITS.items():
            require_range(name, getattr(self, name), *limits)

    @classmethod
    def drawn(cls, seed: int) -> "PresetStreet":
        """Any preset, with its controls and viewpoint at random."""
        rng = random.Random(seed)
        viewpoint = Viewpoint(rng.uniform(-1.5, 1.5), rng.uniform(-1, 1), rng.uniform(1.5, 2.4), rng.uniform(0, 360))
        controls = (
            rng.uniform(8, 15),
            rng.uniform(2.5, 5),
            rng.uniform(8, 20),
            rng.uniform(0.1, 0.8),
            rng.uniform(0, 0.8),
        )
        return cls(rng.choice(list(PRESETS)), seed, *controls, viewpoint)

    def plan(self) -> Plan:
        preset = PRESETS[self.preset]
        road, pavement = self.road_width * preset.road_scale, self.pavement_width * preset.pavement_scale
        ways = [Way(line, road, pavement) for line in preset.lines(random.Random(self.seed))]
        if preset.plaza_width:
            ways[-1] = replace(ways[-1], width=preset.plaza_width, has_traffic=False)
        height = self.building_height * preset.height_scale
        dressing = Dressing(self.seed, height, self.traffic, self.trees, preset.detached)
        return replace(dress(ways, dressing), viewpoint=self.viewpoint)

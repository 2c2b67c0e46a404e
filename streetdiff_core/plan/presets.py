"""Seeded streets from a layout and a few controls."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from ..errors import require_choice, require_range
from . import layouts
from .dressing import Dressing, dressed, with_traffic_lights
from .outlines import Outline
from .plan import Plan, Viewpoint
from .standing import standing_at, with_clear_view
from .streets import DRIVING_SIDES, LEFT, RIGHT

LIMITS = {
    "road_width": (4.0, 30.0),
    "pavement_width": (0.5, 8.0),
    "building_height": (3.0, 150.0),
    "traffic": (0.0, 1.0),
    "trees": (0.0, 1.0),
}


@dataclass(frozen=True)
class Preset:
    """A layout, and what it makes of the controls: each scale multiplies the control of that name."""

    layout: Callable[[random.Random, layouts.Widths], Plan]
    road_scale: float = 1.0
    pavement_scale: float = 1.0
    height_scale: float = 1.0
    detached: bool = False


PRESETS = {
    "straight street": Preset(layouts.straight),
    "crossroads": Preset(layouts.crossroads),
    "T-junction": Preset(layouts.t_junction),
    "bend": Preset(layouts.bend),
    "square": Preset(layouts.square),
    "alley": Preset(layouts.straight, road_scale=0.35, pavement_scale=0.2),
    "suburb": Preset(layouts.suburb, road_scale=0.8, pavement_scale=0.6, height_scale=0.4, detached=True),
    "boulevard": Preset(layouts.boulevard, height_scale=1.3),
    "roundabout": Preset(layouts.roundabout, road_scale=0.8),
    "motorway": Preset(layouts.motorway),
    "pedestrian street": Preset(layouts.pedestrian_street, road_scale=0.7),
    "waterfront": Preset(layouts.waterfront, road_scale=0.8),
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
    driving_side: str = RIGHT

    def __post_init__(self) -> None:
        require_choice("The plan's preset", self.preset, PRESETS)
        require_choice("driving_side", self.driving_side, DRIVING_SIDES)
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
        widths = layouts.Widths(self.road_width * preset.road_scale, self.pavement_width * preset.pavement_scale)
        bare = preset.layout(random.Random(self.seed), widths)
        bare = with_traffic_lights(_mirrored(bare) if self.driving_side == LEFT else bare)
        height = self.building_height * preset.height_scale
        plan = dressed(bare, Dressing(self.seed, height, self.traffic, self.trees, preset.detached))
        return standing_at(with_clear_view(plan, bare), self.viewpoint)


def _mirrored(layout: Plan) -> Plan:
    """For traffic that keeps left."""

    def flipped(points: Outline) -> Outline:
        return tuple((x, -y) for x, y in points)

    return replace(
        layout,
        areas=tuple(replace(area, outline=flipped(area.outline)) for area in layout.areas),
        streets=tuple(replace(each, line=flipped(each.line), lanes=each.lanes[::-1]) for each in layout.streets),
        junctions=tuple(replace(each, position=flipped((each.position,))[0]) for each in layout.junctions),
        barriers=tuple(replace(barrier, line=flipped(barrier.line)) for barrier in layout.barriers),
        driving_side=LEFT,
    )

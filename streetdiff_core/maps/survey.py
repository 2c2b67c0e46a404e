"""A plan's roads and obstacles as rasters, and where a camera may stand among them."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from ..geometry.sphere import heading_matrix
from ..mesh.mesh import footprint
from ..plan.plan import Plan, Point, Viewpoint
from .features import contains
from .grid import Grid

CELL = 0.5
MARGIN = 25.0  # metres beyond the farthest road, for its buildings
MOST_REACH = 450.0
ELBOW_ROOM = 2.5  # from a kerb or a vehicle, where the road allows it
HEADINGS = np.arange(-90, 90, 1.0)


class Survey:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        reach = max((np.abs(area.outline).max() for area in plan.areas if area.kind != "grass"), default=50)
        half = round(min(MOST_REACH, reach + MARGIN) / CELL)
        self.grid = grid = Grid((2 * half + 1,) * 2, CELL, (half, half))
        self.road = grid.draw((a.outline, *a.holes) for a in plan.areas if a.kind == "road") | (plan.ground == "road")
        self.covered = grid.draw((a.outline, *a.holes) for a in plan.areas)
        self.built = grid.draw((b.outline, *b.holes) for b in plan.buildings)
        self.occupied = grid.draw((footprint(prop),) for prop in plan.props if prop.kind != "tree")

    @cached_property
    def to_road(self) -> np.ndarray:
        return self.grid.distance_to(self.road & ~self.built)

    def on_road(self, near: Point) -> Viewpoint:
        """The nearest roomy spot on a road, or on a path if there is none, facing along it."""
        choices = (mask & ~self.built for mask in (self.road, self.covered))
        surface = next(filter(np.any, choices), ~self.built)
        room = -self.grid.distance_to(surface & ~self.occupied)
        # On a narrow road, only its middle will do.
        enough = np.minimum(ELBOW_ROOM + 1, ndimage.maximum_filter(room, round(4 * ELBOW_ROOM / CELL)))
        spots = self.grid.to_plan(np.argwhere((room >= enough) & (room >= min(ELBOW_ROOM, room.max()))))
        x, y = spot = spots[np.linalg.norm(spots - near, axis=1).argmin()]
        ahead = np.stack([heading_matrix(heading)[:2, 0] for heading in HEADINGS])
        steps = np.array([[1], [-1]]) * np.arange(1, 60)
        runs = self.grid.read(surface, spot + ahead[:, None, None] * steps[..., None]).cumprod(2).sum(2)
        longest = ndimage.uniform_filter1d(runs.sum(1).astype(float), 15, mode="wrap").argmax()
        heading = HEADINGS[longest] + 180 * (runs[longest, 1] > 2 * runs[longest, 0])
        return replace(self.plan.viewpoint, x=float(x), y=float(y), heading=float(heading))


def standing_at(plan: Plan, viewpoint: Viewpoint) -> Plan:
    """A camera inside a building steps out to the road, and a thing that it stands in is removed."""
    spot = np.array([viewpoint.x, viewpoint.y])
    for building in plan.buildings:
        depth = sum(contains(np.array(ring), spot) for ring in (building.outline, *building.holes))
        if depth % 2 and viewpoint.height < building.height:
            outside = Survey(plan).on_road((viewpoint.x, viewpoint.y))
            viewpoint, spot = replace(viewpoint, x=outside.x, y=outside.y), np.array([outside.x, outside.y])
            break
    props = (prop for prop in plan.props if prop.kind == "tree" or not contains(np.array(footprint(prop, 0.3)), spot))
    return replace(plan, props=tuple(props), viewpoint=viewpoint)

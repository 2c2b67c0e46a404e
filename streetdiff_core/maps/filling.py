"""Seeded buildings, trees, parked cars and markings, wherever a map leaves room beside and on its roads."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from ..mesh.mesh import footprint
from ..plan.dressing import BUILDING_DEPTH, CAMERA_CLEARANCE, LANE_WIDTH, SIZES, Dressing
from ..plan.plan import UNLABELLED, Area, Building, Plan, Prop, as_outline, drawn_height, slot
from ..plan.ways import Way
from .survey import Survey

PAVEMENT = 3.5
LEAST_YARD = 4.0  # half the width of the narrowest gap that gets buildings
LEAST_FRONT = 3.0
EXTRAS = ("buildings", "trees", "poles", "traffic", "markings")


@dataclass
class _Filler:
    survey: Survey
    dressing: Dressing

    def edges(self, field: np.ndarray, tolerance: float, least_length: float) -> Iterator[Way]:
        """The straight stretches round where a field is above zero, which is to their right."""
        for ring in self.survey.grid.rings(field, tolerance):
            ways = (Way(as_outline(ends), 0, 0) for ends in pairwise([*ring, ring[0]]))
            yield from (way for way in ways if way.length >= least_length)

    @cached_property
    def to_obstacle(self) -> np.ndarray:
        grid, plan = self.survey.grid, self.survey.plan
        trunks = grid.draw((footprint(replace(prop, size=(1, 1, 1))),) for prop in plan.props)
        return grid.distance_to(self.survey.built | self.survey.occupied | trunks)

    def buildings(self) -> Iterator[Building]:
        survey, grid = self.survey, self.survey.grid
        kept_open = (survey.to_road < PAVEMENT) | survey.covered | (grid.distance_to(survey.occupied) < 2)
        to_open = LEAST_YARD - grid.distance_to(grid.distance_to(kept_open) > LEAST_YARD)
        is_blocked = (to_open < -1.6) | survey.built | survey.occupied | survey.road
        for way in self.edges(-to_open, 1.2, LEAST_FRONT):
            for span in pairwise(np.linspace(0, way.length, 1 + max(1, round(way.length / 14)))):
                id, rng = slot(self.dressing.seed, "building", way.at(span[0], 0).round().tolist(), way.line[1])
                front = rng.uniform(0, 0.5)
                plot = np.stack(
                    [way.at(np.linspace(*span, 20), left) for left in np.arange(front, BUILDING_DEPTH, 0.5)]
                )
                depth = 0.5 * ((~grid.read(is_blocked, plot).any(1)).cumprod().sum() - 1)
                if depth >= LEAST_FRONT:
                    outline = way.strip(*span, front, front + depth)
                    yield Building(id, outline, drawn_height(self.dressing.building_height, rng))

    def beside_kerb(self, kind: str, offset: float, spacing: float, chance: float, turn: float) -> Iterator[Prop]:
        """`offset` is metres from the kerb, away from the road."""
        survey, eye = self.survey, self.survey.plan.viewpoint
        is_parked = offset < 0
        for way in self.edges(offset - survey.to_road, 0.5, spacing + 8 if is_parked else 6):
            margin = 3 if kind == "tree" else 7.5  # parked cars keep off corners, and lamps stand between trees
            for along in np.arange(margin, way.length - margin + 0.1, spacing):
                spot = way.at(along, 0)
                id, rng = slot(self.dressing.seed, kind, spot.round().tolist())
                has_room = survey.grid.read(self.to_obstacle, spot) > (3.5 if is_parked else 1.2)
                leaves_a_lane = not is_parked or survey.grid.read(survey.to_road, way.at(along, -2.2)) < -3
                is_clear = np.linalg.norm(spot - (eye.x, eye.y)) > CAMERA_CLEARANCE + 1
                if has_room and leaves_a_lane and is_clear and rng.random() < chance:
                    length, width, height = (np.array(SIZES[kind]) * rng.uniform(0.9, 1.1)).tolist()
                    yield Prop(id, kind, as_outline([spot])[0], way.heading_at(along) + turn, (length, width, height))

    def markings(self) -> Iterator[Area]:
        for way in self.edges(-LANE_WIDTH - self.survey.to_road, 0.5, 14):
            for at in np.arange(3, way.length - 6, 7.0):
                # Where the lines from both kerbs would nearly meet, one will do.
                has_twin = self.survey.grid.read(self.survey.to_road, way.at(at, -2.5)) > -LANE_WIDTH
                if not has_twin or -90 < way.heading_at(at) <= 90:
                    yield Area("marking", way.strip(at, at + 3, -0.09, 0.09))


def filled(plan: Plan, dressing: Dressing, extras: Collection[str] = EXTRAS) -> Plan:
    """A plan on paved ground, with the chosen extras added. Nothing in it moves."""
    filler = _Filler(Survey(plan), dressing)
    buildings = tuple(filler.buildings()) if "buildings" in extras else ()
    filler.survey.built |= filler.survey.grid.draw((building.outline,) for building in buildings)
    rows = {
        "trees": [("tree", 1.0, 9.0, dressing.trees, 0)],
        "poles": [("pole", 0.5, 18.0, 0.6, 90)],
        "traffic": [("car", -1.3, 6.4, dressing.traffic, 180), ("person", 2.2, 5.0, 0.3 * dressing.traffic, 0)],
    }
    props = {
        prop.id: prop for name in rows if name in extras for row in rows[name] for prop in filler.beside_kerb(*row)
    }
    return replace(
        plan,
        areas=(*plan.areas, *(filler.markings() if "markings" in extras else ())),
        buildings=(*plan.buildings, *buildings),
        props=(*plan.props, *props.values()),
        ground="pavement" if plan.ground == UNLABELLED else plan.ground,
    )

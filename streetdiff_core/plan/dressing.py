"""From bare centre lines to a street: surfaces, markings, buildings and props.

Each thing stands in a named slot with its own random stream, so no control disturbs what it does not govern.
"""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from .plan import Area, Building, Plan, Prop, drawn_height, slot
from .ways import Way

BUILDING_DEPTH = 11.0
GARDEN_DEPTH = 5.0
LANE_WIDTH = 3.3
CAMERA_CLEARANCE = 3.0  # kept free round the origin
SIZES = {
    "car": (4.4, 1.8, 1.48),
    "van": (5.2, 2.0, 2.2),
    "truck": (7.0, 2.3, 3.1),
    "bus": (10.5, 2.5, 3.1),
    "tree": (4.6, 4.6, 7.5),
    "pole": (1.6, 0.3, 6.5),
    "person": (0.3, 0.52, 1.72),
}


@dataclass(frozen=True)
class Dressing:
    seed: int
    building_height: float
    traffic: float
    trees: float
    detached: bool = False


@dataclass(frozen=True)
class _Side:
    """One side of one way: `sign` is 1 on the left and -1 on the right."""

    ways: list[Way]
    index: int
    sign: int
    dressing: Dressing

    @property
    def way(self) -> Way:
        return self.ways[self.index]

    @property
    def others(self) -> list[Way]:
        return [way for way in self.ways if way is not self.way]

    def slot(self, *name: object) -> tuple[int, random.Random]:
        """An id and a random stream that depend on the seed and the slot alone."""
        return slot(self.dressing.seed, self.index, self.sign, name)

    def stations(self, offset: float, spacing: float, margin: float) -> Iterator[float]:
        """Evenly spaced distances along the way that stay `margin` off the other roads."""
        along = np.arange(spacing / 2, self.way.length - spacing / 2, spacing)
        points = self.way.at(along, self.sign * offset)
        clear = np.linalg.norm(points, axis=1) > CAMERA_CLEARANCE
        for other in self.others:
            clear &= (other.distance(points) > other.width / 2 + margin) | (not other.has_traffic)
        yield from along[clear].tolist()

    def prop(self, id: int, rng: random.Random, kind: str, along: float, offset: float, turn: float) -> Prop:
        x, y = self.way.at(along, self.sign * offset).tolist()
        scale = rng.uniform(0.75, 1.25) if kind == "tree" else rng.uniform(0.94, 1.06)
        length, width, height = (scale * extent for extent in SIZES[kind])
        return Prop(id, kind, (x, y), self.way.heading_at(along) + turn, (length, width, height))


def dress(ways: list[Way], dressing: Dressing) -> Plan:
    sides = [_Side(ways, index, sign, dressing) for index in range(len(ways)) for sign in (1, -1)]
    props = (prop for side in sides for place in (_vehicles, _trees, _poles, _people) for prop in place(side))
    return Plan(
        areas=tuple(area for side in sides[::2] for area in _surfaces(side.way, side.others)),
        buildings=tuple(building for side in sides for building in (*_frontage(side), *_end_block(side))),
        props=tuple(prop for prop in props if _spares_camera(prop)),
        ground="grass" if dressing.detached else "pavement",
    )


def _spares_camera(prop: Prop) -> bool:
    return math.hypot(*prop.position) > CAMERA_CLEARANCE + prop.size[0] / 2


def _lanes_per_side(way: Way) -> int:
    return int(way.width / 2 / LANE_WIDTH + 0.25)


def _surfaces(way: Way, others: list[Way]) -> Iterator[Area]:
    yield Area("pavement", way.strip(0, way.length, -way.reach, way.reach))
    if not way.has_traffic:
        yield Area("grass", way.strip(way.length - 15, way.length - 4, -way.width / 3, way.width / 3))
        return
    half, lanes = way.width / 2, _lanes_per_side(way)
    yield Area("road", way.strip(0, way.length, -half, half))
    if not lanes:
        return
    junctions = [(other, other.width / 2 + 1) for other in others if other.has_traffic]
    spans = max((way.clear_spans(side * half, junctions) for side in (1, -1)), key=len)
    for start, end in spans:
        crossings = [at for at, is_junction in ((start, start > 0), (end - 3, end < way.length)) if is_junction]
        for at in crossings:
            for left in np.arange(0.6 - half, half - 0.9, 1.3):
                yield Area("crossing", way.strip(at, at + 3, left, left + 0.65))
        for at in np.arange(start + 5, end - 8, 7.0):
            for lane in range(1 - lanes, lanes):
                left = lane * min(half / lanes, LANE_WIDTH)
                yield Area("marking", way.strip(at, at + 3, left - 0.09, left + 0.09))


def _building_line(way: Way, dressing: Dressing) -> float:
    return way.reach + GARDEN_DEPTH * dressing.detached


def _building(side: _Side, name: object, way: Way, span: tuple[float, float], front: float, sign: int) -> Building:
    id, rng = side.slot("building", name)
    height = drawn_height(side.dressing.building_height, rng)
    front += rng.uniform(0, 0.5)
    outline = way.strip(*span, sign * front, sign * (front + BUILDING_DEPTH - 0.5), curved=False)
    roof = rng.uniform(2.2, 3.4) if side.dressing.detached else 0.0
    return Building(id, outline, height * rng.uniform(0.97, 1.08), roof)


def _frontage(side: _Side) -> Iterator[Building]:
    front, gap = _building_line(side.way, side.dressing), 2.5 * side.dressing.detached
    # Earlier ways get the corner plots.
    obstacles = [
        (way, _building_line(way, side.dressing) + BUILDING_DEPTH * (index < side.index))
        for index, way in enumerate(side.ways)
        if index != side.index
    ]
    for block, (start, end) in enumerate(side.way.clear_spans(side.sign * front, obstacles)):
        _, rng = side.slot("block", block)
        shares = np.cumsum([0] + [rng.uniform(0.7, 1.4) for _ in range(max(1, round((end - start) / 14)))])
        for plot, (first, last) in enumerate(pairwise(start + (end - start) * shares / shares[-1])):
            if last - first > 2 * gap + 2:
                yield _building(side, (block, plot), side.way, (first + gap, last - gap), front, side.sign)


def _end_block(side: _Side) -> Iterator[Building]:
    """Buildings that close the view at one end of the way, unless it ends in a junction."""
    along = side.way.length if side.sign > 0 else 0.0
    if any(other.distance(side.way.at([along], 0))[0] < other.reach for other in side.others):
        return
    reach = _building_line(side.way, side.dressing) + 2
    (x0, y0), (x1, y1) = side.way.at(along, reach).tolist(), side.way.at(along, -reach).tolist()
    across = Way(((x0, y0), (x1, y1)), 0, 0)
    for plot, span in enumerate(pairwise(np.linspace(0, across.length, max(2, round(across.length / 13) + 1)))):
        yield _building(side, ("end", plot), across, span, 0, side.sign)


def _vehicles(side: _Side) -> Iterator[Prop]:
    way = side.way
    if not way.has_traffic or way.width < 5:
        return
    for lane, offset in enumerate(np.arange(way.width / 2 - 1.3, 1.1, -2.7)):
        at_kerb = lane == 0
        spacing = 6.4 if at_kerb else 13.0
        for along in side.stations(offset, spacing, margin=7 if at_kerb else 9):
            id, rng = side.slot("vehicle", lane, along)
            if rng.random() < side.dressing.traffic:
                kind = rng.choices(["car", "van", "truck", "bus"], [8, 1, 0, 0] if at_kerb else [9, 1, 1, 1])[0]
                yield side.prop(id, rng, kind, along + rng.uniform(-0.4, 0.4), offset, 180 * (side.sign > 0))


def _trees(side: _Side) -> Iterator[Prop]:
    way = side.way
    offset = way.reach + 1.5 if side.dressing.detached else way.width / 2 + 0.8
    if way.pavement < 1.5 and not side.dressing.detached:
        return
    for along in side.stations(offset, 9.0, margin=4):
        id, rng = side.slot("tree", along)
        if rng.random() < side.dressing.trees:
            yield side.prop(id, rng, "tree", along, offset, rng.uniform(0, 360))


def _poles(side: _Side) -> Iterator[Prop]:
    offset = side.way.width / 2 + min(0.4, side.way.pavement / 2)
    for along in side.stations(offset, 18.0, margin=1):
        if int(along // 18) % 2 == (side.sign > 0):
            yield side.prop(*side.slot("pole", along), "pole", along, offset, 90 * side.sign)


def _people(side: _Side) -> Iterator[Prop]:
    offset = side.way.width / 2 + 0.65 * side.way.pavement
    for along in side.stations(offset, 5.0, margin=1):
        id, rng = side.slot("person", along)
        if rng.random() < 0.4 * side.dressing.traffic:
            yield side.prop(id, rng, "person", along + rng.uniform(-1, 1), offset, rng.choice((0, 180)))

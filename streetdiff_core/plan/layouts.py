"""The presets' bare streets, for traffic that keeps right. The origin is on the road, and x runs along it."""

import math
import random
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from .network import junction_points
from .outlines import Outline, as_outline
from .plan import Area, Plan
from .seeds import slot
from .streets import BACKWARD, FORWARD, KERB_HEIGHT, Junction, Lane, Mark, Street, between, two_way_lanes
from .things import Barrier

EXTENT = 90.0  # streets run this far from the origin
MOTORWAY_EXTENT = 400.0


@dataclass(frozen=True)
class Widths:
    road: float
    pavement: float
    verge: float = 0.0

    @property
    def edge(self) -> tuple[Lane, ...]:
        return (*([Lane("verge", self.verge)] if self.verge else []), Lane("pavement", self.pavement))

    @property
    def lanes(self) -> tuple[Lane, ...]:
        return between(self.edge, two_way_lanes(self.road))


def _street(kind: str, line: ArrayLike, lanes: tuple[Lane, ...]) -> Street:
    return Street(1, kind, as_outline(line), lanes)


def _plan(streets: Iterable[Street], control: str = "signals") -> Plan:
    numbered = tuple(replace(street, id=id) for id, street in enumerate(streets, 1))
    junctions = tuple(Junction(end, control, crossings=True) for end in junction_points(numbered))
    return Plan(streets=numbered, junctions=junctions, kerb_height=KERB_HEIGHT)


def _box(back: float, front: float, right: float, left: float) -> Outline:
    return (back, right), (front, right), (front, left), (back, left)


def _along_x(kind: str, lanes: tuple[Lane, ...], *xs: float, y: float = 0.0) -> list[Street]:
    return [_street(kind, [(start, y), (end, y)], lanes) for start, end in pairwise(xs)]


def _along_y(kind: str, lanes: tuple[Lane, ...], x: float, *ys: float) -> list[Street]:
    return [_street(kind, [(x, start), (x, end)], lanes) for start, end in pairwise(ys)]


def straight(_: random.Random, widths: Widths) -> Plan:
    return _plan(_along_x("main", widths.lanes, -EXTENT, EXTENT))


def crossroads(rng: random.Random, widths: Widths) -> Plan:
    x, lanes = rng.uniform(8, 16), widths.lanes
    return _plan([*_along_x("main", lanes, -EXTENT, x, EXTENT), *_along_y("main", lanes, x, -EXTENT, 0, EXTENT)])


def suburb(rng: random.Random, widths: Widths) -> Plan:
    x, lanes = rng.uniform(8, 16), replace(widths, verge=1.6).lanes
    streets = [*_along_x("local", lanes, -EXTENT, x, EXTENT), *_along_y("local", lanes, x, -EXTENT, 0, EXTENT)]
    return replace(_plan(streets, "stop"), ground="grass")


def t_junction(rng: random.Random, widths: Widths) -> Plan:
    x, lanes = rng.uniform(12, 20), widths.lanes
    return _plan([*_along_y("main", lanes, x, -EXTENT, 0, EXTENT), *_along_x("local", lanes, -EXTENT, x)], "stop")


def bend(rng: random.Random, widths: Widths) -> Plan:
    radius, side, sweep = rng.uniform(42, 55), rng.choice((-1, 1)), math.radians(rng.uniform(55, 85))
    angles = np.linspace(0, sweep, 17)
    arc = radius * np.c_[np.sin(angles), side * (1 - np.cos(angles))]
    end = arc[-1] + (40 * math.cos(sweep), side * 40 * math.sin(sweep))
    return _plan([_street("main", [(-EXTENT, 0), *arc, end], widths.lanes)])


def square(rng: random.Random, widths: Widths) -> Plan:
    x, side = rng.uniform(2, 10), rng.choice((-1, 1))
    near, far = widths.road / 2 + rng.uniform(18, 22), widths.road / 2 + rng.uniform(27, 37)
    (road,) = _along_x("main", widths.lanes, -EXTENT, EXTENT)
    road = replace(road, marks=(Mark("zebra", EXTENT + x + 6),))
    paving = (Lane("pavement", 38 + 2 * widths.pavement),)
    lawn = Area("grass", _box(x - 12, x + 12, side * (far - 15), side * (far - 4)))
    halves = [_street("pedestrian", [(x, 0), (x, end)], paving) for end in (-side * near, side * (far - 16))]
    behind = Area("pavement", _box(x - paving[0].width / 2, x + paving[0].width / 2, side * (far - 17), side * far))
    return replace(_plan([road, *halves]), areas=(behind, lawn))


def boulevard(rng: random.Random, widths: Widths) -> Plan:
    """Trams run down the middle, between two rows of trees."""
    each_way = max(1, round(widths.road / 2 / 3.1))

    def half(way: str) -> tuple[Lane, ...]:
        driving = (Lane("driving", max(2.8, widths.road / 2 / each_way), way),) * each_way
        return Lane("tram", 3.1, way), Lane("verge", 2.4), *driving, Lane("cycle", 1.7, way), *widths.edge

    lanes, x = (*half(BACKWARD)[::-1], *half(FORWARD)), rng.uniform(28, 40)
    y = -_street("main", [(0, 0), (1, 0)], lanes).strips_of("driving")[each_way].middle
    side_street = _along_y("local", Widths(9.5, widths.pavement).lanes, x, -EXTENT, y, EXTENT)
    return _plan([*_along_x("main", lanes, -1.5 * EXTENT, x, 1.5 * EXTENT, y=y), *side_street])


def roundabout(rng: random.Random, widths: Widths) -> Plan:
    radius = widths.road / 2 + rng.uniform(8, 11)
    centre = np.array([radius + 12 + rng.uniform(0, 4), 0])
    angles = np.linspace(0, math.tau, 32, endpoint=False)
    outward = np.c_[np.cos(angles), np.sin(angles)]
    ring = centre + radius * np.r_[outward, outward[:1]]
    ring_lanes = Lane("driving", 6.0, FORWARD), *widths.edge
    streets = [_street("roundabout", ring[first : first + 9], ring_lanes) for first in range(0, 32, 8)]
    streets += [_street("main", [ring[n], centre + EXTENT * outward[n]], widths.lanes) for n in range(0, 32, 8)]
    return replace(_plan(streets, "give way"), areas=(Area("grass", as_outline(ring[:-1])),))


def motorway(rng: random.Random, widths: Widths) -> Plan:
    """Two carriageways of the road's width, with hard shoulders for pavements, under a bridge."""
    count, shoulder = max(1, round(widths.road / 3.7)), Lane("shoulder", 0.75 * widths.pavement, FORWARD)
    lanes = (*(Lane("driving", widths.road / count, FORWARD),) * count, shoulder, Lane("verge", 14.0))
    (ours,) = _along_x("motorway", lanes, -MOTORWAY_EXTENT, MOTORWAY_EXTENT)
    y = -ours.strips[count // 2].middle
    middle = y + ours.to_kerb(1) + 2
    streets = _along_x("motorway", lanes, -MOTORWAY_EXTENT, MOTORWAY_EXTENT, y=y)
    streets += _along_x("motorway", lanes, MOTORWAY_EXTENT, -MOTORWAY_EXTENT, y=2 * middle - y)
    span = middle - y + ours.to_kerb(-1) + 8
    ys = (middle + offset for offset in (-span - 130, -span - 70, -span, span, span + 70, span + 130))
    over = _along_y("local", two_way_lanes(7.0), rng.uniform(50, 80), *ys)
    for street, heights in zip(over, pairwise((0.0, 0.0, 6.0, 6.0, 0.0, 0.0)), strict=True):
        streets.append(replace(street, heights=heights if any(heights) else (), bridge=all(heights)))
    rails = (middle + side * reach for side in (1, -1) for reach in (1.2, span - 7.2))
    fences = (_fence(at, MOTORWAY_EXTENT / 2, 0.8, number) for number, at in enumerate(rails))
    return replace(_plan(streets), ground="grass", barriers=tuple(fences))


def pedestrian_street(rng: random.Random, widths: Widths) -> Plan:
    x, paving = rng.uniform(18, 30), (Lane("pavement", widths.road + 2 * widths.pavement),)
    side_street = _along_y("pedestrian", (Lane("pavement", widths.road),), x, -EXTENT, 0, EXTENT)
    return _plan([*_along_x("pedestrian", paving, -EXTENT, x, EXTENT), *side_street])


def waterfront(rng: random.Random, widths: Widths) -> Plan:
    """A promenade and a quay on the right, and houses on the left."""
    x, promenade = rng.uniform(20, 34), 2 * widths.pavement
    lanes = Lane("pavement", widths.pavement), *two_way_lanes(widths.road), Lane("pavement", promenade)
    reach, quay = 182.0, -widths.road / 2 - promenade
    streets = [*_along_x("main", lanes, -reach, x, reach), *_along_y("local", widths.lanes, x, 0, EXTENT)]
    water = Area("water", _box(-3000, 3000, -3000, quay))
    return replace(_plan(streets, "stop"), areas=(water,), barriers=(_fence(quay + 0.1, reach, 1.1, 0),))


def _fence(y: float, reach: float, height: float, number: int) -> Barrier:
    return Barrier(slot("fence", number)[0], "fence", ((-reach, y), (reach, y)), height)

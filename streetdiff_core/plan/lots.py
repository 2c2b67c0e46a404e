"""Invented buildings: lots along the edge of all that must stay open."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import shapely

from .ground import ground_of
from .outlines import Shape, grown, merged, outlines_of, polygons_in, rings_in, without_slivers
from .plan import Plan
from .polylines import Polyline, to_left
from .seeds import slot
from .streets import TOWN_KINDS, TRACED_PAVEMENT, Street
from .things import Building, drawn_height, footprints

LOT_WIDTH, LOT_DEPTH = 14.0, 11.0
LEAST_WIDTH = 3.0
GARDEN_DEPTH, GARDEN_GAP = 5.0, 2.5
FARTHEST = 60.0  # from a street
SHARP = np.cos(np.radians(28))


@dataclass(frozen=True)
class _Lot:
    name: tuple[object, ...]
    shape: Shape


def invented_buildings(plan: Plan, seed: int, usual_height: float, detached: bool) -> list[Building]:
    open_space = _open_space(plan)
    open_space = grown(open_space, GARDEN_DEPTH) if detached else open_space
    lots = [lot for street, front in _fronts(plan, open_space) for lot in _lots(street, front, seed, detached)]
    lots.sort(key=lambda lot: slot(seed, lot.name)[0])
    built = [building.shape.buffer(0.5) for building in plan.buildings]
    taken = shapely.STRtree([*built, *footprints(plan.props, 1.5), *(lot.shape for lot in lots)])
    buildings = {}
    for number, lot in enumerate(lots, len(built) + len(plan.props)):
        earlier = taken.query(lot.shape, "intersects")
        rivals = merged(taken.geometries[earlier[earlier < number]])
        if detached and lot.shape.intersects(rivals):
            continue
        around = shapely.clip_by_rect(open_space, *grown(lot.shape, 1).bounds).buffer(0)
        free = lot.shape - rivals - around
        left_over = polygons_in(without_slivers(free, LEAST_WIDTH) & free)
        if left_over and (largest := max(left_over, key=shapely.area)).area > 2 * LEAST_WIDTH**2:
            building = _building(largest.simplify(0.05), lot.name, seed, usual_height, detached)
            buildings[building.id] = building
    return list(buildings.values())


def _building(shape: Shape, name: tuple[object, ...], seed: int, usual_height: float, detached: bool) -> Building:
    id, rng = slot(seed, "building", name)
    eaves = drawn_height(usual_height, rng) * rng.uniform(0.97, 1.08)
    roof, roof_height = (rng.choice(("gabled", "hipped")), rng.uniform(2.2, 3.4)) if detached else ("flat", 0.0)
    outline, holes = outlines_of(shape)
    return Building(outline, eaves + roof_height, id=id, holes=holes, roof_shape=roof, roof_height=roof_height)


def _open_space(plan: Plan) -> Shape:
    ground = ground_of(plan)
    drawn = [street.corridor for street in plan.streets if not street.traced]
    corners = [shape for corner in ground.network.corners for shape in (corner.road, corner.pavement)] if drawn else []
    ends = [shapely.Point(junction.position).buffer(1) for junction in ground.network.junctions]
    roads = [grown(road.simplify(0.3), TRACED_PAVEMENT) for road in ground.areas_of("road")]
    return merged([*drawn, *corners, *ends, *roads, *(area.shape for area in plan.areas)])


def _fronts(plan: Plan, open_space: Shape) -> Iterator[tuple[Street | None, Polyline]]:
    """The stretches of the open space's edge between sharp corners, each along one street. It lies to their left."""
    corridors = shapely.STRtree([street.corridor for street in plan.streets])
    for ring in (ring for ring in rings_in(open_space) if ring.length > LEAST_WIDTH):
        edge = Polyline(shapely.get_coordinates(ring))
        middles = shapely.points((edge.corners[:-1] + edge.corners[1:]) / 2)
        nearest = np.full(len(middles), -1)
        legs, streets = corridors.query_nearest(middles, FARTHEST, all_matches=False)
        nearest[legs] = streets
        is_sharp = (edge.tangents * np.roll(edge.tangents, 1, 0)).sum(1) < SHARP
        breaks = np.flatnonzero(is_sharp | (nearest != np.roll(nearest, 1))).tolist() or [0]
        twice_round = np.r_[edge.corners[:-1], edge.corners]
        for first, last in pairwise([*breaks, breaks[0] + len(middles)]):
            street = plan.streets[nearest[first]] if nearest[first] >= 0 else None
            is_fronted = street.kind in TOWN_KINDS if street else not plan.streets
            if is_fronted and (front := Polyline(twice_round[first : last + 1])).length >= LEAST_WIDTH:
                yield street, front


def _cuts(street: Street | None, front: Polyline, seed: int) -> list[tuple[object, float]]:
    """Where each lot begins along a front, with its name. Beside a street, the street's own slots say."""
    if street:
        (first, offset), (last, _) = (street.course.locate(front.corners[end]) for end in (0, -1))
        if abs(last - first) > 0.6 * front.length:
            cuts = []
            for place, along in street.slots(LOT_WIDTH, *sorted((first, last))):
                name = street.id, offset > 0, place
                along += slot(seed, name)[1].uniform(-2.5, 2.5)
                cuts.append((name, front.locate(street.course.at(along, offset))[0]))
            inner = sorted((cut for cut in cuts if 6 < cut[1] < front.length - 6), key=lambda cut: cut[1])
            return [((street.id, offset > 0, "from", round(street.start + first)), 0.0), *inner]
        anchor: tuple[object, ...] = street.id, round(street.start + first), round(offset)
    else:
        anchor = tuple(front.corners[0].round().tolist())
    count = max(1, round(front.length / LOT_WIDTH))
    return [((*anchor, place), place * front.length / count) for place in range(count)]


def _lots(street: Street | None, front: Polyline, seed: int, detached: bool) -> Iterator[_Lot]:
    gap = GARDEN_GAP * detached
    for (name, first), (_, last) in pairwise([*_cuts(street, front, seed), ("", front.length)]):
        if last - first < 2 * gap + LEAST_WIDTH:
            continue
        corners = front.part(first + gap, last - gap).corners
        chord = corners[-1] - corners[0]
        width = np.linalg.norm(chord)
        is_by_a_ramp = street and street.height_at(street.course.locate(corners[0])[0]) > 0
        if width < LEAST_WIDTH or is_by_a_ramp:
            continue
        inward = -to_left(chord / width)
        bulge = min(1.5, ((corners - corners[0]) @ inward).max())  # of the open space, past the chord
        near, far = bulge + slot(seed, "setback", name)[1].uniform(0.02, 0.5), bulge + LOT_DEPTH
        outline = [corners[0] + near * inward, corners[-1] + near * inward]
        outline += [corners[-1] + far * inward, corners[0] + far * inward]
        yield _Lot((name,), shapely.Polygon(outline))

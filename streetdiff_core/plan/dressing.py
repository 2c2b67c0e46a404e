"""The one dresser: it fills any plan's streets, and moves nothing that is there.

Each thing has a named slot along its street, so it depends on the map and the seed alone.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import shapely

from . import furniture, traffic
from .ground import ground_of
from .lots import invented_buildings
from .placing import Proposal, grounded, off_the_road, with_props
from .plan import UNLABELLED, Plan
from .streets import KERB_HEIGHT

EXTRAS = frozenset({"buildings", "furniture", "trees", "traffic"})
SURVEYED = 30.0  # within this of a mapped tree or lamp, the map is taken to show them all


@dataclass(frozen=True)
class Dressing:
    seed: int
    building_height: float
    traffic: float
    trees: float
    detached: bool = False
    extras: frozenset[str] = EXTRAS


def dressed(plan: Plan, dressing: Dressing) -> Plan:
    plan = replace(plan, ground="pavement" if plan.ground == UNLABELLED else plan.ground, kerb_height=KERB_HEIGHT)
    plan = replace(plan, props=tuple(grounded(plan, plan.props)))
    if "buildings" in dressing.extras:
        invented = invented_buildings(plan, dressing.seed, dressing.building_height, dressing.detached)
        plan = replace(plan, buildings=(*plan.buildings, *invented))
    return with_props(plan, list(_proposals(plan, dressing)))


def with_traffic_lights(plan: Plan) -> Plan:
    network = ground_of(plan).network
    numbers = range(len(plan.streets))
    lights = {p.id: p for number in numbers for p in furniture.traffic_lights(network, number, plan.driving_side)}
    return with_props(plan, [Proposal(light) for light in off_the_road(plan, list(lights.values()))])


def _proposals(plan: Plan, dressing: Dressing) -> Iterator[Proposal]:
    """What stays put comes first, and so has first claim."""
    network, seed, extras = ground_of(plan).network, dressing.seed, dressing.extras
    numbers = sorted(range(len(plan.streets)), key=lambda number: plan.streets[number].id)
    if "furniture" in extras:
        yield from _unsurveyed(plan, "pole", (p for n in numbers for p in furniture.lamps(network, n, seed)))
        yield from _unsurveyed(plan, "bench", (p for n in numbers for p in furniture.benches(network, n, seed)))
    if "trees" in extras:
        trees = (p for n in numbers for p in furniture.trees(network, n, seed, dressing.trees))
        yield from _unsurveyed(plan, "tree", trees)
    if "traffic" in extras:
        yield from (p for n in numbers for p in traffic.vehicles(network, n, seed, dressing.traffic))
        car_parks = {area.id: area for area in plan.areas if area.kind == "parking"}
        yield from (p for area in car_parks.values() for p in traffic.parked_cars(area, seed, dressing.traffic))
        yield from (p for n in numbers for p in traffic.people(network, n, seed, dressing.traffic, plan.kerb_height))


def _unsurveyed(plan: Plan, kind: str, proposals: Iterable[Proposal]) -> Iterator[Proposal]:
    mapped = shapely.STRtree([shapely.Point(prop.position) for prop in plan.props if prop.kind == kind])
    return (p for p in proposals if not len(mapped.query(shapely.Point(p.prop.position), "dwithin", SURVEYED)))

"""Which of many proposed props find room.

A proposal gives way to every earlier one that fits, whether or not that one is wanted or kept. So a prop depends only
on its own surroundings, and asking for more of one kind moves nothing else.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely

from .ground import ground_of
from .outlines import as_point, grown
from .plan import Plan
from .solids import Solids
from .things import VEHICLE_KINDS, Prop, footprints

ON_THE_ROAD = (*VEHICLE_KINDS, "tram")
GAP = 0.1  # round each prop
PASSAGE = 0.8  # from the centre line of another street or path, which nothing that stands still may block
LEAST_CROWN = 1.5
FROM_KERB = 0.5


@dataclass(frozen=True)
class Proposal:
    prop: Prop
    street: int | None = None  # the number of the one that it belongs to, which it may stand in
    is_wanted: bool = True
    is_mapped: bool = False  # a surveyor saw it there, so it need only keep out of walls and other things


def off_the_road(plan: Plan, props: Sequence[Prop]) -> list[Prop]:
    """Those that stand in a road step to the nearest kerb."""
    if not props:
        return []
    road = ground_of(plan).road
    points = shapely.points([prop.position for prop in props])
    kerbside = grown(road, FROM_KERB).boundary
    in_road = shapely.intersects(road, footprints(props))
    moved = dict(zip(np.flatnonzero(in_road), shapely.shortest_line(kerbside, points[in_road]), strict=True))
    return [
        replace(prop, position=as_point(moved[number].coords[0])) if number in moved else prop
        for number, prop in enumerate(props)
    ]


def grounded(plan: Plan, props: Sequence[Prop]) -> list[Prop]:
    """Props on the ground's own level. Those on a ramp or a bridge keep theirs."""
    levels = ground_of(plan).level_at(np.reshape([prop.position for prop in props], (-1, 2))).tolist()
    return [
        replace(prop, elevation=level) if level and not prop.elevation else prop
        for prop, level in zip(props, levels, strict=True)
    ]


def with_props(plan: Plan, proposals: Sequence[Proposal]) -> Plan:
    if not proposals:
        return plan
    props, solids = [proposal.prop for proposal in proposals], Solids(plan)
    shapes = footprints(props, GAP)
    fits = _on_its_surface(plan, proposals) & ~_in_the_way(plan, proposals, shapes)
    fits &= ~solids.hit(shapes, *_heights(props))
    fitting = [proposal for proposal, does_fit in zip(proposals, fits, strict=True) if does_fit]
    is_first = _first_in_its_place([*plan.props, *(proposal.prop for proposal in fitting)])[len(plan.props) :]
    kept = [proposal.prop for proposal, first in zip(fitting, is_first, strict=True) if first and proposal.is_wanted]
    return replace(plan, props=(*plan.props, *grounded(plan, _pruned(kept, solids))))


def _heights(props: Sequence[Prop]) -> tuple[np.ndarray, np.ndarray]:
    bottoms = np.array([prop.elevation for prop in props])
    return bottoms, bottoms + [prop.size[2] for prop in props]


def _on_its_surface(plan: Plan, proposals: Sequence[Proposal]) -> np.ndarray:
    """Vehicles are wholly on the road, and all else wholly off it."""
    ground, props = ground_of(plan), [proposal.prop for proposal in proposals]
    shapes = footprints(props, -0.01)
    is_vehicle = np.array([prop.kind in ON_THE_ROAD for prop in props])
    fits = np.where(is_vehicle, shapely.contains(ground.road, shapes), ~shapely.intersects(ground.sunken, shapes))
    return fits | [each.is_mapped or each.prop.elevation > plan.kerb_height for each in proposals]


def _in_the_way(plan: Plan, proposals: Sequence[Proposal], shapes: np.ndarray) -> np.ndarray:
    level_streets = [None if street.is_raised else street.course.shape for street in plan.streets]
    blocked = np.zeros(len(proposals), dtype=bool)
    for number, street in shapely.STRtree(level_streets).query(shapes, "dwithin", PASSAGE).T.tolist():
        proposal, prop = proposals[number], proposals[number].prop
        stands_still = prop.parked or prop.kind not in (*ON_THE_ROAD, "person", "traffic light")
        blocked[number] |= stands_still and not proposal.is_mapped and street != proposal.street
    return blocked


def _first_in_its_place(props: Sequence[Prop]) -> np.ndarray:
    """Which props overlap no earlier one."""
    shapes, (bottoms, tops) = footprints(props, GAP), _heights(props)
    own, other = shapely.STRtree(shapes).query(shapes, "intersects")
    is_blocked = (other < own) & (bottoms[own] < tops[other]) & (tops[own] > bottoms[other])
    return ~np.isin(np.arange(len(props)), own[is_blocked])


def _pruned(props: Sequence[Prop], solids: Solids) -> list[Prop]:
    """A tree's crown ends at the nearest wall that is as high."""
    pruned = []
    for prop in props:
        if prop.kind == "tree":
            trunk, (length, width, height) = shapely.Point(prop.position), prop.size
            near = solids.tree.query(trunk, "dwithin", max(length, width) / 2)
            walls = solids.tree.geometries[near[solids.tops[near] > 0.4 * height]]
            room = max(LEAST_CROWN, 2 * float(shapely.distance(trunk, walls).min(initial=np.inf)))
            prop = replace(prop, size=(min(length, room), min(width, room), height))
        pruned.append(prop)
    return pruned

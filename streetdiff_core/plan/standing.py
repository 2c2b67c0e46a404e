"""Where a camera stands in a plan, and which way it faces."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import shapely
from numpy.typing import ArrayLike

from ..geometry.sphere import turn
from .ground import ground_of
from .outlines import Point, as_point
from .plan import Plan, Viewpoint
from .solids import Solids
from .streets import BACKWARD, BOTH, TRAFFIC_LANES, Street, Strip
from .things import Prop, footprints
from .tracing import with_traced_streets

ELBOW_ROOM = 0.3  # from a lens to a prop or, for a rig, to a wall
CLEAR_VIEW = {"tree": 2.5, "person": 2.5, "car": 3.0, "van": 7.0, "truck": 9.0, "bus": 9.0, "tram": 4.0}  # metres
DEAD_END = 40.0  # a camera nearer than this to a dead end turns its back on it
BACKWARD_COST = 4.0  # metres that a camera would rather go than face down the map
PATH_COST = 40.0  # and than start on a path
SIDE_PATH_COST = 3.0  # and than take a path, once it has been put somewhere


@dataclass(frozen=True)
class _Spot:
    """A place in one lane."""

    street: Street
    strip: Strip
    along: float

    @property
    def position(self) -> Point:
        return as_point(self.street.course.at(self.along, self.strip.middle))

    @property
    def heading(self) -> float:
        """That of its traffic."""
        return turn(self.street.course.heading_at(self.along) + 180 * (self.strip.lane.direction == BACKWARD))


def _streets(plan: Plan) -> list[Street]:
    """Those that a camera may use. A plan that has only road areas gets them traced."""
    streets = plan.streets or with_traced_streets(plan, unmarked=True).streets
    return [street for street in streets if street.kind != "railway"]


def _spots(street: Street, point: Point) -> Iterator[_Spot]:
    along = street.course.locate(point)[0]
    return (_Spot(street, strip, along) for strip in street.strips_of(*TRAFFIC_LANES) or street.strips)


def _facing(spot: _Spot, streets: Sequence[Street]) -> float:
    """With the traffic, unless that is into a dead end and the street runs both ways."""
    street, length = spot.street, spot.street.course.length
    ways = {strip.lane.direction for strip in street.strips_of(*TRAFFIC_LANES)} or {BOTH}
    others = [other.course.shape for other in streets if other is not street and other.is_road >= street.is_road]
    is_loop = street.line[0] == street.line[-1]

    def view(end: int, metres: float) -> float:
        leads_on = is_loop or shapely.dwithin(shapely.Point(street.line[end]), others, 1).any()
        return math.inf if leads_on else metres

    ahead, behind = view(-1, length - spot.along), view(0, spot.along)
    if spot.strip.lane.direction == BACKWARD:
        ahead, behind = behind, ahead
    turns = (len(ways) > 1 or BOTH in ways) and ahead < min(DEAD_END, behind)
    return turn(spot.heading + 180 * turns)


def facing_traffic(plan: Plan, viewpoint: Viewpoint) -> Viewpoint:
    """Turned along the nearest lane. A road counts as nearer than the paths that run beside or across it."""
    streets, point = _streets(plan), shapely.Point(viewpoint.position)
    if not streets:
        return viewpoint

    def distance(street: Street) -> tuple[float, float]:
        aside = street.corridor.distance(point) + (0 if street.is_road else SIDE_PATH_COST)
        above = abs(float(street.height_at(street.course.shape.project(point))) - viewpoint.elevation)
        return round(aside + above, 1), street.course.shape.distance(point)

    lanes = _spots(min(streets, key=distance), viewpoint.position)
    spot = min(lanes, key=lambda lane: _cost(lane, viewpoint.position, backward_cost=0.2))
    return replace(viewpoint, heading=_facing(spot, streets))


def _cost(spot: _Spot, near: Point, backward_cost: float) -> float:
    return math.dist(spot.position, near) + backward_cost * (abs(spot.heading) > 90)


def in_lane(plan: Plan, near: Point, path_cost: float = PATH_COST) -> Viewpoint:
    """The nearest open place in a lane, facing along it. With no street, the nearest open ground."""
    streets, solids, eye = _streets(plan), Solids(plan), plan.viewpoint.height
    spots = [spot for street in streets for spot in _spots(street, near)]
    spots.sort(key=lambda s: _cost(s, near, BACKWARD_COST) + path_cost * (s.street.kind in ("path", "service")))
    for spot in spots:
        (x, y), level = spot.position, float(spot.street.height_at(spot.along))
        if not solids.hit([shapely.Point(x, y)], level + 0.5, level + eye, ELBOW_ROOM)[0]:
            return replace(plan.viewpoint, x=x, y=y, heading=_facing(spot, streets), elevation=level)
    blocked = shapely.union_all(shapely.buffer(solids.tree.geometries, 1.5))
    is_blocked = blocked.intersects(shapely.Point(near))
    x, y = shapely.shortest_line(blocked.boundary, shapely.Point(near)).coords[0] if is_blocked else near
    return replace(plan.viewpoint, x=x, y=y)


def _level_under(plan: Plan, point: Point, former: float) -> float:
    """Where streets pass over each other, it stays on its former level, or else takes the nearest centre line."""
    spot, choices = shapely.Point(point), [((True, True, math.inf), 0.0)]
    streets = [s for s in plan.streets if s.kind != "railway" and s.course.shape.dwithin(spot, 60)]
    for street in (street for street in streets if street.corridor.dwithin(spot, 0.01)):
        along, left = street.course.locate(point)
        level = float(street.height_at(along))
        is_embankment, keeps_level = level > 0 and not street.bridge, former > 1 and abs(level - former) < 1
        kerb = 0 if street.kerbs[0] < left < street.kerbs[1] else plan.kerb_height
        choices.append(((not keeps_level, not is_embankment, abs(left)), level + kerb if level else 0.0))
    _, raised = min(choices)
    return raised or float(ground_of(plan).level_at(point))


def standing_at(plan: Plan, viewpoint: Viewpoint) -> Plan:
    """A camera stays on any open ground. Inside a building it steps out to a street, and a prop in its way goes."""
    viewpoint = replace(viewpoint, elevation=_level_under(plan, viewpoint.position, viewpoint.elevation))
    eye = viewpoint.elevation + viewpoint.height
    if Solids(plan).hit([shapely.Point(viewpoint.position)], eye, eye)[0]:
        outside = in_lane(plan, viewpoint.position, SIDE_PATH_COST)
        level = _level_under(plan, outside.position, outside.elevation)
        viewpoint = replace(viewpoint, x=outside.x, y=outside.y, elevation=level)
    eyes = [(*viewpoint.position, viewpoint.elevation + viewpoint.height)]
    return without_props_at(replace(plan, viewpoint=viewpoint), eyes)


def with_clear_view(plan: Plan, bare: Plan) -> Plan:
    """Without the trees, people and moving vehicles that dressing added right before the camera."""
    own = {prop.id for prop in bare.props}
    gaps = shapely.distance(footprints(plan.props), shapely.Point(plan.viewpoint.position))

    def stays(prop: Prop, gap: float) -> bool:
        return prop.id in own or prop.parked or gap > CLEAR_VIEW.get(prop.kind, 0)

    return replace(plan, props=tuple(compress(plan.props, map(stays, plan.props, gaps))))


def _in_crown(tree: Prop, eyes: np.ndarray) -> bool:
    length, width, height = tree.size
    from_heart = eyes - (*tree.position, tree.elevation + 0.67 * height)
    return bool((np.square(from_heart / (0.5 * length, 0.5 * width, 0.36 * height)).sum(1) < 1).any())


def without_props_at(plan: Plan, eyes: ArrayLike) -> Plan:
    """Without the props that any of these points (N, 3) is inside, or just above."""
    eyes, props = np.asarray(eyes), plan.props
    eye, number = shapely.STRtree(footprints(props, ELBOW_ROOM)).query(shapely.points(eyes[:, :2]), "intersects")
    gone = {
        props[n].id
        for z, n in zip(eyes[eye, 2], number, strict=True)
        if props[n].elevation - ELBOW_ROOM < z < props[n].elevation + props[n].size[2] + 1
    }
    gone |= {prop.id for prop in props if prop.kind == "tree" and _in_crown(prop, eyes)}
    return replace(plan, props=tuple(prop for prop in props if prop.id not in gone)) if gone else plan

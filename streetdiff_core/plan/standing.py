"""Where a camera stands in a plan, and which way it faces."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress, product

import numpy as np
import shapely
from numpy.typing import ArrayLike

from ..errors import InputError
from ..geometry.cameras import Camera, as_matrix
from ..geometry.rigs import Rig
from ..geometry.sphere import heading_matrix
from ..geometry.stops import stop_of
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
PATH_COST = 40.0  # and than stand on a path
SHIFTS = sorted(product(np.arange(-3, 3.01, 0.25).tolist(), repeat=2), key=lambda shift: math.hypot(*shift))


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
        heading = self.street.course.heading_at(self.along) + 180 * (self.strip.lane.direction == BACKWARD)
        return (heading + 180) % 360 - 180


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
    others = [other.course.shape for other in streets if other is not street]

    def view(end: int, metres: float) -> float:
        leads_on = (
            street.line[0] == street.line[-1] or shapely.dwithin(shapely.Point(street.line[end]), others, 1).any()
        )
        return math.inf if leads_on else metres

    ahead, behind = view(-1, length - spot.along), view(0, spot.along)
    if spot.strip.lane.direction == BACKWARD:
        ahead, behind = behind, ahead
    turns = (len(ways) > 1 or BOTH in ways) and ahead < min(DEAD_END, behind)
    return (spot.heading + 180 * turns + 180) % 360 - 180


def facing_traffic(plan: Plan, viewpoint: Viewpoint) -> Viewpoint:
    """Turned along the nearest lane. A road counts as nearer than the paths that run beside or across it."""
    streets, point = _streets(plan), shapely.Point(viewpoint.position)
    if not streets:
        return viewpoint

    def distance(street: Street) -> tuple[float, float]:
        level = float(street.height_at(street.course.shape.project(point)))
        outside = street.corridor.distance(point) + (0 if street.is_road else 3) + abs(level - viewpoint.elevation)
        return round(outside, 1), street.course.shape.distance(point)

    spot = min(
        _spots(min(streets, key=distance), viewpoint.position), key=lambda each: _cost(each, viewpoint.position, 0.2)
    )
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
    spot, levels = shapely.Point(point), []
    streets = [s for s in plan.streets if s.kind != "railway" and s.course.shape.dwithin(spot, 60)]
    for street in (street for street in streets if street.corridor.dwithin(spot, 0.01)):
        along, left = street.course.locate(point)
        level = float(street.height_at(along))
        is_embankment = level > 0 and not street.bridge
        keeps_level = former > 1 and abs(level - former) < 1
        on_pavement = not street.kerbs[0] < left < street.kerbs[1]
        levels.append((not keeps_level, not is_embankment, abs(left), level and level + plan.kerb_height * on_pavement))
    return min(levels, default=[0.0])[-1] or float(ground_of(plan).level_at(point))


def standing_at(plan: Plan, viewpoint: Viewpoint) -> Plan:
    """A camera stays on any open ground. Inside a building it steps out to a street, and a prop in its way goes."""
    viewpoint = replace(viewpoint, elevation=_level_under(plan, viewpoint.position, viewpoint.elevation))
    eye = viewpoint.elevation + viewpoint.height
    if Solids(plan).hit([shapely.Point(viewpoint.position)], eye, eye)[0]:
        outside = in_lane(plan, viewpoint.position, path_cost=3.0)
        level = _level_under(plan, outside.position, outside.elevation)
        viewpoint = replace(viewpoint, x=outside.x, y=outside.y, elevation=level)
    return _cleared(replace(plan, viewpoint=viewpoint), [(*viewpoint.position, viewpoint.elevation + viewpoint.height)])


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


def _cleared(plan: Plan, eyes: ArrayLike) -> Plan:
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


def eye_of(viewpoint: Viewpoint, camera: Camera | None) -> np.ndarray:
    """Where a camera, or else the panorama, is (3,) on the plan. One with a mounting height of its own keeps it."""
    mount = np.array(camera.cam_to_ego)[:3, 3] if camera else np.zeros(3)
    height = viewpoint.elevation + (0 if mount[2] > 0 else viewpoint.height)
    return heading_matrix(viewpoint.heading) @ mount + (viewpoint.x, viewpoint.y, height)


def with_room_for(plan: Plan, rig: Rig) -> tuple[Plan, Rig]:
    """No camera is left inside anything. Each stop steps out of walls, and the props in its way go.

    The first stop takes the viewpoint with it, so that its cameras keep their calibration.
    """
    solids, cameras = Solids(plan), list(rig.cameras)
    for order, stop in enumerate(dict.fromkeys(map(stop_of, cameras))):
        numbers = [number for number, camera in enumerate(cameras) if stop_of(camera) == stop]
        eyes = np.array([eye_of(plan.viewpoint, cameras[number]) for number in numbers])
        if not (shift := _way_out(plan, solids, eyes, cameras[numbers[0]].name)).any():
            continue
        if order == 0:
            x, y = as_point(shift + plan.viewpoint.position)
            plan = replace(plan, viewpoint=replace(plan.viewpoint, x=x, y=y))
        else:
            for number in numbers:
                cameras[number] = _moved(cameras[number], np.r_[shift, 0] @ heading_matrix(plan.viewpoint.heading))
    return _cleared(plan, [eye_of(plan.viewpoint, camera) for camera in cameras]), Rig(tuple(cameras))


def _way_out(plan: Plan, solids: Solids, eyes: np.ndarray, name: str) -> np.ndarray:
    """The least shift (2,) that takes points (N, 3) out of all solids: a small one, or else one to a street."""

    def is_open(shift: np.ndarray, margin: float) -> bool:
        return not solids.hit(shapely.points(eyes[:, :2] + shift), eyes[:, 2], eyes[:, 2], margin).any()

    def shifts() -> Iterator[np.ndarray]:
        yield from np.array(SHIFTS)
        middle = eyes[:, :2].mean(0)
        yield from np.array(SHIFTS) + in_lane(plan, as_point(middle), path_cost=3.0).position - middle

    if is_open(np.zeros(2), 0):
        return np.zeros(2)
    if (shift := next((shift for shift in shifts() if is_open(shift, ELBOW_ROOM)), None)) is None:
        raise InputError(f"rig: there is no room for {name} and its neighbours outside the walls. Move the camera.")
    return shift


def _moved(camera: Camera, shift: np.ndarray) -> Camera:
    pose = np.array(camera.cam_to_ego)
    pose[:3, 3] += shift
    return replace(camera, cam_to_ego=as_matrix(pose))

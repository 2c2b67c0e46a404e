"""How roads meet: the kerb round each corner, and the stretch of each road that lies clear of its junctions."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from .outlines import Point, Shape, polygon
from .polylines import Polyline
from .streets import BACKWARD, CROSSING_WIDTH, FORWARD, ROAD_KINDS, Junction, Mark, Street

NEARLY_STRAIGHT = math.radians(165)
SERVICE_RADIUS = 1.5  # of the kerb into a service road
TAPER = 3.0  # metres along for each metre by which a road widens
CURVE = np.linspace(0, 1, 7)[:, None]


@dataclass(frozen=True, eq=False)
class Arm:
    """A road as seen from one of its ends."""

    number: int  # among the plan's streets
    street: Street
    is_start: bool

    @cached_property
    def course(self) -> Polyline:
        return self.street.course if self.is_start else self.street.course.reversed()

    @cached_property
    def angle(self) -> float:
        x, y = self.course.at(min(6.0, self.course.length / 3)) - self.course.corners[0]
        return math.atan2(y, x)

    @property
    def rank(self) -> int:
        return ROAD_KINDS.index(self.street.kind) if self.street.kind in ROAD_KINDS else len(ROAD_KINDS)

    def to_kerb(self, side: int) -> float:
        """`side` is 1 on the left and -1 on the right, looking out along the arm."""
        return self.street.to_kerb(side if self.is_start else -side)

    def kerb(self, along: float, side: int) -> np.ndarray:
        return self.course.at(along, side * self.to_kerb(side))

    def footway(self, side: int) -> float:
        """Metres from the kerb to the back of the pavement; 0 if there is none."""
        own_side = side if self.is_start else -side
        return self.street.beyond_kerb(own_side) * (self.street.lanes[0 if own_side > 0 else -1].kind == "pavement")


@dataclass(frozen=True)
class Corner:
    """The kerb from one arm's left side to the next arm's right side."""

    arms: tuple[Arm, Arm]
    kerb: np.ndarray  # (n, 2)
    reach: tuple[float, float]  # how far along each arm it runs
    is_turn: bool  # rather than a road that carries on

    @cached_property
    def road(self) -> Shape:
        """What it adds to the arms' carriageways."""
        first, second = (arm.course.at(reach) for arm, reach in zip(self.arms, self.reach, strict=True))
        return polygon([*self.kerb, second, self.arms[0].course.corners[0], first])

    @cached_property
    def pavement(self) -> Shape:
        """It reaches into the road, which lies on top."""
        widths = self.arms[0].footway(1), self.arms[1].footway(-1)
        return shapely.LineString(self.kerb).buffer(min(widths) or max(widths), quad_segs=4)

    @property
    def height(self) -> float:
        arm = self.arms[0]
        return float(arm.street.height_at(0 if arm.is_start else arm.course.length))


def _corner(first: Arm, second: Arm, radius: float, mouths: np.ndarray) -> Corner:
    """`mouths` (n, 2) are the points at which all the junction's kerbs begin."""
    angle = (second.angle - first.angle) % math.tau
    if angle < NEARLY_STRAIGHT:
        kerbs = first.course.offset(first.to_kerb(1)), second.course.offset(-second.to_kerb(-1))
        meetings = shapely.get_coordinates(shapely.intersection(*kerbs))
        if len(meetings):
            nearest = np.linalg.norm(meetings - first.course.corners[0], axis=1).argmin()
            return _rounded(first, second, meetings[nearest], radius)
    if angle < math.pi / 2:  # they are too short to part
        reach = max(first.to_kerb(1), second.to_kerb(-1))
        reaches = min(reach, first.course.length), min(reach, second.course.length)
        kerb = np.array([first.kerb(reaches[0], 1), second.kerb(reaches[1], -1)])
        return Corner((first, second), kerb, reaches, is_turn=True)
    return _outside(first, second, angle, mouths)


def _rounded(first: Arm, second: Arm, meeting: np.ndarray, radius: float) -> Corner:
    if "service" in (first.street.kind, second.street.kind):
        radius = min(radius, SERVICE_RADIUS)

    def reach(arm: Arm) -> float:
        along = arm.course.locate(meeting)[0]
        return along + min(radius, (arm.course.length - along) / 2)

    reaches = reach(first), reach(second)
    start, end = first.kerb(reaches[0], 1), second.kerb(reaches[1], -1)
    kerb = (1 - CURVE) ** 2 * start + 2 * CURVE * (1 - CURVE) * meeting + CURVE**2 * end
    return Corner((first, second), kerb, reaches, is_turn=True)


def _outside(first: Arm, second: Arm, angle: float, mouths: np.ndarray) -> Corner:
    """A kerb that carries on, round a bend or to another width. It takes in any wider arm that juts out there."""
    centre, widths = first.course.corners[0], (first.to_kerb(1), second.to_kerb(-1))

    def turn_to(points: np.ndarray) -> np.ndarray:
        x, y = (points - centre).T
        return (np.arctan2(y, x) - first.angle) % math.tau

    between = mouths[(turn_to(mouths) > 0.3) & (turn_to(mouths) < angle - 0.3)]
    widest = np.linalg.norm(between - centre, axis=1).max(initial=max(widths))
    reaches = (
        min(first.course.length / 2, TAPER * (widest - widths[0])),
        min(second.course.length / 2, TAPER * (widest - widths[1])),
    )
    angles = first.angle + math.pi / 2 + CURVE[1:-1] * (angle - math.pi)
    arc = centre + np.c_[np.cos(angles), np.sin(angles)] * np.interp(CURVE[1:-1], (0, 1), widths)
    ends = first.kerb(reaches[0], 1), second.kerb(reaches[1], -1)
    inner = np.r_[between, arc] if angle > math.tau - NEARLY_STRAIGHT else between
    rim = shapely.MultiPoint([centre, *ends, *inner]).convex_hull.boundary
    first_turn, last_turn = turn_to(np.array(ends))
    is_within = (turn_to(inner) > first_turn + 1e-6) & (turn_to(inner) < last_turn - 1e-6)
    inner = inner[is_within & shapely.dwithin(rim, shapely.points(inner), 1e-6)]
    kerb = np.array([ends[0], *inner[turn_to(inner).argsort()], ends[1]])
    return Corner((first, second), kerb, reaches, is_turn=False)


class Network:
    def __init__(self, streets: Sequence[Street], junctions: Sequence[Junction]) -> None:
        self.streets = streets
        self.arms = arms_by_end(streets)
        described = {junction.position: junction for junction in junctions}
        self.junctions = [described.get(end, Junction(end)) for end, arms in self.arms.items() if len(arms) > 1]
        self.corners = [corner for junction in self.junctions for corner in self._corners_of(junction)]
        self.setbacks: dict[tuple[int, bool], float] = defaultdict(float)
        for corner in (corner for corner in self.corners if corner.is_turn):
            for arm, other, reach in zip(corner.arms, corner.arms[::-1], corner.reach, strict=True):
                if other.street.kind != "service" or arm.street.kind == "service":  # a driveway breaks no lane
                    key = arm.number, arm.is_start
                    self.setbacks[key] = max(self.setbacks[key], reach)
        self.marks = [[self._placed(number, mark) for mark in street.marks] for number, street in enumerate(streets)]
        for junction in self.junctions:
            for arm, mark in self._marks_of(junction):
                self.marks[arm.number].append(mark)

    def span(self, number: int) -> tuple[float, float]:
        """The distances along a street between which it is clear of its junctions. They may have passed each other."""
        return self.setbacks[number, True], self.streets[number].course.length - self.setbacks[number, False]

    def _corners_of(self, junction: Junction) -> Iterator[Corner]:
        arms = sorted(self.arms[junction.position], key=lambda arm: arm.angle)
        mouths = np.array([arm.kerb(0, side) for arm in arms for side in (1, -1)])
        for first, second in zip(arms, [*arms[1:], arms[0]], strict=True):
            yield _corner(first, second, junction.kerb_radius, mouths)

    def _placed(self, number: int, mark: Mark) -> Mark:
        """Traffic stops before a junction, never in it."""
        first, last = self.span(number)
        along = {FORWARD: min(mark.along, last), BACKWARD: max(mark.along, first)}.get(mark.direction, mark.along)
        return Mark(mark.kind, along, mark.direction)

    def _marks_of(self, junction: Junction) -> Iterator[tuple[Arm, Mark]]:
        arms = self.arms[junction.position]
        ranks = {arm.rank for arm in arms}
        for arm in arms:
            first, last = self.span(arm.number)
            if last - first < 2 * CROSSING_WIDTH:
                continue
            mouth, outward = (first, 1) if arm.is_start else (last, -1)
            if junction.crossings and arm.footway(1) and arm.footway(-1):
                yield arm, Mark("zebra", mouth + outward * 0.5)
                mouth += outward * (CROSSING_WIDTH + 0.2)
            gives_way = arm.rank > min(ranks) or len(ranks) == 1
            if junction.control == "signals" or (junction.control != "none" and gives_way):
                yield arm, Mark(junction.control, mouth, BACKWARD if arm.is_start else FORWARD)


def arms_by_end(streets: Sequence[Street]) -> dict[Point, list[Arm]]:
    """The roads that end at each point."""
    arms = defaultdict(list)
    for number, street in enumerate(streets):
        if street.is_road:
            arms[street.line[0]].append(Arm(number, street, is_start=True))
            arms[street.line[-1]].append(Arm(number, street, is_start=False))
    return arms


def junction_points(streets: Sequence[Street]) -> list[Point]:
    """Where three or more roads end."""
    return [end for end, arms in arms_by_end(streets).items() if len(arms) > 2]

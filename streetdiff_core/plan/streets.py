"""The street graph: streets meet where their ends coincide."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError, require_choice, require_range
from .outlines import Outline, Point, Shape, Tags, as_outline, require_corners, require_near
from .polylines import Polyline, running_lengths

ROAD_KINDS = ("motorway", "roundabout", "main", "local", "service")  # at a junction, the later gives way
STREET_KINDS = (*ROAD_KINDS, "pedestrian", "path", "railway")
TOWN_KINDS = ("roundabout", "main", "local", "pedestrian")  # which get buildings, lamps and trees
TRAFFIC_LANES = ("driving", "bus")
TRACK_LANES = ("tram", "rail")
ROAD_LANES = (*TRAFFIC_LANES, *TRACK_LANES, "parking", "shoulder")
LANE_KINDS = (*ROAD_LANES, "cycle", "verge", "pavement")
FORWARD, BACKWARD, BOTH = DIRECTIONS = ("forward", "backward", "both")
CROSSINGS = ("zebra", "crossing")
CONTROLS = ("signals", "stop", "give way")
LEFT, RIGHT = DRIVING_SIDES = ("left", "right")
MAX_LANES = 50
LEAST_LENGTH = 0.01
LONGEST_STREET = 5000.0
KERB_HEIGHT = 0.12
KERB_RADIUS = 4.0
CROSSING_WIDTH = 3.0
TRACED_PAVEMENT = 3.5  # round a road area, which has no lanes to say


@dataclass(frozen=True)
class Lane:
    kind: str
    width: float
    direction: str = BOTH  # forward runs with the street's line

    def __post_init__(self) -> None:
        require_choice("A lane's kind", self.kind, LANE_KINDS)
        require_choice("A lane's direction", self.direction, DIRECTIONS)
        require_range("A lane's width", self.width, 0.05, 100)


@dataclass(frozen=True)
class Mark:
    """A crossing, or the line at which one direction's traffic stops."""

    kind: str
    along: float  # metres from the line's first corner
    direction: str = BOTH

    def __post_init__(self) -> None:
        require_choice("A mark's kind", self.kind, (*CROSSINGS, *CONTROLS))
        require_choice("A mark's direction", self.direction, DIRECTIONS)
        require_near("A mark's place", self.along)


@dataclass(frozen=True)
class Strip:
    """A lane between its sideways offsets from the street's line."""

    lane: Lane
    right: float
    left: float

    @property
    def middle(self) -> float:
        return (self.right + self.left) / 2


@dataclass(frozen=True)
class Street:
    """`line` is the middle of the lanes that carry traffic, or of all if none does. Lanes go from left to right."""

    id: int
    kind: str
    line: Outline
    lanes: tuple[Lane, ...]
    marks: tuple[Mark, ...] = ()
    heights: tuple[float, ...] = ()  # of each corner above the ground, on a ramp or a bridge
    bridge: bool = False  # it is open underneath
    traced: bool = False  # a road area gives its shape
    unmarked: bool = False  # no lines part its lanes
    start: float = 0.0  # metres that were cropped off its beginning; dashes and things keep their places by it
    tags: Tags = ()

    def __post_init__(self) -> None:
        name = f"Street {self.id}"
        require_choice(f"{name}: kind", self.kind, STREET_KINDS)
        require_corners(2, self.line)
        require_range(f"{name}: the length", self.course.length, LEAST_LENGTH, LONGEST_STREET)
        require_range(f"{name}: the number of lanes", len(self.lanes), 1, MAX_LANES)
        require_range(f"{name}: start", self.start, 0, 1e8)
        if self.heights and len(self.heights) != len(self.line):
            raise InputError(f"{name}: give one of its heights for each corner of its line, or none.")
        for height in self.heights:
            require_range(f"{name}: a height", height, 0, 200)

    @cached_property
    def course(self) -> Polyline:
        return Polyline(self.line)

    @cached_property
    def _between_kerbs(self) -> slice:
        """Cycle lanes that touch the carriageway are part of it."""
        inner = [index for index, lane in enumerate(self.lanes) if lane.kind in ROAD_LANES]
        if not inner:
            return slice(0, 0)
        kinds = [lane.kind for lane in self.lanes]
        first, stop = inner[0], inner[-1] + 1
        return slice(first - (kinds[:first][-1:] == ["cycle"]), stop + (kinds[stop:][:1] == ["cycle"]))

    @cached_property
    def strips(self) -> list[Strip]:
        edges = -np.cumsum([0.0, *(lane.width for lane in self.lanes)])
        moving = [index for index, lane in enumerate(self.lanes) if lane.kind in (*TRAFFIC_LANES, *TRACK_LANES)]
        first, stop = (moving[0], moving[-1] + 1) if moving else (0, len(self.lanes))
        edges -= (edges[first] + edges[stop]) / 2
        return list(map(Strip, self.lanes, edges[1:].tolist(), edges[:-1].tolist()))

    @property
    def carriageway(self) -> list[Strip]:
        return self.strips[self._between_kerbs]

    @property
    def kerbs(self) -> tuple[float, float]:
        """The offsets of the right one and the left one; both 0 without a carriageway."""
        return (self.carriageway[-1].right, self.carriageway[0].left) if self.carriageway else (0.0, 0.0)

    @property
    def edges(self) -> tuple[float, float]:
        """The offsets of its right side and its left side."""
        return self.strips[-1].right, self.strips[0].left

    def to_kerb(self, side: int) -> float:
        """Metres from the line. `side` is 1 on the left and -1 on the right."""
        return side * self.kerbs[side > 0]

    def beyond_kerb(self, side: int) -> float:
        """The width of the lanes on one side of the carriageway."""
        return side * self.edges[side > 0] - self.to_kerb(side)

    @property
    def is_road(self) -> bool:
        return self.kind != "railway" and bool(self.carriageway)

    @property
    def is_raised(self) -> bool:
        return any(self.heights)

    @cached_property
    def corridor(self) -> Shape:
        """All its lanes, from above."""
        return self.course.band(*self.edges)

    @cached_property
    def roadway(self) -> Shape:
        """Its carriageway, from above."""
        return self.course.band(*self.kerbs)

    def strips_of(self, *kinds: str) -> list[Strip]:
        return [strip for strip in self.strips if strip.lane.kind in kinds]

    def height_at(self, along: ArrayLike) -> np.ndarray:
        heights = self.heights or np.zeros(len(self.line))
        return np.interp(np.asarray(along, dtype=float), running_lengths(self.line), heights)

    def slots(self, spacing: float, first: float, last: float) -> list[tuple[int, float]]:
        """Evenly spaced distances along it between two others, each with a number that no cropping changes."""
        low, high = (np.array([first, last]) + self.start) / spacing - 0.5
        numbers = range(int(np.ceil(low)), int(np.floor(high)) + 1)
        return [(number, (number + 0.5) * spacing - self.start) for number in numbers]

    def part(self, first: float, last: float) -> "Street":
        """The stretch between two distances along it."""
        if first <= 0 and last >= self.course.length:
            return self
        course = self.course.part(first, last)
        line = list(as_outline(course.corners))
        line[-1] = self.line[-1] if last >= self.course.length else line[-1]  # exactly, so that it still meets others
        return replace(
            self,
            line=tuple(line),
            marks=tuple(replace(mark, along=mark.along - first) for mark in self.marks if first <= mark.along <= last),
            heights=tuple(self.height_at(first + course.stations).tolist()) if self.heights else (),
            start=self.start + first,
        )


@dataclass(frozen=True)
class Junction:
    """What holds for the roads that end at `position`."""

    position: Point
    control: str = "none"  # all stop at signals; otherwise only the lesser roads do
    crossings: bool = False  # a zebra on every arm that has pavements
    kerb_radius: float = KERB_RADIUS

    def __post_init__(self) -> None:
        require_near("A junction's position", *self.position)
        require_choice("A junction's control", self.control, ("none", *CONTROLS))
        require_range("A junction's kerb_radius", self.kerb_radius, 0, 50)


def two_way_lanes(width: float, side: str = RIGHT) -> tuple[Lane, ...]:
    """A carriageway of a given width, with parking where there is room."""
    if width < 5:
        return (Lane("driving", width),)
    parking = 1.9 * (width >= 8.6)
    each_way = max(1, int((width / 2 - parking) / 2.9))

    def half(way: str) -> list[Lane]:
        driving = [Lane("driving", (width / 2 - parking) / each_way, way)] * each_way
        return [*driving, Lane("parking", parking, way)] if parking else driving

    lanes = (*half(BACKWARD)[::-1], *half(FORWARD))
    return lanes if side == RIGHT else lanes[::-1]


def between(edge: tuple[Lane, ...], middle: tuple[Lane, ...]) -> tuple[Lane, ...]:
    """Lanes with the same others on both sides; `edge` runs outward."""
    return (*edge[::-1], *middle, *edge)

"""A plan: the ground, the streets on it, what stands there and where the camera is. Lengths are metres."""

from dataclasses import dataclass
from functools import cached_property

from ..errors import InputError, require_choice, require_range
from .outlines import Outline, Point, Shape, polygon, require_corners, require_near
from .streets import DRIVING_SIDES, RIGHT, Junction, Street
from .things import Barrier, Building, Prop, Thing

GROUND_KINDS = ("pavement", "grass", "road", "crossing", "marking")
AREA_KINDS = (*GROUND_KINDS, "water", "parking", "island")
UNLABELLED = "unlabelled"  # as a plan's ground: nothing is known but what the plan lists, not even the sky
MAX_OBJECTS = 50_000
MAX_STREET_METRES = 300_000
# What told the driving side, and how to say so.
SIDE_SOURCES = {
    "setting": "by the setting",
    "tags": "as the map's driving_side tags say",
    "roundabouts": "judged by the map's roundabouts",
    "country": "judged by the country codes in the map",
    "dual carriageways": "judged by the map's dual carriageways",
}


def require_object_count(count: int) -> None:
    require_range("The plan's number of areas and things", count, 0, MAX_OBJECTS)


@dataclass(frozen=True)
class Area:
    """A flat polygon on the ground."""

    kind: str
    outline: Outline
    holes: tuple[Outline, ...] = ()
    id: int | None = None  # seeds what is put on it

    def __post_init__(self) -> None:
        require_choice("An area's kind", self.kind, AREA_KINDS)
        require_corners(3, self.outline, *self.holes)

    @cached_property
    def shape(self) -> Shape:
        return polygon(self.outline, self.holes)


@dataclass(frozen=True)
class Viewpoint:
    """Where the ego frame stands on the plan. `height` is the eye level of a panorama."""

    x: float = 0.0
    y: float = 0.0
    height: float = 1.8
    heading: float = 0.0
    elevation: float = 0.0  # of the pavement or bridge underfoot

    def __post_init__(self) -> None:
        require_range("The camera's height", self.height, 0.05, 1000)
        require_near("The camera's position or heading", self.x, self.y, self.heading, self.elevation)

    @property
    def position(self) -> Point:
        return self.x, self.y


@dataclass(frozen=True)
class Plan:
    areas: tuple[Area, ...] = ()
    buildings: tuple[Building, ...] = ()
    props: tuple[Prop, ...] = ()
    ground: str = "pavement"  # whatever no area or street covers
    viewpoint: Viewpoint = Viewpoint()
    north: float | None = None  # its heading, if it is known
    credit: str = ""  # to be shown with the plan
    streets: tuple[Street, ...] = ()
    junctions: tuple[Junction, ...] = ()
    barriers: tuple[Barrier, ...] = ()
    kerb_height: float = 0.0  # roads lie at 0, and all other ground this much higher
    driving_side: str = RIGHT
    driving_side_from: str = "setting"
    origin: Point | None = None  # its latitude and longitude, if they are known

    def __post_init__(self) -> None:
        require_choice("The plan's ground", self.ground, (*GROUND_KINDS, UNLABELLED))
        require_choice("The plan's driving_side", self.driving_side, DRIVING_SIDES)
        require_choice("The plan's driving_side_from", self.driving_side_from, SIDE_SOURCES)
        require_range("The plan's kerb_height", self.kerb_height, 0, 1)
        require_object_count(len(self.areas) + len(self.streets) + len(self.things))
        lines = sum(each.course.length for each in self.streets) + sum(each.course.length for each in self.barriers)
        require_range("The length of the plan's streets and barriers", round(lines), 0, MAX_STREET_METRES)
        require_near("The plan's north or origin", self.north or 0, *(self.origin or ()))
        ids = [thing.id for thing in self.things]
        if len(set(ids)) < len(ids) or not all(0 < id < 2**63 for id in ids):
            raise InputError("Give every building, object and barrier in the plan its own id, from 1 up.")

    @property
    def things(self) -> tuple[Thing, ...]:
        return (*self.buildings, *self.props, *self.barriers)

    def traffic_report(self) -> str:
        """Empty if it has no streets."""
        return f"Traffic keeps {self.driving_side}, {SIDE_SOURCES[self.driving_side_from]}." if self.streets else ""

"""What stands on the ground: buildings, props and barriers. Each `id` is a value in instance maps, and seeds looks."""

import random
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property

import numpy as np
import shapely

from ..errors import InputError, require_choice, require_range
from .outlines import Outline, Point, Shape, Tags, grown, polygon, require_corners, require_near
from .polylines import Polyline, to_left

STOREY_HEIGHT = 3.4
ROOF_SHAPES = (
    "flat", "gabled", "hipped", "half-hipped", "skillion", "gambrel", "mansard", "round", "pyramidal", "dome", "onion",
)  # fmt: skip
VEHICLE_KINDS = ("car", "van", "truck", "bus")
# The usual length, width and height. The order gives COCO's category ids, so new kinds go last.
SIZES = {
    "car": (4.4, 1.8, 1.48),
    "van": (5.2, 2.0, 2.2),
    "truck": (7.0, 2.3, 3.1),
    "bus": (10.5, 2.5, 3.1),
    "motorcycle": (2.1, 0.8, 1.2),
    "bicycle": (1.75, 0.55, 1.05),
    "tree": (4.6, 4.6, 7.5),
    "pole": (1.6, 0.3, 6.5),
    "person": (0.3, 0.52, 1.72),
    "tram": (20.0, 2.3, 3.4),
    "traffic light": (0.35, 0.35, 3.3),
    "sign": (0.1, 0.6, 2.7),
    "bench": (0.6, 1.8, 0.85),
    "shelter": (1.5, 4.0, 2.5),
    "bollard": (0.16, 0.16, 0.95),
    "bin": (0.45, 0.45, 0.95),
}
PROP_KINDS = tuple(SIZES)
STEMS = {"tree": 0.5, "pole": 0.3}  # the width of what touches the ground
THICKNESS = {"wall": 0.3, "fence": 0.06, "hedge": 0.8}


def drawn_height(usual: float, rng: random.Random) -> float:
    """A building's, in whole storeys."""
    return max(1, round(usual * rng.uniform(0.65, 1.35) / STOREY_HEIGHT)) * STOREY_HEIGHT


@dataclass(frozen=True)
class Part:
    """Walls from `min_height` up, under a roof whose top is at `height`."""

    outline: Outline
    height: float
    _: KW_ONLY
    holes: tuple[Outline, ...] = ()
    min_height: float = 0.0
    roof_shape: str = "flat"
    roof_height: float = 0.0
    roof_direction: float | None = None  # the heading down its slope; without it, the ridge runs the long way
    colour: str = ""
    material: str = ""
    roof_colour: str = ""
    roof_material: str = ""

    def __post_init__(self) -> None:
        require_corners(3, self.outline, *self.holes)
        require_range(f"{self.name}: height", self.height, 0.05, 2000)
        require_range(f"{self.name}: min_height", self.min_height, 0, self.height)
        require_range(f"{self.name}: roof_height", self.roof_height, 0, self.height)
        require_choice(f"{self.name}: roof_shape", self.roof_shape, ROOF_SHAPES)
        require_near(f"{self.name}: roof_direction", self.roof_direction or 0)
        if self.roof_height and self.roof_shape == "flat":
            raise InputError(f"{self.name}: a flat roof has no roof_height. Give a roof_shape, such as gabled.")
        for colour in filter(None, (self.colour, self.roof_colour)):
            if not re.fullmatch("#[0-9a-fA-F]{6}", colour):
                raise InputError(f"{self.name}: the colour {colour[:20]!r} must be written like #a8503c.")

    @property
    def name(self) -> str:
        return "A building's part"

    @property
    def eaves(self) -> float:
        return self.height - self.roof_height

    @cached_property
    def shape(self) -> Shape:
        return polygon(self.outline, self.holes)


@dataclass(frozen=True)
class Passage:
    """An opening through a building, from the ground up."""

    outline: Outline
    height: float

    def __post_init__(self) -> None:
        require_corners(3, self.outline)
        require_range("A passage's height", self.height, 0.5, 2000)


@dataclass(frozen=True, kw_only=True)
class Building(Part):
    """If it has `parts`, they are built in its place, scaled so that the highest reaches its `height`."""

    id: int
    parts: tuple[Part, ...] = ()
    passages: tuple[Passage, ...] = ()
    tags: Tags = ()

    @property
    def name(self) -> str:
        return f"Building {self.id}"

    @cached_property
    def volumes(self) -> tuple[Part, ...]:
        if not self.parts:
            return (self,)
        scale = self.height / max(part.height for part in self.parts)
        return tuple(_stretched(part, scale) for part in self.parts)

    @property
    def storey_height(self) -> float:
        return self.eaves / round(self.eaves / STOREY_HEIGHT) if self.eaves > STOREY_HEIGHT / 2 else STOREY_HEIGHT

    @cached_property
    def solids(self) -> list[tuple[Shape, float, float]]:
        """What it fills: shapes from above, each with its bottom and top."""
        return [(shape, floor, part.height) for part in self.volumes for shape, floor in self.floors_of(part)]

    def floors_of(self, part: Part) -> list[tuple[Shape, float]]:
        """A volume's footprint in pieces, each with the height at which it begins: higher over a passage."""
        rest, floors = part.shape, []
        for passage in sorted(self.passages, key=lambda each: -each.height):
            if passage.height > part.min_height:
                opening = polygon(passage.outline)
                floors.append((rest & opening, passage.height))
                rest = rest - opening
        return [(shape, floor) for shape, floor in (*floors, (rest, part.min_height)) if shape.area]


def _stretched(part: Part, scale: float) -> Part:
    height = max(0.05, part.height * scale)
    return replace(part, height=height, min_height=part.min_height * scale, roof_height=part.roof_height * scale)


@dataclass(frozen=True)
class Prop:
    """A vehicle, tree, person or piece of street furniture in its box."""

    id: int
    kind: str
    position: Point
    heading: float
    size: tuple[float, float, float]  # length along the heading, width, height
    heading_guessed: bool = False  # its source did not say which way it faces
    elevation: float = 0.0  # of what it stands on
    parked: bool = False
    tags: Tags = ()

    def __post_init__(self) -> None:
        require_choice(f"Object {self.id}: kind", self.kind, PROP_KINDS)
        if len(self.size) != 3:
            raise InputError(f"Object {self.id}: write size as length, width and height.")
        require_near(f"Object {self.id}: position or heading", *self.position, self.heading, self.elevation)
        for extent in self.size:
            require_range(f"Object {self.id}: size", extent, 0.01, 100)

    @property
    def centre(self) -> tuple[float, float, float]:
        return *self.position, self.elevation + self.size[2] / 2


def footprints(props: Sequence[Prop], margin: float = 0.0) -> np.ndarray:
    """The rectangles (N,) that props take on the ground. For a tree or a lamp that is its stem."""
    sizes = np.array([(STEMS[p.kind],) * 2 if p.kind in STEMS else p.size[:2] for p in props]).reshape(-1, 2)
    angles = np.radians([-prop.heading for prop in props])
    ahead = np.stack([np.cos(angles), np.sin(angles)], 1)
    half_sides = np.stack([ahead, to_left(ahead)], 1) * (sizes / 2 + margin)[..., None]
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) @ half_sides
    return shapely.polygons(corners + np.reshape([prop.position for prop in props], (-1, 1, 2)))


@dataclass(frozen=True)
class Barrier:
    """A wall, a fence or a hedge along a line."""

    id: int
    kind: str
    line: Outline
    height: float
    tags: Tags = ()

    def __post_init__(self) -> None:
        require_choice(f"Barrier {self.id}: kind", self.kind, THICKNESS)
        require_corners(2, self.line)
        require_range(f"Barrier {self.id}: the length", self.course.length, 0.01, 20_000)
        require_range(f"Barrier {self.id}: height", self.height, 0.05, 100)

    @cached_property
    def course(self) -> Polyline:
        return Polyline(self.line)

    @cached_property
    def shape(self) -> Shape:
        return grown(self.course.shape, THICKNESS[self.kind] / 2)


Thing = Building | Prop | Barrier

"""What a street is made of, in metres."""

import random
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError, require_choice, require_range

Point = tuple[float, float]
Outline = tuple[Point, ...]

GROUND_KINDS = ("pavement", "grass", "road", "crossing", "marking")  # later kinds lie on top
UNLABELLED = "unlabelled"  # as a plan's ground: nothing is known but what the plan lists, not even the sky
VEHICLE_KINDS = ("car", "van", "truck", "bus")
PROP_KINDS = (*VEHICLE_KINDS, "motorcycle", "bicycle", "tree", "pole", "person")
STOREY_HEIGHT = 3.4
MAX_COORDINATE = 1e5
MAX_CORNERS = 10_000
MAX_OBJECTS = 50_000


def as_outline(points: ArrayLike) -> Outline:
    return tuple((x, y) for x, y in np.asarray(points, dtype=float).tolist())


def signed_area(ring: Outline) -> float:
    """Positive if it runs anticlockwise."""
    return sum(x0 * y1 - x1 * y0 for (x0, y0), (x1, y1) in pairwise((*ring, ring[0]))) / 2


def slot(*name: object) -> tuple[int, random.Random]:
    """An id and a random stream that depend on the name alone."""
    rng = random.Random(repr(name))
    return rng.randrange(1, 2**48), rng


def drawn_height(usual: float, rng: random.Random) -> float:
    """A building's, in whole storeys."""
    return max(1, round(usual * rng.uniform(0.65, 1.35) / STOREY_HEIGHT)) * STOREY_HEIGHT


def require_object_count(count: int) -> None:
    require_range("The plan's number of areas and things", count, 0, MAX_OBJECTS)


def _require_polygons(*outlines: Outline) -> None:
    if any(len(outline) < 3 for outline in outlines):
        raise InputError("An outline in the plan has fewer than three corners; add corners or remove it.")
    require_range("An outline's number of corners", sum(map(len, outlines)), 3, MAX_CORNERS)
    _require_near("A corner's coordinate", *(value for outline in outlines for corner in outline for value in corner))


def _require_near(name: str, *values: float) -> None:
    for value in values:
        require_range(name, value, -MAX_COORDINATE, MAX_COORDINATE)


@dataclass(frozen=True)
class Area:
    """A flat polygon on the ground."""

    kind: str
    outline: Outline
    holes: tuple[Outline, ...] = ()

    def __post_init__(self) -> None:
        require_choice("An area's kind", self.kind, GROUND_KINDS)
        _require_polygons(self.outline, *self.holes)


@dataclass(frozen=True)
class Building:
    """`id` is the value in instance maps, and seeds the building's own looks."""

    id: int
    outline: Outline
    height: float
    roof_height: float = 0.0  # above the walls; four-cornered buildings only
    holes: tuple[Outline, ...] = ()

    def __post_init__(self) -> None:
        require_range(f"Building {self.id}: height", self.height, 0.5, 1000)
        require_range(f"Building {self.id}: roof_height", self.roof_height, 0, 1000)
        _require_polygons(self.outline, *self.holes)

    @property
    def storey_height(self) -> float:
        return self.height / max(1, round(self.height / STOREY_HEIGHT))


@dataclass(frozen=True)
class Prop:
    """A vehicle, tree, pole or person in its box. `id` is the value in instance maps, and seeds shape and looks."""

    id: int
    kind: str
    position: Point
    heading: float
    size: tuple[float, float, float]  # length along the heading, width, height
    heading_guessed: bool = False  # its source did not say which way it faces

    def __post_init__(self) -> None:
        require_choice(f"Object {self.id}: kind", self.kind, PROP_KINDS)
        if len(self.size) != 3:
            raise InputError(f"Object {self.id}: write size as length, width and height.")
        _require_near(f"Object {self.id}: position or heading", *self.position, self.heading)
        for extent in self.size:
            require_range(f"Object {self.id}: size", extent, 0.01, 100)


@dataclass(frozen=True)
class Viewpoint:
    """Where the ego frame stands on the plan. `height` is the eye level of a panorama."""

    x: float = 0.0
    y: float = 0.0
    height: float = 1.8
    heading: float = 0.0

    def __post_init__(self) -> None:
        require_range("The camera's height", self.height, 0.05, 1000)
        _require_near("The camera's position or heading", self.x, self.y, self.heading)


@dataclass(frozen=True)
class Plan:
    areas: tuple[Area, ...] = ()
    buildings: tuple[Building, ...] = ()
    props: tuple[Prop, ...] = ()
    ground: str = "pavement"  # whatever no area covers
    viewpoint: Viewpoint = Viewpoint()
    north: float | None = None  # its heading, if it is known
    credit: str = ""  # to be shown with the plan

    def __post_init__(self) -> None:
        require_choice("The plan's ground", self.ground, (*GROUND_KINDS, UNLABELLED))
        require_object_count(len(self.areas) + len(self.things))
        _require_near("The plan's north", self.north or 0)
        ids = [thing.id for thing in self.things]
        if len(set(ids)) < len(ids) or not all(0 < id < 2**63 for id in ids):
            raise InputError("Give every building and object in the plan its own id, from 1 up.")

    @property
    def things(self) -> tuple[Building | Prop, ...]:
        return (*self.buildings, *self.props)

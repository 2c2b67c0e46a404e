"""What a street is made of, in metres."""

from dataclasses import dataclass

from ..errors import InputError, require_choice, require_range

Point = tuple[float, float]
Outline = tuple[Point, ...]

GROUND_KINDS = ("pavement", "grass", "road", "crossing", "marking")  # later kinds lie on top
PROP_KINDS = ("car", "van", "truck", "bus", "tree", "pole", "person")
STOREY_HEIGHT = 3.4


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

    def __post_init__(self) -> None:
        require_choice(f"Object {self.id}: kind", self.kind, PROP_KINDS)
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


@dataclass(frozen=True)
class Plan:
    areas: tuple[Area, ...] = ()
    buildings: tuple[Building, ...] = ()
    props: tuple[Prop, ...] = ()
    ground: str = "pavement"  # whatever no area covers
    viewpoint: Viewpoint = Viewpoint()

    def __post_init__(self) -> None:
        require_choice("The plan's ground", self.ground, GROUND_KINDS)
        ids = [thing.id for thing in self.things]
        if len(set(ids)) < len(ids) or min(ids, default=1) < 1:
            raise InputError("Give every building and object in the plan its own id, from 1 up.")

    @property
    def things(self) -> tuple[Building | Prop, ...]:
        return (*self.buildings, *self.props)


def _require_polygons(*outlines: Outline) -> None:
    if any(len(outline) < 3 for outline in outlines):
        raise InputError("An outline in the plan has fewer than three corners; add corners or remove it.")

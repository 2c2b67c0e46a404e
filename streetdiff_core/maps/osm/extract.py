"""An export as one list of tagged shapes, in longitude and latitude."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ...errors import InputError
from ...geometry.sphere import turn
from ...plan.outlines import Shape, polygon

METRES_PER_DEGREE = 111_250.0
LINE_KEYS = ("highway", "barrier", "railway", "waterway")  # a closed way with one of these is still a line
AREA_KEYS = ("building", "building:part", "landuse", "leisure", "amenity", "area:highway")
ANTIMERIDIAN = 180 - 2e-6  # exports cut lines at it, or a hair short of it


@dataclass(frozen=True, eq=False)
class Feature:
    """A point or a line has one run (n, 2). A polygon has its outline and then its holes, all closed."""

    tags: dict[str, str]
    runs: list[np.ndarray]
    is_polygon: bool = False

    def __post_init__(self) -> None:
        _require_degrees(*self.runs)

    @cached_property
    def nodes(self) -> list[tuple[float, float]]:
        """The first run's points, equal wherever ways share one. They name a thing in any export."""
        run = self.runs[0].round(7)
        run[np.abs(run[:, 0]) >= ANTIMERIDIAN, 0] = 180
        return [(longitude, latitude) for longitude, latitude in run.tolist()]

    def shape(self, projection: "Projection") -> Shape:
        """A polygon's, in metres."""
        outline, *holes = (projection(ring) for ring in self.runs if len(ring) > 3)
        return polygon(outline, holes)

    @property
    def is_point(self) -> bool:
        return len(self.runs[0]) == 1

    @property
    def is_line(self) -> bool:
        return not self.is_polygon and not self.is_point


@dataclass(frozen=True)
class Projection:
    """To metres north and west of a place, so that a plan's heading is a compass bearing."""

    longitude: float
    latitude: float

    def __call__(self, degrees: ArrayLike) -> np.ndarray:
        east, north = np.moveaxis(turn(np.asarray(degrees) - (self.longitude, self.latitude)), -1, 0)
        return METRES_PER_DEGREE * np.stack([north, -east * np.cos(np.radians(self.latitude))], -1)

    def moved(self, north: float, west: float) -> "Projection":
        longitude = self.longitude - west / METRES_PER_DEGREE / np.cos(np.radians(self.latitude))
        return Projection(turn(float(longitude)), float(self.latitude + north / METRES_PER_DEGREE))


@dataclass(frozen=True)
class Extract:
    features: list[Feature]
    bounds: list[list[float]]  # west, south, east and north of each box that the file gives

    def __post_init__(self) -> None:
        _require_degrees(np.reshape(self.bounds, (-1, 2)))

    @cached_property
    def _points(self) -> tuple[np.ndarray, np.ndarray]:
        """All first runs end to end, and where each begins."""
        runs = [feature.runs[0] for feature in self.features]
        return np.concatenate(runs), np.cumsum([0, *map(len, runs[:-1])])

    def boxes(self, projection: Projection) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's least and greatest coordinates (N, 2), in metres."""
        points, starts = projection(self._points[0]), self._points[1]
        return np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)

    def middle(self) -> Projection:
        """Of all its bounds, or else the median point. It may lie across the antimeridian."""
        points = np.reshape(self.bounds, (-1, 2)) if self.bounds else self._points[0]
        points = points[0] + (points - points[0] + 180) % 360 - 180
        longitude, latitude = (points.min(0) + points.max(0)) / 2 if self.bounds else np.median(points, 0)
        return Projection(turn(float(longitude)), float(latitude))


def _require_degrees(*runs: np.ndarray) -> None:
    if not all(run.shape[1:] == (2,) and (np.abs(run) <= [180, 90]).all() for run in runs):
        raise InputError("its coordinates are not longitude and latitude. Export it in WGS84 (EPSG:4326).")


def encloses(tags: dict[str, str]) -> bool:
    """Whether a closed way with these tags stands for what is inside it."""
    if "area" in tags:
        return tags["area"] != "no"
    is_line = any(key in tags for key in LINE_KEYS) or tags.get("natural") in ("tree_row", "coastline")
    return not is_line or any(key in tags for key in AREA_KEYS) or tags.get("waterway") in ("riverbank", "dock")

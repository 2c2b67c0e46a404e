"""Faces, and how shapes seen from above become them.

A face is a convex quad (4, 3), anticlockwise seen from outside. A triangle repeats a corner.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum, auto

import numpy as np
import shapely

from ..plan.outlines import Shape, edges_of, grown, polygons_in

MOST_CORNERS = 2000
HAIR = 1e-5  # metres
Level = float | Callable[[np.ndarray], np.ndarray]  # a height, or the heights (...) of points (..., 2)


class Surface(IntEnum):
    """The order seeds the shaded tones, so new ones go last."""

    SKY = 0
    PAVEMENT = auto()
    GRASS = auto()
    ROAD = auto()
    CROSSING = auto()
    MARKING = auto()
    WALL = auto()
    ROOF = auto()
    PAINT = auto()
    GLASS = auto()
    TYRE = auto()
    METAL = auto()
    LAMP = auto()
    TAIL_LAMP = auto()
    BARK = auto()
    FOLIAGE = auto()
    SKIN = auto()
    KERB = auto()
    CYCLE = auto()
    RAIL = auto()
    BALLAST = auto()
    WATER = auto()
    MASONRY = auto()
    BRIDGE = auto()
    HEDGE = auto()
    WOOD = auto()


@dataclass(frozen=True)
class Faces:
    quads: np.ndarray  # (Q, 4, 3)
    surfaces: Surface | np.ndarray  # one for all, or (Q,)
    layer: int = 0  # of two faces in one plane, the higher layer shows
    colour: str = ""  # as #rrggbb, in place of the surface's own


def _lifted(points: np.ndarray, level: Level) -> np.ndarray:
    heights = level(points) if callable(level) else np.full(points.shape[:-1], level)
    return np.concatenate([points, heights[..., None]], -1)


def _small_pieces(shapes: Shape | list[Shape]) -> Iterator[Shape]:
    """Triangulation takes the square of a polygon's corners, so large ones are halved."""
    for polygon in polygons_in(shapes):
        corners = shapely.get_coordinates(polygon)
        if len(corners) <= MOST_CORNERS:
            yield polygon
            continue
        low, high = np.quantile(corners, (0.1, 0.9), axis=0)
        axis, bounds = int((high - low).argmax()), list(polygon.bounds)
        bounds[axis] = (low[axis] + high[axis]) / 2
        yield from _small_pieces([polygon & shapely.box(*bounds), polygon - shapely.box(*bounds)])


def _triangulated(polygon: Shape) -> Shape:
    try:
        return shapely.constrained_delaunay_triangles(polygon)
    except shapely.errors.GEOSException:  # it cannot always join up rings that touch, so they are parted
        return shapely.constrained_delaunay_triangles(grown(polygon, -HAIR))


def tops(shapes: Shape | list[Shape], level: Level) -> np.ndarray:
    """Upward triangles (Q, 4, 3) that fill shapes."""
    triangles = shapely.get_parts(np.array(list(map(_triangulated, _small_pieces(shapes))), dtype=object))
    return _lifted(shapely.get_coordinates(shapely.orient_polygons(triangles)).reshape(-1, 4, 2), level)


def undersides(shapes: Shape | list[Shape], level: Level) -> np.ndarray:
    return tops(shapes, level)[:, ::-1]


def sides(shapes: Shape | list[Shape], bottom: Level, top: Level) -> np.ndarray:
    """Upright quads (Q, 4, 3) that face out of polygons, or to the right of lines. Each begins with its foot."""
    edges = edges_of(shapes)
    feet, heads = _lifted(edges, bottom), _lifted(edges, top)
    heads[..., 2] = np.maximum(heads[..., 2], feet[..., 2])
    return np.concatenate([feet, heads[:, ::-1]], 1)[(heads - feet)[..., 2].max(1, initial=0) > 1e-6]


def prisms(shapes: Shape | list[Shape], bottom: Level, top: Level) -> np.ndarray:
    return np.concatenate([sides(shapes, bottom, top), tops(shapes, top), undersides(shapes, bottom)])

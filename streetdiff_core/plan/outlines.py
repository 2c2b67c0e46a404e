"""Points and outlines as a plan stores them, and as shapely's shapes."""

from collections.abc import Iterable, Sequence

import numpy as np
import shapely
from numpy.typing import ArrayLike
from shapely import Geometry as Shape

from ..errors import InputError, require_range

Point = tuple[float, float]
Outline = tuple[Point, ...]
Tags = tuple[tuple[str, str], ...]  # what a map says of a thing, such as ("shop", "bakery")

MAX_COORDINATE = 1e5
MAX_CORNERS = 10_000
MAX_CROSSINGS = 1_000_000
NOTHING = shapely.Polygon()


def as_outline(points: ArrayLike) -> Outline:
    return tuple((x, y) for x, y in np.asarray(points, dtype=float).tolist())


def as_point(point: ArrayLike) -> Point:
    x, y = np.asarray(point, dtype=float).tolist()
    return x, y


def require_near(name: str, *values: float) -> None:
    for value in values:
        require_range(name, value, -MAX_COORDINATE, MAX_COORDINATE)


def require_corners(least: int, *outlines: Outline) -> None:
    if any(len(outline) < least for outline in outlines):
        raise InputError(f"An outline or line in the plan has fewer than {least} corners; add corners or remove it.")
    require_range("An outline's number of corners", sum(map(len, outlines)), least, MAX_CORNERS)
    require_near("A corner's coordinate", *(value for outline in outlines for corner in outline for value in corner))


def require_few_crossings(shapes: Sequence[Shape]) -> None:
    """Merging or mending shapes makes a corner wherever two edges cross, and n edges can cross n² times."""
    if shapely.get_num_coordinates(shapes).sum() ** 2 / 2 < MAX_CROSSINGS:
        return
    edges = shapely.linestrings(edges_of(shapes))
    tree, crossings = shapely.STRtree(edges), 0
    for start in range(0, len(edges), 100):
        crossings += tree.query(edges[start : start + 100], "crosses").shape[1] / 2
        if crossings > MAX_CROSSINGS:
            raise InputError(f"The plan's outlines cross over {MAX_CROSSINGS:,} times. Simplify them.")


def polygon(outline: ArrayLike, holes: Sequence[ArrayLike] = ()) -> Shape:
    """Where rings cross, the even-odd rule says what is inside."""
    return _mended(shapely.Polygon(outline, holes))


def _mended(shape: Shape) -> Shape:
    if shape.is_valid:
        return shape
    require_few_crossings([shape])
    return shapely.MultiPolygon(polygons_in(shapely.make_valid(shape)))


def _parts_of_type(shapes: Shape | Sequence[Shape], kind: int) -> list[Shape]:
    parts = shapely.get_parts(shapely.get_parts(shapes))  # a collection may hold a multipolygon
    return parts[(shapely.get_type_id(parts) == kind) & ~shapely.is_empty(parts)].tolist()


def polygons_in(shapes: Shape | Sequence[Shape]) -> list[Shape]:
    return _parts_of_type(shapes, shapely.GeometryType.POLYGON)


def lines_in(shapes: Shape | Sequence[Shape]) -> list[Shape]:
    return _parts_of_type(shapes, shapely.GeometryType.LINESTRING)


def rings_in(shapes: Shape | Sequence[Shape]) -> np.ndarray:
    """All polygons' rings, with the inside to their left."""
    return shapely.get_rings(shapely.orient_polygons(np.array(polygons_in(shapes), dtype=object)))


def edges_of(shapes: Shape | Sequence[Shape]) -> np.ndarray:
    """The edges (E, 2, 2) of polygons, with the inside to their left, and of lines."""
    corners, line = shapely.get_coordinates([*rings_in(shapes), *lines_in(shapes)], return_index=True)
    return np.stack([corners[:-1], corners[1:]], 1)[line[:-1] == line[1:]]


def outlines_of(shape: Shape) -> tuple[Outline, tuple[Outline, ...]]:
    """One polygon's outline and holes."""
    outline, *holes = (as_outline(shapely.get_coordinates(ring)[:-1]) for ring in shapely.get_rings(shape))
    return outline, tuple(holes)


def merged(shapes: Iterable[Shape]) -> Shape:
    """Their union, prepared for many tests."""
    union = _mended(shapely.MultiPolygon(polygons_in(shapely.union_all(list(map(_mended, shapes))))))
    shapely.prepare(union)
    return union


def grown(shape: Shape, metres: float) -> Shape:
    """With sharp corners. A line keeps its length, and a negative distance shrinks."""
    with np.errstate(divide="ignore", invalid="ignore"):  # for the mitre of a line that doubles back
        return _mended(shape.buffer(metres, cap_style="flat", join_style="mitre", mitre_limit=2))


def without_slivers(shape: Shape, least_width: float) -> Shape:
    return grown(grown(shape, -least_width / 2), least_width / 2)


def without_holes(shape: Shape, least_area: float) -> Shape:
    def filled(part: Shape) -> Shape:
        return shapely.Polygon(part.exterior, [r for r in part.interiors if shapely.Polygon(r).area > least_area])

    return merged(map(filled, polygons_in(shape)))


def long_axis(shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """The centre (2,) of the tightest rectangle round a shape, and half its sides (2, 2), the longer first."""
    corners = shapely.get_coordinates(shapely.oriented_envelope(shape))[:4]
    sides = np.diff(corners[:3], axis=0) / 2
    sides *= np.where(sides @ (1, 0.123) < 0, -1, 1)[:, None]  # the same way, whichever corner came first
    lengths = np.linalg.norm(sides, axis=1) + 1e-3 * np.abs(sides[:, 0])  # a square's long side is the one along x
    return corners.mean(0), sides[np.argsort(-lengths)]

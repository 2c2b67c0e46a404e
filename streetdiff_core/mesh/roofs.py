"""Roofs over any footprint. A ridged roof is the lowest of a few planes; a pointed one is its outline, shrinking."""

from dataclasses import dataclass

import numpy as np
import shapely

from ..geometry.sphere import heading_matrix
from ..plan.outlines import Shape, edges_of, long_axis, polygons_in
from ..plan.polylines import to_left
from ..plan.things import Part
from .faces import Level, tops

_QUARTER = np.linspace(0, np.pi / 2, 7)
# From the eaves up: the share of the outline's size, and of the roof's height.
POINTED = {
    "pyramidal": np.array([(1, 0), (0, 1)]),
    "dome": np.c_[np.cos(_QUARTER), np.sin(_QUARTER)].round(9),
    "onion": np.array([(1, 0), (1.15, 0.12), (1.15, 0.27), (0.9, 0.45), (0.45, 0.62), (0.15, 0.78), (0, 1)]),
}
# From the eaves to the ridge: the share of the way in, and of the roof's height.
PITCHES = {
    "gambrel": [(0, 0), (0.35, 0.7), (1, 1)],
    "mansard": [(0, 0), (0.25, 0.75), (1, 1)],
    "round": np.c_[1 - np.cos(_QUARTER[::2]), np.sin(_QUARTER[::2])].tolist(),
}
STRAIGHT = [(0, 0), (1, 1)]
# The share of the height at which the ends begin to slope. A pointed roof over wings or a courtyard is hipped.
HIPS = {"hipped": 0.0, "mansard": 0.0, "half-hipped": 0.55, **dict.fromkeys(POINTED, 0.0)}


@dataclass(frozen=True)
class Roof:
    quads: np.ndarray  # (Q, 4, 3)
    wall_top: Level
    creases: np.ndarray  # (n, 2) the points at which walls' tops may change their slope


def roof_of(part: Part, cover: Shape) -> Roof:
    """`cover` is the part's footprint, less any passage that is open to the sky."""
    nowhere = np.empty((0, 2))
    if not part.roof_height:
        return Roof(tops(cover, part.height), part.height, nowhere)
    is_compact = len(part.outline) == 4 or cover.area > 0.9 * cover.convex_hull.area
    if part.roof_shape in POINTED and is_compact:
        return Roof(_pointed(part, cover), part.eaves, nowhere)
    planes = _planes(part)
    slopes = [cover & region for region in _regions(planes, cover)]

    def level(points: np.ndarray) -> np.ndarray:
        share = (points @ planes[:, :2].T + planes[:, 2]).min(-1)
        return part.eaves + part.roof_height * share

    return Roof(tops(slopes, level), level, shapely.get_coordinates(polygons_in(slopes)))


def _pointed(part: Part, cover: Shape) -> np.ndarray:
    apex = np.mean(part.outline, 0) if len(part.outline) == 4 else shapely.get_coordinates(cover.centroid)[0]
    edges = edges_of([shapely.Polygon(piece.exterior) for piece in polygons_in(cover)])
    rings = [
        np.insert(apex + (edges - apex) * size, 2, part.eaves + part.roof_height * rise, axis=2)
        for size, rise in POINTED[part.roof_shape]
    ]
    return np.concatenate([np.concatenate(rings[:-1]), np.concatenate(rings[1:])[:, ::-1]], 1)


def _planes(part: Part) -> np.ndarray:
    """Rows (a, b, c), for the share a x + b y + c of the roof's height."""
    across = long_axis(part.shape)[1][1] if part.roof_direction is None else heading_matrix(part.roof_direction)[:2, 0]
    across, corners = across / np.linalg.norm(across), np.array(part.outline)
    width, length = np.ptp(corners @ across), np.ptp(corners @ to_left(across))

    def slope(inward: np.ndarray, run: float, foot: float = 0.0) -> list[np.ndarray]:
        way_in = np.r_[inward, -(corners @ inward).min()] / run
        (starts, rises), planes = np.transpose(PITCHES.get(part.roof_shape, STRAIGHT)), []
        for start, rise, steepness in zip(starts, rises, np.diff(rises) / np.diff(starts), strict=False):
            planes.append(steepness * way_in + (0, 0, foot + rise - steepness * start))
        return planes

    if part.roof_shape == "skillion":
        return np.array(slope(-across, width))
    planes = slope(across, width / 2) + slope(-across, width / 2)
    if (foot := HIPS.get(part.roof_shape)) is not None:
        run = min(width, length) / 2
        planes += slope(to_left(across), run, foot) + slope(-to_left(across), run, foot)
    return np.array(planes)


def _regions(planes: np.ndarray, cover: Shape) -> list[Shape]:
    """Where each plane is the lowest."""
    centre, reach = shapely.get_coordinates(cover.envelope.centroid)[0], cover.envelope.length
    regions = []
    for number, plane in enumerate(planes):
        gaps = np.delete(planes, number, 0) - plane  # each is positive on this plane's side of a line
        gaps /= np.linalg.norm(gaps[:, :2], axis=1, keepdims=True)
        inward = gaps[:, :2]
        on_line = centre - inward * (inward @ centre + gaps[:, 2])[:, None]
        depth = reach + np.linalg.norm(on_line - centre, axis=1)[:, None, None]
        corners = np.array([(1, 0), (1, 1), (-1, 1), (-1, 0)]) @ np.stack([to_left(inward), inward], 1)
        half_planes = shapely.polygons(on_line[:, None] + corners * depth)
        regions.append(shapely.intersection_all([cover.envelope.buffer(1), *half_planes]))
    return regions

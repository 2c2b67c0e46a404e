"""Outlines of raster regions. Points are (row, column), with cell centres at whole numbers."""

import numpy as np
import shapely

Cell = tuple[int, int]
CORNERS = ((0, 0), (0, 1), (1, 1), (1, 0))


def trace(field: np.ndarray, tolerance: float) -> list[np.ndarray]:
    """Closed rings (n, 2) round where a field is above zero, by marching squares. The inside is to their right."""
    padded = np.pad(field, 1, constant_values=-0.5)
    inside = padded > 0
    counts = inside[:-1, :-1].astype(int) + inside[:-1, 1:] + inside[1:, 1:] + inside[1:, :-1]
    following: dict[tuple[Cell, Cell], tuple[Cell, Cell]] = {}  # a crossing is its inner and its outer cell
    for row, column in np.argwhere(counts % 4 > 0).tolist():
        cells = [(row + down, column + across) for down, across in CORNERS]
        for index, cell in enumerate(cells):
            if inside[cell] and not inside[after := cells[(index + 1) % 4]]:
                first = index
                while inside[cells[first - 1]]:
                    first -= 1
                following[cell, after] = cells[first], cells[first - 1]
    rings = []
    while following:
        crossings = [next(iter(following))]
        while crossings[-1] in following:
            crossings.append(following.pop(crossings[-1]))
        inner, outer = np.array(crossings[:-1]).swapaxes(0, 1)
        high, low = padded[tuple(inner.T)], padded[tuple(outer.T)]
        rings.append(_simplified_ring(inner - 1 + (outer - inner) * (high / (high - low))[:, None], tolerance))
    return [ring for ring in rings if len(ring) > 2]


def _simplified_ring(ring: np.ndarray, tolerance: float) -> np.ndarray:
    """It begins at the point that lies farthest out, which is surely a corner."""
    ring = np.roll(ring, -np.linalg.norm(ring - ring.mean(0), axis=1).argmax(), 0)
    line = shapely.LineString(np.r_[ring, ring[:1]])
    return shapely.get_coordinates(line.simplify(tolerance))[:-1]

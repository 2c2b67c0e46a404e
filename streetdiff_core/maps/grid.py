"""A top-down raster's place on the plan: forward is up, and left is left."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import ArrayLike
from scipy import ndimage

from ..plan.outlines import Outline, Shape, as_outline, merged
from .contours import trace


@dataclass(frozen=True)
class Grid:
    shape: tuple[int, ...]
    metres: float  # to a cell
    origin: tuple[float, float]  # the row and column of the plan's origin

    def to_plan(self, cells: ArrayLike) -> np.ndarray:
        return (np.array(self.origin) - np.asarray(cells)) * self.metres

    def draw(self, shapes: Iterable[Shape]) -> np.ndarray:
        """A mask of the cells whose centres lie in any of the shapes."""
        x, y = self.to_plan(np.indices(self.shape).transpose(1, 2, 0)).transpose(2, 0, 1)
        return shapely.contains_xy(merged(shapes), x, y)

    def distance_to(self, mask: np.ndarray) -> np.ndarray:
        """In metres; inside the mask, the negative distance to its edge."""
        if mask.all() or not mask.any():
            return np.full(self.shape, -1e3 if mask.any() else 1e3)
        outside, inside = ndimage.distance_transform_edt(~mask), ndimage.distance_transform_edt(mask)
        return np.where(mask, 0.5 - inside, outside - 0.5) * self.metres

    def regions(self, mask: np.ndarray, least_area: float = 0) -> Iterator[tuple["Grid", np.ndarray]]:
        """Each connected region of a mask that is larger than so many square metres, on its own small grid."""
        labels, _ = ndimage.label(mask, np.ones((3, 3)))
        for number, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
            own = np.pad(labels[rows, columns] == number, 3)
            if own.sum() * self.metres**2 > least_area:
                origin = self.origin[0] - rows.start + 3, self.origin[1] - columns.start + 3
                yield Grid(own.shape, self.metres, origin), own

    def polygons(self, mask: np.ndarray, least_area: float, tolerance: float) -> Iterator[tuple[Outline, ...]]:
        """Each region's smoothed outline, and then its holes."""
        for grid, region in self.regions(mask, least_area):
            field = ndimage.gaussian_filter(region.astype(float), 0.7) - 0.5
            rings = [grid.to_plan(ring) for ring in trace(field, tolerance / self.metres)]
            if rings:
                yield tuple(map(as_outline, sorted(rings, key=lambda ring: -np.ptp(ring, axis=0).prod())))

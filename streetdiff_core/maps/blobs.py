"""Blobs on a map as oriented boxes. Things that touch are parted."""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from ..geometry.sphere import heading_matrix
from ..plan.seeds import slot
from ..plan.things import Prop
from .grid import Grid

Range = tuple[float, float]
HEADINGS = np.arange(-90, 90, 2.0)
MOST_CUTS = 60  # tried along each axis
MOST_POINTS = 600  # of a blob, when it is fitted
CUT_COST = 1.5  # in square metres, as all costs are


@dataclass(frozen=True)
class Sizes:
    length: Range
    width: Range
    height: Range
    proportion: float = 0.0  # how far the height follows the length rather than chance
    fill: Range = (1, 1)  # the share of its marked length and width that it really takes


SIZES = {
    "car": Sizes((3.8, 5.2), (1.7, 2.1), (1.5, 2.0)),  # the heights are the paper's
    "van": Sizes((4.6, 6.5), (1.8, 2.3), (1.9, 2.6)),
    "truck": Sizes((4.5, 12.0), (1.9, 3.0), (2.1, 3.9), proportion=0.7),
    "bus": Sizes((7.0, 14.0), (2.4, 3.1), (3.0, 3.5)),
    "motorcycle": Sizes((1.7, 2.4), (0.6, 1.0), (1.1, 1.4)),
    "bicycle": Sizes((1.5, 2.0), (0.4, 0.9), (1.0, 1.2)),
    "person": Sizes((0.7, 1.2), (0.7, 1.2), (1.6, 1.85), fill=(0.35, 0.6)),
    "tree": Sizes((3.0, 7.0), (3.0, 7.0), (6.0, 9.5)),
}


def _shared_out(extent: float, limits: Range) -> tuple[int, float]:
    """How many things lie in a row this long, and by how many metres they then miss their limits."""
    counts = {max(1, math.floor(extent / limits[1])), max(1, math.ceil(extent / limits[1]))}
    miss, count = min((max(0, n * limits[0] - extent, extent - n * limits[1]), n) for n in counts)
    return count, miss


@dataclass(frozen=True)
class _Block:
    """Equal things in rows, filling one rectangle."""

    heading: float
    centre: np.ndarray
    size: np.ndarray  # length and width
    counts: tuple[int, int]
    cost: float


@dataclass(frozen=True)
class _Fitter:
    sizes: Sizes
    cell: float  # the side of the square that each point stands for
    swelling: float  # how much longer and wider than its thing a blob is drawn

    def block(self, points: np.ndarray, headings: np.ndarray) -> _Block:
        """The tightest rectangle at any of these headings, with its length whichever way suits the things."""
        axes = np.stack([heading_matrix(heading)[:2, :2] for heading in headings])
        turned = points @ axes
        best = int((np.ptp(turned, axis=1) + self.cell).prod(1).argmin())
        waste = (np.ptp(turned[best], axis=0) + self.cell).prod() - len(points) * self.cell**2
        # An even bar's length follows from its variance, which ragged edges hardly disturb.
        extents = np.sqrt(12 * turned[best].var(0) + self.cell**2) - self.swelling
        options = []
        for heading, size in ((headings[best], extents), (headings[best] + 90, extents[::-1])):
            (rows, too_long), (columns, too_wide) = map(_shared_out, size, (self.sizes.length, self.sizes.width))
            cost = max(0, waste) + too_long * size[1] + too_wide * size[0] + 0.1 * rows * columns
            options.append(_Block((heading + 90) % 180 - 90, points.mean(0), size, (rows, columns), cost))
        return min(options, key=lambda block: block.cost)

    def blocks(self, points: np.ndarray) -> list[_Block]:
        """Cut straight, again and again, for as long as the parts fit better than the whole."""
        whole = self.block(points, HEADINGS)
        if whole.counts == (1, 1):
            return [whole]
        least, own = 0.7 * self.sizes.length[0] * self.sizes.width[0] / self.cell**2, np.array([whole.heading])
        best_cost, best_side = whole.cost - CUT_COST, None
        for along in (points @ heading_matrix(whole.heading)[:2, :2]).T:
            for cut in np.arange(along.min() + self.cell / 2, along.max(), max(self.cell, np.ptp(along) / MOST_CUTS)):
                if least <= (side := along <= cut).sum() <= len(points) - least:
                    cost = self.block(points[side], own).cost + self.block(points[~side], own).cost
                    best_cost, best_side = (cost, side) if cost < best_cost else (best_cost, best_side)
        return [whole] if best_side is None else self.blocks(points[best_side]) + self.blocks(points[~best_side])


def props_of(mask: np.ndarray, grid: Grid, kind: str, seed: int, swelling: float = 0) -> Iterator[Prop]:
    """Things of one kind. A raster does not say which end is the front, so all face forward."""
    sizes = SIZES[kind]
    for own, region in grid.regions(mask, least_area=0.1 * sizes.length[0] * sizes.width[0]):
        stride = max(1, min(math.isqrt(region.sum() // MOST_POINTS), int(sizes.width[0] / 2 / grid.metres)))
        points = own.to_plan(stride * np.argwhere(region[::stride, ::stride]))
        for block in _Fitter(sizes, stride * grid.metres, swelling).blocks(points) if len(points) else ():
            each = block.size / block.counts
            for place in product(*map(range, block.counts)):
                offset = (np.array(place) + 0.5) * each - block.size / 2
                x, y = (block.centre + heading_matrix(block.heading)[:2, :2] @ offset).tolist()
                id, rng = slot(seed, kind, round(x, 1), round(y, 1))
                yield Prop(id, kind, (x, y), float(block.heading), _size(sizes, each, rng), heading_guessed=True)


def _size(sizes: Sizes, measured: np.ndarray, rng: random.Random) -> tuple[float, float, float]:
    length, width = (
        float(np.clip(x, *limits)) for x, limits in zip(measured, (sizes.length, sizes.width), strict=True)
    )
    share = sizes.proportion * np.interp(length, sizes.length, (0, 1)) + (1 - sizes.proportion) * rng.random()
    return length * sizes.fill[0], width * sizes.fill[1], float(np.interp(share, (0, 1), sizes.height))

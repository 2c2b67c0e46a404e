"""What nothing may stand in: buildings, barriers, embankments, and bridges with their piers."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import shapely
from numpy.typing import ArrayLike

from .ground import Ground, ground_of
from .outlines import Shape, grown
from .plan import Plan
from .streets import Street

DECK_DEPTH = 0.9
PIER_SPACING = 18.0
Solid = tuple[Shape, float, float]  # from above, and its bottom and top


def piers_of(street: Street, ground: Ground) -> Iterator[Solid]:
    """A bridge stands on whichever of its evenly spaced piers keep off the roads and rails below."""
    for _, along in street.slots(PIER_SPACING, 1, street.course.length - 1):
        pier = street.course.part(along - 0.5, along + 0.5).band(*(edge / 2 for edge in street.edges))
        top, room = float(street.height_at(along)) - DECK_DEPTH / 2, grown(pier, 0.3)
        if top > 1 and not ground.road.intersects(room) and not ground.ballast.intersects(room):
            yield pier, -2.0, top


def _under(street: Street) -> Iterator[Solid]:
    """In short pieces, each a little lower than the surface, so that what stands on it is clear."""
    length = street.course.length
    for span in pairwise(np.linspace(0, length, 2 + int(length / 4))):
        low = float(street.height_at(span).min())
        piece = street.course.part(*span).band(*street.edges)
        yield piece, low - DECK_DEPTH if street.bridge else -1.0, low - 0.6


class Solids:
    def __init__(self, plan: Plan) -> None:
        solids: list[Solid] = [(barrier.shape, 0.0, barrier.height) for barrier in plan.barriers]
        solids += [solid for building in plan.buildings for solid in building.solids]
        for street in (street for street in plan.streets if street.is_raised):
            solids += _under(street)
            solids += piers_of(street, ground_of(plan)) if street.bridge else ()
        self.tree = shapely.STRtree([shape for shape, _, _ in solids])
        self.bottoms, self.tops = np.reshape([solid[1:] for solid in solids], (-1, 2)).T

    def hit(self, shapes: ArrayLike, bottoms: ArrayLike, tops: ArrayLike, margin: ArrayLike = 0.0) -> np.ndarray:
        """Which shapes (N,), each between two heights, come within `margin` of a solid."""
        shapes = np.asarray(shapes, dtype=object)
        bottoms, tops = (np.broadcast_to(heights, len(shapes)) for heights in (bottoms, tops))
        own, solid = self.tree.query(shapes, "dwithin", margin)
        overlaps = (bottoms[own] < self.tops[solid]) & (tops[own] > self.bottoms[solid])
        return np.isin(np.arange(len(shapes)), own[overlaps])

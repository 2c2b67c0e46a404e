"""A plan's ground as shapes: roads at level 0, water below them, and all other land a kerb higher."""

from collections.abc import Iterator
from functools import cached_property, lru_cache

import numpy as np
import shapely
from numpy.typing import ArrayLike

from .network import Network
from .outlines import NOTHING, Shape, grown, merged, require_few_crossings, without_holes
from .plan import GROUND_KINDS, Area, Plan
from .streets import Junction, Street

HORIZON = 20_000.0
EVERYWHERE = shapely.box(-HORIZON, -HORIZON, HORIZON, HORIZON)
WIDEST_CRACK = 0.3  # between two roads; anything narrower is road
LEAST_ISLAND = 1.5  # square metres


def ground_of(plan: Plan) -> "Ground":
    return _ground(plan.streets, plan.junctions, plan.areas, plan.ground, plan.kerb_height)


class Ground:
    """Ramps and bridges are not part of it."""

    def __init__(
        self,
        streets: tuple[Street, ...],
        junctions: tuple[Junction, ...],
        areas: tuple[Area, ...],
        kind: str,
        kerb_height: float,
    ) -> None:
        # Flat areas can be laid one on another, with no merging.
        self.is_flat = not streets and not kerb_height and all(area.kind in GROUND_KINDS for area in areas)
        if not self.is_flat:
            require_few_crossings([*(area.shape for area in areas), *(street.course.shape for street in streets)])
        self.network, self.areas, self.kind, self.kerb_height = Network(streets, junctions), areas, kind, kerb_height
        # A ramp's road runs on beneath it, so that its foot is not buried under the land.
        is_drawn = [not street.traced and not (street.bridge and street.is_raised) for street in streets]
        self._streets = {number: street for number, street in enumerate(streets) if is_drawn[number]}
        self._corners = [corner for corner in self.network.corners if all(is_drawn[arm.number] for arm in corner.arms)]

    def areas_of(self, *kinds: str) -> list[Shape]:
        return [area.shape for area in self.areas if area.kind in kinds]

    @cached_property
    def road(self) -> Shape:
        """Carriageways, tramways, junctions and car parks."""
        roadways = (street.roadway for street in self._streets.values() if not _is_ballasted(street))
        shapes = [*roadways, *(corner.road for corner in self._corners)]
        road = merged([*shapes, *self.areas_of("road", "parking")])
        if self.kind == "road":
            road |= EVERYWHERE - merged([*self.areas_of("pavement", "grass", "water"), self.pavements])
        if shapes:
            road = without_holes(grown(grown(road, WIDEST_CRACK / 2), -WIDEST_CRACK / 2), LEAST_ISLAND)
        return merged([road - merged([*self.medians, *self.areas_of("island")])])

    @cached_property
    def ballast(self) -> Shape:
        return merged(street.roadway for street in self._streets.values() if _is_ballasted(street)) - self.road

    @cached_property
    def pavements(self) -> Shape:
        """Those of streets. They reach under the road, so that no gap opens at the kerb."""
        corridors = (_paved_part(street) for street in self._streets.values() if street.kind != "railway")
        return merged([*corridors, *(corner.pavement for corner in self._corners)])

    @cached_property
    def medians(self) -> list[Shape]:
        return list(self._verges(in_carriageway=True))

    @cached_property
    def verges(self) -> Shape:
        return merged([*self._verges(in_carriageway=False), *self.medians])

    @cached_property
    def water(self) -> Shape:
        water = merged(self.areas_of("water"))
        return water if water.is_empty else merged([water - self.road - self.ballast - self.pavements])

    @cached_property
    def decks(self) -> Shape:
        """Where bridges lie level over water."""
        bridges = merged(street.corridor for street in self._streets.values() if street.bridge)
        return merged([bridges & merged(self.areas_of("water"))])

    @cached_property
    def sunken(self) -> Shape:
        """All that is not land."""
        return merged([self.road, self.ballast, self.water])

    def level_at(self, points: ArrayLike) -> np.ndarray:
        """The height (...) of the ground under points (..., 2)."""
        x, y = np.moveaxis(np.asarray(points, dtype=float), -1, 0)
        return self.kerb_height * ~shapely.intersects_xy(self.sunken, x, y) if self.kerb_height else np.zeros_like(x)

    def _verges(self, in_carriageway: bool) -> Iterator[Shape]:
        """They stop short of junctions."""
        for number, street in self._streets.items():
            first, last = self.network.span(number)
            for strip in street.strips_of("verge") if last - first > 1 else ():
                if (strip in street.carriageway) == in_carriageway:
                    yield street.course.part(first, last).band(strip.right, strip.left)


_ground = lru_cache(maxsize=2)(Ground)  # dressing, the camera and the mesh all ask for the same one


def _is_ballasted(street: Street) -> bool:
    return street.kind == "railway" and bool(street.strips_of("rail"))


def _paved_part(street: Street) -> Shape:
    if not street.carriageway:
        return street.corridor
    pavements = street.strips_of("pavement", "cycle")
    edges = [0.0, *(strip.left for strip in pavements), *(strip.right for strip in pavements)]
    return street.course.band(min(edges), max(edges)) if pavements else NOTHING

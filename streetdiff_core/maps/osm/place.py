"""One place in an extract as a plan. Its origin is that place, and its x points north."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np
import shapely

from ...errors import InputError
from ...plan.cropping import ORIGIN
from ...plan.dressing import with_traffic_lights
from ...plan.plan import Plan
from ...plan.streets import KERB_HEIGHT, ROAD_KINDS
from .buildings import buildings_of
from .driving_side import driving_side_of
from .extract import Extract, Projection
from .furniture import with_furniture
from .land import areas_of, barriers_of, ground_kind
from .lanes import kind_of
from .passages import with_passages
from .streets import network_of
from .tags import is_set

CREDIT = "© OpenStreetMap contributors, ODbL"
MARGIN = 45.0  # beyond the radius, so that what lies near its edge has all its neighbours
CONTEXT = 130.0  # beyond that, for the ways whose bridges may lift those inside
NEAR = 15.0  # the extract's middle moves to a street that is farther off than this


@dataclass(frozen=True)
class Town:
    """An extract, and what holds for all of it."""

    extract: Extract
    name: str

    @cached_property
    def _kinds(self) -> list[str]:
        kinds = [kind_of(feature.tags) if feature.is_line else "" for feature in self.extract.features]
        if not set(kinds) - {"", "railway"}:
            raise InputError(
                f"{self.name} has no road. Export an area with streets, and keep their `highway` tags and their nodes. "
                "In Overpass, end the query with `out geom`."
            )
        return kinds

    @cached_property
    def has_buildings(self) -> bool:
        return any(feature.is_polygon and is_set(feature.tags, "building") for feature in self.extract.features)

    @cached_property
    def _ground(self) -> str:
        return ground_kind(self.extract)

    @cached_property
    def _driving_side(self) -> tuple[str, str] | None:
        return driving_side_of(self.extract)

    @cached_property
    def centre(self) -> Projection:
        """The extract's middle, or the road nearest to it."""
        wanted = ROAD_KINDS if set(self._kinds) & set(ROAD_KINDS) else ("pedestrian", "path")
        middle = self.extract.middle()
        streets = compress(self.extract.features, [kind in wanted for kind in self._kinds])
        way = shapely.shortest_line(shapely.MultiLineString([middle(street.runs[0]) for street in streets]), ORIGIN)
        return middle.moved(*way.coords[0]) if way.length > NEAR else middle

    def plan(self, place: Projection, radius: float, seed: int, building_height: float, driving_side: str) -> Plan:
        """With all that lies within `MARGIN` of the radius. `driving_side` holds if the extract gives no sign."""
        reach, is_street = radius + MARGIN, np.array(self._kinds, dtype=bool)
        lows, highs = self.extract.boxes(place)
        is_near = (lows <= reach).all(1) & (highs >= -reach).all(1)
        low = lows[is_near & is_street].min(0, initial=-reach) - CONTEXT
        high = highs[is_near & is_street].max(0, initial=reach) + CONTEXT
        near = [self.extract.features[number] for number in np.flatnonzero(is_near)]
        is_context = (lows <= high).all(1) & (highs >= low).all(1)
        context = [self.extract.features[number] for number in np.flatnonzero(is_context)]

        side, source = self._driving_side or (driving_side, "setting")
        areas = areas_of(near, place)
        streets, junctions = network_of(context, place, side, reach, [a.shape for a in areas if a.kind == "road"])
        if not any(street.kind != "railway" and street.course.shape.dwithin(ORIGIN, radius) for street in streets):
            raise InputError(
                f"{self.name} has no road within {radius:g} m of {_spelt(place)}. "
                f"Its centre is at {_spelt(self.centre)}. Move there, or raise the radius."
            )
        plan = Plan(
            areas=tuple(areas),
            streets=streets,
            junctions=junctions,
            buildings=tuple(with_passages(buildings_of(near, place, seed, building_height), streets)),
            barriers=tuple(barriers_of(near, place, streets)),
            ground=self._ground,
            kerb_height=KERB_HEIGHT,
            driving_side=side,
            driving_side_from=source,
            origin=(place.latitude, place.longitude),
            north=0,
            credit=CREDIT,
        )
        return with_furniture(with_traffic_lights(plan), near, place)


def _spelt(place: Projection) -> str:
    return f"latitude {place.latitude:.5f}, longitude {place.longitude:.5f}"

"""Openings wherever a street runs into a building, whether or not they are tagged as passages."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import shapely

from ...plan.outlines import as_outline, grown, lines_in, polygons_in
from ...plan.streets import Street
from ...plan.things import Building, Passage

ROAD_HEADROOM, PATH_HEADROOM, LEAST_HEADROOM = 4.0, 3.0, 2.4
SLACK = 0.3  # a street that comes no further into a building only touches it


def with_passages(buildings: Sequence[Building], streets: Sequence[Street]) -> Iterator[Building]:
    tree = shapely.STRtree([street.course.shape for street in streets])
    for building in buildings:
        through = (streets[number] for number in sorted(tree.query(grown(building.shape, -SLACK), "intersects")))
        yield replace(building, passages=tuple(p for street in through for p in _passages(building, street)))


def _passages(building: Building, street: Street) -> Iterator[Passage]:
    right, left = np.add(street.kerbs, (-SLACK, SLACK)) if street.carriageway else street.edges
    usual = ROAD_HEADROOM if street.carriageway else PATH_HEADROOM
    headroom = max(LEAST_HEADROOM, min(usual, building.eaves - 0.4))
    for stretch in lines_in(shapely.line_merge(street.course.shape & building.shape)):
        first, last = sorted(street.course.locate(stretch.coords[end])[0] for end in (0, -1))
        level = float(street.height_at([first, last]).max())
        if last - first > SLACK and level < building.height:
            opening = street.course.part(first + right, last + left).band(right, left)  # longer, for a slanting wall
            for piece in polygons_in(opening):
                yield Passage(as_outline(piece.exterior.coords[:-1]), level + headroom)

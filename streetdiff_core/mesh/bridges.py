"""The faces of streets above the ground: ramps between walls, and bridges on piers."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
import shapely

from ..plan.ground import ground_of
from ..plan.markings import markings_of
from ..plan.outlines import Shape, grown, merged
from ..plan.plan import Plan
from ..plan.polylines import running_lengths
from ..plan.solids import DECK_DEPTH, piers_of
from ..plan.streets import Street
from .faces import Faces, Surface, prisms, sides, tops

PARAPET_HEIGHT, PARAPET_WIDTH = 1.0, 0.3
PAINT_LIFT = 0.03  # a sloping road's faces are not quite in one plane


def raised_faces(plan: Plan) -> Iterator[Faces]:
    if not any(street.is_raised for street in plan.streets):
        return
    ground = ground_of(plan)
    corners = defaultdict(list)
    for corner in ground.network.corners:
        for arm in corner.arms:
            corners[arm.number].append(corner.road)
        if corner.height:
            street = min(corner.arms, key=lambda arm: arm.rank).street
            slab = prisms(corner.road, _surface_of(street, -DECK_DEPTH / 2), _surface_of(street, -PAINT_LIFT / 2))
            yield Faces(slab, Surface.ROAD)
    corridors = shapely.STRtree([street.corridor for street in plan.streets])
    for number, street in enumerate(plan.streets):
        if street.is_raised:
            near = (plan.streets[other] for other in corridors.query(street.corridor, "intersects"))
            ends = {street.line[0], street.line[-1]}
            joined = [other for other in near if other is not street and ends & {other.line[0], other.line[-1]}]
            roads = merged([*corners[number], *(other.roadway for other in joined)])
            openings = merged([roads, *(grown(other.corridor, -0.05) for other in joined)])
            yield from _street_faces(street, roads, openings, plan.kerb_height)
            for kind, shape in markings_of(ground.network, number):
                yield Faces(tops(shape.segmentize(4), _surface_of(street, PAINT_LIFT)), Surface[kind.upper()])
            for pier, bottom, top in piers_of(street, ground) if street.bridge else ():
                yield Faces(sides(pier, bottom, top), Surface.BRIDGE)


def _surface_of(street: Street, lift: float) -> Callable[[np.ndarray], np.ndarray]:
    def level(points: np.ndarray) -> np.ndarray:
        return street.height_at(shapely.line_locate_point(street.course.shape, shapely.points(points))) + lift

    return level


def _band(street: Street, right: float, left: float) -> list[Shape]:
    """In pieces that each have one slope."""
    stations = running_lengths(street.line)
    slopes = np.diff(street.heights) / np.diff(stations).clip(1e-6)
    breaks = [0, *stations[1:-1][np.abs(np.diff(slopes)) > 0.005], stations[-1]]
    spans = ((max(0, first - 0.2), min(stations[-1], last + 0.2)) for first, last in pairwise(breaks))
    return [street.course.part(*span).band(right, left).segmentize(4) for span in spans]


def _street_faces(street: Street, roads: Shape, openings: Shape, kerb_height: float) -> Iterator[Faces]:
    """Its pavements end at the `roads` that join it, and its parapets at the `openings` for their pavements too."""
    (right, left), kerbs = street.edges, street.kerbs
    body = Surface.BRIDGE if street.bridge else Surface.MASONRY
    bottom = _surface_of(street, -DECK_DEPTH) if street.bridge else 0.0
    roadway = _band(street, *kerbs)
    footways = [piece - roads for edges in ((right, kerbs[0]), (kerbs[1], left)) for piece in _band(street, *edges)]
    yield Faces(prisms([*roadway, *footways], bottom, _surface_of(street, -PAINT_LIFT)), body)
    yield Faces(tops(roadway, _surface_of(street, 0)), Surface.BALLAST if street.strips_of("rail") else Surface.ROAD)
    top, is_verge = _surface_of(street, kerb_height), street.strips_of("verge") and not street.strips_of("pavement")
    yield Faces(sides(footways, _surface_of(street, -PAINT_LIFT), top), Surface.GRASS if is_verge else Surface.KERB)
    yield Faces(tops(footways, top), Surface.GRASS if is_verge else Surface.PAVEMENT)
    rims = (right - PARAPET_WIDTH, right), (left, left + PARAPET_WIDTH)
    parapets = [piece - openings for edges in rims for piece in _band(street, *edges)]
    yield Faces(prisms(parapets, bottom, _surface_of(street, PARAPET_HEIGHT)), body)

"""The ground's faces: land, kerbs, roads with their markings, and water."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import shapely

from ..plan.ground import EVERYWHERE, Ground, ground_of
from ..plan.markings import markings_of
from ..plan.outlines import NOTHING, Shape, grown, merged, polygons_in
from ..plan.plan import GROUND_KINDS, UNLABELLED, Plan
from ..plan.solids import DECK_DEPTH
from .bridges import PARAPET_HEIGHT, PARAPET_WIDTH
from .faces import HAIR, Faces, Surface, prisms, sides, tops, undersides

PAINT_LAYERS = {"cycle": 5, "crossing": 6, "marking": 7, "rail": 8}  # above those of the land
QUAY_DEPTH = 1.5
LEAST_QUAY = 300.0  # square metres; smaller waters are ponds, which lie just below their edge


def ground_faces(plan: Plan) -> Iterator[Faces]:
    ground, kerb = ground_of(plan), plan.kerb_height
    bare = Surface["SKY" if plan.ground == UNLABELLED else plan.ground.upper()]
    if ground.is_flat:
        yield Faces(tops(EVERYWHERE, 0), bare)
        for layer, kind in enumerate(GROUND_KINDS, 1):
            yield Faces(tops(ground.areas_of(kind), 0), Surface[kind.upper()], layer)
        return
    land = EVERYWHERE - ground.sunken
    yield Faces(tops(land, kerb), bare)
    yield _kerbs(plan, ground, land)
    for layer, (surface, shape) in enumerate(_on_land(ground), 1):
        yield Faces(tops(shape - ground.sunken, kerb), surface, layer)
    yield Faces(tops(ground.road, 0), Surface.ROAD)
    yield Faces(tops(ground.ballast, 0), Surface.BALLAST)
    yield from _water(ground)
    yield from _paint(plan, ground)


def _kerbs(plan: Plan, ground: Ground, land: Shape) -> Faces:
    """Along a motorway, and in the country where there is no pavement, the grass runs down to the road."""
    quads = sides(land, 0, plan.kerb_height)
    middles = shapely.points(quads[:, :2, :2].mean(1))
    motorways = merged(street.corridor for street in plan.streets if street.kind == "motorway")
    is_soft = shapely.dwithin(motorways, middles, 0.05)
    if plan.ground == "grass":
        is_soft |= ~shapely.dwithin(merged([ground.pavements, *ground.areas_of("pavement", "island")]), middles, 0.05)
    return Faces(quads, np.where(is_soft, Surface.GRASS, Surface.KERB))


def _water(ground: Ground) -> Iterator[Faces]:
    """With its quay walls, and the bridges that lie level over it."""
    for water in polygons_in(merged([ground.water, grown(ground.decks, HAIR)])):
        level = -QUAY_DEPTH if water.area > LEAST_QUAY else 0
        yield Faces(tops(water, level), Surface.WATER)
        yield Faces(sides(water, level, 0)[:, [1, 0, 3, 2]], Surface.MASONRY)
    yield Faces(undersides(ground.decks, -DECK_DEPTH), Surface.BRIDGE)
    parapets = grown(ground.decks, PARAPET_WIDTH) & ground.water
    yield Faces(prisms(parapets, -DECK_DEPTH, PARAPET_HEIGHT), Surface.BRIDGE)


def _on_land(ground: Ground) -> Iterator[tuple[Surface, Shape]]:
    """From the lowest layer up."""
    lawns = merged(ground.areas_of("grass"))
    yield Surface.PAVEMENT, merged(ground.areas_of("pavement", "island"))
    yield Surface.GRASS, lawns
    yield Surface.PAVEMENT, NOTHING if ground.kind == "pavement" and lawns.is_empty else ground.pavements
    yield Surface.GRASS, ground.verges


def _paint(plan: Plan, ground: Ground) -> Iterator[Faces]:
    shapes = defaultdict(list, {kind: ground.areas_of(kind) for kind in ("crossing", "marking")})
    for kind, areas in shapes.items():  # an artist may paint on the pavement too
        on_land = [area - ground.sunken for area in areas if not ground.sunken.contains(area)]
        yield Faces(tops(on_land, plan.kerb_height), Surface[kind.upper()], PAINT_LAYERS[kind])
    for number, street in enumerate(plan.streets):
        for kind, shape in () if street.is_raised else markings_of(ground.network, number):
            shapes[kind].append(shape)
    for kind, own in shapes.items():
        yield Faces(tops(own, 0), Surface[kind.upper()], PAINT_LAYERS[kind])

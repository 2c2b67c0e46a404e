"""The ground's faces: land, kerbs, roads with their markings, and water."""

from collections import defaultdict
from collections.abc import Iterator

from ..plan.ground import EVERYWHERE, Ground, ground_of
from ..plan.markings import markings_of
from ..plan.outlines import NOTHING, Shape, grown, merged, polygons_in
from ..plan.plan import UNLABELLED, Plan
from ..plan.solids import DECK_DEPTH
from .bridges import PARAPET_HEIGHT, PARAPET_WIDTH
from .faces import HAIR, Faces, Surface, prisms, sides, tops, undersides

PAINT_LAYERS = {"cycle": 6, "crossing": 7, "marking": 8, "rail": 9}
QUAY_DEPTH = 1.5
LEAST_QUAY = 300.0  # square metres; smaller waters are ponds, which lie just below their edge


def ground_faces(plan: Plan) -> Iterator[Faces]:
    ground, kerb = ground_of(plan), plan.kerb_height
    sunken = ground.sunken if kerb else merged([ground.water, ground.ballast])  # a level road just lies on top
    land = EVERYWHERE - sunken
    yield Faces(tops(land, kerb), Surface["SKY" if plan.ground == UNLABELLED else plan.ground.upper()])
    yield Faces(sides(land, 0, kerb), Surface.KERB)
    for layer, (surface, shape) in enumerate(_on_land(ground), 1):
        yield Faces(tops(shape - sunken, kerb), surface, layer)
    yield Faces(tops(ground.road, 0), Surface.ROAD, 5)
    yield Faces(tops(ground.ballast, 0), Surface.BALLAST, 5)
    yield from _water(ground)
    yield from _paint(plan, ground)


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
        if areas and plan.kerb_height:
            on_land = [area - ground.sunken for area in areas if not ground.sunken.contains(area)]
            yield Faces(tops(on_land, plan.kerb_height), Surface[kind.upper()], PAINT_LAYERS[kind])
    for number, street in enumerate(plan.streets):
        for kind, shape in () if street.is_raised else markings_of(ground.network, number):
            shapes[kind].append(shape)
    for kind, own in shapes.items():
        yield Faces(tops(own, 0), Surface[kind.upper()], PAINT_LAYERS[kind])

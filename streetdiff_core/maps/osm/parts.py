"""One volume's heights, roof and colours, from its tags."""

import math

import numpy as np

from ...plan.outlines import Shape, long_axis, outlines_of
from ...plan.polylines import heading_of
from ...plan.things import ROOF_SHAPES, STOREY_HEIGHT, Part
from .tags import OsmTags, bearing, colour, is_set, number

CANOPIES = {"roof", "carport"}
PITCHED = {"house", "detached", "semidetached_house", "bungalow", "farm", "barn", "cabin"}
ROOF_NAMES = {
    "pitched": "gabled", "saltbox": "gabled", "gabled_height_moved": "gabled", "crosspitched": "gabled",
    "side_hipped": "hipped", "half_hipped": "half-hipped", "shed": "skillion", "lean_to": "skillion",
    "cone": "pyramidal", "spire": "pyramidal",
}  # fmt: skip
CANOPY_HEIGHT, CANOPY_DEPTH, ROOF_STOREY = 4.0, 0.3, 2.8
SKYWAY_FLOOR = 1.5 * STOREY_HEIGHT
LONGEST_NAME = 40


def part_of(tags: OsmTags, shape: Shape, usual_eaves: float) -> Part:
    kind = tags["building"] if is_set(tags, "building") else tags.get("building:part", "yes")
    roof_shape = tags.get("roof:shape", "gabled" if kind in PITCHED else "flat")
    roof_shape = roof_shape if roof_shape in ROOF_SHAPES else ROOF_NAMES.get(roof_shape, "flat")
    roof_height, roof_direction = (0.0, None) if roof_shape == "flat" else _roof(tags, shape, roof_shape)
    floor, height, roof_height = _heights(tags, kind, roof_height, usual_eaves)
    outline, holes = outlines_of(shape)
    return Part(
        outline,
        height,
        holes=holes,
        min_height=floor,
        roof_shape=roof_shape,
        roof_height=roof_height,
        roof_direction=roof_direction,
        colour=colour(tags.get("building:colour") or tags.get("colour")),
        material=tags.get("building:material", tags.get("building:facade:material", ""))[:LONGEST_NAME],
        roof_colour=colour(tags.get("roof:colour")),
        roof_material=tags.get("roof:material", "")[:LONGEST_NAME],
    )


def _roof(tags: OsmTags, footprint: Shape, shape: str) -> tuple[float, float | None]:
    """Its height and direction."""
    (long_side, short_side), is_across = long_axis(footprint)[1], tags.get("roof:orientation") == "across"
    run = float(np.linalg.norm(long_side if is_across else short_side))  # from the eaves to the ridge
    by_angle = run * (2 if shape == "skillion" else 1) * math.tan(math.radians(number(tags.get("roof:angle"), 80)))
    by_levels = ROOF_STOREY * number(tags.get("roof:levels"), 20)
    usual = run if shape in ("dome", "onion") else min(4.5, 0.6 * run)
    height = number(tags.get("roof:height"), 300) or by_angle or by_levels or usual
    direction = bearing(tags.get("roof:direction"))
    return min(height, 300), heading_of(long_side) if direction is None and is_across else direction


def _heights(tags: OsmTags, kind: str, roof: float, usual_eaves: float) -> tuple[float, float, float]:
    """The floor's, the top's and the roof's own. A `height` includes the roof, and levels do not."""
    floor = number(tags.get("min_height"), 900) or STOREY_HEIGHT * number(tags.get("building:min_level"), 200)
    floor = floor or SKYWAY_FLOOR * (kind == "bridge")
    eaves, top = STOREY_HEIGHT * number(tags.get("building:levels"), 200), number(tags.get("height"), 900)
    if not top:
        by_kind = {"bridge": floor + STOREY_HEIGHT, **dict.fromkeys(CANOPIES, CANOPY_HEIGHT)}
        eaves = eaves or by_kind.get(kind, usual_eaves)
        top = (eaves if eaves >= floor else floor + STOREY_HEIGHT) + roof
    elif roof and "roof:height" not in tags:
        roof = top - eaves if top / 2 < eaves < top else min(roof, 0.45 * top)
    floor = min(floor, top - 0.1)
    roof = min(roof, top - floor)
    if kind in CANOPIES and not floor:
        floor = max(0.0, top - roof - CANOPY_DEPTH)
    return floor, top, roof

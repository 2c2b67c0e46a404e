"""Buildings, by the Simple 3D Buildings scheme."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import shapely

from ...plan.outlines import (
    Shape,
    as_outline,
    grown,
    lines_in,
    long_axis,
    merged,
    outlines_of,
    polygon,
    polygons_in,
    without_slivers,
)
from ...plan.polylines import heading_of
from ...plan.seeds import slot
from ...plan.streets import Street
from ...plan.things import ROOF_SHAPES, STOREY_HEIGHT, Building, Part, Passage, drawn_height
from .extract import Feature, Projection
from .tags import OsmTags, bearing, colour, described, is_hidden, is_set, number

LOW = {"house", "detached", "semidetached_house", "bungalow", "terrace", "pavilion", "retail", "farm", "barn"}
SINGLE_STOREY = {"garage", "garages", "shed", "hut", "kiosk", "toilets", "service", "greenhouse", "cabin", "container"}
CANOPIES = {"roof", "carport"}
PITCHED = {"house", "detached", "semidetached_house", "bungalow", "farm", "barn", "cabin"}
ROOF_NAMES = {
    "pitched": "gabled", "saltbox": "gabled", "gabled_height_moved": "gabled", "crosspitched": "gabled",
    "side_hipped": "hipped", "half_hipped": "half-hipped", "shed": "skillion", "lean_to": "skillion",
    "cone": "pyramidal", "spire": "pyramidal",
}  # fmt: skip
USES = ("shop", "amenity", "tourism", "office", "craft")
CANOPY_HEIGHT, CANOPY_DEPTH, ROOF_STOREY = 4.0, 0.3, 2.8
HEADROOM = {"road": 4.0, "path": 3.0}
LEAST_HEADROOM = 2.4


def _roof(tags: OsmTags, shape: Shape, kind: str) -> tuple[str, float, float | None]:
    """Its shape, height and direction."""
    name = tags.get("roof:shape", "gabled" if kind in PITCHED else "flat")
    name = name if name in ROOF_SHAPES else ROOF_NAMES.get(name, "flat")
    if name == "flat":
        return name, 0.0, None
    sides = long_axis(shape)[1]
    is_across = tags.get("roof:orientation") == "across"
    direction = bearing(tags.get("roof:direction"))
    run = float(np.linalg.norm(sides[0 if is_across else 1]))
    usual = run if name in ("dome", "onion") else min(4.5, 0.6 * run)
    by_angle = run * (1 + (name == "skillion")) * np.tan(np.radians(number(tags.get("roof:angle"), 80)))
    height = number(tags.get("roof:height"), 300) or by_angle or ROOF_STOREY * number(tags.get("roof:levels"), 20)
    return name, float(height or usual), heading_of(sides[0]) if direction is None and is_across else direction


def _part(tags: OsmTags, shape: Shape, usual_eaves: float) -> Part:
    kind = tags.get("building:part", "yes") if tags.get("building", "no") == "no" else tags["building"]
    roof_shape, roof_height, roof_direction = _roof(tags, shape, kind)
    floor = number(tags.get("min_height"), 900) or STOREY_HEIGHT * number(tags.get("building:min_level"), 200)
    eaves = STOREY_HEIGHT * number(tags.get("building:levels"), 200) or (CANOPY_HEIGHT if kind in CANOPIES else 0)
    if not floor and kind == "bridge":
        floor = 1.5 * STOREY_HEIGHT
    if height := number(tags.get("height"), 900):
        is_given = "roof:height" in tags
        roof_height = roof_height if is_given else min(roof_height, 0.45 * height)
        roof_height = (
            height - eaves if roof_height and not is_given and 0 < height - eaves < height / 2 else roof_height
        )
    else:
        eaves = eaves or (floor + STOREY_HEIGHT if kind == "bridge" else usual_eaves)
        height = (eaves if eaves >= floor else floor + STOREY_HEIGHT) + roof_height
    floor = min(floor, height - 0.1)
    roof_height = min(roof_height, height - floor)
    if kind in CANOPIES and not floor:
        floor = max(0.0, height - roof_height - CANOPY_DEPTH)
    outline, holes = outlines_of(shape)
    return Part(
        outline,
        min(height, 2000),
        holes=holes,
        min_height=floor,
        roof_shape=roof_shape,
        roof_height=roof_height,
        roof_direction=roof_direction,
        colour=colour(tags.get("building:colour") or tags.get("colour")),
        material=tags.get("building:material", tags.get("building:facade:material", ""))[:40],
        roof_colour=colour(tags.get("roof:colour")),
        roof_material=tags.get("roof:material", "")[:40],
    )


def _remainder(whole: Part, parts: list[Part], tags: OsmTags, usual_eaves: float) -> Iterator[Part]:
    """What the parts leave of a building's outline. Its `height` is that of its highest part, so it may not apply."""
    if number(tags.get("height"), 900) > max(part.height for part in parts) - 0.5:
        whole = _part({key: value for key, value in tags.items() if key != "height"}, whole.shape, usual_eaves)
    lowest = min(part.min_height for part in parts)
    if lowest > whole.min_height and merged(part.shape for part in parts).area > 0.9 * whole.shape.area:
        yield replace(whole, height=lowest, roof_shape="flat", roof_height=0.0)  # they all stand on it
        return
    rest = without_slivers(whole.shape - merged(p.shape for p in parts if p.min_height < whole.eaves - 0.5), 0.5)
    for piece in polygons_in(rest) if rest.area > 0.1 * whole.shape.area else ():
        outline, holes = outlines_of(piece)
        yield replace(whole, outline=outline, holes=holes)


def _building(feature: Feature, shape: Shape, inside: list[tuple[Feature, Shape]], seed: int, usual: float) -> Building:
    """Its id and drawn height come from its place on Earth, so they hold in any file and from any viewpoint."""
    tags, place = feature.tags, sorted(set(feature.nodes))
    is_low = tags.get("building") in LOW or 2 * np.linalg.norm(long_axis(shape)[1][0]) < 8
    eaves = drawn_height(1.5 * STOREY_HEIGHT if is_low else usual, slot(seed, place)[1])
    eaves = STOREY_HEIGHT if tags.get("building") in SINGLE_STOREY else eaves
    whole = _part(tags, shape, eaves)
    looks = {key: tags[key] for key in tags if key.endswith(("colour", "material"))}
    parts = [_part(looks | own.tags, piece, whole.eaves) for own, piece in inside if own.is_polygon]
    if parts:
        parts += _remainder(whole, parts, tags, eaves)
        whole = replace(
            whole, height=max(part.height for part in parts), min_height=0, roof_shape="flat", roof_height=0
        )
    uses = ({key: own.tags[key] for key in (*USES, "cuisine") if key in own.tags} for own, _ in inside if own.is_point)
    given = {name: getattr(whole, name) for name in Part.__dataclass_fields__ if name != "_"}
    return Building(**given, id=slot(place)[0], parts=tuple(parts), tags=described([tags, *uses]))


def _footprints(features: Sequence[Feature], projection: Projection) -> Iterator[tuple[Feature, Shape]]:
    for feature in features:
        if feature.is_polygon and not is_hidden(feature.tags):
            outline, *holes = (projection(ring) for ring in feature.runs if len(ring) > 3)
            if (pieces := polygons_in(polygon(outline, holes))) and (
                piece := max(pieces, key=shapely.area)
            ).area > 0.05:
                yield feature, piece


def buildings_of(features: Sequence[Feature], projection: Projection, seed: int, usual_height: float) -> list[Building]:
    """Each with the parts and shops that lie in it. A part that lies in none is a building."""
    outlines = list(_footprints([f for f in features if is_set(f.tags, "building")], projection))
    parts = [f for f in features if is_set(f.tags, "building:part") and not is_set(f.tags, "building")]
    shops = [(f, shapely.Point(projection(f.runs[0][0]))) for f in features if f.is_point and f.tags.keys() & set(USES)]
    tree, inside = shapely.STRtree([shape for _, shape in outlines]), defaultdict(list)
    for feature, shape in sorted((*_footprints(parts, projection), *shops), key=lambda each: each[0].nodes):
        if len(around := tree.query(shape.point_on_surface(), "intersects")):
            inside[around[shapely.area(tree.geometries[around]).argmin()]].append((feature, shape))
        elif feature.is_polygon:
            outlines.append((feature, shape))
    built = (_building(*outline, inside[number], seed, usual_height) for number, outline in enumerate(outlines))
    return sorted({building.id: building for building in built}.values(), key=lambda building: building.id)


def with_passages(buildings: Sequence[Building], streets: Sequence[Street]) -> Iterator[Building]:
    """An opening wherever a street runs into a building, whether or not it is tagged as a passage."""
    tree = shapely.STRtree([street.course.shape for street in streets])
    for building in buildings:
        core = grown(building.shape, -0.3)
        through = (streets[number] for number in sorted(tree.query(core, "intersects")))
        yield replace(building, passages=tuple(p for street in through for p in _passages(building, street)))


def _passages(building: Building, street: Street) -> Iterator[Passage]:
    right, left = np.add(street.kerbs, (-0.3, 0.3)) if street.carriageway else street.edges
    headroom = HEADROOM["road" if street.carriageway else "path"]
    headroom = max(LEAST_HEADROOM, min(headroom, building.eaves - 0.4))
    for stretch in lines_in(shapely.line_merge(street.course.shape & building.shape)):
        along = sorted(street.course.locate(stretch.coords[end])[0] for end in (0, -1))
        if along[1] - along[0] > 0.3:
            opening = street.course.part(along[0] + right, along[1] + left).band(right, left)
            for piece in polygons_in(opening):
                yield Passage(as_outline(piece.exterior.coords[:-1]), headroom + float(street.height_at(along).max()))

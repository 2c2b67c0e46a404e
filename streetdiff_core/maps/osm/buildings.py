"""Buildings, by the Simple 3D Buildings scheme."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace

import numpy as np
import shapely

from ...plan.outlines import (
    NOTHING,
    Shape,
    long_axis,
    merged,
    outlines_of,
    polygons_in,
    without_slivers,
)
from ...plan.seeds import slot
from ...plan.things import STOREY_HEIGHT, Building, Part, drawn_height
from .extract import Feature, Projection
from .parts import part_of
from .tags import OsmTags, described, is_hidden, is_set, number

LOW = {"house", "detached", "semidetached_house", "bungalow", "terrace", "pavilion", "retail", "farm", "barn"}
SINGLE_STOREY = {"garage", "garages", "shed", "hut", "kiosk", "toilets", "service", "greenhouse", "cabin", "container"}
USES = ("shop", "amenity", "tourism", "office", "craft")
LEAST_AREA = 0.05


def _remainder(whole: Part, parts: list[Part], tags: OsmTags, usual_eaves: float) -> Iterator[Part]:
    """What the parts leave of a building's outline. Its `height` is that of its highest part, so it may not apply."""
    if number(tags.get("height"), 900) > max(part.height for part in parts) - 0.5:
        whole = part_of({key: value for key, value in tags.items() if key != "height"}, whole.shape, usual_eaves)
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
    whole = part_of(tags, shape, eaves)
    looks = {key: tags[key] for key in tags if key.endswith(("colour", "material"))}
    parts = [part_of(looks | own.tags, piece, whole.eaves) for own, piece in inside if own.is_polygon]
    if parts:
        parts += _remainder(whole, parts, tags, eaves)
        top = max(part.height for part in parts)
        whole = replace(whole, height=top, min_height=0.0, roof_shape="flat", roof_height=0.0)
    uses = ({key: own.tags[key] for key in (*USES, "cuisine") if key in own.tags} for own, _ in inside if own.is_point)
    given = {field.name: getattr(whole, field.name) for field in fields(Part)}
    return Building(**given, id=slot(place)[0], parts=tuple(parts), tags=described([tags, *uses]))


def _footprints(features: Sequence[Feature], projection: Projection) -> Iterator[tuple[Feature, Shape]]:
    for feature in features:
        if feature.is_polygon and not is_hidden(feature.tags):
            largest = max(polygons_in(feature.shape(projection)), key=shapely.area, default=NOTHING)
            if largest.area > LEAST_AREA:
                yield feature, largest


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

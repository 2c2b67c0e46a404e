"""The ground between streets, and the barriers on it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import shapely

from ...plan.cropping import ORIGIN
from ...plan.outlines import Shape, as_outline, lines_in, merged, outlines_of, polygons_in
from ...plan.plan import Area
from ...plan.polylines import Polyline
from ...plan.seeds import slot
from ...plan.streets import Street
from ...plan.things import Barrier
from .extract import Extract, Feature, Projection
from .lanes import PATH_WIDTHS, ROADS, kind_of
from .tags import OsmTags, described, is_hidden, is_set, number

GREEN = {
    "park", "garden", "grass", "meadow", "village_green", "forest", "wood", "pitch", "recreation_ground", "cemetery",
    "scrub", "grassland", "heath", "flowerbed", "allotments", "farmland", "orchard", "vineyard", "golf_course",
}  # fmt: skip
WATERWAYS = {"river": 15.0, "canal": 10.0, "stream": 2.0}  # their usual widths
BARRIERS = {
    "wall": ("wall", 1.8), "city_wall": ("wall", 5.0), "retaining_wall": ("wall", 0.8), "jersey_barrier": ("wall", 0.8),
    "fence": ("fence", 1.5), "guard_rail": ("fence", 0.8), "handrail": ("fence", 1.0), "hedge": ("hedge", 1.4),
}  # fmt: skip
REACH = 1000.0  # areas are cut this far from the origin, whatever the radius
URBAN_COVER, BLOCK = 0.2, 100.0  # a town is paved if a quarter of its built-on squares are this full of roofs


def _area_kind(tags: OsmTags) -> str:
    highway = tags.get("area:highway") or tags.get("highway", "")
    if highway == "traffic_island":
        return "island"
    if tags.get("amenity") == "parking" and tags.get("parking", "surface") in ("surface", "street_side", "lane"):
        return "parking"
    if highway.removesuffix("_link") in ROADS or highway in ("prohibited", "parking", "bus_bay", "turning_circle"):
        return "road"
    uses = {tags.get(key) for key in ("leisure", "landuse", "natural", "waterway", "amenity", "man_made", "railway")}
    if uses & {"water", "riverbank", "dock", "basin", "reservoir", "fountain"}:
        return "water"
    if highway in PATH_WIDTHS or uses & {"pier", "platform", "marketplace"} or tags.get("place") == "square":
        return "pavement"
    return "grass" if uses & GREEN else ""


def _sea(coasts: list[np.ndarray], frame: Shape) -> list[Shape]:
    """It lies to the right of the coastline, which runs straight on where the extract ends."""
    lines = [Polyline(line.coords) for line in lines_in(shapely.line_merge(shapely.MultiLineString(coasts), True))]
    cuts = (line if line.shape.is_closed else line.part(-3 * REACH, line.length + 3 * REACH) for line in lines)
    pieces = polygons_in(shapely.polygonize([shapely.union_all([frame.boundary, *(cut.shape for cut in cuts)])]))
    offshore = shapely.MultiPoint([p for line in lines for p in line.at(np.linspace(0, line.length, 9)[1:-1], -0.5)])
    return [piece for piece in pieces if piece.intersects(offshore)]


def areas_of(features: Sequence[Feature], projection: Projection) -> list[Area]:
    frame, found = shapely.box(-REACH, -REACH, REACH, REACH), []
    for feature in (feature for feature in features if not is_hidden(feature.tags)):
        tags = feature.tags
        if feature.is_polygon and not is_set(tags, "building") and (kind := _area_kind(tags)):
            found.append((kind, feature.shape(projection), slot(sorted(set(feature.nodes)))[0]))
        elif feature.is_line and (usual := WATERWAYS.get(tags.get("waterway", ""))):
            banks = shapely.LineString(projection(feature.runs[0])).buffer(
                (number(tags.get("width"), 500) or usual) / 2
            )
            found.append(("water", banks, slot(feature.nodes)[0]))
    if coasts := [projection(f.runs[0]) for f in features if f.is_line and f.tags.get("natural") == "coastline"]:
        found += [("water", sea, 1) for sea in _sea(coasts, frame)]
    piers = merged(shape for kind, shape, _ in found if kind == "pavement")
    areas: list[Area] = []
    for kind, shape, id in sorted(found, key=lambda each: each[2]):
        shape = shape - piers if kind == "water" and not piers.contains(shape) else shape
        areas += (Area(kind, *outlines_of(piece), id) for piece in polygons_in(shape & frame) if piece.area > 0.05)
    return areas


def barriers_of(features: Sequence[Feature], projection: Projection, streets: Sequence[Street]) -> Iterator[Barrier]:
    """With a gap wherever a street or a path goes through."""
    level = [street for street in streets if not street.is_raised]
    lines, seen = shapely.STRtree([street.course.shape for street in level]), set()
    for feature in features:
        if feature.is_point or feature.tags.get("barrier") not in BARRIERS or is_hidden(feature.tags):
            continue
        (kind, usual), line = BARRIERS[feature.tags["barrier"]], shapely.LineString(projection(feature.runs[0]))
        gaps = merged(level[number].corridor for number in lines.query(line, "intersects"))
        height = number(feature.tags.get("height"), 30) or usual
        for piece in lines_in(shapely.line_merge((line - gaps) & ORIGIN.buffer(REACH))):
            id, _ = slot(feature.nodes[:2], feature.nodes[-1], round(line.project(piece.interpolate(0.1))))
            if piece.length > 0.3 and id not in seen:
                seen.add(id)
                yield Barrier(id, kind, as_outline(piece.coords), height, described([feature.tags]))


def ground_kind(extract: Extract) -> str:
    """What lies where nothing is mapped. The whole extract decides, so that no radius or viewpoint does."""
    projection = extract.middle()
    rings = [projection(f.runs[0]) for f in extract.features if f.is_polygon and is_set(f.tags, "building")]
    if not rings:
        is_town = any(kind_of(feature.tags) in ("main", "local", "pedestrian") for feature in extract.features)
        return "pavement" if is_town else "grass"
    roofs = defaultdict[object, float](float)
    for ring in rings:
        roofs[tuple((ring[0] // BLOCK).tolist())] += shapely.Polygon(ring).area / BLOCK**2
    cover = np.quantile(list(roofs.values()), 0.75)
    return "pavement" if cover >= URBAN_COVER else "grass"

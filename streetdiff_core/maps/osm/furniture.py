"""Mapped trees, lamps, benches, bus stops and the like."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import shapely

from ...plan.outlines import as_point
from ...plan.placing import Proposal, off_the_road, with_props
from ...plan.plan import Plan
from ...plan.polylines import Polyline, heading_of
from ...plan.seeds import slot
from ...plan.things import SIZES, Prop
from ...plan.traffic import sized
from .extract import Feature, Projection
from .tags import OsmTags, bearing, described, is_hidden, is_set, number

# Of two in one place, the earlier is kept.
NODES = {
    ("natural", "tree"): "tree",
    ("highway", "street_lamp"): "pole",
    ("highway", "bus_stop"): "sign",
    ("railway", "tram_stop"): "sign",
    ("amenity", "shelter"): "shelter",
    ("amenity", "bench"): "bench",
    ("amenity", "waste_basket"): "bin",
    ("barrier", "bollard"): "bollard",
}
ROWS = {"tree": 8.0, "bollard": 1.5}  # the spacing of those that are mapped as a line
LONGEST_ROW = 5000.0


def _kind(tags: OsmTags) -> str:
    if tags.get("natural") == "tree_row":
        return "tree"
    kind = next((kind for (key, value), kind in NODES.items() if tags.get(key) == value), "")
    return "shelter" if kind == "sign" and is_set(tags, "shelter") else kind


def _size(kind: str, tags: OsmTags, name: object) -> tuple[float, float, float]:
    if kind != "tree":
        return *SIZES[kind][:2], number(tags.get("height"), 30) or SIZES[kind][2]
    _, usual_crown, usual_height = sized(kind, slot(name)[1], spread=0.25)
    height, crown = number(tags.get("height"), 80), number(tags.get("diameter_crown"), 50)
    height = height or (crown * usual_height / usual_crown if crown else usual_height)
    crown = min(crown or height * usual_crown / usual_height, 0.75 * height)  # a wider one would reach the ground
    return crown, crown, height


def _mapped(features: Sequence[Feature], projection: Projection) -> Iterator[Prop]:
    for feature in features:
        if not (kind := _kind(feature.tags)) or feature.is_polygon or is_hidden(feature.tags):
            continue
        points = projection(feature.runs[0])
        names: list[object] = [feature.runs[0].round(7).tolist()]
        if feature.is_line:
            row = Polyline(points)
            if kind not in ROWS or not 0 < row.length < LONGEST_ROW:
                continue
            points = row.at(np.linspace(0, row.length, 1 + max(1, round(row.length / ROWS[kind]))))
            names = [(feature.nodes[:2], place) for place in range(len(points))]
        heading, tags = bearing(feature.tags.get("direction")), described([feature.tags])
        for name, point in zip(names, points, strict=True):
            size = _size(kind, feature.tags, name)
            yield Prop(slot(name)[0], kind, as_point(point), heading or 0.0, size, heading is None, tags=tags)


def _facing_the_street(plan: Plan, props: Sequence[Prop]) -> Iterator[Prop]:
    """A bench faces the nearest path or road. Other things face the nearest road, and a sign along it."""
    every = shapely.STRtree([street.course.shape for street in plan.streets])
    roads = shapely.STRtree([street.course.shape if street.carriageway else None for street in plan.streets])
    for prop in props:
        point = shapely.Point(prop.position)
        nearest = [*(() if prop.kind == "bench" else roads.query_nearest(point, 20)), *every.query_nearest(point)]
        if prop.heading_guessed and prop.kind != "tree" and nearest:
            course = plan.streets[nearest[0]].course
            along, left = course.locate(prop.position)
            turn = 0 if prop.kind == "sign" else 90 if left > 0 else -90
            prop = replace(prop, heading=heading_of(course.tangent(along)) + turn)
        yield prop


def with_furniture(plan: Plan, features: Sequence[Feature], projection: Projection) -> Plan:
    """Our kerbs are partly guessed, so what would stand in the road steps out of it. Bollards are meant to."""
    order = list(NODES.values()).index
    distinct = {prop.id: prop for prop in _mapped(features, projection)}
    props = list(_facing_the_street(plan, sorted(distinct.values(), key=lambda prop: (order(prop.kind), prop.id))))
    bollards = [prop for prop in props if prop.kind == "bollard"]
    others = off_the_road(plan, [prop for prop in props if prop.kind != "bollard"])
    return with_props(plan, [Proposal(prop, is_mapped=True) for prop in (*others, *bollards)])

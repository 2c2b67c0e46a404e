"""Ways as the street graph."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np
import shapely

from ...plan.cropping import span_within
from ...plan.network import arms_by_end, junction_points
from ...plan.outlines import Shape, as_outline, merged
from ...plan.polylines import Polyline
from ...plan.seeds import slot
from ...plan.streets import (
    CROSSING_WIDTH,
    TRAFFIC_LANES,
    Junction,
    Lane,
    Street,
)
from .extract import Feature, Projection
from .heights import heights_of
from .lanes import lanes_of
from .marks import Marks
from .tags import described
from .ways import Way, ways_of

BESIDE = 1.2  # metres from a kerb to a wall, or to the middle of a pavement that is drawn apart
WIDEST_ROOM = 20.0
LONGEST_NECK = 40.0


class _Limits:
    """The walls and drawn pavements that a road must fit between."""

    def __init__(self, features: Sequence[Feature], projection: Projection) -> None:
        limits = (f for f in features if _is_wall(f) or (f.is_line and f.tags.get("footway") == "sidewalk"))
        self.limits = shapely.STRtree([shapely.LineString(projection(feature.runs[0])) for feature in limits])

    def room(self, course: Polyline) -> float:
        """The width that most of a way has, for its carriageway."""
        along = np.linspace(0, course.length, 3 + min(40, int(course.length / 6)))[1:-1]
        gaps = np.full(len(along), WIDEST_ROOM)
        (points, _), found = self.limits.query_nearest(shapely.points(course.at(along)), WIDEST_ROOM, True)
        gaps[points] = found
        return round(2 * (float(np.quantile(gaps, 0.4)) - BESIDE), 1) if len(points) else math.inf


def _is_wall(feature: Feature) -> bool:
    return feature.is_polygon and feature.tags.get("building", "no") not in ("no", "roof", "bridge")


def _street(way: Way, side: str, room: float, span: tuple[float, float], profile: tuple[np.ndarray, ...]) -> Street:
    """The stretch of a way between two distances. `profile` is stations along it and its heights there, or empty."""
    course, tags, kind = Polyline(way.line), way.tags, way.kind
    stations = profile[0] if profile else course.stations
    along = np.r_[span[0], stations[(stations > span[0] + 0.01) & (stations < span[1] - 0.01)], span[1]]
    line = course.at(along)
    line[-1] = way.line[-1] if span[1] == course.length else line[-1]  # exactly, so that it still meets others
    has_lines = kind in ("motorway", "roundabout", "main") or (kind == "local" and "lanes" in tags)
    return Street(
        slot(way.nodes, kind)[0],
        kind,
        as_outline(line),
        lanes_of(tags, side, room),
        heights=tuple(np.interp(along, profile[0], profile[1]).tolist()) if profile else (),
        bridge=way.is_bridge,
        unmarked=tags.get("lane_markings", "yes" if has_lines else "no") == "no",
        start=span[0],
        tags=described([tags]),
    )


def _with_straight_kerbs(streets: list[Street]) -> list[Street]:
    """Mappers cut a way where parking ends before a junction, but the kerb runs on. So a shoulder takes its place."""
    widened = list(streets)
    for arms in (arms for arms in arms_by_end(streets).values() if len(arms) == 2):
        for arm, other in permutations(arms):
            street, beside = widened[arm.number], [strip.lane for strip in other.street.carriageway]
            if street.course.length < LONGEST_NECK and not street.traced and street.kind == other.street.kind:
                is_opposed = arm.is_start == other.is_start
                widened[arm.number] = _with_shoulders(street, beside[::-1] if is_opposed else beside)
    return widened


def _with_shoulders(street: Street, neighbours: list[Lane]) -> Street:
    """At each kerb that its traffic touches, and along which the next street's lanes have parking."""
    lanes, roadway = list(street.lanes), street.carriageway
    for end, offset in ((-1, 1), (0, 0)):
        if neighbours[end].kind == "parking" and roadway[end].lane.kind in TRAFFIC_LANES:
            lanes.insert(street.strips.index(roadway[end]) + offset, Lane("shoulder", min(2.0, neighbours[end].width)))
    return replace(street, lanes=tuple(lanes))


def network_of(
    features: Sequence[Feature], projection: Projection, side: str, radius: float, road_areas: Sequence[Shape]
) -> tuple[tuple[Street, ...], tuple[Junction, ...]]:
    """What lies within `radius`. A road that a mapped road area covers takes its shape from that."""
    ways, limits, surveyed = ways_of(features, projection), _Limits(features, projection), merged(road_areas)
    marks, profiles, streets = Marks(features, ways), heights_of(ways), []
    for number, way in enumerate(ways):
        course = Polyline(way.line)
        if not (span := span_within(course, radius)):
            continue
        room = limits.room(course) if way.is_road or way.kind == "pedestrian" else math.inf
        street = _street(way, side, room, span, profiles.get(number, ()))
        shifted = (replace(mark, along=mark.along - street.start) for mark in marks.along(way))
        own = tuple(mark for mark in shifted if -CROSSING_WIDTH <= mark.along <= street.course.length + CROSSING_WIDTH)
        is_traced = way.is_road and not street.is_raised and surveyed.covers(course.shape)
        streets.append(replace(street, marks=own, traced=is_traced))
    controls = marks.junction_controls(projection)
    junctions = tuple(Junction(end, controls.get(end, "none")) for end in junction_points(streets))
    return tuple(_with_straight_kerbs(streets)), junctions

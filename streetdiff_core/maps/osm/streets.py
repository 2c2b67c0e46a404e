"""Ways as the street graph: cut at junctions, with lanes, crossings and signals."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise, permutations

import numpy as np
import shapely

from ...plan.cropping import span_within
from ...plan.network import arms_by_end, junction_points
from ...plan.outlines import Point, Shape, as_outline, merged
from ...plan.polylines import Polyline, running_lengths
from ...plan.seeds import slot
from ...plan.streets import (
    BACKWARD,
    BOTH,
    CROSSING_WIDTH,
    FORWARD,
    ROAD_KINDS,
    TRAFFIC_LANES,
    Junction,
    Lane,
    Mark,
    Street,
)
from .extract import Feature, Projection
from .heights import Way, heights_of
from .lanes import direction_of, kind_of, lanes_of
from .tags import OsmTags, described, is_set

CONTROLS = {"traffic_signals": "signals", "stop": "stop", "give_way": "give way"}
LEAST_LENGTH = 0.2
BESIDE = 1.2  # metres from a kerb to a wall, or to the middle of a pavement that is drawn apart
WIDEST_ROOM = 20.0
LONGEST_WAY = 1e5
MOST_NODES = 500  # in one street; a longer one is cut
NEAR_A_JUNCTION = 30.0
LONGEST_NECK = 40.0


def _either_way(nodes: list[Point]) -> tuple[Point, ...]:
    """osmnx lists a two-way street once in each direction."""
    return tuple(min(nodes, nodes[::-1]))


def ways_of(features: Sequence[Feature], projection: Projection) -> list[Way]:
    """Roads are cut where they meet roads, and rails at rails. Paths are cut at everything."""
    streets: dict[tuple[str, object], tuple[OsmTags, list[Point]]] = {}
    for feature in features:
        if feature.is_line and (kind := kind_of(feature.tags)):
            nodes = [node for node, _ in groupby(feature.nodes)]
            group = "road" if kind in ROAD_KINDS else "rail" if kind == "railway" else "path"
            streets.setdefault((group, _either_way(nodes)), (feature.tags, nodes))
    uses = Counter((group, node) for (group, _), (_, nodes) in streets.items() for node in nodes)
    ways = {}
    for (group, _), (tags, nodes) in streets.items():
        met = ("road", "path") if group == "path" else (group,)
        cuts = [n for n, node in enumerate(nodes[:-1]) if not n % MOST_NODES or sum(uses[g, node] for g in met) > 1]
        line = projection(nodes)
        for first, last in pairwise([*cuts, len(nodes) - 1]):
            if LEAST_LENGTH < running_lengths(line[first : last + 1])[-1] < LONGEST_WAY:
                own = nodes[first : last + 1]
                ways[group, _either_way(own)] = Way(tags, own, line[first : last + 1])
    return sorted(ways.values(), key=lambda way: way.nodes)


class _Surroundings:
    """What a way's own tags do not say."""

    def __init__(self, features: Sequence[Feature], projection: Projection) -> None:
        self.node_tags: dict[Point, OsmTags] = {}
        for feature in features:
            if feature.is_line and "crossing" in (feature.tags.get("footway"), feature.tags.get("cycleway")):
                self.node_tags |= dict.fromkeys(feature.nodes[1:-1], feature.tags | {"highway": "crossing"})
        for feature in features:
            if feature.is_point and {"highway", "crossing"} & feature.tags.keys():
                self.node_tags[feature.nodes[0]] = self.node_tags.get(feature.nodes[0], {}) | feature.tags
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


def _crossing(tags: OsmTags) -> str:
    """The kind of mark that a node's crossing is; empty if there is none, or no paint."""
    kind, markings = tags.get("crossing", ""), tags.get("crossing:markings", "yes")
    if tags.get("highway") != "crossing" and not is_set(tags, "crossing"):
        return ""
    if markings == "no" or (kind in ("no", "unmarked", "informal") and "crossing:markings" not in tags):
        return ""
    is_striped = markings.startswith(("zebra", "ladder")) or (markings == "yes" and kind != "traffic_signals")
    return "zebra" if is_striped else "crossing"


def _marks(way: Way, node_tags: dict[Point, OsmTags], junctions: set[Point], taken: set[Point]) -> Iterator[Mark]:
    """A node where one way ends and the next begins is `taken` by the first."""
    stations = running_lengths(way.line).tolist()
    for node, along in zip(way.nodes, stations, strict=True):
        if not (tags := node_tags.get(node)) or node in junctions or node in taken:
            continue
        taken.add(node)
        if crossing := _crossing(tags):
            yield Mark(crossing, along)
        is_signalled = tags.get("crossing") == "traffic_signals" and tags.get("highway") != "crossing"
        if control := CONTROLS.get(tags.get("highway", ""), "signals" * is_signalled):
            gaps = {BACKWARD: along, FORWARD: stations[-1] - along}
            ends = zip(gaps, (way.nodes[0], way.nodes[-1]), strict=True)
            toward = [own for own, end in ends if end in junctions and gaps[own] < NEAR_A_JUNCTION]
            direction = tags.get("traffic_signals:direction", tags.get("direction", ""))
            if direction not in gaps:
                direction = direction_of(way.tags)
            if direction == BOTH and toward:
                direction = min(toward, key=gaps.__getitem__)
            before = CROSSING_WIDTH if crossing else 0.0
            for own in gaps if direction == BOTH else (direction,):
                yield Mark(control, along + (before if own == BACKWARD else -before), own)


def _street(way: Way, side: str, room: float, span: tuple[float, float], profile: tuple[np.ndarray, ...]) -> Street:
    """The stretch of a way between two distances. `profile` is stations along it and its heights there, or empty."""
    course, tags, kind = Polyline(way.line), way.tags, kind_of(way.tags)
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
    for arms in arms_by_end(streets).values():
        for arm, other in permutations(arms) if len(arms) == 2 else ():
            street, is_aligned = widened[arm.number], arm.is_start != other.is_start
            if street.course.length < LONGEST_NECK and not street.traced and street.kind == other.street.kind:
                for end in (0, -1):
                    beside = other.street.carriageway[end if is_aligned else -1 - end].lane
                    if beside.kind == "parking" and street.carriageway[end].lane.kind in TRAFFIC_LANES:
                        place = street.strips.index(street.carriageway[end]) - end
                        shoulder = Lane("shoulder", min(2.0, beside.width))
                        street = replace(street, lanes=(*street.lanes[:place], shoulder, *street.lanes[place:]))
                widened[arm.number] = street
    return widened


def network_of(
    features: Sequence[Feature], projection: Projection, side: str, radius: float, road_areas: Sequence[Shape]
) -> tuple[tuple[Street, ...], tuple[Junction, ...]]:
    """What lies within `radius`. A road that a mapped road area covers takes its shape from that."""
    ways, around = ways_of(features, projection), _Surroundings(features, projection)
    roads = [way for way in ways if kind_of(way.tags) in ROAD_KINDS]
    ends = Counter(node for way in roads for node in (way.nodes[0], way.nodes[-1]))
    junctions, taken = {node for node, count in ends.items() if count > 2}, set[Point]()
    profiles, surveyed, streets = heights_of(ways), merged(road_areas), []
    for number, way in enumerate(ways):
        course, is_road = Polyline(way.line), kind_of(way.tags) in ROAD_KINDS
        marks = list(_marks(way, around.node_tags, junctions, taken)) if is_road else []
        if span := span_within(course, radius):
            room = around.room(course) if is_road or way.tags.get("highway") == "pedestrian" else math.inf
            street = _street(way, side, room, span, profiles.get(number, ()))
            own = (replace(m, along=m.along - span[0]) for m in marks if span[0] - 4 <= m.along <= span[1] + 4)
            is_traced = is_road and not street.is_raised and surveyed.covers(course.shape)
            streets.append(replace(street, marks=tuple(own), traced=is_traced))
    controls = {as_outline(projection([node]))[0]: around.node_tags.get(node, {}).get("highway") for node in junctions}
    described_junctions = (
        Junction(end, CONTROLS.get(controls.get(end) or "", "none")) for end in junction_points(streets)
    )
    return tuple(_with_straight_kerbs(streets)), tuple(described_junctions)

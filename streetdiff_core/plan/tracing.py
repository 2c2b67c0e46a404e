"""Streets for a plan that has only road areas, along their medial axis."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import shapely
from numpy.typing import ArrayLike
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree, Voronoi

from .network import junction_points
from .outlines import (
    Outline,
    Point,
    Shape,
    as_outline,
    lines_in,
    merged,
    polygons_in,
    require_few_crossings,
    without_holes,
)
from .plan import Plan
from .polylines import Polyline, to_left
from .seeds import slot
from .streets import LONGEST_STREET, TRACED_PAVEMENT, Junction, Lane, Street, between, two_way_lanes

MOST_SAMPLES = 4000  # along the kerbs
SPECK = 8.0  # square metres of road, or of a gap in one, that mean nothing
SPUR = 1.7  # a dead end shorter than this many half widths leads to a corner, not along a street
LEAST_WIDTH, MOST_WIDTH = 2.0, 26.0  # a wider road is a square, and has no lines
Room = Callable[[ArrayLike], np.ndarray]  # from points to the nearest kerb


def with_traced_streets(plan: Plan, unmarked: bool) -> Plan:
    """Two-way streets that fill the road areas. Junctions have crossings, unless the streets are `unmarked`."""
    roads, streets = [area.shape for area in plan.areas if area.kind == "road"], []
    require_few_crossings(roads)
    for line, width in _centre_lines(merged(roads)):
        lanes = between((Lane("pavement", TRACED_PAVEMENT),), two_way_lanes(min(width, MOST_WIDTH), plan.driving_side))
        id, _ = slot(np.round(line, 1).tolist())
        streets.append(Street(id, "local", line, lanes, traced=True, unmarked=unmarked or width > MOST_WIDTH))
    junctions = (Junction(end, "none" if unmarked else "stop", not unmarked) for end in junction_points(streets))
    return replace(plan, streets=tuple(streets), junctions=tuple(junctions))


def _centre_lines(road: Shape) -> list[tuple[Outline, float]]:
    """Each with its width."""
    road = merged(part for part in polygons_in(without_holes(road, SPECK)) if part.area > SPECK)
    if road.is_empty:
        return []
    kerbs = np.unique(shapely.get_coordinates(road.segmentize(max(1.0, road.length / MOST_SAMPLES))), axis=0)
    tree = KDTree(kerbs)

    def room(points: ArrayLike) -> np.ndarray:
        return tree.query(points)[0]

    lines = _without_spurs(_medial_axis(road, kerbs), room)
    found = []
    for line in _straightened(lines, room):
        course = Polyline(line)
        width = 2 * float(np.median(room(course.at(np.linspace(0, course.length, 21)))))
        if width >= LEAST_WIDTH and 1 < course.length < LONGEST_STREET:
            found.append((as_outline(shapely.get_coordinates(course.shape.simplify(0.3))), round(width, 1)))
    return found


def _medial_axis(road: Shape, kerbs: np.ndarray) -> list[Shape]:
    voronoi = Voronoi(kerbs)
    vertices, ridges = voronoi.vertices, np.array(voronoi.ridge_vertices)
    is_inside = np.r_[shapely.contains_xy(road, *vertices.T), False]  # -1 stands for infinity
    edges = shapely.linestrings(vertices[ridges[is_inside[ridges].all(1)]])
    return _joined(edges[shapely.contains(road, edges) & (shapely.length(edges) > 0)].tolist())


def _joined(lines: list[Shape]) -> list[Shape]:
    return lines_in(shapely.line_merge(shapely.MultiLineString(lines)))


def _ends(line: Shape) -> tuple[Point, Point]:
    return line.coords[0], line.coords[-1]


def _without_spurs(lines: list[Shape], room: Room) -> list[Shape]:
    while True:
        ends = list(map(_ends, lines))
        degree = Counter(end for pair in ends for end in pair)
        kept = []
        for line, pair in zip(lines, ends, strict=True):
            tip, root = sorted(pair, key=degree.__getitem__)
            if degree[tip] > 1 or degree[root] == 1 or line.length > SPUR * room(root) + 1:
                kept.append(line)
        if len(kept) == len(lines):
            return lines
        lines = _joined(kept)


def _straightened(lines: list[Shape], room: Room) -> list[np.ndarray]:
    """The axis wavers inside a junction, so arms run straight from its rim to where they all point."""
    degree = Counter(end for line in lines for end in _ends(line))
    nodes, arms = DisjointSet(degree), []
    for line in lines:
        first, last = _ends(line)
        if min(degree[first], degree[last]) > 2 and line.length < 1.3 * room(first):
            nodes.merge(first, last)
        else:
            arms.append(line)
    trunks, pointers = [], defaultdict(list)
    for line in arms:
        course = Polyline(line.coords)
        cuts = [min(1.2 * float(room(end)), 0.4 * course.length) * (degree[end] > 2) for end in _ends(line)]
        trunks.append(trunk := course.part(cuts[0], course.length - cuts[1]))
        for end, outward in zip(_ends(line), (trunk, trunk.reversed()), strict=True):
            pointers[nodes[end]].append((outward.corners[0], outward.at(min(8.0, outward.length))))

    def placed(end: Point) -> np.ndarray:
        if degree[end] == 2:  # a ring
            return np.array(end)
        own = np.array(pointers[nodes[end]])
        inward = own[:, 0] - own[:, 1]
        inward /= np.linalg.norm(inward, axis=1, keepdims=True).clip(1e-6)
        if degree[end] == 1:
            return own[0, 0] + inward[0] * 0.9 * room(end)
        return _meeting(own[:, 0], inward, np.mean(list(nodes.subset(end)), 0))

    return [
        np.r_[[placed(line.coords[0])], trunk.corners, [placed(line.coords[-1])]]
        for line, trunk in zip(arms, trunks, strict=True)
    ]


def _meeting(points: np.ndarray, directions: np.ndarray, guess: np.ndarray) -> np.ndarray:
    """The point nearest to lines (n, 2), in least squares, pulled a little toward a guess."""
    normals, pull = to_left(directions), 0.2 * np.eye(2)
    return np.linalg.lstsq(np.r_[normals, pull], np.r_[(normals * points).sum(1), pull @ guess], rcond=None)[0]

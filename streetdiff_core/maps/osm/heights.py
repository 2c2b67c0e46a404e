"""How high ways run. The ground is flat, so a bridge rises over what it crosses, and its approaches ramp up to it."""

from collections.abc import Sequence

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from ...plan.polylines import running_lengths
from .ways import Way

RISE = 6.0  # for each layer: headroom, and a deck
MOST_LAYERS = 4
GRADIENTS = {"railway": 0.05, "path": 0.3, "pedestrian": 0.15}  # a road's is 0.08
STEEPEST = 0.25  # where a ramp would otherwise lift the very street that passes under it
LEG = 10.0


def _crossings(ways: Sequence[Way]) -> list[tuple[int, int]]:
    """Each bridge, with each way that passes under it."""
    lines = np.array([shapely.LineString(way.line) for way in ways], dtype=object)
    bridges = np.flatnonzero([way.is_bridge for way in ways])
    pairs = ((bridges[own], other) for own, other in shapely.STRtree(lines).query(lines[bridges], "crosses").T)
    return [
        (upper, lower)
        for upper, lower in pairs
        if ways[upper].level > ways[lower].level and set(ways[upper].nodes).isdisjoint(ways[lower].nodes)
    ]


def heights_of(ways: Sequence[Way]) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """For each way that leaves the ground: distances along it, and its heights there."""
    if not (crossings := _crossings(ways)):
        return {}
    stations, points, graph = _graph(ways)
    tiers = dict.fromkeys(range(len(ways)), 0)
    for upper, lower in sorted(crossings, key=lambda pair: ways[pair[0]].level):
        tiers[upper] = max(tiers[upper], min(MOST_LAYERS, tiers[lower] + 1))
    heights = np.zeros(graph.shape[0])
    for tier in set(tiers.values()) - {0}:
        decks = np.concatenate([points[number] for number, own in tiers.items() if own == tier])
        heights = np.maximum(heights, RISE * tier - dijkstra(graph, False, decks, min_only=True, limit=RISE * tier))
    underpasses = []
    for upper, lower in crossings:
        if not tiers[lower] and not ways[lower].is_bridge:
            below, above = (shapely.LineString(ways[number].line) for number in (lower, upper))
            underpasses += points[lower][shapely.dwithin(below.interpolate(stations[lower]), above, LEG)].tolist()
    if underpasses:
        heights = np.minimum(heights, dijkstra(_graph(ways, STEEPEST)[2], False, underpasses, min_only=True))
    raised = (number for number, own in enumerate(points) if heights[own].max() > 0.05)
    return {number: (stations[number], heights[points[number]].round(3)) for number in raised}


def _graph(ways: Sequence[Way], least_gradient: float = 0.0) -> tuple[list[np.ndarray], list[np.ndarray], coo_array]:
    """Each way's stations and their numbers, in a graph whose edges are the most that the height may change."""
    numbers: dict[object, int] = {}
    stations, points, drops = [], [], []
    for index, way in enumerate(ways):
        corners = running_lengths(way.line)
        names = dict(zip(corners.tolist(), way.nodes, strict=True))
        along = np.union1d(corners, np.arange(LEG, corners[-1] - 1, LEG))
        gradient = max(least_gradient, 1e-9 if way.is_bridge else GRADIENTS.get(way.kind, 0.08))
        stations.append(along)
        points.append(np.array([numbers.setdefault(names.get(at, (index, "at", at)), len(numbers)) for at in along]))
        drops.append(np.diff(along) * gradient)
    ends = np.concatenate([own[:-1] for own in points]), np.concatenate([own[1:] for own in points])
    return stations, points, coo_array((np.concatenate(drops), ends), shape=(len(numbers),) * 2)

"""The ways that are streets, cut where they meet."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise

import numpy as np

from ...plan.outlines import Point
from ...plan.polylines import running_lengths
from ...plan.streets import ROAD_KINDS
from .extract import Feature, Projection
from .lanes import kind_of
from .tags import OsmTags, is_set, layer

LEAST_LENGTH, MOST_LENGTH = 0.2, 1e5
MOST_NODES = 500  # in one street; a longer one is cut


@dataclass(frozen=True)
class Way:
    """A street between two junctions."""

    tags: OsmTags
    nodes: list[Point]  # in degrees
    line: np.ndarray  # (n, 2) in metres

    @cached_property
    def kind(self) -> str:
        return kind_of(self.tags)

    @property
    def is_road(self) -> bool:
        return self.kind in ROAD_KINDS

    @property
    def is_bridge(self) -> bool:
        return is_set(self.tags, "bridge")

    @property
    def level(self) -> int:
        return max(1, layer(self.tags)) if self.is_bridge else min(0, layer(self.tags))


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
            if LEAST_LENGTH < running_lengths(line[first : last + 1])[-1] < MOST_LENGTH:
                own = nodes[first : last + 1]
                ways[group, _either_way(own)] = Way(tags, own, line[first : last + 1])
    return sorted(ways.values(), key=lambda way: way.nodes)

"""Crossings, signals and stop signs, from the nodes along roads."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ...plan.outlines import Point, as_point
from ...plan.polylines import running_lengths
from ...plan.streets import BACKWARD, CROSSING_WIDTH, FORWARD, Mark
from .extract import Feature, Projection
from .lanes import direction_of
from .tags import OsmTags, is_set
from .ways import Way

CONTROLS = {"traffic_signals": "signals", "stop": "stop", "give_way": "give way"}
NEAR_A_JUNCTION = 30.0


def _crossing(tags: OsmTags) -> str:
    """The kind of mark that a node's crossing is; empty if there is none, or no paint."""
    kind, markings = tags.get("crossing", ""), tags.get("crossing:markings", "yes")
    if tags.get("highway") != "crossing" and not is_set(tags, "crossing"):
        return ""
    if markings == "no" or (kind in ("no", "unmarked", "informal") and "crossing:markings" not in tags):
        return ""
    is_striped = markings.startswith(("zebra", "ladder")) or (markings == "yes" and kind != "traffic_signals")
    return "zebra" if is_striped else "crossing"


def _control(tags: OsmTags) -> str:
    """What makes traffic stop at a node; empty if nothing does."""
    highway = tags.get("highway", "")
    is_signalled = tags.get("crossing") == "traffic_signals" and highway != "crossing"
    return CONTROLS.get(highway, "signals" if is_signalled else "")


class Marks:
    def __init__(self, features: Sequence[Feature], ways: Sequence[Way]) -> None:
        self.tags: dict[Point, OsmTags] = {}
        for feature in features:
            if feature.is_line and "crossing" in (feature.tags.get("footway"), feature.tags.get("cycleway")):
                self.tags |= dict.fromkeys(feature.nodes[1:-1], feature.tags | {"highway": "crossing"})
        for feature in features:
            if feature.is_point and {"highway", "crossing"} & feature.tags.keys():
                self.tags[feature.nodes[0]] = self.tags.get(feature.nodes[0], {}) | feature.tags
        roads = [way for way in ways if way.is_road]
        ends = Counter(node for way in roads for node in (way.nodes[0], way.nodes[-1]))
        self.junctions = {node for node, count in ends.items() if count > 2}
        # Where one road ends and the next begins, only one of them draws the node's marks.
        self.owners = {node: way for way in roads for node in way.nodes if node in self.tags}

    def junction_controls(self, projection: Projection) -> dict[Point, str]:
        """By position on the plan."""
        controls = {node: _control(self.tags[node]) for node in self.junctions & self.tags.keys()}
        return {as_point(projection(node)): control for node, control in controls.items() if control}

    def along(self, way: Way) -> Iterator[Mark]:
        stations = running_lengths(way.line).tolist()
        for node, along in zip(way.nodes, stations, strict=True):
            if self.owners.get(node) is not way or node in self.junctions:
                continue
            tags = self.tags[node]
            if crossing := _crossing(tags):
                yield Mark(crossing, along)
            if control := _control(tags):
                before = CROSSING_WIDTH if crossing else 0.0
                for direction in self._stopped(way, tags, {BACKWARD: along, FORWARD: stations[-1] - along}):
                    yield Mark(control, along + (before if direction == BACKWARD else -before), direction)

    def _stopped(self, way: Way, tags: OsmTags, to_end: dict[str, float]) -> list[str]:
        """Which directions a sign is for: those tagged, the only one, the one toward a near junction, or both."""
        for direction in (tags.get("traffic_signals:direction"), tags.get("direction"), direction_of(way.tags)):
            if direction and direction in to_end:
                return [direction]
        ends = {BACKWARD: way.nodes[0], FORWARD: way.nodes[-1]}
        toward = [own for own, end in ends.items() if end in self.junctions and to_end[own] < NEAR_A_JUNCTION]
        return sorted(toward, key=to_end.__getitem__)[:1] or list(to_end)

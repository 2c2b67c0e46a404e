"""A way's kind and its lanes from left to right, from its tags."""

import math
from dataclasses import dataclass, replace

from ...plan.streets import BACKWARD, BOTH, FORWARD, LEFT, RIGHT, Lane
from .tags import OsmTags, is_hidden, is_set, number

ROADS = {
    "motorway": "motorway", "trunk": "main", "primary": "main", "secondary": "main", "tertiary": "main",
    "residential": "local", "unclassified": "local", "living_street": "local", "road": "local", "busway": "local",
    "service": "service", "track": "service", "raceway": "service",
}  # fmt: skip
PATH_WIDTHS = {"pedestrian": 8, "footway": 2.2, "cycleway": 2, "path": 2, "steps": 2, "bridleway": 2, "platform": 2.5}
TRACKS = {"tram": "tram", **dict.fromkeys(("rail", "light_rail", "subway", "narrow_gauge", "funicular"), "rail")}
LANE_WIDTHS = {"motorway": 3.6, "roundabout": 4.0, "main": 3.25, "local": 2.75, "service": 3.2}
PARKING_WIDTHS = {"parallel": 2.0, "diagonal": 4.5, "perpendicular": 4.8}
PAVEMENT, CYCLE_LANE, SHOULDER, TRACK = 2.6, 1.6, 2.6, 3.0
NARROWEST_LANE, MOST_LANES = 2.3, 12
OPPOSITE = {LEFT: RIGHT, RIGHT: LEFT, FORWARD: BACKWARD, BACKWARD: FORWARD}
ON_THE_STREET = ("lane", "street_side", "on_kerb", "half_on_kerb", "shoulder", "yes", "marked", *PARKING_WIDTHS)


def kind_of(tags: OsmTags) -> str:
    """The kind of street that a way is; empty if it is none, or out of sight."""
    highway = tags.get("highway", "").removesuffix("_link")
    if is_hidden(tags):
        return ""
    if highway in ROADS:
        if tags.get("service") == "driveway":
            return "path"  # it crosses the pavement at the pavement's level
        is_ring = tags.get("junction") in ("roundabout", "circular") and highway != "motorway"
        return "motorway" if is_set(tags, "motorroad") else "roundabout" if is_ring else ROADS[highway]
    if highway in PATH_WIDTHS:
        return "pedestrian" if highway == "pedestrian" else "path"
    return "railway" if tags.get("railway") in TRACKS else ""


def direction_of(tags: OsmTags) -> str:
    """Of a one-way street; otherwise both."""
    is_implied = tags.get("junction") in ("roundabout", "circular") or tags.get("highway", "").startswith("motorway")
    oneway = tags.get("oneway", "yes" if is_implied else "no")
    return FORWARD if oneway in ("yes", "true", "1") else BACKWARD if oneway in ("-1", "reverse") else BOTH


def lanes_of(tags: OsmTags, driving_side: str, room: float = math.inf) -> tuple[Lane, ...]:
    """`room` is the width between the walls or drawn pavements beside it. It limits only what the tags leave open."""
    kind = kind_of(tags)
    if kind == "railway":
        return (Lane(TRACKS[tags["railway"]], TRACK, BOTH),)
    if kind in ("path", "pedestrian"):
        usual = PATH_WIDTHS.get(tags["highway"], 3.0)
        width = number(tags.get("width"), 60) or max(2.0, min(usual, room + 2))
        return (Lane("cycle" if tags["highway"] == "cycleway" else "pavement", width, direction_of(tags)),)
    road = _Road(tags, kind, driving_side, direction_of(tags))
    return (*road.beyond_kerb(LEFT)[::-1], *road.carriageway(room), *road.beyond_kerb(RIGHT))


@dataclass(frozen=True)
class _Road:
    tags: OsmTags
    kind: str
    driving_side: str
    oneway: str

    def sided(self, key: str, side: str, detail: str = "") -> str:
        """Such as `cycleway:left:width`, else `cycleway:both:width`, else `cycleway:width`."""
        keys = (":".join(filter(None, (key, where, detail))) for where in (side, "both", ""))
        return next((self.tags[own] for own in keys if own in self.tags), "")

    def flow(self, side: str) -> str:
        """The way that traffic goes along one kerb."""
        return self.oneway if self.oneway != BOTH else FORWARD if side == self.driving_side else BACKWARD

    def is_near_side(self, side: str) -> bool:
        """Whether traffic along this kerb has it on the driving side."""
        return (self.flow(side) == FORWARD) == (side == self.driving_side)

    def counts(self) -> dict[str, int]:
        """How many lanes run each way."""
        total, forward, backward, shared = (
            int(number(self.tags.get(f"lanes{end}"), MOST_LANES)) for end in ("", ":forward", ":backward", ":both_ways")
        )
        if self.oneway != BOTH:
            against = backward if self.oneway == FORWARD else forward  # for buses, as a rule
            usual = 2 if self.tags["highway"] in ("motorway", "trunk") else 1
            return {self.oneway: max(1, (total or usual) - against), OPPOSITE[self.oneway]: against}
        is_narrow = self.kind == "service" or 0 < number(self.tags.get("width"), 60) < 2 * NARROWEST_LANE
        if not forward and not backward and (total == 1 or (not total and is_narrow)):
            return {BOTH: 1}
        rest = (total or 2) - shared
        forward = forward or max(1, rest - backward if backward else (rest + 1) // 2)
        return {FORWARD: forward, BOTH: shared, BACKWARD: backward or max(1, rest - forward)}

    def listed(self, key: str, way: str, count: int) -> list[str]:
        """A tag such as `bus:lanes:forward`: a value for each lane, from the driver's left."""
        plain = self.tags.get(f"{key}:lanes", "") if way == self.oneway else ""
        values = self.tags.get(f"{key}:lanes:{way}", plain).split("|")
        return values if len(values) == count else [""] * count

    def travelling(self, way: str, count: int) -> list[Lane]:
        """One direction's lanes, from the street's left."""
        side = self.driving_side if way == FORWARD else OPPOSITE[self.driving_side]
        counted = (f"lanes:{who}{end}" for who in ("bus", "psv") for end in (f":{way}", *[""] * (way == self.oneway)))
        at_kerb = max(int(number(self.tags.get(key), MOST_LANES)) for key in counted)
        at_kerb = max(at_kerb, self.sided("busway", side) in ("lane", "opposite_lane"))
        if self.tags["highway"] == "busway" or self.oneway not in (way, BOTH):
            at_kerb = count
        uses = zip(self.listed("bus", way, count), self.listed("psv", way, count), strict=True)
        lanes = []
        for place, (use, width) in enumerate(zip(uses, self.listed("width", way, count), strict=True)):
            from_kerb = place if self.driving_side == LEFT else count - 1 - place
            is_bus = "designated" in use or (from_kerb < at_kerb and not any(use))
            lanes.append(Lane("bus" if is_bus else "driving", number(width, 8) or LANE_WIDTHS[self.kind], way))
        return lanes[::-1] if way == BACKWARD else lanes

    def cycle_lane(self, side: str, kind: str) -> list[Lane]:
        value, is_plain = self.sided("cycleway", side), not any(f"cycleway:{s}" in self.tags for s in (side, "both"))
        is_against = value.startswith("opposite_") or self.sided("cycleway", side, "oneway") == "-1"
        if is_plain and self.oneway != BOTH and self.is_near_side(side) == is_against:
            return []  # a one-way street has its lane on one side
        way = OPPOSITE[self.oneway] if is_against and self.oneway != BOTH else self.flow(side)
        width = number(self.sided("cycleway", side, "width"), 5) or CYCLE_LANE
        return [Lane("cycle", width, way)] if value.removeprefix("opposite_") == kind else []

    def parking(self, side: str, guess: bool) -> list[Lane]:
        if self.kind == "motorway":
            has_shoulder = self.sided("shoulder", side) not in ("no", OPPOSITE[side])
            return [Lane("shoulder", SHOULDER, self.flow(side))] if has_shoulder and self.is_near_side(side) else []
        value = self.sided("parking", side) or self.sided("parking:lane", side)
        orientation = self.sided("parking", side, "orientation") or value
        is_parked = value in ON_THE_STREET if value else guess
        return [Lane("parking", PARKING_WIDTHS.get(orientation, 2.0), self.flow(side))] if is_parked else []

    def between_kerbs(self, guessed_sides: tuple[str, ...]) -> list[Lane]:
        counts, ways = self.counts(), (BACKWARD, BOTH, FORWARD)
        in_order = ways if self.driving_side == RIGHT else ways[::-1]
        middle = [lane for way in in_order if counts.get(way) for lane in self.travelling(way, counts[way])]
        left, right = (self.cycle_lane(s, "lane") + self.parking(s, s in guessed_sides) for s in (LEFT, RIGHT))
        return [*left[::-1], *middle, *right]

    def carriageway(self, room: float) -> list[Lane]:
        """Residential streets that say nothing of parking get it on whichever sides have room."""
        width = number(self.tags.get("width:carriageway") or self.tags.get("width"), 80)
        says_parking = any(key.startswith("parking") for key in self.tags)
        may_guess = self.tags["highway"] == "residential" and self.kind == "local" and not says_parking
        guesses = ((LEFT, RIGHT), (self.driving_side,)) if may_guess else ()
        roomy = (lanes for lanes in map(self.between_kerbs, guesses) if _width(lanes) <= (width or room) + 0.5)
        lanes = next(roomy, self.between_kerbs(()))
        return _fitted(lanes, width or min(room, _width(lanes)), is_exact=bool(width))

    def beyond_kerb(self, side: str) -> list[Lane]:
        """Outward from it. A pavement that is drawn apart is a path of its own."""
        value = self.sided("sidewalk", side)
        is_usual = self.kind in ("main", "local", "roundabout") and self.tags.get("foot") not in ("no", "use_sidepath")
        is_usual &= self.kind == "local" or self.is_near_side(side)  # the far side of a dual carriageway has none
        has_pavement = value in ("yes", "both", side) if value else is_usual
        pavement = Lane("pavement", number(self.sided("sidewalk", side, "width"), 20) or PAVEMENT)
        is_open_motorway = self.kind == "motorway" and not is_set(self.tags, "bridge")
        has_verge = self.sided("verge", side) in ("yes", "both", side) or is_open_motorway
        verge = Lane("verge", number(self.sided("verge", side, "width"), 20) or 1.5)
        return [*self.cycle_lane(side, "track"), *[verge] * has_verge, *[pavement] * has_pavement]


def _width(lanes: list[Lane]) -> float:
    return sum(lane.width for lane in lanes)


def _fitted(lanes: list[Lane], width: float, is_exact: bool) -> list[Lane]:
    """Driving lanes give or take what is needed, as far as they can. For an exact width, all then share the rest."""
    moving = [lane for lane in lanes if lane.kind in ("driving", "bus")]
    stretch = 1 + (width - _width(lanes)) / _width(moving)
    widths = [max(NARROWEST_LANE, lane.width * stretch) if lane in moving else lane.width for lane in lanes]
    squeeze = max(0.7, width / sum(widths)) if is_exact else 1
    return [replace(lane, width=round(own * squeeze, 3)) for lane, own in zip(lanes, widths, strict=True)]

"""Proposals for what stands beside a street: traffic lights, lamps, trees and benches."""

from collections.abc import Iterator

from .network import Network
from .outlines import as_point
from .placing import Proposal
from .seeds import slot
from .streets import BACKWARD, BOTH, FORWARD, RIGHT, TOWN_KINDS, TRAFFIC_LANES, Street
from .things import SIZES, Prop
from .traffic import sized

LAMP_SPACING, TREE_SPACING, BENCH_SPACING = 18.0, 9.0, 18.0
LEAST_PAVEMENT, MOTORWAY_VERGE = 1.5, 10.0  # that have room for a tree


def _beside(street: Street, side: int, from_kerb: float) -> float:
    """The offset of a row. In a street without kerbs, rows stand between its middle and its walls."""
    return side * (street.to_kerb(side) + from_kerb if street.carriageway else 0.55 * street.edges[1])


def traffic_lights(network: Network, number: int, driving_side: str) -> Iterator[Prop]:
    """At the kerb beside each stop line, facing the traffic."""
    street = network.streets[number]
    ways = {strip.lane.direction for strip in street.strips_of(*TRAFFIC_LANES)}
    for mark in network.marks[number]:
        for way in (FORWARD, BACKWARD):
            if mark.kind == "signals" and mark.direction in (way, BOTH) and ways & {way, BOTH}:
                side = -1 if (way == FORWARD) == (driving_side == RIGHT) else 1
                position = as_point(street.course.at(mark.along, _beside(street, side, 0.5)))
                heading = street.course.heading_at(mark.along) + 180 * (way == FORWARD)
                id, _ = slot(street.id, "traffic light", way, round(street.start + mark.along))
                if not street.height_at(mark.along):
                    yield Prop(id, "traffic light", position, heading, SIZES["traffic light"])


def lamps(network: Network, number: int, seed: int) -> Iterator[Proposal]:
    """On alternate sides."""
    street = network.streets[number]
    for place, along in street.slots(LAMP_SPACING, *network.span(number)) if street.kind in TOWN_KINDS else ():
        side = 1 if place % 2 else -1
        id, rng = slot(seed, street.id, "lamp", place)
        position = as_point(street.course.at(along, _beside(street, side, min(0.4, street.beyond_kerb(side) / 2 or 1))))
        yield Proposal(
            Prop(id, "pole", position, street.course.heading_at(along) + 90 * side, sized("pole", rng)), number
        )


def trees(network: Network, number: int, seed: int, share: float) -> Iterator[Proposal]:
    """In each verge, and along each kerb that has none."""
    street = network.streets[number]
    least_verge = MOTORWAY_VERGE if street.kind == "motorway" else 1
    rows = [strip.middle for strip in street.strips_of("verge") if strip.lane.width >= least_verge]
    for side in (1, -1) if street.kind in TOWN_KINDS else ():
        has_verge = any(side * row > street.to_kerb(side) for row in rows)
        # Beyond a bare kerb lies a pavement that is drawn apart or, on a main road, as often a traffic island.
        has_room = street.beyond_kerb(side) >= LEAST_PAVEMENT if street.beyond_kerb(side) else street.kind != "main"
        if has_room and not has_verge:
            rows.append(_beside(street, side, 0.8))
    first, last = network.span(number)
    for row, offset in enumerate(rows):
        for place, along in street.slots(TREE_SPACING, first + 1, last - 1):
            id, rng = slot(seed, street.id, "tree", row, place)
            position = as_point(street.course.at(along, offset))
            tree = Prop(id, "tree", position, rng.uniform(0, 360), sized("tree", rng, spread=0.25))
            yield Proposal(tree, number, rng.random() < share)


def benches(network: Network, number: int, seed: int) -> Iterator[Proposal]:
    """In pedestrian streets, opposite the lamps."""
    street = network.streets[number]
    for place, along in street.slots(BENCH_SPACING, 0, street.course.length) if street.kind == "pedestrian" else ():
        side = -1 if place % 2 else 1
        id, rng = slot(seed, street.id, "bench", place)
        position = as_point(street.course.at(along, _beside(street, side, 0)))
        bench = Prop(id, "bench", position, street.course.heading_at(along) + 90 * side, SIZES["bench"])
        yield Proposal(bench, number, rng.random() < 0.7)

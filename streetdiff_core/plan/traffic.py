"""Proposals for vehicles in their lanes and car parks, and for people on pavements."""

import random
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
import shapely

from ..geometry.sphere import turn
from .markings import open_spans
from .network import Network
from .outlines import as_point, long_axis
from .placing import Proposal
from .plan import Area, Plan
from .polylines import heading_of
from .seeds import slot
from .streets import BACKWARD, BOTH, Street, Strip
from .things import SIZES, VEHICLE_KINDS, Prop

SPACINGS = {"driving": 13.0, "bus": 30.0, "tram": 45.0, "parking": 6.4}
ODDS: dict[str, dict[str, float]] = {
    "driving": {"car": 12, "van": 1.5, "truck": 1, "bus": 0.7},
    "bus": {"bus": 1.0},
    "tram": {"tram": 1.0},
    "parking": {"car": 8, "van": 1},
}
BUSYNESS = {"motorway": 0.6, "roundabout": 0.7, "main": 0.8, "local": 0.5, "service": 0.1, "railway": 0.5}
CROWDS = {"pedestrian": 0.5, "path": 0.15, "service": 0.1}  # people to a slot at full traffic; elsewhere 0.4
BAY_WIDTH, BAY_DEPTH, AISLE = 2.6, 5.0, 6.0
NOSE_IN = 4.0  # a parking lane this wide holds cars side by side
MOST_BEND = 15.0  # degrees, along one vehicle
MOST_BAYS = 3000  # in one car park


def sized(kind: str, rng: random.Random, spread: float = 0.06) -> tuple[float, float, float]:
    scale = rng.uniform(1 - spread, 1 + spread)
    length, width, height = (scale * extent for extent in SIZES[kind])
    return length, width, height


def vehicles(network: Network, number: int, seed: int, traffic: float) -> Iterator[Proposal]:
    street = network.streets[number]
    for index, strip in enumerate(street.strips):
        kind = strip.lane.kind
        if kind not in SPACINGS:
            continue
        is_parking = kind == "parking"
        is_nose_in = is_parking and strip.lane.width >= NOSE_IN
        is_shared = kind == "driving" and strip.lane.direction == BOTH
        chance = traffic if is_parking else traffic * BUSYNESS.get("service" if is_shared else street.kind, 0.1)
        for first, last in open_spans(network, number, margin=2.0):
            for place, along in street.slots(BAY_WIDTH if is_nose_in else SPACINGS[kind], first, last):
                id, rng = slot(seed, street.id, "vehicle", index, place)
                is_wanted = rng.random() < chance
                prop = (_nose_in if is_nose_in else _in_lane)(id, rng, street, strip, along, (first, last))
                if prop:
                    yield Proposal(prop, number, is_wanted)


def _in_lane(
    id: int, rng: random.Random, street: Street, strip: Strip, along: float, span: tuple[float, float]
) -> Prop | None:
    lane, course = strip.lane, street.course
    odds = {"car": 1.0} if street.kind == "service" and lane.kind == "driving" else ODDS[lane.kind]
    kind = rng.choices(list(odds), list(odds.values()))[0]
    size = sized(kind, rng)
    play = (SPACINGS[lane.kind] - size[0]) / 2 - 0.5
    along += rng.uniform(-play, play)
    back, front = along - size[0] / 2, along + size[0] / 2
    bend = abs(turn(course.heading_at(front) - course.heading_at(back)))
    if back < span[0] or front > span[1] or bend > MOST_BEND or size[1] > lane.width:
        return None
    ends = course.at([back, front], strip.middle)
    heading = heading_of(ends[0] - ends[1] if lane.direction == BACKWARD else ends[1] - ends[0])
    elevation = float(street.height_at(along))
    return Prop(id, kind, as_point(ends.mean(0)), heading, size, elevation=elevation, parked=lane.kind == "parking")


def _nose_in(
    id: int, rng: random.Random, street: Street, strip: Strip, along: float, span: tuple[float, float]
) -> Prop | None:
    if not span[0] + 1 < along < span[1] - 1:
        return None
    heading = street.course.heading_at(along) - 90 * float(np.sign(strip.middle))
    position, elevation = as_point(street.course.at(along, strip.middle)), float(street.height_at(along))
    return Prop(id, "car", position, heading, sized("car", rng), elevation=elevation, parked=True)


def parked_cars(area: Area, seed: int, traffic: float) -> Iterator[Proposal]:
    """In line on a narrow strip, and otherwise in rows of bays with aisles between them."""
    if not area.shape.area:
        return
    centre, sides = long_axis(area.shape)
    length, depth = 2 * np.linalg.norm(sides, axis=1) + 0.01
    along, across = sides / np.linalg.norm(sides, axis=1, keepdims=True)
    is_in_line = depth < NOSE_IN
    spacing = SPACINGS["parking"] if is_in_line else BAY_WIDTH
    bays, rows = int(length / spacing), max(1, int((depth + AISLE) / (BAY_DEPTH + AISLE)))
    row_places = np.linspace(-1, 1, rows) * (depth - BAY_DEPTH) / 2 if rows > 1 else [0.0]
    for bay, row in product(range(min(bays, MOST_BAYS // rows)), range(rows)):
        id, rng = slot(seed, area.id, "parked", bay, row)
        position = centre + (bay - (bays - 1) / 2) * spacing * along + row_places[row] * across
        heading = heading_of(along if is_in_line else across * rng.choice((-1, 1)))
        car = Prop(id, "car", as_point(position), heading, sized("car", rng), parked=True)
        if area.shape.intersects(shapely.Point(position)):
            yield Proposal(car, is_wanted=rng.random() < traffic)


def people(network: Network, number: int, seed: int, traffic: float, kerb_height: float) -> Iterator[Proposal]:
    street = network.streets[number]
    chance = traffic * CROWDS.get(street.kind, 0.4)
    for index, strip in enumerate(street.strips):
        if strip.lane.kind != "pavement":
            continue
        rows = max(1, int(strip.lane.width / 3))
        row_width = strip.lane.width / rows
        for row, (place, along) in product(range(rows), street.slots(5.0, 0, street.course.length)):
            id, rng = slot(seed, street.id, "person", index, row, place)
            is_wanted = rng.random() < chance
            along += rng.uniform(-2, 2)
            position = street.course.at(along, strip.right + (row + rng.uniform(0.3, 0.7)) * row_width)
            heading = street.course.heading_at(along) + rng.choice((0, 180))
            height = float(street.height_at(along))
            elevation = height + kerb_height if height else 0.0
            person = Prop(id, "person", as_point(position), heading, sized("person", rng), elevation=elevation)
            yield Proposal(person, number, is_wanted and 0 < along < street.course.length)


def turned_with_their_lanes(plan: Plan) -> Plan:
    """Vehicles whose front was not known face the way that the nearest lane runs."""
    lanes = [(street, strip) for street in plan.streets for strip in street.carriageway]
    middles = shapely.STRtree([street.course.offset(strip.middle) for street, strip in lanes])

    def turned(prop: Prop) -> Prop:
        if not lanes or not prop.heading_guessed or prop.kind not in VEHICLE_KINDS:
            return prop
        street, strip = lanes[middles.nearest(shapely.Point(prop.position))]
        flow = street.course.heading_at(street.course.locate(prop.position)[0])
        is_against = (np.cos(np.radians(prop.heading - flow)) < 0) != (strip.lane.direction == BACKWARD)
        return replace(prop, heading=prop.heading + 180) if is_against and strip.lane.direction != BOTH else prop

    return replace(plan, props=tuple(map(turned, plan.props)))

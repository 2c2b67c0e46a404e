"""What is painted or laid on a carriageway, which follows from its lanes and its marks."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import shapely

from .network import Network
from .outlines import Shape
from .streets import BOTH, CROSSING_WIDTH, CROSSINGS, TRACK_LANES, TRAFFIC_LANES, Lane, Mark, Street

LINE_WIDTH = 0.16
DASH, DASH_SPACING = 3.0, 7.0
HALF_GAUGE, RAIL_WIDTH = 0.72, 0.09
Painting = tuple[str, Shape]  # marking, crossing, cycle or rail


def markings_of(network: Network, number: int) -> Iterator[Painting]:
    street, marks = network.streets[number], network.marks[number]
    for strip in street.strips_of(*TRACK_LANES):
        for offset in (strip.middle - HALF_GAUGE, strip.middle + HALF_GAUGE):
            yield "rail", street.course.band(offset - RAIL_WIDTH / 2, offset + RAIL_WIDTH / 2)
    if street.is_road:
        for mark in marks:
            yield from _crossing(street, mark) if mark.kind in CROSSINGS else _stop_line(street, mark)
        for first, last in open_spans(network, number, margin=1.0):
            yield from _lane_lines(street, first, last)


def open_spans(network: Network, number: int, margin: float) -> list[tuple[float, float]]:
    """The stretches of a street that keep `margin` clear of its crossings, and clear of its junctions."""
    (first, last), spans = network.span(number), []
    reach = CROSSING_WIDTH / 2 + margin
    for along in sorted(mark.along for mark in network.marks[number] if mark.kind in CROSSINGS):
        spans.append((first, min(last, along - reach)))
        first = max(first, along + reach)
    return [(start, end) for start, end in (*spans, (first, last)) if end - start > 1]


def _patch(street: Street, along: float, length: float, right: float, left: float) -> Shape:
    """A rectangle, square to the street at its middle."""
    half = street.course.tangent(along) * length / 2
    near, far = street.course.at(along, right), street.course.at(along, left)
    return shapely.Polygon([near - half, near + half, far + half, far - half])


def _crossing(street: Street, mark: Mark) -> Iterator[Painting]:
    right, left = street.kerbs
    count = max(1, int((left - right) / 1.1))
    for middle in (right + left) / 2 + (np.arange(count) - (count - 1) / 2) * 1.1:
        if mark.kind == "zebra":
            yield "crossing", _patch(street, mark.along, CROSSING_WIDTH, middle - 0.3, middle + 0.3)
        else:
            for along in (mark.along - CROSSING_WIDTH / 2, mark.along + CROSSING_WIDTH / 2):
                yield "crossing", _patch(street, along, 0.2, middle - 0.35, middle + 0.35)


def _stop_line(street: Street, mark: Mark) -> Iterator[Painting]:
    """Across the lanes that meet it; broken where they only give way."""
    for strip in street.carriageway:
        lane = strip.lane
        if lane.kind in (*TRAFFIC_LANES, "cycle") and (
            mark.direction == BOTH or lane.direction in (mark.direction, BOTH)
        ):
            dashes = [(right, right + 0.5) for right in np.arange(strip.right + 0.1, strip.left - 0.5, 0.8)]
            for right, left in dashes if mark.kind == "give way" else [(strip.right, strip.left)]:
                yield "marking", _patch(street, mark.along, 0.4, right, left)


def _line_between(left: Lane, right: Lane, street: Street) -> str:
    """Dashed, solid or none."""
    kinds = {left.kind, right.kind}
    if kinds == {"driving"}:
        is_one_each_way = len(street.strips_of("driving")) == 2
        return "dashed" if left.direction == right.direction or is_one_each_way else "solid"
    is_plain = kinds == {"tram"} or "verge" in kinds or kinds <= {"driving", "parking", "shoulder"}
    return "none" if is_plain else "solid"


def _lane_lines(street: Street, first: float, last: float) -> Iterator[Painting]:
    stretch, strips = street.course.part(first, last), street.carriageway
    yield from (("cycle", stretch.band(strip.right, strip.left)) for strip in strips if strip.lane.kind == "cycle")
    if street.unmarked:
        return
    lines = [(left.right, _line_between(left.lane, right.lane, street)) for left, right in pairwise(strips)]
    if street.kind == "motorway":
        driving = street.strips_of("driving") or strips
        outer = driving[0].left - 0.2, driving[-1].right + 0.2
        lines += [(offset, "solid") for offset in outer]
    dashes = street.slots(DASH_SPACING, first + DASH / 2, last - DASH / 2)
    for offset, style in lines:
        right, left = offset - LINE_WIDTH / 2, offset + LINE_WIDTH / 2
        if style == "solid":
            yield "marking", stretch.band(right, left)
        elif style == "dashed":
            yield from (("marking", _patch(street, along, DASH, right, left)) for _, along in dashes)

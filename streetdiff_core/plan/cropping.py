"""A plan cut down to what lies round its origin."""

import math
from dataclasses import replace

import numpy as np
import shapely

from .outlines import lines_in
from .plan import Plan
from .polylines import Polyline

ORIGIN = shapely.Point(0, 0)
RUN_ON = 12.0  # so that the last vehicles and people have their street under them


def span_within(course: Polyline, radius: float) -> tuple[float, float] | None:
    """How far along a line it first enters the circle, and last leaves it."""
    is_inside = np.linalg.norm(course.corners, axis=1) <= radius
    if is_inside.all():
        return 0.0, course.length
    inside = shapely.get_coordinates(lines_in(course.shape & ORIGIN.buffer(radius)))
    if not len(inside):
        return None
    along = shapely.line_locate_point(course.shape, shapely.points(inside))
    first, last = 0.0 if is_inside[0] else along.min(), course.length if is_inside[-1] else along.max()
    return (float(first), float(last)) if last - first > 0.05 else None


def cropped(plan: Plan, radius: float) -> Plan:
    """Streets are cut just past the circle. Things that reach into it stay whole, and so do all areas."""
    spans = [span_within(street.course, radius + RUN_ON) for street in plan.streets]
    return replace(
        plan,
        streets=tuple(street.part(*span) for street, span in zip(plan.streets, spans, strict=True) if span),
        junctions=tuple(junction for junction in plan.junctions if math.hypot(*junction.position) <= radius),
        buildings=tuple(building for building in plan.buildings if building.shape.distance(ORIGIN) <= radius),
        barriers=tuple(barrier for barrier in plan.barriers if barrier.shape.distance(ORIGIN) <= radius),
        props=tuple(prop for prop in plan.props if math.hypot(*prop.position) <= radius),
    )

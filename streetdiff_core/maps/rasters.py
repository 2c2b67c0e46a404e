"""From a top-down raster's masks to a bare plan."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from ..plan.outlines import outlines_of, polygons_in
from ..plan.plan import UNLABELLED, Area, Plan
from ..plan.polylines import Polyline
from ..plan.seeds import slot
from ..plan.things import Building, Prop, drawn_height
from .blobs import SIZES, props_of
from .grid import Grid

ROAD_RUN_ON = 30.0  # metres for which a road goes on past the raster's edge
DIVIDER_WIDTH, DIVIDER_STEP = 0.16, 4.0


def plan_of(
    masks: Mapping[str, np.ndarray], grid: Grid, seed: int, building_height: float, swelling: float = 0
) -> Plan:
    """Masks are by kind: of area, of prop, `building`, or `divider` for lines thinner than a cell."""
    areas, buildings, props = list[Area](), list[Building](), list[Prop]()
    for kind, mask in masks.items():
        if kind in SIZES:
            props += props_of(mask, grid, kind, seed, swelling)
        elif kind == "divider":
            areas += _dividers(mask, grid)
        elif kind == "building":
            for outline, *holes in grid.polygons(mask, least_area=4, tolerance=0.8):
                id, rng = slot(seed, kind, outline)
                buildings.append(Building(outline, drawn_height(building_height, rng), id=id, holes=tuple(holes)))
        else:
            own, whole = _run_on(mask, grid) if kind == "road" else (grid, mask)
            area, tolerance = (0.1, 0.1) if kind == "marking" else (2, max(0.25, 0.8 * grid.metres))
            areas += [Area(kind, outline, tuple(holes)) for outline, *holes in own.polygons(whole, area, tolerance)]
    distinct = {prop.id: prop for prop in props}  # blobs that wind round each other can put two on one spot
    return Plan(tuple(areas), tuple(buildings), tuple(distinct.values()), UNLABELLED)


def _run_on(mask: np.ndarray, grid: Grid) -> tuple[Grid, np.ndarray]:
    margin = min(round(ROAD_RUN_ON / grid.metres), max(mask.shape))
    wider = np.pad(mask, margin, "edge")
    return replace(grid, shape=wider.shape, origin=(grid.origin[0] + margin, grid.origin[1] + margin)), wider


def _dividers(mask: np.ndarray, grid: Grid) -> Iterator[Area]:
    for own, region in grid.regions(mask, least_area=1):
        points = own.to_plan(np.argwhere(region))
        along = (points - points.mean(0)) @ np.linalg.svd(points - points.mean(0), full_matrices=False)[2][0]
        stations = np.linspace(along.min(), along.max(), 2 + int(np.ptp(along) / DIVIDER_STEP))
        line = [points[np.abs(along - station) <= DIVIDER_STEP / 2].mean(0) for station in stations]
        if (course := Polyline(line)).length:
            for stripe in polygons_in(course.band(-DIVIDER_WIDTH / 2, DIVIDER_WIDTH / 2)):
                yield Area("marking", *outlines_of(stripe))

"""OpenStreetMap features as a plan whose x points north, so that a heading is a compass bearing."""

import math
import re
from collections.abc import Iterator
from itertools import groupby, pairwise

import numpy as np

from ..errors import InputError
from ..plan.dressing import LANE_WIDTH, SIZES
from ..plan.plan import STOREY_HEIGHT, Area, Building, Plan, Prop, as_outline, drawn_height, signed_area, slot
from ..plan.ways import Way, running_lengths
from .features import Extract, Feature

CREDIT = "© OpenStreetMap contributors, ODbL"
METRES_PER_DEGREE = 111_250.0
PAVEMENT = 3.0
# Kerb to kerb, for a road with neither a width nor a number of lanes.
ROAD_WIDTHS = {
    "motorway": 11, "trunk": 10, "primary": 10, "secondary": 9, "tertiary": 8.5, "residential": 8.5,
    "unclassified": 7, "living_street": 6, "road": 7, "busway": 7, "service": 4.5, "track": 3.5,
}  # fmt: skip
PATH_WIDTHS = {"pedestrian": 6, "footway": 2.5, "cycleway": 2.5, "path": 2, "steps": 2.5}
GREEN = {"park", "garden", "grass", "meadow", "village_green", "forest", "wood", "pitch", "recreation_ground"}
LOW_BUILDINGS = {"house", "detached", "garage", "garages", "shed", "hut", "kiosk", "pavilion", "retail"}
URBAN_COVER = 0.2  # with more of the ground built on, the rest is paved


def _number(text: str | None, most: float) -> float:
    """A tag such as `12`, `7,5 m` or `40'`, in metres if it is a length; 0 if it makes no sense."""
    found = re.match(r"\s*(\d+(?:[.,]\d+)?)\s*(ft|feet|')?", text or "")
    value = float(found[1].replace(",", ".")) * (0.3048 if found[2] else 1) if found else 0
    return value if 1 <= value <= most else 0


def _is_underground(tags: dict[str, str]) -> bool:
    is_below = tags.get("location") == "underground" or ("building" in tags and tags.get("layer", "").startswith("-"))
    return is_below or tags.get("tunnel", "no") != "no"


def _road(feature: Feature) -> str:
    kind = feature.tags.get("highway", "").removesuffix("_link")
    return kind if len(feature.runs[0]) > 1 and not _is_underground(feature.tags) else ""


def _centre(extract: Extract) -> np.ndarray:
    if extract.bounds:
        return np.reshape(extract.bounds, (2, 2)).mean(0)
    return np.median(np.concatenate([feature.runs[0] for feature in extract.features]), 0)


def _within(line: np.ndarray, radius: float) -> Iterator[np.ndarray]:
    """The stretches of a line (n, 2) inside a circle round the origin, to about a metre."""
    stations = running_lengths(line)
    along = np.union1d(stations, np.linspace(0, stations[-1], min(10_000, round(stations[-1]) + 2)))
    points = np.stack([np.interp(along, stations, axis) for axis in line.T], 1)
    for is_inside, group in groupby(range(len(points)), lambda i: math.hypot(*points[i]) <= radius):
        run = np.array(list(group))
        kept = run[np.isin(along[run], stations) | (run == run[0]) | (run == run[-1])]
        if is_inside and along[run[-1]] - along[run[0]] > 0.5:
            yield points[kept]


def _ribbon(kind: str, line: np.ndarray, half: float) -> Iterator[Area]:
    """A rounded bar for each leg, so that bends and junctions leave no gap."""
    cap = np.linspace(-np.pi / 2, np.pi / 2, 5)
    for start, end in pairwise(line):
        angles = cap + math.atan2(*(end - start)[::-1])
        rim = half * np.stack([np.cos(angles), np.sin(angles)], 1)
        yield Area(kind, as_outline(np.r_[end + rim, start - rim]))


def _surfaces(tags: dict[str, str], kind: str, line: np.ndarray) -> Iterator[Area]:
    if kind in PATH_WIDTHS:
        yield from _ribbon("pavement", line, (_number(tags.get("width"), 30) or PATH_WIDTHS[kind]) / 2)
        return
    lanes = int(_number(tags.get("lanes"), 12))
    width = _number(tags.get("width"), 60) or (LANE_WIDTH * lanes + 0.6 if lanes else ROAD_WIDTHS[kind])
    yield from _ribbon("pavement", line, width / 2 + PAVEMENT)
    yield from _ribbon("road", line, width / 2)
    way, lanes = Way(tuple(dict.fromkeys(as_outline(line))), width, 0), lanes or int(width // LANE_WIDTH)
    for at in np.arange(7, way.length - 10, 7.0):  # junctions are at the ends
        for left in width * (np.arange(1, lanes) / lanes - 0.5):
            yield Area("marking", way.strip(at, at + 3, left - 0.09, left + 0.09))


def _building(feature: Feature, rings: list[np.ndarray], seed: int, usual_height: float) -> Building:
    """Its id and drawn height come from its place on Earth, so they hold in any file and from any viewpoint."""
    tags, place = feature.tags, sorted(set(map(tuple, feature.runs[0].round(7).tolist())))
    outline, *holes = (as_outline(ring[:-1] if (ring[0] == ring[-1]).all() else ring) for ring in rings)
    is_low = tags["building"] in LOW_BUILDINGS or np.ptp(rings[0], axis=0).max() < 8
    height = _number(tags.get("height"), 900) or STOREY_HEIGHT * _number(tags.get("building:levels"), 200)
    height = height or drawn_height(1.5 * STOREY_HEIGHT if is_low else usual_height, slot(seed, place)[1])
    roof = 2.5 if tags.get("roof:shape", "flat") != "flat" or tags["building"] in ("house", "detached") else 0
    return Building(slot(place)[0], outline, height, roof, tuple(hole for hole in holes if len(hole) > 2))


def osm_plan(
    extract: Extract, place: tuple[float, float] | None, radius: float, seed: int, building_height: float, name: str
) -> Plan:
    """What lies within `radius` of a longitude and latitude, by default the extract's centre."""
    if not any(_road(feature) in ROAD_WIDTHS.keys() | PATH_WIDTHS for feature in extract.features):
        raise InputError(f"{name} has no road. Export an area with streets, and keep their `highway` tags.")
    centre = np.array(place or _centre(extract))
    to_metres = METRES_PER_DEGREE * np.array([[0, -math.cos(math.radians(centre[1]))], [1, 0]])
    areas, buildings, trees = list[Area](), dict[int, Building](), dict[int, Prop]()
    for feature in extract.features:
        tags, kind = feature.tags, _road(feature)
        runs = [((run - centre + 180) % 360 - 180) @ to_metres for run in feature.runs]
        if (runs[0].min(0) > radius).any() or (runs[0].max(0) < -radius).any() or _is_underground(tags):
            continue
        is_near = np.linalg.norm(runs[0], axis=1).min() <= radius
        if feature.is_polygon and len(runs[0]) > 3:
            if tags.get("building", "no") not in ("no", "roof") and is_near:
                building = _building(feature, runs, seed, building_height)
                buildings.setdefault(building.id, building)
            elif surface := _surface_of(tags, kind):
                outline, *holes = map(as_outline, runs)
                areas.append(Area(surface, outline, tuple(holes)))
        elif kind in ROAD_WIDTHS.keys() | PATH_WIDTHS:
            areas += (area for line in _within(runs[0], radius) for area in _surfaces(tags, kind, line))
        elif tags.get("natural") == "tree" and is_near:
            id = slot(feature.runs[0].round(7).tolist())[0]
            trees[id] = Prop(id, "tree", as_outline(runs[0])[0], 0, SIZES["tree"], heading_guessed=True)
    if not any(area.kind != "grass" for area in areas):
        longitude, latitude = _centre(extract)
        raise InputError(
            f"{name} has no road within {radius:g} m of latitude {centre[1]:.5f}, longitude {centre[0]:.5f}. "
            f"Its centre is at latitude {latitude:.5f}, longitude {longitude:.5f}. Move there, or raise the radius."
        )
    built = sorted(buildings.values(), key=lambda building: building.id)
    cover = sum(abs(signed_area(building.outline)) for building in built) / (math.pi * radius**2)
    ground = "grass" if built and cover < URBAN_COVER else "pavement"
    return Plan(tuple(areas), tuple(built), tuple(trees.values()), ground, north=0, credit=CREDIT)


def _surface_of(tags: dict[str, str], road: str) -> str:
    if road in ROAD_WIDTHS or (tags.get("amenity") == "parking" and tags.get("parking", "surface") == "surface"):
        return "road"
    is_green = GREEN & {tags.get(key) for key in ("leisure", "landuse", "natural")}
    return "pavement" if road in PATH_WIDTHS else "grass" if is_green else ""

"""OpenStreetMap XML and GeoJSON as one list of tagged shapes, in longitude and latitude."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ..documents import Field
from ..errors import InputError, reading

MAX_RELATION_POINTS = 5_000_000  # relations may name one long way again and again


@dataclass(frozen=True)
class Feature:
    """A point or a line has one run (n, 2). A polygon has its outline and then its holes."""

    tags: dict[str, str]
    runs: list[np.ndarray]
    is_polygon: bool = False

    def __post_init__(self) -> None:
        _require_degrees(*self.runs)


@dataclass(frozen=True)
class Extract:
    features: list[Feature]
    bounds: list[float]  # west, south, east, north; empty if the file gives none

    def __post_init__(self) -> None:
        _require_degrees(np.reshape(self.bounds, (-1, 2)))


def _require_degrees(*runs: np.ndarray) -> None:
    if not all(run.shape[1:] == (2,) and (np.abs(run) <= [180, 90]).all() for run in runs):
        raise InputError("its coordinates are not longitude and latitude. Export it in WGS84 (EPSG:4326).")


class _NoEntities(ElementTree.TreeBuilder):
    def doctype(self, *_declaration: object) -> None:
        raise InputError("it declares a DOCTYPE, which no OpenStreetMap export does. Export it again.")


def _is_area(tags: dict[str, str]) -> bool:
    return tags.get("area") == "yes" or "highway" not in tags


def _closed_rings(lines: list[list[str]]) -> Iterator[list[str]]:
    """A relation's ways joined end to end. A ring that the extract cuts is left out."""
    left, by_end = (
        {number: line for number, line in enumerate(lines) if len(line) > 1},
        defaultdict[str, deque[int]](deque),
    )
    for number, line in left.items():
        by_end[line[0]].append(number)
        by_end[line[-1]].append(number)
    while left:
        ring = list(left.popitem()[1])
        while ring[0] != ring[-1] and by_end[ring[-1]]:
            if line := left.pop(by_end[ring[-1]].popleft(), []):
                ring += line[1:] if line[0] == ring[-1] else line[-2::-1]
        if ring[0] == ring[-1]:
            yield ring


def contains(ring: np.ndarray, point: np.ndarray) -> bool:
    (x0, y0), (x1, y1) = (ring - point).T, (np.roll(ring, -1, 0) - point).T
    return bool((((y0 > 0) != (y1 > 0)) & ((x0 * y1 - x1 * y0 > 0) == (y1 > y0))).sum() % 2)


def _numbers(element: ElementTree.Element, *names: str) -> list[float]:
    attributes = Field(element.attrib, f"{element.tag} {element.get('id', '')}".strip())
    return [attributes[name].number() for name in names]


def read_osm(text: bytes, name: str) -> Extract:
    with reading(name, "an OpenStreetMap XML export"):
        root = ElementTree.fromstring(text, ElementTree.XMLParser(target=_NoEntities()))
        live = [e for e in root if e.get("action") != "delete" and e.get("visible") != "false"]
        places = {e.attrib["id"]: _numbers(e, "lon", "lat") for e in live if e.tag == "node"}
        ways = {e.attrib["id"]: [nd.attrib["ref"] for nd in e.iter("nd")] for e in live if e.tag == "way"}

        members = (m for e in live if e.find("tag[@v='multipolygon']") is not None for m in e.iter("member"))
        if sum(len(ways.get(member.get("ref", ""), ())) for member in members) > MAX_RELATION_POINTS:
            raise InputError(f"its multipolygons have over {MAX_RELATION_POINTS:,} points. Export a smaller area.")

        def run(nodes: list[str]) -> np.ndarray:
            return np.array([places[node] for node in nodes if node in places]).reshape(-1, 2)

        def rings(relation: ElementTree.Element, inner: bool) -> list[np.ndarray]:
            members = (
                m for m in relation.iter("member") if m.get("type") == "way" and (m.get("role") == "inner") == inner
            )
            return [r for r in map(run, _closed_rings([ways.get(m.attrib["ref"], []) for m in members])) if len(r) > 3]

        features = []
        for element in live:
            tags = {tag.attrib["k"]: tag.attrib["v"] for tag in element.iter("tag")}
            if tags and element.tag in ("node", "way"):
                nodes = ways[element.attrib["id"]] if element.tag == "way" else [element.attrib["id"]]
                features.append(
                    Feature(tags, [run(nodes)], len(nodes) > 3 and nodes[0] == nodes[-1] and _is_area(tags))
                )
            elif tags.get("type") == "multipolygon":
                holes = rings(element, inner=True)
                for outline in rings(element, inner=False):
                    own = [hole for hole in holes if contains(outline, hole[:2].mean(0))]
                    features.append(Feature(tags, [outline, *own], True))
        box = root.find("bounds")
        bounds = [] if box is None else _numbers(box, "minlon", "minlat", "maxlon", "maxlat")
        return Extract([feature for feature in features if len(feature.runs[0])], bounds)


def _run(positions: Field) -> np.ndarray:
    """A point's position or a line's positions as (n, 2), without altitudes."""
    listed = positions.sequence()
    rows = listed if listed and isinstance(listed[0], list) else [listed]
    return Field([row[:2] if isinstance(row, list) else row for row in rows], positions.path).array(None, 2)


def _shapes(tags: dict[str, str], geometry: Field) -> Iterator[Feature]:
    if (kind := geometry["type"].text()) == "GeometryCollection":
        yield from (feature for each in geometry["geometries"].each() for feature in _shapes(tags, each))
        return
    is_polygon, coordinates = kind.endswith("Polygon"), geometry["coordinates"]
    parts = coordinates.each() if kind.startswith("Multi") else [coordinates]
    for part in (part for part in parts if part.value):
        runs = list(map(_run, part.each() if is_polygon else [part]))
        is_loop = len(runs[0]) > 3 and bool((runs[0][0] == runs[0][-1]).all())
        yield Feature(tags, runs, (is_polygon or is_loop) and _is_area(tags))


def _tags(properties: Field) -> dict[str, str]:
    flat = properties.mapping() if properties.value else {}
    nested = flat["tags"] if isinstance(flat.get("tags"), dict) else {}
    return {key: str(value) for key, value in (flat | nested).items() if value is not None}


def read_geojson(document: dict[str, Any], name: str) -> Extract:
    with reading(name, "GeoJSON with OpenStreetMap tags as properties"):
        top, features = Field(document), list[Feature]()
        for feature in top["features"].each() if "features" in document else [top]:
            if feature.get("geometry").value:
                features += _shapes(_tags(feature.get("properties")), feature["geometry"])
        box = top.get("bbox")
        has_bounds = box.value and len(box.sequence()) == 4
        return Extract(features, box.array(4).tolist() if has_bounds else [])

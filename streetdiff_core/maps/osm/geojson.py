"""GeoJSON with OpenStreetMap's tags as properties, as Overpass Turbo, osmnx and GDAL write it."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...documents import Field
from ...errors import reading
from .extract import Extract, Feature, encloses

PACKED = ("tags", "other_tags", "all_tags")
PAIR = re.compile(r'"((?:[^"\\]|\\.)*)"\s*(?:=>|:)\s*"((?:[^"\\]|\\.)*)"')  # GDAL's hstore, or its JSON
LISTED = re.compile(r"\[\s*['\"]?([^'\",\]]*)")  # a list that was saved as text
SQUARES = ("pedestrian", "footway", "platform")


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
        if is_polygon:
            runs = [np.r_[run, run[:1]] if (run[0] != run[-1]).any() else run for run in runs]
        is_loop = len(runs[0]) > 3 and bool((runs[0][0] == runs[0][-1]).all())
        is_area = is_loop and (encloses(tags) or (is_polygon and tags.get("highway") in SQUARES))
        yield Feature(tags, runs if is_area else runs[:1], is_area)


def _text(value: Any) -> str:
    """osmnx writes flags as true and false, and a list where it has joined ways whose tags differ."""
    if isinstance(value, list):
        return _text(value[0]) if value else ""
    if isinstance(value, str) and (first := LISTED.match(value)):
        value = first[1]
    return {"True": "yes", "False": "no", "None": "", "nan": ""}.get(str(value), str(value))


def _unpacked(packed: Any) -> dict[str, Any]:
    if isinstance(packed, str):
        return {key: re.sub(r"\\(.)", r"\1", value) for key, value in PAIR.findall(packed)}
    return packed if isinstance(packed, dict) else {}


def _tags(properties: Field) -> dict[str, str]:
    flat = properties.mapping() if properties.value else {}
    entries = [entry for group in (flat, *(_unpacked(flat.get(key)) for key in PACKED)) for entry in group.items()]
    return {key: text for key, value in entries if key not in PACKED and (text := _text(value))}


def read_geojson(document: dict[str, Any], name: str) -> Extract:
    with reading(name, "GeoJSON with OpenStreetMap tags as properties"):
        top, features = Field(document), list[Feature]()
        for feature in top["features"].each() if "features" in document else [top]:
            if feature.get("geometry").value:
                features += _shapes(_tags(feature.get("properties")), feature["geometry"])
        box = top.get("bbox")
        has_bounds = box.value and len(box.sequence()) == 4
        return Extract(features, [box.array(4).tolist()] if has_bounds else [])

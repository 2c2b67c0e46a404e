"""Nodes, ways and relations, as openstreetmap.org, Overpass and JOSM write them in XML or JSON."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any
from xml.etree import ElementTree

import numpy as np
import shapely

from ...documents import Field
from ...errors import InputError, reading
from .extract import Extract, Feature, encloses

MAX_RELATION_POINTS = 5_000_000  # relations may name one long way again and again
BOX = ("minlon", "minlat", "maxlon", "maxlat")
Place = tuple[float, float]
Stop = Place | str | None  # along a way: a place, a node's id, or a place that the export left out


@dataclass(frozen=True)
class _Member:
    way: str
    is_inner: bool
    stops: list[Stop]  # `out geom` writes them in place


@dataclass(frozen=True)
class _Element:
    kind: str
    id: str
    tags: dict[str, str]
    stops: list[Stop]
    members: list[_Member] = field(default_factory=list)


def _closed_rings(lines: Iterable[Sequence[Place | None]]) -> Iterator[list[Place | None]]:
    """A relation's ways joined end to end. A ring that lacks a way is left out."""
    left = {number: line for number, line in enumerate(lines) if len(line) > 1}
    by_end = defaultdict[Place | None, deque[int]](deque)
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


def _ring(places: Sequence[Place | None]) -> np.ndarray:
    """Closed straight across whatever was clipped off it."""
    known = [place for place in places if place]
    return np.array(known + known[:1] * (known[:1] != known[-1:])).reshape(-1, 2)


def _way_features(way: _Element, places: list[Place | None]) -> Iterator[Feature]:
    if len(places) > 3 and way.stops[0] == way.stops[-1] and encloses(way.tags):
        if len(ring := _ring(places)) > 3:
            yield Feature(way.tags, [ring], is_polygon=True)
        return
    for is_known, group in groupby(places, bool):  # a line breaks where its nodes are missing
        if is_known and len(run := list(group)) > (way.kind == "way"):
            yield Feature(way.tags, [np.array(run)])


def _polygons(tags: dict[str, str], outer: Iterable[Any], inner: Iterable[Any]) -> Iterator[Feature]:
    outlines, holes = ([ring for ring in map(_ring, _closed_rings(ways)) if len(ring) > 3] for ways in (outer, inner))
    in_holes = shapely.STRtree([shapely.Point(hole[:2].mean(0)) for hole in holes])
    for outline in outlines:
        own = (holes[number] for number in sorted(in_holes.query(shapely.Polygon(outline), "intersects")))
        yield Feature(tags, [outline, *own], is_polygon=True)


def _features(elements: list[_Element]) -> Iterator[Feature]:
    nodes = {each.id: each.stops[0] for each in elements if each.kind == "node" and each.stops[0]}
    ways = {each.id: each.stops for each in elements if each.kind == "way" and each.stops}
    tagged = {(each.kind, each.id): each for each in elements if each.tags}.values()  # Overpass may list one twice
    multipolygons = [each for each in tagged if each.tags.get("type") == "multipolygon" and each.members]

    def stops_of(member: _Member) -> list[Stop]:
        return member.stops or ways.get(member.way, [])

    def places(stops: list[Stop]) -> list[Any]:
        return [nodes.get(stop) if isinstance(stop, str) else stop for stop in stops]

    if sum(len(stops_of(member)) for each in multipolygons for member in each.members) > MAX_RELATION_POINTS:
        raise InputError(f"its multipolygons have over {MAX_RELATION_POINTS:,} points. Export a smaller area.")
    for element in tagged:
        yield from _way_features(element, places(element.stops))
    for relation in multipolygons:
        outer, inner = ([places(stops_of(m)) for m in relation.members if m.is_inner == role] for role in (False, True))
        yield from _polygons(relation.tags, outer, inner)


def _require_whole(remark: str) -> None:
    if "error" in remark:
        raise InputError(f"Overpass cut it short ({' '.join(remark.split())[:160]}). Export a smaller area.")


def _place(entry: Field) -> Place | None:
    return (entry["lon"].number(), entry["lat"].number()) if entry.value and "lat" in entry.mapping() else None


class _NoEntities(ElementTree.TreeBuilder):
    def doctype(self, *_declaration: object) -> None:
        raise InputError("it declares a DOCTYPE, which no OpenStreetMap export does. Export it again.")


def _attributes(element: ElementTree.Element) -> Field:
    return Field(element.attrib, f"{element.tag} {element.get('id', '')}".strip())


def _xml_stops(way: ElementTree.Element) -> list[Stop]:
    return [_place(_attributes(nd)) if "lat" in nd.attrib else nd.get("ref") for nd in way.iterfind("nd")]


def _xml_element(element: ElementTree.Element) -> _Element:
    tags = {tag.attrib["k"]: tag.attrib["v"] for tag in element.iter("tag")}
    stops: list[Stop] = [_place(_attributes(element))] if element.tag == "node" else _xml_stops(element)
    ways = (member for member in element.iter("member") if member.get("type") == "way")
    members = [_Member(way.attrib["ref"], way.get("role") == "inner", _xml_stops(way)) for way in ways]
    return _Element(element.tag, element.attrib["id"], tags, stops, members)


def read_xml(text: bytes, name: str) -> Extract:
    with reading(name, "an OpenStreetMap XML export"):
        root = ElementTree.fromstring(text, ElementTree.XMLParser(target=_NoEntities()))
        _require_whole(root.findtext("remark", ""))
        live = (each for each in root if each.get("action") != "delete" and each.get("visible") != "false")
        elements = [_xml_element(each) for each in live if each.tag in ("node", "way", "relation")]
        bounds = [[_attributes(box)[key].number() for key in BOX] for box in root.iterfind("bounds")]
        return Extract(list(_features(elements)), bounds)


def _json_stops(way: Field) -> list[Stop]:
    if way.get("geometry").value:
        return list(map(_place, way["geometry"].each()))
    return [str(node.scalar()) for node in way.get("nodes", []).each()]


def _json_element(entry: Field) -> _Element:
    kind, listed = entry["type"].text(), entry.get("tags", {})
    tags = {key: str(listed[key].scalar()) for key in listed.mapping()}
    ways = (member for member in entry.get("members", []).each() if member["type"].value == "way")
    members = [_Member(str(way["ref"].scalar()), way.get("role").value == "inner", _json_stops(way)) for way in ways]
    stops: list[Stop] = [_place(entry)] if kind == "node" else _json_stops(entry)
    return _Element(kind, str(entry["id"].scalar()), tags, stops, members)


def read_elements(document: dict[str, Any], name: str) -> Extract:
    with reading(name, "Overpass or OpenStreetMap JSON"):
        top = Field(document)
        _require_whole(top.get("remark", "").text())
        bounds = [[top["bounds"][key].number() for key in BOX]] if document.get("bounds") else []
        return Extract(list(_features(list(map(_json_element, top["elements"].each())))), bounds)

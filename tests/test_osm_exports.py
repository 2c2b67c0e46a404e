"""OpenStreetMap as people export it."""

import json
import re

import numpy as np
import pytest

from streetdiff_core.errors import InputError
from streetdiff_core.maps.sources import MapSettings, read_map
from streetdiff_core.plan.file import plan_to_json

from .towns import Map, Probe, at, degrees, ring, source_of, village, village_map

BARE = MapSettings(dress=False)


def geojson(folder, *features, **top):
    """Each feature is its properties, its type and its points on the plan."""

    def feature(properties, kind, points):
        line = [degrees(*point)[::-1] for point in points]
        return {
            "properties": properties,
            "geometry": {"type": kind, "coordinates": [line] if kind == "Polygon" else line},
        }

    document = {"type": "FeatureCollection", "features": [feature(*each) for each in features], **top}
    return source_of(folder, json.dumps(document), "map.geojson").plan(MapSettings(dress=False, **at(0, 0)))


def test_widths_heights_multipolygons_tunnels_and_the_radius(tmp_path):
    plan = source_of(tmp_path, village()).plan(BARE)
    classes = {
        **dict.fromkeys([(0, 5.5), (66, 30)], "road"),
        **dict.fromkeys([(0, 7), (68, 30)], "sidewalk"),
        **dict.fromkeys([(5, -15), (5, 45)], "building"),
        **dict.fromkeys([(-40, 30), (-135, 0), (15, 35)], "grass"),
    }
    probe = Probe(plan)
    assert {place: probe.below(*place)[0] for place in classes} == classes
    heights = [building.height for building in plan.buildings if not building.holes]
    assert sorted(heights) == pytest.approx([10.2, 19.81], abs=0.01) and len(plan.buildings) == 3
    assert (plan.north, plan.origin, plan.viewpoint.heading) == (0, (60, 10), 0) and "OpenStreetMap" in plan.credit


def as_josm(xml):
    """New elements have negative ids, quotes are single, and what was deleted stays in the file."""
    deleted = '<way id="99" action="delete"><nd ref="4"/><nd ref="1"/><tag k="highway" v="trunk"/></way></osm>'
    return re.sub(r' (id|ref)="', r' \1="-', xml.replace("</osm>", deleted)).replace('"', "'")


def listed_twice(town):
    """As `out body; >; out skel` lists a relation's ways."""
    skeletons = [{key: value for key, value in each.items() if key != "tags"} for each in town.elements()]
    return json.dumps({"elements": town.elements() + skeletons})


@pytest.mark.parametrize(
    ("name", "export"),
    [
        ("geom.osm", lambda town: town.xml(geometry=True)),
        ("josm.osm", lambda town: as_josm(town.xml())),
        ("overpass.json", lambda town: town.json()),
        ("geom.json", lambda town: town.json(geometry=True)),
        ("skel.json", listed_twice),
        ("notepad.json", lambda town: "\ufeff" + town.json()),
    ],
)
def test_every_export_of_a_place_gives_the_same_plan(tmp_path, name, export):
    town, settings = village_map().node((5, -8), natural="tree"), MapSettings(**at(0, 0))
    plan = source_of(tmp_path, export(town), name).plan(settings)
    assert plan_to_json(plan) == plan_to_json(town.source(tmp_path).plan(settings))


def test_several_bounds_have_one_centre(tmp_path):
    town = Map().road().way([(-50, -111), (50, -111)], highway="primary")
    second = '<bounds minlat="59.999" maxlat="60.001" minlon="10.002" maxlon="10.006"/></osm>'
    plan = source_of(tmp_path, town.xml().replace("</osm>", second)).plan(MapSettings(radius=50))
    assert plan.origin == pytest.approx((60, 10.002)) and [street.kind for street in plan.streets] == ["main"]


@pytest.mark.parametrize("geometry", [False, True])
def test_a_way_breaks_where_its_nodes_are_missing(tmp_path, geometry):
    elements = Map().way([(0, 40), (20, 40), (500, 0), (20, -40), (0, -40)], highway="service").elements(geometry)
    if geometry:
        elements[-1]["geometry"][2] = None
    else:
        del elements[2]
    plan = source_of(tmp_path, json.dumps({"elements": elements}), "a.json").plan(MapSettings(**at(0, 0)))
    assert [street.course.length for street in plan.streets] == pytest.approx([20, 20], abs=0.02)


@pytest.mark.parametrize("edge", [180, 179.9999991])
@pytest.mark.parametrize("bounds", [{}, {"bbox": [179.999, -1, -179.999, 1]}, {"bbox": [-180, -1, 180, 1]}])
def test_a_road_runs_across_the_antimeridian(tmp_path, edge, bounds):
    halves = [[179.9995, 0], [edge, 0]], [[-edge, 0], [-179.9995, 0]]
    road = {"properties": {"highway": "primary"}, "geometry": {"type": "MultiLineString", "coordinates": halves}}
    plan = source_of(tmp_path, json.dumps({"type": "FeatureCollection", "features": [road], **bounds}), "a.json").plan(
        BARE
    )
    first, second = sorted(plan.streets, key=lambda street: -street.line[0][1])
    assert first.line[-1] == second.line[0] and first.course.length + second.course.length == pytest.approx(111.25)
    assert abs(plan.origin[1]) > 179.999 and abs(plan.viewpoint.heading) == pytest.approx(90)


@pytest.mark.parametrize("packed", ['"{}"=>"{}","note"=>"a \\"b\\""', '{{"{}": "{}"}}'], ids=["hstore", "json"])
def test_gdals_packed_tags_are_read(tmp_path, packed):
    plan = geojson(
        tmp_path,
        ({"highway": "primary", "other_tags": packed.format("lanes", 6)}, "LineString", [(-90, 0), (90, 0)]),
        ({"highway": "trunk", "other_tags": packed.format("tunnel", "yes")}, "LineString", [(0, -90), (0, 90)]),
        ({"building": "yes", "shop": None, "other_tags": packed.format("height", 90)}, "Polygon", ring(20, 40, 20, 40)),
    )
    assert [len(street.strips_of("driving")) for street in plan.streets] == [6] and plan.buildings[0].height == 90


@pytest.mark.parametrize("written", [list, str])
def test_osmnxs_lists_flags_and_doubled_edges_are_read(tmp_path, written):
    joined = {"highway": written(["tertiary", "residential"]), "lanes": written(["3", "2"]), "oneway": True}
    two_way = {"highway": "residential", "oneway": False, "lanes": "nan", "bridge": None}
    south, north = [(-90, 0), (0, 0)], [(0, 0), (90, 0)]
    edges = (joined, "LineString", north), (two_way, "LineString", south), (two_way, "LineString", south[::-1])
    lanes = [
        [strip.lane.direction for strip in street.strips_of("driving")] for street in geojson(tmp_path, *edges).streets
    ]
    assert sorted(lanes) == [["backward", "forward"], ["forward"] * 3]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.osm", "<osm/>", "has no road"),
        ("a.osm", village()[:900], "must be an OpenStreetMap XML"),
        ("a.osm", '<!DOCTYPE osm [<!ENTITY a "b">]><osm>&a;</osm>', "DOCTYPE"),
        ("a.osm", village().replace("</osm>", "<remark>runtime error: Query timed out</remark></osm>"), "cut it short"),
        ("a.json", '{"elements": [], "remark": "runtime error: out of memory"}', "cut it short .runtime error: out"),
        (
            "a.json",
            '{"elements": [{"type": "way", "id": 1, "nodes": [2, 3], "tags": {"highway": "path"}}]}',
            "out geom",
        ),
        ("a.geojson", '{"type": "FeatureCollection", "features": []}', "has no road"),
        ("a.json", json.dumps({"type": "Feature", "geometry": {"type": "Point", "coordinates": [4e5, 6e6]}}), "WGS84"),
        ("a.json", "{}", "neither GeoJSON"),
        ("a.pbf", "", "not a map file"),
    ],
    ids=range(10),
)
def test_bad_files_are_named(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        source_of(tmp_path, text, name).plan(BARE)


def test_a_place_off_the_map_is_told_where_the_map_is(tmp_path):
    with pytest.raises(InputError, match=r"no road within 120 m.*latitude 60\.00000, longitude 10\.00000"):
        village_map().plan(tmp_path, latitude=10, longitude=60)


def test_helsinkis_xml_and_geojson_give_the_same_streets_and_buildings(data):
    settings = MapSettings(dress=False, radius=300)
    xml, other = (read_map(data / f"osm/helsinki_centre.{kind}").plan(settings) for kind in ("osm", "geojson"))
    assert len(xml.buildings) == len(other.buildings) == 37
    assert [street.id for street in xml.streets] == [street.id for street in other.streets]
    for ours, theirs in zip(xml.buildings, other.buildings, strict=True):
        assert (ours.id, ours.height, len(ours.holes)) == (theirs.id, theirs.height, len(theirs.holes))
        assert np.allclose(sorted(ours.outline), sorted(theirs.outline), atol=0.02)

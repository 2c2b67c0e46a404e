import json
from dataclasses import replace

import numpy as np
import pytest

from streetdiff_core.errors import InputError
from streetdiff_core.geometry.sphere import Sphere
from streetdiff_core.maps.sources import MapSettings, read_map
from streetdiff_core.maps.survey import Survey
from streetdiff_core.render.classes import ADE20K
from streetdiff_core.render.scene import Scene

BARE = MapSettings(dress=False)
SQUARE = [(0, 0), (1, 0), (1, 1), (0, 1)]


def village():
    """OSM XML round 60° N, 10° E, laid out in metres east and north."""
    nodes, others = [], []

    def tagged(tags):
        return "".join(f'<tag k="{key.replace("_", ":")}" v="{value}"/>' for key, value in tags.items())

    def points(*places):
        first = len(nodes)
        nodes.extend(
            f'<node id="{first + i}" lat="{60 + n / 111250}" lon="{10 + e / 55625}"/>'
            for i, (e, n) in enumerate(places)
        )
        return list(range(first, len(nodes)))

    def way(refs, **tags):
        others.append(
            f'<way id="{len(others)}">' + "".join(f'<nd ref="{ref}"/>' for ref in refs) + f"{tagged(tags)}</way>"
        )
        return len(others) - 1

    def square(east, north, side):
        refs = points(*((east + side * x, north + side * y) for x, y in SQUARE))
        return [*refs, refs[0]]

    way(points((0, -900), (0, 900)), highway="residential", width="12 m")
    way(points((-90, 60), (90, 60)), highway="primary", lanes="4")
    way(points((-90, -40), (90, -40)), highway="primary", tunnel="yes")
    way(square(10, 0, 10), building="yes", height="65 ft")
    way(square(10, 20, 10), building="yes", building_levels="3", name="Köök &amp; Co")
    way(square(500, 0, 10), building="yes")
    ring = square(-50, 0, 30)
    members = zip((way(ring[:3]), way(ring[:1:-1]), way(square(-40, 10, 10))), ("outer", "outer", "inner"), strict=True)
    members = "".join(f'<member type="way" ref="{ref}" role="{role}"/>' for ref, role in members)
    others.append(f'<relation id="1">{members}{tagged({"type": "multipolygon", "building": "yes"})}</relation>')
    bounds = '<bounds minlat="59.999" maxlat="60.001" minlon="9.998" maxlon="10.002"/>'
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<osm>{bounds}' + "\n".join(nodes + others) + "</osm>\n"


def source_of(tmp_path, text, name="village.osm"):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return read_map(tmp_path / name)


def test_widths_heights_multipolygons_tunnels_and_the_radius(tmp_path):
    plan = source_of(tmp_path, village()).plan(BARE)
    survey = Survey(plan)
    roads = {(0, 5.5): True, (0, 7): False, (66, 30): True, (68, 30): False, (-40, 30): False, (-135, 0): False}
    assert {place: survey.grid.read(survey.road, place) for place in roads} == roads
    built = {(5, -15): True, (5, 45): True, (15, 35): False, (5, 15): False}  # x is north, and y is west
    assert {place: survey.grid.read(survey.built, place) for place in built} == built
    heights = [building.height for building in plan.buildings if not building.holes]
    assert sorted(heights) == pytest.approx([10.2, 19.81], abs=0.01) and len(plan.buildings) == 3
    assert plan.north == 0 and "OpenStreetMap" in plan.credit and abs(plan.viewpoint.heading) < 3


def test_the_artist_stands_on_the_road_nearest_a_place(tmp_path):
    source = source_of(tmp_path, village())
    plan = source.plan(replace(BARE, latitude=60 + 5 / 111250, longitude=10 + 15 / 55625))  # in a building
    assert abs(plan.viewpoint.x) < 1 and 11 < plan.viewpoint.y < 19
    assert {b.id: b.height for b in plan.buildings} == {b.id: b.height for b in source.plan(BARE).buildings}
    with pytest.raises(InputError, match=r"no road within 120 m.*latitude 60\.00000, longitude 10\.00000"):
        source.plan(replace(BARE, latitude=10, longitude=60))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.osm", "<osm/>", "has no road"),
        ("a.osm", village()[:900], "must be an OpenStreetMap XML"),
        ("a.osm", '<!DOCTYPE osm [<!ENTITY a "b">]><osm>&a;</osm>', "DOCTYPE"),
        ("a.geojson", '{"type": "FeatureCollection", "features": []}', "has no road"),
        ("a.json", json.dumps({"type": "Feature", "geometry": {"type": "Point", "coordinates": [4e5, 6e6]}}), "WGS84"),
        ("a.json", "{}", "neither GeoJSON"),
        ("a.pbf", "", "not a map file"),
    ],
    ids=range(7),
)
def test_bad_files_are_named(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        source_of(tmp_path, text, name).plan(BARE)


def test_helsinkis_xml_and_geojson_give_the_same_buildings(data):
    xml, geojson = (
        read_map(data / f"osm/helsinki_centre.{kind}").plan(replace(BARE, radius=300)) for kind in ("osm", "geojson")
    )
    assert len(xml.buildings) == len(geojson.buildings) == 37
    for ours, theirs in zip(xml.buildings, geojson.buildings, strict=True):
        assert (ours.id, ours.height, len(ours.holes)) == (theirs.id, theirs.height, len(theirs.holes))
        assert np.allclose(sorted(ours.outline), sorted(theirs.outline), atol=0.02)


@pytest.mark.parametrize("name", ["helsinki_centre.osm", "helsinki_centre.geojson", "west_oakland.osm"])
def test_a_real_extract_is_a_street_with_the_camera_on_its_road(data, name):
    labels = Scene(read_map(data / "osm" / name).plan(MapSettings())).view(Sphere(256, 128)).labels()
    names = ["", *ADE20K]
    assert {names[label] for label in labels[-10:].unique()} == {"road"} and names[labels[0, 0]] == "sky"
    assert {"building", "sidewalk", "car", "tree"} <= {names[label] for label in labels.unique()}

"""The street graph: its ground, its dressing and its file."""

import json
import math
import random
import re
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from streetdiff_core.errors import InputError
from streetdiff_core.maps.sources import MapSettings, read_map
from streetdiff_core.mesh.faces import Surface
from streetdiff_core.plan.file import plan_from_json, plan_to_json
from streetdiff_core.plan.ground import ground_of
from streetdiff_core.plan.outlines import polygons_in
from streetdiff_core.plan.plan import Plan
from streetdiff_core.plan.presets import PRESETS, PresetStreet
from streetdiff_core.plan.streets import Junction, Lane, Street, between, two_way_lanes
from streetdiff_core.plan.things import VEHICLE_KINDS, footprints
from tools.run import ROOT

from .towns import EVERYTHING, METRES, Map, Probe, at

EXTRACTS = ["neukolln.osm", "borough_sausage_links.osm", "helsinki_centre.osm", "west_oakland.osm"]
PAVED = between((Lane("pavement", 3),), two_way_lanes(7))
KINDS = [
    {"highway": "residential"},
    {"highway": "residential", "oneway": "yes"},
    {"highway": "residential", "parking__left": "lane", "parking__left__orientation": "perpendicular"},
    {"highway": "primary", "lanes": 4},
    {"highway": "secondary", "oneway": "-1", "lanes": 2, "cycleway": "lane"},
    {"highway": "tertiary", "lanes": 3, "verge": "both", "busway__right": "lane"},
]


def random_town(seed):
    """A warped grid of bent streets, some left out and some diagonal, with no buildings of its own."""
    rng, town = random.Random(seed), Map()
    nodes = {cell: 70 * np.array(cell) + [rng.uniform(-15, 15) for _ in "xy"] for cell in product((-1, 0, 1), repeat=2)}
    for (i, j), (step, chance) in product(nodes, (((1, 0), 0.8), ((0, 1), 0.8), ((1, 1), 0.2))):
        if (other := (i + step[0], j + step[1])) in nodes and (rng.random() < chance or (i, j) == (0, 0)):
            bend = (nodes[i, j] + nodes[other]) / 2 + [rng.uniform(-5, 5) for _ in "xy"]
            town.way([nodes[i, j], bend, nodes[other]], sidewalk="both", **rng.choice(KINDS))
    return town


def assert_nothing_overlaps(plan):
    """On one level. Mapped buildings may overlap each other, so those are not compared."""
    props = [prop for prop in plan.props if prop.elevation < 1]
    shapes = footprints(props)
    own, other = shapely.STRtree(shapes).query(shapes, "intersects")
    assert len(props) > 20 and (own == other).all()
    walls = [shape for building in plan.buildings for shape, floor, _ in building.solids if floor < 1]
    walls += [barrier.shape for barrier in plan.barriers]
    assert not shapely.STRtree(walls).query(shapes, "intersects").size


def assert_traffic_keeps_its_lanes(plan):
    lanes = [(street, strip) for street in plan.streets for strip in street.strips_of("driving", "bus")]
    for car in (prop for prop in plan.props if prop.kind in VEHICLE_KINDS and not prop.parked):
        flows = []
        for street, strip in lanes:
            along, left = street.course.locate(car.position)
            if strip.right + 0.6 < left < strip.left - 0.6 and 0 < along < street.course.length:
                flows.append(street.course.heading_at(along) + 180 * (strip.lane.direction == "backward"))
        assert any(math.cos(math.radians(car.heading - flow)) > 0.95 for flow in flows)


@given(st.integers(0, 9999), st.sampled_from(["left", "right"]))
def test_on_any_network_things_have_room_traffic_keeps_its_lanes_and_pavements_join(tmp_path_factory, seed, side):
    plan = random_town(seed).plan(tmp_path_factory.mktemp("town"), traffic=1, trees=1, radius=200, driving_side=side)
    assert_nothing_overlaps(plan)
    assert_traffic_keeps_its_lanes(plan)
    ground, lots = ground_of(plan), np.array([building.shape.buffer(-0.06) for building in plan.buildings])
    own, other = shapely.STRtree(lots).query(lots, "intersects")
    assert len(lots) > 10 and (own == other).all() and not shapely.intersects(ground.pavements, lots).any()
    # A walker 1.2 m from the kerb is on a pavement all the way, but for the square ends of dead ends.
    ends = [end for end, arms in ground.network.arms.items() if len(arms) == 1]
    walk = ground.road.buffer(1.2).boundary - shapely.MultiPoint(ends).buffer(13)
    assert (walk - ground.pavements).length < 0.01


@pytest.mark.parametrize("name", EXTRACTS)
def test_in_real_extracts_things_have_room_and_traffic_keeps_its_lanes(data, name):
    plan = read_map(data / "osm" / name).plan(MapSettings(traffic=1, trees=1))
    assert_nothing_overlaps(plan)
    assert_traffic_keeps_its_lanes(plan)


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("side", ["left", "right"])
def test_in_presets_things_have_room_and_traffic_keeps_its_side(preset, side):
    plan = PresetStreet(preset, 3, traffic=1, trees=1, driving_side=side).plan()
    assert_nothing_overlaps(plan)
    assert_traffic_keeps_its_lanes(plan)
    ahead = [p for p in plan.props if p.kind in VEHICLE_KINDS and p.position[0] < -5 and abs(p.heading) < 1]
    oncoming = [p for p in plan.props if p.kind in VEHICLE_KINDS and p.position[0] < -5 and abs(p.heading) > 179]
    assert all((ours.position[1] > theirs.position[1]) == (side == "left") for ours, theirs in product(ahead, oncoming))


@pytest.mark.parametrize(
    ("preset", "present", "absent"),
    [
        ("boulevard", {"tram", "traffic light", "tree"}, set()),
        ("motorway", {"car", "fence"}, {"person"}),
        ("pedestrian street", {"person", "bench"}, set(VEHICLE_KINDS)),
        ("waterfront", {"water", "fence", "car"}, set()),
        ("roundabout", {"roundabout", "grass"}, {"traffic light"}),
    ],
)
def test_presets_hold_what_their_names_say(preset, present, absent):
    plan = PresetStreet(preset, traffic=1).plan()
    kinds = {each.kind for each in (*plan.props, *plan.barriers, *plan.areas, *plan.streets)}
    assert present <= kinds and not absent & kinds


def places(plan):
    """Each thing's id, with its place in metres from 0° N, 0° E and all else about it."""
    latitude, longitude = plan.origin
    origin = METRES * np.array([latitude, -longitude * math.cos(math.radians(round(latitude, 1)))])
    found = {p.id: (origin + p.position, (p.kind, *np.round([p.heading % 360, *p.size], 1))) for p in plan.props}
    return origin, found | {b.id: (origin + np.mean(b.outline, 0), round(b.height, 1)) for b in plan.buildings}


def share_kept(before, after, reach=60):
    (origin, old), (_, new) = places(before), places(after)
    near = {id: thing for id, thing in old.items() if np.linalg.norm(thing[0] - origin) < reach}
    assert len(near) > 15
    return np.mean(
        [
            id in new and math.dist(new[id][0], place) < 0.2 and new[id][1] == looks
            for id, (place, looks) in near.items()
        ]
    )


@pytest.mark.parametrize("name", EXTRACTS)
def test_things_in_a_real_extract_stay_put_when_the_camera_moves(data, name):
    source = read_map(data / "osm" / name)
    latitude, longitude = (before := source.plan(MapSettings())).origin
    assert share_kept(before, source.plan(MapSettings(latitude=latitude + 25 / METRES, longitude=longitude))) > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_neither_the_viewpoint_nor_the_radius_changes_a_place(tmp_path, seed):
    source = random_town(seed).way([(-900, -40), (900, -40)], highway="residential").source(tmp_path)
    before, moved = (source.plan(MapSettings(**at(north, 0))) for north in (0, 25))
    small, large = (source.plan(MapSettings(radius=radius, **at(0, 0))) for radius in (40, 400))
    assert share_kept(before, moved) > 0.95 and share_kept(large, small, 38) == 1 and small.ground == large.ground
    assert share_kept(before, source.plan(MapSettings(seed=1, **at(0, 0)))) == 0


def tee(**junction):
    ends = ((-50, 0), "main"), ((50, 0), "main"), ((0, 50), "local")
    streets = tuple(Street(id, kind, (end, (0, 0)), PAVED) for id, (end, kind) in enumerate(ends, 1))
    return Probe(Plan(streets=streets, junctions=(Junction((0, 0), **junction),), ground="grass", kerb_height=0.12))


def test_kerbs_have_height_and_round_the_corner():
    probe = tee()
    assert probe.ray((20, 0, 0.06), (0, 1, 0)) == ("sidewalk", Surface.KERB, 3.5)
    assert [probe.below(r, r) for r in (4.3, 4.7, 6.4, 7)] == [("road", 0), *[("sidewalk", 0.12)] * 2, ("grass", 0.12)]
    assert tee(kerb_radius=0).below(3.6, 3.6)[0] == "sidewalk"


def painted(probe, points):
    return [probe.surface(*point) in (Surface.MARKING, Surface.CROSSING) for point in points]


def test_junctions_have_crossings_and_stop_lines_for_those_who_give_way():
    stops = [(-1.7, 10.7), (1.7, 10.7), (-10.7, -1.7), (10.7, 1.7)]  # the side street's two lanes, and the main's
    assert painted(tee(control="stop", crossings=True), stops) == [True, False, False, False]
    assert painted(tee(control="signals", crossings=True), stops) == [True, False, True, True]
    zebras = [(0.55, 8), (8, 0.55), (-8, 0.55)]
    assert all(painted(tee(crossings=True), zebras)) and not any(painted(tee(), [*zebras, *stops, (0, 0), (3, 0)]))


def test_lines_follow_from_the_lanes():
    kinds = ("driving", "backward"), ("driving", "forward"), ("driving", "forward"), ("parking", "forward")
    street = Street(1, "main", ((0, 0), (70, 0)), tuple(Lane(kind, 3, way) for kind, way in kinds))
    probe = Probe(Plan(streets=(street,)))
    shares = [np.mean(painted(probe, [(x, y) for x in np.arange(7.25, 21, 0.5)])) for y in (1.5, -1.5, -4.5)]
    assert shares == pytest.approx([1, 3 / 7, 0])


def test_a_road_that_widens_has_no_step_and_no_crack():
    streets = (Street(1, "main", ((x, 0), (0, 0)), two_way_lanes(width)) for x, width in ((-50, 6), (50, 12)))
    (road,) = polygons_in(ground_of(Plan(streets=tuple(streets))).road)
    widths = [(road & shapely.LineString([(x, -9), (x, 9)])).length for x in np.arange(-12, 3.0)]
    assert widths[0] == pytest.approx(6) and all(-1e-6 < wider - narrow < 0.7 for narrow, wider in pairwise(widths))


def test_a_plan_file_keeps_everything():
    assert plan_from_json(plan_to_json(EVERYTHING), "plan") == EVERYTHING
    text = plan_to_json(PresetStreet("motorway").plan())
    assert plan_to_json(plan_from_json(text, "plan")) == text and json.loads(text)["streetdiff_plan_version"] == 2


def test_the_manuals_plan_opens():
    plan = plan_from_json(re.search("```json(.*?)```", (ROOT / "docs/plan-files.md").read_text(), re.S)[1], "plan")
    assert [Probe(plan).below(10, y)[0] for y in (1, 4, 15)] == ["road", "sidewalk", "building"]


def test_a_buildings_height_scales_its_parts():
    probe = Probe(Plan(buildings=(replace(EVERYTHING.buildings[0], height=60),)))
    assert [probe.below(x, 11)[1] for x in (14, 17)] == [60, 16]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('version": 2', 'version": 3', "newer StreetDiff"),
        ('"kind": "car"', '"kind": "tank"', "'tank'; choose one of"),
        ('"kind": "tram"', '"kind": "canal"', "lane's kind is 'canal'"),
        ('"roof_height"', '"roof"', "roof"),
        ('"roof_shape": "hipped"', '"roof_shape": "flat"', "flat roof has no roof_height"),
        ('"#aa0000"', '"red"', "written like #a8503c"),
        ("[0.0, 3.0]", "[3.0]", "Street 2: give one of its heights for each corner"),
        ('"x": -3.0', '"x": NaN', "camera's position"),
        ("]", "", "must be JSON"),
    ],
)
def test_a_plan_files_mistakes_are_named(old, new, message):
    with pytest.raises(InputError, match=f"plan.*{message}"):
        plan_from_json(plan_to_json(EVERYTHING).replace(old, new, 1), "plan")

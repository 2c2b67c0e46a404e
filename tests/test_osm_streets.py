"""OpenStreetMap's streets, as they are mapped."""

import numpy as np
import pytest

from streetdiff_core.geometry.sphere import Sphere
from streetdiff_core.maps.osm.lanes import lanes_of
from streetdiff_core.maps.sources import MapSettings, read_map
from streetdiff_core.mesh.faces import Surface
from streetdiff_core.plan.things import VEHICLE_KINDS
from streetdiff_core.render.classes import is_among
from streetdiff_core.render.scene import Scene

from .towns import Map, Probe, at, ring

ARROWS = {"forward": "^", "backward": "v", "both": ""}


def spelt(lanes):
    return " ".join(lane.kind + ARROWS[lane.direction] for lane in lanes)


def parsed(text):
    return dict(pair.split("=") for pair in text.split())


@pytest.mark.parametrize(
    ("tags", "lanes"),
    [
        ("highway=residential", "pavement parkingv drivingv driving^ parking^ pavement"),
        ("highway=residential width=6 sidewalk=left", "pavement drivingv driving^"),
        ("highway=residential oneway=-1 parking:both=no sidewalk:both=separate", "drivingv"),
        ("highway=primary lanes=3 lanes:backward=2 sidewalk=no", "drivingv drivingv driving^"),
        ("highway=primary lanes=3 lanes:both_ways=1 foot=no", "drivingv driving driving^"),
        ("highway=primary oneway=yes lanes=2 cycleway=lane", "driving^ driving^ cycle^ pavement"),
        ("highway=primary oneway=yes lanes=2 bus:lanes=designated|", "bus^ driving^ pavement"),
        ("highway=primary lanes=3 lanes:psv:forward=1 foot=no", "drivingv driving^ bus^"),
        ("highway=primary oneway=yes lanes=2 lanes:backward=1 foot=no", "busv driving^"),
        ("highway=tertiary oneway=yes cycleway=opposite_lane sidewalk=both", "pavement cyclev driving^ pavement"),
        (
            "highway=tertiary cycleway:left=track parking:lane:right=parallel foot=no",
            "cyclev drivingv driving^ parking^",
        ),
        ("highway=tertiary verge=right sidewalk=right", "drivingv driving^ verge pavement"),
        ("highway=motorway lanes=3", "verge driving^ driving^ driving^ shoulder^ verge"),
        ("highway=primary junction=roundabout", "driving^ pavement"),
        ("highway=service", "driving"),
        ("highway=cycleway oneway=yes", "cycle^"),
        ("highway=pedestrian", "pavement"),
        ("railway=tram", "tram"),
    ],
)
def test_lanes_follow_the_tags(tags, lanes):
    assert spelt(lanes_of(parsed(tags), "right")) == lanes


def test_lanes_keep_left_and_take_their_widths():
    assert (
        spelt(lanes_of(parsed("highway=primary lanes=3 lanes:psv:forward=1 foot=no"), "left"))
        == "bus^ driving^ drivingv"
    )
    tags = parsed("highway=residential width=13 parking:left=lane parking:left:orientation=perpendicular foot=no")
    assert [lane.width for lane in lanes_of(tags, "right")] == pytest.approx([4.8, 4.1, 4.1])
    tags = parsed("highway=primary oneway=yes lanes=2 width:lanes=3|4 sidewalk=right sidewalk:right:width=5")
    assert [lane.width for lane in lanes_of(tags, "right")] == [3, 4, 5]


def test_a_street_between_close_walls_gets_no_guessed_parking(tmp_path):
    town = Map().road().way(ring(-90, 90, 4, 14), building="yes").way(ring(-90, 90, -14, -4), building="yes")
    (street,) = town.plan(tmp_path).streets
    assert spelt(street.lanes) == "pavement drivingv driving^ pavement"


def test_a_kerb_runs_straight_on_where_parking_ends(tmp_path):
    town = Map().way([(-90, 0), (0, 0)], highway="tertiary", parking__right="lane")
    probe = Probe(town.way([(20, 0), (0, 0)], highway="tertiary", parking__both="no").plan(tmp_path, dress=False))
    for x in (-30, 15):
        assert [probe.below(x, y)[0] for y in (-5.1, -5.4, 3.1, 3.4)] == ["road", "sidewalk"] * 2


def vehicles(plan):
    found = [prop for prop in plan.props if prop.kind in VEHICLE_KINDS]
    assert len(found) > 10
    return found


def test_every_car_of_a_one_way_street_heads_its_way(tmp_path):
    plan = Map().road(oneway="-1").plan(tmp_path)
    assert {round(car.heading) % 360 for car in vehicles(plan)} == {180} == {plan.viewpoint.heading % 360}


def twin(town, side):
    for west, way in ((8 * side, 1), (-8 * side, -1)):
        town.way([(-90 * way, 200 + west), (90 * way, 200 + west)], highway="primary", oneway="yes")
    return town


def circle(town, side):
    angles = -side * np.linspace(0, 2 * np.pi, 13)
    points = (np.c_[np.cos(angles), np.sin(angles)] * 15 + (0, 200)).round(3).tolist()
    return town.way(points, highway="primary", junction="roundabout")


@pytest.mark.parametrize("side", [1, -1], ids=["left", "right"])
@pytest.mark.parametrize(
    ("evidence", "source"),
    [
        (lambda town, side: circle(town, -side).node((0, 0), driving_side="left" if side > 0 else "right"), "tags"),
        (lambda town, side: town.node((9, 9), traffic_sign="GB:601" if side > 0 else "DE:205"), "country"),
        (circle, "roundabouts"),
        (twin, "dual carriageways"),
        (lambda town, side: town, "setting"),
    ],
)
def test_traffic_keeps_the_side_that_the_best_evidence_gives(tmp_path, side, evidence, source):
    wanted, other = ("left", "right")[::side]
    plan = evidence(Map().road(), side).plan(tmp_path, driving_side=wanted if source == "setting" else other)
    assert (plan.driving_side, plan.driving_side_from) == (wanted, source) and wanted in plan.traffic_report()
    assert all((abs(car.heading) < 1) == (side * car.position[1] > 0) for car in vehicles(plan))


@pytest.mark.parametrize(
    ("name", "side"), [("borough_sausage_links", "left"), ("neukolln", "right"), ("helsinki_centre", "right")]
)
def test_real_extracts_show_their_driving_side(data, name, side):
    plan = read_map(data / f"osm/{name}.osm").plan(MapSettings(radius=40, dress=False))
    assert plan.driving_side == side and plan.driving_side_from != "setting"


def test_a_motorway_has_only_moving_traffic(tmp_path):
    plan = Map().road("motorway", lanes=3).plan(tmp_path, traffic=1, trees=1)
    assert len(vehicles(plan)) == len(plan.props) and not any(prop.parked for prop in plan.props)
    assert not plan.buildings and Probe(plan).below(0, -9)[0] == Probe(plan).below(0, 6.5)[0] == "grass"
    labels = Scene(plan).view(Sphere(512, 256)).labels()
    assert is_among(labels, ["sky", "road", "grass", *VEHICLE_KINDS]).all()


def test_a_dual_carriageway_keeps_its_median_and_pavements_drawn_apart_their_place(tmp_path):
    town = Map().way(ring(-90, 90, -30, 30), landuse="grass").way([(-90, -12), (90, -12)], highway="footway")
    for west, way in ((-4, 1), (4, -1)):
        town.way([(-90 * way, west), (90 * way, west)], highway="primary", oneway="yes", lanes=2, sidewalk="separate")
    probe = Probe(town.plan(tmp_path, dress=False))
    assert [probe.below(1, y)[0] for y in (4, 0, -4, -9, -12)] == ["road", "grass", "road", "grass", "sidewalk"]
    assert not [
        prop for prop in town.plan(tmp_path, trees=1).props if prop.kind == "tree" and abs(prop.position[1]) < 4
    ]


def test_crossings_and_signals_are_where_they_are_mapped(tmp_path):
    town = Map().way([(-90, 0), (-30, 0), (-12, 0), (0, 0), (20, 0), (90, 0)], highway="tertiary")
    town.way([(0, 0), (0, 90)], highway="tertiary").node((-12, 0), highway="traffic_signals")
    town.node((-30, 0), highway="crossing", crossing="unmarked").node((20, 0), highway="crossing", crossing="zebra")
    probe = Probe(plan := town.plan(tmp_path, dress=False))
    surfaces = [probe.surface(*place) for place in ((21, 1.1), (-30, 1.1), (-12, -2), (-12, 2))]
    assert surfaces == [Surface.CROSSING, Surface.ROAD, Surface.MARKING, Surface.ROAD]
    (light,) = plan.props
    assert (light.kind, light.heading) == ("traffic light", 180) and light.position == pytest.approx((-12, -3.75), 0.01)


def test_a_mapped_road_area_gives_a_road_its_shape(tmp_path):
    probe = Probe(
        Map().road("primary").way(ring(-101, 101, -9, 2), area__highway="primary").plan(tmp_path, dress=False)
    )
    assert [probe.below(5, y) for y in (-8, 2.5)] == [("road", 0), ("sidewalk", 0.12)]


def overpass(**below):
    town = Map().way([(0, -200), (0, 200)], **below)
    for points, tags in (
        ([(-150, 0), (-20, 0)], {}),
        ([(-20, 0), (20, 0)], {"bridge": "yes"}),
        ([(20, 0), (150, 0)], {}),
    ):
        town.way(points, highway="primary", **tags)
    return town


@pytest.mark.parametrize(("below", "label"), [({"highway": "primary"}, "road"), ({"railway": "rail"}, "earth")])
def test_a_bridge_passes_over_what_it_crosses_and_its_approaches_ramp_up(tmp_path, below, label):
    town = overpass(**below)
    probe = Probe(town.plan(tmp_path, dress=False))
    assert [probe.below(x, 1.5)[1] for x in (0, -20.5, -60, -110)] == pytest.approx([6, 6, 2.8, 0], abs=0.05)
    assert probe.below(1.2, 1.5, z=4) == (label, 0) and probe.ray((1, 1, 2), (0, 0, 1))[::2] == ("bridge", 3.1)
    assert probe.ray((1, -30, 1.5), (0, 1, 0))[0] == "sky" and probe.ray((-40, -30, 1), (0, 1, 0))[0] == "wall"
    plan = town.plan(tmp_path, traffic=1, **at(-15, -1))
    assert plan.viewpoint.elevation == pytest.approx(6)
    for car in (car for car in vehicles(plan) if abs(car.heading) % 180 < 1 and abs(car.position[0]) < 99):
        assert car.elevation == pytest.approx(probe.below(car.position[0] - 15, 1.5)[1], abs=0.05)


def test_a_viaduct_leaves_the_shed_beneath_it_whole(tmp_path):
    town = overpass(highway="primary").way(ring(9, 14, -4, 4), building="shed")
    assert Probe(town.plan(tmp_path, dress=False)).below(12, 0, z=4.5) == ("building", 3.4)


def test_a_bridge_over_a_river_stays_level_above_the_water(tmp_path):
    probe = Probe(overpass(waterway="river", width=30).plan(tmp_path, dress=False))
    assert [probe.below(5, y) for y in (1, 5, 9)] == [("road", 0), ("sidewalk", 0.12), ("water", -1.5)]
    assert [probe.ray((5, -40, z), (0, 1, 0))[0] for z in (0.5, -0.3)] == ["bridge", "bridge"]
    assert probe.ray((5, -40, -1), (0, 1, 0))[2] > 200 and probe.below(5, 1, z=-1) == ("water", -1.5)


def test_the_sea_lies_to_the_right_of_the_coastline(tmp_path):
    probe = Probe(Map().road().way([(-60, -20), (60, -20)], natural="coastline").plan(tmp_path, dress=False))
    assert [probe.below(*place)[0] for place in ((0, -15), (0, -25), (300, -400))] == ["sidewalk", "water", "water"]


def test_squares_car_parks_and_rails(tmp_path):
    town = (
        Map()
        .road()
        .way(ring(10, 50, 10, 50), highway="pedestrian", area="yes")
        .way(ring(-60, -10, 10, 26), amenity="parking")
    )
    town.way([(-90, -1), (90, -1)], railway="tram").way(ring(0, 9, -29, -20), building="yes")
    probe = Probe(town.plan(tmp_path, dress=False))
    assert [probe.below(*place)[0] for place in ((30, 30), (-30, 18), (-30, 40))] == ["sidewalk", "road", "grass"]
    assert [probe.surface(3, y) for y in (-0.28, -1, -1.72)] == [Surface.RAIL, Surface.ROAD, Surface.RAIL]
    parked = [car for car in vehicles(town.plan(tmp_path, traffic=1)) if car.position[1] > 10]
    assert len(parked) == 2 * 19 and {round(car.heading) % 180 for car in parked} == {90}


def test_mapped_things_stand_where_they_are_and_face_the_street(tmp_path):
    town = Map().road("primary").node((10, 5), highway="street_lamp").node((20, -5), amenity="bench")
    town.node((30, 3), highway="bus_stop", shelter="yes").node((40, 9), natural="tree", height=12, genus="Tilia")
    town.way([(-50, 9), (-26, 9)], natural="tree_row").node((5, 0), barrier="bollard")
    props = town.plan(tmp_path, dress=False).props
    found = {(prop.kind, *np.round(prop.position, 1).tolist(), round(prop.heading)) for prop in props}
    row = {("tree", x, 9, 0) for x in (-50, -42, -34, -26, 40)}
    assert (
        found == {("pole", 10, 5, 90), ("bench", 20, -5, -90), ("shelter", 30, 3.8, 90), ("bollard", 5, 0, -90)} | row
    )
    assert [prop.size[2] for prop in props if prop.tags == (("genus", "Tilia"),)] == [12]
    lamps = [prop.position[0] for prop in town.plan(tmp_path).props if prop.kind == "pole"]
    assert len(lamps) > 5 and sum(abs(x - 10) < 28 for x in lamps) == 1  # none is invented near a mapped one


@pytest.mark.parametrize(("barrier", "label"), [("wall", "wall"), ("fence", "fence"), ("hedge", "plant")])
def test_a_barrier_has_its_height_and_a_gap_for_the_street(tmp_path, barrier, label):
    probe = Probe(Map().road().way([(9, -30), (9, 30)], barrier=barrier, height="1.2").plan(tmp_path, dress=False))
    assert [probe.below(9, y) for y in (20, 1, -20)] == [(label, 1.2), ("road", 0), (label, 1.2)]

"""Where cameras stand."""

import json
import math
import random
from dataclasses import replace

import numpy as np
import pytest
import shapely

from streetdiff_core.cli.main import main
from streetdiff_core.geometry.rigs import Rig, car
from streetdiff_core.geometry.sphere import Sphere
from streetdiff_core.jobs.map_plan import MapReading, read_plan
from streetdiff_core.maps.sources import MapSettings, read_map
from streetdiff_core.plan.file import plan_from_json, plan_to_json
from streetdiff_core.plan.mounting import eye_of, with_room_for
from streetdiff_core.plan.plan import Area, Plan, Viewpoint
from streetdiff_core.plan.presets import PresetStreet
from streetdiff_core.plan.standing import standing_at
from streetdiff_core.plan.things import Building, Prop, footprints
from streetdiff_core.render.classes import is_among
from streetdiff_core.render.scene import Scene

from .test_streets import EXTRACTS
from .towns import METRES, Map, at, box, ring, village_map


def is_inside_anything(plan, eye):
    point = shapely.Point(eye[:2])
    solids = [solid for building in plan.buildings for solid in building.solids]
    in_building = any(shape.contains(point) and floor < eye[2] < top for shape, floor, top in solids)
    return in_building or shapely.contains(footprints([p for p in plan.props if p.elevation < eye[2]]), point).any()


def test_the_camera_stays_on_any_open_ground(tmp_path):
    town = Map().way([(-90, 80), (90, 80)], highway="primary").way([(-90, 0), (90, 0)], highway="footway")
    source = (
        town.way(ring(-40, 40, 0.6, 9), building="yes").way(ring(-40, 40, -9, -0.6), building="yes").source(tmp_path)
    )
    for place in ((3, 0.2), (0, 40), (5, 75), (5, 80)):
        eye = source.plan(MapSettings(**at(*place))).viewpoint
        assert (eye.position, eye.elevation, eye.heading % 180) == ((0, 0), 0.12 * (place[1] < 80), 0)


def test_with_no_place_given_it_stands_in_the_nearest_lane_however_narrow(tmp_path):
    eye = Map().road(lanes=1, oneway="yes").way([(-50, 60), (50, 60)], highway="primary").plan(tmp_path).viewpoint
    assert (*eye.position, eye.heading) == pytest.approx((0, 0, 0), abs=0.01)


@pytest.mark.parametrize(("place", "heading"), [((-100, -1), 0), ((-100, 1), 180), ((45, -1), 180), ((-10, -1), 0)])
def test_it_faces_along_its_lane_or_out_of_a_dead_end(tmp_path, place, heading):
    town = Map().way([(-200, 0), (50, 0)], highway="residential").way([(-200, -50), (-200, 50)], highway="primary")
    town.way([(50, 0), (90, 0)], highway="footway")
    assert town.plan(tmp_path, **at(*place)).viewpoint.heading % 360 == pytest.approx(heading)


def test_a_camera_moved_to_another_street_faces_along_that(tmp_path):
    job = MapReading(source=village_map().source(tmp_path), settings=MapSettings(), forward=58, left=40, turn=10)
    assert read_plan(job)[0].viewpoint.heading == pytest.approx(100)


def test_it_steps_out_of_a_building_and_a_car_makes_way(tmp_path):
    eye = village_map().plan(tmp_path, **at(5, -15)).viewpoint
    assert abs(eye.x) < 0.01 and 11 < eye.y < 19
    plan = PresetStreet().plan()
    parked = next(prop for prop in plan.props if prop.kind == "car")
    assert set(plan.props) - set(standing_at(plan, Viewpoint(*parked.position)).props) == {parked}
    assert standing_at(plan, Viewpoint(*parked.position, height=30)).props == plan.props
    x, y = np.mean(plan.buildings[3].outline, 0)
    moved = PresetStreet(viewpoint=Viewpoint(x, y, heading=30)).plan()
    assert moved.viewpoint.heading == 30 and not is_inside_anything(moved, eye_of(moved.viewpoint, None))


def test_a_plan_without_streets_has_a_way_out_too():
    house, road = Building(box(-5, 5, 8, 20), 9, id=1), Area("road", box(-50, 50, -4, 4))
    assert abs(standing_at(Plan((road,), (house,)), Viewpoint(0, 10)).viewpoint.y) < 4
    assert standing_at(Plan((), (house,)), Viewpoint(0, 10)).viewpoint.position == pytest.approx((0, 6.5))


@pytest.mark.parametrize("name", EXTRACTS)
def test_on_real_streets_and_alleys_it_stays_and_is_inside_nothing(data, name):
    source, rng = read_map(data / "osm" / name), random.Random(0)
    whole = source.plan(MapSettings(dress=False, radius=200))
    latitude, longitude = whole.origin
    for street in rng.choices([street for street in whole.streets if street.kind != "railway"], k=20):
        north, west = street.course.at(rng.uniform(0, street.course.length))
        place = latitude + north / METRES, longitude - west / METRES / math.cos(math.radians(latitude))
        plan = source.plan(MapSettings(latitude=place[0], longitude=place[1], radius=30, traffic=1))
        assert math.hypot(*plan.viewpoint.position) < 6 and not is_inside_anything(plan, eye_of(plan.viewpoint, None))
        plan, rig = with_room_for(plan, car(8))
        assert not any(is_inside_anything(plan, eye_of(plan.viewpoint, camera)) for camera in rig.cameras)


@pytest.mark.parametrize("name", EXTRACTS)
def test_a_real_extract_is_a_street_with_the_camera_on_its_road(data, name):
    labels = Scene(read_map(data / "osm" / name).plan(MapSettings())).view(Sphere(256, 128)).labels()
    assert is_among(labels[-10:], ["road"]).all()
    assert all(is_among(labels, [name]).any() for name in ("sky", "building", "sidewalk", "car", "tree"))


def test_no_camera_of_a_rig_is_left_inside_a_wall_or_a_car():
    van = Prop(2, "van", (-1, 0), 0, (5, 2, 2.2))
    plan = Plan(buildings=(Building(box(1, 9, -3, 3), 9, id=1),), props=(van,))
    roomy, rig = with_room_for(plan, car(8))
    assert rig == car(8) and not roomy.props and -1.3 < roomy.viewpoint.x < -0.7
    open_plan = replace(plan, viewpoint=Viewpoint(0, 9))
    assert with_room_for(open_plan, rig) == (open_plan, rig)


def test_the_commands_stops_keep_out_of_the_buildings_on_a_bend(tmp_path):
    options = "--stops", "7", "--stop-spacing", "11", "--size", "16", "--structure-only", "--out", str(tmp_path)
    assert main(["bev", "bend", *options]) == 0
    plan, rig = (
        plan_from_json((tmp_path / "plan.json").read_text(), "plan"),
        Rig.from_json((tmp_path / "rig.json").read_text()),
    )
    straight = car(16).along_path(7, 11).cameras
    assert any(is_inside_anything(plan, eye_of(plan.viewpoint, camera)) for camera in straight)
    assert not any(is_inside_anything(plan, eye_of(plan.viewpoint, camera)) for camera in rig.cameras)


def test_the_command_says_which_side_traffic_keeps(tmp_path, capsys):
    (path := tmp_path / "map.json").write_text(Map().road().json())
    options = "--driving-side", "left", "--size", "16", "--structure-only", "--out", str(tmp_path / "out")
    assert main(["bev", str(path), *options]) == 0 and "keeps left, by the setting" in capsys.readouterr().err
    assert json.loads((tmp_path / "out/plan.json").read_text())["driving_side"] == "left"


def test_opening_a_saved_plan_moves_nothing(tmp_path):
    plan, _ = read_plan(MapReading(source=village_map().source(tmp_path), settings=MapSettings(), left=9))
    (tmp_path / "plan.json").write_text(plan_to_json(plan))
    assert read_plan(MapReading(source=read_map(tmp_path / "plan.json"), settings=MapSettings()))[0] == plan

"""OpenStreetMap's buildings, and roofs."""

import pytest
import torch

from streetdiff_core.geometry.cameras import Camera
from streetdiff_core.mesh.faces import Surface
from streetdiff_core.plan.plan import Plan, Viewpoint
from streetdiff_core.plan.things import ROOF_SHAPES, Building
from streetdiff_core.render.looks import Look
from streetdiff_core.render.scene import Scene
from streetdiff_core.render.shading import Shader

from .towns import Map, Probe, box, ring

PLOT = ring(10, 30, 10, 20)


def built(folder, *others, **tags):
    town = Map().road().way(PLOT, **{"building": "yes"} | tags)
    for points, own in others:
        town.way(points, **own)
    return town.plan(folder, dress=False)


@pytest.mark.parametrize("whole", [{"building__levels": 4}, {"building__levels": 4, "height": 120}])
def test_a_tower_stands_on_its_podium(tmp_path, whole):
    plan = built(tmp_path, (ring(15, 25, 12, 18), {"building__part": "yes", "height": 120}), **whole)
    assert [building.height for building in plan.buildings] == [120]
    assert [Probe(plan).below(x, 15) for x in (12, 20)] == [("building", 13.6), ("building", 120)]


def test_parts_that_fill_an_outline_replace_it(tmp_path):
    low = ring(10, 20, 10, 20), {"building__part": "yes", "height": 5}
    raised = ring(20, 30, 10, 20), {"building__part": "yes", "building__levels": 4, "building__min_level": 1}
    probe = Probe(built(tmp_path, low, raised, height=20))
    assert [probe.below(x, 15)[1] for x in (15, 25)] == [5, 13.6] and probe.ray((25, 15, 1), (0, 0, 1))[2] == 2.4


def test_a_raised_building_spans_the_road(tmp_path):
    probe = Probe(
        Map().road().way(ring(20, 24, -12, 12), building="bridge", min_height=8, height=12).plan(tmp_path, dress=False)
    )
    assert [probe.ray((0, 1, z), (1, 0, 0))[0] for z in (7.9, 8.1, 11.9, 12.1)] == [
        "sky",
        "building",
        "building",
        "sky",
    ]
    assert probe.ray((22, 1, 2), (0, 0, 1))[::2] == ("building", 6)


@pytest.mark.parametrize("tags", [{"tunnel": "building_passage"}, {"covered": "yes"}, {}])
def test_a_road_runs_through_an_opening(tmp_path, tags):
    town = Map().way([(-90, 0), (15, 0)], highway="service").way([(15, 0), (27, 0)], highway="service", **tags)
    town.way([(27, 0), (90, 0)], highway="service").way(ring(15, 27, -20, 20), building="yes", height=15)
    probe = Probe(plan := town.plan(tmp_path, dress=False))
    assert [probe.ray((0, y, z), (1, 0, 0))[0] for y, z in ((0, 2), (0, 5), (3, 2))] == ["sky", "building", "building"]
    assert probe.below(20, 0, z=2) == ("road", 0) and probe.below(20, 0) == ("building", 15)
    assert [probe.ray((20, 0, 2), way)[2] for way in ((0, 0, 1), (0, 1, 0))] == [2, 1.9]
    assert plan.viewpoint.heading == 0


@pytest.mark.parametrize(
    ("tags", "count"),
    [({"layer": -1, "height": 15}, 1), ({"layer": -1}, 0), ({"location": "underground", "height": 5}, 0)],
)
def test_a_low_layer_alone_does_not_bury_a_building(tmp_path, tags, count):
    assert len(built(tmp_path, **tags).buildings) == count


@pytest.mark.parametrize(
    ("tags", "heights"),
    [  # in the middle, half way to a long side, and half way from the side's middle to a short one
        ({"roof__shape": "gabled"}, [8, 6.5, 8]),
        ({"roof__shape": "gabled", "roof__orientation": "across"}, [8, 8, 5.75]),
        ({"roof__shape": "hipped"}, [8, 6.5, 6.5]),
        ({"roof__shape": "pyramidal"}, [8, 6.5, 5.75]),
        ({"roof__shape": "skillion", "roof__direction": "W"}, [6.5, 5.75, 6.5]),
        ({"roof__shape": "flat", "building": "house"}, [8, 8, 8]),
    ],
)
def test_a_roof_lies_within_the_height(tmp_path, tags, heights):
    probe = Probe(built(tmp_path, height=8, roof__height=3, **tags))
    assert [probe.below(*place)[1] for place in ((20, 15), (20, 17.5), (27.5, 15))] == pytest.approx(heights, abs=0.02)


def test_levels_count_the_walls_alone(tmp_path):
    (house,) = built(tmp_path, building__levels=2, roof__shape="gabled", roof__height="6'6\"").buildings
    assert (house.eaves, house.height) == pytest.approx((6.8, 8.78), abs=0.01)


@pytest.mark.parametrize("shape", ROOF_SHAPES[1:])
@pytest.mark.parametrize("outline", [box(-9, 9, -5, 5), ((-9, -5), (9, -7), (8, 2), (2, 2), (3, 6), (-9, 5))])
def test_every_roof_closes_its_building(shape, outline):
    building = Building(outline, 12, id=1, roof_shape=shape, roof_height=4)
    scene = Scene(Plan(buildings=(building,), viewpoint=Viewpoint(height=4)))
    own = scene.mesh.quads[scene.mesh.owners[: len(scene.mesh.quads)] == 1]
    assert own[..., 2].max() == pytest.approx(12, abs=0.3)
    # Over a closed surface the faces' vector areas cancel, but for the floor's.
    areas = torch.cross(own[:, 2] - own[:, 0], own[:, 3] - own[:, 1], dim=1).sum(0) / 2
    assert areas.tolist() == pytest.approx([0, 0, building.shape.area], abs=0.01)


@pytest.mark.parametrize(
    ("tags", "channel"),
    [({"building__colour": "#2040c0"}, 2), ({"building__material": "brick"}, 0), ({"colour": "lime"}, 1)],
)
def test_colours_and_materials_show(tmp_path, tags, channel):
    scene = Scene(built(tmp_path, **tags))
    frame = scene.view(Camera.looking(-40, 10, 60, 64))
    walls = Shader(scene, Look(weather="overcast")).shade(frame)[:, frame.surfaces == Surface.WALL].median(1).values
    assert walls.argmax() == channel and walls.max() > 1.3 * walls.min()


def test_a_building_keeps_what_describes_it_and_its_shops(tmp_path):
    town = Map().road().way(PLOT, building="apartments", name="<b>Hof", phone="123", fixme="check")
    town.node((12, 12), shop="bakery", phone="4").node((28, 12), shop="florist").node((40, 12), shop="toys")
    (building,) = town.plan(tmp_path).buildings
    assert dict(building.tags) == {"name": "<b>Hof", "building": "apartments", "shop": "bakery;florist"}

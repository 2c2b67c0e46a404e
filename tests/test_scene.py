import csv
import math
from dataclasses import replace

import pytest
import shapely
import torch
from hypothesis import given
from hypothesis import strategies as st

from streetdiff_core.geometry.cameras import Camera
from streetdiff_core.geometry.projection import extract
from streetdiff_core.geometry.rigs import load_rig, ring
from streetdiff_core.geometry.sphere import Sphere
from streetdiff_core.mesh.faces import Surface, tops
from streetdiff_core.plan.plan import Area, Plan, Viewpoint
from streetdiff_core.plan.presets import LIMITS, PRESETS, PresetStreet
from streetdiff_core.plan.things import Building, Prop
from streetdiff_core.render.classes import ADE20K
from streetdiff_core.render.looks import Look
from streetdiff_core.render.raycast import cast
from streetdiff_core.render.scene import Scene
from streetdiff_core.render.shading import Shader

LABEL = {name: index for index, name in enumerate(ADE20K, 1)}
BLOCK = Building(((10, -5), (20, -5), (20, 5), (10, 5)), 10.2, id=1)
streets = st.builds(
    PresetStreet, st.sampled_from(list(PRESETS)), st.integers(0, 2**64), **{k: st.floats(*v) for k, v in LIMITS.items()}
)


def test_the_palette_is_ade20ks(data):
    with (data / "segmentation/ade20k_150_palette.csv").open() as file:
        assert list(ADE20K.items()) == [
            (r["name"], bytes(int(r[c]) for c in "rgb").hex()) for r in csv.DictReader(file)
        ]


def test_a_wall_lands_on_the_pixels_and_depth_that_geometry_gives():
    camera = Camera.looking(0, 0, 90, 200)
    frame = Scene(Plan(buildings=(BLOCK,), viewpoint=Viewpoint(height=2))).view(camera)
    expected = torch.zeros(200, 200, dtype=torch.bool)
    expected[18:120, 50:150] = True  # 10 pixels to the metre
    assert torch.equal(frame.instances() == 1, expected)
    assert torch.allclose((frame.distance * frame.rays[..., 0])[expected], torch.tensor(10.0), atol=1e-3)
    assert frame.lines()[0, :, 100].nonzero().flatten().tolist() == [17, 51, 85, 119]  # roof, storeys, foot
    assert frame.labels()[0, 0] == LABEL["sky"] and frame.depth_hint()[0, 0, 0] == 0


def test_position_height_and_heading_move_the_view():
    plan = Plan(buildings=(BLOCK,), viewpoint=Viewpoint(x=15, y=12, height=30, heading=90))
    frame = Scene(plan).view(Camera.looking(0, -math.degrees(math.atan2(19.8, 12)), 10, 3))
    assert frame.surfaces[1, 1] == Surface.ROOF and frame.distance[1, 1] == pytest.approx(math.hypot(19.8, 12), 1e-4)


def test_a_mounted_camera_keeps_its_own_position(data):
    camera = load_rig(str(data / "nuscenes/scene-0061_ca9a282c/frame.json")).sized(64).cameras[0]
    assert torch.equal(Scene(Plan()).view(camera).origin, camera.position)


def test_concave_areas_and_holes_are_exact():
    ell = Area("road", ((0, 0), (8, 0), (8, 4), (4, 4), (4, 8), (0, 8)), holes=(((1, 1), (3, 1), (3, 3), (1, 3)),))
    frame = Scene(Plan((ell,), viewpoint=Viewpoint(height=10))).view(Camera.looking(0, -90, 90, 20))
    assert (frame.labels() == LABEL["road"]).sum() == 64 - 16 - 4


def test_flat_areas_may_cross_each_other_any_number_of_times():
    strips = [((at, -99), (at + 0.1, -99), (at + 0.1, 99), (at, 99)) for at in (step / 5 for step in range(-300, 300))]
    areas = tuple(Area("road", tuple(corner[::way] for corner in strip)) for strip in strips for way in (1, -1))
    frame = Scene(Plan(areas, viewpoint=Viewpoint(height=1))).view(Camera.looking(0, -90, 90, 100))
    assert (frame.labels() == LABEL["road"]).float().mean() == 0.75


def test_a_polygon_of_many_corners_is_filled_exactly():
    holes = [shapely.Point(x, y).buffer(0.3) for x in range(12) for y in range(12)]
    sieve = shapely.box(-1, -1, 12, 12) - shapely.union_all(holes)
    corners = tops(sieve, 0)[..., :2]
    assert shapely.area(shapely.polygons(corners)).sum() == pytest.approx(sieve.area)
    assert shapely.contains_xy(sieve, *corners[:, :3].mean(1).T).all()


@given(streets)
def test_every_street_starts_in_the_open_on_its_road(street):
    frame = Scene(street.plan()).view(Sphere(64, 32))
    underfoot = "sidewalk" if street.preset == "pedestrian street" else "road"
    assert (frame.labels()[-1] == LABEL[underfoot]).all() and frame.distance.min() > 0.75
    assert (frame.labels() == LABEL["building"]).any() or street.preset == "motorway"
    assert (frame.labels()[0] == LABEL["sky"]).any()


@pytest.mark.parametrize("preset", ["crossroads", "bend"])
def test_culling_by_tiles_loses_nothing(preset):
    mesh, origin, rays = Scene(PresetStreet(preset).plan()).mesh, torch.tensor([0.3, 0.2, 2]), Sphere(96, 48).rays()
    shuffled = torch.randperm(96 * 48, generator=torch.Generator().manual_seed(0))[:256]
    unculled = cast(mesh, origin, rays.flatten(0, 1)[shuffled].view(16, 16, 3))[1]  # each tile spans the sphere
    assert torch.allclose(cast(mesh, origin, rays)[1].flatten()[shuffled], unculled.flatten(), rtol=1e-4)


def test_cameras_and_the_sphere_agree_with_one_depth_scale():
    scene, cameras = Scene(PresetStreet().plan()), ring(64).cameras
    sphere = scene.view(Sphere(1024, 512))
    cut = extract(torch.cat([sphere.labels()[None], sphere.depth_hint()])[None], cameras, nearest=True)
    for camera, (view,) in zip(cameras, cut, strict=True):
        frame = scene.view(camera)
        assert (frame.labels() == view[0]).float().mean() > 0.98
        along_the_axis = view[1:] / (camera.rays() @ camera.rotation[:, 2]).sqrt()
        assert (frame.depth_hint() - along_the_axis.clamp(max=1)).abs().median() < 2e-3


def test_a_wall_that_faces_the_camera_has_one_depth_level_well_above_the_skys():
    wall = Building(((10, -30), (20, -30), (20, 30), (10, 30)), 30, id=1)
    frame = Scene(Plan(buildings=(wall,))).view(ring(64).cameras[0])
    levels = frame.depth_hint()[0][frame.owners == 1]
    assert len(levels) > 1000 and (levels - (frame.scene.plan.viewpoint.height / 10) ** 0.5).abs().max() < 1e-3


def test_markings_are_road_in_labels_and_drawn_in_lines():
    frame = Scene(PresetStreet().plan()).view(Sphere(512, 128))
    painted = (frame.surfaces == Surface.CROSSING) | (frame.surfaces == Surface.MARKING)
    assert painted.any() and (frame.labels()[painted] == LABEL["road"]).all()
    assert frame.lines()[0][painted].mean() > 0.1 and frame.lines().unique().tolist() == [0, 1]


def test_a_control_changes_only_what_it_governs():
    base = PresetStreet(traffic=0.3, trees=0.3)
    plan, busier, taller = base.plan(), replace(base, traffic=0.9).plan(), replace(base, building_height=40).plan()
    assert busier.buildings == plan.buildings and set(plan.props) < set(busier.props)
    assert {p for p in busier.props if p.kind == "tree"} == {p for p in plan.props if p.kind == "tree"}
    assert taller.props == plan.props and [b.outline for b in taller.buildings] == [b.outline for b in plan.buildings]
    assert base.plan() == plan != replace(base, seed=1).plan()


def test_removing_one_object_leaves_the_others_as_they_were():
    plan, sphere = PresetStreet().plan(), Sphere(256, 64)
    nearest = min((p for p in plan.props if p.kind == "car"), key=lambda p: math.hypot(*p.position))
    scenes = Scene(plan), Scene(replace(plan, props=tuple(p for p in plan.props if p is not nearest)))
    before, after = (scene.view(sphere) for scene in scenes)
    others = (before.instances() != nearest.id) & (before.instances() > 0)
    assert torch.equal(before.instances()[others], after.instances()[others])
    pictures = [Shader(f.scene, Look(weather="overcast")).shade(f)[:, others] for f in (before, after)]
    assert ((pictures[0] - pictures[1]).abs().amax(0) > 0.01).float().mean() < 0.02


@pytest.mark.parametrize(("kind", "size"), [("car", (4.4, 1.8, 1.5)), ("tree", (4, 4, 7)), ("person", (0.3, 0.5, 1.7))])
def test_props_are_not_boxes(kind, size):
    plan = Plan(props=(Prop(5, kind, (60, 0), 90, size),), viewpoint=Viewpoint(height=0.3))
    rows, columns = (Scene(plan).view(Camera.looking(0, 3, 10, 256)).instances() == 5).nonzero().T
    assert 0.3 < len(rows) / ((rows.max() - rows.min() + 1) * (columns.max() - columns.min() + 1)) < 0.8


def test_looks_change_the_picture_as_their_names_say():
    scene = Scene(PresetStreet().plan())
    day, night, snow = (
        Shader(scene, x).picture(Sphere(128, 32)) for x in (Look(), Look("night"), Look(weather="snow"))
    )
    assert night[:, :3].mean() < 0.6 * day[:, :3].mean() and snow[:, -6:].mean() > 1.2 * day[:, -6:].mean()

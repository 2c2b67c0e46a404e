"""Plans through calibrated cameras: geometry, shapes, and colours carried between centres."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.shapes import procedural_iou
from benchmarks.streets import UnseenStreet
from streetdiff_core.errors import InputError
from streetdiff_core.geometry.cameras import as_matrix
from streetdiff_core.geometry.rigs import Rig, car
from streetdiff_core.geometry.sphere import Sphere, heading_matrix
from streetdiff_core.jobs.cameras import Cameras, paint_cameras
from streetdiff_core.jobs.independent import IndependentViews, paint_independently
from streetdiff_core.metrics.consistency import edge_match, psnr, shared_surface_psnr
from streetdiff_core.plan.plan import Area, Plan, Viewpoint
from streetdiff_core.plan.presets import PresetStreet
from streetdiff_core.plan.things import Prop
from streetdiff_core.prompts.structure import plan_structures
from streetdiff_core.render.refiner import vehicle_mask
from streetdiff_core.render.scene import Scene
from streetdiff_core.render.shading import Shader
from streetdiff_core.render.shaping import frames_of
from streetdiff_core.render.transfer import Painted


def pixel_of(camera, point):
    """Equation 1."""
    u, v, w = np.array(camera.intrinsic) @ (np.linalg.inv(camera.cam_to_ego) @ [*point, 1])[:3]
    return np.array([u, v]) / w


def turned(camera, degrees):
    pose = np.array(camera.cam_to_ego)
    pose[:3, :3] = heading_matrix(degrees) @ pose[:3, :3]
    return replace(camera, cam_to_ego=as_matrix(pose))


@pytest.mark.parametrize("source", ["preset", "scene-0061_ca9a282c", "argoverse2"])
@pytest.mark.parametrize(("turn", "shift"), [(0, 0), (10, 0), (0, 3.5)])
def test_a_known_point_lands_within_a_pixel_after_a_turn_or_a_shift(request, source, turn, shift):
    folder = source != "preset" and request.getfixturevalue("data") / "nuscenes" / source
    rig = Rig.from_json((folder / "frame.json").read_bytes()).sized(512) if folder else car()
    for camera in rig.cameras:
        x, y, _ = np.array(camera.cam_to_ego)[:3, 3] + heading_matrix(camera.heading) @ [20, 0, 0]
        post = Prop(1, "car", (x, y + shift), 0, (0.25, 0.25, 2))
        (frame,) = frames_of(Plan(props=(post,)), [seen_by := turned(camera, turn)], "boxes")
        corners = [
            pixel_of(seen_by, (x + a, y + shift + b, z))
            for a in (-0.125, 0.125)
            for b in (-0.125, 0.125)
            for z in (0, 2)
        ]
        pixels = vehicle_mask(frame).nonzero().flip(1).numpy()
        assert np.allclose([pixels.min(0), pixels.max(0)], [np.min(corners, 0), np.max(corners, 0)], atol=1.2)
        assert np.abs(pixels.mean(0) - pixel_of(seen_by, (x, y + shift, 1))).max() < 1


@pytest.mark.parametrize("shapes", ["modelled", "boxes", "refiner"])
def test_things_behind_or_across_the_camera_plane_leave_no_ghost(shapes):
    front = car(200).cameras[:1]
    behind, across = (Prop(1, "bus", (x, 3), 0, (12, 2.5, 3)) for x in (-8, 4))
    hidden, seen = (vehicle_mask(*frames_of(Plan(props=(bus,)), front, shapes)) for bus in (behind, across))
    assert not hidden.any() and seen[:, :60].float().mean() > 0.3 and not seen[:, 70:].any()


def test_an_unlabelled_plan_shows_only_its_roads_and_vehicles():
    road = Area("road", ((-50, -4), (50, -4), (50, 4), (-50, 4)))
    plan = Plan((road,), props=(Prop(1, "car", (12, 0), 0, (4, 2, 1.5)),), ground="unlabelled")
    frame = Scene(plan).view(car(200).cameras[0])
    assert frame.labels().unique().tolist() == [0, 7, 21] and not frame.lines()[0, :, :8].sum(0).gt(3).any()


def test_the_refiner_beats_boxes_on_unseen_streets():
    assert procedural_iou("refiner", 4) > procedural_iou("boxes", 4) + 0.08
    with pytest.raises(InputError, match="only pinhole"):
        next(frames_of(Plan(), [Sphere(64, 16)], "refiner"))


def test_stops_follow_an_arc():
    path = Rig(car().cameras[3:4]).along_path(4, 10, 90).cameras
    assert [camera.name for camera in path] == ["CAM_BACK", "CAM_BACK@1", "CAM_BACK@2", "CAM_BACK@3"]
    assert np.allclose(path[2].position, (0, -(200**0.5), 1.55), atol=1e-4) and abs(path[2].heading) < 1e-3


def test_colours_travel_with_their_surfaces_and_never_through_things():
    scene = Scene(PresetStreet(traffic=1, viewpoint=Viewpoint(2, 1, heading=20)).plan())
    first, second = map(scene.view, Rig(car(256).cameras[:1]).along_path(2, 5, 5).cameras)

    def paint(frame):
        return ((frame.points().clamp(-99, 99) / 9).sin() / 2 + 0.5).permute(2, 0, 1)

    colours, sharpness = Painted(first, paint(first)).seen_from(second)
    solid = second.distance < 60
    assert 0.6 < (sharpness > 0)[solid].float().mean() < 0.99 and sharpness[solid].median() < 0.9
    assert psnr((colours - paint(second))[:, solid & (sharpness > 0)]) > 33 > psnr((colours - paint(second))[:, solid])


@torch.inference_mode()
def test_carried_cameras_agree_better_than_independent_ones(mini):
    street = UnseenStreet(mini, 1, turned=False)
    rig = Rig(tuple(camera.resized(160, 96) for camera in car().cameras[:2])).along_path(2, 5)
    backend, job = replace(street.backend(), steps=8, preset="standard"), Cameras(structures=street.structures, rig=rig)
    (alone,), (carried,) = paint_independently(backend, job.step(IndependentViews)), paint_cameras(backend, job)
    frames = list(map(street.scene.view, rig.cameras))
    for pairs in ([(0, 1), (2, 3)], [(0, 2), (1, 3)]):
        ours, theirs = (
            shared_surface_psnr((Painted(frames[a], views[a]), Painted(frames[b], views[b])) for a, b in pairs)
            for views in (carried.views, alone.views)
        )
        assert ours > theirs + 5
    with pytest.raises(InputError, match="from one plan"):
        replace(job, structures=[*street.structures, *plan_structures(Scene(Plan()), mini.controlnet, None)])


@torch.inference_mode()
def test_generated_pictures_follow_a_turn_of_ten_degrees_and_a_shift_of_a_lane(mini):
    street, rig = UnseenStreet(mini, 1, turned=False), Rig(car(160).cameras[::3])  # front and back

    def scene(**viewpoint):
        return Scene(replace(street.scene.plan, viewpoint=Viewpoint(**viewpoint)))

    def fits(painted_from, candidates):
        """How well each camera's edges match each candidate's true render: (candidates, cameras)."""
        structures = plan_structures(painted_from, mini.controlnet, mini.controlnet)
        backend = replace(street.backend(), steps=8, preset="standard")
        views = paint_independently(backend, IndependentViews(structures=structures, rig=rig))[0].views
        true = [[Shader(each, street.look).picture(camera) for camera in rig.cameras] for each in candidates]
        return torch.tensor([[edge_match([a], [b]) for a, b in zip(views, own, strict=True)] for own in true])

    turns = [0, 8, 9, 10, 11, 12]
    assert all(9 <= turns[best] <= 11 for best in fits(scene(heading=10), [scene(heading=t) for t in turns]).argmax(0))
    old, new = fits(scene(y=3.5), [scene(), scene(y=3.5)])
    assert (new > old + 0.1).all()

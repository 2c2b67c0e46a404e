"""What each job must keep, change or refuse."""

import math
from dataclasses import replace

import pytest
import torch
from torch.nn.functional import interpolate

from benchmarks.streets import UnseenStreet
from streetdiff_core.diffusers_backend.backend import DiffusersBackend
from streetdiff_core.errors import InputError
from streetdiff_core.geometry.filters import resize
from streetdiff_core.geometry.projection import extract
from streetdiff_core.geometry.rigs import Rig, car, cube, one_view, poles, ring, sphere
from streetdiff_core.geometry.sphere import Sphere, angles
from streetdiff_core.jobs.aim import FOCAL_LENGTH, HORIZONTAL, Aim, aim_camera
from streetdiff_core.jobs.cameras import Cameras, paint_cameras
from streetdiff_core.jobs.draft import Draft, sample_draft
from streetdiff_core.jobs.independent import IndependentViews, paint_independently
from streetdiff_core.jobs.paste import Pasting, paste_views
from streetdiff_core.jobs.repaint import Aimed, SeamAndPoles
from streetdiff_core.jobs.stitch import Stitching, stitch_views
from streetdiff_core.jobs.street import WholeStreet, paint_street
from streetdiff_core.jobs.views import Views, paint_views
from streetdiff_core.metrics.consistency import psnr
from streetdiff_core.pictures import read_picture
from streetdiff_core.plan.presets import PresetStreet
from streetdiff_core.prompts.places import STREET, Wording
from streetdiff_core.prompts.structure import PlanSource, Structure
from streetdiff_core.render.scene import Scene
from streetdiff_core.sampling.backend import SDXL
from tools.run import ROOT

from .backends import PLACES, Copier, Inker
from .test_retouching import refined, retouch, smooth, spot

SAMPLE = read_picture(ROOT / "workflows/samples/panorama.jpg")[None]


class Blackener(Copier):
    """Paints black wherever it is free from the first step, and keeps the rest."""

    def denoise(self, batch):
        return super().denoise(batch) * (batch.release < 0.99)


@pytest.mark.parametrize(("rig", "height"), [(sphere(64), 128), (ring(64), 64)], ids=["sphere", "band"])
def test_restyling_gives_every_pixel_the_whole_noise_level(rig, height):
    job = Views(rig=rig, panoramas=torch.ones(1, 3, height, 256), noise_level=1, restyle=True)
    (street,) = paint_views(backend := Blackener(), job)
    assert street.panorama.shape == (3, height, 256) and street.panorama.max() < 0.15
    assert {batch.noise_level for batch in backend.batches} == {1}


@torch.inference_mode()
def test_a_day_restyled_to_night_has_every_belt_of_sky_at_most_half_as_bright(mini):
    day = resize(SAMPLE, 512, 256, wraps=True)
    places = {place: mini.encode_text(text) for place, text in Wording("a street", "clear night").by_place().items()}
    backend = DiffusersBackend(mini, places[STREET], mini.encode_text(""), 8, 2, places=places)
    night = paint_views(backend, Views(rig=sphere(128), panoramas=day, noise_level=1, restyle=True))[0].panorama
    is_sky = Scene(PresetStreet("crossroads", seed=3).plan()).view(Sphere(512, 256)).distance.isinf()
    for top in range(0, 112, 8):
        before, after = (picture[:, top : top + 8][:, is_sky[top : top + 8]].mean() for picture in (day[0], night))
        assert after < before / 2, top


@pytest.mark.parametrize("method", ["bicubic", "bilinear", "nearest-exact", "area"])
@pytest.mark.parametrize("scale", [1.5, 0.75])
def test_a_view_that_was_only_resized_pastes_back_next_to_nothing(scale, method):
    generator, rig = torch.Generator().manual_seed(0), one_view(40, 5, 70)
    grain = resize(torch.randn(1, 1, 512, 1024, generator=generator), 2048, 1024, wraps=True)
    before = (SAMPLE + 0.15 * grain).clamp(0, 1)
    view = interpolate(extract(before, rig.cameras)[0], scale_factor=scale, mode=method).clamp(0, 1)[0]
    after, _ = paste_views(Pasting(panoramas=before, views=[view], rig=rig))
    assert ((after - before).abs().amax(1) > 8 / 255).sum() < 500

    side = view.shape[1]
    view[0, side // 2 - 20 : side // 2 + 20, side // 2 - 20 : side // 2 + 20] += 0.1
    after, taken = paste_views(Pasting(panoramas=before, views=[view], rig=rig))
    centre = spot(2048, 40, 5, 1.5) > 0
    assert (after - before)[0, 0, centre].mean() == pytest.approx(0.1, abs=0.02) and taken[0, centre].min() > 0.99
    assert not taken[0, spot(2048, 40, 5, 15) == 0].any()


@pytest.mark.parametrize("headings", [(-90, 90), (180, 0, 100)])
def test_marks_that_lie_apart_each_get_a_view_and_need_no_sky_text(headings):
    before, marks = smooth(1024), [spot(1024, heading, 20, 4) for heading in headings]
    after = retouch(backend := Inker(), before, sum(marks))
    assert sorted(round(batch.lenses[0].heading) % 360 for batch in backend.batches) == sorted(
        h % 360 for h in headings
    )
    assert all((after != before[0]).any(0)[mark > 0].float().mean() > 0.99 for mark in marks)
    assert torch.equal(after[:, sum(marks) == 0], before[0][:, sum(marks) == 0])


def test_a_subject_keeps_its_text_at_any_pitch_but_a_mask_over_a_pole_takes_that_places():
    chained = one_view(0, 0, 50).joined(one_view(90, 45, 50))
    for backend, region, places in (
        (Inker(places=PLACES), Aimed(one_view(0, 65, 60)), ["street"]),
        (Inker(places=PLACES), spot(256, 0, 65, 8), ["street"]),
        (Inker(), Aimed(chained), ["street", "street"]),
        (Inker(places=PLACES), spot(256, 0, -90, 15), ["ground"]),
    ):
        retouch(backend, smooth(256), region)
        assert [batch.places[0] for batch in backend.batches] == places
    (street,) = paint_views(Inker(), Views(rig=chained, panoramas=smooth(256)))
    assert street.panorama[:, spot(street.panorama.shape[2], 90, 45, 8) > 0].std() > 0.1


@pytest.mark.parametrize("region", [Aimed(one_view(0, 0, 70)), spot(1024, 0, 0, 25), SeamAndPoles()])
def test_a_low_noise_level_holds_in_every_pass_and_keeps_the_panoramas_detail(region):
    before = resize(torch.rand(1, 3, 128, 256, generator=torch.Generator().manual_seed(0)), 1024, 512, wraps=True)
    after = retouch(backend := Copier(places=PLACES), before, region, noise_level=0.05)
    assert {batch.noise_level for batch in backend.batches} == {0.05}
    assert psnr((after - before[0])[:, 200:312]) > 40


def test_light_above_white_survives_unless_it_is_painted_over():
    sun = spot(256, 30, 40, 6)
    before = smooth(256) + 5000 * sun
    after = refined(Copier(places=PLACES), before, 512)
    assert after.mean() == pytest.approx(float(before.mean()), rel=0.01) and after.max() > 4900
    assert (after - smooth(512)[0])[:, spot(512, 30, 40, 12) == 0].abs().max() < 0.02

    kept = retouch(Inker(places=PLACES), before, nearby := spot(256, 30, 20, 8))
    assert torch.equal(kept[:, nearby == 0], before[0][:, nearby == 0]) and kept[:, nearby > 0].max() <= 1
    assert retouch(Inker(places=PLACES), before, spot(256, 30, 40, 12)).max() <= 1
    (street,) = paint_views(Copier(places=PLACES), Views(rig=sphere(64), panoramas=before))
    assert street.panorama.mean() == pytest.approx(float(before.mean()), rel=0.05)


def test_cameras_that_stand_apart_in_a_plan_are_painted_from_their_own_places():
    plan = Structure(None, PlanSource(Scene(PresetStreet().plan()), "segmentation"))
    rig = Rig(car(64).cameras[:2]).along_path(2, 8)
    job = Views(structures=[plan], rig=rig, panoramas=smooth(256))
    (street,), (carried,) = paint_views(backend := Copier(), job), paint_cameras(Copier(), job.step(Cameras))
    assert [batch.lenses[0].cam_to_ego for batch in backend.batches] == [camera.cam_to_ego for camera in rig.cameras]
    assert street.rig == rig and all(map(torch.equal, street.views, carried.views))

    (unplanned,) = paint_views(Copier(), Views(rig=car(64), panoramas=smooth(256)))
    assert not any(camera.position.any() for camera in unplanned.rig.cameras)


def test_independent_views_at_several_stops_give_the_first_stops_panorama():
    class Numberer(Copier):
        def denoise(self, batch):
            shades = torch.tensor([1.0 if "@" in camera.name else 0.25 for camera in batch.lenses])
            return shades.view(-1, 1, 1, 1).expand(-1, *batch.latent_shape(self.family, 3))

    (street,) = paint_independently(Numberer(), IndependentViews(rig=ring(32).along_path(2, 5)))
    assert (street.whole() - 0.25).abs().max() < 1e-3


@pytest.mark.parametrize("rig", [poles(32), one_view(0, 30, 70, 32, 32), car(64), cube(32), ring(32)])
def test_the_automatic_shape_holds_all_that_the_views_cover(rig):
    def covered_area(**options):
        views = [torch.ones(3, camera.height, camera.width) for camera in rig.cameras]
        covered = stitch_views(Stitching(views=views, rig=rig, width=512, **options))[1]
        return float(covered.sum(1) @ Sphere.of(covered).pitches().deg2rad().cos()), covered

    (area, covered), (whole, _) = covered_area(), covered_area(shape="sphere")
    if rig == ring(32):  # but for the tips of its eight scallops
        assert covered.shape == (120, 512) and covered.all() and area > 0.96 * whole
    else:
        assert area == whole


def test_a_portrait_photo_has_its_cameras_field_of_view_along_its_longer_side():
    def degrees(**aim):
        (camera,) = aim_camera(Aim(**aim)).cameras
        headings, pitches = angles(*camera.ray_parts())
        return 2 * float(headings.max()), 2 * float(pitches.max())

    assert degrees(width=3000, height=4000, lens=70) == pytest.approx((55.4, 70), abs=0.1)
    assert degrees(width=4000, height=3000, lens=70) == pytest.approx((70, 55.4), abs=0.1)
    assert degrees(width=3000, height=4000, lens=70, measure=HORIZONTAL)[0] == pytest.approx(70, abs=0.1)
    assert degrees(width=2400, height=3600, lens=50, measure=FOCAL_LENGTH) == pytest.approx((27.0, 39.6), abs=0.1)


@pytest.mark.parametrize("size", [None, 1024, 2048])
def test_a_draft_is_never_larger_than_the_model_knows(size):
    class Drafted(Exception):
        pass

    class Stopping(Copier):
        def denoise(self, batch):
            raise Drafted(batch.lenses[0].width, batch.lenses[0].height)

    with pytest.raises(Drafted) as drafted:
        paint_street(Stopping(family=SDXL), WholeStreet(rig=ring(size or 1024), sample_size=size))
    assert drafted.value.args == (2048, 512)


@torch.inference_mode()
@pytest.mark.parametrize("value", [math.nan, math.inf])
@pytest.mark.parametrize(
    ("part", "message"), [("unet", "model's output.*fp32"), ("decode", "VAE's"), ("encode", "VAE's")]
)
def test_one_value_that_is_not_finite_is_blamed_on_where_it_arose(mini, part, value, message):
    def spoilt(tensor):
        tensor[0, 0, 0, 0] = value
        return tensor

    backend = UnseenStreet(mini, 0, preset="draft").backend()
    if part != "unet":
        backend = replace(backend, parts=replace(mini, **{part: lambda x: spoilt(getattr(mini, part)(x))}))
    hook = mini.unet.conv_out.register_forward_hook(lambda _m, _a, x: spoilt(x) if part == "unet" else x)
    with hook, pytest.raises(InputError, match=message):
        draft = sample_draft(backend, Draft(width=128))
        paint_views(backend, Views(rig=ring(32), sample_size=32, panoramas=draft))

"""The full sphere, refinement, repainting and repair, on backends whose faults are known."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from streetdiff_core.geometry.cameras import Camera
from streetdiff_core.geometry.covering import disjoint_sets, tiles
from streetdiff_core.geometry.filters import is_inside
from streetdiff_core.geometry.pasting import paste
from streetdiff_core.geometry.projection import extract
from streetdiff_core.geometry.rigs import Rig, one_view, poles, sphere
from streetdiff_core.geometry.sphere import Sphere, direction
from streetdiff_core.jobs.refine import Refine, refine
from streetdiff_core.jobs.repaint import Aimed, Masked, Repaint, SeamAndPoles, repaint
from streetdiff_core.jobs.views import Views, paint_views
from streetdiff_core.metrics.consistency import seam_ratio
from streetdiff_core.plan.presets import PresetStreet
from streetdiff_core.prompts.places import Wording
from streetdiff_core.prompts.structure import PictureSource, PlanSource, Structure
from streetdiff_core.render.scene import Scene
from streetdiff_core.sampling import painter

from .backends import PLACES, Copier, Inker

headings, pitches = st.floats(-180, 180), st.floats(-90, 90)


def smooth(width):
    return 0.5 + 0.3 * Sphere.spanning(width).rays().movedim(-1, 0)[None]


def spot(width, heading, pitch, radius):
    centre = direction(torch.tensor(heading), torch.tensor(pitch))
    return ((Sphere.spanning(width).rays() @ centre).clamp(max=1).acos().rad2deg() < radius).float()


def retouch(backend, panorama, region, **settings):
    region = Masked(region[None]) if torch.is_tensor(region) else region
    return repaint(backend, Repaint(panoramas=panorama, region=region, **settings))[0]


def refined(backend, panorama, width, **settings):
    return refine(backend, Refine(panoramas=panorama, width=width, **settings))[0]


@pytest.mark.parametrize("height", [32, 60, 64, 90])
def test_any_band_becomes_a_sphere_with_every_pixel_painted(height):
    backend = Inker(places=PLACES)
    (street,) = paint_views(backend, Views(rig=sphere(64), panoramas=torch.full((1, 3, height, 256), 0.5)))
    assert street.panorama.shape == (3, 128, 256) and backend.expected == sum(
        len(batch.lenses) for batch in backend.batches
    )
    looks = [Camera.looking(heading, pitch, 20, 16) for heading in (0, 45) for pitch in (-90, -60, -40, 40, 60, 90)]
    assert all(view.std() > 0.01 for view in extract(street.panorama[None], looks))
    places = {(batch.places[0], round(batch.lenses[0].pitch)) for batch in backend.batches if not batch.wraps}
    assert places == {("street", 0), ("sky", 90), ("ground", -90)}


def test_the_poles_rig_leaves_the_band_alone():
    band = smooth(512)[:, :, 68:188]
    (street,) = paint_views(Inker(places=PLACES), Views(rig=poles(64), panoramas=band))
    assert (
        torch.equal(street.panorama[:, 88:168], band[0, :, 20:100])
        and street.panorama[:, :30].diff().abs().max() > 0.05
    )


@given(st.integers(100, 700), st.sampled_from([23, 45, 90]))
def test_tiles_cover_everything_at_the_panoramas_detail_in_sets_that_do_not_overlap(half_width, max_pitch):
    grid = Sphere.spanning(2 * half_width, max_pitch)
    cameras, rays = tiles(grid, 128), grid.resized(180, 90).rays()
    off_centre = torch.stack([camera.locate(rays).abs().amax(-1) for camera in cameras])
    assert off_centre.amin(0).max() < 0.9 and cameras[0].density >= 0.999 * grid.density
    for members in disjoint_sets(dict(enumerate(cameras))):
        assert (off_centre[list(members)] < 0.9).sum(0).max() == 1


@given(headings, pitches, st.floats(4, 70))
def test_repainting_changes_the_masked_pixels_and_no_other(heading, pitch, radius):
    before, mask = smooth(256), spot(256, heading, pitch, radius)
    after = retouch(Inker(places=PLACES), before, mask)
    assert torch.equal(after[:, mask == 0], before[0][:, mask == 0])
    assert (after != before[0]).any(0)[mask > 0].float().mean() > 0.99


def test_a_small_mask_gets_one_close_view_and_a_larger_one_is_refined_to_the_panoramas_detail():
    grid, before = Sphere.spanning(2048), smooth(2048)
    retouch(backend := Inker(), before, spot(2048, 179, 20, 3))
    ((camera,),) = (batch.lenses for batch in backend.batches)
    assert camera.density > grid.density and (camera.heading, camera.pitch) == pytest.approx((179, 20), abs=0.3)
    retouch(backend := Inker(), before, spot(2048, 179, 20, 15))
    assert backend.batches[0].lenses[0].density < grid.density / 2
    assert (
        backend.batches[-1].lenses[0].density == pytest.approx(grid.density)
        and backend.batches[-1].places[0] == "street"
    )


@pytest.mark.parametrize("radius", [20, 140])
def test_a_decoders_uneven_error_leaves_no_border_round_kept_pixels(radius, monkeypatch):
    class Vignetting(Copier):
        def decode(self, latents):
            return latents + 0.06 * torch.linspace(-1, 1, latents.shape[2])[:, None].mul(5).cos()

    def step():
        mask = spot(256, 30, 10, radius)
        after = retouch(Vignetting(places=PLACES), (0.5 * (1 - mask)).expand(1, 3, -1, -1), mask)
        return after.diff(dim=2).abs()[:, mask.diff() != 0].mean()

    assert step() < 1.5 / 255
    monkeypatch.setattr(painter, "meet_border", lambda painted, *_: painted)
    assert step() > 3 / 255


@given(headings, pitches)
def test_one_camera_repaints_one_direction_and_the_rest_keeps_its_pixels(heading, pitch):
    before, rig = torch.rand(1, 3, 128, 256), one_view(heading, pitch, 50)
    after, far = retouch(Inker(), before, Aimed(rig)), spot(256, heading, pitch, 38) == 0
    assert torch.equal(after[:, far], before[0][:, far]) and not torch.equal(after, before[0])


def test_refinement_starts_low_unless_a_tile_controlnet_holds_it_and_sky_tiles_get_sky_text():
    plan = Structure(None, PlanSource(Scene(PresetStreet("straight street", trees=0).plan()), "segmentation"))
    after = refined(backend := Copier(places=PLACES), smooth(256), 768, structures=[plan])
    assert (after - smooth(768)[0]).abs().max() < 1 / 255 and {batch.noise_level for batch in backend.batches} == {0.35}
    assert {batch.places[0] for batch in backend.batches} == {"street", *PLACES} and max(
        len(j.lenses) for j in backend.batches
    ) == 4
    for batch in backend.batches:
        for camera, hint in zip(batch.lenses, batch.hints[0].pictures, strict=True):
            sky_share = ((hint[0] < 0.1) & (hint[2] > 0.85) & (hint[1] > 0.85)).float().mean()
            assert batch.places[0] == "sky" or sky_share < 1
            assert batch.places[0] != "sky" or sky_share > 0.9 or camera.pitch > 60
    tile = Structure(None, PictureSource(smooth(256), "tile"))
    refined(backend := Copier(places=PLACES), smooth(256), 384, structures=[tile])
    assert {batch.noise_level for batch in backend.batches} == {0.6}
    assert torch.allclose(backend.batches[0].hints[0].pictures, backend.batches[0].latents, atol=0.01)


def test_a_mask_of_another_size_with_jpeg_specks_repaints_the_same_place():
    before, clean = smooth(256), spot(256, 40, 0, 15)
    rough = (spot(500, 40, 0, 15) + 0.02 * torch.rand(250, 500))[:-2]
    after = retouch(backend := Inker(), before, rough)
    assert len(backend.batches) == 1 and (after != before[0]).any(0)[clean > 0].float().mean() > 0.95
    assert torch.equal(after[..., :128], before[0, ..., :128])


@pytest.mark.parametrize(
    ("width", "height"), [(64, 32), (300, 70), (301, 150), (256, 100), (512, 128), (400, 80), (512, 64)]
)
def test_every_job_takes_small_and_odd_panoramas(width, height):
    before, backend = torch.rand(1, 3, height, width), Copier(places=PLACES)
    for region in (SeamAndPoles(), torch.ones(height, width), Aimed(one_view(0, 15, 70))):
        assert retouch(backend, before, region).shape == (3, height, width)
    assert refined(backend, before, width).shape == (3, height, width)
    (street,) = paint_views(backend, Views(rig=sphere(16), panoramas=before))
    assert Sphere.of(street.panorama).is_full


def test_with_no_style_the_sky_keeps_the_streets_weather_but_not_its_buildings():
    texts = Wording("Shops on a rainy Night").by_place()
    assert (texts["street"], texts["sky"], texts["close-up"]) == (
        "Shops on a rainy Night",
        "sky, rainy night",
        "rainy night",
    )


@given(headings, pitches, st.floats(5, 100), st.sampled_from([64, 256]))
def test_a_lone_view_which_filters_only_its_own_rows_equals_one_of_several(heading, pitch, fov, height):
    panorama, camera = (
        (8 * smooth(512)).sin().abs()[:, :, 128 - height // 2 :][:, :, :height],
        Camera.looking(heading, pitch, fov, 24),
    )
    alone, (shared, _) = extract(panorama, [camera])[0], extract(panorama, [camera, camera])
    assert (alone - shared).abs().max() < 0.03


def test_repair_mends_a_flat_pictures_seam_and_poles_and_nothing_else():
    flat = torch.linspace(0.2, 0.8, 256).expand(1, 3, 128, -1)
    after = retouch(Copier(places=PLACES), flat, SeamAndPoles())
    assert seam_ratio(flat[0]) > 100 and (after[..., 0] - after[..., -1]).abs().max() < 0.15
    assert after[:, [0, -1]].std(2).max() < 0.02 and torch.equal(after[:, 22:106, 24:232], flat[0, :, 22:106, 24:232])


@given(headings, pitches)
def test_an_edited_view_is_pasted_back_and_all_else_keeps_the_backgrounds_pixels(heading, pitch):
    before = smooth(512) + 0.1 * torch.rand(1, 3, 256, 512)
    (camera,) = (rig := Rig((Camera.looking(heading, pitch, 80, 64),))).cameras
    (view,) = extract(before, [camera])
    assert torch.equal(paste([(255 * view).round() / 255], rig, before)[0], before)
    view[..., 24:40, 24:40] = 3.0
    after, taken = paste([view], rig, before)
    positions = camera.locate(Sphere.of(before).rays())
    assert torch.equal(after[..., ~is_inside(positions / 0.6)], before[..., ~is_inside(positions / 0.6)])
    assert after[..., is_inside(positions / 0.15)].min() > 2.7 and taken.max() == pytest.approx(1)

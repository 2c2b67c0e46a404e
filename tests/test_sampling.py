"""The algorithm's mechanics, on a backend whose faults are known."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import avg_pool2d, interpolate

from streetdiff_core.geometry.cameras import Camera
from streetdiff_core.geometry.filters import is_inside
from streetdiff_core.geometry.rigs import Rig, cube, ring
from streetdiff_core.jobs.views import Views, paint_views
from streetdiff_core.metrics.consistency import join_detail, psnr, seam_ratio
from streetdiff_core.sampling import painter
from streetdiff_core.sampling.canvas import Canvas
from streetdiff_core.sampling.schedule import is_free, sigma_at, tail
from streetdiff_core.sampling.wrapping import CircularConvolutions, decode_wrapped

from .backends import Copier


def sky_over_road():
    column = torch.linspace(0.5, 0.9, 32)[None] * torch.tensor([[0.5], [0.7], [1]])
    return torch.cat([column, torch.full((3, 32), 0.25)], 1)[None, :, :, None].expand(-1, -1, -1, 256)


def sample(backend, rig, panorama, **settings):
    return paint_views(backend, Views(rig=rig, panoramas=panorama, **settings))[0]


def test_a_decoder_with_five_percent_gain_errors_leaves_no_bands_in_the_sky(monkeypatch):
    def banding():
        sky = sample(Copier(gain=0.05), ring(64), sky_over_road()).panorama[:, 4:26]  # clear of the horizon
        return (sky.amax(2) - sky.amin(2)).max()

    assert banding() < 1 / 255
    monkeypatch.setattr(painter, "match_tone", lambda painted, *_: painted)
    assert banding() > 10 / 255


@given(st.floats(-180, 180), st.floats(-90, 90))
def test_pixels_outside_a_view_never_change(heading, pitch):
    camera, before = Camera.looking(heading, pitch, 70, 16), torch.rand(1, 3, 128, 256)
    canvas = Canvas(before)
    canvas.paint(camera, torch.ones(3, 16, 16))
    outside = ~is_inside(camera.locate(canvas.sphere.rays()))
    assert torch.equal(canvas.pixels[..., outside], before[..., outside]) and not torch.equal(canvas.pixels, before)


def test_the_ring_is_painted_in_alternating_sets_with_fresh_noise():
    sample(backend := Copier(), ring(), sky_over_road())
    assert [[camera.name for camera in batch.lenses] for batch in backend.batches] == [
        ["00", "02", "04", "06"],
        ["01", "03", "05", "07"],
    ]
    assert [batch.noise_level for batch in backend.batches] == pytest.approx([0.64, 0.59], abs=0.005)
    assert len({draw.seed for batch in backend.batches for draw in batch.draws}) == backend.expected == 8


def test_a_panorama_that_nothing_led_gets_a_noisier_round_first():
    sample(backend := Copier(), ring(), None)
    assert [batch.noise_level for batch in backend.batches] == pytest.approx([1, 0.8, 0.73, 0.64, 0.59], abs=0.01)


def test_cameras_are_sampled_at_the_native_area_and_delivered_at_their_own_size():
    camera = Camera.looking(0, 0, 60, 400).resized(400, 225)
    street = sample(backend := Copier(), Rig((camera,)), sky_over_road())
    (sampled,) = backend.batches[0].lenses
    assert (sampled.width, sampled.height) == (88, 48) and street.views[0].shape == (3, 225, 400)
    assert torch.allclose(sampled.locate(camera.rays()), camera.locate(camera.rays()), atol=1e-5)


def test_views_without_a_horizon_never_get_the_street_text():
    street = sample(backend := Copier(), cube(32), torch.rand(1, 3, 64, 128))
    assert [camera.name for batch in backend.batches for camera in batch.lenses] == ["front", "right", "back", "left"]
    assert len(street.views) == 6


def test_noise_levels_are_stable_diffusions_timesteps():
    assert [sigma_at(t) for t in (0.59, 0.64, 0.8)] == pytest.approx([2.20, 2.64, 5.11], abs=0.01)


@given(st.integers(1, 40), st.floats(0.01, 0.99), st.booleans())
def test_a_pass_takes_the_users_steps_from_exactly_its_level(mini, steps, level, is_flow):
    schedule = (lambda count: torch.linspace(1, 0, count + 1)) if is_flow else mini.sigmas
    sigmas = tail(schedule, steps, level, is_flow=is_flow)
    assert len(sigmas) == steps + 1 and sigmas[0] == pytest.approx(sigma_at(level, is_flow=is_flow), rel=1e-5)
    assert (sigmas.diff() < 0).all() and sigmas[-1] == 0


def test_a_noise_level_that_is_asked_for_holds_in_every_pass():
    sample(backend := Copier(), ring(), sky_over_road(), noise_level=0.5, rounds=2)
    assert [batch.noise_level for batch in backend.batches] == [0.5] * 4


def test_cells_are_freed_from_the_centre_outward():
    sigmas, release = torch.tensor([4.0, 3, 2, 1, 0]), torch.tensor([1, 0.7, 0.4, 0.2, 0.05])
    assert [int(is_free(release, sigma, sigmas).sum()) for sigma in sigmas[:-1]] == [1, 2, 3, 4]


@torch.inference_mode()
def test_the_unet_and_controlnet_wrap_only_inside_the_context(mini):
    x, hint, text = torch.randn(1, 4, 8, 32), torch.rand(1, 3, 32, 128), mini.encode_text("day").tokens

    def shift_error():
        def predict(shift):
            down, middle = mini.controlnet(x.roll(shift, 3), 500, text, hint.roll(4 * shift, 3), return_dict=False)
            residuals = {"down_block_additional_residuals": down, "mid_block_additional_residual": middle}
            return mini.unet(x.roll(shift, 3), 500, text, **residuals).sample.roll(-shift, 3)

        return (predict(0) - predict(8)).abs().max()

    with CircularConvolutions():
        assert shift_error() < 1e-4
    assert shift_error() > 1e-2


@torch.inference_mode()
def test_decoding_a_rolled_latent_gives_the_rolled_picture(mini):
    latents = torch.randn(1, 4, 8, 48)
    rolled = decode_wrapped(mini.decode, latents.roll(13, 3))
    assert psnr(decode_wrapped(mini.decode, latents).roll(52, 3) - rolled) > 60


def test_the_measures_tell_a_seam_and_a_fade_from_a_true_join():
    noise = torch.rand(1, 3, 16, 90, generator=torch.Generator().manual_seed(0))
    whole = interpolate(noise.repeat(1, 1, 1, 3), scale_factor=4, mode="bicubic")[0, :, :, 360:720]
    faded = whole.roll(180, 2)
    faded[:, :, 177:183] = avg_pool2d(faded, 9, 1, 4, count_include_pad=False)[:, :, 177:183]
    assert seam_ratio(whole[:, :, :-5]) > 2 > seam_ratio(whole)
    assert join_detail(faded.roll(180, 2)) < 0.8 * join_detail(whole)

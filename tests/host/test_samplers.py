"""The samplers against ComfyUI's own, and with whatever artists connect to them."""

import re

import pytest
import torch

from streetdiff_core.diffusers_backend.backend import DiffusersBackend
from streetdiff_core.geometry.rigs import ring
from streetdiff_core.jobs.draft import Draft, sample_draft
from streetdiff_core.jobs.views import Views, paint_views
from streetdiff_core.metrics.consistency import psnr, seam_ratio
from streetdiff_core.plan.presets import PresetStreet
from streetdiff_core.prompts.headings import HeadingText
from streetdiff_core.prompts.structure import plan_structures
from streetdiff_core.render.scene import Scene
from streetdiff_core.sampling.schedule import sigma_at
from tools.comfy_server import DEVICE_OPTIONS
from tools.schemas import Choice

ON_CPU = "--cpu" in DEVICE_OPTIONS  # on a GPU, KSampler draws each step's noise there, and ours stays on the CPU
SETTINGS = [("euler", "normal"), ("euler_ancestral", "karras"), ("dpmpp_2m_sde", "beta"), ("uni_pc", "simple")]


def same(a, b, tolerance=2e-3):
    """Equal but for rounding, which differs with the batch size."""
    return a.shape == b.shape and float((a - b).abs().max()) < tolerance


def differs(a, b):
    return float((a - b).abs().mean()) > 1e-3


def adds_noise(sampler_name):
    return bool(re.search("ancestral|sde|ddpm|lcm|seeds|sa_solver", sampler_name))


def identical(a, b):
    """A GPU's kernels may round differently from call to call."""
    return torch.equal(a, b) if ON_CPU else same(a, b)


@pytest.mark.parametrize(
    ("sampler_name", "scheduler"), [pair for pair in SETTINGS if ON_CPU or not adds_noise(pair[0])]
)
def test_uncoupled_samplers_equal_ksampler(g, sampler_name, scheduler):
    options = {"sampler_name": sampler_name, "scheduler": scheduler, "seed": 5}
    pano, stock_pano = g.run(g.pano(wrap=False, **options), g.stock(**options))
    views, stock_views = g.run(g.views(mode="independent", **options), g.stock(64, 64, 8, **options))
    assert identical(pano, stock_pano)
    assert same(views, stock_views)


def test_a_structure_prompt_equals_apply_controlnet(g):
    plan = g.StreetPlan()
    hint = g.rendered(plan=plan)
    led = g.ControlNetApplyAdvanced(
        positive=g.text("day"), negative=g.text(""), control_net=g.mini[3], image=hint, strength=0.7
    )
    ours = g.pano(wrap=False, structure=g.StructurePrompt(control_net=g.mini[3], plan=plan))
    ours, stock, unled = g.run(ours, g.stock(positive=led, negative=led[1]), g.stock())
    assert same(ours, stock)
    assert differs(ours, unled)


def test_every_stock_sampler_gives_ksamplers_picture_in_any_chunks(g):
    # dpm_adaptive picks its own number of steps, from the whole batch.
    names = set(g.server.inputs("KSampler")["sampler_name"][0]) - {"dpm_adaptive"}
    rig = g.CameraRig(rig="cube", size=32)
    for name in sorted(name for name in names if ON_CPU or not adds_noise(name)):
        options = {"sampler_name": name, "steps": 2, "cfg": 1}
        ours, stock = g.run(
            g.views(mode="independent", rig=rig, sample_size=32, **options), g.stock(32, 32, 6, **options)
        )
        assert same(ours, stock, 1e-2), name


@pytest.mark.parametrize("sampler_name", ["euler_ancestral", "dpmpp_2m_sde_gpu", "ddim"])
def test_batch_items_equal_lone_runs_however_views_are_chunked(g, sampler_name):
    options = {"sampler_name": sampler_name, "steps": 2, "structure": g.planned(), "positive": g.heading("night", 30)}
    batch, lone = g.pano(seed=7, batch_size=4, **options), g.pano(seed=9, **options)
    views = (
        g.views(seed=7, panorama=batch, mode=Choice("coupled", views_at_once=3), **options),
        g.views(seed=9, panorama=lone, **options),
    )
    batch, lone, batch_views, lone_views = g.run(batch, lone, *views)
    assert len(batch) == 4 and len(batch_views) == 32
    assert identical(batch[2:3], lone) and differs(batch[0], batch[1])
    assert same(batch_views[16:24], lone_views)


def test_lists_run_item_by_item_and_stitch_together(g):
    prompts = g.ProbeList(first=g.text("day"), second=g.text("night"))
    listed, lone = (g.views(positive=p, panorama=g.pano(positive=p)) for p in (prompts, g.text("night")))
    both, night = g.run(g.Stitch(views=listed, rig=listed[1]), g.Stitch(views=lone))
    assert len(both) == 2 and same(both[1:], night)


def test_odd_sizes_come_out_as_asked(g):
    pano = g.pano(width=301, height=77)
    views = g.views(panorama=pano, rig=g.CameraRig(size=75))
    pano, views, stitched = g.run(pano, views, g.Stitch(views=views, rig=views[1], width=333, shape="sphere"))
    assert (pano.shape, views.shape, stitched.shape) == ((1, 77, 301, 3), (8, 75, 75, 3), (1, 166, 333, 3))


def test_views_from_nothing_start_from_the_seeds_panorama(g):
    options = {"structure": g.planned(), "seed": 4}
    alone, chained = g.run(g.views(**options), g.views(panorama=g.pano(width="auto", **options), **options))
    assert torch.equal(alone, chained)


def test_an_empty_heading_prompt_changes_nothing(g):
    assert torch.equal(*g.run(g.pano(positive=g.heading(" ", 0)), g.pano()))


def test_a_heading_that_covers_everything_equals_concatenated_text(g):
    long_text = "night snow " * 9  # two contexts, beside the global text's one
    joined = g.ConditioningConcat(conditioning_to=g.text("day"), conditioning_from=g.text(long_text))
    assert same(*g.run(g.pano(positive=g.heading(long_text, 0, spread=360)), g.pano(positive=joined)))


def test_an_attention_patch_holds_in_both_samplers_and_with_headings(g):
    patched = g.ProbeImagePrompt(model=g.mini, weight=5.0)
    joined = g.ConditioningConcat(conditioning_to=g.text("day"), conditioning_from=g.text("snow"))
    ours = g.pano(model=patched, wrap=False, positive=g.heading("snow", 0, spread=360))
    assert same(*g.run(ours, g.stock(model=patched, positive=joined)))
    options = {"panorama": g.pano(), "positive": g.heading("snow", 10)}
    idle = g.ProbeImagePrompt(model=g.mini, weight=0.0)
    plain, with_idle, with_patch = g.run(*(g.views(model=model, **options) for model in (g.mini, idle, patched)))
    assert same(plain, with_idle) and differs(plain, with_patch)


def test_zero_terminal_snr_starts_from_pure_noise_and_passes_keep_their_level(g):
    zero_snr = g.ModelSamplingDiscrete(model=g.mini, sampling="v_prediction", zsnr=True)
    assert identical(*g.run(g.pano(model=zero_snr, wrap=False), g.stock(model=zero_snr)))
    views = g.views(model=g.ProbeRecord(model=zero_snr, name="zsnr"), steps=8, noise_level=0.64, structure=g.planned())
    views, calls = g.run(views, g.ProbeCalls(after=views, name="zsnr"))
    assert views.isfinite().all() and calls[0, 0] > 1000
    assert calls[8, 0] == pytest.approx(sigma_at(0.64), rel=1e-4)


def test_four_steps_at_cfg_one_hold_in_every_pass(g):
    model = g.ProbeRecord(model=g.mini, name="turbo")
    options = {"model": model, "steps": 4, "cfg": 1, "sampler_name": "lcm", "scheduler": "sgm_uniform"}
    views = g.views(panorama=g.pano(**options), **options)
    calls = g.run(g.ProbeCalls(after=views, name="turbo"))
    assert calls[:, 1].tolist() == [1] * 4 + [4] * 8  # the batch of each call: no negative, and no extra steps


@pytest.mark.parametrize(("family", "view_cells"), [("SD15", 64), ("SDXL", 128)])
def test_sizes_default_from_the_family(g, family, view_cells):
    model = g.ProbeTinyModel(family=family)
    options = {"positive": model[1], "negative": model[1], "vae": model[2], "steps": 1, "cfg": 1}
    options["model"] = g.ProbeRecord(model=model, name=family)
    (g.server.folder / "input" / "one.json").write_text(ring(40, count=1).to_json())
    views = g.views(
        panorama=g.pano(width="auto", **options), rig=g.CameraRig(rig="one.json"), sample_size="auto", **options
    )
    views, calls = g.run(views, g.ProbeCalls(after=views, name=family))
    assert views.shape == (1, 40, 40, 3)
    assert calls[:, 2:4].tolist() == [[64, 256], [view_cells, view_cells]]
    if family == "SDXL":  # the first wave of each size's embedding is its cosine
        assert torch.allclose(calls[:, [5, 5 + 256]], (8 * calls[:, 2:4]).cos(), atol=1e-3)


def test_a_stock_vae_decodes_without_a_seam_in_tiles_too(g):
    model = g.ProbeTinyModel()
    options = {"model": model, "positive": model[1], "negative": model[1], "vae": g.ProbeTinyVAE(), "steps": 1}
    options |= {"width": 1024, "height": 128}
    whole, tiled = g.run(g.pano(**options), g.pano(tiled_decode=True, **options))
    assert psnr(whole - tiled) > 20 and not torch.equal(whole, tiled)
    for picture in (whole, tiled):  # against the other boundaries between latent cells
        others = seam_ratio(picture[0].movedim(-1, 0), [360 * cell / 128 for cell in range(1, 60)])
        assert seam_ratio(picture[0].movedim(-1, 0)) < 1.2 * others


def test_a_union_controlnet_keeps_its_type_for_each_prompt(g):
    union, plan = g.ProbeAsUnion(control_net=g.mini[3], name="union"), g.StreetPlan()
    structure = None
    tile = g.SetUnionControlNetType(control_net=union, type="tile")
    segment = g.SetUnionControlNetType(control_net=union, type="segment")
    chain = (union, "segmentation"), (union, "contour"), (union, "auto"), (tile, "depth"), (segment, "segmentation")
    for control, kind in chain:
        structure = g.StructurePrompt(control_net=control, plan=plan, kind=kind, structure=structure)
    modes = g.run(g.ProbeCalls(after=g.pano(structure=structure, steps=1), name="union"))
    assert modes.flatten().tolist() == [1, 3, 1, 6, 5]


def test_trained_weights_keep_the_class_colours_that_they_learnt_through_a_union(g):
    union = g.ProbeAsUnion(control_net=g.mini[3], name="trained union")
    done = g.pam(structure=g.StructurePrompt(control_net=union, plan=g.StreetPlan(), kind="segmentation"), steps=1)
    assert g.run(g.ProbeCalls(after=done[2], name="trained union")).unique().tolist() == [5]


def test_a_controlnet_is_off_where_its_image_does_not_reach(g):
    band = g.rendered(256, 32)
    options = {"mode": "independent", "rig": g.CameraRig(rig="cube", size=64)}
    led, free = g.run(
        g.views(structure=g.StructurePrompt(control_net=g.mini[3], image=band), **options), g.views(**options)
    )
    assert differs(led[:4], free[:4]) and same(led[4:], free[4:])


def test_both_backends_paint_the_same_street(g, mini):
    options = {"structure": g.planned(seed=2), "positive": g.heading("red", 40), "seed": 3, "steps": 6}
    pano = g.pano(**options)
    pano, views = g.run(pano, g.views(panorama=pano, **options))

    structures = plan_structures(Scene(PresetStreet(seed=2).plan()), mini.controlnet, mini.controlnet)
    with torch.inference_mode():
        day, empty, red = map(mini.encode_text, ("day", "", "red"))
        backend = DiffusersBackend(mini, day, empty, 6, 2, [HeadingText(red, 40)])
        expected = sample_draft(backend, Draft(structures=structures, seed=3, width=256))
        job = Views(structures=structures, seed=3, rig=ring(64), sample_size=64, panoramas=expected)
        (street,) = paint_views(backend, job)
    assert same(pano.movedim(-1, 1), expected)
    assert same(views.movedim(-1, 1), torch.stack(street.views))

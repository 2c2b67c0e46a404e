"""Today's models, and one that the pack has never heard of, as small random ones."""

import pytest
import torch

from streetdiff_core.metrics.consistency import psnr, seam_ratio
from streetdiff_core.sampling.schedule import sigma_at
from streetdiff_core.sampling.wrapping import Turn
from tools.comfy_server import WorkflowError
from tools.schemas import Choice

from .test_samplers import ON_CPU, differs, same

FAMILIES = ["ZImage", "Flux", "Flux2", "QwenImage", "Chroma", "Krea2", "Anima", "Ernie", "Wan", "SD3", "Unknown"]


def sampling(g, family, **options):
    model = g.ProbeTransformer(family=family)
    positive = g.StreetPrompt(clip=model[1], street="a street", style="day")
    negative = g.CLIPTextEncode(clip=model[1], text="")
    return {"model": model, "positive": positive, "negative": negative, "vae": model[2], "steps": 2} | options


def ksampler(g, options, width, height, batch_size=1):
    settings = {"cfg": 2, "scheduler": "normal"} | {k: v for k, v in options.items() if k not in ("vae", "structure")}
    latent = g.EmptyLatentImage(width=width, height=height, batch_size=batch_size)
    return g.VAEDecode(samples=g.KSampler(latent_image=latent, **settings), vae=options["vae"])


@pytest.mark.parametrize("family", FAMILIES)
def test_unwrapped_and_independent_it_equals_ksampler(g, family):
    options = sampling(g, family, sampler_name="euler_ancestral" if ON_CPU else "euler", seed=3)
    ours = g.pano(wrap=False, height=128, **options), g.views(mode="independent", sample_size=128, **options)
    pano, views, stock_pano, stock_views = g.run(
        *ours, ksampler(g, options, 256, 128), ksampler(g, options, 128, 128, 8)
    )
    assert same(pano, stock_pano) and same(views, stock_views) and pano.std() > 0.01


@pytest.mark.parametrize("family", FAMILIES)
def test_it_runs_every_job_from_the_right_noise_level_in_any_chunks(g, family):
    options = sampling(g, family, steps=1, cfg=1)
    options["positive"] = g.HeadingPrompt(conditioning=options["positive"], clip=options["model"][1], text="a bus")
    options["negative"] = g.ConditioningZeroOut(conditioning=options["positive"])
    draft, options["sample_size"] = g.pano(width=512, **options), 128
    over_draft = options | {"panorama": draft, "rig": g.CameraRig(rig="sphere", size=128)}
    alone = g.views(mode=Choice("coupled", views_at_once=1), **over_draft)[2]
    sphere = g.views(**over_draft | {"model": g.ProbeRecord(model=options["model"], name=family)})[2]
    repainted = g.repaint(panorama=sphere, region=Choice("view", rig=g.aim(heading=90)), **options)
    refined = g.refine(panorama=draft, width=576, **options)
    *pictures, calls = g.run(draft, alone, sphere, repainted, refined, g.ProbeCalls(after=sphere, name=family))
    draft, alone, sphere, repainted, refined = pictures
    assert [picture.shape[1:3] for picture in pictures] == [(128, 512), *[(256, 512)] * 3, (144, 576)]
    assert same(alone, sphere, 1e-2) and all(picture.std() > 0.01 for picture in pictures)
    assert torch.equal(repainted[:, :, :256], sphere[:, :, :256]) and differs(repainted, sphere)
    assert calls[0, 0] == pytest.approx(sigma_at(0.64, is_flow=True), rel=1e-4)
    assert calls[:, 0].max() == pytest.approx(1, abs=1e-3)  # a few-step model fills the poles from pure noise


@pytest.mark.parametrize("family", ["Flux", "ZImage", "Anima"])
def test_a_heading_is_read_as_one_string_with_the_street_or_else_joined_with_all_its_options(g, family):
    options = sampling(g, family, steps=1)
    clip = options["model"][1]

    def headed(prompt, text):
        return g.pano(**options | {"positive": g.HeadingPrompt(conditioning=prompt, clip=clip, text=text, spread=360)})

    whole = g.pano(**options | {"positive": g.CLIPTextEncode(clip=clip, text="a street, day, a red bus")})
    assert same(*g.run(headed(options["positive"], "a red bus"), whole), 1e-4)
    plain = g.CLIPTextEncode(clip=clip, text="a street")
    assert not same(*g.run(headed(plain, "a red bus"), headed(plain, "a blue tram")))


def test_sigmas_give_the_stock_run_from_pure_noise_and_start_a_pass_at_its_level(g):
    options, name = sampling(g, "Flux2", preset="standard", cfg=1), "own sigmas"
    sigmas = g.Flux2Scheduler(steps=3)
    stock = g.SamplerCustom(
        **{key: options[key] for key in ("model", "positive", "negative", "cfg")},
        sampler=g.KSamplerSelect(sampler_name="euler"),
        sigmas=sigmas,
        latent_image=g.EmptyFlux2LatentImage(width=512, height=128),
    )
    draft = g.pano(**options, sigmas=sigmas, wrap=False, width=512)
    assert same(*g.run(draft, g.VAEDecode(samples=stock, vae=options["vae"])))
    options["model"] = g.ProbeRecord(model=options["model"], name=name)
    done = g.pano(**options, sigmas=sigmas, panorama=draft, width=512, noise_level=0.6)
    used = g.run(g.ProbeCalls(after=done, name=name))[:, 0]
    assert (
        len(used) == 3 and used[0] == pytest.approx(sigma_at(0.6, is_flow=True), rel=1e-4) and (used.diff() < 0).all()
    )


def test_a_draft_from_the_plans_render_has_its_geometry_with_no_control_model(g):
    render = g.rendered(512, 256, plan=g.StreetPlan(seed=3))[4]
    other = g.rendered(512, 256, plan=g.StreetPlan(seed=3, camera_heading=40))[4]
    draft, gentle, render, other = g.run(
        *(g.pano(panorama=render, width=512, steps=8, **own) for own in ({}, {"noise_level": 0.2})), render, other
    )
    assert draft.shape == (1, 256, 512, 3) and psnr(gentle - render) > psnr(draft - render) > psnr(draft - other) + 2
    assert seam_ratio(draft[0].movedim(-1, 0)) < 2


def test_a_compiled_model_keeps_its_headings(g):
    compiled, options = g.ProbeCompiled(model=g.mini), {"steps": 1, "cfg": 1, "width": 128}
    plain, night = g.run(
        *(g.pano(model=compiled, positive=p, **options) for p in (g.text("day"), g.heading("night", 90)))
    )
    change = (plain - night).abs().mean((0, 1, 3))
    assert same(plain, g.run(g.pano(**options))) and change[90:102].mean() > 0.02 and change[:64].max() < 0.01


@pytest.mark.parametrize("family", ["ZImage", "Flux", "Flux2", "QwenImage", "Krea2", "Anima", "Wan"])
def test_the_panorama_wraps(g, family):
    options = sampling(g, family, steps=6, cfg=1)
    model = g.ProbeEstimates(model=g.ProbeBlurrer(model=options["model"]), name=f"wrap {family}")
    ratios = []
    for wrap in (True, False):
        panorama = g.pano(**options | {"model": model, "wrap": wrap, "width": 512})
        ratios.append(seam_ratio(g.run(g.ProbeCalls(after=panorama, name=f"wrap {family}"))[-1, 2]))
    assert ratios[0] < 1.2 and ratios[1] > 3


def test_a_turn_moves_cells_and_tokens_alike_and_comes_back():
    cells = torch.rand(2, 3, 4, 32)
    turns = [Turn(32, 2, step) for step in range(6)]
    assert len({turn.shift for turn in turns}) == 6
    for turn in turns:
        assert torch.equal(turn.back(turn.cells(cells)), cells)
        assert torch.equal(turn.tokens(cells[..., ::2].flatten(2).mT), turn.cells(cells)[..., ::2].flatten(2).mT)


def test_a_film_vae_decodes_without_a_seam_in_tiles_too(g):
    options = sampling(g, "QwenImage", width=1024, height=128, steps=1)
    whole, tiled = g.run(g.pano(**options), g.pano(tiled_decode=True, **options))
    assert psnr(whole - tiled) > 25
    for picture in (whole[0].movedim(-1, 0), tiled[0].movedim(-1, 0)):  # against other boundaries between tokens
        assert seam_ratio(picture) < 1.2 * seam_ratio(picture, [360 * token / 64 for token in range(1, 30)])


@pytest.mark.parametrize("family", FAMILIES)
def test_text_for_a_heading_changes_that_side_only(g, family):
    options = sampling(g, family, steps=1, width=512)
    heading = g.HeadingPrompt(conditioning=options["positive"], clip=options["model"][1], text="a red bus", heading=90)
    plain, led = g.run(g.pano(**options), g.pano(**options | {"positive": heading}))
    change = (plain - led).abs().mean((0, 1, 3))
    assert change[360:408].mean() > 20 * change[104:152].mean() and change.max() > 1e-4


@pytest.mark.parametrize("family", ["Flux", "QwenImage"])
def test_its_controlnet_guides_as_the_stock_node_does_and_only_where_the_image_reaches(g, family):
    options = sampling(g, family)
    control, hint = options["model"][3], g.rendered()
    structure = g.StructurePrompt(control_net=control, image=hint, kind="tile")
    prompts = {name: options[name] for name in ("positive", "negative", "vae")}
    led = g.ControlNetApplyAdvanced(control_net=control, image=hint, strength=0.7, **prompts)
    stock = g.pano(wrap=False, **options | {"positive": led, "negative": led[1]})
    assert same(*g.run(g.pano(wrap=False, structure=structure, **options), stock))
    assert differs(*g.run(g.pano(structure=structure, **options), g.pano(**options)))
    options |= {"mode": "independent", "rig": g.CameraRig(rig="sphere", size=64)}
    led, free = g.run(g.views(structure=structure, **options), g.views(**options))
    at_poles = (led - free)[8:].abs()  # the image reaches their corners
    assert differs(led[:8], free[:8]) and at_poles[:, 24:40, 24:40].mean() < at_poles[:, :16, :16].mean() / 2


REFUSALS = {
    "model is an inpainting checkpoint": lambda g: g.pano(**sampling(g, "FluxFill")),
    "model is split over several GPUs": lambda g: g.pano(model=g.ProbeSplit(model=g.mini)),
    "sigmas set the steps": lambda g: g.pano(sigmas=g.BasicScheduler(model=g.mini)),
    "vae does not belong to QwenImage": lambda g: g.pano(**sampling(g, "QwenImage", vae=g.ProbeTransformer()[2])),
    "negative was not encoded for Flux": lambda g: g.pano(**sampling(g, "Flux", negative=g.text(""))),
    "made for the mini, but the model is Flux": lambda g: g.pano(**sampling(g, "Flux", structure=g.planned())),
    "made for the mini, but the model is SD3": lambda g: g.pano(**sampling(g, "SD3", structure=g.planned())),
    "the mini.*Flux": lambda g: g.pam(**sampling(g, "Flux"), panorama_model=None),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal(g, message):
    with pytest.raises(WorkflowError, match=message):
        g.run(REFUSALS[message](g))

"""Transformer models, as small random copies of the real architectures."""

import pytest
import torch

from streetdiff_core.metrics.consistency import psnr, seam_ratio
from streetdiff_core.sampling.schedule import sigma_at
from streetdiff_core.sampling.wrapping import Turn
from tools.comfy_server import WorkflowError
from tools.schemas import Choice

from .test_samplers import differs, same

FAMILIES = ["Flux", "Flux2", "QwenImage", "SD3"]


def sampling(g, family, **options):
    model = g.ProbeTransformer(family=family)
    positive = g.StreetPrompt(clip=model[1], street="a street", style="day")
    negative = g.CLIPTextEncode(clip=model[1], text="")
    return {"model": model, "positive": positive, "negative": negative, "vae": model[2], "steps": 2} | options


@pytest.mark.parametrize("family", FAMILIES)
def test_uncoupled_it_equals_ksampler(g, family):
    options = sampling(g, family, sampler_name="euler_ancestral", seed=3)
    vae, ours = (
        options["vae"],
        [g.pano(wrap=False, height=128, **options), g.views(mode="independent", sample_size=128, **options)],
    )
    del options["vae"]
    latents = [g.EmptyLatentImage(width=256, height=128), g.EmptyLatentImage(width=128, height=128, batch_size=8)]
    stock = [
        g.VAEDecode(samples=g.KSampler(latent_image=x, cfg=2, scheduler="normal", **options), vae=vae) for x in latents
    ]
    pano, views, stock_pano, stock_views = g.run(*ours, *stock)
    assert same(pano, stock_pano) and same(views, stock_views) and pano.std() > 0.01


@pytest.mark.parametrize("family", FAMILIES)
def test_it_paints_a_whole_sphere_from_the_right_noise_level_in_any_chunks(g, family):
    options = sampling(g, family, sample_size=128, steps=4, cfg=1, rig=g.CameraRig(rig="sphere", size=128))
    options["panorama"] = g.image(torch.rand(1, 3, 128, 512))
    alone = g.views(mode=Choice("coupled", views_at_once=1), **options)
    together = g.views(**options | {"model": g.ProbeRecord(model=options["model"], name=family)})
    alone, together, calls = g.run(alone[2], together[2], g.ProbeCalls(after=together, name=family))
    assert together.shape == (1, 256, 512, 3) and same(alone, together, 1e-2)
    assert calls[0, 0] == pytest.approx(sigma_at(0.64) / (1 + sigma_at(0.64)), rel=1e-4)


@pytest.mark.parametrize("family", ["Flux", "QwenImage"])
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


@pytest.mark.parametrize("family", ["Flux", "QwenImage"])
def test_text_for_a_heading_changes_that_side_only(g, family):
    options = sampling(g, family, steps=1, width=512)
    masked = g.ProbeMasked(conditioning=options["positive"]) if family == "QwenImage" else options["positive"]
    heading = g.HeadingPrompt(conditioning=masked, clip=options["model"][1], text="a red bus", heading=90)
    plain, led = g.run(g.pano(**options), g.pano(**options | {"positive": heading}))
    change = (plain - led).abs().mean((0, 1, 3))
    assert change[360:408].mean() > 20 * change[104:152].mean() and change.max() > 1e-4


@pytest.mark.parametrize("family", ["Flux", "QwenImage"])
def test_its_controlnet_leads_as_the_stock_node_does_and_only_where_the_image_reaches(g, family):
    options = sampling(g, family)
    control, hint = options["model"][3], g.rendered()
    structure = g.StructurePrompt(control_net=control, image=hint)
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
    "model is AuraFlow, which cannot be sampled here. Load one of": lambda g: g.pano(**sampling(g, "AuraFlow")),
    "model is an inpainting": lambda g: g.pano(**sampling(g, "FluxInpaint")),
    "vae does not belong to Qwen-Image": lambda g: g.pano(**sampling(g, "QwenImage", vae=g.ProbeTransformer()[2])),
    "negative was not encoded for Flux": lambda g: g.pano(**sampling(g, "Flux", negative=g.text(""))),
    "made for the mini, but the model is Flux": lambda g: g.pano(**sampling(g, "Flux", structure=g.planned())),
    "ControlNets cannot lead SD3": lambda g: g.pano(**sampling(g, "SD3", structure=g.planned())),
    "the mini.*Flux": lambda g: g.pam(**sampling(g, "Flux"), panorama_model=None),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal(g, message):
    with pytest.raises(WorkflowError, match=message):
        g.run(REFUSALS[message](g))

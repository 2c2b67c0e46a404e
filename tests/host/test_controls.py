"""One Structure Prompt for ControlNets, model patches, concatenated latents and references; inpainting; styles."""

import json
from uuid import uuid4

import pytest
import torch

from streetdiff_core.geometry.rigs import ring
from streetdiff_core.geometry.sphere import Sphere, turn
from tools.comfy_server import WorkflowError
from tools.schemas import Choice

from .test_models import ksampler, sampling
from .test_samplers import differs, same

HELD = Choice("control model", strength=1, end_percent=1)


def net(name):
    return lambda g: {"control_net": g.ProbeTinyControlNet(family=name), "control": HELD}


def patch(name):
    return lambda g: {"model_patch": g.ProbeModelPatch(kind=name), "control": HELD}


# Each kind of control: its model's family, and the Structure Prompt's inputs.
CONTROLS = {
    "Flux ControlNet": ("Flux", net("Flux")),
    "Qwen ControlNet": ("QwenImage", net("QwenImage")),
    "Qwen Fun ControlNet": ("QwenImage", net("QwenImageFun")),
    "Z-Image patch": ("ZImage", patch("ZImageFun2")),
    "Qwen patch": ("QwenImage", patch("QwenDiffSynth")),
    "Anima patch": ("Anima", patch("AnimaLLLite")),
    "concatenated": ("FluxDepth", lambda g: {"control": "concatenated latent"}),
    "reference": ("Flux2", lambda g: {"control": "reference latent"}),
    "Krea 2 reference": ("Krea2", lambda g: {"control": "reference latent"}),
}


def guided(g, name, **source):
    family, inputs = CONTROLS[name]
    return sampling(g, family, structure=g.StructurePrompt(**inputs(g), **source, kind="depth"))


def bright_at(g, heading, level=1.0):
    """A depth band that is dark but for 16° round a heading."""
    is_near = turn(Sphere(512, 128).headings() - heading).abs() < 8
    return g.image((0.2 + (level - 0.2) * is_near).expand(1, 3, 128, -1))


@pytest.mark.parametrize("name", CONTROLS)
def test_a_views_hint_changes_that_view_alone_however_many_are_sampled_at_once(g, name):
    (g.server.folder / "input/apart.json").write_text(ring(128, 4, 60).to_json())

    def views(level, at_once):
        options = guided(g, name, image=bright_at(g, 270, level))
        mode = Choice("independent", views_at_once=at_once)
        return g.run(g.views(**options, rig=g.CameraRig(rig="apart.json"), sample_size=128, mode=mode))

    plain, changed = views(0.2, 4), views(1, 4)
    assert same(plain[:3], changed[:3]) and not same(plain[3], changed[3], 1e-2)
    assert same(changed, views(1, 1))


@pytest.mark.parametrize("name", list(CONTROLS)[:-1])
def test_turning_the_plan_turns_the_panorama(g, name):
    """The picture to match is unwrapped, so a hint that is not turned with its latent fails too."""

    def effect(heading, wrap):
        """What the plan adds to a blank hint's picture, in cells, without what whole rows share."""

        def panorama(**source):
            options = guided(g, name, **source) | {"cfg": 1, "width": 512, "wrap": wrap}
            model = g.ProbeEcho if name == "reference" else g.ProbeNoiseless  # random weights attend everywhere alike
            return g.pano(**options | {"model": model(model=options["model"])})

        plan, blank = g.StreetPlan(street_type="T-junction", camera_heading=heading), torch.zeros(1, 3, 128, 512)
        with_plan, without = g.run(panorama(plan=plan), panorama(image=g.image(blank)))
        cells = torch.nn.functional.avg_pool2d((with_plan - without)[0].movedim(-1, 0), 16)
        return cells - cells.mean(2, keepdim=True)

    ahead, turned = effect(0, wrap=False), effect(90, wrap=True)
    likeness = [(ahead.roll(-shift, 2) * turned).sum() for shift in range(32)]
    assert torch.stack(likeness).argmax() == 8


STOCK_WAYS = {
    "Z-Image patch": lambda g, o, hint: {
        "model": g.ZImageFunControlnet(
            model=o["model"], model_patch=g.ProbeModelPatch(kind="ZImageFun2"), vae=o["vae"], image=hint
        )
    },
    "concatenated": lambda g, o, hint: dict(
        zip(
            ("positive", "negative"),
            map(g.InstructPixToPixConditioning(**prompts(o), vae=o["vae"], pixels=hint).__getitem__, (0, 1)),
            strict=True,
        )
    ),
    "reference": lambda g, o, hint: {
        name: g.ReferenceLatent(conditioning=link, latent=g.VAEEncode(pixels=hint, vae=o["vae"]))
        for name, link in prompts(o).items()
    },
}


def prompts(options):
    return {name: options[name] for name in ("positive", "negative")}


@pytest.mark.parametrize("name", STOCK_WAYS)
def test_unwrapped_it_equals_the_stock_nodes(g, name):
    hint = bright_at(g, 30)
    ours, plain = guided(g, name, image=hint), sampling(g, CONTROLS[name][0])
    stock = ksampler(g, plain | STOCK_WAYS[name](g, plain, hint), 512, 128)
    assert same(*g.run(g.pano(**ours, wrap=False, width=512), stock))


@pytest.mark.parametrize("name", ["Flux ControlNet", "Z-Image patch"])
def test_a_guide_lets_go_before_the_last_steps_unless_it_is_told_to_hold(g, name):
    def estimates(control):
        family, inputs = CONTROLS[name]
        structure = control and g.StructurePrompt(**inputs(g) | {"control": control}, plan=g.StreetPlan())
        options, log = sampling(g, family, structure=structure, steps=12, cfg=1), uuid4().hex
        done = g.pano(**options | {"model": g.ProbeEstimates(model=options["model"], name=log)})
        return g.run(g.ProbeCalls(after=done, name=log))[:, 2]

    auto, held = estimates(Choice("control model", strength=1)), estimates(HELD)
    assert same(auto[:8], held[:8]) and differs(auto[-1], held[-1]) and differs(auto[0], estimates(None)[0])


def test_a_flux_union_gets_its_own_mode_numbers_whatever_the_stock_node_says(g):
    union, options, hint = g.ProbeTinyControlNet(family="FluxUnion"), sampling(g, "Flux"), bright_at(g, 0)

    def stock(xinsir_type):
        typed = g.SetUnionControlNetType(control_net=union, type=xinsir_type)
        applied = g.ControlNetApplyAdvanced(control_net=typed, image=hint, vae=options["vae"], **prompts(options))
        return ksampler(g, options | {"positive": applied, "negative": applied[1]}, 512, 128)

    as_told = g.SetUnionControlNetType(control_net=union, type="depth")  # which is 1 there, and 2 here
    structure = g.StructurePrompt(control_net=as_told, image=hint, kind="depth", control=HELD)
    ours, mode_2, mode_1 = g.run(
        g.pano(**options, structure=structure, wrap=False, width=512), stock("hed/pidi/scribble/ted"), stock("depth")
    )
    assert same(ours, mode_2) and not same(ours, mode_1)


def test_a_model_without_classes_never_gets_their_colours(g):
    def panorama(kind, **source):
        structure = g.StructurePrompt(**patch("ZImageFun")(g), **source, kind=kind)
        picture = g.run(g.pano(**sampling(g, "ZImage"), structure=structure))
        return picture, json.dumps(g.history["outputs"].get(structure.node))

    for source, suitable in (
        ({"plan": g.StreetPlan()}, "depth"),
        ({"image": g.rendered()}, "contour from segmentation"),
    ):
        (asked, notice), (auto, _), (expected, _) = (panorama(k, **source) for k in ("segmentation", "auto", suitable))
        assert torch.equal(asked, expected) and torch.equal(auto, expected) and f"is given {suitable}" in notice


INPAINTERS = {
    "SD1.5 ControlNet": ("SD15", net("SD15")),
    "Flux ControlNet": ("Flux", net("FluxInpainting")),
    "Qwen ControlNet": ("QwenImage", net("QwenImageInpainting")),
    "Z-Image patch": ("ZImage", patch("ZImageFun2")),
    "Qwen patch": ("QwenImage", patch("QwenDiffSynthInpainting")),
    "Anima patch": ("Anima", patch("AnimaLLLiteInpainting")),
    "Flux Fill": ("FluxFill", None),
    "9-channel SD": ("inpaint", None),
}


def inpainting(g, name):
    family, inputs = INPAINTERS[name]
    structure = inputs and g.StructurePrompt(**inputs(g), kind="inpaint")
    if family not in ("SD15", "inpaint"):
        return sampling(g, family, structure=structure)
    model = g.ProbeTinyModel(family=family)
    return {"model": model, "positive": model[1], "negative": model[1], "vae": model[2], "structure": structure}


def masked(g, columns):
    mask = torch.zeros(1, 3, 128, 512)
    mask[..., 40:88, columns] = 1
    return mask[0, 0] > 0, Choice("mask", mask=g.ImageToMask(image=g.image(mask)))


@pytest.mark.parametrize("columns", [slice(230, 280), slice(60, 450)], ids=["one view", "band and ring"])
@pytest.mark.parametrize("name", INPAINTERS)
def test_an_inpainter_acts_in_a_masked_pass_and_all_else_stays(g, name, columns):
    before, (inside, region) = (
        torch.rand(1, 3, 128, 512, generator=torch.Generator().manual_seed(0)),
        masked(g, columns),
    )
    options = inpainting(g, name) | {"panorama": g.image(before), "region": region, "sample_size": 128, "steps": 1}
    after = g.run(g.repaint(**options))[0]
    assert torch.equal(after[~inside], before[0].movedim(0, -1)[~inside]) and after[inside].isfinite().all()
    without = g.run(g.repaint(**options | {"structure": None}))[0] if options["structure"] else before[0].movedim(0, -1)
    assert differs(after[inside], without[inside])


@pytest.mark.parametrize(("name", "level"), [("SD1.5 ControlNet", -1), ("union", 0), ("Flux ControlNet", 0)])
def test_an_inpainting_controlnet_sees_the_view_with_its_hole_blanked(g, name, level):
    options, log = inpainting(g, name if name in INPAINTERS else "SD1.5 ControlNet"), uuid4().hex
    control = g.ProbeTinyControlNet(family="FluxInpainting" if "Flux" in name else "SD15")
    control = g.ProbeAsUnion(control_net=control, name=f"{log} mode") if name == "union" else control
    options["structure"] = g.StructurePrompt(control_net=g.ProbeHints(control_net=control, name=log), kind="inpaint")
    grey, region = g.image(torch.full((1, 3, 128, 512), 0.4)), masked(g, slice(230, 280))[1]
    done = g.repaint(**options | {"steps": 1}, panorama=grey, region=region, sample_size=128)
    hint = g.run(g.ProbeCalls(after=done, name=log))[0, 0]
    assert (hint[:, 50:78, 50:78] == level).all() and (hint[:, :8] - 0.4).abs().max() < 1e-3
    assert name != "union" or g.run(g.ProbeCalls(after=done, name=f"{log} mode")).unique().tolist() == [7]


def test_the_poles_are_inpainted_and_the_ring_is_not(g):
    options = inpainting(g, "Z-Image patch") | {"rig": g.CameraRig(rig="sphere", size=128), "sample_size": 128}
    options |= {"panorama": g.image(torch.full((1, 3, 128, 512), 0.4)), "steps": 1, "cfg": 1}
    inpainted, plain = (g.run(g.views(**options | own)[2])[0] for own in ({}, {"structure": None}))
    assert same(inpainted[100:156], plain[100:156]) and differs(inpainted[:30], plain[:30])


@pytest.mark.parametrize("way", ["style model", "biased style model", "reference"])
def test_a_style_picture_holds_in_every_view_and_in_the_panorama(g, way):
    def pictures(level):
        options, picture = (
            sampling(g, "Flux2" if way == "reference" else "Flux"),
            g.image(torch.full((1, 3, 64, 64), level)),
        )
        positive = g.HeadingPrompt(conditioning=options["positive"], clip=options["model"][1], text="bus", spread=360)
        if way == "reference":
            positive = g.ReferenceLatent(conditioning=positive, latent=g.VAEEncode(pixels=picture, vae=options["vae"]))
        else:
            style = g.ProbeStyle(image=picture)
            bias = {"strength": 0.5, "strength_type": "attn_bias"} if way.startswith("biased") else {}
            positive = g.StyleModelApply(conditioning=positive, style_model=style, clip_vision_output=style[1], **bias)
        options |= {"positive": positive, "steps": 1}
        views = g.views(**options, mode="independent", rig=g.CameraRig(rig="cube", size=128), sample_size=128)
        views, panorama = g.run(views, g.pano(**options))
        return [*views, panorama]

    assert not any(same(dark, light) for dark, light in zip(pictures(0.1), pictures(0.9), strict=True))


def test_text_that_is_concatenated_later_stays_out_of_the_sky(g):
    options = sampling(g, "Flux", mode="independent", rig=g.CameraRig(rig="cube", size=64), steps=1)
    more = g.CLIPTextEncode(clip=options["model"][1], text="a red bus and a tram")
    longer = g.ConditioningConcat(conditioning_to=options["positive"], conditioning_from=more)
    plain, with_more = g.run(g.views(**options), g.views(**options | {"positive": longer}))
    assert same(plain[4:], with_more[4:]) and not same(plain[0], with_more[0])


def flat(name):
    def build(g):
        options = sampling(g, CONTROLS[name][0])
        return g.views(**options | STOCK_WAYS[name](g, options, bright_at(g, 0)), mode="independent")

    return build


def with_structure(family, **inputs):
    def build(g):
        links = {name: value(g) if callable(value) else value for name, value in inputs.items()}
        return g.pano(**sampling(g, family), structure=g.StructurePrompt(plan=g.StreetPlan(), **links))

    return build


REFUSALS = {
    "model has a control patch.*Structure Prompt": flat("Z-Image patch"),
    "positive carries a concatenated picture.*Structure Prompt": flat("concatenated"),
    "made for another model, but the model is Flux2": with_structure(
        "Flux2", control_net=lambda g: g.ProbeTinyControlNet(family="Flux")
    ),
    "made for another model, but the model is ZImage": with_structure(
        "ZImage", control_net=lambda g: g.ProbeTinyControlNet(family="Flux")
    ),
    "made for another model, but the model is Krea2": with_structure(
        "Krea2", control_net=lambda g: g.ProbeTinyControlNet(family="QwenImageFun")
    ),
    "model_patch was made for another model than Flux": with_structure(
        "Flux", model_patch=lambda g: g.ProbeModelPatch()
    ),
    "concatenated latent, which this Flux model does not take": with_structure("Flux", control="concatenated latent"),
    "reference latent, which .* does not take": with_structure("Ernie", control="reference latent"),
    "Connect either control_net or model_patch": with_structure("Flux"),
    "control_net is an inpainting model": with_structure(
        "Flux", control_net=lambda g: g.ProbeTinyControlNet(family="FluxInpainting")
    ),
    "does not say which hints it reads": with_structure("Flux", control_net=lambda g: g.ProbeTinyControlNet()),
    "model_patch cannot inpaint": lambda g: g.pano(
        structure=g.StructurePrompt(**patch("ZImageFun")(g), kind="inpaint")
    ),
    "nothing here has a hole to fill": lambda g: g.pano(**inpainting(g, "Z-Image patch")),
    "compiled, and would keep the first view's": lambda g: g.pano(
        **(options := guided(g, "Z-Image patch", plan=g.StreetPlan()))
        | {"model": g.ProbeCompiled(model=options["model"])}
    ),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal(g, message):
    with pytest.raises(WorkflowError, match=message):
        g.run(REFUSALS[message](g))

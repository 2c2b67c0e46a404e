"""The small random models, under stock nodes alone: a test of the pack means little if its model ignores an input."""

import pytest
import torch

FAMILIES = ["ZImage", "Flux", "Flux2", "QwenImage", "Chroma", "Krea2", "Anima", "Ernie", "Wan", "SD3"]
FAMILIES += ["FluxFill", "FluxDepth", "AuraFlow", "Unknown"]
SIZE = 128


class Stock:
    """One model's links, and KSampler's picture with any of them replaced."""

    def __init__(self, g, family):
        self.g = g
        if family in ("SD15", "SDXL", "inpaint"):
            self.model = g.ProbeTinyModel(family=family)
            self.positive = self.negative = self.model[1]
        else:
            self.model = g.ProbeTransformer(family=family)
            self.positive, self.negative = self.text("a street by day"), self.text("")
        self.vae = self.model[2]
        self.prompts = {"positive": self.positive, "negative": self.negative, "vae": self.vae}

    def text(self, text):
        return self.g.CLIPTextEncode(clip=self.model[1], text=text)

    def picture(self, **options):
        inputs = {"model": self.model, "positive": self.positive, "negative": self.negative, "steps": 2, "cfg": 2}
        inputs["latent_image"] = self.g.EmptyLatentImage(width=SIZE, height=SIZE)
        return self.g.VAEDecode(samples=self.g.KSampler(**inputs | options), vae=self.vae)

    def led_by(self, prompts):
        return self.picture(positive=prompts, negative=prompts[1])


def blocks(g, seed):
    colours = torch.rand(1, 3, 4, 4, generator=torch.Generator().manual_seed(seed))
    return g.image(torch.nn.functional.interpolate(colours, SIZE))


def mask(g, seed):
    return g.ThresholdMask(mask=g.ImageToMask(image=blocks(g, seed), channel="red"))


def assert_each_differs_from_the_first(g, *links):
    first, *others = g.run(*links)
    for picture in (first, *others):
        assert picture.shape == (1, SIZE, SIZE, 3) and picture.isfinite().all()
        assert ((picture == 0) | (picture == 1)).float().mean() < 0.1
    assert min((first - other).abs().mean() for other in others) > 0.005


@pytest.mark.parametrize("family", FAMILIES)
def test_the_prompt_and_the_noise_matter(g, family):
    stock = Stock(g, family)
    other_text = stock.picture(positive=stock.text("deep snow at night"))
    assert_each_differs_from_the_first(g, stock.picture(), other_text, stock.picture(seed=1))


@pytest.mark.parametrize("family", ["Flux", "Flux2", "QwenImage", "Krea2"])
def test_a_reference_latent_matters(g, family):
    stock = Stock(g, family)

    def picture(seed):
        latent = g.VAEEncode(pixels=blocks(g, seed), vae=stock.vae)
        positive = g.ReferenceLatent(conditioning=stock.positive, latent=latent)
        if family == "Krea2":  # it ignores references until it is given a method
            positive = g.FluxKontextMultiReferenceLatentMethod(conditioning=positive, reference_latents_method="index")
        return stock.picture(positive=positive)

    assert_each_differs_from_the_first(g, picture(0), picture(1), stock.picture())


@pytest.mark.parametrize(
    ("family", "kind"),
    [(family, family) for family in ("SD15", "SDXL", "Flux", "QwenImage")] + [("QwenImage", "QwenImageFun")],
)
def test_a_controlnets_hint_matters(g, family, kind):
    stock, control = Stock(g, family), g.ProbeTinyControlNet(family=kind)
    led = [g.ControlNetApplyAdvanced(control_net=control, image=blocks(g, seed), **stock.prompts) for seed in (0, 1)]
    assert_each_differs_from_the_first(g, *map(stock.led_by, led), stock.picture())


def test_a_flux_unions_hint_and_mode_matter(g):
    stock, union = Stock(g, "Flux"), g.ProbeTinyControlNet(family="FluxUnion")

    def picture(seed, mode):
        control = g.SetUnionControlNetType(control_net=union, type=mode)
        return stock.led_by(g.ControlNetApplyAdvanced(control_net=control, image=blocks(g, seed), **stock.prompts))

    assert_each_differs_from_the_first(g, picture(0, "depth"), picture(1, "depth"), picture(0, "openpose"))


def assert_picture_and_mask_matter(g, paint):
    seeds = [(0, 2), (1, 2), (0, 3)]
    assert_each_differs_from_the_first(g, *(paint(blocks(g, first), mask(g, second)) for first, second in seeds))


@pytest.mark.parametrize("family", ["Flux", "QwenImage"])
def test_an_inpainting_controlnets_picture_and_mask_matter(g, family):
    stock = Stock(g, family)
    links = {"control_net": g.ProbeTinyControlNet(family=f"{family}Inpainting"), **stock.prompts}
    assert_picture_and_mask_matter(
        g, lambda image, mask: stock.led_by(g.ControlNetInpaintingAliMamaApply(image=image, mask=mask, **links))
    )


@pytest.mark.parametrize("family", ["inpaint", "FluxFill"])
def test_an_inpainting_models_picture_and_mask_matter(g, family):
    stock = Stock(g, family)
    assert_picture_and_mask_matter(
        g, lambda image, mask: stock.led_by(g.InpaintModelConditioning(pixels=image, mask=mask, **stock.prompts))
    )


def test_a_concatenated_hint_matters(g):
    stock = Stock(g, "FluxDepth")
    led = [g.InstructPixToPixConditioning(pixels=blocks(g, seed), **stock.prompts) for seed in (0, 1)]
    assert_each_differs_from_the_first(g, *map(stock.led_by, led))


def patched(g, stock, node, kind, **inputs):
    inputs |= {"vae": stock.vae} if "vae" in g.server.inputs(node) else {}
    return stock.picture(model=g.add(node, model=stock.model, model_patch=g.ProbeModelPatch(kind=kind), **inputs))


@pytest.mark.parametrize(
    ("family", "node", "kind"),
    [
        ("ZImage", "ZImageFunControlnet", "ZImageFun"),
        ("ZImage", "ZImageFunControlnet", "ZImageFun2"),
        ("QwenImage", "QwenImageDiffsynthControlnet", "QwenDiffSynth"),
        ("Anima", "AnimaLLLiteApply", "AnimaLLLite"),
    ],
)
def test_a_model_patchs_hint_matters(g, family, node, kind):
    stock = Stock(g, family)
    led = [patched(g, stock, node, kind, image=blocks(g, seed)) for seed in (0, 1)]
    assert_each_differs_from_the_first(g, *led, stock.picture())


@pytest.mark.parametrize(
    ("family", "node", "kind", "socket"),
    [
        ("ZImage", "ZImageFunControlnet", "ZImageFun2", "inpaint_image"),
        ("QwenImage", "QwenImageDiffsynthControlnet", "QwenDiffSynthInpainting", "image"),
        ("Anima", "AnimaLLLiteApply", "AnimaLLLiteInpainting", "image"),
    ],
)
def test_an_inpainting_patchs_picture_and_mask_matter(g, family, node, kind, socket):
    stock = Stock(g, family)
    assert_picture_and_mask_matter(g, lambda image, mask: patched(g, stock, node, kind, mask=mask, **{socket: image}))


def test_a_style_picture_matters(g):
    stock = Stock(g, "Flux")

    def picture(seed):
        style = g.ProbeStyle(image=blocks(g, seed))
        styled = g.StyleModelApply(conditioning=stock.positive, style_model=style, clip_vision_output=style[1])
        return stock.picture(positive=styled)

    assert_each_differs_from_the_first(g, picture(0), picture(1), stock.picture())

"""A long day in one ComfyUI, among stock nodes."""

import random
from uuid import uuid4

import pytest
import torch

from tools.schemas import Choice

from .test_living_in_the_host import watch

PATCHES = {
    "LoRA": lambda g: g.LoraLoaderModelOnly(model=g.mini, lora_name="streetdiff-mini-views.safetensors"),
    "FreeU": lambda g: g.FreeU(model=g.mini),  # V2 divides by zero on a map of one cell
    "PAG": lambda g: g.PerturbedAttentionGuidance(model=g.mini),
}


def samplers(g, size=32):
    """Each takes a model and settings. All share their other inputs, which the host therefore caches."""
    picture = g.image(torch.rand(1, 3, 64, 128, generator=torch.Generator().manual_seed(0)))
    rig, mask = g.CameraRig(rig="car", size=32), g.SolidMask(width=128, height=64)
    shared = {"positive": g.heading("snow", 0, g.street()), "structure": g.planned(), "negative": g.text("")}
    views, lora = shared | {"panorama": picture, "sample_size": size}, "streetdiff-mini-views.safetensors"

    def adapted(model):
        return g.CameraLoRA(model=model, clip=g.mini[1], lora_name=lora)

    def pam(model, **own):
        return g.pam(**g.loras(model=model), sample_size=size, **shared, **own)

    return [*shared.values(), picture, mask], {
        "panorama": lambda **own: g.pano(width=4 * size, **shared, **own),
        "views": lambda **own: g.views(**views, **own),
        "repaint": lambda **own: g.repaint(region=Choice("mask", mask=mask), **views, **own),
        "cameras": lambda model, **own: g.cameras(model=adapted(model), rig=rig, **views, **own),
        "PAM": pam,
    }


def test_fifty_mixed_runs_with_cancels_and_lack_of_memory_leave_nothing_behind(g):
    (inputs, kinds), rng, endings = samplers(g), random.Random(0), []
    bundle = g.mini
    for link in (g.mini[1], g.mini[2], g.mini[3], g.weights(), *inputs):
        bundle = g.ProbePair(first=bundle, second=link)
    base = dict(g.prompt)

    def run(kind, fate, seed):
        g.prompt = dict(base)
        model = g.ProbeSmallMemory(model=g.mini, most=0) if fate == "error" else rng.choice([*PATCHES.values()])(g)
        done = kinds[kind](model=model, seed=seed, steps=500 if fate == "interrupted" else 1)
        return watch(g.server, g.saving(done)[0], cancel=fate == "interrupted")[2]

    def state():
        """A stock picture; a digest of the inputs and of their models' patches; the bytes of all live tensors."""
        g.prompt = dict(base)
        latent = g.ProbeFresh(value=g.EmptyLatentImage(width=128, height=32), nonce=uuid4().hex)
        probe = g.ProbeState(value=bundle, after=(picture := g.stock(latent=latent)))
        found = g.run(picture, probe, probe[1])
        return found, g.history["events"]["execution_cached"]["nodes"]

    first, _ = state()
    logged = len((log := g.server.folder / "server.log").read_bytes())
    for kind in kinds:
        run(kind, "success", 0)
    warm, _ = state()
    for number in range(50):
        fate = ("success", "interrupted", "error")[number % 3]
        endings.append((run([*kinds][number % 5], fate, 1 + number), f"execution_{fate}"))
    last, cached = state()
    assert all(found == wanted for found, wanted in endings) and {link.node for link in inputs} <= set(cached)
    assert torch.equal(first[0], last[0]) and torch.equal(first[1], last[1])
    assert last[2] - warm[2] < 2**20 and b"memory leak" not in log.read_bytes()[logged:]


@pytest.mark.parametrize("kind", ["panorama", "views", "PAM"])
def test_stock_patches_each_have_their_effect(g, kind):
    sample, options = samplers(g, 64)[1][kind], {"steps": 3}
    plain, *patched = g.run(*(sample(model=model, **options) for model in (g.mini, *(f(g) for f in PATCHES.values()))))
    assert all(picture.isfinite().all() and (picture - plain).abs().mean() > 1e-4 for picture in patched)


def test_apply_controlnet_chains_with_a_structure_prompt_in_the_pano_branch(g):
    links = {"control_net": g.mini[3], "plan": (plan := g.StreetPlan())}
    texts, hint = {"positive": g.text("day"), "negative": g.text("")}, g.rendered(plan=plan)
    applied = g.ControlNetApplyAdvanced(**texts, control_net=g.mini[3], image=hint, strength=0.7)
    lines = g.StructurePrompt(**links, kind="contour", control=Choice("control model", strength=0.5))
    mixed = g.pano(positive=applied, negative=applied[1], structure=lines)
    mixed, ours, alone = g.run(mixed, g.pano(structure=g.planned()), g.pano(structure=lines))
    assert (mixed - ours).abs().max() < 1e-3 < (mixed - alone).abs().mean()

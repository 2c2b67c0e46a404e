"""The command's backend on small random models of the stock architectures, against diffusers' own pipelines."""

import json

import pytest
import torch
from diffusers import DiffusionPipeline, UNet2DConditionModel
from PIL import Image

from streetdiff_core.cli.main import main
from streetdiff_core.diffusers_backend import models
from streetdiff_core.diffusers_backend.backend import DiffusersBackend
from streetdiff_core.diffusers_backend.controlnets import load_controlnet, plan_guides
from streetdiff_core.diffusers_backend.models import load_model
from streetdiff_core.errors import InputError
from streetdiff_core.geometry.sphere import Sphere
from streetdiff_core.plan.presets import PresetStreet
from streetdiff_core.prompts.structure import PlanSource, Structure, hints_for
from streetdiff_core.render.scene import Scene
from streetdiff_core.sampling.backend import Batch
from streetdiff_core.sampling.noise import Draw, initial_noise
from tools.run import ROOT

from .test_command import run


@pytest.mark.parametrize(
    ("family", "prediction", "control_name"),
    [
        ("SD1.5", "epsilon", "control"),
        ("SD1.5", "v_prediction", "control"),
        ("SDXL", "epsilon", "control"),
        ("SDXL", "epsilon", "control/diffusion_pytorch_model.safetensors"),
    ],
)
@torch.inference_mode()
def test_without_wrapping_the_backend_equals_the_diffusers_pipeline(saved, family, prediction, control_name):
    folder, pipe = saved(family, prediction)
    parts, band, draws = load_model(str(folder / "model")), Sphere(256, 64), [Draw(1)]
    control = load_controlnet(str(folder / control_name), "--controlnet", parts)
    hints = hints_for([Structure(control, PlanSource(Scene(PresetStreet().plan()), "segmentation"), 0.7)], [band], 0)
    backend = DiffusersBackend(parts, parts.encode_text("a street"), parts.encode_text("blurry"), 4, 3.0)
    ours, unled = (backend.denoise(Batch([band], draws, chosen)) for chosen in (hints, []))

    sigma, pictures = parts.sigmas(4)[0], hints[0].pictures
    hint = {"image": pictures} if family == "SD1.5" else {"control_image": [pictures], "control_mode": [5]}
    theirs = pipe(
        "a street",
        negative_prompt="blurry",
        num_inference_steps=4,
        guidance_scale=3.0,
        controlnet_conditioning_scale=0.7,
        latents=initial_noise(draws, (4, 8, 32)) * (1 + sigma**2).sqrt() / sigma,
        output_type="latent",
        **hint,
    ).images
    assert parts.family.name == family
    assert (ours - theirs).abs().max() < 1e-3 * theirs.abs().max() < (ours - unled).abs().max()


@pytest.mark.parametrize("family", ["SD1.5", "SDXL"])
def test_generate_runs_a_plan_with_a_heading_and_a_long_prompt(saved, tmp_path, family):
    folder, _ = saved(family)
    files = ["--model", str(folder / "model"), "--controlnet", str(folder / "control"), "--out", str(tmp_path)]
    texts = ["--prompt", "a long street, " * 30, "--heading", "90", "a red bus"]
    assert main(["generate", *files, *texts, "--steps", "1", "--size", "64"]) == 0
    report = json.loads((tmp_path / "report.json").read_text())
    kinds = {"SD1.5": ["segmentation"], "SDXL": ["depth", "contour"]}[family]  # SDXL's is a union model
    assert report["plan"] == "crossroads" and report["controlnet"] == str(folder / "control")
    assert [(hint["kind"], hint["end"]) for hint in report["hints"]] == [(kind, 0.6) for kind in kinds]
    assert Image.open(tmp_path / "panorama.jpg").width == 256


def test_a_union_model_follows_the_users_own_segmentation_to_the_end(saved, tmp_path):
    folder, picture = saved("SDXL")[0], ROOT / "workflows/samples/segmentation.png"
    files = "--model", folder / "model", "--controlnet", folder / "control", "--structure", picture
    assert run("generate", *files, "--out", tmp_path, "--steps", 1, "--size", 64, "--band") == 0
    (hint,) = json.loads((tmp_path / "report.json").read_text())["hints"]
    assert (hint["kind"], hint["end"]) == ("segmentation", 1)


def test_the_mini_keeps_its_hints_to_the_end(mini):
    guides = plan_guides(mini, Scene(PresetStreet().plan()), mini.controlnet, mini.controlnet)
    found = [(each.source.kind, each.strength, each.end) for each in guides]
    assert found == [("segmentation", 0.7, 1), ("contour", 0.5, 1)]


def test_a_folder_with_only_fp16_files_loads_as_that_variant(saved, tmp_path):
    pipe = DiffusionPipeline.from_pretrained(saved("SD1.5")[0] / "model")
    pipe.save_pretrained(tmp_path, variant="fp16")
    with pytest.raises(InputError, match="--model: cannot load"):
        load_model(str(tmp_path))
    assert torch.equal(load_model(str(tmp_path), "fp16").unet.conv_in.weight, pipe.unet.conv_in.weight)


@pytest.mark.parametrize(("spread", "prediction"), [(0.03, "epsilon"), (0.2, "v_prediction")])
def test_a_lone_sd2_files_prediction_is_told_from_its_last_block(spread, prediction):
    unet = UNet2DConditionModel(block_out_channels=(32,) * 4, layers_per_block=1)
    unet.up_blocks[3].attentions[1].transformer_blocks[0].norm1.bias.data.copy_(spread * torch.tensor([1, -1] * 16))
    assert models._sd2_prediction(unet) == prediction


def test_a_missing_or_foreign_controlnet_is_named(saved, tmp_path, capsys):
    command = ["generate", "--model", str(saved("SD1.5")[0] / "model"), "--out", str(tmp_path)]
    union = saved("SDXL")[0] / "control"
    for options, message in (
        (["--plan", "alley"], "need a ControlNet for SD1.5"),
        (["--controlnet", str(union)], "was not made for SD1.5"),
        (["--controlnet", str(union / "diffusion_pytorch_model.safetensors")], "made for SDXL"),
    ):
        assert main([*command, *options]) == 1
        assert message in capsys.readouterr().err

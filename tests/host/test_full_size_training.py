"""From one SD1.5 checkpoint file, through all three stages, to the shipped workflow. The weights are random."""

import json
import os
import shutil
import subprocess
import sys

import diffusers
import pytest
import torch
from transformers import CLIPTextConfig, CLIPTokenizer

from streetdiff_core.pictures import read_picture
from tools.comfy_server import running
from tools.downloads import SD15
from tools.run import HOST, ROOT
from tools.templates import TEMPLATES

from ..small_models import cache_as
from ..test_stages import changed, stored
from .browser import front_end, load
from .trained import install

pytestmark = pytest.mark.slow
WORKFLOW = "SD1.5 - PAM Sampler with your weights"


def cached_configs(folder):
    """diffusers reads a lone file's configuration from the hub. This cache has the same, so no network is needed."""
    model, control, blocks = folder / "model", folder / "control", {"block_out_channels": (128, 256, 512, 512)}
    blocks |= {"down_block_types": ("DownEncoderBlock2D",) * 4, "up_block_types": ("UpDecoderBlock2D",) * 4}
    with torch.device("meta"):
        diffusers.UNet2DConditionModel(cross_attention_dim=768, sample_size=64).save_config(model / "unet")
        diffusers.AutoencoderKL(**blocks, layers_per_block=2).save_config(model / "vae")
        diffusers.ControlNetModel(cross_attention_dim=768).save_config(control)
    diffusers.PNDMScheduler(beta_start=0.00085, beta_end=0.012, beta_schedule="scaled_linear").save_config(
        model / "scheduler"
    )
    CLIPTextConfig(hidden_size=768, intermediate_size=3072, num_attention_heads=12).save_pretrained(
        model / "text_encoder"
    )
    CLIPTokenizer.from_pretrained(HOST / "comfy/sd1_tokenizer", model_max_length=77).save_pretrained(
        model / "tokenizer"
    )
    index = {
        "_class_name": "StableDiffusionPipeline", "scheduler": ["diffusers", "PNDMScheduler"],
        "unet": ["diffusers", "UNet2DConditionModel"], "vae": ["diffusers", "AutoencoderKL"],
        "text_encoder": ["transformers", "CLIPTextModel"], "tokenizer": ["transformers", "CLIPTokenizer"],
    }  # fmt: skip
    (model / "model_index.json").write_text(json.dumps(index))
    cache_as(control, "lllyasviel/control_v11p_sd15_canny", folder / "hub")
    return cache_as(model, "stable-diffusion-v1-5/stable-diffusion-v1-5", folder / "hub")


@pytest.fixture
def models(tmp_path):
    subprocess.run([sys.executable, "-m", "tools.random_models", tmp_path / "models"], check=True, cwd=ROOT)
    yield tmp_path / "models"
    shutil.rmtree(tmp_path / "models")


def test_each_stage_steps_on_full_size_sd15_and_the_result_runs_in_comfyui(rings, models, tmp_path):
    environment, template = os.environ | cached_configs(tmp_path / "configs"), TEMPLATES[WORKFLOW]
    command = [sys.executable, "-m", "training.train_streetdiff", "--preset", "sd15", "--data", rings]
    command += ["--model", models / "checkpoints" / SD15.main["name"], "--precision", "bf16", "--size", "64"]
    command += ["--controlnet", models / "controlnet" / template.leads[0][2]["name"]]
    command += ["--steps", "2", "--accumulate", "2", "--rate", "0.02", "--sample-every", "0"]
    folders, start = [tmp_path / name for name in ("1", "2", template.trained)], []
    for stage, out in zip("123", folders, strict=True):
        subprocess.run([*command, "--stage", stage, "--out", out, *start], check=True, cwd=ROOT, env=environment)
        start = ["--start", out]
    first, second, third = map(stored, folders)
    assert changed(first, second) == {"caa", "clean"} and len(changed(second, third)) == 6
    assert all(x.any() for weights in (first, second, third) for name, x in weights.items() if "output.weight" in name)

    with running(tmp_path, options=["--bf16-unet"]) as server:
        install(server, folders[-1])
        with front_end(server) as page:
            prompt = load(page, WORKFLOW)
        for inputs in (node["inputs"] for node in prompt.values() if "sampler_name" in node["inputs"]):
            inputs |= {"preset": "custom", "preset.steps": 2, "sample_size": "custom", "sample_size.pixels": 128}
        server.wait(server.queue(prompt), seconds=3600)
    log = (tmp_path / "server.log").read_text()
    assert "Requested to load Coupling" in log and "not loaded" not in log.lower()
    pictures = [read_picture(path) for path in sorted((tmp_path / "output/StreetDiff").glob("*.png"))]
    assert [picture.shape[1:] for picture in pictures] == [(256, 512)] + 8 * [(128, 128)]
    assert all(picture.std() > 0.02 for picture in pictures)

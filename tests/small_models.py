"""Small random models of the stock architectures, saved as diffusers folders."""

import shutil

import diffusers
import torch
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTextModelWithProjection, CLIPTokenizer

from streetdiff_core.diffusers_backend.controlnets import UNION_HINT_WIDTHS
from tools.run import HOST

UNET = {
    "block_out_channels": (32, 32), "layers_per_block": 1, "attention_head_dim": 2,
    "down_block_types": ("DownBlock2D", "CrossAttnDownBlock2D"), "up_block_types": ("CrossAttnUpBlock2D", "UpBlock2D"),
}  # fmt: skip
SDXL_UNET = {
    "cross_attention_dim": 2048, "addition_embed_type": "text_time", "addition_time_embed_dim": 8,
    "projection_class_embeddings_input_dim": 6 * 8 + 16,
}  # fmt: skip
VAE = {
    "block_out_channels": (8,) * 4, "norm_num_groups": 2,
    "down_block_types": ("DownEncoderBlock2D",) * 4, "up_block_types": ("UpDecoderBlock2D",) * 4,
}  # fmt: skip


def text_config(width):
    sizes = {"intermediate_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "projection_dim": 16}
    return CLIPTextConfig(hidden_size=width, **sizes)


def small_pipeline(family, prediction):
    noise = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear", "steps_offset": 1}
    shared = {
        "scheduler": diffusers.EulerDiscreteScheduler(**noise, prediction_type=prediction),
        "tokenizer": CLIPTokenizer.from_pretrained(HOST / "comfy/sd1_tokenizer", model_max_length=77),
        "text_encoder": CLIPTextModel(text_config(768)),
        "vae": diffusers.AutoencoderKL(**VAE),
    }
    if family == "SD1.5":
        unchecked = {"safety_checker": None, "feature_extractor": None, "requires_safety_checker": False}
        unet = diffusers.UNet2DConditionModel(**UNET, cross_attention_dim=768, sample_size=64)
        return diffusers.StableDiffusionPipeline(**shared, **unchecked, unet=unet)
    second = {"text_encoder_2": CLIPTextModelWithProjection(text_config(1280)), "tokenizer_2": shared["tokenizer"]}
    unet = diffusers.UNet2DConditionModel(**UNET, **SDXL_UNET, sample_size=128)
    return diffusers.StableDiffusionXLPipeline(**shared, **second, unet=unet)


def save_small(folder, family, prediction):
    """Write `model` and `control`, and return the pipeline that joins them. SDXL's ControlNet is a union model."""
    torch.manual_seed(0)
    pipe = small_pipeline(family, prediction)
    kind, joined, sizes = diffusers.ControlNetModel, diffusers.StableDiffusionControlNetPipeline, {}
    if family == "SDXL":
        kind, joined = diffusers.ControlNetUnionModel, diffusers.StableDiffusionXLControlNetUnionPipeline
        sizes = {"num_trans_channel": 32, "num_proj_channel": 32}
    control = kind.from_config(pipe.unet.config, **sizes, conditioning_embedding_out_channels=UNION_HINT_WIDTHS)
    for weight in control.parameters():  # its outputs start at zero
        if not weight.any():
            torch.nn.init.normal_(weight, 0, 0.1)
    pipe.save_pretrained(folder / "model")
    control.save_pretrained(folder / "control")
    return joined.from_pipe(pipe, controlnet=control)


def cache_as(folder, hub_id, cache):
    """Make a Hugging Face cache in which a hub id names this folder."""
    repository, revision = cache / f"models--{hub_id.replace('/', '--')}", 40 * "0"
    shutil.copytree(folder, repository / "snapshots" / revision)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(revision)
    return {"HF_HUB_CACHE": str(cache), "HF_HUB_OFFLINE": "1"}

"""Stable Diffusion's real classes, a few channels wide."""

import copy
from pathlib import Path

import comfy.supported_models
import comfy.utils
import folder_paths
import torch
from safetensors.torch import save_file

from .autoencoders import cell_vae
from .loading import empty_model, loaded, random_weights
from .registry import node

LATENT_SPREAD = 100  # a random UNet removes none of the noise


def unet_shape(family):
    shape = {
        "image_size": 32, "in_channels": 9 if family == "inpaint" else 4, "out_channels": 4, "model_channels": 32,
        "channel_mult": [1], "num_res_blocks": [1], "transformer_depth": [0], "transformer_depth_output": [0, 0],
        "transformer_depth_middle": 1, "context_dim": 768, "use_spatial_transformer": True, "legacy": False,
        "num_heads": 1,
    }  # fmt: skip
    if family == "SDXL":
        shape |= {"context_dim": 2048, "adm_in_channels": 2816, "num_classes": "sequential"}
    return shape


@node("MODEL", "CONDITIONING", "VAE")
def ProbeTinyModel(family="SD15"):
    """SD15, SDXL or inpaint. It has no attention, so that it is quick at full size, and so it ignores the text."""
    config = (comfy.supported_models.SDXL if family == "SDXL" else comfy.supported_models.SD15)(unet_shape(family))
    config.unet_config |= {"num_heads": 1, "num_head_channels": -1, "transformer_depth_middle": -1}
    model = empty_model(config)
    text = [[torch.ones(1, 77, config.unet_config["context_dim"]), {"pooled_output": torch.ones(1, 1280)}]]
    return loaded(model, random_weights(model.diffusion_model)), text, cell_vae(4, 8, LATENT_SPREAD)


@node("MODEL", "CONDITIONING")
def ProbeDeepSDXL(name=""):
    """Three levels of two blocks each. Its weights are also written under diffusers' names."""
    depths = {"transformer_depth": [0] * 4 + [1] * 2, "transformer_depth_output": [0] * 6 + [1] * 3}
    shape = {"channel_mult": [1, 2, 3], "num_res_blocks": [2] * 3, "use_linear_in_transformer": True, **depths}
    config = comfy.supported_models.SDXL(unet_shape("SDXL") | shape)
    config.unet_config |= {"num_heads": 1, "num_head_channels": -1}
    model = empty_model(config)
    weights, names = random_weights(model.diffusion_model), comfy.utils.unet_to_diffusers(config.unet_config)
    renamed = {key: weights[own].clone() for key, own in names.items() if own in weights and "class_emb" not in key}
    save_file(renamed, Path(folder_paths.get_output_directory()) / name)
    text = [[torch.linspace(-1, 1, 5 * 2048).view(1, 5, -1), {"pooled_output": torch.ones(1, 1280)}]]
    return loaded(model, weights), text


@node("MODEL")
def ProbeOtherMini(model):
    return (type(model)(copy.copy(model.model), model.load_device, model.offload_device),)

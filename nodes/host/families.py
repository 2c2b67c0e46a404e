"""What sampling needs to know of a model, read from the model itself. Only its facts can refuse it."""

import inspect
from enum import Enum
from typing import Any

import comfy.model_management
import torch
from comfy.ldm.modules.diffusionmodules.openaimodel import UNetModel

from ...streetdiff_core.errors import InputError
from ...streetdiff_core.sampling.backend import FAMILY_BY_TEXT_WIDTH, Family

VIEW_SIZE, PANORAMA_WIDTH = 1024, 2048  # what all models since SDXL are trained at: one megapixel
PROBE_CELLS = 8


class Concat(Enum):
    """What a model takes beside its noisy latent, as further channels."""

    NOTHING, PICTURE, PICTURE_AND_MASK = range(3)


def family_of(model: Any) -> Family:
    latent_format, config = model.get_model_object("latent_format"), model.model.model_config
    name, scale = type(config).__name__, latent_format.spacial_downscale_ratio
    if latent_format.latent_dimensions < 2:
        raise InputError(f"model is {name}, whose latents have one dimension. Load a model that makes pictures.")
    if not isinstance(model.model.diffusion_model, UNetModel):
        return Family(name, VIEW_SIZE, PANORAMA_WIDTH, scale, is_transformer=True)
    unknown = Family(name, VIEW_SIZE, PANORAMA_WIDTH, scale)
    return FAMILY_BY_TEXT_WIDTH.get(config.unet_config.get("context_dim"), unknown)


def concat_of(model: Any) -> Concat:
    base, latent_format = model.model, model.get_model_object("latent_format")
    if any("img_in" in key for key in (*model.patches, *model.backup)):
        comfy.model_management.load_models_gpu([model])  # a control LoRA widens that layer only once it is loaded
    channels, has_frames = latent_format.latent_channels, latent_format.latent_dimensions == 3
    blank = torch.zeros(1, channels, *[1] * has_frames, PROBE_CELLS, PROBE_CELLS)
    concatenated = base.concat_cond(noise=blank, latent_image=blank, device=blank.device)
    extra = 0 if concatenated is None else concatenated.shape[1]
    is_unet = isinstance(base.diffusion_model, UNetModel)
    if (extra and has_frames) or (is_unet and base.diffusion_model.in_channels != channels + extra):
        raise InputError(
            f"model is {type(base.model_config).__name__}, which needs a film or a picture to continue. "
            "Load its text-to-image or text-to-video version."
        )
    return Concat.NOTHING if not extra else Concat.PICTURE if extra == channels else Concat.PICTURE_AND_MASK


def takes(model: Any, argument: str) -> bool:
    """Whether a model's network names an argument. It would swallow any other without a word."""
    network = model.model.diffusion_model
    return argument in inspect.signature(getattr(network, "_forward", network.forward)).parameters


def text_width(network: Any) -> int | None:
    """Of the tokens that a network takes, if its first text layer is one of the usual ones."""
    first_layer = getattr(network, "txt_in", None) or getattr(network, "context_embedder", None)
    return getattr(first_layer, "in_features", None)


def model_text_width(model: Any) -> int | None:
    config = model.model.model_config.unet_config
    return config.get("context_dim") or config.get("cap_feat_dim") or text_width(model.model.diffusion_model)


def is_compiled(model: Any) -> bool:
    """TorchCompileModel drops its guards on patches, so it would go on using the first call's."""
    return "torch_compile_kwargs" in model.model_options

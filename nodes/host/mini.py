"""The mini as genuine ComfyUI objects, built from the same weights that diffusers loads."""

from itertools import pairwise
from typing import Any

import comfy.cldm.cldm
import comfy.controlnet
import comfy.latent_formats
import comfy.model_base
import comfy.model_management as devices
import comfy.model_patcher
import comfy.ops
import comfy.sd
import comfy.supported_models_base
import comfy.utils
import torch
from comfy import sd1_clip
from comfy.ldm.modules.diffusionmodules.openaimodel import TimestepEmbedSequential
from comfy.taesd.taesd import TAESD
from torch import Tensor, nn

from ...streetdiff_core.mini import architecture as arch
from ...streetdiff_core.mini import words
from ...streetdiff_core.mini.autoencoder import Autoencoder

Weights = dict[str, Tensor]
CLIP_VOCABULARY = 49408  # ComfyUI's text encoder always has this many rows


class _Ops(comfy.ops.manual_cast):
    class GroupNorm(comfy.ops.manual_cast.GroupNorm):
        def __init__(self, num_groups: int, num_channels: int, **kwargs: Any) -> None:
            super().__init__(arch.NORM_GROUPS, num_channels, **kwargs)


class _LatentFormat(comfy.latent_formats.LatentFormat):
    spacial_downscale_ratio = arch.LATENT_SCALE


class StreetDiffMini(comfy.supported_models_base.BASE):
    unet_extra_config = {"num_heads": arch.HEADS, "num_head_channels": -1}  # noqa: RUF012
    sampling_settings = {"linear_start": arch.BETA_START, "linear_end": arch.BETA_END}  # noqa: RUF012
    latent_format = _LatentFormat
    custom_operations = _Ops
    memory_usage_factor = 0.2

    def model_type(self, state_dict: Weights, prefix: str = "") -> Any:
        return comfy.model_base.ModelType.V_PREDICTION


def _unet_config() -> dict[str, Any]:
    depths = [int(attends) for attends in arch.ATTENDS]
    return {
        "image_size": 32,
        "in_channels": arch.LATENT_CHANNELS,
        "out_channels": arch.LATENT_CHANNELS,
        "model_channels": arch.WIDTHS[0],
        "channel_mult": [width // arch.WIDTHS[0] for width in arch.WIDTHS],
        "num_res_blocks": [1] * len(arch.WIDTHS),
        "transformer_depth": depths,
        "transformer_depth_middle": 1,
        "transformer_depth_output": [depth for depth in depths for _ in range(2)],
        "context_dim": arch.TEXT_WIDTH,
        "num_heads": arch.HEADS,
        "use_spatial_transformer": True,
        "use_linear_in_transformer": True,
        "legacy": False,
        "dtype": torch.float32,
    }


def _patcher(module: nn.Module, device: torch.device) -> Any:
    """A plain patcher: dynamic VRAM has nothing to gain on a model this small."""
    return comfy.model_patcher.ModelPatcher(module, device, devices.unet_offload_device())


def _model(weights: Weights, autoencoder: Autoencoder) -> Any:
    config = StreetDiffMini(_unet_config())
    config.latent_format.latent_rgb_factors, config.latent_format.latent_rgb_factors_bias = autoencoder.preview_map()
    model = config.get_model({})
    names = comfy.utils.unet_to_diffusers(config.unet_config)
    model.diffusion_model.load_state_dict({names[key]: value for key, value in weights.items()})
    return _patcher(model, devices.get_torch_device())


def _control_net(weights: Weights) -> Any:
    config = _unet_config() | {"transformer_depth": [0] * len(arch.WIDTHS), "transformer_depth_middle": -1}
    network = comfy.cldm.cldm.ControlNet(**config, hint_channels=3, operations=_Ops)
    # The stock hint encoder shrinks by 8; the mini's latents are a quarter of the picture.
    shapes = [(3, arch.HINT_WIDTHS[0], 1)]
    shapes += [shape for a, b in pairwise(arch.HINT_WIDTHS) for shape in ((a, a, 1), (a, b, 2))]
    shapes += [(arch.HINT_WIDTHS[-1], arch.WIDTHS[0], 1)]
    layers = [layer for a, b, stride in shapes for layer in (_Ops.Conv2d(a, b, 3, stride, 1), nn.SiLU())]
    network.input_hint_block = TimestepEmbedSequential(*layers[:-1])

    hint_layers = ["conv_in", *(f"blocks.{i}" for i in range(len(shapes) - 2)), "conv_out"]
    modules = {f"controlnet_cond_embedding.{name}": f"input_hint_block.{2 * i}" for i, name in enumerate(hint_layers)}
    modules |= {f"controlnet_down_blocks.{i}": f"zero_convs.{i}.0" for i in range(len(network.zero_convs))}
    modules["controlnet_mid_block"] = "middle_block_out.0"
    names = comfy.utils.unet_to_diffusers(config)
    names |= {f"{old}.{kind}": f"{new}.{kind}" for old, new in modules.items() for kind in ("weight", "bias")}
    network.load_state_dict({names[key]: value for key, value in weights.items()})
    control = comfy.controlnet.ControlNet(compression_ratio=arch.LATENT_SCALE, load_device=devices.get_torch_device())
    control.control_model, control.control_model_wrapped = network, _patcher(network, control.load_device)
    return control


class _Words:
    """The part of a Hugging Face tokenizer that ComfyUI calls."""

    @classmethod
    def from_pretrained(cls, _path: str) -> "_Words":
        return cls()

    def __call__(self, text: str) -> dict[str, list[int]]:
        return {"input_ids": [words.START, *words.known_tokens(text), words.END]}

    def get_vocab(self) -> dict[str, int]:
        return words.VOCABULARY


def _clip(weights: Weights) -> Any:
    def tokenizer(**kwargs: Any) -> Any:
        sizes = {"max_length": words.CONTEXT_LENGTH, "embedding_size": arch.TEXT_WIDTH}
        return sd1_clip.SDTokenizer(tokenizer_class=_Words, **sizes, **kwargs)

    def encoder(**kwargs: Any) -> Any:
        return sd1_clip.SDClipModel(
            max_length=words.CONTEXT_LENGTH,
            textmodel_json_config=dict(arch.TEXT_CONFIG),
            special_tokens={"start": words.START, "end": words.END, "pad": words.END},
            return_projected_pooled=False,
            **kwargs,
        )

    state = {f"text_model.{key.removeprefix('text_model.')}": value for key, value in weights.items()}
    table = "text_model.embeddings.token_embedding.weight"
    state[table] = nn.functional.pad(state[table], (0, 0, 0, CLIP_VOCABULARY - len(state[table])))
    return comfy.sd.CLIP(
        comfy.supported_models_base.ClipTarget(sd1_clip.SD1Tokenizer, sd1_clip.SD1ClipModel),
        tokenizer_data={"clip_l_tokenizer_class": tokenizer},
        state_dict=[state | {"text_projection.weight": torch.eye(arch.TEXT_WIDTH)}],
        model_options={"clip_l_class": encoder, "dtype": torch.float32},
        disable_dynamic=True,
    )


class _Codec(nn.Module):
    def __init__(self, autoencoder: Autoencoder) -> None:
        super().__init__()
        self.encode, self.decode = autoencoder.encoder, autoencoder.decoder


def _vae(autoencoder: Autoencoder) -> Any:
    """ComfyUI builds a VAE only round an architecture that it knows, so the mini's takes the place of a blank one."""
    vae = comfy.sd.VAE(TAESD().state_dict(), dtype=torch.float32)
    vae.first_stage_model = _Codec(autoencoder)
    vae.patcher = _patcher(vae.first_stage_model, vae.device)
    vae.downscale_ratio = vae.upscale_ratio = arch.LATENT_SCALE
    vae.disable_offload = True
    return vae


def load_mini_objects() -> tuple[Any, Any, Any, Any]:
    """MODEL, CLIP, VAE and CONTROL_NET."""
    parts, autoencoder = arch.load_mini(), Autoencoder().requires_grad_(False)
    autoencoder.load_state_dict(parts["autoencoder"])
    model = _model(parts["unet"], autoencoder)
    return model, _clip(parts["text_encoder"]), _vae(autoencoder), _control_net(parts["controlnet"])

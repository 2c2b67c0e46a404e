"""LoRAs on a frozen UNet's attention, under the names that ComfyUI's LoRA loader knows."""

import copy
from dataclasses import replace
from pathlib import Path

import torch
from peft import LoraConfig, inject_adapter_in_model
from torch import Tensor, nn

from streetdiff_core.attention.weights import save_weights
from streetdiff_core.diffusers_backend.models import Parts
from streetdiff_core.diffusers_backend.weights import base_of
from streetdiff_core.errors import require_range

TARGETS = ["to_q", "to_k", "to_v", "to_out.0"]


def with_lora(parts: Parts, rank: int) -> Parts:
    """A second tree of modules over the same frozen weights, so that no switch can go stale in a backward pass."""
    require_range("--rank", rank, 1, 320)
    unet = copy.deepcopy(parts.unet.requires_grad_(False), {id(weight): weight for weight in parts.unet.parameters()})
    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=rank, target_modules=TARGETS), unet)
    for weight in lora_weights(unet).values():
        weight.data = weight.data.float()
    return replace(parts, unet=unet)


def lora_weights(unet: nn.Module) -> dict[str, nn.Parameter]:
    names = {".lora_A.default.weight": ".lora_down.weight", ".lora_B.default.weight": ".lora_up.weight"}
    return {
        f"lora_unet_{name.removesuffix(ending).replace('.', '_')}{stock}": weight
        for name, weight in unet.named_parameters()
        for ending, stock in names.items()
        if name.endswith(ending)
    }


def for_saving(weights: dict[str, nn.Parameter]) -> dict[str, Tensor]:
    """In half precision, with an alpha for each LoRA layer among them."""
    ranks = {name: len(x) for name, x in weights.items() if name.endswith(".lora_down.weight")}
    alphas = {name.replace("lora_down.weight", "alpha"): torch.tensor(float(rank)) for name, rank in ranks.items()}
    return {name: weight.detach().half() for name, weight in weights.items()} | alphas


def save_camera_lora(parts: Parts, path: Path) -> None:
    save_weights(for_saving(lora_weights(parts.unet)), "camera", base_of(parts), path)

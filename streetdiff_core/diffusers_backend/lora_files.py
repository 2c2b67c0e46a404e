"""LoRA files, ours and those in kohya's and diffusers' formats, fitted to a loaded model."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import Tensor

from ..attention.weights import VERSION_KEY
from ..documents import Field
from ..errors import InputError, reading
from .lora_names import layers_by_spelling, spelling
from .loras import Lora, LoraLayer
from .models import Parts
from .weights import load_for

KEY = re.compile(r"(.+?)(?:[._]lora(?:_linear_layer)?[._](down|up|A|B)\.weight|\.(alpha))")
ROLES = {"A": "down", "B": "up"}
PEFT_SETTINGS = "lora_adapter_metadata"


def load_lora(path: Path, option: str, parts: Parts, strength: float = 1.0) -> Lora:
    """All of it must fit: a LoRA for SD1.5 would otherwise change SDXL's first text encoder, and nothing else."""
    with reading(f"{option} {path}", "a LoRA in kohya's or diffusers' format"):
        metadata = _metadata(path)
        tensors = load_for(parts, path, metadata["kind"])[0] if VERSION_KEY in metadata else load_file(path)
        return fitted_lora(tensors | _peft_alphas(tensors, metadata), parts, strength)


def _metadata(path: Path) -> dict[str, str]:
    if not path.is_file():
        raise InputError("it is missing. Name a .safetensors file.")
    try:
        with safe_open(path, "pt") as file:
            return file.metadata() or {}
    except SafetensorError:
        raise InputError("it is not a whole safetensors file. Download that version of it.") from None


def _peft_alphas(tensors: Mapping[str, Tensor], metadata: Mapping[str, str]) -> dict[str, Tensor]:
    """diffusers keeps one alpha for each of a model's parts, in the metadata."""
    settings, alphas = Field(json.loads(metadata.get(PEFT_SETTINGS, "{}")), PEFT_SETTINGS), {}
    for key in (key for key in tensors if key.endswith(".lora_A.weight")):
        part, layer = key.partition(".")[0], key.removesuffix(".lora_A.weight")
        if any(settings.get(f"{part}.{name}", False).value for name in ("alpha_pattern", "use_rslora")):
            raise InputError("it scales its layers by alpha_pattern or use_rslora. Merge it into the model instead.")
        if f"{part}.lora_alpha" in settings.mapping():
            alphas[f"{layer}.alpha"] = Tensor([settings[f"{part}.lora_alpha"].number()])
    return alphas


def fitted_lora(tensors: Mapping[str, Tensor], parts: Parts, strength: float = 1.0) -> Lora:
    """For use under `reading`, which names the file."""
    layers, stored = layers_by_spelling(parts.unet, parts.text_encoders), _by_layer(tensors)
    misfits = [name for name, own in stored.items() if name not in layers or not _fits(layers[name], own)]
    if misfits:
        raise InputError(
            f"{len(misfits)} of its {len(stored)} layers do not fit {parts.family.name}, such as {misfits[0]}. "
            "Choose a LoRA that was made for this model."
        )
    return [_layer(layers[name], own, strength) for name, own in stored.items()]


def _by_layer(tensors: Mapping[str, Tensor]) -> dict[str, dict[str, Tensor]]:
    """Each layer's `down`, `up` and perhaps `alpha`."""
    layers: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, tensor in tensors.items():
        if not (match := KEY.fullmatch(key)):
            raise InputError(f"it holds {key}, which no plain LoRA has. Choose a LoRA or a LoCon.")
        name, role = match[1], match[2] or match[3]
        layers[spelling(name)][ROLES.get(role, role)] = tensor
    if not layers:
        raise InputError("it holds no weights. Download it again.")
    return layers


def _fits(layer: Any, own: Mapping[str, Tensor]) -> bool:
    """A 1x1 convolution and a linear layer are stored alike."""
    down, up, outputs = own["down"], own["up"], len(layer.weight)
    if min(down.ndim, up.ndim) < 2 or not len(down):
        return False
    return down[0].numel() == layer.weight[0].numel() and up.flatten(1).shape == (outputs, len(down))


def _layer(layer: Any, own: Mapping[str, Tensor], strength: float) -> LoraLayer:
    rank, weight = len(own["down"]), layer.weight
    scale = strength * float(own.get("alpha", rank)) / rank
    down, up = own["down"].reshape(rank, *weight.shape[1:]), scale * own["up"].flatten(1).float()
    return LoraLayer(layer, down.to(weight), up.to(weight))

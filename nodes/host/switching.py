"""LoRAs that come and go on a loaded model."""

from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import uuid4

import comfy.lora
import comfy.model_management
import comfy.utils
from torch import Tensor

from ...streetdiff_core.errors import InputError

UNWRAPPED_BYTES = 16 * 1024  # dynamic VRAM applies no weight wrapper to a module this small


@dataclass
class Switch:
    """Picks one list of patches for each weight. The shared module's layers keep it until their next load."""

    active: int = 0

    def install(self, model: Any, key: str, choices: list[Any], remedy: str) -> None:
        """Patch a clone."""
        layer = comfy.utils.get_attr(model.model, key.rpartition(".")[0])
        is_skipped = model.is_dynamic() and comfy.model_management.module_size(layer) <= UNWRAPPED_BYTES
        is_quantised = getattr(layer, "is_ggml_quantized", bool)()  # GGUF's layers never call a weight wrapper
        if is_skipped or is_quantised or not hasattr(layer, "weight_function"):
            raise InputError(f"A LoRA changes {key}, which cannot be switched on a loaded model. {remedy}")
        wrappers = model.weight_wrapper_patches
        wrappers[key] = [partial(self._weight, key, choices), *wrappers.get(key, ())]
        model.patches_uuid = uuid4()  # or a model that is already loaded would stay as it is

    def _weight(self, key: str, choices: list[Any], weight: Tensor) -> Tensor:
        patches = choices[self.active]
        return comfy.lora.calculate_weight(patches, weight.clone(), key, weight.dtype) if patches else weight

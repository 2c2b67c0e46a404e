"""Control models that are patches on the diffusion model, such as Z-Image's. Each holds one encoded hint."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import comfy.model_base
import comfy.model_patcher
import torch
from comfy.ldm.anima.lllite import AnimaLLLite
from comfy.ldm.lumina.controlnet import ZImage_Control
from comfy.patcher_extension import merge_nested_dicts
from comfy_extras.nodes_model_patch import AnimaLLLiteApply, QwenImageDiffsynthControlnet
from torch import Tensor

from ...streetdiff_core.errors import InputError
from ...streetdiff_core.prompts.structure import INPAINT, Hint
from ...streetdiff_core.sampling.backend import Family
from ...streetdiff_core.sampling.wrapping import Turn
from .codec import Encoder
from .families import is_compiled
from .rolling import Wrapper, turn_at

# The host loads its extra nodes under other module names, so the patches' classes are known by their own.
MODEL_OF = {
    ZImage_Control.__name__: comfy.model_base.Lumina2,
    "QwenImageBlockWiseControlNet": comfy.model_base.QwenImage,
    AnimaLLLite.__name__: comfy.model_base.Anima,
}
Patches = dict[str, list[Any]]


@dataclass(frozen=True)
class ModelPatch:
    patcher: Any
    may_know_classes = is_mini = is_for_unet = False

    @property
    def name(self) -> str:
        return type(self.patcher.model).__name__

    def require_kind(self, kind: str) -> None:
        network = self.patcher.model
        if self.name not in MODEL_OF:
            raise InputError(f"model_patch is a {self.name}, which reads no hint picture. Load a control patch.")
        takes_mask = getattr(network, "additional_in_dim", 0) or getattr(network, "cond_in_channels", 3) == 4
        if kind == INPAINT and not takes_mask:
            raise InputError("kind is inpaint, but model_patch cannot inpaint. Load its inpainting or 2.x version.")

    def require_fit(self, model: Any, family: Family) -> None:
        if not isinstance(model.model, MODEL_OF[self.name]):
            raise InputError(
                f"model_patch was made for another model than {family.name}. Load a control model that matches it."
            )
        if is_compiled(model):
            raise InputError("model is compiled, and would keep the first view's model_patch. Bypass that node.")

    def patches(self, image: Tensor, mask: Tensor | None, strength: float, vae: Any, sampling: Any) -> Patches:
        """What the stock node adds to a model, for an IMAGE and, to inpaint, its MASK."""
        holder, cpu = torch.nn.Module(), torch.device("cpu")
        holder.model_sampling = sampling
        blank = comfy.model_patcher.ModelPatcher(holder, cpu, cpu)
        if isinstance(self.patcher.model, AnimaLLLite):
            (patched,) = AnimaLLLiteApply().apply_patch(blank, self.patcher, image, strength, 0, 1, mask)
        else:
            is_own_input = mask is not None and isinstance(self.patcher.model, ZImage_Control)
            picture = {"inpaint_image" if is_own_input else "image": image}
            apply = QwenImageDiffsynthControlnet().diffsynth_controlnet
            (patched,) = apply(blank, self.patcher, vae, strength=strength, mask=mask, **picture)
        return patched.model_options["transformer_options"].pop("patches")


@dataclass
class _TurnedEncoder:
    """Encodes a patch's turned pictures by turning what they gave unturned, so the VAE runs before sampling only."""

    encoder: Encoder
    turn: Turn
    latents: list[Tensor]  # in the order that the patch asks for them
    calls: count = field(default_factory=count)

    def spacial_compression_encode(self) -> int:
        return self.encoder.spacial_compression_encode()

    def encode(self, image: Tensor) -> Tensor:
        if (number := next(self.calls)) == len(self.latents):
            in_pixels = self.turn.scaled(self.spacial_compression_encode())
            self.latents.append(self.encoder.latents(in_pixels.back(image.movedim(-1, 1))))
        return self.turn.cells(self.latents[number])


class _Patching:
    """One picture's hint, as patches for each step."""

    def __init__(self, hint: Hint, encoder: Encoder, sampling: Any, first_turn: Turn | None) -> None:
        self.hint, self.encoder, self.sampling, self.latents = hint, encoder, sampling, list[Tensor]()
        self.highest, self.lowest = map(sampling.percent_to_sigma, (hint.structure.start, hint.structure.end))
        self.turn, self.patches = first_turn, self._built(first_turn)

    def at(self, sigma: Tensor, turn: Turn | None) -> Patches:
        if not self.lowest <= sigma[0] <= self.highest:
            return {}
        if turn != self.turn:
            self.turn, self.patches = turn, self._built(turn)
        for patch in (patch for patches in self.patches.values() for patch in patches if hasattr(patch, "to")):
            patch.to(sigma.device)
        return self.patches

    def _built(self, turn: Turn | None) -> Patches:
        pictures, hole, structure = self.hint.pictures, self.hint.hole, self.hint.structure
        vae: Any = self.encoder
        if turn is not None:
            in_pixels = turn.scaled(self.encoder.spacial_compression_encode())
            pictures, hole = in_pixels.cells(pictures), None if hole is None else in_pixels.cells(hole)
            vae = _TurnedEncoder(self.encoder, turn, self.latents)
        mask = None if hole is None else hole[:, 0]
        return structure.control.patches(pictures.movedim(1, -1), mask, structure.strength, vae, self.sampling)


def patching(model: Any, hints: Sequence[Hint], encoder: Encoder) -> Wrapper:
    """A wrapper that adds each hint's patches to the steps within its range. It goes outside `rolling`."""
    scale, sampling = encoder.spacial_compression_encode(), model.get_model_object("model_sampling")
    first_turn = Turn.of(hints[0].pictures.shape[-1] // scale, scale, 0) if encoder.wraps else None
    by_hint = [_Patching(hint, encoder, sampling, first_turn) for hint in hints]

    def patched(
        apply: Any, x: Tensor, t: Tensor, concat: Any, text: Any, control: Any, options: Any, **rest: Any
    ) -> Any:
        turn, patches = turn_at(x, t, options, scale) if encoder.wraps else None, options.get("patches", {})
        for each in by_hint:
            patches = merge_nested_dicts(patches, each.at(t, turn))
        return apply(x, t, concat, text, control, options | {"patches": patches}, **rest)

    return patched


def require_no_flat_patch(model: Any) -> None:
    """A style patch holds tokens, and no picture."""
    patches = model.model_options["transformer_options"].get("patches", {}).values()
    if any(hasattr(patch, "model_patch") and hasattr(patch, "image") for kind in patches for patch in kind):
        raise InputError(
            "model has a control patch, whose one image cannot fit every direction. "
            "Connect the model patch through a Structure Prompt instead."
        )

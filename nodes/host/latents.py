"""Hints that the diffusion model reads itself: beside its latent, or as a reference."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor
from torch.nn.functional import interpolate

from ...streetdiff_core.errors import InputError
from ...streetdiff_core.prompts.structure import INPAINT, Hint
from ...streetdiff_core.sampling.backend import Batch, Family
from .codec import Encoder
from .conditioning import Conditioning
from .families import Concat, concat_of, takes

MASKED_GREY = 0.5


class _OwnInput:
    may_know_classes = is_mini = is_for_unet = False

    def require_kind(self, kind: str) -> None:
        if kind == INPAINT:
            raise InputError("kind is inpaint, which needs a control model. An inpainting checkpoint needs no prompt.")


@dataclass(frozen=True)
class Concatenated(_OwnInput):
    def require_fit(self, model: Any, family: Family) -> None:
        if concat_of(model) is not Concat.PICTURE:
            raise InputError(
                f"control is concatenated latent, which this {family.name} model does not take. "
                "Load a control checkpoint or LoRA, such as Flux Depth."
            )


@dataclass(frozen=True)
class Reference(_OwnInput):
    def require_fit(self, model: Any, family: Family) -> None:
        if not takes(model, "ref_latents"):
            raise InputError(f"control is reference latent, which {family.name} does not take. Use a control model.")


def concatenation(concat: Concat, batch: Batch, hints: Sequence[Hint], encoder: Encoder) -> dict[str, Tensor]:
    """The options for a model's further channels."""
    if len(hints) > 1:
        raise InputError("structure: the model takes one concatenated latent. Keep one such Structure Prompt.")
    if concat is not Concat.PICTURE_AND_MASK:
        return {"concat_latent_image": encoder.latents(hints[0].pictures)} if hints else {}
    if batch.starts is None or batch.release is None:
        raise InputError(
            "model is an inpainting checkpoint, which paints only within a picture. Use it in Repaint 360 or over "
            "a draft, and its ordinary version here."
        )
    hole = batch.holes
    if hole is None:
        hole = interpolate(batch.freed.float(), batch.starts.shape[2:])
    return {
        "concat_latent_image": encoder.latents(batch.starts.masked_fill(hole > 0.5, MASKED_GREY)),
        "concat_mask": hole,
    }


def with_references(conditioning: Conditioning, references: Sequence[Tensor], model: Any) -> Conditioning:
    """Hints come before any style pictures."""
    if not references:
        return conditioning
    needs_method = getattr(model.model.diffusion_model, "default_ref_method", "") is None  # or it reads none
    method = {"reference_latents_method": "index"} if needs_method else {}
    return [
        [tokens, method | options | {"reference_latents": [*references, *options.get("reference_latents", ())]}]
        for tokens, options in conditioning
    ]

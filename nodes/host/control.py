"""Stock ControlNets, given one sampler call's hints."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast
from weakref import WeakMethod

from ...streetdiff_core.errors import InputError
from ...streetdiff_core.prompts.structure import INPAINT, UNION_TYPES, Hint
from ...streetdiff_core.sampling.backend import FAMILY_BY_TEXT_WIDTH, MINI, SD15, SDXL, Family
from .codec import Encoder
from .conditioning import Conditioning
from .families import model_text_width, takes, text_width
from .rolling import Residuals, each_once

XINSIR_MODES = UNION_TYPES | {INPAINT: 7}
FLUX_MODES = {"contour": 0, "contour from segmentation": 0, "sketch": 0, "tile": 1, "depth": 2}  # Union Pro's
MASKED_LEVEL = -1.0  # ControlNet 1.1's inpainting model; unions and later ones take black


@dataclass(frozen=True)
class ControlNet:
    stock: Any

    @property
    def network(self) -> Any:
        return getattr(self.stock, "control_model", None)

    @property
    def is_union(self) -> bool:
        """Of xinsir's kind, for SDXL."""
        return getattr(self.network, "control_add_embedding", None) is not None

    @property
    def is_for_unet(self) -> bool:
        is_adapter_or_lora = hasattr(self.stock, "t2i_model") or hasattr(self.stock, "control_weights")
        return is_adapter_or_lora or hasattr(self.network, "zero_convs")

    @property
    def may_know_classes(self) -> bool:
        """A union follows a segmentation's outlines, but not its classes. Naming its type overrides that."""
        return self.is_for_unet and (not self.is_union or bool(self.stock.extra_args.get("control_type")))

    @property
    def is_mini(self) -> bool:
        return self.is_for_unet and self._unet_name() == MINI.name

    def require_kind(self, kind: str) -> None:
        if self.stock.concat_mask and kind != INPAINT:
            raise InputError(f"control_net is an inpainting model, which reads no {kind}. Set kind to inpaint.")
        inpaints = self.stock.concat_mask or self.is_for_unet
        if kind == INPAINT and not (inpaints and getattr(self.network, "num_control_type", 8) > XINSIR_MODES[INPAINT]):
            raise InputError("kind is inpaint, but control_net cannot inpaint. Load an inpainting or ProMax model.")

    def require_fit(self, model: Any, family: Family) -> None:
        if self.is_for_unet:
            found = self._unet_name()
            fits = found == family.name
        else:
            found = "another model"
            same_latents = type(self.stock.latent_format) is type(model.get_model_object("latent_format"))
            same_text = text_width(self.network) in (None, model_text_width(model))
            fits = family.is_transformer and takes(model, "control") and same_latents and same_text
        if not fits:
            raise InputError(
                f"control_net was made for {found}, but the model is {family.name}. "
                f"Load a control model for {family.name}, or a model that matches this one."
            )

    def _unet_name(self) -> str:
        if hasattr(self.stock, "t2i_model"):
            return SDXL.name if getattr(self.stock.t2i_model, "xl", False) else SD15.name
        if hasattr(self.stock, "control_weights"):  # a Control-LoRA
            return SDXL.name if any(key.startswith("label_emb") for key in self.stock.control_weights) else SD15.name
        widths = [module.in_features for name, module in self.network.named_modules() if name.endswith("attn2.to_k")]
        if widths and widths[0] in FAMILY_BY_TEXT_WIDTH:
            return FAMILY_BY_TEXT_WIDTH[widths[0]].name
        return SDXL.name if self.network.num_classes is not None else MINI.name

    def applied(self, hint: Hint, previous: Any, encoder: Encoder) -> Any:
        """A copy for one call."""
        structure, control, pictures, concatenated = hint.structure, self.stock.copy(), hint.pictures, []
        if hint.hole is not None:
            is_black = self.is_union or control.concat_mask
            pictures = pictures.masked_fill(hint.hole > 0.5, 0 if is_black else MASKED_LEVEL)
            concatenated = [1 - hint.hole] if control.concat_mask else []
        vae = encoder if control.latent_format else None
        control.set_cond_hint(pictures, structure.strength, (structure.start, structure.end), vae, concatenated)
        if getattr(self.network, "num_union_modes", 0):  # SetUnionControlNetType knows only xinsir's numbers
            control.set_extra_arg("control_type", [FLUX_MODES[structure.source.kind]])
        elif self.is_union and not control.extra_args.get("control_type"):
            control.set_extra_arg("control_type", [XINSIR_MODES[structure.source.kind]])
        if not hint.is_whole:
            control.control_merge = _merging_where_covered(control, hint)
        return control.set_previous_controlnet(previous)


def _merging_where_covered(control: Any, hint: Hint) -> Any:
    """For one call's copy. A strong reference back to it would keep it and its VAE alive after the run."""
    merge = WeakMethod(control.control_merge)

    def confined(own: Residuals, *args: Any, **kwargs: Any) -> Any:
        return cast(Any, merge())(each_once(hint.confine, own), *args, **kwargs)

    return confined


def with_controls(conditionings: Sequence[Conditioning], hints: Sequence[Hint], encoder: Encoder) -> list[Conditioning]:
    """Entries that shared a ControlNet share the new chain too, so that the host still batches them."""
    chains: dict[Any, Any] = {}

    def chained(options: dict[str, Any]) -> dict[str, Any]:
        previous = control = options.get("control")
        if previous not in chains:
            for hint in hints:
                control = hint.structure.control.applied(hint, control, encoder)
            chains[previous] = control
        return {**options, "control": chains[previous], "control_apply_to_uncond": False} if hints else options

    return [[[tokens, chained(options)] for tokens, options in entries] for entries in conditionings]

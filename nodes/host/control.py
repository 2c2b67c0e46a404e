"""Stock ControlNets, given one sampler call's hints."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from ...streetdiff_core.errors import InputError
from ...streetdiff_core.prompts.structure import UNION_TYPES, Hint, confine
from ...streetdiff_core.sampling.backend import FAMILY_BY_TEXT_WIDTH, MINI, SD15, SDXL, Family
from .conditioning import Conditioning


def _family_name(control: Any) -> str:
    if hasattr(control, "t2i_model"):
        return SDXL.name if getattr(control.t2i_model, "xl", False) else SD15.name
    if hasattr(control, "control_weights"):  # a Control-LoRA
        return SDXL.name if any(key.startswith("label_emb") for key in control.control_weights) else SD15.name
    network = control.control_model
    if not hasattr(network, "zero_convs"):
        return "a transformer model"
    widths = [module.in_features for name, module in network.named_modules() if name.endswith("attn2.to_k")]
    if widths and widths[0] in FAMILY_BY_TEXT_WIDTH:
        return FAMILY_BY_TEXT_WIDTH[widths[0]].name
    return SDXL.name if network.num_classes is not None else MINI.name


def require_family(control: Any, family: Family) -> None:
    if (found := _family_name(control)) != family.name:
        raise InputError(
            f"control_net was made for {found}, but the model is {family.name}. "
            f"Load a ControlNet for {family.name}, or a model that matches this one."
        )


def _applied(hint: Hint, previous: Any) -> Any:
    structure = hint.structure
    control = structure.control.copy()
    control.set_cond_hint(hint.pictures, structure.strength, (structure.start, structure.end))
    is_union = getattr(getattr(control, "control_model", None), "control_add_embedding", None) is not None
    if is_union and not control.extra_args.get("control_type"):
        control.set_extra_arg("control_type", [UNION_TYPES[structure.source.kind]])
    if not hint.covered.all():
        merge = control.control_merge

        def merge_where_covered(own: dict[str, list[Tensor | None]], *args: Any, **kwargs: Any) -> Any:
            confined = {key: [x if x is None else confine(x, hint.covered) for x in xs] for key, xs in own.items()}
            return merge(confined, *args, **kwargs)

        control.control_merge = merge_where_covered  # on this call's own copy
    return control.set_previous_controlnet(previous)


def with_controls(conditionings: Sequence[Conditioning], hints: Sequence[Hint]) -> list[Conditioning]:
    """Entries that shared a ControlNet share the new chain too, so that the host still batches them."""
    chains: dict[Any, Any] = {}

    def chained(options: dict[str, Any]) -> dict[str, Any]:
        previous = control = options.get("control")
        if previous not in chains:
            for hint in hints:
                control = _applied(hint, control)
            chains[previous] = control
        return {**options, "control": chains[previous], "control_apply_to_uncond": False} if hints else options

    return [[[tokens, chained(options)] for tokens, options in entries] for entries in conditionings]

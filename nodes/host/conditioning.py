"""Stock CONDITIONING, with text per heading, made ready for one sampler call."""

from collections.abc import Callable
from typing import Any

import node_helpers
from torch import Tensor

from ...streetdiff_core.errors import InputError
from ...streetdiff_core.prompts.headings import HeadingText, Regions, Text

Conditioning = list[list[Any]]
HEADINGS = "streetdiff_headings"
SIZE_KEYS = ("width", "height", "target_width", "target_height")


def encoded(clip: Any, text: str) -> Text:
    return Text(*clip.encode_from_tokens(clip.tokenize(text), return_pooled=True))


def with_heading(conditioning: Conditioning, clip: Any, text: str, heading: float, spread: float) -> Conditioning:
    if not text.strip():
        return conditioning
    local = HeadingText(encoded(clip, text), heading, spread)
    return node_helpers.conditioning_set_values(conditioning, {HEADINGS: (local,)}, append=True)


def headings_of(conditioning: Conditioning) -> list[HeadingText]:
    """Every heading text in any entry, once."""
    return list({id(local): local for _, options in conditioning for local in options.get(HEADINGS, ())}.values())


def require_unplaced(name: str, conditioning: Conditioning) -> None:
    """Refuse conditioning that is laid out on one flat picture."""
    for _, options in conditioning:
        if options.get("control") is not None:
            raise InputError(
                f"{name} carries a ControlNet from Apply ControlNet, whose one image cannot fit every view. "
                "Connect the ControlNet through a Structure Prompt instead."
            )
    require_whole(name, conditioning, ("area", "mask", "gligen"))


def require_whole(name: str, conditioning: Conditioning, keys: tuple[str, ...]) -> None:
    for key in keys:
        if any(key in options for _, options in conditioning):
            raise InputError(f"{name} is tied to a flat picture by its {key}. Use a Heading Prompt to place text.")


def without_sizes(conditioning: Conditioning) -> Conditioning:
    """SDXL then gets the size of whatever is being sampled."""
    return [[tokens, {k: v for k, v in options.items() if k not in SIZE_KEYS}] for tokens, options in conditioning]


def by_region(conditioning: Conditioning, arrange: Callable[[Text], Text]) -> Conditioning:
    """ControlNets have no regions, so they keep the global text."""
    entries = []
    for tokens, options in conditioning:
        text = arrange(Text(tokens, options.get("pooled_output")))
        entries.append([text.tokens, {"cross_attn_controlnet": tokens, **options, "pooled_output": text.pooled}])
    return entries


def attend_by_region(model: Any, regions: Regions) -> None:
    """Patch a clone. The split is the last patch before attention, and the merge the first one after it."""

    def split(queries: Tensor, keys: Tensor, values: Tensor, _options: Any) -> tuple[Tensor, Tensor, Tensor]:
        return regions.split(queries), regions.split_context(keys), regions.split_context(values)

    model.set_model_attn2_patch(split)
    patches = model.model_options["transformer_options"]["patches"]
    patches["attn2_output_patch"] = [lambda x, _options: regions.merge(x), *patches.get("attn2_output_patch", ())]

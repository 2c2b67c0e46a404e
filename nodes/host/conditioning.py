"""Stock CONDITIONING, with text per heading, made ready for one sampler call."""

from collections.abc import Callable, Sequence
from typing import Any

import node_helpers
from torch import Tensor

from ...streetdiff_core.errors import InputError
from ...streetdiff_core.prompts.headings import HeadingText, Regions, Text
from ...streetdiff_core.prompts.places import STREET, Wording

Conditioning = list[list[Any]]
HEADINGS = "streetdiff_headings"
PLACES = "streetdiff_places"
OF_TOKENS = ("attention_mask", "attention_mask_img_shape")  # options that hold for one text's tokens only
SIZE_KEYS = ("width", "height", "target_width", "target_height")


def encoded(clip: Any, text: str) -> Text:
    return Text(*clip.encode_from_tokens(clip.tokenize(text), return_pooled=True))


def with_places(clip: Any, wording: Wording) -> Conditioning:
    """The street's text as CLIP Text Encode gives it, with each other place's riding along."""
    places = {place: clip.encode_from_tokens_scheduled(clip.tokenize(t)) for place, t in wording.by_place().items()}
    return node_helpers.conditioning_set_values(places.pop(STREET), {PLACES: places})


def places_of(conditioning: Conditioning) -> dict[str, Conditioning]:
    return next((options[PLACES] for _, options in conditioning if PLACES in options), {})


def _without(options: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if key not in keys}


def at_places(conditioning: Conditioning, places: Sequence[str]) -> Conditioning:
    """Each picture's text, as one row of every entry."""
    by_picture = [_at_place(conditioning, place) for place in places]
    if len(set(places)) < 2 or not places_of(conditioning):
        return by_picture[0] if places else conditioning
    entries = []
    for number, (_, options) in enumerate(conditioning):
        rows = (own[min(number, len(own) - 1)] for own in by_picture)
        text = Text.stacked([Text(tokens, settings.get("pooled_output")) for tokens, settings in rows])
        entries.append([text.tokens, options | {"pooled_output": text.pooled}])
    return entries


def _at_place(conditioning: Conditioning, place: str) -> Conditioning:
    """A place's text, with the settings that later nodes gave the street's, such as Flux's guidance."""
    if place not in (places := places_of(conditioning)):
        return conditioning
    later = _without(conditioning[0][1], (*OF_TOKENS, "start_percent", "end_percent", "strength"))
    return [[tokens, later | options] for tokens, options in places[place]]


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
    return [[tokens, _without(options, SIZE_KEYS)] for tokens, options in conditioning]


def by_region(conditioning: Conditioning, arrange: Callable[[Text], Text]) -> Conditioning:
    """ControlNets have no regions, so they keep the global text."""
    entries = []
    for tokens, options in conditioning:
        text = arrange(Text(tokens, options.get("pooled_output")))
        entries.append([text.tokens, {"cross_attn_controlnet": tokens, **options, "pooled_output": text.pooled}])
    return entries


def masked_by_region(conditioning: Conditioning, regions: Regions, shares: Tensor) -> Conditioning:
    """For models without cross-attention: a pass for each region, blended by the regions' `shares` (B, R, ...)."""
    require_whole("positive", conditioning, ("mask",))
    entries = []
    for tokens, options in conditioning:
        entries.append([tokens, options | {"mask": shares[:, 0]}])
        for region, local in enumerate(regions.texts, 1):
            text = Text(tokens, options.get("pooled_output")).joined(local.text)
            own = {"pooled_output": text.pooled, "mask": shares[:, region]}
            entries.append([text.tokens, _without(options, OF_TOKENS) | own])
    return [entry for entry in entries if entry[1]["mask"].any()]


def attend_by_region(model: Any, regions: Regions) -> None:
    """Patch a clone. The split is the last patch before attention, and the merge the first one after it."""

    def split(queries: Tensor, keys: Tensor, values: Tensor, _options: Any) -> tuple[Tensor, Tensor, Tensor]:
        return regions.split(queries), regions.split_context(keys), regions.split_context(values)

    model.set_model_attn2_patch(split)
    patches = model.model_options["transformer_options"]["patches"]
    patches["attn2_output_patch"] = [lambda x, _options: regions.merge(x), *patches.get("attn2_output_patch", ())]

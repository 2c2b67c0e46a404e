"""Stock CONDITIONING, with text per heading, made ready for one sampler call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import node_helpers
import torch
from torch import Tensor

from ...streetdiff_core.errors import InputError
from ...streetdiff_core.prompts.headings import HeadingText, Regions, Text
from ...streetdiff_core.prompts.places import STREET, Wording

Conditioning = list[list[Any]]
HEADINGS = "streetdiff_headings"
PLACES = "streetdiff_places"
STREET_TEXT = "streetdiff_street"  # the text, and the tokens that it gave
PER_TOKEN = ("attention_mask", "t5xxl_ids", "t5xxl_weights")  # options with a value for each token
OF_TOKENS = (*PER_TOKEN, "attention_mask_img_shape")  # options that hold for one text's tokens only
SIZE_KEYS = ("width", "height", "target_width", "target_height")


@dataclass(frozen=True)
class Heading(HeadingText):
    entry: list[Any] = field(default_factory=list)  # its own text, with the encoder's options
    whole: list[Any] | None = None  # "street, heading" as one string, if the street's text is known


def encoded(clip: Any, text: str) -> Conditioning:
    return clip.encode_from_tokens_scheduled(clip.tokenize(text))


def text_of(entry: list[Any]) -> Text:
    return Text(entry[0], entry[1].get("pooled_output"))


def joined(entry: list[Any], other: list[Any]) -> list[Any]:
    """An entry with another's tokens after its own."""
    text, own, theirs = text_of(entry).joined(text_of(other)), entry[1], other[1]
    shared = (key for key in PER_TOKEN if own.get(key) is not None and theirs.get(key) is not None)
    per_token = {key: torch.cat([own[key], theirs[key]], -1) for key in shared if own[key].ndim == theirs[key].ndim}
    return [text.tokens, _without(own, OF_TOKENS) | per_token | {"pooled_output": text.pooled}]


def with_places(clip: Any, wording: Wording) -> Conditioning:
    """The street's text as CLIP Text Encode gives it, with each other place's riding along."""
    texts = wording.by_place()
    places = {place: encoded(clip, text) for place, text in texts.items()}
    return [
        [
            tokens,
            options
            | {PLACES: {p: own for p, own in places.items() if p != STREET}, STREET_TEXT: (texts[STREET], tokens)},
        ]
        for tokens, options in places[STREET]
    ]


def _appended(entry: list[Any]) -> Tensor | None:
    """The tokens (1, n, D) that later nodes put after a Street Prompt's, or None if they changed those."""
    tokens, (_, street) = entry[0], entry[1].get(STREET_TEXT, ("", None))
    if street is None or not torch.equal(tokens[:, : street.shape[1]], street):
        return None
    return tokens[:, street.shape[1] :]


def _style_tokens(entry: list[Any]) -> Tensor | None:
    """What Apply Style Model appended. Concatenated text starts or is padded as the street's own is."""
    if (added := _appended(entry)) is None or not added.shape[1] or entry[1].get("pooled_output") is None:
        return None  # the models that have style models all have a pooled output
    street = entry[1][STREET_TEXT][1]
    is_text = added.shape[1] == street.shape[1] or torch.allclose(added[:, 0], street[:, 0], atol=1e-3)
    return None if is_text else added


def _instead(entry: list[Any], text: list[Any], added: Tensor | None) -> list[Any]:
    """Another text, with the settings and the tokens that later nodes gave an entry's."""
    if added is None or not added.shape[1]:
        return [text[0], _without(entry[1], OF_TOKENS) | text[1]]
    options = _without(entry[1], OF_TOKENS) | _without(text[1], ("attention_mask",))
    return [torch.cat([text[0], added.to(text[0])], 1), options]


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
        text = Text.stacked(list(map(text_of, rows)))
        entries.append([text.tokens, options | {"pooled_output": text.pooled}])
    return entries


def _at_place(conditioning: Conditioning, place: str) -> Conditioning:
    """A place's text, with the settings that later nodes gave the street's, such as Flux's guidance or a style."""
    if place not in (places := places_of(conditioning)):
        return conditioning
    tokens, options = conditioning[0]
    street = [tokens, _without(options, ("start_percent", "end_percent", "strength"))]
    return [_instead(street, entry, _style_tokens(street)) for entry in places[place]]


def with_heading(conditioning: Conditioning, clip: Any, text: str, heading: float, spread: float) -> Conditioning:
    if not text.strip():
        return conditioning
    entry, (street, _) = encoded(clip, text)[0], conditioning[0][1].get(STREET_TEXT, (None, None))
    whole = None if street is None else encoded(clip, f"{street}, {text}")[0]
    local = Heading(text_of(entry), heading, spread, entry, whole)
    return node_helpers.conditioning_set_values(conditioning, {HEADINGS: (local,)}, append=True)


def headings_of(conditioning: Conditioning) -> list[Heading]:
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
        if options.get("concat_latent_image") is not None:
            raise InputError(
                f"{name} carries a concatenated picture, which cannot fit every view. "
                "Connect it through a Structure Prompt, or its mask through Repaint 360."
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
        text = arrange(text_of([tokens, options]))
        entries.append([text.tokens, {"cross_attn_controlnet": tokens, **options, "pooled_output": text.pooled}])
    return entries


def masked_by_region(conditioning: Conditioning, regions: Regions, shares: Tensor) -> Conditioning:
    """For transformers and compiled models: a pass for each region, blended by the regions' `shares` (B, R, ...)."""
    require_whole("positive", conditioning, ("mask",))
    entries = []
    for entry in conditioning:
        texts = [entry, *(_with_heading_text(entry, cast(Heading, local)) for local in regions.texts)]
        entries += [[tokens, options | {"mask": shares[:, region]}] for region, (tokens, options) in enumerate(texts)]
    return [entry for entry in entries if entry[1]["mask"].any()]


def _with_heading_text(entry: list[Any], heading: Heading) -> list[Any]:
    """Language models read one string better than two joined, so that is taken wherever the street's is intact."""
    added = _appended(entry)
    return (
        joined(entry, heading.entry)
        if heading.whole is None or added is None
        else _instead(entry, heading.whole, added)
    )


def attend_by_region(model: Any, regions: Regions) -> None:
    """Patch a clone. The split is the last patch before attention, and the merge the first one after it."""

    def split(queries: Tensor, keys: Tensor, values: Tensor, _options: Any) -> tuple[Tensor, Tensor, Tensor]:
        return regions.split(queries), regions.split_context(keys), regions.split_context(values)

    model.set_model_attn2_patch(split)
    patches = model.model_options["transformer_options"]["patches"]
    patches["attn2_output_patch"] = [lambda x, _options: regions.merge(x), *patches.get("attn2_output_patch", ())]

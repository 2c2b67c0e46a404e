"""The names by which kohya's and diffusers' LoRA files know a model's layers."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from torch import nn

UNET_PREFIXES: tuple[str, ...] = ("lora_unet_", "unet_", "")
TEXT_PREFIXES = (("lora_te_", "lora_te1_", "text_encoder_"), ("lora_te2_", "text_encoder_2_"))
# kohya trains SDXL on Stability's own UNet, which names its layers otherwise.
ORIGINAL_LAYERS = {
    "conv_in": "input_blocks.0.0",
    "conv_out": "out.2",
    "time_embedding.linear_1": "time_embed.0",
    "time_embedding.linear_2": "time_embed.2",
    "add_embedding.linear_1": "label_emb.0.0",
    "add_embedding.linear_2": "label_emb.0.2",
}
ORIGINAL_RESNET_LAYERS = {
    "conv1": "in_layers.2",
    "conv2": "out_layers.3",
    "time_emb_proj": "emb_layers.1",
    "conv_shortcut": "skip_connection",
}


def spelling(name: str) -> str:
    """One form for the ways in which the formats and their versions write a layer's name."""
    name = re.sub("processor_|text_model_", "", name.replace(".", "_"))
    name = re.sub(r"self_attn_to_(q|k|v|out)$", r"self_attn_\1_proj", name)
    return re.sub("to_out$", "to_out_0", name)


def layers_by_spelling(unet: Any, text_encoders: Sequence[nn.Module]) -> dict[str, nn.Module]:
    unet_layers = dict(_layers(unet))
    unet_layers |= {original: unet_layers[own] for own, original in _original_names(unet) if own in unet_layers}
    parts = [(UNET_PREFIXES, unet_layers)]
    parts += [(prefixes, dict(_layers(each))) for prefixes, each in zip(TEXT_PREFIXES, text_encoders, strict=False)]
    return {
        spelling(prefix + name): layer
        for prefixes, layers in parts
        for prefix in prefixes
        for name, layer in layers.items()
    }


def _layers(model: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    return ((name, layer) for name, layer in model.named_modules() if isinstance(layer, nn.Linear | nn.Conv2d))


def _original_names(unet: Any) -> Iterator[tuple[str, str]]:
    """Each layer's name in diffusers, and in Stability's UNet."""
    yield from ORIGINAL_LAYERS.items()
    modules = dict(unet.named_modules())
    for own, original in _original_blocks(unet):
        for inner, _ in _layers(modules[own]) if own in modules else ():
            renamed = "op" if "downsamplers" in own else ORIGINAL_RESNET_LAYERS.get(inner, inner)
            yield f"{own}.{inner}", f"{original}.{renamed}"


def _original_blocks(unet: Any) -> Iterator[tuple[str, str]]:
    """Stability numbers its blocks straight through the levels. Not all of these exist at every level."""
    yield from (("mid_block.resnets.0", "middle_block.0"), ("mid_block.resnets.1", "middle_block.2"))
    yield "mid_block.attentions.0", "middle_block.1"
    per_level = unet.config.layers_per_block + 1
    for level, up_block in enumerate(unet.up_blocks):
        first, last = level * per_level, (level + 1) * per_level - 1
        for place, kind in enumerate(("resnets", "attentions")):
            for number in range(per_level):
                yield f"down_blocks.{level}.{kind}.{number}", f"input_blocks.{1 + first + number}.{place}"
                yield f"up_blocks.{level}.{kind}.{number}", f"output_blocks.{first + number}.{place}"
        yield f"down_blocks.{level}.downsamplers.0", f"input_blocks.{1 + last}.0"
        yield f"up_blocks.{level}.upsamplers.0", f"output_blocks.{last}.{1 + hasattr(up_block, 'attentions')}"

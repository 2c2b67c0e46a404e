"""Each family of transformers as a small random model, with a text encoder and a VAE of its kind."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import comfy.sd
import torch
from comfy import supported_models as supported
from comfy.ldm.anima.model import LLMAdapter
from comfy.ldm.modules.diffusionmodules.mmdit import TimestepEmbedder

from . import shapes
from .autoencoders import vae_for
from .controls import CONTROL_NETS
from .loading import empty_model, layer_options, loaded, noise, random_weights
from .registry import node
from .shapes import FLUX_GAINS, POOLED_WIDTH, TEXT_WIDTH, WIDTH
from .unknown import Unknown


@dataclass(frozen=True)
class TinyClip:
    """Each word is one seeded token, after one that starts the text."""

    width: int = TEXT_WIDTH
    gives: tuple = ()

    def tokenize(self, text, **_options):
        return text

    def encode_from_tokens(self, text, return_pooled=False, return_dict=False):
        words = f"start {text}".split()
        tokens = torch.stack([noise(word, self.width) for word in words])[None]
        known = {
            "pooled_output": tokens.mean(1)[:, :POOLED_WIDTH],
            "attention_mask": torch.ones(1, len(words), dtype=torch.long),
            "t5xxl_ids": torch.tensor([zlib.crc32(word.encode()) % 32000 for word in words], dtype=torch.int),
            "t5xxl_weights": torch.ones(len(words)),
        }
        options = {"pooled_output": None} | {name: known[name] for name in self.gives}
        if return_dict:
            return {"cond": tokens} | options
        return (tokens, options["pooled_output"]) if return_pooled else tokens

    def encode_from_tokens_scheduled(self, text, add_dict=None, **_options):
        options = self.encode_from_tokens(text, return_dict=True)
        return [[options.pop("cond"), options | (add_dict or {})]]


def narrow_time(network):
    """Z-Image's embedding of time is 256 wide, whatever its blocks take."""
    network.t_embedder = TimestepEmbedder(WIDTH, **layer_options())


def narrow_adapter(network):
    """Anima's text adapter has over 100 M weights, whatever the model's size."""
    network.llm_adapter = LLMAdapter(TEXT_WIDTH, WIDTH, WIDTH, num_layers=1, num_heads=2, **layer_options())


@dataclass(frozen=True)
class Family:
    config: type
    shape: dict
    clip: TinyClip
    gains: dict | None = None
    is_detected: bool = False  # the host's loader recognises it at this size
    narrow: Callable = lambda _network: None

    def load(self):
        model = empty_model(self.config(self.shape))
        self.narrow(model.diffusion_model)
        weights = random_weights(model.diffusion_model, self.gains)
        if self.is_detected:
            return comfy.sd.load_diffusion_model_state_dict(weights, {"dtype": torch.float32})
        return loaded(model, weights)


def flux(config, in_channels):
    return Family(config, shapes.FLUX | {"in_channels": in_channels}, POOLED, FLUX_GAINS, is_detected=True)


PLAIN, POOLED, MASKED = TinyClip(), TinyClip(gives=("pooled_output",)), TinyClip(gives=("attention_mask",))
FAMILIES = {
    "ZImage": Family(supported.ZImage, shapes.Z_IMAGE, MASKED, {"norm2.weight": 0.3}, narrow=narrow_time),
    "Flux": flux(supported.Flux, 16),
    "FluxFill": flux(supported.FluxInpaint, 96),
    "FluxDepth": flux(supported.Flux, 32),
    "Flux2": Family(supported.Flux2, shapes.FLUX2, MASKED, FLUX_GAINS, is_detected=True),
    "QwenImage": Family(supported.QwenImage, shapes.QWEN_IMAGE, PLAIN, shapes.QWEN_IMAGE_GAINS),
    "Chroma": Family(supported.Chroma, shapes.CHROMA, PLAIN, FLUX_GAINS),
    "Krea2": Family(
        supported.Krea2,
        shapes.KREA2,
        TinyClip(shapes.KREA2["txtlayers"] * shapes.KREA2["txtdim"]),
        {"qnorm.scale": 2, "scale": 0, "wo.weight": 6},  # its norms store their scale less one
        is_detected=True,
    ),
    "Anima": Family(
        supported.Anima,
        shapes.ANIMA,
        TinyClip(gives=("attention_mask", "t5xxl_ids", "t5xxl_weights")),
        {"cross_attn.q_norm.weight": 4, "llm_adapter.embed.weight": WIDTH**0.5},
        narrow=narrow_adapter,
    ),
    "Ernie": Family(supported.ErnieImage, shapes.ERNIE, MASKED, {"norm_q.weight": 4, "to_out.0.weight": 12}),
    "Wan": Family(supported.WAN21_T2V, shapes.WAN, TinyClip(4096), is_detected=True),
    "SD3": Family(supported.SD3, shapes.SD3, POOLED, is_detected=True),
    "AuraFlow": Family(supported.AuraFlow, shapes.AURA_FLOW, TinyClip(2048), {"w1v.weight": 10, "w2o.weight": 10}),
    "Unknown": Family(Unknown, {}, PLAIN),
}
FAMILIES["FluxInpaint"] = FAMILIES["FluxFill"]


@node("MODEL", "CLIP", "VAE", "CONTROL_NET")
def ProbeTransformer(family="Flux"):
    model = FAMILIES[family].load()
    control = CONTROL_NETS[family]() if family in CONTROL_NETS else None
    return model, FAMILIES[family].clip, vae_for(model.model.latent_format), control

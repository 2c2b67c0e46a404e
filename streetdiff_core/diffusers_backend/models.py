"""The mini, a checkpoint file, a diffusers folder or a hub id, as one set of parts."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import diffusers
import torch
from diffusers.loaders.single_file_utils import SingleFileComponentError
from safetensors import SafetensorError, safe_open
from torch import Tensor

from ..errors import InputError
from ..mini.architecture import BUNDLED, is_mini
from ..prompts.headings import Text
from ..sampling.backend import FAMILY_BY_TEXT_WIDTH, MINI, SD2, Family, require_text_to_image
from .loras import Lora, applied
from .mini import Mini

CHUNK_TOKENS = 75
MIN_SIGNAL = 4.9e-8  # stands in for zero at the end of a zero-terminal-SNR schedule


@dataclass(frozen=True)
class Parts:
    family: Family
    unet: Any
    scheduler: Any  # a DDPMScheduler, read for its noise levels and prediction type
    encode_text: Callable[[str], Text]
    encode: Callable[[Tensor], Tensor]  # pictures from -1 to 1, to latents as the UNet takes them
    decode: Callable[[Tensor], Tensor]
    controlnet: Any = None  # the mini's own
    text_encoders: tuple[Any, ...] = ()
    lora: Lora = ()  # what `denoiser.estimate_clean` switches on

    def with_lora(self, lora: Lora) -> "Parts":
        """The same weights, under one more LoRA."""
        return replace(self, lora=(*self.lora, *lora), encode_text=applied(lora)(self.encode_text))

    @property
    def predicts_v(self) -> bool:
        return self.scheduler.config.prediction_type == "v_prediction"

    def clean_per_prediction(self, sigma: Tensor) -> Tensor:
        """How far the clean estimate moves for a unit change in what the model predicts."""
        return sigma / (1 + sigma**2).sqrt() if self.predicts_v else sigma

    def prediction_loss(self, estimate: Tensor, clean: Tensor, sigma: Tensor) -> Tensor:
        """The mean square error of the noise or velocity behind an estimate of the clean latents."""
        return ((estimate - clean) / self.clean_per_prediction(sigma)).square().mean()

    def sigmas(self, steps: int) -> Tensor:
        """Levels (steps + 1,) evenly spaced in timestep and then 0, like ComfyUI's "normal" scheduler."""
        last = len(self.log_sigmas()) - 1
        return torch.cat([self._sigmas_at(torch.linspace(last, 0, steps)), torch.zeros(1)])

    def sigma_after(self, share: float) -> float:
        """The level once this share of all timesteps has passed, like ComfyUI's `percent_to_sigma`."""
        if not 0 < share < 1:
            return math.inf if share <= 0 else 0.0
        last = len(self.log_sigmas()) - 1
        return float(self._sigmas_at(torch.tensor((1 - share) * last)))

    def _sigmas_at(self, t: Tensor) -> Tensor:
        log_sigmas = self.log_sigmas()
        return log_sigmas[t.long()].lerp(log_sigmas[t.ceil().long()], t.frac()).exp()

    def timestep(self, sigma: Tensor) -> Tensor:
        return (self.log_sigmas() - sigma.log()).abs().argmin()

    def log_sigmas(self) -> Tensor:
        return (1 / self.scheduler.alphas_cumprod.clamp(min=MIN_SIGNAL) - 1).log() / 2


def device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def weight_names(file_name: str) -> set[str]:
    with safe_open(file_name, "pt") as file:
        return set(file.keys())


def is_file(name: str, option: str) -> bool:
    """Whether a name means one weights file rather than a folder or a hub id."""
    path = Path(name)
    if path.is_dir() or not (path.is_file() or path.suffix in (".safetensors", ".ckpt", ".pt", ".pth", ".bin")):
        return False
    if not path.is_file():
        raise InputError(f"{option}: {name} is missing. Name a .safetensors file, a diffusers folder or a hub id.")
    try:
        return bool(weight_names(name))
    except SafetensorError:
        raise InputError(f"{option}: {name} is not a safetensors file. Download that version of it.") from None


def loaded(option: str, load: Callable[..., Any], name: str, **options: Any) -> Any:
    try:
        return load(name, **options).to(device())
    except (OSError, ValueError, SingleFileComponentError) as error:
        raise InputError(f"{option}: cannot load {name}. Check the name and the connection.\n{error}") from None


def load_model(name: str | None, variant: str | None = None) -> Parts:
    """`variant` chooses among the files of a folder or a hub id."""
    if variant and (name is None or is_file(name, "--model")):
        raise InputError("--variant chooses among a diffusers folder's or hub id's files. Name one, or leave it out.")
    if name is None or (is_file(name, "--model") and is_mini(Path(name))):
        return _mini_parts(Mini.load(Path(name) if name else BUNDLED).to(device()))

    dtype, overrides = torch.float32 if device().type == "cpu" else torch.float16, {}
    if is_file(name, "--model"):
        keys = weight_names(name)
        is_xl = any(key.startswith("conditioner.") for key in keys)
        pipeline = diffusers.StableDiffusionXLPipeline if is_xl else diffusers.StableDiffusionPipeline
        pipe = loaded("--model", pipeline.from_single_file, name, dtype=dtype)
        if "v_pred" in keys:
            overrides = {"prediction_type": "v_prediction", "rescale_betas_zero_snr": "ztsnr" in keys}
        elif FAMILY_BY_TEXT_WIDTH.get(pipe.unet.config.cross_attention_dim) is SD2:
            overrides = {"prediction_type": _sd2_prediction(pipe.unet)}
    else:
        load = diffusers.DiffusionPipeline.from_pretrained
        pipe = loaded("--model", load, name, dtype=dtype, use_safetensors=True, variant=variant)
    return _pipeline_parts(pipe, diffusers.DDPMScheduler.from_config(pipe.scheduler.config, **overrides))


def _mini_parts(mini: Mini) -> Parts:
    return Parts(
        MINI,
        mini.unet,
        mini.scheduler,
        lambda text: Text(mini.encode_text([text])),
        encode=mini.autoencoder.encoder,
        decode=mini.autoencoder.decoder,
        controlnet=mini.controlnet,
        text_encoders=(mini.text_encoder,),
    )


def _sd2_prediction(unet: Any) -> str:
    """A lone file does not say, and diffusers assumes v. As ComfyUI found, one bias spreads more in v models."""
    spread = unet.up_blocks[-1].attentions[-1].transformer_blocks[0].norm1.bias.float().std()
    return "v_prediction" if spread > 0.09 else "epsilon"


def _pipeline_parts(pipe: Any, scheduler: Any) -> Parts:
    unet = getattr(pipe, "unet", None)
    if unet is None or unet.config.cross_attention_dim not in FAMILY_BY_TEXT_WIDTH:
        raise InputError(f"--model is a {type(pipe).__name__}, which cannot be sampled here. Use SD1.5, SD2 or SDXL.")
    require_text_to_image(unet.config.in_channels)
    vae = pipe.vae.float()  # SDXL's overflows in half precision

    def encode_text(text: str) -> Text:
        tokens = pipe.tokenizer(text, add_special_tokens=False, verbose=False).input_ids
        chunks = [pipe.tokenizer.decode(tokens[i : i + CHUNK_TOKENS]) for i in range(0, len(tokens) or 1, CHUNK_TOKENS)]
        encoded = pipe.encode_prompt(
            chunks, device=unet.device, num_images_per_prompt=1, do_classifier_free_guidance=False
        )
        return Text(encoded[0].flatten(0, 1)[None], encoded[2][:1] if len(encoded) > 2 else None)

    return Parts(
        FAMILY_BY_TEXT_WIDTH[unet.config.cross_attention_dim],
        unet,
        scheduler,
        encode_text,
        encode=lambda pictures: vae.encode(pictures).latent_dist.mode() * vae.config.scaling_factor,
        decode=lambda latents: vae.decode(latents / vae.config.scaling_factor).sample,
        text_encoders=tuple(part for name, part in sorted(pipe.components.items()) if name.startswith("text_encoder")),
    )

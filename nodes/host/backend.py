"""The sampling backend for ComfyUI."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import comfy.model_management
import comfy.sample
import comfy.samplers
import torch
from comfy.ldm.modules.diffusionmodules.openaimodel import UNetModel
from torch import Tensor

from ...streetdiff_core.errors import InputError
from ...streetdiff_core.geometry.cameras import Camera
from ...streetdiff_core.prompts.headings import Regions
from ...streetdiff_core.sampling.backend import FAMILY_BY_TEXT_WIDTH, Family, Job, require_plain_unet
from ...streetdiff_core.sampling.noise import initial_noise
from ...streetdiff_core.sampling.schedule import is_free, tail
from ...streetdiff_core.sampling.wrapping import CircularConvolutions
from . import conditioning
from .adapters import Adapter, adapted, adapters_of, with_tokens
from .conditioning import Conditioning
from .control import require_family, with_controls
from .noise import BATCH_BOUND_SAMPLERS, sampler_for
from .progress import Progress

SAMPLERS = comfy.samplers.KSampler.SAMPLERS
SCHEDULERS = comfy.samplers.KSampler.SCHEDULERS


def family_of(model: Any) -> Family:
    config = model.model.model_config
    text_width = config.unet_config.get("context_dim")
    is_unet = isinstance(model.model.diffusion_model, UNetModel) and not config.unet_config.get(
        "use_temporal_attention"
    )
    if not is_unet or text_width not in FAMILY_BY_TEXT_WIDTH:
        raise InputError(f"model is {type(config).__name__}, which cannot be sampled here. Load SD1.5, SD2 or SDXL.")
    require_plain_unet(config.unet_config["in_channels"])
    return FAMILY_BY_TEXT_WIDTH[text_width]


@dataclass
class ComfyBackend:
    model: Any
    vae: Any
    positive: Conditioning
    negative: Conditioning
    steps: int
    cfg: float
    sampler_name: str
    scheduler: str
    tiled_decode: bool = False

    def __post_init__(self) -> None:
        self.family = family_of(self.model)
        self.channels = self.model.get_model_object("latent_format").latent_channels
        if (self.vae.spacial_compression_decode(), self.vae.latent_channels) != (
            self.family.latent_scale,
            self.channels,
        ):
            raise InputError(f"vae does not belong to {self.family.name}. Connect the VAE that came with the model.")
        text_width = self.model.model.model_config.unet_config["context_dim"]
        for name, entries in self.prompts.items():
            if any(tokens.shape[-1] != text_width for tokens, _ in entries):
                raise InputError(f"{name} was not encoded for {self.family.name}. Use the model's own CLIP.")
        if conditioning.headings_of(self.negative):
            raise InputError("negative has a Heading Prompt. Chain Heading Prompts onto positive only.")
        self.progress = Progress(self.model)

    @property
    def prompts(self) -> dict[str, Conditioning]:
        return {"positive": self.positive, "negative": self.negative}

    def expect(self, pictures: int) -> None:
        self.progress.expected += pictures

    def encode(self, pictures: Tensor) -> Tensor:
        return self.vae.encode(pictures.movedim(1, -1))

    def decode(self, latents: Tensor) -> Tensor:
        decode = self.vae.decode_tiled if self.tiled_decode else self.vae.decode
        return decode(latents).movedim(-1, 1).float().cpu()

    def sigmas(self, noise_level: float) -> Tensor:
        stock = comfy.samplers.KSampler(self.model, self.steps, "cpu", self.sampler_name, self.scheduler)
        return tail(stock.calculate_sigmas, self.steps, noise_level)

    def denoise(self, job: Job) -> Tensor:
        adapters = self._adapters(job)
        if (adapters or self.sampler_name in BATCH_BOUND_SAMPLERS) and len(job.draws) > 1:
            return torch.cat([self.denoise(job.item(index)) for index in range(len(job.draws))])
        comfy.model_management.throw_exception_if_processing_interrupted()
        model, shape = self.model.clone(), job.latent_shape(self.family, self.channels)
        positive, negative = self.conditioned(model, job)
        sigmas = self.sigmas(job.noise_level)
        if job.release is not None:
            model.set_model_denoise_mask_function(
                lambda sigma, release, extra_options: is_free(release, sigma[0], extra_options["sigmas"])
            )
        noise = initial_noise(job.draws, shape)
        with adapted(adapters), CircularConvolutions() if job.wraps else nullcontext():
            return comfy.sample.sample_custom(
                model,
                noise,
                self.cfg,
                sampler_for(self.sampler_name, job.draws, shape, sigmas),
                sigmas,
                positive,
                negative,
                torch.zeros_like(noise) if job.latents is None else job.latents,
                noise_mask=job.release,
                callback=self.progress.next_call(len(job.draws)),
                disable_pbar=True,
                seed=job.draws[0].seed,
            )

    def _adapters(self, job: Job) -> list[Adapter]:
        return [adapter for adapter in adapters_of(self.model) if any(map(adapter.serves, job.lenses))]

    def conditioned(self, model: Any, job: Job) -> list[Conditioning]:
        """Positive and negative for a job. Patches `model` if there is text for a heading."""
        regions = Regions(conditioning.headings_of(self.positive), job.lenses)
        for name, entries in self.prompts.items():
            if isinstance(job.lenses[0], Camera):
                conditioning.require_unplaced(name, entries)
            elif job.wraps or regions.texts:
                conditioning.require_whole(name, entries, ("area",))
        for hint in job.hints:
            require_family(hint.structure.control, self.family)
        positive, negative = with_tokens(self.positive, self._adapters(job)), self.negative
        if job.wraps or job.release is not None:
            positive, negative = map(conditioning.without_sizes, (positive, negative))
        if regions.texts:
            conditioning.attend_by_region(model, regions)
            positive = conditioning.by_region(positive, regions.positive)
            negative = conditioning.by_region(negative, regions.negative)
        return with_controls([positive, negative], job.hints)

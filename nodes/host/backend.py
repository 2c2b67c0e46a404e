"""The sampling backend for ComfyUI."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import comfy.model_management
import comfy.model_sampling
import comfy.samplers
import torch
from torch import Tensor

from ...streetdiff_core.errors import InputError, require_finite
from ...streetdiff_core.geometry.cameras import Camera
from ...streetdiff_core.sampling.backend import MODEL_FAULT, VAE_FAULT, Batch
from ...streetdiff_core.sampling.batching import Batcher
from ...streetdiff_core.sampling.noise import initial_noise
from ...streetdiff_core.sampling.presets import Preset
from ...streetdiff_core.sampling.schedule import is_free, tail
from ...streetdiff_core.sampling.wrapping import CircularConvolutions
from . import conditioning
from .adapters import Adapter, adapted, adapters_of, with_tokens
from .conditioning import Conditioning
from .control import with_controls
from .families import family_of, require_control_family, text_width
from .guiding import Guider
from .noise import BATCH_BOUND_SAMPLERS, sampler_for
from .progress import Progress
from .rolling import roll_each_step

SAMPLERS = comfy.samplers.KSampler.SAMPLERS
SCHEDULERS = comfy.samplers.KSampler.SCHEDULERS


@dataclass
class ComfyBackend:
    model: Any
    vae: Any
    positive: Conditioning
    negative: Conditioning
    preset: Preset
    cfg: float
    sampler_name: str
    scheduler: str
    tiled_decode: bool = False

    def __post_init__(self) -> None:
        self.family, self.batcher = family_of(self.model), Batcher()
        self.is_flow = isinstance(self.model.get_model_object("model_sampling"), comfy.model_sampling.CONST)
        self.least_guided_sigma = self.preset.least_guided_sigma(is_flow=self.is_flow)
        latent_format = self.model.get_model_object("latent_format")
        self.channels, self.has_frames = latent_format.latent_channels, latent_format.latent_dimensions == 3
        self.places = conditioning.places_of(self.positive)
        found = self.vae.spacial_compression_decode(), self.vae.latent_channels, self.vae.latent_dim
        if found != (self.family.latent_scale, self.channels, latent_format.latent_dimensions):
            raise InputError(f"vae does not belong to {self.family.name}. Connect the VAE that came with the model.")
        for name, entries in self.prompts.items():
            if any(text_width(self.model) not in (None, tokens.shape[-1]) for tokens, _ in entries):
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
        """One at a time: a video VAE would take a batch for a film, and the peak of memory stays the same."""
        latents = torch.cat([self.vae.encode(one) for one in pictures.movedim(1, -1).split(1)])
        require_finite(latents, *VAE_FAULT)
        return latents.squeeze(2) if self.has_frames else latents

    def decode(self, latents: Tensor) -> Tensor:
        require_finite(latents, *MODEL_FAULT)
        decode = (
            partial(self.vae.decode_tiled, tile_x=64, tile_y=64, overlap=16) if self.tiled_decode else self.vae.decode
        )
        pictures = torch.cat([decode(one).float().cpu() for one in self._framed(latents).split(1)])
        return require_finite(pictures, *VAE_FAULT).flatten(0, -4).movedim(-1, 1)

    def _framed(self, cells: Tensor) -> Tensor:
        """(B, C, h, w) as the model takes it: for some, as films of one frame."""
        return cells.unsqueeze(2) if self.has_frames else cells

    def sigmas(self, noise_level: float) -> Tensor:
        steps = self.preset.steps(noise_level)
        stock = comfy.samplers.KSampler(self.model, steps, "cpu", self.sampler_name, self.scheduler)
        return tail(stock.calculate_sigmas, steps, noise_level, is_flow=self.is_flow)

    def denoise(self, batch: Batch) -> Tensor:
        one_by_one = self._adapters(batch) or self.sampler_name in BATCH_BOUND_SAMPLERS
        return self.batcher.denoise(self._denoise, batch, 1 if one_by_one else self._room_for(batch))

    def _room_for(self, batch: Batch) -> int:
        """How many pictures fit beside the weights, by the host's estimate. Large weights can be offloaded."""
        total = comfy.model_management.get_total_memory(self.model.load_device)
        each = self.model.memory_required((1, *batch.latent_shape(self.family, self.channels)))
        return int((total - min(self.model.model_size(), total / 2)) / each)

    def _denoise(self, batch: Batch) -> Tensor:
        comfy.model_management.throw_exception_if_processing_interrupted()
        model, noise = self.model.clone(), initial_noise(batch.draws, batch.latent_shape(self.family, self.channels))
        prompts, sigmas = self.conditioned(model, batch), self.sigmas(batch.noise_level)
        if batch.release is not None:
            model.set_model_denoise_mask_function(
                lambda sigma, release, extra_options: is_free(release, sigma[0], extra_options["sigmas"])
            )
        if batch.wraps and self.family.is_transformer:
            roll_each_step(model)
        guider = Guider(model, self.cfg, self.least_guided_sigma)
        guider.set_conds(*prompts)
        start = self._framed(torch.zeros_like(noise) if batch.latents is None else batch.latents)
        sampler = sampler_for(self.sampler_name, batch.draws, start.shape[1:], sigmas)
        release = None if batch.release is None else self._framed(batch.release)
        padding = CircularConvolutions() if batch.wraps and not self.family.is_transformer else nullcontext()
        with adapted(self._adapters(batch)), self.progress.call(len(noise)) as report, padding:
            latents = guider.sample(
                self._framed(noise), start, sampler, sigmas, release, report, True, batch.draws[0].seed
            )
        return latents.cpu().reshape(noise.shape)

    def _adapters(self, batch: Batch) -> list[Adapter]:
        return [adapter for adapter in adapters_of(self.model) if any(map(adapter.serves, batch.lenses))]

    def conditioned(self, model: Any, batch: Batch) -> list[Conditioning]:
        """Positive and negative for a batch. Patches `model` if there is text for a heading."""
        regions = batch.regions(conditioning.headings_of(self.positive))
        for name, entries in self.prompts.items():
            if isinstance(batch.lenses[0], Camera):
                conditioning.require_unplaced(name, entries)
            elif batch.wraps or regions.texts:
                conditioning.require_whole(name, entries, ("area",))
        for hint in batch.hints:
            require_control_family(hint.structure.control, self.family)
        positive, negative = (
            with_tokens(conditioning.at_places(self.positive, batch.places), self._adapters(batch)),
            self.negative,
        )
        if batch.wraps or batch.release is not None:
            positive, negative = map(conditioning.without_sizes, (positive, negative))
        if regions.texts and self.family.is_transformer:
            shares = regions.weights(*(cells := batch.latent_shape(self.family, 1)[1:])).unflatten(2, cells)
            positive = conditioning.masked_by_region(positive, regions, self._framed(shares))
        elif regions.texts:
            conditioning.attend_by_region(model, regions)
            positive = conditioning.by_region(positive, regions.positive)
            negative = conditioning.by_region(negative, regions.negative)
        return with_controls([positive, negative], batch.hints, self.vae)

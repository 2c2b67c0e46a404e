"""The sampling backend for ComfyUI."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import comfy.model_management
import comfy.model_sampling
import comfy.samplers
import torch
from comfy.patcher_extension import WrappersMP, add_wrapper_with_key
from torch import Tensor

from ...streetdiff_core.errors import InputError, require_finite
from ...streetdiff_core.geometry.cameras import Camera
from ...streetdiff_core.prompts.structure import Hint
from ...streetdiff_core.sampling.backend import MODEL_FAULT, VAE_FAULT, Batch
from ...streetdiff_core.sampling.batching import Batcher, is_out_of_memory
from ...streetdiff_core.sampling.noise import initial_noise
from ...streetdiff_core.sampling.presets import Preset
from ...streetdiff_core.sampling.schedule import is_free, resampled, tail
from ...streetdiff_core.sampling.wrapping import CircularConvolutions
from . import conditioning
from .adapters import Adapter, adapted, adapters_of, with_tokens
from .codec import Encoder
from .conditioning import Conditioning
from .control import ControlNet, with_controls
from .families import concat_of, family_of, is_compiled, model_text_width
from .guiding import Guider
from .latents import Concatenated, Reference, concatenation, with_references
from .noise import BATCH_BOUND_SAMPLERS, sampler_for
from .patches import ModelPatch, patching, require_no_flat_patch
from .progress import Progress
from .rolling import rolling

SAMPLERS = comfy.samplers.KSampler.SAMPLERS
SCHEDULERS = comfy.samplers.KSampler.SCHEDULERS
MOST_DISTILLED_STEPS = 9


@dataclass
class ComfyBackend:
    model: Any
    vae: Any
    positive: Conditioning
    negative: Conditioning
    preset: Preset
    cfg: float
    sampler_name: str
    scheduler: str | Tensor  # a stock one's name, or the sigmas of a whole run
    tiled_decode: bool = False

    def __post_init__(self) -> None:
        self.family, self.batcher = family_of(self.model), Batcher(_is_out_of_memory)
        if self.cfg == 1 and self.preset.fresh_steps == self.preset.pass_steps <= MOST_DISTILLED_STEPS:
            self.family = replace(self.family, fill_level=1)  # it settles the layout in its first step
        self.is_flow = isinstance(self.model.get_model_object("model_sampling"), comfy.model_sampling.CONST)
        self.least_guided_sigma = self.preset.least_guided_sigma(is_flow=self.is_flow)
        latent_format = self.model.get_model_object("latent_format")
        self.channels, self.has_frames = latent_format.latent_channels, latent_format.latent_dimensions == 3
        self.places = conditioning.places_of(self.positive)
        self._require_matching_inputs(latent_format.latent_dimensions)
        self.concat, self.progress = concat_of(self.model), Progress(self.model)

    def _require_matching_inputs(self, dimensions: int) -> None:
        name, width = self.family.name, model_text_width(self.model)
        found = self.vae.spacial_compression_decode(), self.vae.latent_channels, self.vae.latent_dim
        if found != (self.family.latent_scale, self.channels, dimensions):
            raise InputError(f"vae does not belong to {name}. Connect the VAE that came with the model.")
        if self.vae.output_channels < 3:
            raise InputError(f"model is {name}, whose VAE gives no pictures. Load a model that makes pictures.")
        for prompt, entries in self.prompts.items():
            if any(width not in (None, tokens.shape[-1]) for tokens, _ in entries):
                raise InputError(f"{prompt} was not encoded for {name}. Use the model's own CLIP.")
        if conditioning.headings_of([entry for entry in self.negative if entry[0].any()]):
            raise InputError("negative has a Heading Prompt. Chain Heading Prompts onto positive only.")
        if self.model.get_additional_models_with_key("multigpu"):
            raise InputError("model is split over several GPUs, whose threads would not wrap. Bypass that node.")

    @property
    def prompts(self) -> dict[str, Conditioning]:
        return {"positive": self.positive, "negative": self.negative}

    def expect(self, pictures: int) -> None:
        self.progress.expected += pictures

    def encode(self, pictures: Tensor) -> Tensor:
        latents = Encoder(self.vae).latents(pictures)
        return latents.squeeze(2) if self.has_frames else latents

    def decode(self, latents: Tensor) -> Tensor:
        require_finite(latents, *MODEL_FAULT)
        decode = (
            partial(self.vae.decode_tiled, tile_x=64, tile_y=64, overlap=16) if self.tiled_decode else self.vae.decode
        )
        pictures = torch.cat([decode(one).float().cpu() for one in self._framed(latents).split(1)])
        return require_finite(pictures, *VAE_FAULT).flatten(0, -4).movedim(-1, 1)[:, :3]

    def _framed(self, cells: Tensor) -> Tensor:
        """(B, C, h, w) as the model takes it: for some, as films of one frame."""
        return cells.unsqueeze(2) if self.has_frames else cells

    def sigmas(self, noise_level: float) -> Tensor:
        steps = self.preset.steps(noise_level)
        if isinstance(self.scheduler, Tensor):
            return tail(partial(resampled, self.scheduler), steps, noise_level, is_flow=self.is_flow)
        stock = comfy.samplers.KSampler(self.model, steps, "cpu", self.sampler_name, self.scheduler)
        return tail(stock.calculate_sigmas, steps, noise_level, is_flow=self.is_flow)

    def denoise(self, batch: Batch) -> Tensor:
        holds_one_hint = any(not isinstance(hint.structure.control, ControlNet) for hint in batch.hints)
        one_by_one = holds_one_hint or self._adapters(batch) or self.sampler_name in BATCH_BOUND_SAMPLERS
        return self.batcher.denoise(self._denoise, batch, 1 if one_by_one else self._room_for(batch))

    def _room_for(self, batch: Batch) -> int:
        """How many pictures fit beside the weights, by the host's estimate. Large weights can be offloaded."""
        total = comfy.model_management.get_total_memory(self.model.load_device)
        shape = batch.latent_shape(self.family, self.channels)
        one, two = (self.model.memory_required((count, *shape)) for count in (1, 2))
        each, fixed = max(1, two - one), 2 * one - two
        return int((total - min(self.model.model_size(), total / 2) - fixed) / each)

    def _denoise(self, batch: Batch) -> Tensor:
        comfy.model_management.throw_exception_if_processing_interrupted()
        noise = initial_noise(batch.draws, batch.latent_shape(self.family, self.channels))
        guider, sigmas = self._guider(batch), self.sigmas(batch.noise_level)
        start = self._framed(torch.zeros_like(noise) if batch.latents is None else batch.latents)
        sampler = sampler_for(self.sampler_name, batch.draws, start.shape[1:], sigmas)
        release = None if batch.release is None else self._framed(batch.release)
        padding = CircularConvolutions() if batch.wraps and not self.family.is_transformer else nullcontext()
        with adapted(self._adapters(batch)), self.progress.call(len(noise)) as report, padding:
            latents = guider.sample(
                self._framed(noise), start, sampler, sigmas, release, report, True, batch.draws[0].seed
            )
        return latents.cpu().reshape(noise.shape)

    def _guider(self, batch: Batch) -> Guider:
        """One call's patches go into its options. A fresh clone would make some loaders, such as GGUF's, load anew."""
        patched = self.model.clone()
        prompts, patches = self.conditioned(patched, batch), _hints(batch, ModelPatch)
        if batch.release is not None:
            patched.set_model_denoise_mask_function(
                lambda sigma, release, extra_options: is_free(release, sigma[0], extra_options["sigmas"])
            )
        wrappers = [patching(self.model, patches, Encoder(self.vae, batch.wraps))] if patches else []
        if batch.wraps and self.family.is_transformer:
            wrappers.append(rolling(self.family.latent_scale, len(_hints(batch, Reference))))
        for wrapper in wrappers:
            add_wrapper_with_key(WrappersMP.APPLY_MODEL, "streetdiff", wrapper, patched.model_options, True)
        patched.set_additional_models("streetdiff_patches", [hint.structure.control.patcher for hint in patches])
        guider = Guider(patched if patches else self.model, self.cfg, self.least_guided_sigma)
        guider.model_options = patched.model_options
        guider.set_conds(*prompts)
        return guider

    def _adapters(self, batch: Batch) -> list[Adapter]:
        return [adapter for adapter in adapters_of(self.model) if any(map(adapter.serves, batch.lenses))]

    def conditioned(self, model: Any, batch: Batch) -> list[Conditioning]:
        """Positive and negative for a batch. Patches `model` if there is text for a heading."""
        self._require_usable(batch)
        encoder = Encoder(self.vae, batch.wraps)
        beside = concatenation(self.concat, batch, _hints(batch, Concatenated), encoder)
        references = [encoder.latents(hint.pictures) for hint in _hints(batch, Reference)]
        prompts = [
            with_references([[tokens, options | beside] for tokens, options in entries], references, self.model)
            for entries in self._texts(model, batch)
        ]
        return with_controls(prompts, _hints(batch, ControlNet), encoder)

    def _require_usable(self, batch: Batch) -> None:
        is_view = isinstance(batch.lenses[0], Camera)
        for name, entries in self.prompts.items():
            if is_view:
                conditioning.require_unplaced(name, entries)
            elif batch.wraps or conditioning.headings_of(self.positive):
                conditioning.require_whole(name, entries, ("area",))
        if is_view or batch.wraps:
            require_no_flat_patch(self.model)
        for hint in batch.hints:
            hint.structure.control.require_fit(self.model, self.family)

    def _texts(self, model: Any, batch: Batch) -> list[Conditioning]:
        regions, adapters = batch.regions(conditioning.headings_of(self.positive)), self._adapters(batch)
        positive, negative = conditioning.at_places(self.positive, batch.places), self.negative
        if batch.wraps or batch.release is not None:
            positive, negative = map(conditioning.without_sizes, (positive, negative))
        if regions.texts and (self.family.is_transformer or is_compiled(self.model)):
            shares = regions.weights(*(cells := batch.latent_shape(self.family, 1)[1:])).unflatten(2, cells)
            return [
                with_tokens(conditioning.masked_by_region(positive, regions, self._framed(shares)), adapters),
                negative,
            ]
        positive = with_tokens(positive, adapters)
        if not regions.texts:
            return [positive, negative]
        conditioning.attend_by_region(model, regions)
        return [conditioning.by_region(positive, regions.positive), conditioning.by_region(negative, regions.negative)]


def _hints(batch: Batch, way: type) -> list[Hint]:
    return [hint for hint in batch.hints if isinstance(hint.structure.control, way) and hint.covered.any()]


def _is_out_of_memory(error: RuntimeError) -> bool:
    """The host's check also clears the device's error. It frees its cache only between nodes, so that is done here."""
    if is_short := comfy.model_management.is_oom(error) or is_out_of_memory(error):
        comfy.model_management.soft_empty_cache()
    return is_short

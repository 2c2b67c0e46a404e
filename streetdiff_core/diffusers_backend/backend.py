"""The sampling backend for diffusers: Euler steps with classifier-free guidance."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from ..attention.lockstep import Pass, Record
from ..attention.modules import LATENT_CHANNELS, Coupling
from ..errors import require_finite
from ..geometry.stops import is_named
from ..prompts.headings import HeadingText, Regions, Text
from ..prompts.structure import Structure
from ..sampling.backend import MODEL_FAULT, VAE_FAULT, Batch
from ..sampling.batching import Batcher
from ..sampling.joint import Ensemble, pack
from ..sampling.noise import initial_noise
from ..sampling.presets import STANDARD, Preset
from ..sampling.schedule import is_free, tail
from ..sampling.wrapping import CircularConvolutions
from .denoiser import estimate_clean
from .loras import CameraLora
from .models import Parts


@contextmanager
def _attending_by_region(unet: Any, regions: Regions) -> Iterator[None]:
    def split(_module: Any, args: tuple[Tensor], kwargs: dict[str, Any]) -> tuple[tuple[Tensor], dict[str, Any]]:
        context = regions.split_context(kwargs["encoder_hidden_states"])
        return (regions.split(args[0]),), kwargs | {"encoder_hidden_states": context}

    with ExitStack() as hooks:
        for name, module in unet.named_modules():
            if regions.texts and name.endswith(".attn2"):
                hooks.enter_context(module.register_forward_pre_hook(split, with_kwargs=True))
                hooks.enter_context(module.register_forward_hook(lambda _module, _args, x: regions.merge(x)))
        yield


@dataclass
class DiffusersBackend:
    parts: Parts
    positive: Text
    negative: Text
    steps: int  # 0 takes the preset's
    cfg: float
    headings: Sequence[HeadingText] = ()
    progress: tqdm | None = None
    places: Mapping[str, Text] = field(default_factory=dict)
    preset: str = STANDARD
    camera_loras: Sequence[CameraLora] = ()

    def __post_init__(self) -> None:
        self.family, self.device = self.parts.family, self.parts.unet.device
        self.schedule, self.batcher = Preset.of(self.preset, self.steps), Batcher()

    def expect(self, pictures: int) -> None:
        if self.progress is not None:
            self.progress.total += pictures

    def encode(self, pictures: Tensor) -> Tensor:
        latents = torch.cat([self.parts.encode(2 * one.to(self.device) - 1) for one in pictures.split(1)])
        return require_finite(latents, *VAE_FAULT)

    def decode(self, latents: Tensor) -> Tensor:
        require_finite(latents, *MODEL_FAULT)
        pictures = torch.cat([self.parts.decode(one).cpu() for one in latents.split(1)])
        return (require_finite(pictures, *VAE_FAULT) / 2 + 0.5).clamp(0, 1)

    def denoise(self, batch: Batch) -> Tensor:
        return self.batcher.denoise(self._denoise, batch, 1 if self._camera_loras(batch) else len(batch.lenses))

    def _camera_loras(self, batch: Batch) -> list[CameraLora]:
        return [each for each in self.camera_loras if any(is_named(each.camera, x) for x in batch.lenses)]

    def _parts_and_positive(self, batch: Batch) -> tuple[Parts, Text]:
        """With the text for each picture's place, and a lone camera's own LoRAs and tokens."""
        by_picture = [self.places.get(place, self.positive) for place in batch.places] or [self.positive]
        positive = by_picture[0] if all(text is by_picture[0] for text in by_picture) else Text.stacked(by_picture)
        parts = self.parts
        for own in self._camera_loras(batch):
            parts = parts.with_lora(own.lora)
            positive = positive.joined(own.token) if own.token else positive
        return parts, positive

    def _is_on(self, structure: Structure, sigma: Tensor) -> bool:
        return self.parts.sigma_after(structure.end) <= float(sigma) <= self.parts.sigma_after(structure.start)

    def _denoise(self, batch: Batch) -> Tensor:
        noise = initial_noise(batch.draws, batch.latent_shape(self.family, self.parts.unet.config.in_channels))
        return self.solve(self.guided(batch), noise, batch.latents, batch)

    def guided(self, batch: Batch) -> Callable[..., Tensor]:
        """The guided estimate of a batch's clean latents, from noisy ones, sigma, and a pass for each prompt."""
        regions = batch.regions(self.headings)
        parts, positive = self._parts_and_positive(batch)
        texts = [(positive, regions.positive), (self.negative, regions.negative)][: 1 if self.cfg == 1 else 2]
        prompts = [(text, arrange(text) if regions.texts else text) for text, arrange in texts]
        hints = [replace(hint, pictures=hint.pictures.to(self.device, self.parts.unet.dtype)) for hint in batch.hints]
        least_guided = self.schedule.least_guided_sigma()

        def estimate(x: Tensor, sigma: Tensor, passes: Sequence[Pass | None] = (None, None)) -> Tensor:
            active = [hint for hint in hints if self._is_on(hint.structure, sigma)]
            with (
                _attending_by_region(self.parts.unet, regions),
                CircularConvolutions() if batch.wraps else nullcontext(),
            ):
                wanted, *unwanted = (
                    estimate_clean(parts, x, sigma, active, *prompt, coupled)
                    for prompt, coupled in zip(prompts[: 1 if sigma < least_guided else 2], passes, strict=False)
                )
            return unwanted[0].lerp(wanted, self.cfg) if unwanted else wanted

        return estimate

    def solve(self, estimate: Callable[..., Tensor], noise: Tensor, start: Tensor | None, batch: Batch) -> Tensor:
        sigmas = tail(self.parts.sigmas, self.schedule.steps(batch.noise_level), batch.noise_level)
        noise, release = (
            x.to(self.device) for x in (noise, torch.ones(()) if batch.release is None else batch.release)
        )
        start = torch.zeros_like(noise) if start is None else start
        x = start + noise * ((1 + sigmas[0] ** 2).sqrt() if batch.noise_level >= 1 else sigmas[0])
        for sigma, sigma_next in pairwise(sigmas):
            free = is_free(release, sigma, sigmas)
            clean = estimate((start + sigma * noise).lerp(x, free), sigma)
            x = start.lerp(clean, free).lerp(x, float(sigma_next / sigma))
            if self.progress is not None:
                self.progress.update(len(batch.lenses) / (len(sigmas) - 1))
        return x


@dataclass
class JointDiffusers:
    views: DiffusersBackend
    panorama: DiffusersBackend
    coupling: Coupling
    strength: float = 1.0

    def denoise(self, ensemble: Ensemble, batches: Sequence[Batch]) -> Tensor:
        guides = [(self.panorama if batch.wraps else self.views).guided(batch) for batch in batches]

        def estimate(noisy: Tensor, sigma: Tensor) -> Tensor:
            records: list[Record] = [{}, {}]  # by prompt
            estimates = []
            for batch, guide, x in zip(batches, guides, ensemble.unpack(noisy), strict=True):
                begin = partial(Pass, self.coupling, ensemble.correspondence, batch.wraps, self.strength, sigma.to(x))
                estimates.append(guide(x, sigma, [begin(record) for record in records]))
            return pack(estimates)

        last = batches[-1]
        noise = ensemble.noise(initial_noise(last.draws, ensemble.white_shape(LATENT_CHANNELS)))
        return self.views.solve(estimate, noise, None if last.latents is None else pack([last.latents]), last)

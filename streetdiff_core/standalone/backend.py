"""The sampling backend for diffusers: Euler steps with classifier-free guidance."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from ..prompts.headings import HeadingText, Regions, Text
from ..prompts.structure import confine
from ..sampling.backend import Job
from ..sampling.noise import initial_noise
from ..sampling.schedule import is_free, tail
from ..sampling.wrapping import CircularConvolutions
from .controlnets import hint_arguments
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
    steps: int
    cfg: float
    headings: Sequence[HeadingText] = ()
    progress: tqdm | None = None

    def __post_init__(self) -> None:
        self.family, self.device = self.parts.family, self.parts.unet.device

    def expect(self, pictures: int) -> None:
        if self.progress is not None:
            self.progress.total += pictures * self.steps

    def encode(self, pictures: Tensor) -> Tensor:
        return self.parts.encode(2 * pictures.to(self.device) - 1)

    def decode(self, latents: Tensor) -> Tensor:
        return torch.cat([(self.parts.decode(one) / 2 + 0.5).clamp(0, 1).cpu() for one in latents.split(1)])

    def denoise(self, job: Job) -> Tensor:
        sigmas = tail(self.parts.sigmas, self.steps, job.noise_level)
        noise = initial_noise(job.draws, job.latent_shape(self.family, self.parts.unet.config.in_channels))
        noise = noise.to(self.device)
        start = torch.zeros_like(noise) if job.latents is None else job.latents
        x = start + noise * ((1 + sigmas[0] ** 2).sqrt() if job.noise_level >= 1 else sigmas[0])
        regions = Regions(self.headings, job.lenses)
        texts = [(self.positive, regions.positive), (self.negative, regions.negative)][: 1 if self.cfg == 1 else 2]
        prompts = [(text, arrange(text) if regions.texts else text) for text, arrange in texts]
        with _attending_by_region(self.parts.unet, regions), CircularConvolutions() if job.wraps else nullcontext():
            for sigma, sigma_next in pairwise(sigmas):
                free = torch.ones(()) if job.release is None else is_free(job.release, sigma, sigmas)
                seen = (start + sigma * noise).lerp(x, free.to(x))
                wanted, *unwanted = (self._clean(seen, sigma, job, *prompt) for prompt in prompts)
                clean = unwanted[0].lerp(wanted, self.cfg) if unwanted else wanted
                x = start.lerp(clean, free.to(x)).lerp(x, float(sigma_next / sigma))
                if self.progress is not None:
                    self.progress.update(len(x))
        return x

    def _clean(self, x: Tensor, sigma: Tensor, job: Job, whole: Text, by_region: Text) -> Tensor:
        """The model's estimate of the clean latents. ControlNets have no regions, so they read the global text."""
        unet, t = self.parts.unet, self.parts.timestep(sigma).to(self.device)
        scale = float((1 + sigma**2).rsqrt())
        sample = (x * scale).to(unet.dtype)
        extra: dict[str, Any] = {}
        if by_region.pooled is not None:
            size = [job.lenses[0].height, job.lenses[0].width]
            time_ids = sample.new_tensor([*size, 0, 0, *size]).expand(len(x), -1)
            extra = {"added_cond_kwargs": {"text_embeds": by_region.pooled.expand(len(x), -1), "time_ids": time_ids}}
        residuals = []
        for hint in job.hints:
            context, structure = whole.tokens.expand(len(x), -1, -1), hint.structure
            arguments = hint_arguments(structure, hint.pictures.to(sample))
            output = structure.control(sample, t, context, **arguments, **extra)
            residuals.append([r if hint.covered.all() else confine(r, hint.covered) for r in (*output[0], output[1])])
        if residuals:
            *down, middle = map(sum, zip(*residuals, strict=True))
            extra |= {"down_block_additional_residuals": down, "mid_block_additional_residual": middle}
        prediction = unet(sample, t, by_region.tokens.expand(len(x), -1, -1), **extra).sample.float()
        if self.parts.scheduler.config.prediction_type == "v_prediction":
            return x * scale**2 - prediction * (float(sigma) * scale)
        return x - prediction * float(sigma)

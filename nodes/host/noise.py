"""Stock samplers that add each picture's own noise, drawn on the CPU, at every step."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import comfy.samplers
import torch
from comfy.k_diffusion.sampling import BrownianTreeNoiseSampler, default_noise_sampler
from torch import Tensor

from ...streetdiff_core.sampling.noise import SEED_RANGE, Draw

# One draws its own noise for a whole batch, and the other picks its step sizes from the whole batch.
BATCH_BOUND_SAMPLERS = ("ddim", "dpm_adaptive")


def _source(name: str, draw: Draw, shape: Sequence[int], sigmas: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
    """What the stock sampler would make for itself on a CPU."""
    like = torch.empty(draw.rows, *shape)
    if name.startswith("dpmpp") and "sde" in name:
        return BrownianTreeNoiseSampler(like, sigmas[sigmas > 0].min(), sigmas.max(), seed=draw.seed, cpu=True)
    return default_noise_sampler(like, draw.seed % (SEED_RANGE - 1))


def sampler_for(
    name: str,
    draws: Sequence[Draw],
    shape: Sequence[int],
    sigmas: Tensor,
    share: Callable[[Tensor], Tensor] = torch.clone,
) -> Any:
    """`share` turns the white noise (B, *shape) of each step into the latents' own."""
    sampler = comfy.samplers.sampler_object(name)
    if "noise_sampler" not in inspect.signature(sampler.sampler_function).parameters:
        return sampler
    sources = {draw.seed: _source(name, draw, shape, sigmas) for draw in draws}

    def step_noise(sigma: Tensor, sigma_next: Tensor) -> Tensor:
        drawn = {seed: source(sigma.cpu(), sigma_next.cpu()) for seed, source in sources.items()}
        return share(torch.stack([drawn[draw.seed][draw.row] for draw in draws])).to(sigma.device)

    options = {**sampler.extra_options, "noise_sampler": step_noise}
    return comfy.samplers.KSAMPLER(sampler.sampler_function, options, sampler.inpaint_options)

"""Where a pass starts, and when each cell joins it."""

from collections.abc import Callable

import torch
from torch import Tensor

MAX_STRETCH = 50


def sigma_at(noise_level: float) -> float:
    """The noise-to-signal ratio of Stable Diffusion's timestep 1000 * `noise_level`.

    So one level means the same for every scheduler and every model.
    """
    betas = torch.linspace(0.00085**0.5, 0.012**0.5, 1000).square()
    signal = (1 - betas[: round(1000 * noise_level) + 1]).prod()
    return float((1 / signal - 1).sqrt())


def tail(schedule: Callable[[int], Tensor], steps: int, noise_level: float) -> Tensor:
    """The last `steps` steps of whichever of the user's schedules then starts nearest to the noise level."""
    best = schedule(steps)
    if noise_level >= 1:
        return best
    target = sigma_at(noise_level)
    for length in range(steps + 1, MAX_STRETCH * steps):
        if best[0] <= target:
            break
        candidate = schedule(length)[-(steps + 1) :]
        if candidate[0] * best[0] < target**2:  # further below the target than `best` is above it
            break
        best = candidate
    return best


def is_free(release: Tensor, sigma: Tensor, sigmas: Tensor) -> Tensor:
    """1 for cells that the model may change at `sigma`, and 0 for those still held to the starting picture.

    A cell is freed once the share of steps that remain, counted from the middle of a step, has dropped to its release value.
    """
    remaining = ((sigmas[:-1] <= sigma * (1 + 1e-4)).sum().clamp(min=1) - 0.5) / (len(sigmas) - 1)
    return (release >= remaining).to(release.dtype)

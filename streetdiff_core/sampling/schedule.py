"""Where a pass starts, and when each cell joins it."""

from bisect import bisect_left
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import interpolate

MAX_STRETCH = 20


def sigma_at(noise_level: float, *, is_flow: bool = False) -> float:
    """The noise-to-signal ratio of Stable Diffusion's timestep 1000 * `noise_level`.

    So one level means the same for every scheduler and every model. A flow model counts the noise's share instead.
    """
    betas = torch.linspace(0.00085**0.5, 0.012**0.5, 1000).square()
    signal = (1 - betas[: round(1000 * noise_level) + 1]).prod()
    ratio = float((1 / signal - 1).sqrt())
    return ratio / (1 + ratio) if is_flow else ratio


def resampled(sigmas: Tensor, steps: int) -> Tensor:
    """A schedule of the same shape, with (steps + 1,) sigmas."""
    return interpolate(sigmas.float().cpu()[None, None], steps + 1, mode="linear", align_corners=True)[0, 0]


def tail(schedule: Callable[[int], Tensor], steps: int, noise_level: float, *, is_flow: bool = False) -> Tensor:
    """Sigmas (steps + 1,) from exactly the noise level: the nearest end of one of the user's schedules, rescaled."""
    if noise_level >= 1:
        return schedule(steps)
    target, lengths = sigma_at(noise_level, is_flow=is_flow), range(steps, MAX_STRETCH * steps)

    def end_of(length: int) -> Tensor:
        return schedule(length)[-(steps + 1) :]

    below = bisect_left(lengths, True, key=lambda length: bool(end_of(length)[0] <= target))
    either_side = map(end_of, lengths[max(0, below - 1) : below + 1])
    nearest = min(either_side, key=lambda sigmas: float((sigmas[0] / target).log().abs()))
    return nearest * (target / nearest[0])


def is_free(release: Tensor, sigma: Tensor, sigmas: Tensor) -> Tensor:
    """1 for cells that the model may change at `sigma`, and 0 for those still held to the starting picture.

    A cell is freed once the share of steps that remain, counted from mid-step, has dropped to its release value.
    """
    remaining = ((sigmas[:-1] <= sigma * (1 + 1e-4)).sum().clamp(min=1) - 0.5) / (len(sigmas) - 1)
    return (release >= remaining).to(release.dtype)

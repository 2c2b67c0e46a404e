"""Making a transformer see a cylinder. Whatever is laid out on the panorama turns with its latent."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from ...streetdiff_core.sampling.wrapping import Turn

Residuals = dict[str, list[Tensor | None]]
Wrapper = Callable[..., Tensor]  # round the host's `apply_model`


def each_once(change: Callable[[Tensor], Tensor], residuals: Residuals) -> Residuals:
    """A ControlNet hands one tensor to many blocks, and they go on sharing it."""
    once = cache(change)
    return {key: [x if x is None else once(x) for x in levels] for key, levels in residuals.items()}


def turn_at(x: Tensor, sigma: Tensor, options: dict[str, Any], latent_scale: int) -> Turn:
    step = int((options["sample_sigmas"] > sigma[0] * (1 + 1e-4)).sum())
    return Turn.of(x.shape[-1], latent_scale, step)


def rolling(latent_scale: int, references: int) -> Wrapper:
    """The first `references` reference latents are hints. Any others are style pictures, which have no direction."""

    def turned(
        apply: Any, x: Tensor, t: Tensor, concat: Any, text: Any, control: Any, options: Any, **rest: Any
    ) -> Any:
        turn = turn_at(x, t, options, latent_scale)
        concat = None if concat is None else turn.cells(concat)
        control = None if control is None else each_once(turn.tokens, control)
        if references:
            rest["ref_latents"] = [
                *map(turn.cells, rest["ref_latents"][:references]),
                *rest["ref_latents"][references:],
            ]
        if (mask := rest.get("attention_mask")) is not None and mask.ndim == 3:
            rest["attention_mask"] = _turned_bias(mask, text.shape[1], turn)
        return turn.back(apply(turn.cells(x), t, concat, text, control, options, **rest))

    return turned


def _turned_bias(bias: Tensor, words: int, turn: Turn) -> Tensor:
    """A style model's attention bias (B, N, N), between so many text tokens and then the picture's."""
    numbers = torch.arange(bias.shape[1], device=bias.device)
    order = torch.cat([numbers[:words], turn.tokens(numbers[None, words:, None])[0, :, 0]])
    return bias[:, order][:, :, order]

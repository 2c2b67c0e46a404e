"""Seeds and noise that do not depend on the device or on how work is batched."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

SEED_RANGE = 2**64


def derive_seed(*parts: object) -> int:
    return random.Random(repr(parts)).getrandbits(63)


@dataclass(frozen=True)
class Draw:
    """One picture's noise: row `row` of what a stock sampler would draw for a batch of `rows` at `seed`."""

    seed: int
    row: int = 0
    rows: int = 1


def initial_noise(draws: Sequence[Draw], shape: Sequence[int]) -> Tensor:
    """(B, *shape), drawn on the CPU."""
    return torch.stack(
        [torch.randn(draw.rows, *shape, generator=torch.Generator().manual_seed(draw.seed))[draw.row] for draw in draws]
    )

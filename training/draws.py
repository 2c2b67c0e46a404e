"""The random choices that the denoising jobs share."""

import math
import random

import torch
from accelerate import PartialState
from torch import Tensor

from streetdiff_core.diffusers_backend.models import Parts

GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
# How often a step sees both hints, the segmentation, the lines, or neither.
HINT_ODDS = {(0, 1): 0.6, (0,): 0.17, (1,): 0.11, (): 0.12}


def hints_shown(step: int) -> tuple[int, ...]:
    """Chosen alike in every process, so that none waits for another."""
    return random.Random(step).choices(list(HINT_ODDS), list(HINT_ODDS.values()))[0]


def hint_strength(rng: random.Random) -> float:
    return rng.uniform(0.45, 0.85)


def timesteps(even: Tensor) -> Tensor:
    """Evenly spread shares as timesteps that lie closest in the middle, where shapes are decided."""
    return (1000 * (even + 0.08 * (math.tau * even).sin()) ** 1.2).long().clamp(max=999)


def pass_sigma(parts: Parts, number: int) -> Tensor:
    """Successive passes and processes cover the timesteps evenly, which steadies a small batch."""
    processes = PartialState()
    share = (number * processes.num_processes + processes.process_index + 1) * GOLDEN_RATIO % 1
    return parts.log_sigmas()[timesteps(torch.tensor(share))].exp()

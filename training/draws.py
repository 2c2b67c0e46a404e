"""The random choices that the denoising jobs share."""

import math
import random

from torch import Tensor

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

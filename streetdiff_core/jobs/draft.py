"""A draft panorama that wraps."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..errors import require_range
from ..sampling.backend import Backend
from ..sampling.panorama import MAX_SAMPLED_WIDTH, panorama_grid, sample_panorama
from .settings import Sampling


@dataclass(frozen=True, kw_only=True)
class Draft(Sampling):
    width: int | None = None  # the model's own
    height: int | None = None  # a quarter of the width
    wrap: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, pixels in (("width", self.width), ("height", self.height)):
            if pixels is not None:
                require_range(name, pixels, 1, MAX_SAMPLED_WIDTH)


def sample_draft(backend: Backend, job: Draft) -> Tensor:
    """Panoramas (B, 3, H, W)."""
    sphere = panorama_grid(backend.family, job.width, job.height)
    scenes = job.scenes(sphere.width * sphere.height)
    backend.expect(len(scenes))
    return torch.cat([sample_panorama(backend, sphere, job.structures, job.seed, scene, job.wrap) for scene in scenes])


def given_or_drafted(backend: Backend, job: Sampling, panoramas: Tensor | None) -> Tensor:
    """The panoramas (B, 3, H, W) that a job starts from."""
    if panoramas is not None:
        return panoramas
    return sample_draft(backend, job.step(Draft))

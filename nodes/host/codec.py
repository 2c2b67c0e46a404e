"""A VAE as hints and views need it."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ...streetdiff_core.errors import require_finite
from ...streetdiff_core.sampling.backend import VAE_FAULT
from ...streetdiff_core.sampling.wrapping import encode_wrapped


@dataclass(frozen=True)
class Encoder:
    """It also stands in for the VAE that stock ControlNets and patches are given."""

    vae: Any
    wraps: bool = False

    def spacial_compression_encode(self) -> int:
        return self.vae.spacial_compression_encode()

    def encode(self, image: Tensor) -> Tensor:
        """IMAGE (B, H, W, 3) to latents, with a frame axis if the VAE has one."""
        return self.latents(image.movedim(-1, 1))

    def latents(self, pictures: Tensor) -> Tensor:
        """The same from pictures (B, 3, H, W)."""
        if self.wraps:
            return encode_wrapped(self._one_by_one, pictures, self.spacial_compression_encode())
        return self._one_by_one(pictures)

    def _one_by_one(self, pictures: Tensor) -> Tensor:
        """A video VAE would take a batch for a film, and the peak of memory stays the same."""
        latents = torch.cat([self.vae.encode(one) for one in pictures.movedim(1, -1).split(1)])
        return require_finite(latents, *VAE_FAULT)

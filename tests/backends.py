"""Backends whose faults are known."""

from dataclasses import dataclass, field

import torch

from streetdiff_core.sampling.backend import Family


@dataclass
class Copier:
    """Denoises by changing nothing, and decodes each view with its own gain."""

    gain: float = 0.0
    family: Family = field(default_factory=lambda: Family("copier", 64, 256, latent_scale=1))
    places: dict = field(default_factory=dict)
    expected: int = 0
    batches: list = field(default_factory=list)

    def expect(self, pictures):
        self.expected += pictures

    def encode(self, pictures):
        return pictures

    def denoise(self, batch):
        self.batches.append(batch)
        return torch.full((1, *batch.latent_shape(self.family, 3)), 0.5) if batch.latents is None else batch.latents

    def decode(self, latents):
        return latents * (1 + self.gain * (-1) ** (len(self.batches) + torch.arange(len(latents)))).view(-1, 1, 1, 1)


@dataclass
class Inker(Copier):
    """Turns the cells that are freed first into a chequerboard as fine as the view."""

    def denoise(self, batch):
        before = super().denoise(batch)
        board = (torch.arange(before.shape[2])[:, None] // 2 + torch.arange(before.shape[3]) // 2) % 2
        return before.where(batch.release < 0.5, 0.3 + 0.4 * board)


PLACES = dict.fromkeys(("sky", "ground", "close-up"), "text")

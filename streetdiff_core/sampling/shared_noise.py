"""Noise that agrees wherever pictures see the same direction, and is white with unit variance in each of them.

Each cell sums one field on the sphere over its footprint (Chang et al., 2024). Footprints within a picture do not
overlap, so its cells stay independent.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ..geometry.cameras import Lens
from ..geometry.sphere import Sphere

OVERSAMPLING = 4  # the field's density over the densest lens's
MAX_FIELD_WIDTH = 2048
# The share of each cell's variance that is its own. With none, the difference between two noisy pictures would give
# the clean one away in training.
PRIVATE = 0.1


def _cell_numbers(lens: Lens, scale: int, rays: Tensor) -> Tensor:
    """The latent cell that each ray (F, 3) falls in, or -1."""
    size = torch.tensor([lens.width, lens.height]) // scale
    cells = ((lens.locate(rays) + 1) * size / 2).floor().long()
    return torch.where(((cells >= 0) & (cells < size)).all(-1), cells[:, 1] * size[0] + cells[:, 0], -1)


class SharedNoise:
    """A linear map from white noise (..., `sources`) to the latent cells (..., cells) of lenses, one after another."""

    def __init__(self, lenses: Sequence[Lens], scale: int) -> None:
        density = OVERSAMPLING * max(lens.density for lens in lenses) / scale
        field = Sphere.spanning(min(MAX_FIELD_WIDTH, 16 * math.ceil(math.tau * density / 16)))
        rays = field.rays().flatten(0, 1)
        # Field points that share a cell in every picture are one source.
        piece = torch.zeros(len(rays), dtype=torch.long)
        for lens in lenses:
            piece = (piece * 2**31 + _cell_numbers(lens, scale, rays)).unique(return_inverse=True)[1]
        area = piece.bincount(rays[:, :2].norm(dim=1))
        samples = rays[piece.new_zeros(len(area)).scatter_reduce_(0, piece, torch.arange(len(rays)), "amax")]

        cells, pieces, self.cell_count = [], [], 0
        for lens in lenses:
            numbers = _cell_numbers(lens, scale, samples)
            pieces.append((numbers >= 0).nonzero()[:, 0])
            cells.append(numbers[pieces[-1]] + self.cell_count)
            self.cell_count += (lens.width // scale) * (lens.height // scale)
        self.cells, self.pieces, self.sources = torch.cat(cells), torch.cat(pieces), len(area) + self.cell_count
        footprints = self.cells.bincount(area[self.pieces], self.cell_count)
        self.weights = ((1 - PRIVATE) * area[self.pieces] / footprints[self.cells]).sqrt()
        self.private = torch.where(footprints > 0, math.sqrt(PRIVATE), 1)

    def __call__(self, white: Tensor) -> Tensor:
        own = white[..., -self.cell_count :] * self.private
        return own.index_add_(-1, self.cells, white[..., self.pieces] * self.weights)

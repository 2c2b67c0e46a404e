"""Recognising a scene again at another size, exposure or heading."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, normalize

from streetdiff_core.geometry.filters import resize

WIDTH, HEIGHT = 128, 16  # of the band
ALIKE = 0.8
SHARPNESS_WIDTH = 2048  # of the band, at least
CLEARLY_SHARPER = 1.1  # a tone curve or JPEG moves the measure by up to 3%, and a blur of 0.7 px by 20%


def signature(band: Tensor) -> Tensor:
    """(HEIGHT * WIDTH,) of unit length, from a band (3, H, W). Ranks of brightness outlast any tone curve."""
    grey = resize(band[None], WIDTH, HEIGHT, wraps=True)[0].mean(0)
    ranks = grey.flatten().argsort().argsort().view(1, HEIGHT, WIDTH).float()
    around = avg_pool2d(ranks.repeat(1, 1, 3), (1, 17), 1, (0, 8))[..., WIDTH : 2 * WIDTH]
    return normalize((ranks - around).flatten(), dim=0)  # every street has sky above road


def sharpness(band: Tensor) -> float:
    """The strongest edges' contrast over 2 px, as a share of that over 16. Neither exposure nor grain moves it far."""

    def contrast(reach: int) -> Tensor:
        grey = avg_pool2d(band.mean(0, keepdim=True), reach, 1)[0]
        down, across = grey[reach:, reach:] - grey[:-reach, reach:], grey[reach:, reach:] - grey[reach:, :-reach]
        energy = (down.square() + across.square()).flatten()
        return energy.topk(len(energy) // 100).values.mean().sqrt()

    return float(contrast(2) / contrast(16).clamp(min=1e-9))


def duplicate_of(name: str) -> str:
    return f"It is a duplicate of {name}."


def _spectrum(signature: Tensor) -> Tensor:
    return torch.fft.rfft(signature.view(HEIGHT, WIDTH))


class Seen:
    def __init__(self) -> None:
        self.names: list[str] = []
        self.spectra: list[Tensor] = []

    def add(self, name: str, signature: Tensor) -> None:
        self.names.append(name)
        self.spectra.append(_spectrum(signature))

    def rename(self, old: str, new: str) -> None:
        self.names = [new if name == old else name for name in self.names]

    def twin_of(self, signature: Tensor) -> str | None:
        if not self.names:
            return None
        products = (torch.stack(self.spectra) * _spectrum(signature).conj()).sum(1)
        likeness, index = (4 * torch.fft.irfft(products, 4 * WIDTH)).amax(1).max(0)  # the best of all turns
        return self.names[index] if likeness > ALIKE else None

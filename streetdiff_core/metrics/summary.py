"""What one pass down a panorama tells: its seam and its coverage."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from ..geometry.filters import strips
from ..geometry.sphere import Sphere
from .consistency import column_steps

FLAT = 1e-6  # a colour step that rounding explains


@dataclass(frozen=True)
class Summary:
    """Pure black counts as empty."""

    steps: Tensor  # (W,) into each column, summed down it
    filled: Tensor  # (H,) the share of each row that is not empty
    reaches_seam: bool

    @classmethod
    def of(cls, bands: Iterable[Tensor]) -> "Summary":
        """From a panorama's parts (3, h, W), top to bottom."""
        steps, filled, at_seam = [], [], []
        for band in bands:
            steps.append(column_steps(band))
            for rows in strips(*band.shape[1:]):
                filled += band[:, rows].any(0).float().mean(1).tolist()
            at_seam.append(bool(band[..., [0, -1]].any()))
        return cls(torch.stack(steps).sum(0), torch.tensor(filled), any(at_seam))

    @property
    def is_blank(self) -> bool:
        """Whether every row has one colour."""
        return bool(self.steps.max() <= FLAT * len(self.filled))

    @property
    def coverage(self) -> float:
        """The share of the whole sphere's area that is filled."""
        sphere = Sphere(len(self.steps), len(self.filled))
        areas = sphere.pitches().deg2rad().cos()
        return float(self.filled @ areas / areas.sum()) * math.sin(math.radians(sphere.max_pitch))


def coverage(panorama: Tensor) -> float:
    """The share of the whole sphere's area that a panorama (3, H, W) fills."""
    return Summary.of([panorama]).coverage

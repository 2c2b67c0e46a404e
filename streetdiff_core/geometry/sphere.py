"""The equirectangular grid: a full sphere, or a band round the horizon."""

import math
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError, require_range

Degrees = TypeVar("Degrees", float, np.ndarray, Tensor)
MAX_PANORAMA_WIDTH = 16384


def direction(heading: Tensor, pitch: Tensor) -> Tensor:
    """Unit vectors (..., 3) for broadcastable angles."""
    heading, pitch = heading.deg2rad(), pitch.deg2rad()
    parts = pitch.cos() * heading.cos(), -pitch.cos() * heading.sin(), pitch.sin()
    return torch.stack(torch.broadcast_tensors(*parts), -1)


def angles(x: Tensor, y: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
    """Heading and pitch of rays of any length, from their broadcastable parts."""
    return torch.atan2(-y, x).rad2deg_(), (z / (x * x + y * y).sqrt_()).atan_().rad2deg_()


def heading_matrix(heading: float) -> np.ndarray:
    """The rotation (3, 3) that turns forward to a heading."""
    cos, sin = np.cos(np.radians(heading)), np.sin(np.radians(heading))
    return np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])


def turn(heading: Degrees) -> Degrees:
    """The same headings, between -180 and 180."""
    return (heading + 180) % 360 - 180


@dataclass(frozen=True)
class Sphere:
    """360° across. Pixels are square, so the shape gives the latitudes: 2:1 is everything, 4:1 is ±45°."""

    width: int
    height: int
    stretched_pitch: float = 0.0  # the latitudes of a resized grid, whose pixels need not be square

    def __post_init__(self) -> None:
        require_range("The panorama's width", self.width, 8, MAX_PANORAMA_WIDTH)
        if not self.stretched_pitch and not 2 * self.height - 2 <= self.width <= 8 * self.height:
            raise InputError(
                f"A panorama cannot be {self.width}x{self.height}. Make it 2:1 for a full sphere, "
                "or wider (4:1 is usual, 8:1 at most) for a band round the horizon."
            )

    @classmethod
    def of(cls, picture: Tensor, name: str = "panorama") -> "Sphere":
        """The grid of a picture (..., H, W); `name` is the input that an error blames."""
        try:
            return cls(picture.shape[-1], picture.shape[-2])
        except InputError as error:
            raise InputError(f"{name}: {error}") from None

    @classmethod
    def spanning(cls, width: int, max_pitch: float = 90) -> "Sphere":
        return cls(width, round(width * max_pitch / 180))

    @property
    def is_full(self) -> bool:
        return self.max_pitch == 90

    @property
    def max_pitch(self) -> float:
        return self.stretched_pitch or (90.0 if self.width <= 2 * self.height + 2 else 180 * self.height / self.width)

    @property
    def density(self) -> float:
        """Pixels per radian."""
        return self.width / math.tau

    def at_width(self, width: int) -> "Sphere":
        """The same latitudes, in square pixels."""
        if width == self.width:
            return self
        return Sphere(width, max(round(width * self.max_pitch / 180), math.ceil(width / 8)))

    def resized(self, width: int, height: int) -> "Sphere":
        """The same latitudes on another grid."""
        return self if (width, height) == (self.width, self.height) else Sphere(width, height, self.max_pitch)

    def headings(self) -> Tensor:
        return (torch.arange(self.width) + 0.5) * (360 / self.width) - 180

    def pitches(self) -> Tensor:
        return self.max_pitch * (1 - (2 * torch.arange(self.height) + 1) / self.height)

    def rays(self, rows: slice = slice(None)) -> Tensor:
        """Unit ego directions (H, W, 3) through the pixel centres."""
        return direction(self.headings()[None], self.pitches()[rows, None])

    def locate(self, rays: Tensor) -> Tensor:
        """Positions (..., 2) of rays (..., 3), as (x, y) from -1 to 1 between the picture's outer edges."""
        heading, pitch = angles(*rays.unbind(-1))
        return torch.stack([heading / 180, -pitch / self.max_pitch], -1)

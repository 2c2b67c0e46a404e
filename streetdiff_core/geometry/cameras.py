"""Pinhole cameras."""

import math
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ..errors import InputError, require_range
from .filters import pair
from .sphere import Sphere, angles, direction, heading_matrix

Matrix = tuple[tuple[float, ...], ...]
MAX_VIEW_SIZE = 8192
LEAST_FOCAL, MAX_ENTRY = 1e-3, 1e8  # past these, float32 geometry fails
OUTSIDE = 9.0  # a position that lies in no picture


def as_matrix(rows: ArrayLike) -> Matrix:
    return tuple(map(tuple, np.asarray(rows, dtype=float).tolist()))


@dataclass(frozen=True)
class Camera:
    name: str
    width: int
    height: int
    intrinsic: Matrix
    cam_to_ego: Matrix

    def __post_init__(self) -> None:
        require_range(f"Camera {self.name}: width", self.width, 1, MAX_VIEW_SIZE)
        require_range(f"Camera {self.name}: height", self.height, 1, MAX_VIEW_SIZE)
        k, pose = np.array(self.intrinsic), np.array(self.cam_to_ego)
        is_pinhole = k.shape == (3, 3) and _is_bounded(k) and np.allclose([k[1, 0], *k[2]], [0, 0, 0, 1])
        if not is_pinhole or min(k[0, 0], k[1, 1]) < LEAST_FOCAL:
            raise InputError(
                f"Camera {self.name}: write intrinsic as [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], with fx and fy above 0."
            )
        is_affine = pose.shape == (4, 4) and _is_bounded(pose) and np.allclose(pose[3], [0, 0, 0, 1])
        if not is_affine or not _is_rotation(pose[:3, :3]):
            raise InputError(
                f"Camera {self.name}: write cam_to_ego as four rows, a rotation beside a position, then [0, 0, 0, 1]."
            )

    @classmethod
    def looking(cls, heading: float, pitch: float, fov: float, size: int, name: str = "view") -> "Camera":
        """A square, upright camera at the ego origin."""
        require_range("The field of view", fov, 0.1, 170)
        focal, centre = size / 2 / math.tan(math.radians(fov) / 2), (size - 1) / 2
        axes = torch.tensor([[heading + 90, 0], [heading, pitch - 90], [heading, pitch]], dtype=torch.float64)
        pose = np.eye(4)
        pose[:3, :3] = direction(*axes.T).T.numpy().round(12)
        return cls(name, size, size, ((focal, 0.0, centre), (0.0, focal, centre), (0.0, 0.0, 1.0)), as_matrix(pose))

    @property
    def rotation(self) -> Tensor:
        return torch.tensor(self.cam_to_ego)[:3, :3]

    @property
    def position(self) -> Tensor:
        return torch.tensor(self.cam_to_ego)[:3, 3]

    @property
    def heading(self) -> float:
        return float(angles(*self.rotation[:, 2])[0])

    @property
    def pitch(self) -> float:
        return float(angles(*self.rotation[:, 2])[1])

    @property
    def density(self) -> float:
        """Pixels per radian at the optical axis, where they are fewest."""
        return min(self.intrinsic[0][0], self.intrinsic[1][1])

    def resized(self, width: int, height: int) -> "Camera":
        """The same field of view on another grid."""
        sx, sy = width / self.width, height / self.height
        scale = np.array([[sx, 0, (sx - 1) / 2], [0, sy, (sy - 1) / 2], [0, 0, 1]])
        return replace(self, width=width, height=height, intrinsic=as_matrix(scale @ self.intrinsic))

    def reframed(self, width: int, height: int) -> "Camera":
        """The same pixels about the picture's middle, with more or fewer round them."""
        shift = np.array([[1, 0, (width - self.width) // 2], [0, 1, (height - self.height) // 2], [0, 0, 1]])
        return replace(self, width=width, height=height, intrinsic=as_matrix(shift @ self.intrinsic))

    def widened(self, factor: float) -> "Camera":
        """The same grid, with its focal length divided by a factor."""
        return replace(self, intrinsic=as_matrix(np.array(self.intrinsic) / [factor, factor, 1]))

    def centred(self) -> "Camera":
        """The same view direction from the ego origin, where a panorama is taken."""
        pose = np.array(self.cam_to_ego)
        pose[:3, 3] = 0
        return replace(self, cam_to_ego=as_matrix(pose))

    def unturned(self) -> tuple["Camera", float]:
        """A camera at the origin, and the degrees that turn it to this one. A ring's cameras give equal ones."""
        rotation = np.array(self.cam_to_ego)[:3, :3]
        level_axis, ahead = (2, 0) if abs(rotation[2, 2]) < 0.999 else (0, 90)
        degrees = math.degrees(math.atan2(-rotation[1, level_axis], rotation[0, level_axis])) - ahead
        pose = np.eye(4)
        pose[:3, :3] = (heading_matrix(degrees).T @ rotation).round(7) + 0.0
        return Camera("", self.width, self.height, self.intrinsic, as_matrix(pose)), degrees

    def ray_parts(self, rows: slice = slice(None)) -> list[Tensor]:
        """x, y and z of the ego directions through the pixel centres, of any length. Each broadcasts to (H, W)."""
        pixel_to_ego = np.array(self.cam_to_ego)[:3, :3] @ np.linalg.inv(self.intrinsic)
        across, down = torch.arange(self.width).float()[None], torch.arange(self.height).float()[rows, None]
        return _product(pixel_to_ego, across, down, torch.ones(1, 1))

    def rays(self, rows: slice = slice(None)) -> Tensor:
        """Unit ego directions (H, W, 3) through the pixel centres."""
        x, y, z = self.ray_parts(rows)
        length = (x * x + y * y + z * z).sqrt_()
        return torch.stack([x / length, y / length, z / length], -1)

    def locate(self, rays: Tensor) -> Tensor:
        """Positions (..., 2) of rays (..., 3), as (x, y) from -1 to 1 between the picture's outer edges."""
        return self.locate_parts(*rays.unbind(-1))

    def locate_parts(self, x: Tensor, y: Tensor, z: Tensor) -> Tensor:
        """The same, from the rays' broadcastable parts."""
        w, h = self.width, self.height
        to_unit = np.array([[2 / w, 0, 1 / w - 1], [0, 2 / h, 1 / h - 1], [0, 0, 1]])
        across, down, ahead = _product(to_unit @ self.intrinsic @ np.linalg.inv(self.cam_to_ego)[:3, :3], x, y, z)
        return pair(*(torch.where(ahead > 1e-6, part / ahead, OUTSIDE) for part in (across, down)))


def _product(matrix: np.ndarray, *parts: Tensor) -> list[Tensor]:
    """A matrix times a vector of broadcastable parts. Zeros are skipped, so what varies along one axis stays small."""

    def dot(row: list[float]) -> Tensor:
        terms = (factor * part for factor, part in zip(row, parts, strict=True) if abs(factor) > 1e-12)
        return reduce(torch.add, sorted(terms, key=torch.numel))

    return list(map(dot, matrix.tolist()))


Lens = Camera | Sphere


def _is_bounded(matrix: np.ndarray) -> bool:
    return bool((abs(matrix) <= MAX_ENTRY).all())


def _is_rotation(matrix: np.ndarray) -> bool:
    return bool(np.allclose(matrix @ matrix.T, np.eye(3), atol=5e-3) and np.linalg.det(matrix) > 0)

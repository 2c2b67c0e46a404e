"""Pinhole cameras."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn.functional import normalize

from ..errors import InputError, require_range
from .sphere import Sphere, angles, direction

Matrix = tuple[tuple[float, ...], ...]
MAX_VIEW_SIZE = 8192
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
        is_pinhole = k.shape == (3, 3) and np.isfinite(k).all() and np.allclose([k[1, 0], *k[2]], [0, 0, 0, 1])
        if not is_pinhole or min(k[0, 0], k[1, 1]) <= 0:
            raise InputError(
                f"Camera {self.name}: write intrinsic as [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], with fx and fy above 0."
            )
        is_affine = pose.shape == (4, 4) and np.isfinite(pose).all() and np.allclose(pose[3], [0, 0, 0, 1])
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
        return float(angles(self.rotation[:, 2])[0])

    @property
    def pitch(self) -> float:
        return float(angles(self.rotation[:, 2])[1])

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

    def centred(self) -> "Camera":
        """The same view direction from the ego origin, where a panorama is taken."""
        pose = np.array(self.cam_to_ego)
        pose[:3, 3] = 0
        return replace(self, cam_to_ego=as_matrix(pose))

    def rays(self) -> Tensor:
        """Unit ego directions (H, W, 3) through the pixel centres."""
        pixel_to_ego = np.array(self.cam_to_ego)[:3, :3] @ np.linalg.inv(self.intrinsic)
        across, down, corner = torch.from_numpy(pixel_to_ego).float().T
        columns, rows = torch.arange(self.width)[:, None], torch.arange(self.height)[:, None, None]
        return normalize(columns * across + (rows * down + corner), dim=-1)

    def locate(self, rays: Tensor) -> Tensor:
        """Positions (..., 2) of rays (..., 3), as (x, y) from -1 to 1 between the picture's outer edges."""
        w, h = self.width, self.height
        to_unit = np.array([[2 / w, 0, 1 / w - 1], [0, 2 / h, 1 / h - 1], [0, 0, 1]])
        projection = to_unit @ self.intrinsic @ np.linalg.inv(np.array(self.cam_to_ego)[:3, :3])
        points = rays @ torch.from_numpy(projection).float().T
        ahead = points[..., 2:]
        return torch.where(ahead > 1e-6, points[..., :2] / ahead, OUTSIDE)


Lens = Camera | Sphere


def _is_rotation(matrix: np.ndarray) -> bool:
    return bool(np.allclose(matrix @ matrix.T, np.eye(3), atol=5e-3) and np.linalg.det(matrix) > 0)

"""What sampling all views at once, through trained attention, needs."""

from collections.abc import Sequence
from typing import Protocol

import torch
from einops import rearrange
from torch import Tensor

from ..attention.correspondence import Correspondence
from ..errors import require_range
from ..geometry.cameras import Lens
from ..geometry.rigs import Rig
from ..geometry.sphere import Sphere
from ..geometry.stops import centred, require_one_stop
from .backend import Backend, Batch, Family
from .shared_noise import SharedNoise

MAX_JOINT_CAMERAS = 32


class Ensemble:
    """What one rig and panorama grid need for joint sampling or training, computed once.

    All their latents travel as one pack (1, C, 1, cells), the panorama's first.
    """

    def __init__(self, family: Family, rig: Rig, sphere: Sphere | None, sample_size: int | None = None) -> None:
        require_range("rig: with trained weights, its number of cameras", len(rig), 1, MAX_JOINT_CAMERAS)
        require_one_stop(rig, "Trained weights need one centre: use Paint Cameras instead")
        self.rig = centred(rig)
        self.framed = [family.native_camera(camera, sample_size) for camera in self.rig.cameras]
        width, height = max(c.width for c in self.framed), max(c.height for c in self.framed)
        self.cameras = [camera.reframed(width, height) for camera in self.framed]  # one batch needs one size
        self.sphere = sphere and sphere.resized(*family.fit(sphere.width, sphere.height))
        self.branches: list[Sequence[Lens]] = [[self.sphere], self.cameras] if self.sphere else [self.cameras]
        self.scale = family.latent_scale
        self.view_cells = len(self.cameras) * (width // self.scale) * (height // self.scale)
        self.correspondence = Correspondence(self.cameras, self.sphere)
        self.noise = SharedNoise([lens for lenses in self.branches for lens in lenses], self.scale)

    def unpack(self, pack: Tensor) -> list[Tensor]:
        """Each branch's latents (n, C, h, w)."""
        sizes = [
            (len(lenses), lenses[0].height // self.scale, lenses[0].width // self.scale) for lenses in self.branches
        ]
        parts = pack.split([n * h * w for n, h, w in sizes], -1)
        return [rearrange(x, "1 c 1 (n h w) -> n c h w", n=n, h=h) for x, (n, h, _) in zip(parts, sizes, strict=True)]

    def white_shape(self, channels: int) -> tuple[int, int, int]:
        """Of the white noise that `noise` turns into a pack."""
        return channels, 1, self.noise.sources


def pack(latents: Sequence[Tensor]) -> Tensor:
    return torch.cat([rearrange(x, "n c h w -> 1 c 1 (n h w)") for x in latents], -1)


class JointBackend(Protocol):
    @property
    def views(self) -> Backend: ...

    def denoise(self, ensemble: Ensemble, batches: Sequence[Batch]) -> Tensor:
        """The finished pack, from one batch for each branch. The last batch's draw and noise level are those of all."""

"""Sampling all views at once through trained attention, with the panorama in lockstep or without it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import torch
from einops import rearrange
from torch import Tensor

from ..attention.correspondence import Correspondence
from ..errors import require_range
from ..geometry.cameras import Camera, Lens
from ..geometry.projection import extract
from ..geometry.rigs import Rig
from ..geometry.sphere import Sphere
from ..prompts.structure import Structure, hints_for
from .backend import Backend, Batch, Family
from .noise import SEED_RANGE, Draw
from .shared_noise import SharedNoise
from .views import Street360, at_full_size, require_covered, starts_of
from .wrapping import decode_wrapped

MAX_JOINT_CAMERAS = 32


class Ensemble:
    """What one rig and panorama grid need for joint sampling or training, computed once.

    All their latents travel as one pack (1, C, 1, cells), the panorama's first.
    """

    def __init__(self, family: Family, rig: Rig, sphere: Sphere | None, sample_size: int = 0) -> None:
        require_range("rig: with trained weights, its number of cameras", len(rig), 1, MAX_JOINT_CAMERAS)
        self.framed = [family.native_camera(camera, sample_size).centred() for camera in rig.cameras]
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


@dataclass
class JointSampler:
    backend: JointBackend
    rig: Rig
    ensemble: Ensemble
    structures: Sequence[Sequence[Structure]]  # by branch

    def sample(
        self, seed: int, batch_size: int = 1, panoramas: Tensor | None = None, noise_level: float = 0
    ) -> list[Street360]:
        """One result per scene; item i is the lone result for seed + i. Lone views may start from panoramas."""
        structures = [each for branch in self.structures for each in branch]
        starts = starts_of(panoramas, structures, batch_size, self.rig.pixels)
        if panoramas is not None:
            require_covered(self.ensemble.framed, Sphere.of(panoramas))
        self.backend.views.expect(len(starts) * len(self.rig))
        return [self._street(start, noise_level, seed, scene) for scene, start in enumerate(starts)]

    def _street(self, start: Tensor | None, noise_level: float, seed: int, scene: int) -> Street360:
        ensemble, codec, draws = self.ensemble, self.backend.views, [Draw((seed + scene) % SEED_RANGE)]
        batches = [
            Batch(lenses, draws, hints_for(structures, lenses, scene), wraps=isinstance(lenses[0], Sphere))
            for lenses, structures in zip(ensemble.branches, self.structures, strict=True)
        ]
        if start is not None:
            latents = codec.encode(torch.cat(extract(start, ensemble.cameras)).clamp(0, 1))
            batches[-1] = replace(batches[-1], latents=latents, noise_level=noise_level or codec.family.noise_level)
        *panorama, latents = ensemble.unpack(self.backend.denoise(ensemble, batches))
        raw = {i: _middle(view, ensemble.framed[i]) for i, view in enumerate(codec.decode(latents))}
        return Street360(
            at_full_size(raw, self.rig), raw, decode_wrapped(codec.decode, *panorama)[0] if panorama else None
        )


def _middle(view: Tensor, camera: Camera) -> Tensor:
    width, height = camera.width, camera.height
    return view.narrow(1, (view.shape[1] - height) // 2, height).narrow(2, (view.shape[2] - width) // 2, width)

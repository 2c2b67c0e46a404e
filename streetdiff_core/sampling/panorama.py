"""The panorama branch."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..errors import require_pixels
from ..geometry.filters import resize
from ..geometry.sphere import Sphere
from ..prompts.structure import Structure, count_scenes, hints_for
from .backend import Backend, Batch, Family
from .noise import SEED_RANGE, Draw
from .wrapping import decode_wrapped

MAX_SAMPLED_WIDTH = 8192


def panorama_grid(family: Family, width: int = 0, height: int = 0) -> Sphere:
    """A zero takes the family's default: a 4:1 band."""
    width = width or family.panorama_width
    return Sphere(width, height or round(width / 4))


def panorama_beside(family: Family, view_size: int = 0) -> Sphere:
    """The default band, in proportion to views of this size."""
    return panorama_grid(family, family.panorama_width * view_size // family.view_size)


def sample_panoramas(
    backend: Backend, sphere: Sphere, structures: Sequence[Structure], seed: int, batch_size: int = 1, wrap: bool = True
) -> Tensor:
    """Panoramas (B, 3, H, W); item i is the lone result for seed + i."""
    scenes = count_scenes(structures, batch_size=batch_size)
    require_pixels(scenes * sphere.width * sphere.height, "Lower batch_size or the size")
    backend.expect(scenes)
    return torch.cat([sample_panorama(backend, sphere, structures, seed, scene, wrap) for scene in range(scenes)])


def sample_panorama(
    backend: Backend, sphere: Sphere, structures: Sequence[Structure], seed: int, scene: int, wrap: bool = True
) -> Tensor:
    """One scene's panorama (1, 3, H, W)."""
    width, height = backend.family.fit(sphere.width, sphere.height)
    lens = sphere.resized(width, height)
    draw = Draw((seed + scene) % SEED_RANGE)
    latents = backend.denoise(Batch([lens], [draw], hints_for(structures, [lens], scene), wraps=wrap))
    picture = decode_wrapped(backend.decode, latents) if wrap else backend.decode(latents)
    return resize(picture, sphere.width, sphere.height, wraps=wrap)

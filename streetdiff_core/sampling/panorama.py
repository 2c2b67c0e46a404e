"""The panorama branch."""

from collections.abc import Sequence

from torch import Tensor

from ..geometry.filters import resize
from ..geometry.sphere import Sphere
from ..prompts.structure import Structure, hints_for
from .backend import Backend, Batch, Family
from .noise import SEED_RANGE, Draw
from .wrapping import decode_wrapped

MAX_SAMPLED_WIDTH = 8192


def panorama_grid(family: Family, width: int | None = None, height: int | None = None) -> Sphere:
    """By default, the family's 4:1 band."""
    width = width or family.panorama_width
    return Sphere(width, height or round(width / 4))


def panorama_beside(family: Family, view_size: int | None = None) -> Sphere:
    """The panorama branch's band, in the proportion to views of this size that trained weights expect."""
    return panorama_grid(family, family.panorama_width * (view_size or family.view_size) // family.view_size)


def draft_grid(family: Family, view_size: int | None = None) -> Sphere:
    """A band with no more detail than views of this size keep, and no larger than the model knows."""
    return panorama_grid(family, min(family.panorama_width, 4 * (view_size or family.view_size)))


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

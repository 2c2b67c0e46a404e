"""The panorama branch's sizes."""

from ..geometry.sphere import Sphere
from .backend import Family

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

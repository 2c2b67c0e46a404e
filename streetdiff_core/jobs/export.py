"""Panoramas as files for other programs, and as previews."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from string import whitespace
from typing import Any, Generic, Protocol, TypeVar

from PIL import Image
from torch import Tensor

from ..errors import InputError, require_choice, require_range
from ..formats.cubemaps import cross_image, face_images, face_side
from ..formats.panoramas import gpano
from ..geometry.sphere import Sphere
from ..pictures import require_webp_width, to_image

PREVIEW_ONLY = "preview only"
SUFFIXES = {"png": "png", "jpeg": "jpg", "webp": "webp", PREVIEW_ONLY: ""}
LAYOUTS = PANORAMA, CUBE_FACES, CUBE_CROSS = "panorama", "cube faces", "cube cross"
DEFAULT_NAME = "panorama"
File = TypeVar("File")


class Store(Protocol[File]):
    """Where a front end keeps files."""

    def save(self, images: dict[str, Image.Image], prefix: str, suffix: str, **options: Any) -> list[File]:
        """Images by the ends of their names. The options are `write_image`'s."""

    def preview(self, image: Image.Image, prefix: str) -> File: ...


@dataclass(frozen=True, kw_only=True)
class Export:
    panoramas: Tensor  # (B, 3, H, W)
    prefix: str = DEFAULT_NAME  # folders and a name
    format: str = "png"
    layout: str = PANORAMA
    quality: int = 95
    texts: dict[str, str] = field(default_factory=dict)  # for the formats that hold them

    def __post_init__(self) -> None:
        require_choice("format", self.format, SUFFIXES)
        require_choice("layout", self.layout, LAYOUTS)
        require_range("quality", self.quality, 1, 100)
        if self.format == PREVIEW_ONLY and self.layout != PANORAMA:
            raise InputError(
                f"layout is {self.layout}, but {PREVIEW_ONLY} saves nothing. Choose a format, or panorama."
            )
        width = self.sphere.width
        if self.layout != PANORAMA:
            width = face_side(self.sphere) * (4 if self.layout == CUBE_CROSS else 1)
        if self.format == "webp":
            require_webp_width(width)

    @property
    def sphere(self) -> Sphere:
        return Sphere.of(self.panoramas)

    def prefix_of(self, scene: int) -> str:
        """With a name that is neither blank nor hidden."""
        folder, name = os.path.split(self.prefix.replace("%batch_num%", str(scene)))
        return str(Path(folder, name.lstrip(f".{whitespace}") or DEFAULT_NAME))


@dataclass(frozen=True)
class Exported(Generic[File]):
    files: list[File]
    previews: list[File]  # one for each scene


def export(job: Export, store: Store[File]) -> Exported[File]:
    options = {"texts": job.texts, "quality": job.quality, "xmp": gpano(job.sphere) if job.layout == PANORAMA else b""}
    files, previews = [], []
    for scene, panorama in enumerate(job.panoramas):
        prefix = job.prefix_of(scene)
        if job.format != PREVIEW_ONLY:
            files += store.save(_laid_out(panorama, job.layout), prefix, SUFFIXES[job.format], **options)
        previews.append(store.preview(to_image(panorama), prefix))
    return Exported(files, previews)


def _laid_out(panorama: Tensor, layout: str) -> dict[str, Image.Image]:
    """A panorama's (3, H, W) images, by the ends of their names."""
    if layout == CUBE_FACES:
        return face_images(panorama)
    return {"cross": cross_image(panorama)} if layout == CUBE_CROSS else {"": to_image(panorama)}

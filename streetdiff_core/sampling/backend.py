"""What the samplers need from ComfyUI or diffusers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from torch import Tensor

from ..errors import InputError
from ..geometry.cameras import Camera, Lens
from ..mini.architecture import LATENT_SCALE, TEXT_WIDTH
from ..prompts.headings import HeadingText, Regions
from ..prompts.places import GROUND, SKY
from ..prompts.structure import Hint
from .blending import HELD
from .noise import Draw

MODEL_FAULT = (
    "The model's output",
    "Try fp32 or bf16, a lower cfg, or no LoRAs; if it stays, the model's file may be damaged",
)
VAE_FAULT = "The VAE's output", "Run the VAE in fp32 (in ComfyUI, --fp32-vae), or load one that was made for fp16"
TRANSFORMER_STRIDE = 64  # pixels, which every model's tokens divide
UNET_STRIDE = 8  # latent cells in one cell of the deepest level; a wrapped width must be a multiple


@dataclass(frozen=True)
class Family:
    """A model family's defaults."""

    name: str
    view_size: int
    panorama_width: int
    latent_scale: int = 8
    cfg: float = 6.0
    noise_level: float = 0.64  # StochSync's
    is_transformer: bool = False
    fill_level: float = 0.9  # PanoFree's, for a hole that is pre-filled from its rim

    def fit(self, width: float, height: float) -> tuple[int, int]:
        """The nearest size that the model takes."""
        unit = max(UNET_STRIDE * self.latent_scale, TRANSFORMER_STRIDE * self.is_transformer)
        return unit * max(1, round(width / unit)), unit * max(1, round(height / unit))

    def native(self, width: int, height: int, side: int | None = None) -> tuple[int, int]:
        """A size of this shape with the area of a square of `side`, by default the model's own."""
        scale = (side or self.view_size) / math.sqrt(width * height)
        return self.fit(width * scale, height * scale)

    def native_camera(self, camera: Camera, side: int | None = None) -> Camera:
        return camera.resized(*self.native(camera.width, camera.height, side))


SD15 = Family("SD1.5", 512, 2048)
SD2 = Family("SD2", 512, 2048)
SDXL = Family("SDXL", 1024, 2048)
MINI = Family("the mini", 128, 512, LATENT_SCALE, cfg=2.0)
FAMILY_BY_TEXT_WIDTH = {TEXT_WIDTH: MINI, 768: SD15, 1024: SD2, 1280: SDXL, 2048: SDXL}


def require_text_to_image(input_channels: int) -> None:
    if input_channels != 4:
        raise InputError(
            f"model is an inpainting or image-editing checkpoint ({input_channels} input channels), "
            "which needs a picture to start from. Load its ordinary text-to-image version."
        )


@dataclass(frozen=True)
class Batch:
    """One batch of equally sized pictures to denoise."""

    lenses: Sequence[Lens]
    draws: Sequence[Draw]
    hints: Sequence[Hint]
    latents: Tensor | None = None  # (B, C, h, w) to start from
    noise_level: float = 1.0
    release: Tensor | None = None  # (B, 1, h, w), see `schedule.is_free`
    wraps: bool = False
    places: Sequence[str] = ()  # whose text each picture takes; by default the street's
    starts: Tensor | None = None  # the pictures (B, 3, H, W) that `latents` encode
    holes: Tensor | None = None  # (B, 1, H, W), where they are to be filled in

    @property
    def freed(self) -> Tensor:
        """The cells (B, 1, h, w) that are not held to the end."""
        assert self.release is not None
        return self.release > HELD

    def latent_shape(self, family: Family, channels: int) -> tuple[int, int, int]:
        return channels, self.lenses[0].height // family.latent_scale, self.lenses[0].width // family.latent_scale

    def regions(self, headings: Sequence[HeadingText]) -> Regions:
        """Text for a heading says nothing of the sky or the ground."""
        return Regions(headings, self.lenses, [row for row, place in enumerate(self.places) if place in (SKY, GROUND)])

    def part(self, rows: slice) -> "Batch":
        hints = [hint.part(rows) for hint in self.hints]
        by_row = {name: getattr(self, name) for name in ("latents", "release", "starts", "holes")}
        tensors = {name: values[rows] for name, values in by_row.items() if values is not None}
        lenses, draws, places = self.lenses[rows], self.draws[rows], self.places[rows]
        return replace(self, lenses=lenses, draws=draws, hints=hints, places=places, **tensors)


class Backend(Protocol):
    """A model with its prompts and sampler settings. Pictures are (B, 3, H, W) on the CPU."""

    family: Family

    @property
    def places(self) -> Mapping[str, Any]:
        """The prompt for each place other than the street, or nothing."""

    def expect(self, pictures: int) -> None:
        """Add to the number of pictures that the progress bar counts."""

    def encode(self, pictures: Tensor) -> Tensor: ...

    def decode(self, latents: Tensor) -> Tensor: ...

    def denoise(self, batch: Batch) -> Tensor: ...

"""Which text suits a view. Street text would paint a horizon into a view that has none."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from ..geometry.cameras import Camera
from ..geometry.filters import look_up
from ..geometry.patches import pitch_range
from ..geometry.sphere import Sphere
from ..mini.words import LIGHT_WORDS
from ..render.classes import is_among
from .structure import Structure

STREET, SKY, GROUND, CLOSE_UP = "street", "sky", "ground", "close-up"
STEEP_PITCH = 60.0
LABEL_GRID = Sphere(512, 256)
PURE = 0.98  # the share of a view that makes it all sky or all ground
CLASSES = {SKY: ("sky",), GROUND: ("road", "sidewalk", "grass", "earth", "floor", "path", "field", "sand")}


@dataclass(frozen=True)
class Wording:
    street: str
    style: str = ""
    sky: str = "sky"
    ground: str = "ground, close-up of the road surface"

    def by_place(self) -> dict[str, str]:
        """A close-up may show anything, so it takes the style alone. With no style, the street's weather serves."""
        light = " ".join(word for word in re.findall("[a-z]+", self.street.lower()) if word in LIGHT_WORDS)
        style = self.style.strip() or light
        parts = {
            STREET: (self.street, self.style),
            SKY: (self.sky, style),
            GROUND: (self.ground, style),
            CLOSE_UP: (style,),
        }
        return {place: ", ".join(filter(str.strip, texts)) for place, texts in parts.items()}


def sees_horizon(camera: Camera) -> bool:
    lowest, highest = pitch_range(camera)
    return lowest < 0 < highest


def sphere_labels(structures: Sequence[Structure], scene: int) -> Tensor | None:
    """Classes (H, W) on `LABEL_GRID`, from the first structure that knows them."""
    known = (structure.source.labels(LABEL_GRID, scene) for structure in structures)
    return next((labels for labels in known if labels is not None), None)


def pole_of(camera: Camera) -> str:
    """`SKY` or `GROUND` for a view that looks steeply up or down, and otherwise `STREET`."""
    return STREET if abs(camera.pitch) <= STEEP_PITCH else SKY if camera.pitch > 0 else GROUND


def place_of(camera: Camera, labels: Tensor | None) -> str:
    if pole_of(camera) != STREET or sees_horizon(camera):
        return pole_of(camera)
    if labels is not None:
        seen = look_up(labels[None, None].float(), LABEL_GRID.locate(camera.resized(16, 16).rays()), "nearest")
        for place, names in CLASSES.items():
            if is_among(seen, names).float().mean() >= PURE:
                return place
    return CLOSE_UP

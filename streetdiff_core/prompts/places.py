"""Which text suits a view. Street text would paint a horizon into a view that has none."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..geometry.cameras import Camera
from ..geometry.filters import look_up
from ..geometry.projection import pitch_range
from ..geometry.sphere import Sphere
from ..scene.classes import ADE20K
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
    ground: str = "ground, road surface seen from above"

    def by_place(self) -> dict[str, str]:
        """A close-up may show anything, so it takes the style alone."""
        subjects = {STREET: self.street, SKY: self.sky, GROUND: self.ground, CLOSE_UP: ""}
        return {place: ", ".join(filter(str.strip, (text, self.style))) for place, text in subjects.items()}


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
            if torch.isin(seen, torch.tensor([list(ADE20K).index(name) + 1 for name in names])).float().mean() >= PURE:
                return place
    return CLOSE_UP

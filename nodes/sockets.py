"""The pack's own link types, and ComfyUI's picture layout."""

from collections.abc import Mapping, Sequence
from typing import Any

from comfy_api.v0_0_2 import io
from torch import Tensor

from ..streetdiff_core.errors import InputError, require_finite
from ..streetdiff_core.geometry.filters import stacked
from ..streetdiff_core.plan.streets import DRIVING_SIDES, RIGHT
from .choices import auto_input

CATEGORY = "StreetDiff"
RigType = io.Custom("STREETDIFF_RIG")
PlanType = io.Custom("STREETDIFF_PLAN")
StructureType = io.Custom("STREETDIFF_STRUCTURE")
WeightsType = io.Custom("STREETDIFF_WEIGHTS")
NOT_FINITE = "Mend the node that made it: a VAE or an upscale model in fp16 is the usual cause"


def from_image(image: Tensor, name: str, backdrop: float = 0) -> Tensor:
    """An input's IMAGE (B, H, W, C) to RGB (B, 3, H, W). Transparent parts show a level of grey."""
    pictures = require_finite(image, name, NOT_FINITE).movedim(-1, 1).float().cpu()
    if pictures.shape[1] in (2, 4):
        pictures, alpha = pictures[:, :-1], pictures[:, -1:]
        if alpha.amin() < 1:
            pictures = (pictures - backdrop).mul_(alpha).add_(backdrop)
    return pictures.expand(-1, 3, -1, -1)


def from_image_list(images: Sequence[Tensor], name: str) -> list[Tensor]:
    """Every picture (3, H, W) of a list input's batches."""
    return [picture for image in images for picture in from_image(image, name)]


def from_mask(mask: Tensor) -> Tensor:
    """MASK, with or without its batch axis, to (B, H, W)."""
    return require_finite(mask, "mask", NOT_FINITE).reshape(-1, *mask.shape[-2:]).float().cpu()


def to_image(pictures: Tensor) -> Tensor:
    return pictures.movedim(1, -1).contiguous()


def to_batch(pictures: Sequence[Tensor]) -> Tensor:
    """Pictures (3, h, w) of one size as an IMAGE."""
    return stacked([picture.movedim(0, -1) for picture in pictures]).contiguous()


def to_image_list(pictures: Sequence[Tensor]) -> list[Tensor]:
    """Pictures (3, h, w) for a list output: one batch if they are all one size, and otherwise one item each."""
    if len({picture.shape for picture in pictures}) == 1:
        return [to_batch(pictures)]
    return [to_batch([picture]) for picture in pictures]


def singles(lists: Mapping[str, Any]) -> dict[str, Any]:
    """The one value of each input, in a node that takes whole lists."""
    inputs = {}
    for name, values in lists.items():
        if isinstance(values, dict):  # a choice with its settings
            inputs[name] = singles(values)
        elif all(value == values[0] for value in values):
            inputs[name] = values[0]
        else:
            raise InputError(f"{name} got a list of different values. Use one node for each.")
    return inputs


def pixels_input(name: str, tooltip: str, default: int, most: int) -> io.Input:
    return auto_input(name, tooltip, io.Int.Input("pixels", default=default, min=1, max=most, tooltip=f"The {name}."))


def driving_side_input(tooltip: str) -> io.Input:
    return io.Combo.Input("driving_side", options=list(DRIVING_SIDES), default=RIGHT, optional=True, tooltip=tooltip)


def seed_input(tooltip: str) -> io.Int.Input:
    """Fixed by default: a seed that moved on after each run would redo the panorama that the artist had just picked."""
    after = io.ControlAfterGenerate.fixed
    return io.Int.Input("seed", default=0, min=0, max=2**64 - 1, control_after_generate=after, tooltip=tooltip)

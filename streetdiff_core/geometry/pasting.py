"""Edited views back into the panorama that they came from."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, max_pool2d

from .cameras import Camera
from .filters import clamp_like, edge_fade, is_inside, look_up
from .patches import Patch, thinned
from .projection import extract
from .rigs import Rig
from .sphere import Sphere

UNCHANGED = 2 / 255  # more than a trip through an 8-bit file alters
EDIT_MARGIN = 6  # view pixels round an edit that are pasted with it
OVERSHOOT = 0.25  # of the local contrast: how far a sharp resizing filter rings
RESIZING_ERROR = 0.15  # of the local contrast: how far resizing moves a local mean


def paste(views: Sequence[Tensor], rig: Rig, backgrounds: Tensor, *, nearest: bool = False) -> tuple[Tensor, Tensor]:
    """Panoramas (B, C, H, W) with what was edited in their views, and how much each pixel (B, H, W) took from them.

    What a view shows unchanged keeps the background's own pixels, which may be finer than the view's.
    """
    sphere, scenes = Sphere.of(backgrounds), max(len(views[0]), len(backgrounds))
    panoramas = backgrounds.expand(scenes, -1, -1, -1).clone()
    taken = torch.zeros_like(panoramas[:, :1])
    for camera, view in zip(rig.cameras, views, strict=True):
        edited, patch = _edited(view, camera, backgrounds, nearest).float(), Patch.of(camera, sphere)
        if nearest:
            opacity = look_up(edited, patch.positions, "nearest") * is_inside(patch.positions)
            colours = look_up(view, patch.positions, "nearest")
        else:
            wide = max_pool2d(edited, 2 * EDIT_MARGIN + 1, 1, EDIT_MARGIN)
            soft = _local_mean(wide, EDIT_MARGIN + 1)
            opacity = look_up(soft, patch.positions, "bilinear") * edge_fade(patch.positions)
            colours = clamp_like(look_up(thinned(view, camera, sphere), patch.positions), view)
        patch.blend(panoramas, colours, opacity)
        patch.write(taken, patch.read(taken).maximum(opacity))
    return panoramas, taken[:, 0]


def _edited(view: Tensor, camera: Camera, backgrounds: Tensor, nearest: bool) -> Tensor:
    """Where (B, 1, h, w) a view is neither what its camera sees at that size, nor a resized copy of its own picture."""
    height, width = view.shape[2:]
    (fresh,) = extract(backgrounds, [camera.resized(width, height)], nearest=nearest)
    edited = ((view - fresh).abs() > UNCHANGED).any(1, keepdim=True)
    if (width, height) == (camera.width, camera.height):
        return edited
    (original,) = extract(backgrounds, [camera], nearest=nearest)
    common = min(height, camera.height), min(width, camera.width)
    differs = _beyond_resizing(*(_shrunk(picture, common) for picture in (view, original)))
    return edited & interpolate(differs.float(), (height, width), mode="nearest-exact").bool()


def _beyond_resizing(picture: Tensor, original: Tensor) -> Tensor:
    """Where (B, 1, h, w) two pictures differ by more than any resizing filter explains."""
    highest, lowest = max_pool2d(original, 3, 1, 1), -max_pool2d(-original, 3, 1, 1)
    contrast = highest - lowest
    overshoot = torch.maximum(picture - highest, lowest - picture)
    shift = _local_mean(picture - original, 5).abs()
    is_new_value = overshoot > UNCHANGED + OVERSHOOT * contrast
    is_new_tone = shift > UNCHANGED + RESIZING_ERROR * max_pool2d(contrast, 5, 1, 2)
    return (is_new_value | is_new_tone).any(1, keepdim=True)


def _shrunk(pictures: Tensor, size: tuple[int, int]) -> Tensor:
    return interpolate(pictures, size, mode="bilinear", antialias=True)


def _local_mean(pictures: Tensor, side: int) -> Tensor:
    return avg_pool2d(pictures, side, 1, side // 2, count_include_pad=False)

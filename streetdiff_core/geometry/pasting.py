"""Edited views back into the panorama that they came from."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import adaptive_max_pool2d, avg_pool2d, interpolate, max_pool2d

from .cameras import Camera
from .filters import by_strips, clamp_like, edge_fade, is_inside, look_up
from .patches import patches, thinned
from .projection import extract
from .rigs import Rig
from .sphere import Sphere

UNCHANGED = 2 / 255  # more than a trip through an 8-bit file alters
EDIT_MARGIN = 6  # view pixels round an edit that are pasted with it
OVERSHOOT = 0.25  # of the local contrast: how far a sharp resizing filter rings
RESIZING_ERROR = 0.15  # of the local contrast: how far resizing moves a local mean
RESIZING_REACH = 3  # pixels to each side that these two are judged on


def paste(views: Sequence[Tensor], rig: Rig, backgrounds: Tensor, *, nearest: bool = False) -> tuple[Tensor, Tensor]:
    """Panoramas (B, C, H, W) with what was edited in their views, and how much each pixel (B, H, W) took from them.

    What a view shows unchanged keeps the background's own pixels, which may be finer than the view's.
    """
    sphere, scenes = Sphere.of(backgrounds), max(len(views[0]), len(backgrounds))
    panoramas = backgrounds.expand(scenes, -1, -1, -1).clone()
    taken = torch.zeros(scenes, 1, sphere.height, sphere.width)
    for camera, view in zip(rig.cameras, views, strict=True):
        _paste_view(panoramas, taken, view, _edited(view, camera, backgrounds, nearest), camera, nearest)
    return panoramas, taken[:, 0]


def _paste_view(panoramas: Tensor, taken: Tensor, view: Tensor, edited: Tensor, camera: Camera, nearest: bool) -> None:
    sphere, peak = Sphere.of(panoramas), view.amax()
    share = edited.float() if nearest else by_strips(_softened, edited, reach=2 * EDIT_MARGIN)
    source = view if nearest else thinned(view, camera, sphere)
    for (patch,) in map(dict.values, patches([camera], sphere)):
        if nearest:
            opacity = look_up(share, patch.positions, "nearest") * is_inside(patch.positions)
            colours = look_up(source, patch.positions, "nearest")
        else:
            opacity = look_up(share, patch.positions, "bilinear") * edge_fade(patch.positions)
            colours = clamp_like(look_up(source, patch.positions), peak)
        patch.blend(panoramas, colours, opacity)
        patch.write(taken, patch.read(taken).maximum(opacity))


def _softened(edited: Tensor) -> Tensor:
    """Marks (B, 1, h, w) with a margin that fades."""
    wide = max_pool2d(edited.float(), 2 * EDIT_MARGIN + 1, 1, EDIT_MARGIN)
    return _local_mean(wide, EDIT_MARGIN + 1)


def _edited(view: Tensor, camera: Camera, backgrounds: Tensor, nearest: bool) -> Tensor:
    """Where (B, 1, h, w) a view is neither what its camera sees at that size, nor a resized copy of its own picture."""
    height, width = view.shape[2:]
    edited = by_strips(_differs, view, *extract(backgrounds, [camera.resized(width, height)], nearest=nearest))
    if (width, height) == (camera.width, camera.height):
        return edited
    common = min(height, camera.height), min(width, camera.width)
    (original,) = extract(backgrounds, [camera], nearest=nearest)
    extremes = _extremes(original, common)
    differs = by_strips(
        _beyond_resizing, _shrunk(view, common), _shrunk(original, common), *extremes, reach=RESIZING_REACH
    )
    return edited & interpolate(differs.byte(), (height, width), mode="nearest-exact").bool()


def _differs(picture: Tensor, original: Tensor) -> Tensor:
    return ((picture - original).abs() > UNCHANGED).any(1, keepdim=True)


def _beyond_resizing(picture: Tensor, original: Tensor, highest: Tensor, lowest: Tensor) -> Tensor:
    """Where (B, 1, h, w) two pictures differ by more than any resizing filter explains."""
    highest, lowest = max_pool2d(highest, 3, 1, 1), -max_pool2d(-lowest, 3, 1, 1)
    contrast = highest - lowest
    overshoot = torch.maximum(picture - highest, lowest - picture)
    shift = _local_mean(picture - original, 5).abs()
    is_new_value = overshoot > UNCHANGED + OVERSHOOT * contrast
    is_new_tone = shift > UNCHANGED + RESIZING_ERROR * max_pool2d(contrast, 5, 1, 2)
    return (is_new_value | is_new_tone).any(1, keepdim=True)


def _extremes(pictures: Tensor, size: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """The highest and lowest values under each pixel of a smaller grid: shrinking may pick any of them."""
    if pictures.shape[2:] == size:
        return pictures, pictures
    return adaptive_max_pool2d(pictures, size), -adaptive_max_pool2d(-pictures, size)


def _shrunk(pictures: Tensor, size: tuple[int, int]) -> Tensor:
    return pictures if pictures.shape[2:] == size else interpolate(pictures, size, mode="bilinear", antialias=True)


def _local_mean(pictures: Tensor, side: int) -> Tensor:
    return avg_pool2d(pictures, side, 1, side // 2, count_include_pad=False)

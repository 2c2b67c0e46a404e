"""Cameras with different centres that agree: each starts from what the earlier ones painted of the same surfaces."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, avg_pool2d

from ..geometry.cameras import Camera
from ..geometry.sphere import Sphere
from ..render.scene import Frame, Scene
from ..render.transfer import Painted, fill_gaps
from .noise import Draw, derive_seed
from .painter import Painter

MOST_SOURCES = 18  # the latest views
SHARPER = 1.1  # a later view must be this much sharper to replace an earlier one, so that copies are not copied
LEAST_RELEASE = 0.33  # even a sharp copy is repainted over this last share of the steps, or it would blur
PANORAMA_HOLD = 0.5  # the panorama is a draft, so it holds less firmly than a view
LEAST_KNOWN = 0.35  # a view with less to go on starts from pure noise
PANORAMA_DENSITY = 2  # the panorama's frame is at most this many times the default width


def carry(
    painter: Painter, scene: Scene, panorama: Tensor, cameras: Sequence[Camera], level: float
) -> dict[int, Tensor]:
    """Each camera's view (3, h, w), given a panorama (3, H, W) from the plan's viewpoint."""
    most_width = PANORAMA_DENSITY * painter.backend.family.panorama_width
    sphere = Sphere.of(panorama).at_width(min(panorama.shape[-1], most_width))
    first_look, painted, views = Painted(scene.view(sphere), panorama), list[Painted](), {}
    for index, camera in enumerate(cameras):
        frame = scene.view(camera)
        before, sharpness = _gathered(first_look, painted, frame)
        own_level = level if (sharpness > 0).float().mean() >= LEAST_KNOWN else 1
        draws = [Draw(derive_seed(painter.seed, index))]
        release = _release(sharpness, painter.cells(camera))[None, None]
        view = painter.paint([camera], draws, [before], own_level, painter.place(camera), release, rendered=[frame])[0]
        views[index] = _without_drift(view, before, sharpness)
        painted = [*painted, Painted(frame, views[index])][-MOST_SOURCES:]
    return views


def _without_drift(view: Tensor, before: Tensor, held: Tensor) -> Tensor:
    """One gain per channel. What is held may be a single strip, from which a tilt would be a wild guess."""
    wanted, found = ((picture * held).mean((1, 2), keepdim=True) + 1e-3 for picture in (before, view))
    return (view * wanted / found).clamp(0, 1)


def _release(sharpness: Tensor, cells: tuple[int, int]) -> Tensor:
    """A cell joins in the sooner, the less sharply earlier views show it."""
    smooth = avg_pool2d(adaptive_avg_pool2d(sharpness[None], cells), 3, 1, 1, count_include_pad=False)
    return 1 - (1 - LEAST_RELEASE) * smooth[0]


def _gathered(panorama: Painted, views: Sequence[Painted], frame: Frame) -> tuple[Tensor, Tensor]:
    """A frame's starting picture, and how sharply each of its pixels is already known."""
    picture, from_panorama = panorama.seen_from(frame)
    best = torch.zeros_like(from_panorama)
    for view in views:
        colours, sharpness = view.seen_from(frame)
        is_better = sharpness > SHARPER * best
        picture, best = colours.where(is_better, picture), sharpness.where(is_better, best)
    best = best.maximum(PANORAMA_HOLD * from_panorama)
    return fill_gaps(picture, best > 0, frame), best

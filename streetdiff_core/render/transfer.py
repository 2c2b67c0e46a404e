"""Carrying colours from one frame of a plan to another, through their exact depths."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..geometry.filters import is_inside, look_up, nearest_known
from ..geometry.sphere import heading_matrix
from .scene import FAR, Frame

LOW = 0.5  # metres
DEPTH_SLACK = 0.06  # of the distance; pixels on a glancing surface lie this far apart


def _is_backdrop(frame: Frame) -> Tensor:
    """Sky and low ground (H, W), which cannot hide each other, so that their depths need not agree."""
    return (frame.owners == 0) & ((frame.points()[..., 2] < LOW) | frame.distance.isinf())


@dataclass(frozen=True)
class Painted:
    frame: Frame
    picture: Tensor  # (3, h, w), at any resolution

    def seen_from(self, target: Frame) -> tuple[Tensor, Tensor]:
        """Its colours (3, H, W) in another frame, and their sharpness there (H, W).

        Sharpness is its pixels to one of the target's along a side, up to 1. It is 0 for what it does not show.
        """
        source = self.frame
        offsets = target.points() - source.origin
        positions = source.lens.locate(
            offsets @ torch.from_numpy(heading_matrix(source.scene.plan.viewpoint.heading)).float()
        )
        known = torch.stack([source.distance.clamp(max=FAR), source.owners.float(), _is_backdrop(source).float()])
        distance, owners, is_backdrop = look_up(known[None], positions, "nearest")[0]
        reach = offsets.norm(dim=-1)
        is_level = (distance - reach).abs() < DEPTH_SLACK * reach
        is_same = (owners == target.owners) & (is_level | (is_backdrop.bool() & _is_backdrop(target)))
        density = source.lens.density * self.picture.shape[-1] / source.lens.width
        sharpness = density / target.lens.density * target.distance.clamp(max=FAR) / reach
        colours = look_up(self.picture[None], positions)[0].clamp(0, 1)
        return colours, sharpness.clamp(max=1) * (is_same & is_inside(positions))


def fill_gaps(picture: Tensor, known: Tensor, frame: Frame) -> Tensor:
    """Unknown pixels take the colour of the nearest known one of their own class, or failing that of any."""
    labels, filled = frame.labels(), picture
    for label in labels[~known].unique() if known.any() else ():
        own = known & (labels == label)
        rows, columns = nearest_known((own if own.any() else known).numpy())
        filled = filled.where(known | (labels != label), picture[:, rows, columns])
    return filled

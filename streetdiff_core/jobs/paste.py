"""Edited views back into their panorama."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from ..errors import InputError, require_pixels
from ..geometry.pasting import paste
from ..geometry.rigs import Rig
from ..geometry.sphere import Sphere
from ..geometry.stitching import by_camera
from ..geometry.stops import require_one_stop


@dataclass(frozen=True, kw_only=True)
class Pasting:
    panoramas: Tensor  # (B, 3, H, W)
    views: Sequence[Tensor]  # (3, h, w), one for each camera, scene after scene
    rig: Rig
    labels: bool = False

    def __post_init__(self) -> None:
        Sphere.of(self.panoramas)
        require_one_stop(self.rig)


def paste_views(job: Pasting) -> tuple[Tensor, Tensor]:
    """Panoramas (B, 3, H, W), and how much each pixel (B, H, W) took from the views."""
    views = by_camera(job.views, job.rig)
    counts = len(views[0]), len(job.panoramas)
    if set(counts) - {1, max(counts)}:
        raise InputError(f"Batch sizes differ: views has {counts[0]} scenes, panorama has {counts[1]}.")
    require_pixels(max(counts) * job.panoramas[0, 0].numel(), "Paste fewer scenes")
    return paste(views, job.rig, job.panoramas, nearest=job.labels)

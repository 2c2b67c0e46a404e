"""What each camera of a rig sees of a panorama."""

from dataclasses import dataclass

from torch import Tensor

from ..geometry.projection import extract
from ..geometry.rigs import Rig
from ..geometry.sphere import Sphere
from ..geometry.stops import require_one_stop


@dataclass(frozen=True, kw_only=True)
class Extraction:
    panoramas: Tensor  # (B, 3, H, W)
    rig: Rig
    labels: bool = False  # pixels are copied, and never blended

    def __post_init__(self) -> None:
        Sphere.of(self.panoramas)
        require_one_stop(self.rig)


def extract_views(job: Extraction) -> list[Tensor]:
    """Views (3, h, w), scene after scene. What lies past a band's edge is black."""
    views = extract(job.panoramas, job.rig.cameras, nearest=job.labels, blank_outside=True)
    return [view for scene in zip(*views, strict=True) for view in scene]

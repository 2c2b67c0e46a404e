"""A rig's views as one panorama."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from ..errors import InputError, require_choice
from ..geometry.rigs import Rig
from ..geometry.sphere import Sphere
from ..geometry.stitching import by_camera, covered_band, covered_pitch, fitting_grid, natural_width, stitch
from ..geometry.stops import require_one_stop

SHAPES = AUTO, BAND, SPHERE = "auto", "band", "sphere"
BLENDS = MATCH_EXPOSURE, KEEP_EXPOSURE, LABELS = "match exposure", "keep exposure", "labels"


@dataclass(frozen=True, kw_only=True)
class Stitching:
    views: Sequence[Tensor]  # (3, h, w), one for each camera, scene after scene
    rig: Rig
    shape: str = AUTO
    width: int | None = None  # keeps the views' detail
    blend: str = MATCH_EXPOSURE
    name: str = "views"  # the input that an error blames

    def __post_init__(self) -> None:
        require_choice("shape", self.shape, SHAPES)
        require_choice("blend", self.blend, BLENDS)
        require_one_stop(self.rig)
        if self.shape == BAND and not covered_pitch(self.rig):
            raise InputError("rig: its cameras do not go all the way round the horizon. Stitch a sphere, not a band.")


def stitch_views(job: Stitching) -> tuple[Tensor, Tensor]:
    """Panoramas (B, 3, H, W), and where (H, W) a view covers them."""
    views = by_camera(job.views, job.rig, job.name)
    width = natural_width(views, job.rig) if job.width is None else job.width
    grid = Sphere.spanning(width)
    if job.shape != SPHERE:
        grid = covered_band(job.rig, width) if job.shape == BAND else fitting_grid(job.rig, width)
    return stitch(views, job.rig, grid, match_exposure=job.blend == MATCH_EXPOSURE, nearest=job.blend == LABELS)

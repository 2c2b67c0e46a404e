"""A loss on how differently neighbouring views err. Like the plain loss, it is least for the true joint estimate."""

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from streetdiff_core.geometry.filters import is_inside
from streetdiff_core.sampling.joint import Ensemble


class Disagreement:
    def __init__(self, ensemble: Ensemble) -> None:
        cameras = ensemble.cameras
        rays = ensemble.correspondence.rays((cameras[0].height // ensemble.scale, cameras[0].width // ensemble.scale))
        self.positions = torch.stack([cameras[(i + 1) % len(cameras)].locate(own) for i, own in enumerate(rays)])
        self.shared = is_inside(self.positions * 1.03)[:, None].float()

    def __call__(self, errors: Tensor) -> Tensor:
        """The mean square difference between each view's errors (N, C, h, w) and the next's, where they overlap."""
        shared = self.shared.to(errors)
        theirs = grid_sample(errors.roll(-1, 0), self.positions.to(errors), "bicubic", "border", align_corners=False)
        return ((errors - theirs).square() * shared).mean() / shared.mean().clamp(min=1e-6)

"""Making a painted view (3, H, W) meet what surrounds it."""

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, avg_pool2d, interpolate

from ..geometry.filters import cell_centres

HELD = 0.125  # cells below this on the ramp are held to the end, or nearly
TONE_GRID = 32


def release_ramp(positions: Tensor, *, flat: bool = False) -> Tensor:
    """For positions (..., 2): 0 at a view's edges, and 1 down its centre column or, if `flat`, over its middle."""
    u, v = positions.abs().unbind(-1)
    return torch.minimum((4 if flat else 1) * (1 - u), 4 * (1 - v)).clamp(0, 1)


def match_tone(painted: Tensor, original: Tensor, release: Tensor) -> Tensor:
    """Remove a view's colour drift: gain, offset and tilt per channel, fitted where `release` (H, W) held it."""
    small, target = (adaptive_avg_pool2d(picture, TONE_GRID) for picture in (painted, original))
    held = adaptive_avg_pool2d(release[None], TONE_GRID)[0] < HELD * 1.01

    def features(picture: Tensor) -> Tensor:
        place = cell_centres(*picture.shape[1:]).expand(3, -1, -1, -1)
        return torch.cat([torch.ones_like(picture)[..., None], picture[..., None], place], -1)

    known, error = features(small)[:, held], (target - small)[:, held, None]
    ridge = torch.diag(torch.tensor([2e-3, 2e-5, 1e-3, 1e-3])) * held.sum().clamp(min=1)  # in doubt, it is a gain
    fit = torch.linalg.solve(known.mT @ known + ridge, known.mT @ error)
    return (painted + (features(painted) * fit.view(3, 1, 1, 4)).sum(-1)).clamp(0, 1)


def fill_in(picture: Tensor, known: Tensor) -> Tensor:
    """A picture (C, H, W) carried on smoothly from where `known` (H, W) is 1, by push and pull (Gortler, 1996)."""
    if known.numel() == 1:
        return picture
    weight = avg_pool2d(known[None], 2, ceil_mode=True)[0]
    mean = avg_pool2d(picture * known, 2, ceil_mode=True) / weight.clamp(min=1e-6)
    coarse = fill_in(mean, (2 * weight).clamp(max=1))
    return interpolate(coarse[None], known.shape, mode="bilinear")[0].lerp_(picture, known)


def meet_border(painted: Tensor, original: Tensor, mask: Tensor) -> Tensor:
    """Carry the error that remains outside a mask (H, W) smoothly into it, so that no step shows at its border."""
    return (painted + fill_in(original - painted, (mask < 0.02).float())).clamp(0, 1)


def without_masked(picture: Tensor, mask: Tensor) -> Tensor:
    """A picture (C, H, W) in which nothing is left of what a mask (H, W) fully covers."""
    return fill_in(picture, (mask <= 0.5).float()).lerp_(picture, (2 - 2 * mask).clamp(max=1))

"""The RGB panorama that view passes read from and write to."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from ..geometry.cameras import Camera
from ..geometry.filters import cell_centres, resize
from ..geometry.projection import Patch, extract, spread
from ..geometry.sphere import Sphere

OVERSAMPLING = 16  # canvas width per unit of focal length: 4096 for 90° views of 512 px
MAX_UPSCALED_WIDTH = 8192
FADE = 0.25  # of the release ramp: the outer eighth of a view on each side
HELD = 0.125  # cells below this on the ramp are held to the end, or nearly
TONE_GRID = 32


def release_ramp(positions: Tensor) -> Tensor:
    """1 down a view's centre column, falling to 0 at its edges, for positions (..., 2)."""
    u, v = positions.abs().unbind(-1)
    return torch.minimum(1 - u, 4 * (1 - v)).clamp(0, 1)


def match_tone(painted: Tensor, original: Tensor) -> Tensor:
    """Remove a view's (3, H, W) colour drift: gain, offset and tilt per channel, fitted where it was held."""
    small, target = (adaptive_avg_pool2d(picture, TONE_GRID) for picture in (painted, original))
    held = release_ramp(cell_centres(TONE_GRID, TONE_GRID)) < HELD

    def features(picture: Tensor) -> Tensor:
        place = cell_centres(*picture.shape[1:]).expand(3, -1, -1, -1)
        return torch.cat([torch.ones_like(picture)[..., None], picture[..., None], place], -1)

    known, error = features(small)[:, held], (target - small)[:, held, None]
    ridge = torch.diag(torch.tensor([2e-3, 2e-5, 1e-3, 1e-3])) * held.sum()  # in doubt, it is a gain
    fit = torch.linalg.solve(known.mT @ known + ridge, known.mT @ error)
    return (painted + (features(painted) * fit.view(3, 1, 1, 4)).sum(-1)).clamp(0, 1)


class Canvas:
    def __init__(self, panorama: Tensor, cameras: Sequence[Camera]) -> None:
        """A copy of a panorama (1, 3, H, W), enlarged so that trips to `cameras` and back lose no detail."""
        source = Sphere.of(panorama)
        wanted = min(MAX_UPSCALED_WIDTH, 16 * round(OVERSAMPLING * max(camera.density for camera in cameras) / 16))
        width = max(source.width, wanted)
        self.sphere = source if width == source.width else Sphere.spanning(width, source.max_pitch)
        self.pixels = resize(panorama, width, self.sphere.height, wraps=True).clone()

    def render(self, cameras: Sequence[Camera]) -> list[Tensor]:
        """One view (3, h, w) per camera."""
        return [view[0] for view in extract(self.pixels, cameras)]

    def paint(self, camera: Camera, view: Tensor) -> None:
        """Write a view (3, h, w), fading in from its edges. No pixel outside it changes."""
        patch = Patch.of(camera, self.sphere)
        opacity = (release_ramp(patch.positions) / FADE).clamp(max=1)
        patch.write(self.pixels, patch.read(self.pixels).lerp(spread(view[None], camera, self.sphere, patch), opacity))

"""The part of a panorama that a camera covers."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .cameras import Camera
from .filters import is_inside, prefilter, row_blocks
from .sphere import Sphere, angles

PROBE_SIZE = 129


def pitch_range(camera: Camera) -> tuple[float, float]:
    """The lowest and highest pitch in a camera's picture, to about a degree."""
    pitches = angles(*camera.resized(PROBE_SIZE, PROBE_SIZE).ray_parts())[1]
    sees_up, sees_down = is_inside(camera.locate(torch.tensor([[0.0, 0, 1], [0, 0, -1]]))).tolist()
    return -90.0 if sees_down else float(pitches.min()), 90.0 if sees_up else float(pitches.max())


@dataclass(frozen=True)
class Patch:
    """A block of panorama pixels that holds all that one camera sees."""

    rows: slice
    start: int  # its first column; it may run round the back
    positions: Tensor  # (h, w, 2) in the camera's picture

    @classmethod
    def of(cls, camera: Camera, sphere: Sphere) -> "Patch":
        return next(patches([camera], sphere, whole=True))[0]

    def _runs(self, panoramas: Tensor) -> Iterator[tuple[Tensor, slice]]:
        """The panoramas' pixels on each side of the seam, with their columns in the patch."""
        band, width = panoramas[..., self.rows, :], self.positions.shape[1]
        yield (first := band[..., self.start : self.start + width]), slice(first.shape[-1])
        yield band[..., : width - first.shape[-1]], slice(first.shape[-1], width)

    def read(self, panoramas: Tensor) -> Tensor:
        return torch.cat([run for run, _ in self._runs(panoramas)], -1)

    def write(self, panoramas: Tensor, values: Tensor) -> None:
        for run, columns in self._runs(panoramas):
            run.copy_(values[..., columns])

    def add(self, panoramas: Tensor, values: Tensor) -> None:
        for run, columns in self._runs(panoramas):
            run.add_(values[..., columns])

    def blend(self, panoramas: Tensor, values: Tensor, opacity: Tensor) -> None:
        for run, columns in self._runs(panoramas):
            run.lerp_(values[..., columns], opacity[..., columns])


def patches(
    cameras: Sequence[Camera], sphere: Sphere, *, whole: bool = False, within: slice | None = None
) -> Iterator[dict[int, Patch]]:
    """Patches by camera number, a few rows at a time. Cameras that lie whole columns apart share their positions.

    Those `within` some rows are for a picture of these rows alone.
    """
    within = within or slice(0, sphere.height)
    groups: dict[tuple[Camera, float], dict[int, int]] = defaultdict(dict)
    for number, camera in enumerate(cameras):
        ahead, turn = camera.unturned()
        columns, fraction = divmod(round(turn / 360 * sphere.width, 4), 1)
        groups[ahead, round(fraction, 4)][number] = int(columns)
    for (ahead, fraction), shifts in groups.items():
        headings, (seen, reach) = sphere.headings() - fraction * 360 / sphere.width, extent(ahead, sphere)
        start, end = int((headings < -reach).sum()), int((headings <= reach).sum())
        across, up = headings[None, start:end].deg2rad(), sphere.pitches()[within, None].deg2rad().tan()
        seen = slice(max(0, seen.start - within.start), min(len(up), seen.stop - within.start))
        for rows in [seen] if whole else row_blocks(seen, end - start):
            positions = ahead.locate_parts(across.cos(), -across.sin(), up[rows])
            yield {number: Patch(rows, (start + shift) % sphere.width, positions) for number, shift in shifts.items()}


def extent(camera: Camera, sphere: Sphere) -> tuple[slice, float]:
    """The rows that a camera sees, and how many degrees it sees to either side of forward, with a little to spare."""
    slack = min(2, math.degrees(max(camera.width, camera.height) / camera.density) / 90) + 360 / sphere.width
    (lowest, highest), pitches = pitch_range(camera), sphere.pitches()
    rows = slice(int((pitches > highest + slack).sum()), int((pitches >= lowest - slack).sum()))
    reach = float(angles(*camera.resized(PROBE_SIZE, PROBE_SIZE).ray_parts())[0].abs().max())
    return rows, reach + slack / math.cos(math.radians(min(89.9, max(-lowest, highest))))


def thinned(views: Tensor, camera: Camera, sphere: Sphere) -> Tensor:
    """Views (B, C, h, w) of one camera, at any resolution, without the detail that the sphere cannot hold."""
    return prefilter(views, sphere.density / (camera.density * views.shape[-1] / camera.width), wraps=False)

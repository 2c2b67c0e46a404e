"""From a panorama to other lenses, and the part of a panorama that a camera covers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from .cameras import Camera, Lens
from .filters import HEADROOM, LOBES, clamp_like, is_inside, look_up, needs_prefilter, prefilter, wrap_columns
from .sphere import Sphere, angles, direction, turn

MARGIN = 2  # a bicubic filter's reach
POLAR_PITCH = 60  # beyond it, columns crowd enough to alias


def extract(
    panoramas: Tensor, lenses: Sequence[Lens], *, nearest: bool = False, blank_outside: bool = False
) -> list[Tensor]:
    """What each lens sees (B, C, h, w) of panoramas (B, C, H, W).

    Past a band's edge its last row goes on, or with `blank_outside` the view is black.
    """
    sphere, peak, mode = Sphere.of(panoramas), panoramas.max(), "nearest" if nearest else "bicubic"
    sources: dict[tuple[float, bool], Tensor] = {}
    views = []
    for lens in lenses:
        if lens == sphere:
            views.append(panoramas)
            continue
        positions = sphere.locate(lens.rays())
        sees_pole = sphere.is_full and float(positions[..., 1].abs().max()) > POLAR_PITCH / 90
        key = (math.inf, False) if nearest else (lens.density / sphere.density, sees_pole)
        is_interior = positions.abs().max() < 1 - 2 * MARGIN / sphere.height
        if is_interior and not key[1] and not needs_prefilter(key[0]):  # so a close view copies no 8K picture
            views.append(clamp_like(look_up(panoramas, positions, mode), peak))
            continue
        covered = is_inside(positions) if blank_outside and not sphere.is_full else None
        if key not in sources:
            rows, is_whole = panoramas, sphere.is_full
            if len(lenses) == 1 and not sees_pole and not nearest:  # filter only the rows that it sees
                (rows, positions), is_whole = _strip(panoramas, positions, key[0]), False
            filtered = prefilter(rows, key[0], wraps=True)
            sources[key] = _padded(_calm_poles(filtered, lens.density) if key[1] else filtered, is_whole)
        inner_share = 1 - 2 * MARGIN / torch.tensor(sources[key].shape[:1:-1])
        view = clamp_like(look_up(sources[key], positions * inner_share, mode), peak)
        views.append(view if covered is None else view.mul_(covered))
    return views


def coverage(sphere: Sphere, lens: Lens) -> Tensor:
    """Which pixels (h, w) of a lens lie within a panorama's latitudes."""
    return is_inside(sphere.locate(lens.rays()))


def _strip(panoramas: Tensor, positions: Tensor, ratio: float) -> tuple[Tensor, Tensor]:
    """The rows that positions fall in, with room for a filter, and the same positions on those."""
    height, reach = panoramas.shape[2], 2 * LOBES / min(1, ratio)
    across, down = positions[..., 0], (positions[..., 1].clamp(-1, 1) + 1) * height / 2
    top, bottom = max(0, int(down.min() - reach)), min(height, int(down.max() + reach))
    return panoramas[:, :, top:bottom], torch.stack([across, 2 * (down - top) / (bottom - top) - 1], -1)


def _padded(panoramas: Tensor, is_full: bool) -> Tensor:
    if not is_full:
        return wrap_columns(pad(panoramas, (0, 0, MARGIN, MARGIN), "replicate"), MARGIN)
    half_turn = panoramas.shape[-1] // 2
    above, below = (rows.flip(2).roll(half_turn, 3) for rows in (panoramas[:, :, :MARGIN], panoramas[:, :, -MARGIN:]))
    return wrap_columns(torch.cat([above, panoramas, below], 2), MARGIN)


def _calm_poles(panoramas: Tensor, density: float) -> Tensor:
    """Limit each polar row of full spheres to the waves that fit round its circle at `density` pixels a radian."""
    height, width = panoramas.shape[-2:]
    pitches = Sphere(2 * height, height).pitches()
    rows = (pitches.abs() > POLAR_PITCH).nonzero()[:, 0]
    most_waves = HEADROOM * math.pi * density * pitches[rows, None].deg2rad().cos() + 1
    response = (2.5 - 2 * torch.arange(width // 2 + 1) / most_waves).clamp(0, 1).to(panoramas)
    calmed = torch.fft.irfft(torch.fft.rfft(panoramas[:, :, rows]) * response, width)
    return panoramas.index_copy(2, rows.to(panoramas.device), calmed)


def pitch_range(camera: Camera) -> tuple[float, float]:
    """The lowest and highest pitch in a camera's picture, to about a degree."""
    pitches = angles(camera.resized(129, 129).rays())[1]
    sees_up, sees_down = is_inside(camera.locate(torch.tensor([[0.0, 0, 1], [0, 0, -1]]))).tolist()
    return -90.0 if sees_down else float(pitches.min()), 90.0 if sees_up else float(pitches.max())


@dataclass(frozen=True)
class Patch:
    """A block of panorama pixels that holds all that one camera sees."""

    rows: slice
    columns: Tensor  # (w,) they may run round the back
    positions: Tensor  # (h, w, 2) in the camera's picture

    @classmethod
    def of(cls, camera: Camera, sphere: Sphere) -> "Patch":
        slack = min(2, math.degrees(max(camera.width, camera.height) / camera.density) / 45) + 360 / sphere.width
        (lowest, highest), pitches = pitch_range(camera), sphere.pitches()
        rows = slice(int((pitches > highest + slack).sum()), int((pitches >= lowest - slack).sum()))
        reach = turn(angles(camera.resized(129, 129).rays())[0] - camera.heading).abs().max()
        slack /= math.cos(math.radians(min(89.9, max(-lowest, highest))))
        columns = (turn(sphere.headings() - camera.heading).abs() <= reach + slack).nonzero()[:, 0]
        return cls(rows, columns, camera.locate(direction(sphere.headings()[None, columns], pitches[rows, None])))

    def read(self, panoramas: Tensor) -> Tensor:
        return panoramas[..., self.rows, self.columns]

    def write(self, panoramas: Tensor, values: Tensor) -> None:
        panoramas[..., self.rows, self.columns] = values

    def add(self, panoramas: Tensor, values: Tensor) -> None:
        self.write(panoramas, self.read(panoramas) + values)


def spread(views: Tensor, camera: Camera, sphere: Sphere, patch: Patch, *, nearest: bool = False) -> Tensor:
    """Views (B, C, h, w) of one camera, at any resolution, on the pixels of its patch."""
    if nearest:
        return look_up(views, patch.positions, "nearest")
    ratio = sphere.density / (camera.density * views.shape[-1] / camera.width)
    return clamp_like(look_up(prefilter(views, ratio, wraps=False), patch.positions), views)

"""From a panorama to other lenses."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..errors import require_pixels
from .cameras import Camera, Lens
from .filters import (
    HEADROOM,
    LOBES,
    SHRINK_RATIO,
    bands,
    blank,
    blank_pictures,
    clamp_like,
    is_inside,
    look_up,
    pair,
    prefilter,
    row_blocks,
    strips,
)
from .patches import extent
from .sphere import Sphere, angles, turn

MARGIN = 2  # a bicubic filter's reach
POLAR_PITCH = 60  # beyond it, columns crowd enough to alias
Turned = tuple[Tensor, float]  # a view (B, C, h, w), and the degrees by which its lens is turned


def extract(
    panoramas: Tensor, lenses: Sequence[Lens], *, nearest: bool = False, blank_outside: bool = False
) -> list[Tensor]:
    """What each lens sees (B, C, h, w) of panoramas (B, C, H, W).

    Past a band's edge its last row goes on, or with `blank_outside` the view is black.
    """
    sphere = Sphere.of(panoramas)
    require_pixels(len(panoramas) * sum(x.width * x.height for x in lenses), "Use fewer or smaller views")
    fresh = iter(blank_pictures([(*panoramas.shape[:2], x.height, x.width) for x in lenses if x != sphere]))
    views = [panoramas if lens == sphere else next(fresh) for lens in lenses]
    turned: dict[Lens, list[Turned]] = defaultdict(list)
    for lens, view in zip(lenses, views, strict=True):
        ahead, degrees = lens.unturned() if isinstance(lens, Camera) else (lens, 0.0)
        if ahead != sphere:
            turned[ahead].append((view, degrees))
    for ahead, own in turned.items():
        _fill_views(own, panoramas, ahead, nearest)
        if blank_outside and not sphere.is_full:
            _blank_outside(own, sphere, ahead)
    return views


def coverage(sphere: Sphere, lens: Lens) -> Tensor:
    """Which pixels (h, w) of a lens lie within a panorama's latitudes."""
    return torch.cat([is_inside(sphere.locate(lens.rays(rows))) for rows in strips(lens.height, lens.width)])


def _blank_outside(views: list[Turned], sphere: Sphere, lens: Lens) -> None:
    covered = coverage(sphere, lens)
    for view, _ in views:
        view.mul_(covered)


def _fill_views(views: list[Turned], panoramas: Tensor, lens: Lens, nearest: bool) -> None:
    """One lens's views share their geometry, and the filtering of the rows that they see."""
    sphere = Sphere.of(panoramas)
    ratio = math.inf if nearest else lens.density / sphere.density
    seen = extent(lens, sphere)[0] if isinstance(lens, Camera) else slice(0, sphere.height)
    reach = math.ceil(2 * LOBES / min(1, ratio))

    def widened(rows: slice) -> slice:
        return slice(max(0, rows.start - reach), min(sphere.height, rows.stop + reach))

    peak = panoramas[:, :, widened(seen)].amax()
    parts = bands(seen, len(panoramas) * sphere.width) if ratio >= SHRINK_RATIO else []
    borders = [math.inf, *(_pitch_above(rows.start, sphere) for rows in parts[1:]), -math.inf]
    for number, rows in enumerate(parts or [seen]):
        source = _Source.of(panoramas, widened(rows), lens, nearest, peak)
        _fill_between(views, source, lens, borders[number + 1], borders[number])
        del source  # before the next is made


def _pitch_above(row: int, sphere: Sphere) -> float:
    return sphere.max_pitch * (1 - 2 * row / sphere.height)


@dataclass(frozen=True)
class _Source:
    """Some rows of panoramas, filtered for one lens."""

    pixels: Tensor  # (B, C, h, w), with a margin all round
    north: float
    south: float
    mode: str
    peak: Tensor

    @classmethod
    def of(cls, panoramas: Tensor, rows: slice, lens: Lens, nearest: bool, peak: Tensor) -> "_Source":
        sphere, strip = Sphere.of(panoramas), panoramas[:, :, rows]
        if not nearest:
            strip = prefilter(strip, lens.density / sphere.density, wraps=True)
        height, width = strip.shape[2:]
        pixels = blank(*strip.shape[:2], height + 2 * MARGIN, width + 2 * MARGIN)
        inner = pixels[:, :, MARGIN:-MARGIN, MARGIN:-MARGIN].copy_(strip)
        north, south = _pitch_above(rows.start, sphere), _pitch_above(rows.stop, sphere)
        if sphere.is_full and not nearest:
            _calm_poles(inner, north + (south - north) * (torch.arange(height) + 0.5) / height, lens.density)
        _fill_margins(pixels, sphere.is_full)
        return cls(pixels, north, south, "nearest" if nearest else "bicubic", peak)

    def down(self, pitch: Tensor) -> Tensor:
        """Pitches as positions from -1 to 1."""
        height, middle = self.pixels.shape[2], (self.north + self.south) / 2
        scale = 2 / (self.south - self.north) * (height - 2 * MARGIN) / height
        return pitch.clamp(self.south, self.north).sub_(middle).mul_(scale)

    def at(self, heading: Tensor, down: Tensor) -> Tensor:
        """Values (B, C, h, w) at headings and positions that broadcast to (h, w)."""
        width = self.pixels.shape[3]
        across = heading * ((width - 2 * MARGIN) / width / 180)
        return clamp_like(look_up(self.pixels, pair(across, down), self.mode, "zeros"), self.peak)


def _fill_between(views: list[Turned], source: _Source, lens: Lens, lowest: float, highest: float) -> None:
    """Fill the pixels that look between two pitches."""
    takes_all = math.isinf(lowest) and math.isinf(highest)
    for rows in row_blocks(slice(0, lens.height), lens.width):
        heading, pitch = angles(*(lens.ray_parts(rows) if isinstance(lens, Camera) else lens.rays(rows).unbind(-1)))
        own: tuple[slice | Tensor, ...] = (slice(None), slice(None))  # rows and columns
        if not takes_all:
            heading, pitch = torch.broadcast_tensors(heading, pitch)
            is_between = (lowest < pitch) & (pitch <= highest)
            own = tuple(index[None] for index in is_between.nonzero(as_tuple=True))
            heading, pitch = heading[own], pitch[own]
        down = source.down(pitch)
        for view, degrees in views if down.numel() else ():
            block = view[:, :, rows]
            block[..., own[0], own[1]] = source.at(turn(heading + degrees) if degrees else heading, down)


def _fill_margins(source: Tensor, over_poles: bool) -> None:
    """Continue the inner pixels round the back, and over each pole or else straight on."""
    rows = source[..., MARGIN:-MARGIN]
    for step in range(MARGIN):
        inside, shift = (MARGIN + step, rows.shape[3] // 2) if over_poles else (MARGIN, 0)
        rows[:, :, [MARGIN - 1 - step, step - MARGIN]] = rows[:, :, [inside, -1 - inside]].roll(shift, 3)
    source[..., :MARGIN], source[..., -MARGIN:] = rows[..., -MARGIN:], rows[..., :MARGIN]


def _calm_poles(strip: Tensor, pitches: Tensor, density: float) -> None:
    """Limit each polar row, in place, to the waves that fit round its circle at `density` pixels a radian."""
    width, most_waves = strip.shape[3], HEADROOM * math.pi * density * pitches.deg2rad().cos() + 1
    for sign in (1, -1):
        if len(crowded := ((sign * pitches > POLAR_PITCH) & (0.75 * most_waves < width / 2)).nonzero()):
            for rows in row_blocks(slice(int(crowded[0]), int(crowded[-1]) + 1), width):
                response = (2.5 - 2 * torch.arange(width // 2 + 1) / most_waves[rows, None]).clamp_(0, 1)
                strip[:, :, rows] = torch.fft.irfft(torch.fft.rfft(strip[:, :, rows]).mul_(response), width)

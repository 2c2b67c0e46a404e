"""From a rig's views to one panorama."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from ..errors import InputError, require_pixels
from .cameras import Camera
from .filters import (
    bands,
    blank,
    blank_pictures,
    clamp_like,
    edge_fade,
    groups,
    is_inside,
    look_up,
    off_centre,
    stacked,
)
from .patches import Patch, patches, thinned
from .rigs import Rig
from .sphere import MAX_PANORAMA_WIDTH, Sphere

CENTRE_FALLOFF = 0.1  # SphereDiff's: one view dominates almost everywhere, so nothing is averaged into blur
NO_WEIGHT = 1e-30
ASPECT_TOLERANCE = 0.02
BAND_SHARE = 0.9  # of all that a rig sees, which its band must hold to stand for it
PROBE = Sphere.spanning(720)


def by_camera(pictures: Sequence[Tensor], rig: Rig, name: str = "views") -> list[Tensor]:
    """Pictures (C, H, W), scene after scene, as one batch (B, C, H, W) per camera."""
    if not pictures or len(pictures) % len(rig):
        raise InputError(
            f"{name}: got {len(pictures)} pictures for a rig of {len(rig)} cameras. "
            "Give one picture per camera, or the rig that they were made with."
        )
    batches = []
    for index, camera in enumerate(rig.cameras):
        own = list(pictures[index :: len(rig)])
        height, width = own[0].shape[-2:]
        if abs(width / height * camera.height / camera.width - 1) > ASPECT_TOLERANCE:
            raise InputError(
                f"{name}: picture {index} is {width}x{height}, but camera {camera.name} is "
                f"{camera.width}x{camera.height}. Resize it without cropping, or give its own rig."
            )
        if any(picture.shape != own[0].shape for picture in own):
            raise InputError(f"{name}: camera {camera.name} has pictures of several sizes. Resize them to one.")
        batches.append(stacked(own))
    return batches


def natural_width(views: Sequence[Tensor], rig: Rig) -> int:
    """A panorama width that keeps the views' central detail: 2048 for 90° views of 512 px."""
    density = max(c.density * view.shape[-1] / c.width for c, view in zip(rig.cameras, views, strict=True))
    return min(MAX_PANORAMA_WIDTH, 16 * max(1, round(density / 2)))


def _covered(rig: Rig) -> Tensor:
    """What a rig sees (H, W) of `PROBE`."""
    rays, covered = PROBE.rays(), torch.zeros(PROBE.height, PROBE.width, dtype=torch.bool)
    for camera in rig.cameras:
        covered |= is_inside(camera.locate(rays))
    return covered


def covered_pitch(rig: Rig) -> float:
    """How many degrees from the horizon a rig covers all the way round."""
    return _pitch_all_round(_covered(rig))


def _pitch_all_round(covered: Tensor) -> float:
    gaps = PROBE.pitches()[~covered.all(1)]
    return max(0, float(gaps.abs().min()) - 0.5) if len(gaps) else 90.0


def covered_band(rig: Rig, width: int) -> Sphere:
    """The tallest band that a rig covers all the way round, or the lowest that a panorama may be."""
    return _band(covered_pitch(rig), width)


def _band(pitch: float, width: int) -> Sphere:
    if pitch == 90:
        return Sphere.spanning(width)
    return Sphere(width, max(2 * int(width * pitch / 360), math.ceil(width / 8)))


def fitting_grid(rig: Rig, width: int) -> Sphere:
    """The covered band, if the views fill it and show little else. Otherwise the whole sphere."""
    covered, pitches = _covered(rig), PROBE.pitches()
    reach = _pitch_all_round(covered)
    band = _band(reach, width)
    seen = covered.float().mean(1) * pitches.deg2rad().cos()
    is_filled = band.max_pitch <= reach
    holds_most = seen[pitches.abs() <= band.max_pitch].sum() >= BAND_SHARE * seen.sum()
    return band if is_filled and holds_most else Sphere.spanning(width)


def exposure_gains(views: Sequence[Tensor], rig: Rig) -> Tensor:
    """Gains (N, B, C) that make overlapping views agree, by least squares on their logarithms."""
    rays = Sphere.spanning(256).rays()
    positions = [camera.locate(rays) for camera in rig.cameras]
    seen = torch.stack([off_centre(position) < 0.97 for position in positions]).flatten(1).float()
    small = (interpolate(view, (64, 64), mode="bilinear", antialias=True) for view in views)
    colours = torch.stack([look_up(s, p, "bilinear").flatten(2) for s, p in zip(small, positions, strict=True)])
    shared = seen @ seen.T
    means = torch.einsum("ibcp,jp->ijbc", colours * seen[:, None, None], seen) / shared.clamp(min=1)[..., None, None]
    logs = (means + 1e-3).log()
    weights = shared / shared.max().clamp(min=1)
    pulls = torch.einsum("ij,ijbc->ibc", weights, logs.transpose(0, 1) - logs)
    laplacian = torch.diag(weights.sum(1) + 1e-3) - weights  # the small diagonal keeps the mean exposure
    return torch.linalg.solve(laplacian, pulls.flatten(1)).view_as(pulls).exp()


def stitch(
    views: Sequence[Tensor],
    rig: Rig,
    sphere: Sphere,
    *,
    match_exposure: bool = True,
    nearest: bool = False,
    rows: slice | None = None,
) -> tuple[Tensor, Tensor]:
    """Panoramas (B, C, H, W) and coverage (H, W), or some `rows` of them, from one batch (B, C, h, w) per camera.

    Gaps are black. With `nearest`, each pixel copies its best view, so label colours stay exact.
    """
    rows = rows or slice(0, sphere.height)
    size = rows.stop - rows.start, sphere.width
    require_pixels(len(views[0]) * math.prod(size), "Lower the width, or stitch fewer scenes")
    gains = exposure_gains(views, rig)[..., None, None] if match_exposure and not nearest else None
    panoramas = blank_pictures([(*views[0].shape[:2], *size)])[0].zero_()
    sums = _Sums(sphere, rows, panoramas, blank(*size).fill_(NO_WEIGHT))
    if nearest:
        sums.keep_best(views, rig.cameras)
    else:
        for own in groups([view[:, 0].numel() for view in views]):
            sums.add(views[own], rig.cameras[own], None if gains is None else gains[own])
        clamp_like(panoramas.div_(sums.weights), torch.stack([view.amax() for view in views]))
    return panoramas, sums.weights.gt_(NO_WEIGHT)


def stitch_scene(pictures: Sequence[Tensor], rig: Rig, most_width: int = MAX_PANORAMA_WIDTH) -> Tensor:
    """One scene's views (C, h, w) as a panorama (C, H, W) of all that they cover, at their own detail."""
    views = by_camera(pictures, rig)
    return stitch(views, rig, fitting_grid(rig, min(most_width, natural_width(views, rig))))[0][0]


def stitched_bands(pictures: Sequence[Tensor], rig: Rig) -> Iterator[Tensor]:
    """The same panorama from top to bottom, in parts (C, h, W) that need not all be in memory."""
    views = by_camera(pictures, rig)
    grid = fitting_grid(rig, natural_width(views, rig))
    return (stitch(views, rig, grid, rows=rows)[0][0] for rows in bands(slice(0, grid.height), 2 * grid.width))


@dataclass(frozen=True)
class _Sums:
    """Some rows of a sphere, while views are added to them."""

    sphere: Sphere
    rows: slice
    colours: Tensor  # (B, C, H, W)
    weights: Tensor  # (H, W)

    def add(self, views: Sequence[Tensor], cameras: Sequence[Camera], gains: Tensor | None) -> None:
        sources = [thinned(view, camera, self.sphere) for view, camera in zip(views, cameras, strict=True)]
        for number, patch, weight in self._weighted_patches(cameras):
            colours = look_up(sources[number], patch.positions)
            patch.add(self.colours, (colours if gains is None else colours.mul_(gains[number])).mul_(weight))
            patch.add(self.weights, weight)

    def keep_best(self, views: Sequence[Tensor], cameras: Sequence[Camera]) -> None:
        for number, patch, weight in self._weighted_patches(cameras):
            colours, best = look_up(views[number], patch.positions, "nearest"), patch.read(self.weights)
            patch.write(self.colours, torch.where(weight > best, colours, patch.read(self.colours)))
            patch.write(self.weights, torch.maximum(weight, best))

    def _weighted_patches(self, cameras: Sequence[Camera]) -> Iterator[tuple[int, Patch, Tensor]]:
        for group in patches(cameras, self.sphere, within=self.rows):
            weight = _weight(next(iter(group.values())).positions)
            if weight.numel():
                yield from ((number, patch, weight) for number, patch in group.items())


def _weight(positions: Tensor) -> Tensor:
    radius = torch.add(*positions.square().unbind(-1)).sqrt_().clamp_(max=2)
    return (radius / -CENTRE_FALLOFF).exp_().mul_(edge_fade(positions))

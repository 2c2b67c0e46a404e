"""From a rig's views to one panorama."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from ..errors import InputError, require_pixels
from .filters import blank, clamp_like, edge_fade, is_inside, look_up, off_centre
from .patches import patches, thinned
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
        batches.append(torch.stack(own))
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
    gaps = PROBE.pitches()[~_covered(rig).all(1)]
    return max(0, float(gaps.abs().min()) - 0.5) if len(gaps) else 90.0


def covered_band(rig: Rig, width: int) -> Sphere:
    """The tallest band that a rig covers all the way round, or the lowest that a panorama may be."""
    if (pitch := covered_pitch(rig)) == 90:
        return Sphere.spanning(width)
    return Sphere(width, max(2 * int(width * pitch / 360), math.ceil(width / 8)))


def fitting_grid(rig: Rig, width: int) -> Sphere:
    """The covered band, if the views fill it and show little else. Otherwise the whole sphere."""
    band, pitches = covered_band(rig, width), PROBE.pitches()
    seen = _covered(rig).float().mean(1) * pitches.deg2rad().cos()
    is_filled = band.max_pitch <= covered_pitch(rig)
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
    views: Sequence[Tensor], rig: Rig, sphere: Sphere, *, match_exposure: bool = True, nearest: bool = False
) -> tuple[Tensor, Tensor]:
    """Panoramas (B, C, H, W) and coverage (H, W) from one batch (B, C, h, w) per camera. Gaps are black.

    With `nearest`, each pixel copies its best view, so label colours stay exact.
    """
    require_pixels(len(views[0]) * sphere.width * sphere.height, "Lower the width, or stitch fewer scenes")
    gains = exposure_gains(views, rig)[..., None, None] if match_exposure and not nearest else None
    sources = views if nearest else [thinned(v, camera, sphere) for v, camera in zip(views, rig.cameras, strict=True)]
    panoramas = blank(*views[0].shape[:2], sphere.height, sphere.width).zero_()
    total = blank(sphere.height, sphere.width).fill_(NO_WEIGHT)
    for group in patches(rig.cameras, sphere):
        weight = _weight(next(iter(group.values())).positions)
        for number, patch in group.items() if weight.numel() else ():
            colours = look_up(sources[number], patch.positions, "nearest" if nearest else "bicubic")
            if nearest:
                patch.write(panoramas, torch.where(weight > patch.read(total), colours, patch.read(panoramas)))
                patch.write(total, torch.maximum(weight, patch.read(total)))
            else:
                patch.add(panoramas, (colours if gains is None else colours.mul_(gains[number])).mul_(weight))
                patch.add(total, weight)
    if not nearest:
        clamp_like(panoramas.div_(total), torch.stack([view.amax() for view in views]))
    return panoramas, total.gt_(NO_WEIGHT)


def stitch_scene(pictures: Sequence[Tensor], rig: Rig, most_width: int = MAX_PANORAMA_WIDTH) -> Tensor:
    """One scene's views (C, h, w) as a panorama (C, H, W) of all that they cover, at their own detail."""
    views = by_camera(pictures, rig)
    return stitch(views, rig, fitting_grid(rig, min(most_width, natural_width(views, rig))))[0][0]


def _weight(positions: Tensor) -> Tensor:
    radius = torch.add(*positions.square().unbind(-1)).sqrt_().clamp_(max=2)
    return (radius / -CENTRE_FALLOFF).exp_().mul_(edge_fade(positions))

"""Cameras that cover a sphere, or the part of it under a mask (H, W) of any resolution."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn.functional import adaptive_max_pool2d, interpolate, max_pool2d

from ..errors import InputError
from .cameras import Camera
from .filters import is_inside, off_centre, wrap_columns
from .sphere import Sphere, angles, direction

TILE_STEP = 0.8  # of a tile's field of view; the rest overlaps its neighbours
MAX_TILE_FOV = 75.0
FITTED_SHARE = 0.7  # of a fitted view's width that the mask takes; the rest is context
MAX_FITTED_FOV = 122.0
MOST_MASK_RAYS = 20_000
MAX_TILES = 10_000
PART_GRID = (90, 180)  # marks that touch on this grid are one part of a mask


def tiles(sphere: Sphere, size: int) -> list[Camera]:
    """Upright views of `size` pixels with the sphere's own detail, in rows of latitude."""
    fov = min(MAX_TILE_FOV, math.degrees(2 * math.atan(size / 2 / sphere.density)))
    step = TILE_STEP * fov
    reach = sphere.max_pitch if sphere.is_full else max(0, sphere.max_pitch - step / 2)
    rows = math.ceil(2 * reach / step) + 1
    counts = {}
    for pitch in torch.linspace(reach, -reach, rows).tolist():
        widest = math.cos(math.radians(max(0, abs(pitch) - step / 2)))
        counts[pitch] = 1 if abs(pitch) == 90 else math.ceil(360 * widest / step)
    if (total := sum(counts.values())) > MAX_TILES:
        raise InputError(
            f"Painting a {sphere.width} px panorama through {size} px views takes {total:,} of them, and "
            f"{MAX_TILES:,} is the most. Lower the width, or raise sample_size."
        )
    return [Camera.looking(360 * i / n, pitch, fov, size, "tile") for pitch, n in counts.items() for i in range(n)]


def interior(cameras: Sequence[Camera], sphere: Sphere, feather: float) -> Tensor:
    """A mask (H, W) of what the cameras see together, which fades to 0 over some degrees before its border."""
    rays, unseen = sphere.rays(), torch.ones(sphere.height, sphere.width, dtype=torch.bool)
    for camera in cameras:
        unseen &= ~is_inside(camera.locate(rays))
    if not unseen.any():
        return torch.ones(unseen.shape)
    margin, pixel = sphere.width // 8, (2 * sphere.max_pitch / sphere.height, 360 / sphere.width)
    degrees = ndimage.distance_transform_edt(~wrap_columns(unseen, margin).numpy(), pixel)[:, margin:-margin]
    return torch.from_numpy(degrees / feather).float().clamp(max=1)


def separate_parts(mask: Tensor, most: int) -> list[Tensor]:
    """A mask's marks that lie apart, each as a sparse mask of its own, or nothing if there are more than `most`."""
    marked = adaptive_max_pool2d(mask[None], PART_GRID)[0] > 0
    numbers = torch.from_numpy(ndimage.label(marked.numpy(), np.ones((3, 3)))[0])
    for row in (numbers[:, 0] * numbers[:, -1]).nonzero()[:, 0]:  # a mark that crosses the seam
        numbers[numbers == numbers[row, -1].item()] = numbers[row, 0].item()
    if len(found := numbers[marked].unique()) > most:
        return []
    regions = (interpolate((numbers == n).byte()[None, None], mask.shape, mode="nearest-exact")[0, 0] for n in found)
    return [(mask * region).to_sparse() for region in regions]


def masked_rays(mask: Tensor, sphere: Sphere) -> Tensor:
    """Directions (N, 3) spread over all that a mask marks: every pixel of a small one, blocks of a large one."""
    block = max(1, round(math.sqrt(int(mask.count_nonzero()) / MOST_MASK_RAYS)))
    marked = max_pool2d(mask[None], block, ceil_mode=True)[0].nonzero()
    down, across = ((marked + 0.5) * block / torch.tensor(mask.shape)).clamp(max=1).T
    return direction(360 * across - 180, sphere.max_pitch * (1 - 2 * down))


def fitted(rays: Tensor, size: int, density: float, most_fov: float = MAX_FITTED_FOV) -> Camera | None:
    """The upright view round some rays, if one can hold them. It is at most twice as fine as `density`."""
    centre = rays[0].clone()
    for step in range(2, 200):  # Badoiu and Clarkson's smallest enclosing ball
        centre += (rays[(rays @ centre).argmin()] - centre) / step
    heading, pitch = map(float, angles(*centre))
    if abs(pitch) > 88:
        heading, pitch = 0, math.copysign(90, pitch)
    extent = max(
        float(Camera.looking(heading, pitch, 90, size).locate(rays).abs().max()) / FITTED_SHARE,
        min(1, size / 4 / density),
    )
    fov = math.degrees(2 * math.atan(extent))
    return Camera.looking(heading, pitch, fov, size, "fitted") if fov <= most_fov else None


def touching(cameras: Sequence[Camera], rays: Tensor) -> list[Camera]:
    return [camera for camera in cameras if is_inside(camera.locate(rays)).any()]


def disjoint_sets(cameras: Mapping[int, Camera]) -> list[dict[int, Camera]]:
    """Cameras dealt into sets within which none overlap: the ring gives its even and its odd views."""
    if not cameras:
        return []
    views = list(cameras.values())
    rays = torch.stack([camera.resized(24, 24).rays().flatten(0, 1) for camera in views])
    axes = torch.stack([camera.rotation[:, 2] for camera in views])
    radii = 1.1 * (rays @ axes[..., None]).amin((1, 2)).acos()

    def overlap(a: int, b: int) -> bool:
        return any((off_centre(views[i].locate(rays[j])) < 0.98).any() for i, j in ((a, b), (b, a)))

    homes: list[int] = []
    for a in range(len(views)):
        is_near = (axes[:a] @ axes[a]).clamp(-1, 1).acos() < radii[:a] + radii[a]
        taken = {homes[b] for b in is_near.nonzero()[:, 0].tolist() if overlap(a, b)}
        homes.append(min(set(range(len(taken) + 1)) - taken))
    pairs = list(zip(cameras.items(), homes, strict=True))
    return [dict(item for item, own in pairs if own == home) for home in range(max(homes) + 1)]

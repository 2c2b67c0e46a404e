"""The few figures that need no reference and no model."""

import math
from collections.abc import Sequence
from statistics import fmean

from torch import Tensor

from ..errors import InputError
from ..geometry.projection import extract
from ..geometry.rigs import Rig, ring
from ..geometry.sphere import Sphere
from ..geometry.stitching import by_camera, stitch_scene
from .consistency import detail, overlap_psnr, seam_ratio

NAMES = ("seam_ratio", "overlap_psnr", "detail", "coverage")


def coverage(panorama: Tensor) -> float:
    """The share of the whole sphere's area that a panorama (3, H, W) fills. Pure black counts as empty."""
    sphere = Sphere.of(panorama)
    areas = sphere.pitches().deg2rad().cos()
    return float(panorama.any(0).float().mean(1) @ areas / areas.sum()) * math.sin(math.radians(sphere.max_pitch))


def summary(panoramas: Sequence[Tensor], views: Sequence[Tensor], rig: Rig | None) -> dict[str, float]:
    """Means over the scenes. Without panoramas the views are stitched; without views there is no overlap."""
    if not panoramas and not views:
        raise InputError("Connect a panorama, views or both to Score.")
    if views:
        rig = rig or ring()
        scenes = [list(scene) for scene in zip(*by_camera(views, rig), strict=True)]
        panoramas = panoramas or [stitch_scene(scene, rig) for scene in scenes]
        overlap = fmean(overlap_psnr(scene, rig) for scene in scenes) if len(rig) > 1 else math.nan
    else:
        rig, overlap = ring(Sphere.of(panoramas[0]).width // 4), math.nan
        scenes = [[view[0] for view in extract(panorama[None], rig.cameras)] for panorama in panoramas]
    sharpness = fmean(detail(scene, rig) for scene in scenes)
    values = fmean(map(seam_ratio, panoramas)), overlap, sharpness, fmean(map(coverage, panoramas))
    return {name: value for name, value in zip(NAMES, values, strict=True) if math.isfinite(value)}

"""Repainting a part of a panorama. Every other pixel stays as it is."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor
from torch.nn.functional import interpolate, threshold

from ..errors import InputError
from ..geometry.patches import pitch_range
from ..geometry.rigs import Rig
from ..geometry.sphere import Sphere
from ..geometry.stitching import ASPECT_TOLERANCE
from ..geometry.stops import centred, require_one_stop
from ..sampling.backend import Backend
from ..sampling.canvas import Canvas
from ..sampling.painter import expect, require_hole, require_text
from ..sampling.passes import Pass
from .settings import ViewSampling, of_scene
from .stitch import SPHERE, Stitching, stitch_views

FAINT = 0.04  # a mask that went through JPEG has such specks all over


@dataclass(frozen=True)
class Masked:
    masks: Tensor  # (B, h, w) of any resolution, 1 where it may paint


@dataclass(frozen=True)
class Aimed:
    """All that each camera sees but its edges, one camera after another."""

    rig: Rig


@dataclass(frozen=True)
class SeamAndPoles:
    pass


Region = Masked | Aimed | SeamAndPoles


@dataclass(frozen=True, kw_only=True)
class Repaint(ViewSampling):
    panoramas: Tensor  # (B, 3, H, W)
    region: Region

    def __post_init__(self) -> None:
        super().__post_init__()
        sphere = Sphere.of(self.panoramas)
        if isinstance(self.region, Aimed):
            _require_in_sight(self.region.rig, sphere)


def repaint(backend: Backend, job: Repaint) -> list[Tensor]:
    """One panorama (3, H, W) for each scene."""
    sphere, masks = Sphere.of(job.panoramas), job.region.masks if isinstance(job.region, Masked) else None
    scenes = job.scenes(sphere.width * sphere.height, panorama=job.panoramas, mask=masks)
    plans = _plans(backend, job, sphere)
    by_scene = [plans[scene % len(plans)] for scene in scenes]
    for passes in by_scene:
        require_text(backend, passes)
        require_hole(job.structures, passes)
        expect(backend, passes)
    results = []
    for scene, passes in enumerate(by_scene):
        canvas = Canvas(of_scene(job.panoramas, scene))
        job.painter(backend, scene).run(canvas, passes)
        canvas.restore_highlights()
        results.append(canvas.pixels[0])
    return results


def around_photos(photos: Sequence[Tensor], rig: Rig, width: int | None = None) -> tuple[Tensor, Masked]:
    """Spheres (B, 3, H, W) that hold photos (3, h, w), one for each camera, and the region that they leave open."""
    panoramas, covered = stitch_views(Stitching(views=photos, rig=rig, shape=SPHERE, width=width, name="photos"))
    if covered.all():
        raise InputError("photos cover the whole sphere, so nothing is left to paint. Join them with Stitch.")
    return panoramas, Masked(1 - covered[None])


def _plans(backend: Backend, job: Repaint, sphere: Sphere) -> list[list[Pass]]:
    """The passes of each scene, or one list for all."""
    planner = job.planner(backend.family, sphere)
    match job.region:
        case Masked(masks):
            return [planner.masked(mask) for mask in _on_the_panorama(masks, sphere)]
        case Aimed(rig):
            return [[one for c in job.native_cameras(backend.family, centred(rig)) for one in planner.aimed(c)]]
        case SeamAndPoles():
            return [planner.repair()]


def _require_in_sight(rig: Rig, sphere: Sphere) -> None:
    require_one_stop(rig)
    for camera in rig.cameras:
        lowest, highest = pitch_range(camera.widened(0.75))  # what is painted
        if lowest >= sphere.max_pitch or highest <= -sphere.max_pitch:
            raise InputError(
                f"rig: camera {camera.name} looks past the panorama, which covers only ±{sphere.max_pitch:.0f}°. "
                "Aim it nearer the horizon, or complete the sphere first."
            )


def _on_the_panorama(masks: Tensor, sphere: Sphere) -> Tensor:
    """Masks (B, h, w) on the panorama's pixels (B, H, W)."""
    height, width = masks.shape[1:]
    masks = interpolate(masks[:, None], (sphere.height, sphere.width), mode="bilinear", antialias=True)[:, 0]
    masks = threshold(masks.clamp(max=1), FAINT, 0, inplace=True)
    if not masks.flatten(1).any(1).all():
        raise InputError("mask is empty, so nothing would change. Paint what to repaint in white.")
    if abs(width / height * sphere.height / sphere.width - 1) > ASPECT_TOLERANCE:
        raise InputError(
            f"mask is {width}x{height}, but the panorama is {sphere.width}x{sphere.height}. "
            "Paint the mask on the panorama itself."
        )
    return masks

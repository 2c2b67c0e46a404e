"""Views that are each sampled on their own, as a stock sampler would."""

from dataclasses import dataclass, replace

from torch import Tensor

from ..geometry.projection import extract
from ..geometry.rigs import Rig
from ..geometry.sphere import Sphere
from ..geometry.stops import require_one_stop
from ..prompts.structure import with_room_for_cameras
from ..sampling.backend import Backend
from ..sampling.noise import Draw
from ..sampling.painter import require_hole
from ..sampling.views import Street360, require_covered
from .settings import ViewSampling, of_scene, require_no_noise_level


@dataclass(frozen=True, kw_only=True)
class IndependentViews(ViewSampling):
    rig: Rig
    panoramas: Tensor | None = None  # (B, 3, H, W) to start from

    def __post_init__(self) -> None:
        super().__post_init__()
        require_hole(self.structures)
        if self.panoramas is None:
            require_no_noise_level(self.noise_level)
        else:
            require_one_stop(self.rig, "Disconnect the panorama, or use Paint Cameras")
            require_covered(self.rig.cameras, Sphere.of(self.panoramas))


def paint_independently(backend: Backend, job: IndependentViews) -> list[Street360]:
    structures, rig = with_room_for_cameras(job.structures, job.rig)
    job = replace(job, structures=structures, rig=rig)
    scenes = job.scenes(job.view_pixels(backend.family, job.rig), panorama=job.panoramas)
    backend.expect(len(scenes) * len(job.rig))
    return [_scene(backend, job, scene) for scene in scenes]


def _scene(backend: Backend, job: IndependentViews, scene: int) -> Street360:
    painter, cameras = job.painter(backend, scene), job.native_cameras(backend.family, job.rig)
    level = job.level(backend.family)
    before = [] if job.panoramas is None else extract(of_scene(job.panoramas, scene), cameras)
    raw: dict[int, Tensor] = {}
    for chunk, place in painter.chunks(dict(enumerate(cameras))):
        draws = [Draw(painter.seed, index, len(cameras)) for index in chunk]
        starts = [before[index][0] for index in chunk if before]
        raw.update(zip(chunk, painter.paint([cameras[i] for i in chunk], draws, starts, level, place), strict=True))
    return Street360.as_decoded(job.rig, raw)

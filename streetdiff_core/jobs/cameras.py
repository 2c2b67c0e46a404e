"""Cameras at different places in a plan, which agree on the surfaces that they share."""

from dataclasses import dataclass, replace

from torch import Tensor

from ..errors import InputError
from ..geometry.rigs import Rig
from ..geometry.sphere import Sphere
from ..prompts.structure import scene_of, with_room_for_cameras
from ..sampling.backend import Backend
from ..sampling.carrying import carry
from ..sampling.painter import require_hole
from ..sampling.views import Street360
from .draft import given_or_drafted
from .settings import ViewSampling, of_scene


@dataclass(frozen=True, kw_only=True)
class Cameras(ViewSampling):
    """The plan is that of the structures."""

    rig: Rig
    panoramas: Tensor | None = None  # (B, 3, H, W), from the plan's viewpoint

    def __post_init__(self) -> None:
        super().__post_init__()
        require_hole(self.structures)
        if self.panoramas is not None:
            Sphere.of(self.panoramas)
        if scene_of(self.structures) is None:
            raise InputError(
                "structure: cameras share colours through a plan's depth. Connect Structure Prompts from one plan."
            )


def paint_cameras(backend: Backend, job: Cameras) -> list[Street360]:
    """The panorama gives every camera its first look."""
    structures, rig = with_room_for_cameras(job.structures, job.rig)
    job = replace(job, structures=structures, rig=rig)
    family, geometry = backend.family, scene_of(job.structures)
    assert geometry
    cameras, level = job.native_cameras(family, job.rig), job.level(family)
    scenes = job.scenes(job.view_pixels(family, job.rig), panorama=job.panoramas)
    backend.expect(len(scenes) * len(cameras))
    panoramas, streets = given_or_drafted(backend, job, job.panoramas), []
    for scene in scenes:
        panorama = of_scene(panoramas, scene)[0]
        raw = carry(job.painter(backend, scene), geometry, panorama, cameras, level)
        streets.append(Street360.as_decoded(job.rig, raw, panorama))
    return streets

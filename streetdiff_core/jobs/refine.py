"""More pixels and more detail for a finished panorama."""

from dataclasses import dataclass

from torch import Tensor

from ..errors import InputError
from ..geometry.sphere import MAX_PANORAMA_WIDTH, Sphere
from ..sampling.backend import Backend
from ..sampling.canvas import Canvas
from ..sampling.painter import expect, require_hole, require_text
from .settings import ViewSampling, of_scene


@dataclass(frozen=True, kw_only=True)
class Refine(ViewSampling):
    panoramas: Tensor  # (B, 3, H, W)
    width: int | None = None  # twice the panoramas'

    def __post_init__(self) -> None:
        super().__post_init__()
        require_hole(self.structures)
        own = Sphere.of(self.panoramas).width
        if self.width is not None and self.width < own:
            raise InputError(f"width is below the panorama's. Set it to {own} or more.")

    @property
    def sphere(self) -> Sphere:
        """The result's grid."""
        source = Sphere.of(self.panoramas)
        return source.at_width(self.width or min(MAX_PANORAMA_WIDTH, 2 * source.width))


def refine(backend: Backend, job: Refine) -> list[Tensor]:
    """One panorama (3, H, W) for each scene."""
    sphere = job.sphere
    scenes = job.scenes(sphere.width * sphere.height, panorama=job.panoramas)
    planner = job.planner(backend.family, sphere)
    passes = planner.refinement(job.noise_level or planner.refine_level)
    require_text(backend, passes)
    expect(backend, len(scenes) * passes)
    results = []
    for scene in scenes:
        canvas = Canvas(of_scene(job.panoramas, scene), sphere.width)
        job.painter(backend, scene).run(canvas, passes)
        canvas.restore_highlights(everywhere=True)
        results.append(canvas.pixels[0])
    return results

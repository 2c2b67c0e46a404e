"""A plan's layers, as a panorama or through each camera of a rig."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from torch import Tensor

from ..errors import InputError, require_choice, require_pixels
from ..geometry.cameras import Lens
from ..geometry.filters import blank_pictures, strips
from ..geometry.rigs import Rig
from ..geometry.sphere import Sphere
from ..plan.mounting import with_room_for
from ..plan.plan import Plan
from ..render.looks import Look
from ..render.scene import Frame
from ..render.shading import Shader
from ..render.shaping import SHAPES, viewers_of

LAYERS = ("segmentation", "lines", "depth", "instances", "shaded", "metres")
USUAL_SPHERE = Sphere(2048, 512)


@dataclass(frozen=True, kw_only=True)
class Rendering:
    plan: Plan
    rig: Rig | None = None
    sphere: Sphere | None = None  # the panorama's grid, if there is no rig
    shapes: str = SHAPES[0]

    def __post_init__(self) -> None:
        require_choice("shapes", self.shapes, SHAPES)
        if self.rig and self.sphere:
            raise InputError("size is that of a panorama, but a rig is connected. Set it to auto, and size the rig.")

    def with_room(self) -> "Rendering":
        """With no camera inside anything."""
        if self.rig is None:
            return self
        plan, rig = with_room_for(self.plan, self.rig)
        return replace(self, plan=plan, rig=rig)

    @property
    def lenses(self) -> Sequence[Lens]:
        return self.rig.cameras if self.rig else [self.sphere or USUAL_SPHERE]


def render_layers(job: Rendering) -> dict[str, list[Tensor]]:
    """Each layer's pictures (3, h, w), one for each lens."""
    pixels = len(LAYERS) * sum(lens.width * lens.height for lens in job.lenses)
    require_pixels(pixels, "Use fewer or smaller cameras" if job.rig else "Lower the size")
    shapes = [(1, 3, lens.height, lens.width) for lens in job.lenses]
    layers = {name: [batch[0] for batch in blank_pictures(shapes, delivered=True)] for name in LAYERS}
    shader = cache(lambda scene: Shader(scene, Look()))
    for number, view in enumerate(viewers_of(job.plan, job.lenses, job.shapes)):
        for rows in strips(*shapes[number][2:]):
            frame = view(slice(rows.start, rows.stop + 1))  # lines are found against the row below
            for name, picture in zip(LAYERS, _drawn(frame, shader(frame.scene)), strict=True):
                layers[name][number][:, rows] = picture[:, : rows.stop - rows.start]
    return layers


def _drawn(frame: Frame, shader: Shader) -> tuple[Tensor, ...]:
    """In the order of `LAYERS`."""
    hints = frame.segmentation(), frame.lines(), frame.depth_hint()
    return *hints, frame.instance_colours(), shader.shade(frame), frame.metres()

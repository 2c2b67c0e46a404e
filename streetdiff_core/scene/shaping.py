"""The three ways to draw a plan's vehicles."""

from collections.abc import Iterator, Sequence

from ..errors import InputError, require_choice
from ..geometry.cameras import Camera, Lens
from .plan import Plan
from .refiner import Refiner
from .render import Frame, Scene

SHAPES = ("modelled", "boxes", "refiner")


def frames_of(plan: Plan, lenses: Sequence[Lens], shapes: str, refiner: Refiner | None = None) -> Iterator[Frame]:
    require_choice("shapes", shapes, SHAPES)
    scene = Scene(plan, boxes=shapes != "modelled")
    refiner = (refiner or Refiner.load()) if shapes == "refiner" else None
    for lens in lenses:
        if refiner is None:
            yield scene.view(lens)
        elif isinstance(lens, Camera):
            yield refiner.view(scene, lens)
        else:
            raise InputError("shapes: the refiner knows only pinhole cameras. Connect a rig, or choose modelled.")

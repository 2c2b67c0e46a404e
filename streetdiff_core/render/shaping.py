"""The three ways to draw a plan's vehicles."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from ..errors import InputError, require_choice
from ..geometry.cameras import Camera, Lens
from ..plan.plan import Plan
from .refiner import Refiner
from .scene import Frame, Scene

SHAPES = ("modelled", "boxes", "refiner")
Viewer = Callable[[slice], Frame]  # some rows of what one lens sees


def frames_of(plan: Plan, lenses: Sequence[Lens], shapes: str, refiner: Refiner | None = None) -> Iterator[Frame]:
    return (view(slice(None)) for view in viewers_of(plan, lenses, shapes, refiner))


def viewers_of(plan: Plan, lenses: Sequence[Lens], shapes: str, refiner: Refiner | None = None) -> Iterator[Viewer]:
    require_choice("shapes", shapes, SHAPES)
    scene = Scene(plan, boxes=shapes != "modelled")
    refiner = (refiner or Refiner.load()) if shapes == "refiner" else None
    for lens in lenses:
        if refiner is None:
            yield partial(scene.view, lens, ())
        elif isinstance(lens, Camera):
            yield refiner.view(scene, lens).part
        else:
            raise InputError("shapes: the refiner knows only pinhole cameras. Connect a rig, or choose modelled.")

"""What sampling through a rig delivers."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from ..errors import InputError
from ..geometry.cameras import Camera
from ..geometry.filters import resize
from ..geometry.patches import pitch_range
from ..geometry.rigs import Rig
from ..geometry.sphere import Sphere
from ..geometry.stitching import stitch_scene
from ..geometry.stops import at_first_stop

STITCHED_WIDTH = 4096  # at most: a long lens would ask for far more
BAND_SLACK = 3.0  # degrees that a view may reach past a band


@dataclass(frozen=True)
class Street360:
    rig: Rig  # the cameras, where they were painted from
    views: list[Tensor]  # (3, h, w) at each camera's size
    raw_views: dict[int, Tensor]  # by camera, as last decoded, before any fusion
    panorama: Tensor | None  # (3, H, W)

    @classmethod
    def as_decoded(cls, rig: Rig, raw: dict[int, Tensor], panorama: Tensor | None = None) -> "Street360":
        views = [resize(raw[index][None], camera.width, camera.height)[0] for index, camera in enumerate(rig.cameras)]
        return cls(rig, views, raw, panorama)

    def whole(self) -> Tensor:
        """The panorama, or else the first stop's views stitched."""
        if self.panorama is not None:
            return self.panorama
        numbers = at_first_stop(self.rig)
        rig = Rig(tuple(self.rig.cameras[number] for number in numbers))
        return stitch_scene([self.views[number] for number in numbers], rig, STITCHED_WIDTH)


def sees_past(camera: Camera, sphere: Sphere) -> bool:
    return _reach(camera) > sphere.max_pitch + BAND_SLACK


def require_covered(cameras: Sequence[Camera], sphere: Sphere, remedy: str = "Connect a taller panorama") -> None:
    for camera in cameras:
        if sees_past(camera, sphere):
            raise InputError(
                f"rig: camera {camera.name} sees {_reach(camera):.0f}° from the horizon, but the panorama covers "
                f"only ±{sphere.max_pitch:.0f}°. {remedy}, or use a level rig."
            )


def _reach(camera: Camera) -> float:
    return max(map(abs, pitch_range(camera)))

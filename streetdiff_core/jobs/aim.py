"""One camera, by its direction and its lens."""

import math
from dataclasses import dataclass

from ..errors import require_choice, require_range
from ..geometry.rigs import Rig, one_view

MEASURES = LONGER_SIDE, HORIZONTAL, FOCAL_LENGTH = "field of view", "horizontal field of view", "focal length"
FOV_LIMITS, FOCAL_LIMITS = (1, 150), (8, 2000)
FULL_FRAME_DIAGONAL = math.hypot(36, 24)  # mm. Makers state a 35 mm equivalent by the diagonal


@dataclass(frozen=True, kw_only=True)
class Aim:
    heading: float = 0.0
    pitch: float = 0.0
    lens: float = 70.0  # degrees, or millimetres in 35 mm terms
    measure: str = LONGER_SIDE
    width: int = 512
    height: int = 512

    def __post_init__(self) -> None:
        require_choice("lens", self.measure, MEASURES)
        require_range("heading", self.heading, -360, 360)
        require_range("pitch", self.pitch, -90, 90)
        require_range(f"The {self.measure}", self.lens, *(FOCAL_LIMITS if self.measure == FOCAL_LENGTH else FOV_LIMITS))

    @property
    def focal_pixels(self) -> float:
        if self.measure == FOCAL_LENGTH:
            return self.lens / FULL_FRAME_DIAGONAL * math.hypot(self.width, self.height)
        side = self.width if self.measure == HORIZONTAL else max(self.width, self.height)
        return side / 2 / math.tan(math.radians(self.lens) / 2)


def aim_camera(job: Aim) -> Rig:
    side_to_side = math.degrees(2 * math.atan(job.width / 2 / job.focal_pixels))
    return one_view(job.heading, job.pitch, side_to_side, job.width, job.height)

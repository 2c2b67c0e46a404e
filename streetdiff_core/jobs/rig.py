"""A rig at a size, along a path, and after other cameras."""

from dataclasses import dataclass

from ..errors import require_range
from ..geometry.cameras import MAX_VIEW_SIZE
from ..geometry.rigs import Rig


@dataclass(frozen=True, kw_only=True)
class Placement:
    size: int | None = None  # of each camera's longer side, if not its own
    count: int = 1  # of stops
    spacing: float = 5.0  # metres
    turn: float = 0.0  # degrees to the right at each stop
    earlier: Rig | None = None

    def __post_init__(self) -> None:
        if self.size is not None:
            require_range("size", self.size, 1, MAX_VIEW_SIZE)
        require_range("The stops' spacing", self.spacing, -1000, 1000)
        require_range("The stops' turn", self.turn, -180, 180)


def place_rig(rig: Rig, job: Placement) -> Rig:
    placed = (rig.sized(job.size) if job.size else rig).along_path(job.count, job.spacing, job.turn)
    return placed if job.earlier is None else job.earlier.joined(placed)

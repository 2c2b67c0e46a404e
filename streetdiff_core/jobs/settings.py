"""What the sampling jobs share. A setting of None is chosen to suit the model and the job."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, TypeVar

from torch import Tensor

from ..errors import InputError, require_pixels, require_range
from ..geometry.cameras import Camera
from ..geometry.rigs import Rig
from ..geometry.sphere import Sphere
from ..prompts.structure import Structure, count_scenes
from ..sampling.backend import Backend, Family
from ..sampling.noise import SEED_RANGE
from ..sampling.painter import Painter
from ..sampling.passes import REFINE_LEVEL, TILED_REFINE_LEVEL, Planner

LIMITS = {"noise_level": (0.01, 1), "sample_size": (8, 4096), "views_at_once": (1, 64), "rounds": (1, 4)}
Step = TypeVar("Step", bound="Sampling")


def require_limits(**settings: float | None) -> None:
    for name, value in settings.items():
        if value is not None:
            require_range(name, value, *LIMITS[name])


def require_no_noise_level(noise_level: float | None) -> None:
    """For pictures that start from pure noise."""
    if noise_level not in (None, 1):
        raise InputError("noise_level says how much of a panorama to keep. Connect one, or set it to auto.")


def of_scene(batch: Tensor, scene: int) -> Tensor:
    """One scene's item (1, ...) of a batch. A batch of one serves every scene."""
    return batch[scene % len(batch), None]


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """Scene i of a batch is the lone result for seed + i."""

    structures: Sequence[Structure] = ()
    seed: int = 0
    batch_size: int = 1

    def __post_init__(self) -> None:
        require_range("seed", self.seed, 0, SEED_RANGE - 1)
        if self.batch_size < 1:
            raise InputError(f"batch_size is {self.batch_size}; set it to 1 or more.")

    def step(self, kind: type[Step], **own: object) -> Step:
        """Another job, with these settings of its own and all that it shares with this one."""
        shared = {field.name for field in fields(kind)} & {field.name for field in fields(self)}
        settings: dict[str, Any] = {name: getattr(self, name) for name in shared} | own
        return kind(**settings)

    def scenes(self, pixels: int, **batches: Tensor | None) -> range:
        """The scenes that all inputs agree on, if there is room for so many `pixels` from each."""
        sizes = {name: len(batch) for name, batch in batches.items() if batch is not None}
        count = count_scenes(self.structures, batch_size=self.batch_size, **sizes)
        require_pixels(count * pixels, "Lower batch_size, or make fewer or smaller pictures")
        return range(count)


@dataclass(frozen=True, kw_only=True)
class ViewSampling(Sampling):
    noise_level: float | None = None
    sample_size: int | None = None  # views are sampled at the area of this square
    views_at_once: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        require_limits(noise_level=self.noise_level, sample_size=self.sample_size, views_at_once=self.views_at_once)

    def level(self, family: Family) -> float:
        return self.noise_level or family.noise_level

    def native_cameras(self, family: Family, rig: Rig) -> list[Camera]:
        return [family.native_camera(camera, self.sample_size) for camera in rig.cameras]

    def view_pixels(self, family: Family, rig: Rig) -> int:
        """As delivered or as sampled, whichever is more."""
        return max(rig.pixels, Rig(tuple(self.native_cameras(family, rig))).pixels)

    def painter(self, backend: Backend, scene: int) -> Painter:
        return Painter(backend, self.structures, self.seed, scene, self._view_size(backend.family), self.views_at_once)

    def planner(self, family: Family, sphere: Sphere) -> Planner:
        has_tile = any(each.source.kind == "tile" and each.strength for each in self.structures)
        refine_level = TILED_REFINE_LEVEL if has_tile else REFINE_LEVEL
        size = self._view_size(family)
        return Planner(sphere, size, self.noise_level, family.noise_level, refine_level, family.fill_level)

    def _view_size(self, family: Family) -> int:
        return family.native(1, 1, self.sample_size)[0]

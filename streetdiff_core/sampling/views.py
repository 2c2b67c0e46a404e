"""Views that agree: alternating masked passes over one canvas, after StochSync (Kim et al., 2025)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..errors import InputError, require_range
from ..geometry.cameras import Camera
from ..geometry.filters import cell_centres, resize
from ..geometry.projection import extract, pitch_range
from ..geometry.rigs import Rig
from ..geometry.sphere import Sphere
from ..prompts.structure import Structure, count_scenes, hints_for
from .backend import Backend, Job
from .canvas import Canvas, match_tone, release_ramp
from .noise import SEED_RANGE, Draw, derive_seed
from .panorama import panorama_grid, sample_panorama

VIEW_STEPS = 16
EARLIER_ROUND = 0.16  # each round starts this much noisier than the next
LATER_SETS = 0.92  # the first set of a round sets the level; the others take this share of it
BAND_SLACK = 3.0  # degrees that a view may reach past a band


@dataclass(frozen=True)
class ViewSettings:
    """A zero takes its default from the model family or the inputs."""

    coupled: bool = True
    noise_level: float = 0.0
    rounds: int = 0
    sample_size: int = 0
    views_at_once: int = 4

    def __post_init__(self) -> None:
        require_range("noise_level", self.noise_level, 0, 1)
        require_range("rounds", self.rounds, 0, 4)
        require_range("sample_size", self.sample_size, 0, 4096)
        require_range("views_at_once", self.views_at_once, 1, 64)


@dataclass(frozen=True)
class Street360:
    views: list[Tensor]  # (3, h, w) at each camera's size
    raw_views: dict[int, Tensor]  # by camera, as last decoded, before any fusion
    panorama: Tensor | None  # (3, H, W), the canvas


def disjoint_sets(cameras: dict[int, Camera]) -> list[list[int]]:
    """Cameras dealt into sets within which none overlap: the ring gives its even and its odd views."""
    rays = {index: camera.resized(24, 24).rays() for index, camera in cameras.items()}

    def overlap(a: int, b: int) -> bool:
        return any((cameras[i].locate(rays[j]).abs().amax(-1) < 0.98).any() for i, j in ((a, b), (b, a)))

    sets: list[list[int]] = []
    for index in cameras:
        home = next((members for members in sets if not any(overlap(index, other) for other in members)), None)
        if home is None:
            sets.append(home := [])
        home.append(index)
    return sets


def require_covered(cameras: Sequence[Camera], sphere: Sphere) -> None:
    for camera in cameras:
        reach = max(map(abs, pitch_range(camera)))
        if reach > sphere.max_pitch + BAND_SLACK:
            raise InputError(
                f"rig: camera {camera.name} sees {reach:.0f}° from the horizon, but the panorama covers only "
                f"±{sphere.max_pitch:.0f}°. Connect a taller panorama (2:1 covers everything), or use a level rig."
            )


def starts_of(panoramas: Tensor | None, structures: Sequence[Structure], batch_size: int) -> list[Tensor | None]:
    """Each scene's panorama (1, 3, H, W), if there are any."""
    given = 1 if panoramas is None else len(panoramas)
    scenes = range(count_scenes(structures, batch_size=batch_size, panorama=given))
    return [None if panoramas is None else panoramas[scene % given, None] for scene in scenes]


class ViewPainter:
    """The one masked view pass, for a rig's cameras at the model's own size."""

    def __init__(self, backend: Backend, rig: Rig, structures: Sequence[Structure], settings: ViewSettings) -> None:
        self.backend, self.rig, self.structures, self.settings = backend, rig, structures, settings
        self.cameras = [backend.family.native_camera(camera, settings.sample_size) for camera in rig.cameras]
        self.noise_level = settings.noise_level or backend.family.noise_level

    def paint(
        self,
        chunk: list[int],
        draws: list[Draw],
        starts: list[Tensor],
        level: float,
        scene: int,
        release: Tensor | None,
    ) -> Tensor:
        """Views (n, 3, h, w) painted over `starts`, or from pure noise if there are none. `release` is by cell."""
        cameras = [self.cameras[index] for index in chunk]
        latents = self.backend.encode(torch.stack(starts).clamp(0, 1)) if starts else None
        release = release if release is None else release.expand(len(chunk), 1, -1, -1)
        job = Job(cameras, draws, hints_for(self.structures, cameras, scene), latents, level if starts else 1, release)
        return self.backend.decode(self.backend.denoise(job))

    def cells(self, index: int) -> tuple[int, int]:
        camera, scale = self.cameras[index], self.backend.family.latent_scale
        return camera.height // scale, camera.width // scale


def at_full_size(raw: dict[int, Tensor], rig: Rig) -> list[Tensor]:
    return [resize(raw[index][None], camera.width, camera.height)[0] for index, camera in enumerate(rig.cameras)]


class ViewSampler(ViewPainter):
    def __init__(self, backend: Backend, rig: Rig, structures: Sequence[Structure], settings: ViewSettings) -> None:
        super().__init__(backend, rig, structures, settings)
        self.cameras = [camera.centred() if settings.coupled else camera for camera in self.cameras]

    def sample(self, panoramas: Tensor | None, seed: int, batch_size: int = 1) -> list[Street360]:
        """One result per scene, from panoramas (B, 3, H, W) or from nothing; item i is the lone result for seed + i."""
        starts = starts_of(panoramas, self.structures, batch_size)
        scenes = range(len(starts))
        sphere = panorama_grid(self.backend.family) if panoramas is None else Sphere.of(panoramas)
        if self.settings.coupled or panoramas is not None:
            require_covered(self.cameras, sphere)
        if not self.settings.coupled:
            self.backend.expect(len(scenes) * len(self.cameras))
            return [self._independent(starts[scene], seed, scene) for scene in scenes]
        passes = self._passes(unled=panoramas is None and not self.structures)
        self.backend.expect(len(scenes) * (sum(len(members) for members, _ in passes) + (panoramas is None)))
        return [self._coupled(starts[scene], passes, seed, scene) for scene in scenes]

    def _passes(self, unled: bool) -> list[tuple[list[int], float]]:
        """Camera indices and noise level of each pass. A flat panorama that nothing led gets an extra round."""
        # Street text would paint a horizon into a view of only sky or only ground.
        ranges = map(pitch_range, self.cameras)
        level = {i: self.cameras[i] for i, (lowest, highest) in enumerate(ranges) if lowest < 0 < highest}
        if not level:
            raise InputError("rig: no camera sees the horizon, so none can take the street prompt. Add level cameras.")
        sets = disjoint_sets(level)
        return [
            (members, min(1, self.noise_level + EARLIER_ROUND * earlier) * (LATER_SETS if later else 1))
            for earlier in reversed(range(self.settings.rounds or 1 + unled))
            for later, members in enumerate(sets)
        ]

    def _chunks(self, indices: Sequence[int]) -> Iterator[list[int]]:
        by_size: dict[tuple[int, int], list[int]] = {}
        for index in indices:
            by_size.setdefault((self.cameras[index].width, self.cameras[index].height), []).append(index)
        step = self.settings.views_at_once
        yield from (alike[i : i + step] for alike in by_size.values() for i in range(0, len(alike), step))

    def _coupled(self, start: Tensor | None, passes: list[tuple[list[int], float]], seed: int, scene: int) -> Street360:
        if start is None:
            start = sample_panorama(self.backend, panorama_grid(self.backend.family), self.structures, seed, scene)
        canvas = Canvas(start, self.cameras)
        raw: dict[int, Tensor] = {}
        for number, (members, level) in enumerate(passes):
            before = dict(zip(members, canvas.render([self.cameras[index] for index in members]), strict=True))
            for chunk in self._chunks(members):
                draws = [Draw(derive_seed((seed + scene) % SEED_RANGE, number, index)) for index in chunk]
                ramp = release_ramp(cell_centres(*self.cells(chunk[0])))
                views = self.paint(chunk, draws, [before[i] for i in chunk], level, scene, ramp / ramp.max())
                raw.update(zip(chunk, views, strict=True))
            for index in members:
                canvas.paint(self.cameras[index], match_tone(raw[index], before[index]))
        return Street360(canvas.render(self.rig.cameras), raw, canvas.pixels[0])

    def _independent(self, start: Tensor | None, seed: int, scene: int) -> Street360:
        before = [] if start is None else [view[0] for view in extract(start, self.cameras)]
        raw: dict[int, Tensor] = {}
        for chunk in self._chunks(range(len(self.cameras))):
            draws = [Draw((seed + scene) % SEED_RANGE, index, len(self.cameras)) for index in chunk]
            starts = [before[index] for index in chunk if before]
            raw.update(zip(chunk, self.paint(chunk, draws, starts, self.noise_level, scene, None), strict=True))
        return Street360(at_full_size(raw, self.rig), raw, None)

"""Views that agree: alternating masked passes over one canvas, after StochSync (Kim et al., 2025)."""

import math
from dataclasses import dataclass

from torch import Tensor

from ..errors import InputError
from ..geometry.cameras import Camera
from ..geometry.rigs import Rig
from ..geometry.sphere import Sphere
from ..geometry.stitching import covered_pitch
from ..geometry.stops import centred, is_centred, require_one_stop
from ..prompts.places import STREET, pole_of, sees_horizon
from ..prompts.structure import guides, scene_of
from ..sampling.backend import Backend
from ..sampling.canvas import Canvas, lossless_width
from ..sampling.painter import NEEDS_PLACES, expect, require_hole
from ..sampling.panorama import panorama_grid
from ..sampling.passes import Pass
from ..sampling.views import BAND_SLACK, Street360, require_covered, sees_past
from .cameras import Cameras, paint_cameras
from .draft import given_or_drafted
from .settings import ViewSampling, of_scene, require_limits


@dataclass(frozen=True, kw_only=True)
class Views(ViewSampling):
    rig: Rig
    panoramas: Tensor | None = None  # (B, 3, H, W); without them, drafts are sampled first
    rounds: int | None = None
    restyle: bool = False  # the views do not hold their edges to the panorama as it was

    def __post_init__(self) -> None:
        super().__post_init__()
        require_limits(rounds=self.rounds)
        if self.panoramas is not None:
            Sphere.of(self.panoramas)
        elif self.restyle:
            raise InputError("restyle works on a panorama. Connect one.")


def paint_views(backend: Backend, job: Views) -> list[Street360]:
    """Paint a panorama through the rig's cameras. A rig that sees past a band makes it a full sphere.

    Cameras that stand apart in a plan cannot share one canvas, so each is painted from its own place.
    """
    if not job.restyle and not is_centred(job.rig) and scene_of(job.structures):
        if job.rounds not in (None, 1):
            raise InputError("rounds: cameras at different places are each painted once. Set it to auto.")
        return paint_cameras(backend, job.step(Cameras))
    require_one_stop(job.rig, "Use Paint Cameras, with Structure Prompts from a plan")
    family, rig = backend.family, centred(job.rig)
    cameras = job.native_cameras(family, rig)
    sphere = panorama_grid(family) if job.panoramas is None else Sphere.of(job.panoramas)
    width = max(sphere.width, lossless_width(cameras))
    scenes = job.scenes(job.view_pixels(family, rig) + sphere.width**2 // 2, panorama=job.panoramas)
    if not backend.places:
        require_covered(cameras, sphere, f"{NEEDS_PLACES}, connect a taller panorama")
    whole = any(sees_past(camera, sphere) for camera in cameras)
    if job.restyle and not whole:
        cameras = _up_to_the_edges(cameras, sphere)
    passes = _passes(backend, job, cameras, sphere, whole)
    require_hole(job.structures, passes)

    expect(backend, len(scenes) * passes)
    panoramas, streets = given_or_drafted(backend, job, job.panoramas), []
    for scene in scenes:
        canvas = Canvas(of_scene(panoramas, scene), width, whole=whole)
        raw = job.painter(backend, scene).run(canvas, passes, kept=cameras)
        canvas.restore_highlights()
        streets.append(Street360(rig, canvas.render(rig.cameras), raw, canvas.finished(lossless_width(cameras) // 2)))
    return streets


def _up_to_the_edges(cameras: list[Camera], band: Sphere) -> list[Camera]:
    """Cameras that all but cover a band, widened to cover it. The ring leaves eight notches in one of ±45°."""
    reach = covered_pitch(Rig(tuple(cameras)))
    if band.is_full or not 0 < band.max_pitch - reach <= BAND_SLACK:
        return cameras
    wanted, found = (math.tan(math.radians(pitch)) for pitch in (min(80, band.max_pitch + BAND_SLACK), reach))
    return [camera.widened(wanted / found) for camera in cameras]


def _passes(backend: Backend, job: Views, cameras: list[Camera], sphere: Sphere, whole: bool) -> list[Pass]:
    is_flat = job.panoramas is None and not guides(
        job.structures
    )  # nothing curved its lines, so it gets an extra round
    planner = job.planner(backend.family, Sphere.spanning(sphere.width) if whole else sphere)
    if len(cameras) == 1 and not whole:
        return (job.rounds or 1) * planner.aimed(cameras[0])

    has_text = backend.places or job.restyle
    painted = {i: camera for i, camera in enumerate(cameras) if has_text or pole_of(camera) == STREET}
    if not painted:
        raise InputError(f"rig: all its cameras look at the sky or the ground. {NEEDS_PLACES}, or add level cameras.")
    level = {i: camera for i, camera in painted.items() if sees_horizon(camera)}
    steep = {i: camera for i, camera in painted.items() if i not in level}
    rounds = job.rounds or (2 if is_flat else 1)
    passes = [
        *(planner.band_ends(sphere.max_pitch) if whole else []),
        *planner.rounds(level, rounds),
        *(planner.poles(sphere.max_pitch) if whole else []),
        *planner.rounds(steep, 1 if level else rounds),
    ]
    return planner.restyling(passes) if job.restyle else passes

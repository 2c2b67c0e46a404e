"""A plan through a rig's cameras, with labels: once, or as a varied data set."""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from torch import Tensor

from ..errors import require_choice, require_range
from ..files import whole
from ..formats.bev_folders import COCO, FRAME_DOCUMENTS, SETTINGS, camera_files, frame_folders, result_files
from ..formats.folders import claimed, replacing
from ..formats.labels import require_distinct_files, stem, write_coco, write_hints, write_labels
from ..formats.resuming import Settings
from ..geometry.rigs import Rig
from ..maps.sources import MapSettings, MapSource
from ..pictures import write_picture
from ..plan.mounting import with_room_for
from ..plan.plan import Plan
from ..plan.standing import in_lane, standing_at
from ..render.looks import Look
from ..render.refiner import Refiner
from ..render.scene import Frame, Scene
from ..render.shading import Shader
from ..render.shaping import SHAPES, frames_of
from ..sampling.noise import derive_seed

ROAMING = 25.0  # metres that a data set's camera strays from the plan's own viewpoint
MAX_FRAMES = 100_000

Painter = Callable[[Plan, Rig, str, int], list[Tensor]]  # a picture (3, H, W) for each camera, from a prompt and a seed
PainterMaker = Callable[[], Painter]  # it loads a model, so it is called late, and only if there is work


@dataclass(frozen=True)
class LabelledCameras:
    out: Path
    source: MapSource
    map_settings: MapSettings  # its seed is the painter's too
    rig: Rig
    prompt: str = ""
    shapes: str = SHAPES[0]
    refiner: Refiner | None = None  # in place of the bundled one
    hints: bool = False  # also write the lines, the depth hint and the shaded render
    overwrite: bool = False

    def __post_init__(self) -> None:
        require_choice("--shapes", self.shapes, SHAPES)
        require_distinct_files(self.rig)


@dataclass(frozen=True)
class DataSet:
    cameras: LabelledCameras  # each frame varies its seed, place and weather
    frames: int
    settings: Settings  # all that the frames depend on, the painter's options included

    def __post_init__(self) -> None:
        require_range("--frames", self.frames, 1, MAX_FRAMES)


def label_cameras(job: LabelledCameras, make_painter: PainterMaker | None) -> Plan:
    """Without a painter, only the labels are written."""

    def files_at_stake(folder: Path) -> Iterator[Path]:
        yield from result_files(folder)
        yield from (folder / name for name in FRAME_DOCUMENTS)
        for camera in job.rig.cameras:
            yield from camera_files(folder, stem(camera), is_painted=make_painter is not None, has_hints=job.hints)

    plan = job.source.plan(job.map_settings)
    with replacing(job.out, files_at_stake, overwrite=job.overwrite) as folder:
        _write_frame(folder, job, plan, make_painter() if make_painter else None)
        write_coco(folder / COCO, [folder])
    return plan


def make_data_set(job: DataSet, make_painter: PainterMaker | None, on_frame: Callable[[Path], object]) -> Plan:
    """Begin, resume or extend it, and return the plan that it varies. `on_frame` is given each new frame's folder."""
    cameras = job.cameras
    plan = cameras.source.plan(cameras.map_settings)  # a bad map fails before anything is written
    if cameras.overwrite and _holds_another_result(job):
        with replacing(cameras.out, result_files, overwrite=True) as folder:
            _fill(folder, job, make_painter, on_frame)
    else:
        with claimed(cameras.out):
            _fill(cameras.out, job, make_painter, on_frame)
    return plan


def _holds_another_result(job: DataSet) -> bool:
    """Rather than nothing, or the first frames of this one."""
    out = job.cameras.out
    if (begun := SETTINGS.read(out)) is None:
        return (out / COCO).exists()
    return bool(begun.changes_to(job.settings)) or len(frame_folders(out)) > job.frames


def _fill(folder: Path, job: DataSet, make_painter: PainterMaker | None, on_frame: Callable[[Path], object]) -> None:
    """A frame's folder appears whole or not at all, and depends on its number and the settings alone."""
    SETTINGS.begin_or_resume(folder, job.settings)
    finished = {int(frame.name) for frame in frame_folders(folder)}
    missing = [number for number in range(job.frames) if number not in finished]
    paint = make_painter() if make_painter and missing else None
    for number in missing:
        cameras, name = _varied(job.cameras, number), f"{number:05}"
        plan = _roamed(cameras.source.plan(cameras.map_settings), random.Random(cameras.map_settings.seed))
        with whole(folder / name) as partial:
            _write_frame(partial, cameras, plan, paint)
        on_frame(cameras.out / name)
    write_coco(folder / COCO, frame_folders(folder))


def _varied(job: LabelledCameras, number: int) -> LabelledCameras:
    seed = derive_seed(job.map_settings.seed, number) % 2**48
    look = Look.drawn(seed)
    map_settings = replace(job.map_settings, seed=seed, frame=(job.map_settings.frame + number) % job.source.frames)
    return replace(job, map_settings=map_settings, prompt=f"{job.prompt}, {look.time}, {look.weather}")


def _roamed(plan: Plan, rng: random.Random) -> Plan:
    x, y = (own + rng.uniform(-ROAMING, ROAMING) for own in (plan.viewpoint.x, plan.viewpoint.y))
    spot = in_lane(plan, (x, y))
    return standing_at(plan, replace(spot, heading=spot.heading + rng.gauss(0, 4)))


def _write_frame(folder: Path, job: LabelledCameras, plan: Plan, paint: Painter | None) -> None:
    (plan, rig), seed = with_room_for(plan, job.rig), job.map_settings.seed
    if paint:
        for camera, view in zip(rig.cameras, paint(plan, rig, job.prompt, seed), strict=True):
            write_picture(view, folder / f"{stem(camera)}.png")
    frames = frames_of(plan, rig.cameras, job.shapes, job.refiner)
    made_with = {"seed": seed, "prompt": job.prompt if paint else None, "hints": job.hints}
    write_labels(folder, plan, rig, _with_hints(folder, job, rig, frames) if job.hints else frames, made_with)


def _with_hints(folder: Path, job: LabelledCameras, rig: Rig, frames: Iterator[Frame]) -> Iterator[Frame]:
    """Writes each frame's hints as it passes. A model is fed modelled vehicles, whatever shapes the labels have."""
    shader = None
    for camera, frame in zip(rig.cameras, frames, strict=True):
        is_modelled = job.shapes == SHAPES[0]
        shader = shader or Shader(frame.scene if is_modelled else Scene(frame.scene.plan), Look())
        fed = frame if is_modelled else shader.scene.view(camera)
        write_hints(folder, camera, fed, shader.shade(fed))
        yield frame

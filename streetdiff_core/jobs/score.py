"""The few figures that need no reference and no model."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from torch import Tensor

from ..errors import InputError
from ..geometry.filters import groups
from ..geometry.projection import extract
from ..geometry.rigs import Rig, ring
from ..geometry.sphere import Sphere
from ..geometry.stitching import by_camera, stitched_bands
from ..geometry.stops import has_several_stops
from ..metrics.consistency import detail, overlap_psnr, step_ratio
from ..metrics.summary import FLAT, Summary

FIGURES = ("seam_ratio", "overlap_psnr", "detail", "coverage")


@dataclass(frozen=True)
class Missing:
    """In place of a figure that cannot be taken."""

    reason: str


Figure = float | Missing


@dataclass(frozen=True, kw_only=True)
class Scoring:
    panoramas: Sequence[Tensor] = ()  # (3, H, W); without them, the views are stitched
    views: Sequence[Tensor] = ()  # (3, h, w), one for each camera, scene after scene
    rig: Rig | None = None  # the views' cameras, or those that look at the panoramas; the ring by default

    def __post_init__(self) -> None:
        if not self.panoramas and not self.views:
            raise InputError("Connect a panorama, views or both to Score.")
        for panorama in self.panoramas:
            Sphere.of(panorama)


def score(job: Scoring) -> dict[str, Figure]:
    """Each of `FIGURES`, as a mean over the scenes."""
    if job.views:
        rig = job.rig or ring()
        scenes = list(zip(*by_camera(job.views, rig), strict=True))
        overlap = _mean([_overlap(views, rig) for views in scenes])
        sharpness = _mean([_detail(views, rig) for views in scenes])
    else:
        rig, scenes = job.rig or ring(Sphere.of(job.panoramas[0]).width // 4), []
        overlap = Missing("there are no views. Connect them")
        sharpness = _mean([_detail_through(rig, panorama) for panorama in job.panoramas])
    seam, coverage = _seam_and_coverage(job.panoramas, scenes, rig)
    return dict(zip(FIGURES, (seam, overlap, sharpness, coverage), strict=True))


def describe(name: str, figure: Figure) -> str:
    """A line of the report."""
    return f"{name} cannot be taken: {figure.reason}." if isinstance(figure, Missing) else f"{name}: {figure:.4g}"


def _mean(figures: Sequence[Figure]) -> Figure:
    """A mean of only some scenes would pass for that of all."""
    missing = [figure for figure in figures if isinstance(figure, Missing)]
    return missing[0] if missing else fmean(figure for figure in figures if not isinstance(figure, Missing))


def _seam_and_coverage(
    panoramas: Sequence[Tensor], scenes: Sequence[Sequence[Tensor]], rig: Rig
) -> tuple[Figure, Figure]:
    if not panoramas and has_several_stops(rig):
        missing = Missing("the views come from different stops, so they make no panorama. Connect one")
        return missing, missing
    summaries = [Summary.of([panorama]) for panorama in panoramas]
    summaries = summaries or [Summary.of(stitched_bands(views, rig)) for views in scenes]
    return _mean([_seam(summary) for summary in summaries]), fmean(summary.coverage for summary in summaries)


def _seam(summary: Summary) -> Figure:
    if summary.is_blank:
        return Missing("the picture is blank, or the same all the way round")
    if not summary.reaches_seam:
        return Missing("the picture is empty where its edges meet")
    return step_ratio(summary.steps)


def _overlap(views: Sequence[Tensor], rig: Rig) -> Figure:
    if len(rig) == 1:
        return Missing("the rig has one camera. Use two or more that overlap")
    if math.isnan(decibels := overlap_psnr(views, rig)):
        cause = "come from different stops, and those of one stop " if has_several_stops(rig) else ""
        return Missing(f"the views {cause}do not overlap")
    return Missing("the views are blank") if _are_one_colour(views) else decibels


def _are_one_colour(views: Sequence[Tensor]) -> bool:
    colour = views[0][:, 0, 0]
    extremes = (extreme((1, 2)) for view in views for extreme in (view.amin, view.amax))
    return all((extreme - colour).abs().max() <= FLAT for extreme in extremes)


def _detail(views: Iterable[Tensor], rig: Rig) -> Figure:
    sharpness = detail(views, rig)
    return Missing("a view has too few pixels near its axis") if math.isnan(sharpness) else sharpness


def _detail_through(rig: Rig, panorama: Tensor) -> Figure:
    """Through those cameras that look at the panorama, and not past a band's edge."""
    if has_several_stops(rig):
        return Missing("the rig's cameras stand at different stops, which one panorama cannot show")
    sphere = Sphere.of(panorama)
    cameras = tuple(camera for camera in rig.cameras if sphere.is_full or abs(camera.pitch) < sphere.max_pitch)
    if not cameras:
        return Missing(f"the rig looks past the panorama, which covers only ±{sphere.max_pitch:.0f}°")
    return _detail(_seen_by(Rig(cameras), panorama), Rig(cameras))


def _seen_by(rig: Rig, panorama: Tensor) -> Iterator[Tensor]:
    """Views (3, h, w), of which only a few are in memory at a time."""
    for own in groups([camera.width * camera.height for camera in rig.cameras]):
        yield from (view[0] for view in extract(panorama[None], rig.cameras[own]))

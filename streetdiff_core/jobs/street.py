"""A whole street from its prompts: a draft and then views, or both at once through trained weights; then refinement."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..errors import InputError
from ..geometry.rigs import Rig
from ..geometry.sphere import Sphere
from ..geometry.stitching import stitch_scene
from ..prompts.places import sees_horizon
from ..sampling.backend import Backend, Family
from ..sampling.joint import Ensemble, JointBackend
from ..sampling.panorama import draft_grid, panorama_beside
from ..sampling.views import Street360, sees_past
from .draft import Draft, sample_draft
from .extract import Extraction, extract_views
from .joint import Joint, sample_jointly
from .refine import Refine, refine
from .settings import ViewSampling
from .stitch import Stitching, stitch_views
from .views import Views, paint_views


@dataclass(frozen=True, kw_only=True)
class WholeStreet(ViewSampling):
    """`noise_level` is that of the views."""

    rig: Rig  # its level cameras come first
    refined_width: int | None = None  # without it, nothing is refined

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.refined_width is not None:
            Sphere.spanning(self.refined_width)

    def require_wider(self, family: Family) -> None:
        own_width = 4 * (self.sample_size or family.view_size)
        if self.refined_width is not None and self.refined_width < own_width:
            raise InputError(
                f"The width is below the panorama's own. Set it to {own_width} or more, or use smaller views."
            )


def paint_street(backend: Backend, job: WholeStreet, drafter: Backend | None = None) -> list[Street360]:
    """`drafter` is a model under a 360 LoRA. The raw views are those from before refinement."""
    job.require_wider(backend.family)
    if drafter:
        drafts = _spherical_drafts(drafter, job)
    else:
        drafts = sample_draft(backend, job.step(Draft, width=draft_grid(backend.family, job.sample_size).width))
    rounds = 1 if job.structures or drafter else 2  # without either, the draft's lines are those of a flat picture
    streets = paint_views(backend, job.step(Views, panoramas=drafts, rounds=rounds))
    if job.refined_width is not None:
        return _refined(backend, job, streets)
    return [street if Sphere.of(street.whole()).is_full else _without_notches(street) for street in streets]


def paint_trained_street(backend: Backend, joint: JointBackend, job: WholeStreet) -> list[Street360]:
    """The level views and a panorama in lockstep. The weights never saw the poles, so `backend` paints those."""
    family, size = backend.family, job.sample_size
    job.require_wider(family)
    level = Rig(tuple(filter(sees_horizon, job.rig.cameras)))
    ensemble = Ensemble(family, level, panorama_beside(family, size), size)
    streets = sample_jointly(joint, job.step(Joint, ensemble=ensemble))
    bands, _ = stitch_views(Stitching(views=[view for each in streets for view in each.views], rig=ensemble.rig))
    streets = [replace(street, panorama=band) for street, band in zip(streets, bands, strict=True)]
    if steep := job.rig.cameras[len(level) :]:
        poles = paint_views(backend, job.step(Views, rig=Rig(steep), panoramas=bands))
        streets = list(map(_with_poles, streets, poles))
    return streets if job.refined_width is None else _refined(backend, job, streets)


def _spherical_drafts(drafter: Backend, job: WholeStreet) -> Tensor:
    """A 360 LoRA knows only whole spheres, at 2:1. Each is one view high, and cut to a band for a level rig."""
    family = drafter.family
    _, height = family.native(1, 1, min(family.view_size, job.sample_size or family.view_size))
    spheres = sample_draft(drafter, job.step(Draft, width=2 * height, height=height))
    bands = spheres[:, :, height // 4 : -height // 4]
    return spheres if any(sees_past(camera, Sphere.of(bands)) for camera in job.rig.cameras) else bands


def _with_poles(band: Street360, poles: Street360) -> Street360:
    raw = band.raw_views | {len(band.rig) + index: view for index, view in poles.raw_views.items()}
    return Street360(Rig(band.rig.cameras + poles.rig.cameras), band.views + poles.views, raw, poles.panorama)


def _refined(backend: Backend, job: WholeStreet, streets: list[Street360]) -> list[Street360]:
    spheres = torch.stack([street.whole() for street in streets])
    refined = refine(backend, job.step(Refine, panoramas=spheres, width=job.refined_width, noise_level=None))
    return [
        replace(street, panorama=panorama, views=extract_views(Extraction(panoramas=panorama[None], rig=street.rig)))
        for street, panorama in zip(streets, refined, strict=True)
    ]


def _without_notches(street: Street360) -> Street360:
    """A band cut to what its views painted all the way round. Beyond that, the draft shows between them."""
    return replace(street, panorama=stitch_scene(street.views, street.rig))

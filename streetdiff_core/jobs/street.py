"""A whole street from its prompts: a draft, then views, then refinement."""

from dataclasses import dataclass, replace

import torch

from ..errors import InputError
from ..geometry.rigs import Rig
from ..geometry.sphere import Sphere
from ..geometry.stitching import stitch_scene
from ..sampling.backend import Backend
from ..sampling.panorama import draft_grid
from ..sampling.views import Street360
from .draft import Draft, sample_draft
from .extract import Extraction, extract_views
from .refine import Refine, refine
from .settings import ViewSampling
from .views import Views, paint_views


@dataclass(frozen=True, kw_only=True)
class WholeStreet(ViewSampling):
    """`noise_level` is that of the views."""

    rig: Rig
    refined_width: int | None = None  # without it, nothing is refined

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.refined_width is not None:
            Sphere.spanning(self.refined_width)


def paint_street(backend: Backend, job: WholeStreet) -> list[Street360]:
    """The raw views are those from before refinement."""
    own_width = 4 * (job.sample_size or backend.family.view_size)
    if job.refined_width is not None and job.refined_width < own_width:
        raise InputError(f"The width is below the panorama's own. Set it to {own_width} or more, or use smaller views.")
    drafts = sample_draft(backend, job.step(Draft, width=draft_grid(backend.family, job.sample_size).width))
    rounds = 1 if job.structures else 2  # without a structure, the draft's lines are those of a flat picture
    streets = paint_views(backend, job.step(Views, panoramas=drafts, rounds=rounds))
    if job.refined_width is None:
        return [street if Sphere.of(street.whole()).is_full else _without_notches(street) for street in streets]
    spheres = torch.stack([street.whole() for street in streets])
    refined = refine(backend, job.step(Refine, panoramas=spheres, width=job.refined_width, noise_level=None))
    return [
        replace(street, panorama=panorama, views=extract_views(Extraction(panoramas=panorama[None], rig=street.rig)))
        for street, panorama in zip(streets, refined, strict=True)
    ]


def _without_notches(street: Street360) -> Street360:
    """A band cut to what its views painted all the way round. Beyond that, the draft shows between them."""
    return replace(street, panorama=stitch_scene(street.views, street.rig))

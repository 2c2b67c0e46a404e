"""A Structure Prompt whose kind of hint suits its control model."""

from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from ..errors import InputError, require_choice, require_range
from ..plan.plan import Plan
from ..prompts.structure import INPAINT, KINDS, HoleSource, PictureSource, PlanSource, Source, Structure
from ..render.scene import Scene

AUTO = "auto"
ALL_KINDS = (AUTO, *KINDS, INPAINT)
# A guide lets go before the last steps, so that the model adds what the plan lacks. A transformer's schedule dwells
# on high noise, so its guide holds to a lower level.
UNET_END, TRANSFORMER_END = 0.6, 0.8


class Control(Protocol):
    @property
    def may_know_classes(self) -> bool: ...

    @property
    def is_mini(self) -> bool: ...

    @property
    def is_for_unet(self) -> bool: ...

    def require_kind(self, kind: str) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Guiding:
    control: Control
    kind: str = AUTO
    plan: Plan | None = None
    pictures: Tensor | None = None  # (B, 3, H, W), panoramic
    strength: float = 1.0
    start: float = 0.0
    end: float | None = None

    def __post_init__(self) -> None:
        require_choice("kind", self.kind, ALL_KINDS)
        require_range("strength", self.strength, 0, 10)
        given = (self.plan is not None) + (self.pictures is not None)
        if self.kind == INPAINT and given:
            raise InputError(
                "kind is inpaint, which reads each pass's own picture and mask. Disconnect plan and image."
            )
        if self.kind != INPAINT and given != 1:
            raise InputError("Connect either plan or image to a Structure Prompt. To use both, chain two of them.")


def make_structure(job: Guiding) -> tuple[Structure, str]:
    """The structure, and what the user should know of how it was read."""
    kind = _suitable_kind(job)
    job.control.require_kind(kind)
    source, is_replaced = _source(job, kind), job.kind not in (kind, AUTO)
    notes = [f"The model knows no classes, so it is given {kind}."] if is_replaced else []
    notes += [source.report] if isinstance(source, PictureSource) and source.report else []
    as_trained = _source(job, job.kind) if is_replaced and job.control.is_for_unet else None
    return Structure(job.control, source, job.strength, job.start, _end(job, kind), as_trained), "\n".join(notes)


def _source(job: Guiding, kind: str) -> Source:
    if job.plan is not None:
        return PlanSource(Scene(job.plan), kind)
    return HoleSource() if job.pictures is None else PictureSource(job.pictures, kind)


def _suitable_kind(job: Guiding) -> str:
    control = job.control
    if job.kind == AUTO and control.may_know_classes and not control.is_mini:
        raise InputError("kind: this ControlNet does not say which hints it reads. Choose the kind in its file's name.")
    if job.kind not in (AUTO, "segmentation"):
        return job.kind
    if control.may_know_classes:
        return "segmentation"
    return "depth" if job.plan is not None else "contour from segmentation"


def _end(job: Guiding, kind: str) -> float:
    if job.end is not None:
        return job.end
    if kind in ("tile", INPAINT) or job.control.is_mini:  # these show what the model was trained to finish
        return 1.0
    usual = UNET_END if job.control.is_for_unet else TRANSFORMER_END
    return usual if job.start < usual else 1.0

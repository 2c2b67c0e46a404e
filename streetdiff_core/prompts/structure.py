"""Structure prompts: a ControlNet, and a source that gives any lens its hint."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from ..errors import InputError, require_choice
from ..geometry.cameras import Lens
from ..geometry.projection import coverage, extract
from ..geometry.rigs import Rig
from ..geometry.sphere import Sphere
from ..plan.mounting import with_room_for
from ..render.classes import class_colours
from ..render.scene import Frame, Scene, boundaries
from .drawings import ink
from .palettes import read_segmentation

# Each kind of hint, with the number by which a union ControlNet knows it.
UNION_TYPES = {"segmentation": 5, "contour": 3, "contour from segmentation": 3, "sketch": 2, "depth": 1, "tile": 6}
KINDS = tuple(UNION_TYPES)
INPAINT = "inpaint"  # one more kind, whose hint is the picture that is being painted
PLAN_STRENGTHS = {"segmentation": 0.7, "contour": 0.5}
Render = Callable[[Scene, Lens], Frame]


def backdrop_for(kind: str) -> float:
    """The grey behind a picture's transparent parts. Both black and white strokes show on a middle one."""
    return 0.5 if kind in ("contour", "sketch") else 0


def is_exact(kind: str) -> bool:
    """Whether a picture's values are classes or distances, which no colour profile or blending may change."""
    return kind == "depth" or kind.endswith("segmentation")


def _label_hint(labels: Tensor, kind: str, lens: Lens) -> Tensor:
    if kind == "segmentation":
        return class_colours(labels)
    return boundaries(labels, wraps=isinstance(lens, Sphere)).float().expand(3, -1, -1)


def _along_the_axis(depth_hint: Tensor, lens: Lens) -> Tensor:
    """A panorama's depth hint (1, h, w) as `Frame.depth_hint` has it for a camera, so that flat walls do not bulge."""
    if isinstance(lens, Sphere):
        return depth_hint
    return (depth_hint * (lens.rays() @ lens.rotation[:, 2]).rsqrt()).clamp(max=1)


class Source(Protocol):
    @property
    def kind(self) -> str: ...

    @property
    def scenes(self) -> int: ...

    def hints(self, lenses: Sequence[Lens], scene: int, render: Render, /) -> tuple[Tensor, Tensor]:
        """Pictures (B, 3, H, W) and their coverage (B, 1, H, W)."""

    def labels(self, sphere: Sphere, scene: int, /) -> Tensor | None:
        """Classes (H, W), if it knows them; 0 is unlabelled."""


@dataclass(frozen=True)
class PlanSource:
    """Renders each hint through its own lens, so thin lines are never resampled."""

    scene: Scene
    kind: str
    scenes = 1
    report = ""

    def __post_init__(self) -> None:
        require_choice("kind", self.kind, KINDS)
        if self.kind == "tile":
            raise InputError("kind is tile, which follows a picture. Connect the panorama as image, not a plan.")

    def labels(self, sphere: Sphere, _scene: int) -> Tensor:
        return self.scene.view(sphere).labels()

    def hints(self, lenses: Sequence[Lens], _scene: int, render: Render) -> tuple[Tensor, Tensor]:
        pictures = torch.stack([self._hint(render(self.scene, lens)) for lens in lenses])
        return pictures, torch.ones_like(pictures[:, :1])

    def _hint(self, frame: Frame) -> Tensor:
        if self.kind.endswith("segmentation"):
            return _label_hint(frame.labels(), self.kind, frame.lens)
        return frame.depth_hint() if self.kind == "depth" else frame.lines()


class PictureSource:
    """Projects panoramic pictures (B, 3, H, W), one for each scene or one for all. `covered` (H, W) confines them."""

    def __init__(self, pictures: Tensor, kind: str, name: str = "image", covered: Tensor | None = None) -> None:
        require_choice("kind", kind, KINDS)
        self.mask = None if covered is None or covered.all() else covered[None, None].float()
        self.sphere, self.kind, self.scenes, self.report = Sphere.of(pictures, name), kind, len(pictures), ""
        if kind.endswith("segmentation"):
            readings = [read_segmentation(picture) for picture in pictures]
            self.maps = torch.stack([reading.labels.byte() for reading in readings])[:, None].float()
            self.report = "\n".join(dict.fromkeys(reading.report() for reading in readings))
        elif kind == "tile":
            self.maps = pictures
        elif kind == "depth":
            self.maps = pictures.mean(1, keepdim=True).clamp(0, 1)
        else:
            self.maps = torch.stack([ink(picture, firm=kind == "sketch") for picture in pictures])

    def labels(self, sphere: Sphere, scene: int) -> Tensor | None:
        if not self.kind.endswith("segmentation"):
            return None
        labels = extract(self.maps[scene % self.scenes, None], [sphere], nearest=True)[0][0, 0]
        return labels.long() * self._coverage(sphere)

    def _coverage(self, lens: Lens) -> Tensor:
        """Which pixels (h, w) of a lens the pictures show."""
        if self.mask is None:
            return coverage(self.sphere, lens)
        return extract(self.mask, [lens], nearest=True, blank_outside=True)[0][0, 0].bool()

    def hints(self, lenses: Sequence[Lens], scene: int, _render: Render) -> tuple[Tensor, Tensor]:
        is_labels = self.kind.endswith("segmentation")
        views = torch.cat(extract(self.maps[scene % self.scenes, None], lenses, nearest=is_labels))
        if is_labels:
            views = torch.stack([_label_hint(v[0].long(), self.kind, x) for v, x in zip(views, lenses, strict=True)])
        elif self.kind == "depth":
            views = torch.stack([_along_the_axis(view, lens) for view, lens in zip(views, lenses, strict=True)])
        elif self.kind != "tile":  # shrinking dims a thin line in proportion
            gains = torch.tensor([max(1, self.sphere.density / lens.density) for lens in lenses])
            views = (views * gains.view(-1, 1, 1, 1)).clamp(max=1)
        covered = torch.stack([self._coverage(lens) for lens in lenses])[:, None].float()
        return (views * covered).expand(-1, 3, -1, -1), covered


@dataclass(frozen=True)
class HoleSource:
    """For inpainting. It has no hints of its own: see `hole_hints`."""

    kind = INPAINT
    scenes = 1

    def labels(self, _sphere: Sphere, _scene: int) -> None:
        return None

    def hints(self, lenses: Sequence[Lens], _scene: int, _render: Render) -> tuple[Tensor, Tensor]:
        nowhere = torch.zeros(()).expand(len(lenses), 1, lenses[0].height, lenses[0].width)
        return nowhere.expand(-1, 3, -1, -1), nowhere


@dataclass(frozen=True)
class Structure:
    control: Any  # the backend's control model
    source: Source
    strength: float = PLAN_STRENGTHS["segmentation"]
    start: float = 0.0  # as shares of the model's whole noise range
    end: float = 1.0
    as_trained: Source | None = None  # for trained weights, which learnt with class colours even through a union model

    def __post_init__(self) -> None:
        if self.start > self.end:
            raise InputError(f"start_percent ({self.start}) is after end_percent ({self.end}). Swap them.")


def plan_structures(scene: Scene, segmentation_control: Any, contour_control: Any) -> list[Structure]:
    """A plan's usual guides. The lines keep window rows from bowing on the segmentation's flat facades."""
    wanted = zip((segmentation_control, contour_control), PLAN_STRENGTHS.items(), strict=True)
    return [Structure(control, PlanSource(scene, kind), strength) for control, (kind, strength) in wanted if control]


def guides(structures: Sequence[Structure]) -> list[Structure]:
    """Those that lay the picture out, which inpainting does not."""
    return [each for each in structures if each.source.kind != INPAINT]


def scene_of(structures: Sequence[Structure]) -> Scene | None:
    """The one plan that all the structures render, if there is one."""
    scenes = [each.source.scene for each in structures if isinstance(each.source, PlanSource)]
    is_one_plan = len(scenes) == len(guides(structures)) and all(scene.plan == scenes[0].plan for scene in scenes)
    return scenes[0] if scenes and is_one_plan else None


def with_room_for_cameras(structures: Sequence[Structure], rig: Rig) -> tuple[Sequence[Structure], Rig]:
    """The structures of one plan, and a rig whose cameras are inside nothing in it."""
    if (scene := scene_of(structures)) is None:
        return structures, rig
    plan, rig = with_room_for(scene.plan, rig)
    roomy = scene if plan is scene.plan else Scene(plan)

    def moved(source: Any) -> Any:
        return replace(source, scene=roomy) if isinstance(source, PlanSource) else source

    return [replace(each, source=moved(each.source), as_trained=moved(each.as_trained)) for each in structures], rig


@dataclass(frozen=True)
class Hint:
    structure: Structure
    pictures: Tensor  # (B, 3, H, W)
    covered: Tensor  # (B, 1, H, W); the ControlNet is off where this is 0
    hole: Tensor | None = None  # (B, 1, H, W), what to inpaint
    _masks: dict[Any, Tensor] = field(default_factory=dict, init=False)

    @cached_property
    def is_whole(self) -> bool:
        return bool(self.covered.all())

    def part(self, rows: slice) -> "Hint":
        hole = None if self.hole is None else self.hole[rows]
        return Hint(self.structure, self.pictures[rows], self.covered[rows], hole)

    def confine(self, residual: Tensor) -> Tensor:
        """A ControlNet's output (k * B, C, h, w) or (k * B, h * w, C), switched off where the hint does not reach."""
        if self.is_whole:
            return residual
        if residual.ndim == 3:
            height = round(math.sqrt(residual.shape[1] * self.covered.shape[2] / self.covered.shape[3]))
            return self.confine(residual.mT.unflatten(2, (height, -1))).flatten(2).mT
        if (key := (residual.shape[2:], residual.dtype, residual.device)) not in self._masks:
            self._masks[key] = interpolate(self.covered, residual.shape[2:], mode="area").to(residual)
        return residual * self._masks[key].repeat(len(residual) // len(self.covered), 1, 1, 1)


def hints_for(
    structures: Sequence[Structure], lenses: Sequence[Lens], scene: int, rendered: Sequence[Frame] = ()
) -> list[Hint]:
    """Hints for equally sized lenses, leaving out those that would do nothing.

    Each lens's rays are cast once for all the structures of a plan, and not at all if its frame is `rendered`.
    """
    frames = {(id(frame.scene.plan), frame.lens): frame for frame in rendered}

    def render(own: Scene, lens: Lens) -> Frame:
        if (key := (id(own.plan), lens)) not in frames:
            frames[key] = own.view(lens)
        return frames[key]

    hints = (Hint(s, *s.source.hints(lenses, scene, render)) for s in structures if s.strength)
    return [hint for hint in hints if hint.covered.any()]


def hole_hints(structures: Sequence[Structure], pictures: Tensor, holes: Tensor) -> list[Hint]:
    """The inpainting hints for pictures (B, 3, H, W) with holes (B, 1, H, W)."""
    inpainters = (each for each in structures if each.source.kind == INPAINT and each.strength)
    return [Hint(each, pictures, torch.ones_like(holes), holes) for each in inpainters]


def count_scenes(structures: Sequence[Structure], **batches: int) -> int:
    """The batch size that all inputs agree on; an input of one serves every scene."""
    batches |= {f"structure {i}": structure.source.scenes for i, structure in enumerate(structures, 1)}
    if len(sizes := set(batches.values()) - {1}) > 1:
        listed = ", ".join(f"{name} has {size}" for name, size in batches.items() if size > 1)
        raise InputError(f"Batch sizes differ: {listed}. Make them equal, or 1.")
    return max(sizes, default=1)

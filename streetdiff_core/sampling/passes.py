"""Which views paint a part of the sphere, and from how much noise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..geometry.cameras import Camera
from ..geometry.covering import disjoint_sets, fitted, interior, masked_rays, separate_parts, tiles, touching
from ..geometry.filters import off_centre
from ..geometry.rigs import poles, ring
from ..geometry.sphere import Sphere
from .blending import release_ramp

EARLIER_ROUND = 0.16  # each round starts this much noisier than the next
LATER_SETS = 0.92  # the first set of a round sets the level; the others take this share of it
ERASING_LEVEL = 0.9  # from here up, a fill keeps nothing of what was there
REFINE_LEVEL, TILED_REFINE_LEVEL = 0.35, 0.6  # without and with a tile ControlNet
SOFT = 1.5  # a panorama this much finer than the view that painted it needs refining
BAND_PITCH, LEAST_BAND_PITCH = 45.0, 42.0
FEATHER = 4.0  # degrees
MASK_GRID = Sphere(1440, 720)
SEAM_REACH, POLE_REACH = 8.0, 28.0  # degrees that a repair paints from the seam and from each pole
WHOLLY_PAINTED = 0.9  # of the way from a view's centre to its edge; further out, it fades into the canvas
MOST_PARTS = 16  # of a mask, for each to get a view of its own


@dataclass(frozen=True)
class ViewPass:
    """Cameras that do not overlap, by the numbers that seed them. Masks (H, W) may have any resolution."""

    cameras: dict[int, Camera]
    level: float
    mask: Tensor | None = None  # where it may paint
    flat: bool = False  # all but the edges is freed at once
    afresh: bool = False  # what the mask covers is erased first
    has_subject: bool = False  # the main prompt says what is here, with or without a horizon
    unheld: Tensor | None = None  # where even the views' edges are free from the start
    inpaints: bool = False  # what it frees is a hole for an inpainting model


@dataclass(frozen=True)
class BandPass:
    """A large mask is erased, and the panorama branch lays out what it covers of the band."""

    mask: Tensor
    inpaints = True


Pass = ViewPass | BandPass


def _beyond(degrees: Tensor, edge: float) -> Tensor:
    """1 past an edge, fading to 0 before it."""
    return ((degrees - edge) / FEATHER + 1).clamp(0, 1)


def _caps(pitch: float, grid: Sphere = MASK_GRID) -> list[Tensor]:
    return [_beyond(sign * grid.pitches(), pitch)[:, None].expand(-1, grid.width) for sign in (1, -1)]


@dataclass(frozen=True)
class Planner:
    sphere: Sphere  # the canvas's
    size: int  # of a square view
    asked_level: float | None  # the user's, which holds in every pass but a follow-up refinement
    usual_level: float
    refine_level: float
    fill_level: float

    @property
    def level(self) -> float:
        return self.asked_level or self.usual_level

    @property
    def grid(self) -> Sphere:
        return self.sphere.resized(MASK_GRID.width, MASK_GRID.height)

    def rounds(self, cameras: dict[int, Camera], count: int = 1, mask: Tensor | None = None) -> list[Pass]:
        def level(rounds_left: int, set_number: int) -> float:
            first = min(1, self.usual_level + EARLIER_ROUND * rounds_left)
            return self.asked_level or (first * LATER_SETS if set_number else first)

        sets = list(enumerate(disjoint_sets(cameras)))
        return [
            ViewPass(members, level(left, number), mask, inpaints=mask is not None)
            for left in reversed(range(count))
            for number, members in sets
        ]

    def restyling(self, passes: Sequence[Pass]) -> list[Pass]:
        """The same passes, holding only what they have already painted or never will: no old style is kept."""
        cameras = [c for one in passes if isinstance(one, ViewPass) for c in one.cameras.values()]
        rays, old, result = self.grid.rays(), interior(cameras, self.grid, FEATHER), list[Pass]()
        for one in passes:
            if isinstance(one, ViewPass) and one.mask is None:
                one = replace(one, unheld=old)
                for camera in one.cameras.values():
                    old = old * (off_centre(camera.locate(rays)) > WHOLLY_PAINTED)
            result.append(one)
        return result

    def refinement(self, level: float, mask: Tensor | None = None, *, has_subject: bool = False) -> list[Pass]:
        cameras = tiles(self.sphere, self.size)
        cameras = cameras if mask is None else touching(cameras, masked_rays(mask.to_dense(), self.sphere))
        sets = disjoint_sets(dict(enumerate(cameras)))
        return [ViewPass(members, level, mask, flat=True, has_subject=has_subject) for members in sets]

    def aimed(self, camera: Camera) -> list[Pass]:
        """All of one view but its edges."""
        inside = (2 * release_ramp(camera.locate(self.grid.rays()), flat=True) - 1).clamp(min=0)
        own = ViewPass({0: camera}, self.level, flat=True, has_subject=True, inpaints=True)
        return self._at_full_detail([own], camera, inside, has_subject=True)

    def band_ends(self, pitch: float) -> list[Pass]:
        """Carry a band that is too low for the pole views on to the usual height."""
        return [BandPass(sum(_caps(pitch), torch.zeros(())))] if pitch < LEAST_BAND_PITCH else []

    def poles(self, pitch: float, within: Tensor | None = None) -> list[Pass]:
        """Paint all beyond a pitch from nothing."""
        edge = pitch if pitch >= LEAST_BAND_PITCH else BAND_PITCH
        caps = _caps(edge) if within is None else [cap * within for cap in _caps(edge, Sphere.of(within))]
        return [self._fill(cap, self.fill_level) for cap in caps if cap.any()]

    def repair(self) -> list[Pass]:
        """The seam in three lengths that each fit a view, and then the poles."""
        pitches, from_seam = self.grid.pitches()[:, None], 180 - self.grid.headings().abs()
        strip = _beyond(-from_seam * pitches.deg2rad().cos(), FEATHER - SEAM_REACH)
        middles = (0, 45, -45) if self.sphere.max_pitch > 24 else (0,)
        masks = [strip * _beyond(-(pitches - middle).abs(), -24) for middle in middles]
        masks += _caps(90 - POLE_REACH + FEATHER) if self.sphere.is_full else []
        passes = list[Pass]()
        for mask in masks:
            one = self._fill(mask, self.asked_level or self.fill_level)
            passes += self._at_full_detail([one], one.cameras[0], mask)
        return passes

    def masked(self, mask: Tensor) -> list[Pass]:
        """One view round a mask (H, W), or one round each of its parts, or else the whole ring."""
        if passes := self._in_one_view(mask):
            return passes
        by_part = [self._in_one_view(part) for part in separate_parts(mask, MOST_PARTS)]
        if len(by_part) > 1 and all(by_part):
            return [one for passes in by_part for one in passes]
        return self._through_the_ring(mask)

    @property
    def _keeps_nothing(self) -> bool:
        return self.asked_level in (None, 1)

    def _in_one_view(self, mask: Tensor) -> list[Pass]:
        """Nothing if no view holds it. A mask over a pole is there to remove something, and has no subject."""
        dense = mask.to_dense()
        if not (camera := fitted(masked_rays(dense, self.sphere), self.size, self.sphere.density)):
            return []
        has_subject = not (self.sphere.is_full and dense[[0, -1]].all(1).any())
        level = self.asked_level or self.fill_level
        one = ViewPass(
            {0: camera}, level, mask, flat=True, afresh=self._keeps_nothing, has_subject=has_subject, inpaints=True
        )
        return self._at_full_detail([one], camera, mask, has_subject=has_subject)

    def _through_the_ring(self, mask: Tensor) -> list[Pass]:
        afresh, rays = self._keeps_nothing, masked_rays(mask, self.sphere)
        level_views = ring(self.size).cameras
        steep_views = poles(self.size).cameras if self.sphere.max_pitch > BAND_PITCH else ()
        planner = replace(self, asked_level=None) if afresh else self  # the views keep to the band's new layout

        def through(cameras: Sequence[Camera]) -> list[Pass]:
            return planner.rounds(dict(enumerate(touching(cameras, rays))), mask=mask)

        passes: list[Pass] = [
            *([BandPass(mask)] if afresh else []),
            *through(level_views),
            *(self.poles(BAND_PITCH, mask) if afresh and self.sphere.is_full else []),
            *through(steep_views),
        ]
        return self._at_full_detail(passes, level_views[0], mask)

    def _fill(self, mask: Tensor, level: float) -> ViewPass:
        camera = fitted(masked_rays(mask, self.sphere), self.size, self.sphere.density, most_fov=150)
        assert camera, "the planner's own masks each fit one view"
        return ViewPass({0: camera}, level, mask, flat=True, afresh=level >= ERASING_LEVEL, inpaints=True)

    def _at_full_detail(
        self, passes: list[Pass], camera: Camera, mask: Tensor, *, has_subject: bool = False
    ) -> list[Pass]:
        """Passes through a camera, and then refinement if the panorama is finer than it.

        A gentle change could not restore the detail that such a camera loses, so it is made by refinement alone.
        """
        fineness = self.sphere.density / camera.density
        if self.level <= self.refine_level and fineness > 1:
            return self.refinement(self.level, mask, has_subject=has_subject)
        if fineness > SOFT:
            return [*passes, *self.refinement(self.refine_level, mask, has_subject=has_subject)]
        return passes

"""What is painted, and in which order: the passes that make up each job of the Multi-View Sampler."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..geometry.cameras import Camera
from ..geometry.covering import disjoint_sets, fitted, masked_rays, tiles, touching
from ..geometry.rigs import poles, ring
from ..geometry.sphere import Sphere
from .blending import release_ramp

EARLIER_ROUND = 0.16  # each round starts this much noisier than the next
LATER_SETS = 0.92  # the first set of a round sets the level; the others take this share of it
FILL_LEVEL = 0.9  # PanoFree's, for a hole that is pre-filled from its rim
REFINE_LEVEL, TILED_REFINE_LEVEL = 0.35, 0.6  # without and with a tile ControlNet
SOFT = 1.5  # a panorama this much finer than the view that painted it needs refining
BAND_PITCH, LEAST_BAND_PITCH = 45.0, 42.0
FEATHER = 4.0  # degrees
MASK_GRID = Sphere(1440, 720)
SEAM_REACH, POLE_REACH = 8.0, 28.0  # degrees that a repair paints from the seam and from each pole


@dataclass(frozen=True)
class ViewPass:
    """Cameras that do not overlap, by the numbers that seed them."""

    cameras: dict[int, Camera]
    level: float
    mask: Tensor | None = None  # (H, W) over the canvas, at any resolution
    flat: bool = False  # all but the edges is freed at once
    afresh: bool = False  # what the mask covers is erased first
    has_subject: bool = False  # the main prompt says what is here, with or without a horizon


@dataclass(frozen=True)
class BandPass:
    """A large mask is erased, and the panorama branch lays out what it covers of the band."""

    mask: Tensor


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
    level: float  # of an ordinary pass
    refine_level: float

    def rounds(self, cameras: dict[int, Camera], count: int = 1, mask: Tensor | None = None) -> list[Pass]:
        return [
            ViewPass(members, min(1, self.level + EARLIER_ROUND * earlier) * (LATER_SETS if later else 1), mask)
            for earlier in reversed(range(count))
            for later, members in enumerate(disjoint_sets(cameras))
        ]

    def refinement(self, mask: Tensor | None = None, *, has_subject: bool = False) -> list[Pass]:
        cameras = tiles(self.sphere, self.size)
        cameras = cameras if mask is None else touching(cameras, masked_rays(mask, self.sphere))
        sets = disjoint_sets(dict(enumerate(cameras)))
        return [ViewPass(members, self.refine_level, mask, flat=True, has_subject=has_subject) for members in sets]

    def sharpening(self, camera: Camera, mask: Tensor, *, has_subject: bool = False) -> list[Pass]:
        """Refinement of what a camera painted, if the panorama can hold more detail."""
        return self.refinement(mask, has_subject=has_subject) if self.sphere.density > SOFT * camera.density else []

    def direction(self, camera: Camera) -> list[Pass]:
        grid = self.sphere.resized(MASK_GRID.width, MASK_GRID.height)
        inside = (2 * release_ramp(camera.locate(grid.rays()), flat=True) - 1).clamp(min=0)
        own = ViewPass({0: camera}, self.level, flat=True, has_subject=True)
        return [own, *self.sharpening(camera, inside, has_subject=True)]

    def band_ends(self, pitch: float) -> list[Pass]:
        """Carry a band that is too low for the pole views on to the usual height."""
        return [BandPass(sum(_caps(pitch), torch.zeros(())))] if pitch < LEAST_BAND_PITCH else []

    def poles(self, pitch: float, within: Tensor | None = None) -> list[Pass]:
        """Paint all beyond a pitch from nothing."""
        edge = pitch if pitch >= LEAST_BAND_PITCH else BAND_PITCH
        caps = _caps(edge) if within is None else [cap * within for cap in _caps(edge, Sphere.of(within))]
        return [self._fitted(cap, FILL_LEVEL) for cap in caps if cap.any()]

    def repair(self, level: float) -> list[Pass]:
        """The seam in three lengths that each fit a view, and then the poles."""
        grid = self.sphere.resized(MASK_GRID.width, MASK_GRID.height)
        pitches, from_seam = grid.pitches()[:, None], 180 - grid.headings().abs()
        strip = _beyond(-from_seam * pitches.deg2rad().cos(), FEATHER - SEAM_REACH)
        masks = [strip * _beyond(-(pitches - middle).abs(), -24) for middle in (0, 45, -45)]
        masks += _caps(90 - POLE_REACH + FEATHER) if self.sphere.is_full else []
        passes = [self._fitted(mask, level or FILL_LEVEL) for mask in masks if mask.any()]
        return [each for one in passes for each in (one, *self._sharpening_of(one))]

    def repaint(self, mask: Tensor, level: float) -> list[Pass]:
        """With a `level` of 0 or 1, nothing under the mask is kept."""
        afresh, rays = level in (0, 1), masked_rays(mask, self.sphere)
        if camera := fitted(rays, self.size, self.sphere.density):
            one = ViewPass({0: camera}, level or FILL_LEVEL, mask, flat=True, afresh=afresh, has_subject=True)
            return [one, *self._sharpening_of(one)]
        level_views = ring(self.size).cameras
        steep_views = poles(self.size).cameras if self.sphere.max_pitch > BAND_PITCH else ()
        planner = self if afresh else replace(self, level=level)

        def through(cameras: Sequence[Camera]) -> list[Pass]:
            return planner.rounds(dict(enumerate(touching(cameras, rays))), mask=mask)

        return [
            *([BandPass(mask)] if afresh else []),
            *through(level_views),
            *(self.poles(BAND_PITCH, mask) if afresh and self.sphere.is_full else []),
            *through(steep_views),
            *self.sharpening(level_views[0], mask),
        ]

    def _fitted(self, mask: Tensor, level: float) -> ViewPass:
        camera = fitted(masked_rays(mask, self.sphere), self.size, self.sphere.density, most_fov=150)
        assert camera, "the planner's own masks each fit one view"
        return ViewPass({0: camera}, level, mask, flat=True, afresh=level >= FILL_LEVEL)

    def _sharpening_of(self, one: ViewPass) -> list[Pass]:
        assert one.mask is not None
        return self.sharpening(one.cameras[0], one.mask, has_subject=one.has_subject)

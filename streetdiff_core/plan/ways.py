"""Centre lines of streets, and positions measured along and beside them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from .plan import Outline, as_outline


def running_lengths(line: np.ndarray) -> np.ndarray:
    """How far along a line (n, 2) each corner lies."""
    return np.r_[0, np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum()]


@dataclass(frozen=True)
class Way:
    line: Outline
    width: float
    pavement: float
    has_traffic: bool = True

    @cached_property
    def _corners(self) -> np.ndarray:
        return np.array(self.line, dtype=float)

    @cached_property
    def _stations(self) -> np.ndarray:
        return running_lengths(self._corners)

    @cached_property
    def _tangents(self) -> np.ndarray:
        steps = np.gradient(self._corners, self._stations, axis=0)
        return steps / np.linalg.norm(steps, axis=1, keepdims=True)

    @property
    def length(self) -> float:
        return float(self._stations[-1])

    @property
    def reach(self) -> float:
        """From the centre line to the back of the pavement."""
        return self.width / 2 + self.pavement

    def _interpolate(self, values: np.ndarray, along: ArrayLike) -> np.ndarray:
        return np.stack([np.interp(np.asarray(along, dtype=float), self._stations, axis) for axis in values.T], -1)

    def at(self, along: ArrayLike, left: float) -> np.ndarray:
        """Points (..., 2) at distances `along` (...) the line, moved sideways."""
        normals = self._interpolate(self._tangents, along)[..., ::-1] * [-1, 1]
        return self._interpolate(self._corners, along) + left * normals

    def heading_at(self, along: float) -> float:
        x, y = self._interpolate(self._tangents, along)
        return float(np.degrees(np.arctan2(-y, x)))

    def strip(self, start: float, end: float, right: float, left: float, *, curved: bool = True) -> Outline:
        """The polygon between two distances along the line and two sideways offsets."""
        bends = self._stations[(self._stations > start) & (self._stations < end) & curved]
        along = np.r_[start, bends, end]
        return as_outline(np.r_[self.at(along, right), self.at(along[::-1], left)])

    def distance(self, points: np.ndarray) -> np.ndarray:
        """From points (N, 2) to the line with square ends: infinite beyond them."""
        starts, steps = self._corners[:-1], np.diff(self._corners, axis=0)
        offsets = points[:, None] - starts
        share = (offsets * steps).sum(-1) / (steps**2).sum(-1)
        gaps = np.linalg.norm(offsets - share.clip(0, 1)[..., None] * steps, axis=-1)
        nearest = gaps.argmin(1)
        beyond = ((nearest == 0) & (share[:, 0] < 0)) | ((nearest == len(steps) - 1) & (share[:, -1] > 1))
        return np.where(beyond, np.inf, gaps.min(1))

    def clear_spans(self, left: float, obstacles: list[tuple["Way", float]]) -> list[tuple[float, float]]:
        """The stretches of an offset line that keep their distance from each (way, clearance)."""
        along = np.linspace(0, self.length, round(self.length * 4) + 1)
        points, clear = self.at(along, left), np.ones(len(along), dtype=bool)
        for way, clearance in obstacles:
            clear &= way.distance(points) >= clearance
        changes = np.flatnonzero(np.diff(np.r_[False, clear, False])).reshape(-1, 2)
        return [(float(along[first]), float(along[last - 1])) for first, last in changes if last - first > 1]

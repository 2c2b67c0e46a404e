"""Centre lines, and places measured along and beside them. Left is positive."""

from functools import cached_property

import numpy as np
import shapely
from numpy.typing import ArrayLike

from .outlines import NOTHING, Shape, grown

SHORTEST_LEG = 1e-6


def running_lengths(corners: ArrayLike) -> np.ndarray:
    """How far along a line (n, 2) each corner lies."""
    return np.concatenate([[0], np.hypot(*np.diff(corners, axis=0).T).cumsum()])


def heading_of(vector: np.ndarray) -> float:
    return float(np.degrees(np.arctan2(-vector[1], vector[0])))


def to_left(vectors: np.ndarray) -> np.ndarray:
    """Vectors (..., 2) turned a quarter turn to the left."""
    return vectors[..., ::-1] * (-1, 1)


class Polyline:
    """Past its ends it runs straight on."""

    def __init__(self, corners: ArrayLike) -> None:
        points = np.asarray(corners, dtype=float)
        self.corners = points[np.r_[True, np.diff(running_lengths(points)) > SHORTEST_LEG]]
        self.stations = running_lengths(self.corners)
        self.length = float(self.stations[-1])
        self.tangents = np.diff(self.corners, axis=0) / np.diff(self.stations)[:, None]

    @cached_property
    def shape(self) -> Shape:
        return shapely.LineString(self.corners)

    def reversed(self) -> "Polyline":
        return Polyline(self.corners[::-1])

    def _leg(self, along: ArrayLike) -> np.ndarray:
        return self.stations[1:-1].searchsorted(np.asarray(along), "right")

    def tangent(self, along: ArrayLike) -> np.ndarray:
        return self.tangents[self._leg(along)]

    def heading_at(self, along: float) -> float:
        return heading_of(self.tangent(along))

    def at(self, along: ArrayLike, left: float = 0.0) -> np.ndarray:
        """Points (..., 2) at distances `along` (...) the line, moved sideways."""
        leg = self._leg(along)
        tangent, beyond = self.tangents[leg], np.asarray(along - self.stations[leg])
        return self.corners[leg] + beyond[..., None] * tangent + left * to_left(tangent)

    def locate(self, point: ArrayLike) -> tuple[float, float]:
        """How far along the line a point lies, and how far to its left."""
        along = self.shape.project(shapely.Point(point))
        return along, float((point - self.at(along)) @ to_left(self.tangent(along)))

    def part(self, start: float, end: float) -> "Polyline":
        between = (self.stations > start) & (self.stations < end)
        return Polyline(np.r_[[self.at(start)], self.corners[between], [self.at(end)]])

    def offset(self, left: float) -> Shape:
        """The line beside it, with a corner for each of its own."""
        before, after = np.r_[self.tangents[:1], self.tangents], np.r_[self.tangents, self.tangents[-1:]]
        mitres = (before + after) / (1 + (before * after).sum(1, keepdims=True)).clip(0.5)
        return shapely.LineString(self.corners + left * to_left(mitres))

    def band(self, right: float, left: float) -> Shape:
        """The strip between two sideways offsets."""
        return grown(self.offset((right + left) / 2), (left - right) / 2) if left > right else NOTHING

"""A plan as the quads and balls that rays are cast at."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from ..geometry.sphere import heading_matrix
from ..plan.plan import GROUND_KINDS, UNLABELLED, Building, Outline, Plan, Prop, as_outline, signed_area
from .shapes import CLUMPS, Surface, crown, unit_shape

HORIZON = 20_000.0
MAX_FACES = 3_000_000


@dataclass(frozen=True)
class Mesh:
    """Primitives are numbered quads first, then balls, then one for the sky: P = Q + S + 1."""

    quads: Tensor  # (Q, 4, 3)
    normals: Tensor  # (Q, 3)
    layers: Tensor  # (Q,) of two quads in one plane, the higher layer shows
    balls: Tensor  # (S, 4) centre and radius
    surfaces: Tensor  # (P,)
    owners: Tensor  # (P,) 1 + the index in `Plan.things`; 0 for ground and sky

    @classmethod
    def of(cls, plan: Plan, boxed: Collection[str] = ()) -> "Mesh":
        """Props of the `boxed` kinds are plain boxes."""
        everywhere = HORIZON * np.array([[(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)]])
        areas = (_flat(trapezoids((area.outline, *area.holes), 0), area.kind) for area in plan.areas)
        props = (_prop_faces(prop, prop.kind in boxed) for prop in plan.props)
        pieces, total = [], CLUMPS * sum(prop.kind == "tree" for prop in plan.props)
        for piece in chain([_flat(everywhere, plan.ground)], areas, map(_building_faces, plan.buildings), props):
            _require_faces(total := total + len(piece[0]))
            pieces.append(piece)
        counts = [len(faces) for faces, _ in pieces]
        layers = [0] + [1 + GROUND_KINDS.index(area.kind) for area in plan.areas] + [0] * len(plan.things)
        owners = [0] * (1 + len(plan.areas)) + list(range(1, len(plan.things) + 1))

        trees = {i + 1: _leaves(t) for i, t in enumerate(plan.things) if isinstance(t, Prop) and t.kind == "tree"}
        balls = np.concatenate([np.empty((0, 4)), *trees.values()])
        ball_owners = [owner for owner, leaves in trees.items() for _ in leaves]

        quads = np.concatenate([faces for faces, _ in pieces])
        normals = np.cross(quads[:, 2] - quads[:, 0], quads[:, 3] - quads[:, 1])
        normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-12)
        surfaces = np.concatenate([*(s for _, s in pieces), np.full(len(balls), Surface.FOLIAGE), [Surface.SKY]])
        return cls(
            quads=torch.from_numpy(quads).float(),
            normals=torch.from_numpy(normals).float(),
            layers=torch.from_numpy(np.repeat(layers, counts)),
            balls=torch.from_numpy(balls).float(),
            surfaces=torch.from_numpy(surfaces).long(),
            owners=torch.tensor([*np.repeat(owners, counts).tolist(), *ball_owners, 0]),
        )


def _flat(faces: np.ndarray, kind: str) -> tuple[np.ndarray, np.ndarray]:
    return faces, np.full(len(faces), Surface["SKY" if kind == UNLABELLED else kind.upper()])


def trapezoids(rings: tuple[Outline, ...], z: float) -> np.ndarray:
    """Upward quads (Q, 4, 3) that fill a polygon, concave or with holes, by the even-odd rule."""
    edges = np.array([sorted(edge) for ring in rings for edge in pairwise((*ring, ring[0]))], dtype=float)
    stops, ends = np.unique(edges[..., 0], return_inverse=True)
    first, last = ends.reshape(-1, 2).T
    spans = last - first  # each edge is cut at every corner's x that it passes
    _require_faces(spans.sum() // 2)
    slabs = np.repeat(first - spans.cumsum() + spans, spans) + np.arange(spans.sum())
    (x0, y0), (x1, y1) = np.repeat(edges, spans, 0).transpose(1, 2, 0)
    x = stops[[slabs, slabs + 1]]
    y = y0 + (y1 - y0) * (x - x0) / (x1 - x0)
    cuts = np.stack([x, y, np.full_like(x, z)], 2).swapaxes(0, 1)[np.lexsort((y.sum(0), slabs))]
    return np.concatenate([cuts[::2], cuts[1::2, ::-1]], 1)


def _require_faces(count: int) -> None:
    if count > MAX_FACES:
        raise InputError(f"The plan needs over {MAX_FACES:,} faces. Simplify its outlines, or keep fewer things.")


def _wound(ring: Outline, anticlockwise: bool) -> np.ndarray:
    return np.array(ring if (signed_area(ring) > 0) == anticlockwise else ring[::-1], dtype=float)


def _building_faces(building: Building) -> tuple[np.ndarray, np.ndarray]:
    rings = [_wound(building.outline, True), *(_wound(hole, False) for hole in building.holes)]
    starts = np.insert(np.concatenate(rings), 2, 0, axis=1)
    ends = np.insert(np.concatenate([np.roll(ring, -1, 0) for ring in rings]), 2, 0, axis=1)
    up = np.array([0, 0, building.height])
    walls = np.stack([starts, ends, ends + up, starts + up], 1)
    if building.roof_height and len(starts) == 4:
        apex = np.tile(starts.mean(0) + up + [0, 0, building.roof_height], (4, 1))
        roof = np.stack([starts + up, ends + up, apex, apex], 1)
    else:
        roof = trapezoids((building.outline, *building.holes), building.height)
    return np.concatenate([walls, roof]), np.repeat([Surface.WALL, Surface.ROOF], [len(walls), len(roof)])


def _placed(points: np.ndarray, prop: Prop) -> np.ndarray:
    return (points * prop.size) @ heading_matrix(prop.heading).T + (*prop.position, 0)


def footprint(prop: Prop, margin: float = 0) -> Outline:
    corners = np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)]) * (0.5 + margin / np.array(prop.size))
    return as_outline(_placed(corners, prop)[:, :2])


def _prop_faces(prop: Prop, is_box: bool) -> tuple[np.ndarray, np.ndarray]:
    faces, surfaces = unit_shape("box" if is_box else prop.kind, prop.id % 2)
    return _placed(faces, prop), surfaces


def _leaves(tree: Prop) -> np.ndarray:
    centres, radii = crown(np.random.default_rng(tree.id))
    return np.c_[_placed(centres, tree), radii * tree.size[1]]

"""A plan as the quads and balls that rays are cast at."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from ..plan.plan import Plan
from ..plan.things import Barrier, Building, Prop, Thing
from .bridges import raised_faces
from .buildings import barrier_faces, building_faces
from .faces import Faces, Surface
from .ground import ground_faces
from .props import CLUMPS, leaves_of, prop_faces

MAX_FACES = 3_000_000
NO_COLOUR = -1


@dataclass(frozen=True)
class Mesh:
    """Primitives are numbered quads first, then balls, then one for the sky: P = Q + S + 1."""

    quads: Tensor  # (Q, 4, 3)
    normals: Tensor  # (Q, 3)
    layers: Tensor  # (Q,) of two quads in one plane, the higher layer shows
    balls: Tensor  # (S, 4) centre and radius
    surfaces: Tensor  # (P,)
    owners: Tensor  # (P,) 1 + the index in `Plan.things`; 0 for ground and sky
    colours: Tensor  # (P,) as 0xrrggbb where the plan gives one, else NO_COLOUR

    @classmethod
    def of(cls, plan: Plan, boxed: Collection[str] = ()) -> "Mesh":
        """Props of the `boxed` kinds are plain boxes."""
        trees = {n: thing for n, thing in enumerate(plan.things, 1) if isinstance(thing, Prop) and thing.kind == "tree"}
        owners, pieces = zip(*_within_limit(_pieces(plan, boxed), CLUMPS * len(trees)), strict=True)
        counts = [len(piece.quads) for piece in pieces]
        quads = np.concatenate([piece.quads for piece in pieces])
        normals = np.cross(quads[:, 2] - quads[:, 0], quads[:, 3] - quads[:, 1])
        normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-12)
        balls = np.concatenate([np.empty((0, 4)), *map(leaves_of, trees.values())])

        def by_primitive(of_quads: np.ndarray, of_balls: object, of_sky: int) -> Tensor:
            return torch.from_numpy(np.r_[of_quads, np.broadcast_to(np.array(of_balls), len(balls)), of_sky]).long()

        surfaces = np.concatenate([np.broadcast_to(piece.surfaces, len(piece.quads)) for piece in pieces])
        colours = [int(piece.colour[1:], 16) if piece.colour else NO_COLOUR for piece in pieces]
        return cls(
            quads=torch.from_numpy(quads).float(),
            normals=torch.from_numpy(normals).float(),
            layers=torch.from_numpy(np.repeat([piece.layer for piece in pieces], counts)),
            balls=torch.from_numpy(balls).float(),
            surfaces=by_primitive(surfaces, Surface.FOLIAGE, Surface.SKY),
            owners=by_primitive(np.repeat(owners, counts), np.repeat(list(trees), CLUMPS), 0),
            colours=by_primitive(np.repeat(colours, counts), NO_COLOUR, NO_COLOUR),
        )


def _pieces(plan: Plan, boxed: Collection[str]) -> Iterator[tuple[int, Faces]]:
    """Each with its owner."""
    yield from ((0, faces) for faces in chain(ground_faces(plan), raised_faces(plan)))
    yield from ((owner, faces) for owner, thing in enumerate(plan.things, 1) for faces in _faces_of(thing, boxed))


def _faces_of(thing: Thing, boxed: Collection[str]) -> Iterable[Faces]:
    if isinstance(thing, Building):
        return building_faces(thing)
    return barrier_faces(thing) if isinstance(thing, Barrier) else [prop_faces(thing, thing.kind in boxed)]


def _within_limit(pieces: Iterable[tuple[int, Faces]], total: int) -> Iterator[tuple[int, Faces]]:
    for owner, faces in pieces:
        if (total := total + len(faces.quads)) > MAX_FACES:
            raise InputError(f"The plan needs over {MAX_FACES:,} faces. Simplify its outlines, or keep fewer things.")
        yield owner, faces

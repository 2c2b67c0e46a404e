"""Panoramas as cubemaps for game engines."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from ..errors import InputError
from ..geometry.projection import extract
from ..geometry.rigs import cube
from ..geometry.sphere import Sphere

# The axis by which OpenGL, Direct3D and game engines know each face, and its row and column in a horizontal cross.
FACES = {
    "front": ("pz", 1, 1),
    "right": ("px", 1, 2),
    "back": ("nz", 1, 3),
    "left": ("nx", 1, 0),
    "up": ("py", 0, 1),
    "down": ("ny", 2, 1),
}


def cube_faces(panorama: Tensor) -> dict[str, Tensor]:
    """A full sphere's (3, H, W) six faces as seen from inside, by name and axis. Their side is a power of two."""
    sphere = Sphere.of(panorama)
    if not sphere.is_full:
        raise InputError(
            f"panorama is a band of ±{sphere.max_pitch:.0f}°, but a cubemap needs the full sphere. "
            "Complete it with the Multi-View Sampler and the poles rig."
        )
    rig = cube(2 ** math.ceil(math.log2(sphere.width / 4) - 0.01))
    views = extract(panorama[None], rig.cameras)
    return {f"{c.name}_{FACES[c.name][0]}": view[0] for c, view in zip(rig.cameras, views, strict=True)}


def cube_cross(panorama: Tensor) -> Tensor:
    """The faces in a horizontal cross (3, 3 * side, 4 * side)."""
    faces = list(cube_faces(panorama).values())
    cross = torch.zeros(3, 3, faces[0].shape[1], 4, faces[0].shape[2])
    for face, (_, row, column) in zip(faces, FACES.values(), strict=True):
        cross[:, row, :, column] = face
    return cross.flatten(3).flatten(1, 2)


# From a panorama to its files' pictures, by the ends of their names.
LAYOUTS: dict[str, Callable[[Tensor], dict[str, Tensor]]] = {
    "panorama": lambda panorama: {"": panorama},
    "cube faces": cube_faces,
    "cube cross": lambda panorama: {"cross": cube_cross(panorama)},
}

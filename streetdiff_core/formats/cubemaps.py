"""Panoramas as cubemaps for game engines."""

import math
from collections.abc import Iterator

from PIL import Image
from torch import Tensor

from ..errors import InputError
from ..geometry.filters import groups
from ..geometry.projection import extract
from ..geometry.rigs import cube
from ..geometry.sphere import Sphere
from ..pictures import to_image

# The axis by which OpenGL, Direct3D and game engines know each face, and its row and column in a horizontal cross.
FACES = {
    "front": ("pz", 1, 1),
    "right": ("px", 1, 2),
    "back": ("nz", 1, 3),
    "left": ("nx", 1, 0),
    "up": ("py", 0, 1),
    "down": ("ny", 2, 1),
}


def face_side(sphere: Sphere) -> int:
    """The power of two that keeps a full sphere's detail."""
    if not sphere.is_full:
        raise InputError(
            f"panorama is a band of ±{sphere.max_pitch:.0f}°, but a cubemap needs the full sphere. "
            "Complete it with the Multi-View Sampler and the poles rig."
        )
    return 2 ** math.ceil(math.log2(sphere.width / 4) - 0.01)


def cube_faces(panorama: Tensor) -> dict[str, Tensor]:
    """A full sphere's (3, H, W) six faces as seen from inside, by name and axis."""
    return {name: face for some in _faces(panorama) for name, face in some.items()}


def face_images(panorama: Tensor) -> dict[str, Image.Image]:
    """The same in eight bits, without holding them all in more."""
    return {name: to_image(some.pop(name)) for some in _faces(panorama) for name in list(some)}


def cross_image(panorama: Tensor) -> Image.Image:
    """The faces in a horizontal cross, four wide and three high."""
    faces = list(face_images(panorama).values())
    side = faces[0].width
    cross = Image.new("RGB", (4 * side, 3 * side))
    for face, (_, row, column) in zip(faces, FACES.values(), strict=True):
        cross.paste(face, (column * side, row * side))
    return cross


def _faces(panorama: Tensor) -> Iterator[dict[str, Tensor]]:
    """As many at a time as memory allows."""
    side = face_side(Sphere.of(panorama))
    cameras = cube(side).cameras
    names = [f"{camera.name}_{FACES[camera.name][0]}" for camera in cameras]
    for own in groups([side * side] * len(cameras)):
        yield {name: view[0] for name, view in zip(names[own], extract(panorama[None], cameras[own]), strict=True)}

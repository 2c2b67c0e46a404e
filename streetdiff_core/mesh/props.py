"""Props' faces, modelled in a unit box: x from -0.5 to 0.5 (the front), y from -0.5 to 0.5, z from 0 to 1."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from ..geometry.sphere import heading_matrix
from ..plan.things import Prop
from .faces import Faces, Surface

CLUMPS = 64  # of leaves in a tree
Part = tuple[Surface, np.ndarray]


def extrude(profile: ArrayLike, right: float, left: float) -> np.ndarray:
    """A convex, anticlockwise side profile (N, 2) of (x, z), swept along y."""
    corners = np.asarray(profile, dtype=float)
    near, far = (np.insert(corners, 1, y, axis=1) for y in (right, left))
    rim = np.stack([near, far, np.roll(far, -1, 0), np.roll(near, -1, 0)], 1)
    fan = [[0, i, i + 1, min(i + 2, len(corners) - 1)] for i in range(1, len(corners) - 1, 2)]
    return np.concatenate([rim, near[fan], far[fan][:, ::-1]])


def box(back: float, front: float, right: float, left: float, bottom: float, top: float) -> np.ndarray:
    return extrude([(back, bottom), (front, bottom), (front, top), (back, top)], right, left)


def _oval(x: float, z: float, radius_x: float, radius_z: float) -> np.ndarray:
    angle = np.linspace(0, 2 * np.pi, 10, endpoint=False) + np.pi / 10
    return np.stack([x + radius_x * np.cos(angle), z + radius_z * np.sin(angle)], 1)


def _running_gear(axle: float, radius_x: float, radius_z: float, lamp_height: float) -> list[Part]:
    parts = []
    for x in (-axle, axle):
        parts.append((Surface.METAL, extrude(_oval(x, radius_z, radius_x / 2, radius_z / 2), -0.505, 0.505)))
        for y in (-0.5, 0.36):
            parts.append((Surface.TYRE, extrude(_oval(x, radius_z, radius_x, radius_z), y, y + 0.14)))
    for y in (-0.44, 0.24):
        parts.append((Surface.LAMP, box(0.46, 0.502, y, y + 0.2, lamp_height, lamp_height + radius_z * 0.45)))
        parts.append((Surface.TAIL_LAMP, box(-0.502, -0.46, y, y + 0.2, lamp_height, lamp_height + radius_z * 0.5)))
    return parts


def _car(tail: float) -> list[Part]:
    """`tail` is where the roof ends: near the middle on a saloon, near the back on a hatchback."""
    body = [(-0.47, 0.15), (0.47, 0.15), (0.5, 0.3), (0.48, 0.52), (0.24, 0.63), (-0.47, 0.65), (-0.5, 0.38)]
    cabin = np.array([(tail - 0.13, 0.62), (0.25, 0.62), (0.08, 0.96), (tail, 0.96)])
    roof = [(tail - 0.005, 0.95), (0.085, 0.95), (0.02, 1), (tail + 0.05, 1)]
    upper = [(Surface.GLASS, extrude(cabin, -0.45, 0.45)), (Surface.PAINT, extrude(roof, -0.46, 0.46))]
    upper.append((Surface.PAINT, box(-0.09, -0.065, -0.46, 0.46, 0.62, 0.96)))
    for _, faces in upper:
        faces[..., 1] *= 1 - 0.5 * (faces[..., 2] - 0.62)  # the cabin leans inward
    return [(Surface.PAINT, extrude(body, -0.49, 0.49)), *upper, *_running_gear(0.3, 0.078, 0.23, 0.4)]


def _van() -> list[Part]:
    body = [(-0.5, 0.13), (0.5, 0.13), (0.49, 0.45), (0.27, 0.95), (0.2, 1), (-0.49, 1)]
    glass = [(0.1, 0.56), (0.447, 0.56), (0.306, 0.88), (0.1, 0.88)]
    panels = [(Surface.PAINT, extrude(body, -0.485, 0.485)), (Surface.GLASS, extrude(glass, -0.49, 0.49))]
    return panels + _running_gear(0.31, 0.07, 0.165, 0.32)


def _truck() -> list[Part]:
    cab = [(0.24, 0.14), (0.5, 0.14), (0.5, 0.48), (0.46, 0.78), (0.24, 0.8)]
    glass = [(0.33, 0.5), (0.502, 0.5), (0.47, 0.73), (0.33, 0.73)]
    return [
        (Surface.PAINT, extrude(cab, -0.46, 0.46)),
        (Surface.GLASS, extrude(glass, -0.465, 0.465)),
        (Surface.PAINT, box(-0.5, 0.22, -0.49, 0.49, 0.3, 1)),
        (Surface.TYRE, box(-0.48, 0.24, -0.35, 0.35, 0.15, 0.3)),
        *_running_gear(0.33, 0.065, 0.145, 0.22),
    ]


def _bus() -> list[Part]:
    body = [(-0.5, 0.1), (0.5, 0.1), (0.5, 0.88), (0.48, 1), (-0.48, 1), (-0.5, 0.92)]
    windows = [box(x, x + 0.135, -0.495, 0.495, 0.48, 0.84) for x in np.arange(-0.46, 0.4, 0.157)]
    windows.append(box(-0.502, 0.502, -0.43, 0.43, 0.45, 0.85))
    panels = [(Surface.PAINT, extrude(body, -0.49, 0.49)), (Surface.GLASS, np.concatenate(windows))]
    return panels + _running_gear(0.29, 0.047, 0.16, 0.22)


def _pole() -> list[Part]:
    arm = [(0, 0.94), (0.5, 0.985), (0.5, 1), (0, 0.957)]
    return [
        (Surface.METAL, np.concatenate([box(-0.05, 0.05, -0.27, 0.27, 0, 0.96), extrude(arm, -0.2, 0.2)])),
        (Surface.LAMP, box(0.2, 0.5, -0.5, 0.5, 0.95, 0.98)),
    ]


def _person() -> list[Part]:
    legs = [
        extrude([(step - 0.2, 0), (step + 0.25, 0), (0.3, 0.5), (-0.3, 0.5)], y, y + 0.3)
        for step, y in ((-0.3, -0.33), (0.25, 0.03))
    ]
    arms = [box(-0.2, 0.2, y, y + 0.15, 0.45, 0.81) for y in (-0.5, 0.35)]
    torso = extrude([(-0.35, 0.48), (0.35, 0.48), (0.42, 0.74), (0.2, 0.85), (-0.3, 0.85)], -0.35, 0.35)
    return [
        (Surface.TYRE, np.concatenate(legs)),
        (Surface.PAINT, np.concatenate([torso, *arms])),
        (Surface.SKIN, extrude(_oval(0, 0.925, 0.36, 0.078), -0.17, 0.17)),
    ]


def _two_wheeler(bulk: float) -> list[Part]:
    wheels = [extrude(_oval(x, 0.3, 0.19, 0.3), -bulk / 2, bulk / 2) for x in (-0.31, 0.31)]
    frame = extrude([(-0.05, 0.28), (0.3, 0.72), (-0.22, 0.76)], -bulk, bulk)
    bars = [box(0.25, 0.29, -0.06, 0.06, 0.4, 1), box(0.25, 0.28, -0.5, 0.5, 0.95, 1)]
    return [(Surface.TYRE, np.concatenate(wheels)), (Surface.PAINT, frame), (Surface.METAL, np.concatenate(bars))]


def _trunk() -> list[Part]:
    return [(Surface.BARK, extrude([(-0.045, 0), (0.045, 0), (0.025, 0.6), (-0.025, 0.6)], -0.035, 0.035))]


def _tram() -> list[Part]:
    body = [(-0.5, 0.06), (0.5, 0.06), (0.5, 0.4), (0.48, 0.88), (-0.48, 0.88), (-0.5, 0.4)]
    windows = [box(x, x + 0.06, -0.495, 0.495, 0.4, 0.76) for x in np.arange(-0.45, 0.42, 0.076)]
    windows.append(extrude([(-0.502, 0.42), (0.502, 0.42), (0.487, 0.78), (-0.487, 0.78)], -0.42, 0.42))
    return [
        (Surface.PAINT, extrude(body, -0.49, 0.49)),
        (Surface.GLASS, np.concatenate(windows)),
        (Surface.METAL, np.concatenate([box(x, x + 0.14, -0.3, 0.3, 0.88, 1) for x in (-0.35, 0.15)])),
        (Surface.TYRE, box(-0.45, 0.45, -0.4, 0.4, 0, 0.06)),
    ]


def _traffic_light() -> list[Part]:
    lenses = [box(0.4, 0.5, -0.28, 0.28, z, z + 0.06) for z in (0.725, 0.815, 0.905)]
    return [
        (Surface.METAL, box(-0.16, 0.16, -0.16, 0.16, 0, 0.7)),
        (Surface.TYRE, box(-0.4, 0.4, -0.5, 0.5, 0.7, 1)),
        (Surface.LAMP, np.concatenate(lenses[:2])),
        (Surface.TAIL_LAMP, lenses[2]),
    ]


def _sign() -> list[Part]:
    return [(Surface.METAL, box(-0.5, 0.2, -0.06, 0.06, 0, 0.98)), (Surface.PAINT, box(0.2, 0.5, -0.5, 0.5, 0.76, 1))]


def _bench() -> list[Part]:
    legs = [box(-0.45, 0.4, y, y + 0.04, 0, 0.48) for y in (-0.42, 0.38)]
    legs += [box(-0.5, -0.42, y, y + 0.04, 0, 0.95) for y in (-0.42, 0.38)]
    boards = [box(-0.42, 0.5, -0.5, 0.5, 0.48, 0.54), box(-0.42, -0.35, -0.5, 0.5, 0.66, 1)]
    return [(Surface.METAL, np.concatenate(legs)), (Surface.WOOD, np.concatenate(boards))]


def _shelter() -> list[Part]:
    posts = [box(x, x + 0.06, y, y + 0.02, 0, 0.95) for x in (-0.5, 0.3) for y in (-0.5, 0.48)]
    return [
        (Surface.METAL, np.concatenate([*posts, box(-0.5, 0.5, -0.5, 0.5, 0.95, 1)])),
        (Surface.GLASS, box(-0.48, -0.46, -0.48, 0.48, 0.1, 0.9)),
        (Surface.WOOD, box(-0.44, -0.18, -0.3, 0.3, 0.17, 0.2)),
    ]


def _block(surface: Surface) -> list[Part]:
    return [(surface, box(-0.5, 0.5, -0.5, 0.5, 0, 1))]


_MODELS: dict[str, Callable[[], list[Part]]] = {
    "saloon": lambda: _car(-0.22),
    "hatchback": lambda: _car(-0.34),
    "van": _van,
    "truck": _truck,
    "bus": _bus,
    "tram": _tram,
    "bicycle": lambda: _two_wheeler(0.06),
    "motorcycle": lambda: _two_wheeler(0.3),
    "person": _person,
    "tree": _trunk,
    "pole": _pole,
    "traffic light": _traffic_light,
    "sign": _sign,
    "bench": _bench,
    "shelter": _shelter,
    "bollard": lambda: _block(Surface.METAL),
    "bin": lambda: _block(Surface.METAL),
    "box": lambda: _block(Surface.PAINT),
}


@cache
def _unit_shape(model: str) -> tuple[np.ndarray, np.ndarray]:
    """Faces (Q, 4, 3) and their surfaces (Q,)."""
    parts = _MODELS[model]()
    surfaces = np.concatenate([np.full(len(faces), surface) for surface, faces in parts])
    return np.concatenate([faces for _, faces in parts]), surfaces


def _placed(points: np.ndarray, prop: Prop) -> np.ndarray:
    return (points * prop.size) @ heading_matrix(prop.heading).T + (*prop.position, prop.elevation)


def prop_faces(prop: Prop, is_box: bool) -> Faces:
    model = ("saloon", "hatchback")[prop.id % 2] if prop.kind == "car" else prop.kind
    quads, surfaces = _unit_shape("box" if is_box else model)
    return Faces(_placed(quads, prop), surfaces)


def leaves_of(tree: Prop) -> np.ndarray:
    """Clumps, large at the heart and small at the ragged rim: centres and radii (S, 4)."""
    rng = np.random.default_rng(tree.id)
    outward = rng.normal(size=(CLUMPS, 3))
    spread = np.linspace(0.02, 1, CLUMPS) ** 0.4
    centres = outward / np.linalg.norm(outward, axis=1, keepdims=True) * spread[:, None] * [0.44, 0.44, 0.29]
    radii = (0.31 - 0.24 * spread) * rng.uniform(0.8, 1.2, CLUMPS)
    return np.c_[_placed(centres + np.array([0, 0, 0.67]), tree), radii * tree.size[1]]

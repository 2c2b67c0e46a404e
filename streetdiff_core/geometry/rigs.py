"""Sets of cameras: presets and JSON files."""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ..documents import Field
from ..errors import InputError, reading, require_range
from ..files import read_bytes, require_version
from .cameras import MAX_VIEW_SIZE, Camera, as_matrix

RIG_VERSION = 1
MAX_CAMERAS = 256
CUBE_FACES = {"front": (0, 0), "right": (90, 0), "back": (180, 0), "left": (270, 0), "up": (0, 90), "down": (0, -90)}
# Heading, field of view, and x, y, z.
CAR_MOUNTS = {
    "CAM_FRONT": (0, 65, 1.7, 0, 1.5),
    "CAM_FRONT_RIGHT": (55, 65, 1.55, -0.5, 1.5),
    "CAM_BACK_RIGHT": (110, 65, 1.0, -0.5, 1.55),
    "CAM_BACK": (180, 90, 0, 0, 1.55),
    "CAM_BACK_LEFT": (-110, 65, 1.0, 0.5, 1.55),
    "CAM_FRONT_LEFT": (-55, 65, 1.55, 0.5, 1.5),
}


@dataclass(frozen=True)
class Rig:
    cameras: tuple[Camera, ...]

    def __post_init__(self) -> None:
        require_range("The rig's number of cameras", len(self.cameras), 1, MAX_CAMERAS)

    def __len__(self) -> int:
        return len(self.cameras)

    @property
    def pixels(self) -> int:
        return sum(camera.width * camera.height for camera in self.cameras)

    def sized(self, size: int) -> "Rig":
        """Every camera with its longer side at `size` pixels; 0 changes nothing."""
        if not size:
            return self
        scaled = ((camera, size / max(camera.width, camera.height)) for camera in self.cameras)
        return Rig(tuple(c.resized(round(c.width * scale), round(c.height * scale)) for c, scale in scaled))

    def joined(self, other: "Rig") -> "Rig":
        """These cameras and then another rig's, which are numbered where their names are taken."""
        cameras = {camera.name: camera for camera in self.cameras}
        for camera in other.cameras:
            names = (camera.name, *(f"{camera.name} {number}" for number in range(2, len(cameras) + 2)))
            name = next(name for name in names if name not in cameras)
            cameras[name] = replace(camera, name=name)
        return Rig(tuple(cameras.values()))

    def to_json(self) -> str:
        fields = ("width", "height", "intrinsic", "cam_to_ego")
        cameras = {camera.name: {field: getattr(camera, field) for field in fields} for camera in self.cameras}
        return json.dumps({"streetdiff_rig_version": RIG_VERSION, "cameras": cameras})

    @classmethod
    def from_json(cls, text: str | bytes, name: str = "rig") -> "Rig":
        with reading(name, 'a rig in JSON: {"cameras": {NAME: {"width", "height", "intrinsic", "cam_to_ego"}}}'):
            document = Field(json.loads(text, object_pairs_hook=_without_repeats))
            require_version(document.get("streetdiff_rig_version", RIG_VERSION).value, RIG_VERSION)
            cameras = document["cameras"]
            require_range("its number of cameras", len(cameras.mapping()), 1, MAX_CAMERAS)
            return cls(tuple(_camera(key, cameras[key]) for key in cameras.mapping()))

    def along_path(self, stops: int, spacing: float, turn: float = 0) -> "Rig":
        """The rig at stops `spacing` metres apart, each turned `turn` degrees right, named NAME, NAME@1 and on."""
        require_range("stops", stops, 1, MAX_CAMERAS // len(self))
        step, cameras = np.eye(4), list(self.cameras)
        step[:3, :3] = Rotation.from_euler("z", -turn, degrees=True).as_matrix()
        step[:3, 3] = Rotation.from_euler("z", -turn / 2, degrees=True).apply([spacing, 0, 0])
        for stop in range(1, stops):
            pose = np.linalg.matrix_power(step, stop)
            cameras += (
                replace(c, name=f"{c.name}@{stop}", cam_to_ego=as_matrix(pose @ c.cam_to_ego)) for c in self.cameras
            )
        return Rig(tuple(cameras))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(entries := dict(pairs)) < len(pairs):
        raise InputError(
            f"{Counter(key for key, _ in pairs).most_common(1)[0][0]!r} appears twice. Rename or remove one."
        )
    return entries


def _camera(name: str, entry: Field) -> Camera:
    size = entry["width"].integer(), entry["height"].integer()
    return Camera(name, *size, as_matrix(entry["intrinsic"].array(3, 3)), as_matrix(entry["cam_to_ego"].array(4, 4)))


def ring(size: int = 512, count: int = 8, fov: float = 90) -> Rig:
    """Level views from the panorama's centre column, going on to the right."""
    return Rig(tuple(Camera.looking(360 * i / count, 0, fov, size, f"{i:02}") for i in range(count)))


def poles(size: int = 512) -> Rig:
    """Up and down, wide enough to overlap the ring."""
    return Rig(tuple(Camera.looking(*CUBE_FACES[name], 100, size, name) for name in ("up", "down")))


def sphere(size: int = 512) -> Rig:
    return Rig(ring(size).cameras + poles(size).cameras)


def cube(size: int = 512) -> Rig:
    return Rig(tuple(Camera.looking(*facing, 90, size, name) for name, facing in CUBE_FACES.items()))


def one_view(heading: float, pitch: float, fov: float, width: int = 512, height: int = 512) -> Rig:
    """`fov` is from side to side."""
    shrink = min(1, MAX_VIEW_SIZE / max(width, height))
    width, height = round(width * shrink), round(height * shrink)
    return Rig((Camera.looking(heading, pitch, fov, width).reframed(width, height),))


def car(size: int = 512) -> Rig:
    """Six 16:9 cameras on a car's roof, laid out as nuScenes' are. The origin is on the ground under the rear axle."""
    cameras = []
    for name, (heading, fov, *position) in CAR_MOUNTS.items():
        square = Camera.looking(heading, 0, fov, size, name)
        pose = np.array(square.cam_to_ego)
        pose[:3, 3] = position
        cameras.append(replace(square, cam_to_ego=as_matrix(pose)).reframed(size, 2 * round(size * 9 / 32)))
    return Rig(tuple(cameras))


RIG_PRESETS: dict[str, Callable[[], Rig]] = {"ring": ring, "cube": cube, "car": car, "sphere": sphere, "poles": poles}


def load_rig(name_or_path: str) -> Rig:
    if name_or_path in RIG_PRESETS:
        return RIG_PRESETS[name_or_path]()
    path = Path(name_or_path)
    if not path.is_file():
        raise InputError(f"The rig {name_or_path} is missing. Name a JSON file or one of: {', '.join(RIG_PRESETS)}.")
    return Rig.from_json(read_bytes(path), path.name)

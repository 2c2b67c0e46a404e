"""Finding panoramas and cube sets in a folder, and reading each as a level, tone-mapped sphere or band."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import OpenEXR
import torch
from torch import Tensor

from streetdiff_core.errors import InputError
from streetdiff_core.formats.cubemaps import FACES
from streetdiff_core.formats.panoramas import Panorama, read_panorama
from streetdiff_core.geometry.filters import resize
from streetdiff_core.geometry.rigs import CUBE_FACES, cube
from streetdiff_core.geometry.sphere import Sphere
from streetdiff_core.geometry.stitching import stitch
from streetdiff_core.metrics.consistency import cube_edge_ratios, seam_ratio
from streetdiff_core.pictures import SUFFIXES, read_picture

from .exposure import tone_mapped

LINEAR = (".hdr", ".exr")
AXES = {"p": "pos", "n": "neg"}
FACE_NAMES = {
    spelling: face
    for face, (axis, _, _) in FACES.items()
    for spelling in (face, face[0], axis, f"{face}_{axis}", AXES[axis[0]] + axis[1])
} | {"top": "up", "bottom": "down"}
FACE_PATTERN = re.compile(rf"(.*?)(?:^|[ _.-])({'|'.join(FACE_NAMES)})", re.IGNORECASE)
MOST_SEAM = 4.0  # real stitches stay well below this ratio, and flat photos above it
LEAST_PITCH = 44.5
LEAST_CIRCLE = 0.99  # of a row, for it to count as going all the way round


@dataclass(frozen=True)
class Source:
    name: str  # relative to the folder
    files: tuple[Path, ...]  # one, or a cube's six in the `cube` rig's order

    @property
    def size(self) -> int:
        return sum(file.stat().st_size for file in self.files)


def find_sources(folder: Path) -> Iterator[Source]:
    sets: dict[tuple[Path, str, str], dict[str, Path]] = {}
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder)
        if not path.is_file() or any(part.startswith(".") for part in name.parts):
            continue
        match = FACE_PATTERN.fullmatch(path.stem)
        faces = sets.setdefault((name.parent, match[1], path.suffix), {}) if match else {}
        if not match or faces.setdefault(FACE_NAMES[match[2].lower()], path) != path:
            yield Source(name.as_posix(), (path,))
    for (parent, stem, suffix), faces in sets.items():
        if len(faces) == len(CUBE_FACES):
            yield Source((parent / f"{stem}[cube]{suffix}").as_posix(), tuple(faces[face] for face in CUBE_FACES))
        else:
            yield from (Source(path.relative_to(folder).as_posix(), (path,)) for path in faces.values())


def read_linear(path: Path) -> Tensor:
    """Light (3, H, W) in float32, with nothing negative or infinite."""
    try:
        if path.suffix.lower() == ".exr":
            with OpenEXR.File(str(path)) as file:
                channels = file.channels()
                pixels = next(channels[name].pixels for name in ("RGB", "RGBA", "Y") if name in channels)
                pixels = np.atleast_3d(pixels)[..., :3].astype(np.float32)
        else:
            decoded: Any = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
            pixels = cv2.cvtColor(decoded, cv2.COLOR_BGR2RGB)
    except (RuntimeError, StopIteration, ValueError, cv2.error):
        raise InputError(f"Cannot read {path.name}: it is damaged, or has no RGB channels.") from None
    light = torch.from_numpy(pixels).float().movedim(-1, 0).expand(3, -1, -1)
    return light.nan_to_num(0, float(light.nan_to_num(0, 0).max())).clamp(min=0)


def _whole_band(panorama: Panorama) -> Tensor:
    """The rows (3, H, W) round the horizon that the file covers all the way round, above and below alike."""
    shares = panorama.covered.sum(1) / panorama.covered.shape[1]
    if shares.max() < LEAST_CIRCLE:
        raise InputError(f"It covers only {360 * shares.max():.0f}° of the circle.")
    is_whole = shares >= LEAST_CIRCLE
    band = panorama.pixels[:, is_whole & is_whole.flip(0)]
    if (reach := 180 * band.shape[1] / band.shape[2]) < LEAST_PITCH:
        raise InputError(f"It reaches only {reach:.0f}° from the horizon, and 45° are needed.")
    return band


def _read_cube(files: tuple[Path, ...], is_linear: bool, width: int) -> Tensor:
    faces = list(map(read_linear if is_linear else read_picture, files))
    if len({side for face in faces for side in face.shape[1:]}) > 1:
        raise InputError("Its six faces are not squares of one size.")
    faces = list(tone_mapped(torch.stack(faces))) if is_linear else faces
    if max(cube_edge_ratios(faces).values()) > MOST_SEAM:
        raise InputError("Its faces do not meet. They must be as seen from inside, the up face above the front.")
    grid = Sphere.spanning(min(width, 4 * faces[0].shape[-1]))
    return stitch([face[None] for face in faces], cube(), grid, match_exposure=False)[0][0]


def read_source(source: Source, width: int) -> Tensor:
    """(3, H, W), at most `width` across."""
    first = source.files[0]
    if first.suffix.lower() not in (*SUFFIXES, *LINEAR):
        raise InputError("It is not a JPEG, PNG, WebP, TIFF, HDR or EXR file.")
    is_linear = first.suffix.lower() in LINEAR
    if len(source.files) > 1:
        return _read_cube(source.files, is_linear, width)
    try:
        panorama = Panorama.all_covered(tone_mapped(read_linear(first))) if is_linear else read_panorama(first)
    except InputError as error:
        raise InputError(f"It is no panorama that can be used. {error}") from None
    picture = _whole_band(panorama)
    sphere = Sphere.of(picture)
    grid = Sphere.spanning(min(width, sphere.width), sphere.max_pitch)
    if seam_ratio(resize(picture[None], 512, round(512 * grid.height / grid.width))[0]) > MOST_SEAM:
        raise InputError("It is no 360° panorama: its left and right edges do not meet.")
    return resize(picture[None], grid.width, grid.height, wraps=True)[0]

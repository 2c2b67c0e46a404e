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
from scipy.spatial.transform import Rotation
from torch import Tensor

from streetdiff_core.errors import InputError
from streetdiff_core.formats.cubemaps import FACES
from streetdiff_core.geometry.filters import resize
from streetdiff_core.geometry.projection import extract
from streetdiff_core.geometry.rigs import CUBE_FACES, cube
from streetdiff_core.geometry.sphere import Sphere
from streetdiff_core.geometry.stitching import stitch
from streetdiff_core.metrics.consistency import cube_edge_ratios, seam_ratio
from streetdiff_core.pictures import SUFFIXES, open_picture, read_picture

LINEAR = (".hdr", ".exr")
AXES = {"p": "pos", "n": "neg"}
FACE_NAMES = {
    spelling: face
    for face, (axis, _, _) in FACES.items()
    for spelling in (face, face[0], axis, f"{face}_{axis}", AXES[axis[0]] + axis[1])
} | {"top": "up", "bottom": "down"}
FACE_PATTERN = re.compile(rf"(.*?)(?:^|[ _.-])({'|'.join(FACE_NAMES)})", re.IGNORECASE)
LUMA = torch.tensor([0.2126, 0.7152, 0.0722])
KEY, WHITE = 0.18, 6.0  # of Reinhard's operator
MOST_SEAM = 4.0  # real stitches stay well below this ratio, and flat photos above it
LEAST_PITCH = 44.5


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


def tone_mapped(light: Tensor) -> Tensor:
    """Pictures (..., 3, H, W) under one exposure, by Reinhard et al. (2002) on each channel, in sRGB."""
    luminance = light.movedim(-3, -1) @ LUMA
    if not luminance.any():
        raise InputError("It is black all over.")
    exposed = (light * (KEY / luminance[luminance > 0].log().mean().exp())).clamp(max=WHITE)
    shown = exposed * (1 + exposed / WHITE**2) / (1 + exposed)
    return torch.where(shown < 0.0031308, 12.92 * shown, 1.055 * shown ** (1 / 2.4) - 0.055).clamp(0, 1)


def gpano_of(path: Path) -> dict[str, float]:
    """The numbers, whether they are written as elements or as attributes."""
    xmp = open_picture(path).info.get("xmp", b"")
    text = xmp if isinstance(xmp, str) else xmp.decode(errors="replace")
    return {name: float(value) for name, value in re.findall(r"""GPano:(\w+)(?:>|=["'])\s*([-+]?\d+\.?\d*)""", text)}


@dataclass(frozen=True)
class Levelled(Sphere):
    """A level sphere, as the grid of a camera that was pitched up and rolled clockwise by these degrees sees it."""

    pitch: float = 0.0
    roll: float = 0.0

    def rays(self) -> Tensor:
        camera_to_level = Rotation.from_euler("xy", [self.roll, -self.pitch], degrees=True).as_matrix()
        return super().rays() @ torch.from_numpy(camera_to_level).float()


def _uncropped(picture: Tensor, gpano: dict[str, float]) -> Tensor:
    """A crop by GPano, as the band round the horizon that it holds."""
    width, height = (gpano.get(f"CroppedAreaImage{side}Pixels", 0) for side in ("Width", "Height"))
    full_width = gpano.get("FullPanoWidthPixels", 0)
    if width and width < 0.99 * full_width:
        raise InputError(f"It covers only {360 * width / full_width:.0f}° of the circle.")
    if not height or height >= 0.99 * full_width / 2:
        return picture
    horizon = round((full_width / 4 - gpano.get("CroppedAreaTopPixels", 0)) / height * picture.shape[1])
    reach = max(1, min(horizon, picture.shape[1] - horizon))
    return picture[:, max(0, horizon - reach) :][:, : 2 * reach]


def read_source(source: Source, width: int) -> Tensor:
    """(3, H, W), at most `width` across."""
    first = source.files[0]
    if first.suffix.lower() not in (*SUFFIXES, *LINEAR):
        raise InputError("It is not a JPEG, PNG, WebP, TIFF, HDR or EXR file.")
    is_linear = first.suffix.lower() in LINEAR
    pictures = list(map(read_linear if is_linear else read_picture, source.files))
    if len({picture.shape for picture in pictures}) > 1 or (len(pictures) > 1 and len(set(pictures[0].shape[1:])) > 1):
        raise InputError("Its six faces are not squares of one size.")
    pictures = list(tone_mapped(torch.stack(pictures))) if is_linear else pictures
    if len(pictures) > 1:
        if max(cube_edge_ratios(pictures).values()) > MOST_SEAM:
            raise InputError("Its faces do not meet. They must be as seen from inside, the up face above the front.")
        grid = Sphere.spanning(min(width, 4 * pictures[0].shape[-1]))
        return stitch([face[None] for face in pictures], cube(), grid, match_exposure=False)[0][0]
    gpano = {} if is_linear else gpano_of(first)
    picture = _uncropped(pictures[0], gpano)
    sphere = Sphere.of(picture, "It is no panorama")
    if sphere.max_pitch < LEAST_PITCH:
        raise InputError(f"It reaches only {sphere.max_pitch:.0f}° from the horizon, and 45° are needed.")
    grid = Sphere.spanning(min(width, sphere.width), sphere.max_pitch)
    small = resize(picture[None], grid.width, grid.height, wraps=True)
    if seam_ratio(resize(picture[None], 512, round(512 * grid.height / grid.width))[0]) > MOST_SEAM:
        raise InputError("It is no 360° panorama: its left and right edges do not meet.")
    pose = gpano.get("PosePitchDegrees", 0), gpano.get("PoseRollDegrees", 0)
    return (extract(small, [Levelled(grid.width, grid.height, 0, *pose)])[0] if any(pose) else small)[0]

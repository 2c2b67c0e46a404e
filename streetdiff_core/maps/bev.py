"""BEV rasters and drive files in the Cross-View Transformers format (Zhou and Krähenbühl, 2022)."""

from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import numpy as np

from ..documents import Field
from ..errors import InputError, reading, require_range
from ..geometry.cameras import Camera, as_matrix
from ..geometry.rigs import Rig
from ..plan.plan import Plan
from .grid import Grid
from .rasters import plan_of

GRID = Grid((200, 200), 0.5, (100, 100))
BITS = {
    "road": (0, 1),
    "divider": (2, 3),
    "car": (4,),
    "truck": (5, 7, 8),  # with trailers and building machines
    "bus": (6,),
    "person": (9,),
    "motorcycle": (10,),
    "bicycle": (11,),
}
PHOTO_SIZE = 1600, 900  # nuScenes'; drive files do not give it
DRIVE = 'a drive file: a list of frames with "bev", "images", "intrinsics" and "extrinsics"'


def bit_field_plan(bits: np.ndarray, seed: int, name: str) -> Plan:
    if bits.shape != GRID.shape or bits.min() < 0 or bits.max() >> 12:
        raise InputError(
            f"{name} is a raster of unknown layout ({bits.shape[1]}x{bits.shape[0]}, values up to {bits.max()}). "
            "A BEV raster is 200x200 over 100 m, with twelve layers in its low bits. Save other maps as 8-bit colour."
        )
    masks = {kind: bits & sum(1 << bit for bit in own) > 0 for kind, own in BITS.items()}
    # Every cell that an outline touches is filled, which adds a cell to each box's length and width.
    plan = plan_of(masks, GRID, seed, 0, swelling=GRID.metres)
    if not plan.areas and not plan.props:
        raise InputError(f"{name} is empty: it has no road and no object. Choose another raster.")
    return plan


def _frame(frames: list[Any], index: int) -> Field:
    require_range("frame", index, 0, len(frames) - 1)
    return Field(frames[index], f"[{index}]")


def drive_raster(path: Path, frames: list[Any], index: int) -> Path:
    """A frame's raster lies in the folder named after the drive, or beside it."""
    with reading(path.name, DRIVE):
        name = PureWindowsPath(_frame(frames, index)["bev"].text()).name  # whatever the file says, never a path
    for raster in (path.parent / path.stem.strip(".") / name, path.parent / name):  # `...json` must not lead up
        if raster.is_file():
            return raster
    raise InputError(f"{path.name}: frame {index} needs {name}. Put it beside that file, or in a folder {path.stem}.")


def drive_rig(frames: list[Any], index: int, name: str) -> Rig:
    """The cameras as they stood over that frame's raster."""
    with reading(name, DRIVE):
        frame = _frame(frames, index)
        names = [PurePosixPath(photo.text()).parent.name for photo in frame["images"].each()]
        intrinsics, extrinsics = (
            frame["intrinsics"].array(len(names), 3, 3),
            frame["extrinsics"].array(len(names), 4, 4),
        )
        if not np.linalg.det(extrinsics).all():
            raise frame["extrinsics"].refusal("matrices that have an inverse")
        cameras = zip(names, intrinsics, np.linalg.inv(extrinsics), strict=True)
        return Rig(tuple(Camera(own, *PHOTO_SIZE, as_matrix(k), as_matrix(pose)) for own, k, pose in cameras))

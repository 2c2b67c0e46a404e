"""The BEV paper's shape refiner: a residual UNet that carves vehicles out of a coarse projection of their boxes."""

import math
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, one_hot

from ..files import read_tensors
from ..geometry.cameras import Camera
from ..geometry.sphere import heading_matrix
from ..plan.things import VEHICLE_KINDS, Prop
from .scene import Frame, Scene

BUNDLED = Path(__file__).with_name("refiner.safetensors")
VERSION_KEY, VERSION = "streetdiff_refiner_version", 1
COARSE_AREA = 56 * 100
FINER = 4
FEATURES = len(VEHICLE_KINDS) + 7
WIDTHS = (32, 48, 64, 64)


def _is_vehicle(thing: object) -> bool:
    return isinstance(thing, Prop) and thing.kind in VEHICLE_KINDS


def vehicle_mask(frame: Frame) -> Tensor:
    return torch.tensor([False, *map(_is_vehicle, frame.scene.plan.things)])[frame.owners]


def coarse_camera(camera: Camera) -> Camera:
    scale = math.sqrt(COARSE_AREA / (camera.width * camera.height))
    return camera.resized(max(8, round(camera.width * scale)), max(8, round(camera.height * scale)))


def box_features(frame: Frame) -> Tensor:
    """(FEATURES, h, w) of a frame of boxes: each one's kind, and where and which way each ray meets it."""
    kinds, poses = [0], [np.zeros((4, 3))]
    for thing in frame.scene.plan.things:
        if isinstance(thing, Prop) and _is_vehicle(thing):
            kinds.append(1 + VEHICLE_KINDS.index(thing.kind))
            poses.append(np.r_[heading_matrix(thing.heading) * 2 / thing.size, [thing.centre]])
        else:
            kinds.append(0)
            poses.append(poses[0])
    pose = torch.tensor(np.array(poses)).float()[frame.owners]
    place, way = (torch.stack([frame.points() - pose[..., 3, :], frame.rays], 2) @ pose[..., :3, :]).unbind(2)
    classes = one_hot(torch.tensor(kinds)[frame.owners], 1 + len(VEHICLE_KINDS))
    return torch.cat([classes, place, nn.functional.normalize(way, dim=-1)], -1).permute(2, 0, 1)


class _Residual(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int = 1) -> None:
        super().__init__()
        self.entry = nn.Conv2d(inputs, width, 3, stride, 1)
        self.branch = nn.Sequential(nn.SiLU(), nn.Conv2d(width, width, 3, padding=1))

    def forward(self, x: Tensor) -> Tensor:
        return (x := self.entry(x)) + self.branch(x)


class Refiner(nn.Module):
    """Box features (B, FEATURES, h, w) to vehicle logits (B, 1, 4h, 4w): three blocks down, and four up."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(FEATURES, WIDTHS[0], 1), nn.SiLU(), _Residual(WIDTHS[0], WIDTHS[0]))
        self.down = nn.ModuleList(_Residual(fine, coarse, 2) for fine, coarse in pairwise(WIDTHS))
        self.up = nn.ModuleList(_Residual(fine + coarse, fine) for coarse, fine in pairwise(WIDTHS[::-1]))
        self.finer = nn.Sequential(nn.SiLU(), nn.Conv2d(WIDTHS[0], FINER**2, 3, padding=1), nn.PixelShuffle(FINER))

    @classmethod
    def load(cls, path: Path = BUNDLED) -> "Refiner":
        refiner = cls()
        refiner.load_state_dict(read_tensors(path, VERSION_KEY, VERSION, "a file that train_refiner wrote")[0])
        return refiner.requires_grad_(False)

    def forward(self, features: Tensor) -> Tensor:
        skips = [self.stem(features)]
        for block in self.down:
            skips.append(block(skips[-1]))
        x = skips.pop()
        for block, skip in zip(self.up, reversed(skips), strict=True):
            x = block(torch.cat([interpolate(x, skip.shape[2:]), skip], 1))
        return self.finer(x)

    def view(self, boxes: Scene, camera: Camera) -> Frame:
        """A frame of a scene of boxes, with what lies behind them showing wherever the network sees no vehicle."""
        logits = self(box_features(boxes.view(coarse_camera(camera)))[None])
        is_kept = interpolate(logits, (camera.height, camera.width), mode="bilinear")[0, 0] > 0
        front, behind = boxes.view(camera), boxes.view(camera, hiding=list(map(_is_vehicle, boxes.plan.things)))
        primitives, distance = (
            front.primitives.where(is_kept, behind.primitives),
            front.distance.where(is_kept, behind.distance),
        )
        return Frame(boxes, camera, front.origin, front.rays, primitives, distance)

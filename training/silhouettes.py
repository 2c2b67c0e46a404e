"""What the refiner learns from: a coarse frame of boxes, and the vehicles' true mask at four times its size."""

import random
from pathlib import Path

import torch
from torch import Tensor

from streetdiff_core.errors import InputError
from streetdiff_core.geometry.cameras import Camera
from streetdiff_core.maps.blobs import SIZES
from streetdiff_core.maps.tables import Tables
from streetdiff_core.pictures import read_picture
from streetdiff_core.plan.plan import Plan, Viewpoint
from streetdiff_core.plan.standing import standing_at
from streetdiff_core.plan.things import VEHICLE_KINDS, Prop
from streetdiff_core.render.classes import is_among
from streetdiff_core.render.refiner import FINER, box_features, vehicle_mask
from streetdiff_core.render.scene import Scene

from .pretrained import Segmenter

WIDTH, HEIGHT = 100, 56
Pair = tuple[Tensor, Tensor]  # features (F, 56, 100) and a mask (1, 224, 400)


def _features(plan: Plan, camera: Camera) -> Tensor:
    return box_features(Scene(plan, boxes=True).view(camera.resized(WIDTH, HEIGHT)))


def procedural_pair(seed: int) -> Pair:
    """Vehicles of any size and heading before a camera, with a few bicycles and trees in the way."""
    rng, props = random.Random(seed), list[Prop]()
    flow = rng.uniform(0, 360)
    for id in rng.sample(range(1, 1000), rng.randint(2, 12)):
        kind = rng.choices([*VEHICLE_KINDS, "bicycle", "tree"], (12, 2, 2, 1, 1, 0.5))[0]
        ahead, sizes = 3 * 16 ** rng.random(), SIZES[kind]
        size = rng.uniform(*sizes.length), rng.uniform(*sizes.width), rng.uniform(*sizes.height) * rng.uniform(0.9, 1)
        heading = flow + rng.choice((0, 180)) if rng.random() < 0.7 else rng.uniform(0, 360)
        x, y = ahead, ahead * rng.uniform(-0.9, 0.9)
        if all(abs(complex(x, y) - complex(*p.position)) > 0.4 * (size[0] + p.size[0]) for p in props):
            props.append(Prop(id, kind, (x, y), heading, size))
    plan = standing_at(Plan(props=tuple(props)), Viewpoint(height=rng.uniform(1.2, 2.4)))
    camera = Camera.looking(0, rng.uniform(-8, 5), rng.uniform(50, 100), FINER * WIDTH).reframed(
        FINER * WIDTH, FINER * HEIGHT
    )
    return _features(plan, camera), vehicle_mask(Scene(plan).view(camera))[None]


class PseudoLabelled:
    """Each camera of each sample in nuScenes tables, with the vehicles that a segmentation model sees in its photo."""

    def __init__(self, folder: Path, segmenter: str) -> None:
        self.tables, self.segmenter = Tables(folder), Segmenter(segmenter)
        if not is_among(self.segmenter.ade20k_ids, VEHICLE_KINDS).any():
            raise InputError(
                f"--segmenter: {segmenter} has no class named {', '.join(VEHICLE_KINDS)}. Name a street model."
            )

    @torch.no_grad()
    def pair(self, seed: int) -> Pair:
        rng = random.Random(seed)
        sample = self.tables.sample(rng.randrange(len(self.tables)))
        camera, photo = rng.choice(list(zip(sample.rig.cameras, sample.photos, strict=True)))
        classes = self.segmenter.classes(read_picture(photo), (FINER * HEIGHT, FINER * WIDTH))
        return _features(sample.plan, camera), is_among(classes, VEHICLE_KINDS)[None]

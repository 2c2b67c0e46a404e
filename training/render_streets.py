"""Render procedural streets, with hints and captions, as a data set. Run it again to resume or extend."""

import argparse
import os
import random
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import datasets
import pyarrow.parquet
import torch
from tqdm import tqdm

from streetdiff_core.errors import InputError, reading, require_range
from streetdiff_core.formats.folders import claimed
from streetdiff_core.formats.resuming import Settings, require_same
from streetdiff_core.geometry.cameras import Camera, Lens
from streetdiff_core.geometry.rigs import Rig, ring
from streetdiff_core.geometry.sphere import Sphere
from streetdiff_core.mesh.faces import Surface
from streetdiff_core.pictures import to_image
from streetdiff_core.plan.presets import PresetStreet
from streetdiff_core.render.looks import Look
from streetdiff_core.render.scene import Frame, Scene
from streetdiff_core.render.shading import Shader

from .data import EXPECTED, encoded, first_scene, shard_path, shards_in, write_shard
from .script import script

SCENES_PER_SHARD = 50
VIEWS_PER_SCENE = 5
RENDERER = "renderer"
FIRST_SEED = 1_000_000  # lower seeds stay unseen, for tests and measurements


def random_camera(rng: random.Random, size: int) -> Camera:
    """Mostly the ring's level 90° view; otherwise any pitch and field of view."""
    if rng.random() < 0.65:
        return Camera.looking(rng.uniform(0, 360), 0, 90, size)
    pitch = rng.uniform(-90, 90) if rng.random() < 0.5 else rng.uniform(-20, 35)
    return Camera.looking(rng.uniform(0, 360), pitch, rng.uniform(30, 110), size)


def caption(frame: Frame, street: PresetStreet, look: Look) -> str:
    """The subject, the time, the weather, and the facade colour if one dominates the picture."""
    subject = street.preset
    if not frame.owners.any():
        subject = "ground" if frame.surfaces.any() else "sky"
    walls = frame.owners[frame.surfaces == Surface.WALL].bincount()
    pixels: dict[str, int] = {}
    for owner in walls.nonzero()[:, 0].tolist():
        colour = look.facade_of(frame.scene.plan.things[owner - 1].id)
        pixels[colour] = pixels.get(colour, 0) + int(walls[owner])
    dominant = [f"{colour} buildings" for colour, count in pixels.items() if count > 0.6 * walls.sum()]
    return ", ".join([subject, look.time, look.weather, *dominant])


def scene_rows(seed: int, size: int, in_ring: bool) -> Iterator[dict[str, Any]]:
    street, look, rng = PresetStreet.drawn(seed), Look.drawn(seed), random.Random(f"cameras {seed}")
    scene = Scene(street.plan())
    shader = Shader(scene, look)
    cameras = ring(size).cameras if in_ring else [random_camera(rng, size) for _ in range(VIEWS_PER_SCENE)]
    lenses: list[Lens] = [Sphere(4 * size, size), *cameras]
    for lens in lenses:
        frame = scene.view(lens)
        yield {
            "scene": str(seed),
            "camera": Rig((lens,)).to_json() if isinstance(lens, Camera) else None,
            "caption": caption(frame, street, look),
            "labelled_by": RENDERER,
            "image": to_image(shader.picture(lens)),
            "segmentation": to_image(frame.segmentation()),
            "lines": to_image(frame.lines()).convert("1"),
        }


def render_shard(size: int, in_ring: bool, seeds: range) -> datasets.Dataset:
    """A worker writes nothing, since it may outlive a killed run and its lock."""
    torch.set_num_threads(1)
    return encoded(row for seed in seeds for row in scene_rows(seed, size, in_ring))


def begun_with(shard: Path) -> Settings:
    """A rendered set keeps no settings: its rows show them."""
    panorama, *views = first_scene(shard)
    if panorama.get("labelled_by") != RENDERER:
        raise InputError(f"{shard.parent} holds another data set. Choose another --out.")
    return Settings({"size": panorama["image"].height, "ring": len(views) != VIEWS_PER_SCENE})


def _scenes_in(shard: Path) -> int:
    with reading(str(shard), EXPECTED):
        return len(pyarrow.parquet.read_table(shard, columns=["scene"])["scene"].unique())


def unfinished(folder: Path, split: str, scenes: int) -> dict[Path, range]:
    """The seeds of each shard that is missing, or that a smaller run left part full."""
    first = FIRST_SEED if split == "train" else 0
    seeds, starts = range(first, first + scenes), range(0, scenes, SCENES_PER_SHARD)
    wanted = {shard_path(folder, i, split): seeds[start : start + SCENES_PER_SHARD] for i, start in enumerate(starts)}
    return {path: own for path, own in wanted.items() if not path.exists() or _scenes_in(path) < len(own)}


def render(args: argparse.Namespace) -> None:
    counts = {"train": args.scenes, "test": args.test_scenes}
    for shard in (shard for split in counts for shard in shards_in(args.out, split)[:1]):
        require_same(args.out, begun_with(shard), Settings({"size": args.size, "ring": args.ring}))
    with ProcessPoolExecutor(args.workers, get_context("spawn")) as pool:
        for split, scenes in counts.items():
            work = unfinished(args.out, split, scenes)
            shards = pool.map(partial(render_shard, args.size, args.ring), work.values())
            for path, rows in zip(tqdm(work, split, disable=not work), shards, strict=True):
                write_shard(path, rows)


@script
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--scenes", type=int, default=2000)
    parser.add_argument("--test-scenes", type=int, default=0, help="more, which training never sees")
    parser.add_argument("--size", type=int, default=128, help="a view's side; panoramas are four times as wide")
    parser.add_argument("--ring", action="store_true", help="the ring of eight views, which train_streetdiff needs")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    args = parser.parse_args()
    require_range("--scenes", args.scenes, 0, FIRST_SEED)
    require_range("--test-scenes", args.test_scenes, 0, FIRST_SEED)
    require_range("--size", args.size, 8, 2048)
    require_range("--workers", args.workers, 1, 4096)
    with claimed(args.out):
        render(args)


if __name__ == "__main__":
    main()

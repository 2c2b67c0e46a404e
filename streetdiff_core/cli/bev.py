"""`streetdiff bev`: a plan through a rig's cameras, with labels, once or as a data set."""

import json
import random
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ..errors import InputError, require_range
from ..files import read_json, whole, write_text
from ..formats.labels import require_distinct_files, stem, write_coco, write_labels
from ..maps.survey import Survey, standing_at
from ..pictures import write_picture
from ..sampling.noise import derive_seed
from ..sampling.presets import STANDARD
from ..scene.looks import Look
from ..scene.plan import Plan
from ..scene.refiner import BUNDLED, Refiner
from ..scene.shaping import SHAPES, frames_of
from .layouts import map_settings, plan_source, rig_source
from .options import (
    DEFAULT_PROMPT,
    PLANS,
    RIGS,
    Painter,
    add_map_options,
    add_painting_options,
    require_sampling,
    require_unused,
)

ROAMING = 25.0  # metres that a data set's camera strays from the plan's own viewpoint
SETTINGS_VERSION = 1
UNRECORDED = ("run", "out", "frames", "overwrite")


def _roamed(plan: Plan, rng: random.Random) -> Plan:
    x, y = (own + rng.uniform(-ROAMING, ROAMING) for own in (plan.viewpoint.x, plan.viewpoint.y))
    spot = Survey(plan).on_road((x, y))
    return standing_at(plan, replace(spot, heading=spot.heading + rng.choice((0, 180)) + rng.gauss(0, 4)))


class Shoot:
    def __init__(self, args: Namespace) -> None:
        self.args, self.settings, self.source = args, map_settings(args), plan_source(args.plan)
        self.rig = rig_source(args, self.source)
        require_distinct_files(self.rig)
        self.refiner = Refiner.load(args.refiner or BUNDLED) if args.refiner or args.shapes == "refiner" else None

    def write(self, folder: Path, plan: Plan, prompt: str, seed: int, paint: Painter | None) -> None:
        frames = frames_of(plan, self.rig.cameras, self.args.shapes, self.refiner)
        views = paint(plan, self.rig, prompt, seed) if paint else []
        for camera, view in zip(self.rig.cameras, views, strict=bool(paint)):
            write_picture(view, folder / f"{stem(camera)}.png")
        write_labels(folder, plan, self.rig, frames, {"seed": seed, "prompt": prompt if paint else None})

    def one(self, make_painter: Callable[[], Painter | None]) -> None:
        args, plan = self.args, self.source.plan(self.settings)
        self.write(args.out, plan, args.prompt, args.seed, make_painter())
        write_coco(args.out / "coco.json", [args.out])

    def data_set(self, make_painter: Callable[[], Painter | None]) -> None:
        """A frame's folder appears whole or not at all, and depends on its number and the settings alone."""
        args, folders = self.args, [self.args.out / f"{number:05}" for number in range(self.args.frames)]
        self.source.plan(self.settings)  # a bad map fails before anything is written
        if (settings_file := args.out / "settings.json").exists() and "preset" not in read_json(settings_file):
            args.preset = STANDARD if args.steps else "fine"  # what a data set without one was begun with
        paint = make_painter() if not all(folder.exists() for folder in folders) else None
        self._record_settings(settings_file)
        for number, folder in enumerate(folders):
            if folder.exists():
                continue
            seed = derive_seed(args.seed, number) % 2**48
            settings = replace(self.settings, seed=seed, frame=(args.frame + number) % self.source.frames)
            plan, look = _roamed(self.source.plan(settings), random.Random(seed)), Look.drawn(seed)
            with whole(folder) as partial:
                self.write(partial, plan, f"{args.prompt}, {look.time}, {look.weather}", seed, paint)
            print(folder, flush=True)
        write_coco(args.out / "coco.json", sorted(path for path in args.out.iterdir() if path.name.isdecimal()))

    def _record_settings(self, path: Path) -> None:
        ours = {name: value for name, value in vars(self.args).items() if name not in UNRECORDED}
        ours = json.loads(json.dumps({"streetdiff_bev_settings_version": SETTINGS_VERSION, **ours}, default=str))
        if path.exists():
            theirs = read_json(path)
            if changed := [
                f"--{name.replace('_', '-')} {theirs[name]}" for name in theirs if theirs[name] != ours.get(name)
            ]:
                raise InputError(
                    f"{self.args.out} was begun with {', '.join(changed)}. Use the same, or another --out."
                )
        elif any(self.args.out.glob("*")):
            raise InputError(f"{self.args.out} holds other files. Choose an empty --out for a data set.")
        else:
            write_text(path, json.dumps(ours, indent=2) + "\n")


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("plan", help=f"{PLANS}, or a folder of nuScenes tables")
    add("--rig", default="car", help=f"{RIGS}, a drive file or a folder of tables (default: car)")
    add("--size", type=int, default=0, metavar="PX", help="each camera's longer side (presets: 512)")
    add("--stops", type=int, default=1, help="positions straight ahead, which agree with each other")
    add("--stop-spacing", type=float, default=5, metavar="M")
    add("--shapes", choices=SHAPES, default=SHAPES[0], help="of vehicles, in the labels")
    add("--refiner", type=Path, help="weights that you trained, for --shapes refiner")
    add("--structure-only", action="store_true", help="write the labels, and paint nothing")
    add("--independent", action="store_true", help="paint each camera on its own, as the paper does")
    add("--frames", type=int, default=0, metavar="N", help="make or resume a varied data set")
    add_painting_options(parser, DEFAULT_PROMPT.removesuffix(" on a clear day"))
    add_map_options(parser)


def run(args: Namespace) -> None:
    require_range("--frames", args.frames, 0, 100_000)
    shoot = Shoot(args)
    if not args.frames:
        pictures = (path for camera in shoot.rig.cameras for path in args.out.glob(f"{stem(camera)}.*png"))
        require_unused(args, *pictures, *(args.out / f"{name}.json" for name in ("rig", "plan", "labels", "coco")))

    def make_painter() -> Painter | None:
        if args.structure_only:
            return None
        require_sampling(args)
        from .painting import camera_painter  # diffusers takes seconds to import

        return camera_painter(args)

    (shoot.data_set if args.frames else shoot.one)(make_painter)

"""`streetdiff bev`: a plan through a rig's cameras, with labels, once or as a data set."""

from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from ..errors import InputError
from ..formats.bev_folders import SETTINGS
from ..formats.resuming import Settings, files_named
from ..jobs.bev import DataSet, LabelledCameras, Painter, label_cameras, make_data_set
from ..render.refiner import Refiner
from ..render.shaping import SHAPES
from ..sampling.presets import STANDARD
from .layouts import map_settings, plan_files, plan_source, report_driving_side, rig_files, rig_source
from .loras import DEFAULT_TOKEN, LORA_METAVAR, camera_choices, lora_choices
from .options import DEFAULT_PROMPT, PLANS, RIGS, add_map_options, add_painting_options, require_sampling

UNRECORDED = ("run", "out", "frames", "overwrite")
WEIGHTS = ("refiner", "model", "controlnet", "contour_controlnet")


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
    add("--hints", action="store_true", help="also write the lines, the depth hint and the shaded render")
    add("--independent", action="store_true", help="paint each camera on its own, as the paper does")
    add(
        "--camera-lora",
        nargs="+",
        action="append",
        metavar=(f"CAMERA {LORA_METAVAR}", "TOKEN"),
        help=f"a LoRA and a token (default: {DEFAULT_TOKEN}) for one camera; repeat it for others",
    )
    add("--frames", type=int, default=0, metavar="N", help="make or resume a varied data set")
    add_painting_options(parser, DEFAULT_PROMPT.removesuffix(" on a clear day"))
    add_map_options(parser)
    parser.set_defaults(preset=None)


def _usual_preset(args: Namespace) -> str:
    """A data set goes on at its own."""
    begun = SETTINGS.read(args.out) if args.frames and not args.overwrite else None
    return str(begun.options["preset"]) if begun and not args.steps else STANDARD


def _settings(args: Namespace) -> Settings:
    options = {name: value for name, value in vars(args).items() if name not in UNRECORDED}
    options["bare"] = not options.pop("dress")
    weights = {name: files_named(options[name]) for name in WEIGHTS}
    loras, cameras = lora_choices(args), camera_choices(args)
    weights["lora"] = [file for each in loras for file in files_named(each.file)]
    weights["camera_lora"] = [file for each in cameras for file in files_named(each.lora.file)]
    # An option that names files is compared by their contents, so the rest of it is kept apart.
    options["lora strengths"] = [each.strength for each in loras] or None
    options["camera_lora settings"] = [(each.camera, each.lora.strength, each.token) for each in cameras] or None
    return Settings.of(options, {"plan": plan_files(args.plan), "rig": rig_files(args.rig), **weights})


def _painter(args: Namespace) -> Painter:
    require_sampling(args)
    from .painting import camera_painter  # diffusers takes seconds to import

    return camera_painter(args)


def run(args: Namespace) -> None:
    if args.structure_only and (args.lora or args.camera_lora):
        raise InputError("--structure-only paints nothing, so it takes no LoRA. Leave one of them out.")
    args.preset = args.preset or _usual_preset(args)
    source = plan_source(args.plan)
    cameras = LabelledCameras(
        out=args.out,
        source=source,
        map_settings=map_settings(args),
        rig=rig_source(args, source),
        prompt=args.prompt,
        shapes=args.shapes,
        refiner=args.refiner and Refiner.load(args.refiner),
        hints=args.hints,
        overwrite=args.overwrite,
    )
    make_painter = None if args.structure_only else partial(_painter, args)
    if args.frames:
        job = DataSet(cameras, args.frames, _settings(args))
        plan = make_data_set(job, make_painter, partial(print, flush=True))
    else:
        plan = label_cameras(cameras, make_painter)
    report_driving_side(plan)

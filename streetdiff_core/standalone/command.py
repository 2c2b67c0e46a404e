"""The `streetdiff` command."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from ..errors import InputError, require_choice, require_range
from ..geometry.projection import extract
from ..geometry.rigs import RIG_PRESETS, load_rig
from ..geometry.sphere import Sphere
from ..geometry.stitching import by_camera, covered_band, natural_width, stitch
from ..pictures import read_picture, write_picture
from ..prompts.structure import KINDS
from ..sampling.noise import SEED_RANGE
from ..scene.presets import PRESETS
from .folders import SUFFIXES, read_views, view_files, write_views

DEFAULT_PROMPT = "a photograph of a city street on a clear day"


def _require_unused(args: Namespace, *paths: Path) -> None:
    for path in paths:
        if path.exists() and not args.overwrite:
            raise InputError(f"{path} exists. Choose another --out, or add --overwrite.")


def _generate(args: Namespace) -> None:
    require_range("--seed", args.seed, 0, SEED_RANGE - 1)
    require_range("--steps", args.steps, 0, 1000)
    require_range("--size", args.size, 0, 2048)
    if args.structure and args.contour_controlnet:
        raise InputError("--contour-controlnet reads a plan's lines. With --structure, name only --controlnet.")
    try:
        args.heading = [(float(degrees), text) for degrees, text in args.heading]
    except ValueError:
        raise InputError('--heading takes degrees and then text, as in --heading 90 "a red bus".') from None
    _require_unused(args, args.out / "panorama.jpg", args.out / "report.json", *view_files(args.out / "views"))
    if not all(map(find_spec, ("diffusers", "transformers"))):
        raise InputError('generate needs diffusers. Install the `cli` extra: pip install ".[cli]" in a clone.')
    args.out.mkdir(parents=True, exist_ok=True)
    from .generate import generate  # diffusers takes seconds to import

    generate(args)


def _project(args: Namespace) -> None:
    rig = load_rig(args.rig).sized(args.size)
    _require_unused(args, args.out / "rig.json", *view_files(args.out))
    panorama = read_picture(args.panorama)[None]
    Sphere.of(panorama, str(args.panorama))
    views = extract(panorama, rig.cameras, nearest=args.labels, blank_outside=True)
    write_views(args.out, [view[0] for view in views], rig)


def _stitch(args: Namespace) -> None:
    require_choice("The ending of --out", args.out.suffix.lower(), SUFFIXES)
    _require_unused(args, args.out)
    pictures, rig = read_views(args.folder, args.rig)
    views = by_camera(pictures, rig)
    width = args.width or natural_width(views, rig)
    sphere = covered_band(rig, width) if args.band else Sphere.spanning(width)
    write_picture(
        stitch(views, rig, sphere, match_exposure=not args.keep_exposure, nearest=args.labels)[0][0], args.out
    )


def _parser() -> ArgumentParser:
    parser = ArgumentParser(prog="streetdiff", description="Make, project and stitch 360° street scenes.")
    commands = parser.add_subparsers(required=True)
    rigs = f"{', '.join(RIG_PRESETS)} or a JSON file"

    generate = commands.add_parser("generate", help="write panorama.jpg, views/ and report.json")
    generate.add_argument("--prompt", default=DEFAULT_PROMPT)
    generate.add_argument("--negative", default="")
    generate.add_argument(
        "--heading", nargs=2, action="append", default=[], metavar=("DEGREES", "TEXT"), help="text for one direction"
    )
    layout = generate.add_mutually_exclusive_group()
    layout.add_argument("--plan", choices=list(PRESETS), help="a preset layout (default: crossroads)")
    layout.add_argument("--structure", type=Path, metavar="IMG", help="a panoramic structure image")
    generate.add_argument("--kind", choices=KINDS, default=KINDS[0], help="what --structure shows")
    generate.add_argument("--seed", type=int, default=0)
    generate.add_argument("--model", help="a .safetensors checkpoint, diffusers folder or hub id (default: the mini)")
    generate.add_argument("--controlnet", help="for the plan's segmentation, or for --structure")
    generate.add_argument(
        "--contour-controlnet", help="for the plan's lines (default: --controlnet, if it is a union model)"
    )
    generate.add_argument("--steps", type=int, default=0, help="in every pass (default: 25, then 16 for views)")
    generate.add_argument("--cfg", type=float, help="guidance (default: 6, or 2 for the mini)")
    generate.add_argument("--size", type=int, default=0, metavar="PX", help="of each view (default: the model's own)")

    project = commands.add_parser("project", help="write a panorama's views and rig.json")
    project.add_argument("panorama", type=Path)
    project.add_argument("--rig", default="ring", help=f"{rigs} (default: ring)")
    project.add_argument("--size", type=int, default=0, metavar="PX", help="each view's longer side (presets: 512)")

    join = commands.add_parser("stitch", help="join a folder of views into a 2:1 panorama")
    join.add_argument("folder", type=Path)
    join.add_argument("--rig", help=f"{rigs} (default: the folder's rig.json, or ring)")
    join.add_argument("--width", type=int, default=0, metavar="PX", help="default: keeps the views' detail")
    join.add_argument("--band", action="store_true", help="keep only the latitudes covered all the way round")
    join.add_argument("--keep-exposure", action="store_true", help="do not even out the views' brightness")

    for command in (project, join):
        command.add_argument("--labels", action="store_true", help="never blend, so that label colours stay exact")
    for command, run in ((generate, _generate), (project, _project), (join, _stitch)):
        command.add_argument("--out", type=Path, required=True)
        command.add_argument("--overwrite", action="store_true", help="replace earlier results")
        command.set_defaults(run=run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    try:
        args.run(args)
    except (InputError, OSError) as error:
        print(f"streetdiff: {error}", file=sys.stderr)
        return 1
    return 0

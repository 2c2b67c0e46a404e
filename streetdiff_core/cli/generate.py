"""`streetdiff generate`: a whole street from text."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..errors import InputError, require_range
from ..formats.views import view_files
from ..geometry.sphere import MAX_PANORAMA_WIDTH
from ..prompts.places import Wording
from ..prompts.structure import KINDS
from .options import DEFAULT_PROMPT, PLANS, add_map_options, add_painting_options, require_sampling, require_unused


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--heading", nargs=2, action="append", default=[], metavar=("DEGREES", "TEXT"), help="text for one direction")
    add("--style", default="", help="light, weather and medium, for the street, sky and ground alike")
    add("--sky", default=Wording.sky, help="text for views of only sky")
    add("--ground", default=Wording.ground, help="text for views of only ground")
    add("--band", action="store_true", help="leave out the sky overhead and the ground underfoot")
    add("--width", type=int, default=0, metavar="PX", help="refine the panorama to this width")
    layout = parser.add_mutually_exclusive_group()
    layout.add_argument("--plan", help=f"{PLANS} (default: crossroads)")
    layout.add_argument("--structure", type=Path, metavar="IMG", help="a panoramic structure image")
    add("--kind", choices=KINDS, default=KINDS[0], help="what --structure shows")
    add("--size", type=int, default=0, metavar="PX", help="of each view (default: the model's own)")
    add_painting_options(parser, DEFAULT_PROMPT)
    add_map_options(parser)


def run(args: Namespace) -> None:
    require_range("--size", args.size, 0, 2048)
    require_range("--width", args.width, 0, MAX_PANORAMA_WIDTH)
    if args.structure and args.contour_controlnet:
        raise InputError("--contour-controlnet reads a plan's lines. With --structure, name only --controlnet.")
    try:
        args.heading = [(float(degrees), text) for degrees, text in args.heading]
    except ValueError:
        raise InputError('--heading takes degrees and then text, as in --heading 90 "a red bus".') from None
    require_unused(args, *(args.out / name for name in ("panorama.jpg", "report.json", "plan.json")))
    require_unused(args, *view_files(args.out / "views"), *view_files(args.out / "raw"))
    require_sampling(args)
    args.out.mkdir(parents=True, exist_ok=True)
    from .painting import generate  # diffusers takes seconds to import

    generate(args)

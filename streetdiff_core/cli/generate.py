"""`streetdiff generate`: a whole street from text."""

import sys
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path

import torch

from ..errors import InputError, require_range
from ..formats.folders import replacing
from ..formats.panoramas import read_panorama
from ..formats.street import street_files, write_street
from ..geometry.rigs import ring, sphere
from ..geometry.sphere import MAX_PANORAMA_WIDTH
from ..jobs.street import WholeStreet, paint_street
from ..prompts.places import Wording
from ..prompts.structure import KINDS, PictureSource, backdrop_for, is_exact
from ..scene.plan import Plan
from ..scene.presets import Street
from .layouts import map_settings, plan_source
from .options import DEFAULT_PROMPT, PLANS, add_map_options, add_painting_options, require_sampling

Headings = list[tuple[float, str]]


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
    headings = _headings(args)
    require_sampling(args)
    picture, plan = _structure_picture(args), plan_source(args.plan or Street.preset).plan(map_settings(args))
    with replacing(args.out, street_files, overwrite=args.overwrite) as staging:
        _generate(args, headings, picture, plan, staging)
    print(args.out / "panorama.jpg")


def _generate(args: Namespace, headings: Headings, picture: PictureSource | None, plan: Plan, folder: Path) -> None:
    from tqdm import tqdm  # these come with the `cli` extra

    from ..diffusers_backend.models import load_model
    from . import painting

    parts = load_model(args.model)
    structures, size = painting.structures_of(args, parts, picture, plan), args.size or parts.family.view_size
    job = WholeStreet(
        structures=structures,
        seed=args.seed,
        sample_size=size,
        rig=ring(size) if args.band else sphere(size),
        refined_width=args.width or None,
    )
    started = time.perf_counter()
    with tqdm(total=0, bar_format="{n:.1f} of {total} pictures, {elapsed}", disable=None) as progress:
        wording = Wording(args.prompt, args.style, args.sky, args.ground)
        backend = painting.backend_of(args, parts, wording, headings, progress)
        with torch.inference_mode():
            (street,) = paint_street(backend, job)

    is_planned = bool(structures) and not picture
    made_with = {
        "model": args.model or "mini",
        **{name: getattr(args, name) for name in ("prompt", "style", "negative", "seed")},
        "heading": headings,
        "plan": (args.plan or Street.preset) if is_planned else None,
        "credit": plan.credit,
        "cfg": backend.cfg,
        "seconds": round(time.perf_counter() - started, 2),
    }
    write_street(folder, street, ring(size), plan if is_planned else None, made_with)


def _headings(args: Namespace) -> Headings:
    try:
        headings = [(float(degrees), text) for degrees, text in args.heading]
    except ValueError:
        raise InputError('--heading takes degrees and then text, as in --heading 90 "a red bus".') from None
    for degrees, _ in headings:
        require_range("--heading", degrees, -3600, 3600)
    return headings


def _structure_picture(args: Namespace) -> PictureSource | None:
    if not args.structure:
        if args.kind != KINDS[0]:
            raise InputError("--kind says what --structure shows. Name a picture with it, or leave --kind out.")
        return None
    if args.contour_controlnet:
        raise InputError("--contour-controlnet reads a plan's lines. With --structure, name only --controlnet.")
    panorama = read_panorama(args.structure, backdrop_for(args.kind), exact=is_exact(args.kind))
    picture = PictureSource(panorama.pixels[None], args.kind, "--structure", panorama.covered)
    if picture.report:
        print(picture.report, file=sys.stderr)
    return picture

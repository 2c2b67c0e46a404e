"""`streetdiff generate`: a whole street from text."""

import sys
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from ..errors import InputError, require_range
from ..formats.folders import replacing
from ..formats.panoramas import read_panorama
from ..formats.street import street_files, write_street
from ..geometry.rigs import ring, sphere
from ..geometry.sphere import MAX_PANORAMA_WIDTH
from ..jobs.street import WholeStreet
from ..mini.architecture import BUNDLED_STAGES
from ..plan.plan import Plan
from ..plan.presets import PresetStreet
from ..prompts.places import Wording
from ..prompts.structure import KINDS, PictureSource, backdrop_for, is_exact
from .layouts import map_settings, plan_source, report_driving_side
from .loras import LORA_METAVAR, lora_choices, panorama_choice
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
    _add_panorama_options(parser)
    add_map_options(parser)


def _add_panorama_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("weights that know panoramas").add_argument
    add("--weights", help=f"a trained set: stage 3's folder, its -coupling file, or {BUNDLED_STAGES.name}")
    add("--coupling", type=float, help="how strongly views follow the panorama and each other (default: 1, as trained)")
    add("--panorama-lora", metavar=LORA_METAVAR, help="a 360 LoRA, for the draft alone, which is then 2:1")
    add("--panorama-prompt", default="", metavar="TEXT", help="its trigger words, put before the draft's prompt")


def _require_panorama_options(args: Namespace) -> None:
    if args.coupling is not None:
        require_range("--coupling", args.coupling, 0, 2)
        if not args.weights:
            raise InputError(
                "--coupling is the strength of trained weights. Name them with --weights, or leave it out."
            )
    if args.panorama_prompt and not args.panorama_lora:
        raise InputError("--panorama-prompt is a 360 LoRA's trigger. Name it with --panorama-lora, or leave it out.")
    if args.panorama_lora and args.weights:
        raise InputError("--weights bring their own panorama LoRA. Leave out either them or --panorama-lora.")


def run(args: Namespace) -> None:
    require_range("--size", args.size, 0, 2048)
    require_range("--width", args.width, 0, MAX_PANORAMA_WIDTH)
    headings = _headings(args)
    require_sampling(args)
    _require_panorama_options(args)
    if args.weights and args.coupling is None:
        args.coupling = 1.0
    picture, plan = _structure_picture(args), plan_source(args.plan or PresetStreet.preset).plan(map_settings(args))
    report_driving_side(plan)
    with replacing(args.out, street_files, overwrite=args.overwrite) as staging:
        _generate(args, headings, picture, plan, staging)
    print(args.out / "panorama.jpg")


def _generate(args: Namespace, headings: Headings, picture: PictureSource | None, plan: Plan, folder: Path) -> None:
    from tqdm import tqdm  # these come with the `cli` extra

    from . import painting

    parts = painting.model_of(args)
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
        street = painting.street_of(args, parts, job, headings, progress)

    is_planned = bool(structures) and not picture
    made_with = {
        **_weights_used(args),
        **{name: getattr(args, name) for name in ("prompt", "style", "negative", "seed")},
        "heading": headings,
        "plan": (args.plan or PresetStreet.preset) if is_planned else None,
        "credit": plan.credit,
        "hints": [{"kind": each.source.kind, "strength": each.strength, "end": each.end} for each in structures],
        "cfg": painting.cfg_of(args, parts),
        "seconds": round(time.perf_counter() - started, 2),
    }
    write_street(folder, street, ring(size), plan if is_planned else None, made_with)


def _weights_used(args: Namespace) -> dict[str, Any]:
    as_given = "variant", "controlnet", "contour_controlnet", "weights", "coupling", "panorama_prompt"
    panorama_lora = panorama_choice(args)
    return {
        "model": args.model or "mini",
        **{name: getattr(args, name) for name in as_given},
        "loras": [choice.reported() for choice in lora_choices(args)],
        "panorama_lora": panorama_lora and panorama_lora.reported(),
    }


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

"""The commands' painting: `generate`'s views and panorama, and `bev`'s cameras."""

import json
import sys
import time
from argparse import Namespace
from dataclasses import replace

import torch
from torch import Tensor
from tqdm import tqdm

from ..diffusers_backend.backend import DiffusersBackend
from ..diffusers_backend.controlnets import load_controlnets
from ..diffusers_backend.models import Parts, load_model
from ..errors import InputError
from ..formats.panoramas import gpano
from ..formats.views import write_views
from ..geometry.rigs import Rig, ring, sphere
from ..geometry.sphere import Sphere
from ..geometry.stitching import stitch_band
from ..maps.plan_file import plan_to_json
from ..metrics.consistency import detail, overlap_psnr, seam_ratio
from ..pictures import read_picture, write_picture
from ..prompts.headings import HeadingText
from ..prompts.places import STREET, Wording
from ..prompts.structure import PictureSource, Structure, backdrop_for, plan_structures
from ..sampling.backend import MINI
from ..sampling.carrying import CarryingSampler
from ..sampling.panorama import panorama_grid, sample_panoramas
from ..sampling.retouching import Retoucher
from ..sampling.views import ViewSampler, ViewSettings
from ..scene.plan import Plan
from ..scene.presets import Street
from ..scene.render import Scene
from .layouts import map_settings, plan_source
from .options import Painter

REPORT_VERSION = 1


def _structures(args: Namespace, parts: Parts, picture: PictureSource | None, plan: Plan) -> list[Structure]:
    main, lines = load_controlnets(parts, args.controlnet, args.contour_controlnet)
    if main is None and (picture or (args.plan and lines is None)):
        raise InputError(
            f"--plan and --structure need a ControlNet for {parts.family.name}. Name it with --controlnet."
        )
    if picture:
        if parts.family is MINI and picture.kind in ("depth", "tile") and not args.controlnet:
            raise InputError(
                f"--kind {picture.kind}: the mini reads only segmentations and lines. Name another --model."
            )
        return [Structure(main, picture)]
    return plan_structures(Scene(plan), main, lines)


def camera_painter(args: Namespace) -> Painter:
    parts = load_model(args.model)
    controls = load_controlnets(parts, args.controlnet, args.contour_controlnet)
    if not any(controls):
        raise InputError(f"A plan needs a ControlNet for {parts.family.name}. Name it with --controlnet.")
    cfg = parts.family.cfg if args.cfg is None else args.cfg

    @torch.inference_mode()
    def paint(plan: Plan, rig: Rig, prompt: str, seed: int) -> list[Tensor]:
        texts, scene = (parts.encode_text(prompt), parts.encode_text(args.negative)), Scene(plan)
        backend = DiffusersBackend(parts, *texts, args.steps, cfg, preset=args.preset)
        structures = plan_structures(scene, *controls)
        if args.independent:
            return ViewSampler(backend, rig, structures, ViewSettings(coupled=False)).sample(None, seed)[0].views
        draft = sample_panoramas(backend, panorama_grid(parts.family), structures, seed)
        return CarryingSampler(backend, rig, structures, ViewSettings()).sample(scene, draft, seed)[0].views

    return paint


@torch.inference_mode()
def generate(args: Namespace) -> None:
    pixels = read_picture(args.structure, backdrop_for(args.kind)) if args.structure else None
    picture = None if pixels is None else PictureSource(pixels[None], args.kind, "--structure")
    if picture and picture.report:
        print(picture.report, file=sys.stderr)
    plan = plan_source(args.plan or Street.preset).plan(map_settings(args))
    parts = load_model(args.model)
    structures, size = _structures(args, parts, picture, plan), args.size or parts.family.view_size
    if 0 < args.width < 4 * size:
        raise InputError(f"--width is below the panorama's own. Set it to {4 * size} or more, or lower --size.")
    rig = ring(size) if args.band else sphere(size)
    wording = Wording(args.prompt, args.style, args.sky, args.ground).by_place()
    places, negative = {place: parts.encode_text(t) for place, t in wording.items()}, parts.encode_text(args.negative)
    headings = [HeadingText(parts.encode_text(text), heading) for heading, text in args.heading if text.strip()]
    cfg = parts.family.cfg if args.cfg is None else args.cfg

    started = time.perf_counter()
    with tqdm(total=0, bar_format="{n:.1f} of {total} pictures, {elapsed}", disable=None) as progress:
        texts = places[STREET], negative
        backend = DiffusersBackend(parts, *texts, args.steps, cfg, headings, progress, places, args.preset)
        first = sample_panoramas(backend, panorama_grid(parts.family, 4 * args.size), structures, args.seed)
        settings = ViewSettings(rounds=1 if structures else 2, sample_size=args.size)
        (street,) = ViewSampler(backend, rig, structures, settings).sample(first, args.seed)
        raw, level = [street.raw_views[index] for index in range(len(ring()))], ring(size)
        if args.width:
            refiner = Retoucher(backend, rig, structures, replace(settings, refine_width=args.width))
            (street,) = refiner.sample(street.whole(rig)[None], None, args.seed)
    views = street.views[: len(level)]
    panorama = stitch_band(views, level) if args.band and not args.width else street.whole(rig)

    write_views(args.out / "views", street.views, rig)
    write_views(args.out / "raw", raw, level)
    if is_planned := bool(structures) and not picture:
        (args.out / "plan.json").write_text(plan_to_json(plan), "utf-8")
    write_picture(panorama, args.out / "panorama.jpg", gpano(Sphere.of(panorama)))
    report = {
        "streetdiff_report_version": REPORT_VERSION,
        "model": args.model or "mini",
        **{name: getattr(args, name) for name in ("prompt", "style", "negative", "heading", "seed")},
        "plan": (args.plan or Street.preset) if is_planned else None,
        "credit": plan.credit,
        "cfg": cfg,
        "seconds": round(time.perf_counter() - started, 2),
        "seam_ratio": round(seam_ratio(panorama), 3),
        "raw_overlap_psnr": round(overlap_psnr(raw, level), 2),
        "detail": round(detail(views, level), 4),
    }
    (args.out / "report.json").write_text(json.dumps(report, indent=2) + "\n")
    print(args.out / "panorama.jpg")

"""The models that the command's options name, as backends for the jobs. Importing diffusers takes seconds."""

from argparse import Namespace
from collections.abc import Sequence

import torch
from torch import Tensor
from tqdm import tqdm

from ..diffusers_backend.backend import DiffusersBackend
from ..diffusers_backend.controlnets import load_controlnets
from ..diffusers_backend.models import Parts, load_model
from ..errors import InputError
from ..geometry.rigs import Rig
from ..jobs.bev import Painter
from ..jobs.cameras import Cameras, paint_cameras
from ..jobs.independent import IndependentViews, paint_independently
from ..prompts.headings import HeadingText
from ..prompts.places import STREET, Wording
from ..prompts.structure import PictureSource, Structure, plan_structures
from ..sampling.backend import MINI
from ..scene.plan import Plan
from ..scene.render import Scene


@torch.inference_mode()
def backend_of(
    args: Namespace,
    parts: Parts,
    wording: Wording,
    headings: Sequence[tuple[float, str]] = (),
    progress: tqdm | None = None,
) -> DiffusersBackend:
    places = {place: parts.encode_text(text) for place, text in wording.by_place().items()}
    texts = places[STREET], parts.encode_text(args.negative)
    local = [HeadingText(parts.encode_text(text), heading) for heading, text in headings if text.strip()]
    cfg = parts.family.cfg if args.cfg is None else args.cfg
    return DiffusersBackend(parts, *texts, args.steps, cfg, local, progress, places, args.preset)


def structures_of(args: Namespace, parts: Parts, picture: PictureSource | None, plan: Plan) -> list[Structure]:
    main, lines = load_controlnets(parts, args.controlnet, args.contour_controlnet)
    if main is None and (picture or (args.plan and lines is None)):
        raise InputError(
            f"--plan and --structure need a ControlNet for {parts.family.name}. Name it with --controlnet."
        )
    if picture is None:
        return plan_structures(Scene(plan), main, lines)
    if parts.family is MINI and picture.kind in ("depth", "tile") and not args.controlnet:
        raise InputError(f"--kind {picture.kind}: the mini reads only segmentations and lines. Name another --model.")
    return [Structure(main, picture)]


def camera_painter(args: Namespace) -> Painter:
    parts = load_model(args.model)
    controls = load_controlnets(parts, args.controlnet, args.contour_controlnet)
    if not any(controls):
        raise InputError(f"A plan needs a ControlNet for {parts.family.name}. Name it with --controlnet.")

    @torch.inference_mode()
    def paint(plan: Plan, rig: Rig, prompt: str, seed: int) -> list[Tensor]:
        backend, structures = backend_of(args, parts, Wording(prompt)), plan_structures(Scene(plan), *controls)
        if args.independent:
            return paint_independently(backend, IndependentViews(structures=structures, seed=seed, rig=rig))[0].views
        return paint_cameras(backend, Cameras(structures=structures, seed=seed, rig=rig))[0].views

    return paint

"""The models that the command's options name, as backends for the jobs. Importing diffusers takes seconds."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

from ..diffusers_backend.backend import DiffusersBackend
from ..diffusers_backend.controlnets import load_controlnets, plan_guides
from ..diffusers_backend.lora_files import load_lora
from ..diffusers_backend.loras import CameraLora, Lora
from ..diffusers_backend.models import Parts, load_model
from ..diffusers_backend.trained import TrainedSet
from ..errors import InputError
from ..geometry.rigs import Rig
from ..geometry.stops import require_named
from ..jobs.bev import Painter
from ..jobs.cameras import Cameras, paint_cameras
from ..jobs.independent import IndependentViews, paint_independently
from ..jobs.street import WholeStreet, paint_street, paint_trained_street
from ..mini.architecture import BUNDLED_STAGES
from ..plan.plan import Plan
from ..prompts.headings import HeadingText
from ..prompts.places import STREET, Wording
from ..prompts.structure import PictureSource, Structure
from ..render.scene import Scene
from ..sampling.backend import MINI
from ..sampling.views import Street360
from .loras import CameraChoice, LoraChoice, camera_choices, lora_choices, panorama_choice

Headings = Sequence[tuple[float, str]]


def _lora(choice: LoraChoice, parts: Parts) -> Lora:
    return load_lora(choice.file, choice.option, parts, choice.strength)


def model_of(args: Namespace) -> Parts:
    """Under every --lora."""
    parts = load_model(args.model, args.variant)
    for choice in lora_choices(args):
        parts = parts.with_lora(_lora(choice, parts))
    return parts


def cfg_of(args: Namespace, parts: Parts) -> float:
    return parts.family.cfg if args.cfg is None else args.cfg


def _backend(
    args: Namespace, parts: Parts, wording: Wording, headings: Headings = (), progress: tqdm | None = None
) -> DiffusersBackend:
    places = {place: parts.encode_text(text) for place, text in wording.by_place().items()}
    texts = places[STREET], parts.encode_text(args.negative)
    local = [HeadingText(parts.encode_text(text), heading) for heading, text in headings if text.strip()]
    return DiffusersBackend(parts, *texts, args.steps, cfg_of(args, parts), local, progress, places, args.preset)


def structures_of(args: Namespace, parts: Parts, picture: PictureSource | None, plan: Plan) -> list[Structure]:
    main, lines = load_controlnets(parts, args.controlnet, args.contour_controlnet)
    if main is None and (picture or (args.plan and lines is None)):
        raise InputError(
            f"--plan and --structure need a ControlNet for {parts.family.name}. Name it with --controlnet."
        )
    if picture is None:
        return plan_guides(parts, Scene(plan), main, lines)
    if parts.family is MINI and picture.kind in ("depth", "tile") and not args.controlnet:
        raise InputError(f"--kind {picture.kind}: the mini reads only segmentations and lines. Name another --model.")
    return [Structure(main, picture)]


@torch.inference_mode()
def street_of(args: Namespace, parts: Parts, job: WholeStreet, headings: Headings, progress: tqdm) -> Street360:
    wording = Wording(args.prompt, args.style, args.sky, args.ground)
    backend, drafter = _backend(args, parts, wording, headings, progress), None
    if args.weights:
        path = BUNDLED_STAGES if args.weights == BUNDLED_STAGES.name else Path(args.weights)
        joint = TrainedSet.load(path, parts).joint(backend, args.coupling)
        return paint_trained_street(backend, joint, job)[0]
    if choice := panorama_choice(args):
        triggered = replace(wording, street=", ".join(filter(None, (args.panorama_prompt, args.prompt))))
        drafter = _backend(args, parts.with_lora(_lora(choice, parts)), triggered, headings, progress)
    return paint_street(backend, job, drafter)[0]


@torch.inference_mode()
def _camera_lora(choice: CameraChoice, parts: Parts) -> CameraLora:
    """As in the node, it changes the UNet alone."""
    in_unet = set(parts.unet.modules())
    if not (lora := [layer for layer in _lora(choice.lora, parts) if layer.base in in_unet]):
        raise InputError(f"--camera-lora {choice.lora.file}: it changes only the text encoder. Choose another.")
    return CameraLora(choice.camera, lora, parts.encode_text(choice.token) if choice.token.strip() else None)


def camera_painter(args: Namespace) -> Painter:
    parts = model_of(args)
    controls = load_controlnets(parts, args.controlnet, args.contour_controlnet)
    if not any(controls):
        raise InputError(f"A plan needs a ControlNet for {parts.family.name}. Name it with --controlnet.")
    camera_loras = [_camera_lora(choice, parts) for choice in camera_choices(args)]

    @torch.inference_mode()
    def paint(plan: Plan, rig: Rig, prompt: str, seed: int) -> list[Tensor]:
        for each in camera_loras:
            require_named(each.camera, rig, "--camera-lora")
        backend = replace(_backend(args, parts, Wording(prompt)), camera_loras=camera_loras)
        structures = plan_guides(parts, Scene(plan), *controls)
        if args.independent:
            return paint_independently(backend, IndependentViews(structures=structures, seed=seed, rig=rig))[0].views
        return paint_cameras(backend, Cameras(structures=structures, seed=seed, rig=rig))[0].views

    return paint

"""The sampler nodes."""

from dataclasses import fields
from typing import Any

import torch
from comfy_api.v0_0_2 import io
from torch import Tensor

from ..streetdiff_core.errors import InputError
from ..streetdiff_core.geometry.rigs import Rig, ring
from ..streetdiff_core.geometry.sphere import MAX_PANORAMA_WIDTH
from ..streetdiff_core.prompts.structure import Structure
from ..streetdiff_core.sampling.carrying import CarryingSampler
from ..streetdiff_core.sampling.joint import Ensemble, JointSampler
from ..streetdiff_core.sampling.panorama import (
    MAX_SAMPLED_WIDTH,
    panorama_beside,
    panorama_grid,
    sample_panoramas,
)
from ..streetdiff_core.sampling.presets import MAX_STEPS, SAMPLING_PRESETS, STANDARD
from ..streetdiff_core.sampling.retouching import Retoucher
from ..streetdiff_core.sampling.views import NEEDS_PLACES, Street360, ViewSampler, ViewSettings
from ..streetdiff_core.scene.plan import Plan
from ..streetdiff_core.scene.render import Scene
from .host.adapters import require_cameras
from .host.backend import SAMPLERS, SCHEDULERS, ComfyBackend
from .host.joint import JointComfy
from .host.progress import show_text
from .host.weights import Weights, require_weights
from .sockets import (
    CATEGORY,
    PlanType,
    RigType,
    StructureType,
    WeightsType,
    from_image,
    seed_input,
    to_image,
    to_image_list,
)


def _sampler_inputs(seed_tip: str) -> list[io.Input]:
    steps_tip = "0 takes the preset's. Any other number holds in every pass, as few-step checkpoints need."
    return [
        io.Model.Input("model", tooltip="The diffusion model, with any LoRAs and patches."),
        io.Conditioning.Input("positive", tooltip="The whole street, with any Heading Prompts chained on."),
        io.Conditioning.Input("negative", tooltip="What to keep out of the picture."),
        io.Vae.Input("vae", tooltip="The model's VAE."),
        StructureType.Input("structure", optional=True, tooltip="From Structure Prompt."),
        seed_input(seed_tip),
        io.Int.Input("steps", default=0, min=0, max=MAX_STEPS, tooltip=steps_tip),
        io.Float.Input("cfg", default=6.0, min=0, max=100, step=0.1, tooltip="Guidance, as in KSampler."),
        io.Combo.Input("sampler_name", options=SAMPLERS, default="euler", tooltip="As in KSampler."),
        io.Combo.Input("scheduler", options=SCHEDULERS, default="normal", tooltip="As in KSampler."),
        io.Int.Input("batch_size", default=1, min=1, max=64, tooltip="How many streets. Each takes the next seed."),
    ]


def _preset_input() -> io.Input:
    steps = ", ".join(
        f"{name} {preset.fresh_steps} and {preset.pass_steps}" for name, preset in SAMPLING_PRESETS.items()
    )
    tip = f"With steps at 0, the steps from pure noise and over a picture: {steps}."
    return io.Combo.Input("preset", options=list(SAMPLING_PRESETS), default=STANDARD, optional=True, tooltip=tip)


def _rig_input() -> io.Input:
    return RigType.Input("rig", optional=True, tooltip="The cameras. Default: the ring, at the model's size.")


def _sample_size_input() -> io.Input:
    tip = "Views are sampled at the area of this square. 0 suits the model: 512, or 1024 from SDXL on."
    return io.Int.Input("sample_size", default=0, min=0, max=4096, advanced=True, tooltip=tip)


def _outputs(streets: list[Street360], rig: Rig) -> tuple[list[Tensor], Rig, Tensor]:
    views = to_image_list([view for street in streets for view in street.views])
    return views, rig, torch.stack([street.whole(rig).movedim(0, -1) for street in streets])


class PanoBranch(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        size = {"default": 0, "min": 0, "max": MAX_SAMPLED_WIDTH}
        return io.Schema(
            node_id="StreetDiffPanoBranch",
            display_name="Pano Branch",
            category=CATEGORY,
            description="Samples a 360° panorama whose left and right edges meet.",
            inputs=[
                *_sampler_inputs("Picks the picture. Try seeds here before running the later nodes."),
                io.Int.Input("width", **size, tooltip="0 suits the model: 2048, or 512 for the mini."),
                io.Int.Input("height", **size, tooltip="0 is a quarter of the width: 45° above and below the horizon."),
                io.Boolean.Input("wrap", default=True, advanced=True, tooltip="Off gives KSampler's flat picture."),
                io.Boolean.Input("tiled_decode", default=False, advanced=True, tooltip="Decode with less memory."),
                _preset_input(),
            ],
            outputs=[io.Image.Output("panorama")],
        )

    @classmethod
    def execute(
        cls,
        seed: int,
        batch_size: int,
        width: int,
        height: int,
        wrap: bool,
        structure: tuple[Structure, ...] = (),
        **sampler: Any,
    ) -> io.NodeOutput:
        backend = ComfyBackend(**sampler)
        sphere = panorama_grid(backend.family, width, height)
        return io.NodeOutput(to_image(sample_panoramas(backend, sphere, structure, seed, batch_size, wrap)))


class MultiViewSampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="StreetDiffMultiViewSampler",
            display_name="Multi-View Sampler",
            category=CATEGORY,
            description="Paints a panorama through views that agree: all of it, under a mask, or finer.",
            inputs=[
                *_sampler_inputs("Varies the views' detail."),
                io.Image.Input("panorama", optional=True, tooltip="Any panorama. Without one, it is sampled first."),
                _rig_input(),
                WeightsType.Input(
                    "weights",
                    optional=True,
                    tooltip="With trained weights, all views are sampled together, once, and attend to each other.",
                ),
                PlanType.Input(
                    "plan",
                    optional=True,
                    tooltip="The structure's plan. Cameras keep their own positions, and its depth carries colours "
                    "from one to the next.",
                ),
                io.Float.Input(
                    "noise_level",
                    default=0,
                    min=0,
                    max=1,
                    step=0.01,
                    tooltip="How much the views may change, as a share of the noise range. 0 suits the job: 0.64, "
                    "0.35 to refine, and from nothing under a mask.",
                ),
                io.Int.Input(
                    "rounds",
                    default=0,
                    min=0,
                    max=4,
                    tooltip="How often each view is painted. 2 straightens a panorama that no structure led. "
                    "0 is 1, or 2 with neither a panorama nor a structure.",
                ),
                io.Boolean.Input("coupled", default=True, advanced=True, tooltip="Off samples each view on its own."),
                _sample_size_input(),
                io.Int.Input(
                    "views_at_once",
                    default=ViewSettings.views_at_once,
                    min=1,
                    max=64,
                    advanced=True,
                    tooltip="At most; fewer are taken if memory is short. The picture stays the same.",
                ),
                io.Mask.Input("mask", optional=True, tooltip="White is repainted. Every other pixel stays as it is."),
                io.Int.Input(
                    "refine_width",
                    default=0,
                    min=0,
                    max=MAX_PANORAMA_WIDTH,
                    optional=True,
                    tooltip="Above 0, the panorama is enlarged to this width and refined through narrower views.",
                ),
                io.Boolean.Input(
                    "repair", default=False, optional=True, tooltip="Repaint only the seam and the poles."
                ),
                _preset_input(),
            ],
            outputs=[io.Image.Output("views", is_output_list=True), RigType.Output("rig"), io.Image.Output("panorama")],
            hidden=[io.Hidden.unique_id],
        )

    @classmethod
    def execute(
        cls,
        seed: int,
        batch_size: int,
        structure: tuple[Structure, ...] = (),
        panorama: Tensor | None = None,
        rig: Rig | None = None,
        weights: Weights | None = None,
        plan: Plan | None = None,
        mask: Tensor | None = None,
        **options: Any,
    ) -> io.NodeOutput:
        settings = ViewSettings(
            **{field.name: options.pop(field.name, field.default) for field in fields(ViewSettings)}
        )
        backend = ComfyBackend(**options)
        rig = rig or ring(settings.sample_size or backend.family.view_size)
        start = None if panorama is None else from_image(panorama)
        require_cameras(backend.model, rig)
        if mask is not None or settings.refine_width or settings.repair:
            if weights is not None or plan is not None or not settings.coupled:
                raise InputError("mask, refine_width and repair need coupled on, and neither weights nor a plan.")
            masks = None if mask is None else mask.reshape(-1, *mask.shape[-2:]).float().cpu()
            streets = Retoucher(backend, rig, structure, settings).sample(start, masks, seed, batch_size)
        elif not settings.coupled or (weights is None and plan is None):
            streets = ViewSampler(backend, rig, structure, settings).sample(start, seed, batch_size)
            if len(streets[0].raw_views) < len(rig):
                show_text(f"Views with no horizon were not painted. {NEEDS_PLACES}.", cls.hidden.unique_id)
        elif plan is not None:
            if weights is not None:
                raise InputError(
                    "weights need cameras with one centre, and plan keeps each at its own. Disconnect one."
                )
            streets = CarryingSampler(backend, rig, structure, settings).sample(Scene(plan), start, seed, batch_size)
        else:
            joint = JointComfy(backend, backend, require_weights(weights, "caa", backend.model))
            sampler = JointSampler(joint, rig, Ensemble(backend.family, rig, None, settings.sample_size), [structure])
            streets = sampler.sample(seed, batch_size, start, settings.noise_level)
        return io.NodeOutput(*_outputs(streets, rig))


class PAMSampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        own = "The panorama branch's own. Default: the views'."
        return io.Schema(
            node_id="StreetDiffPAMSampler",
            display_name="PAM Sampler",
            category=CATEGORY,
            description="Samples views in lockstep with a panorama that they attend to. It needs trained weights.",
            inputs=[
                *_sampler_inputs("Picks the picture."),
                WeightsType.Input("weights", optional=True, tooltip="From Load StreetDiff Weights, after stage 3."),
                io.Model.Input("panorama_model", optional=True, tooltip="The same checkpoint, with the panorama LoRA."),
                io.Conditioning.Input("panorama_positive", optional=True, tooltip=own),
                io.Conditioning.Input("panorama_negative", optional=True, tooltip=own),
                StructureType.Input("panorama_structure", optional=True, tooltip=own),
                _rig_input(),
                io.Float.Input(
                    "coupling",
                    default=1,
                    min=0,
                    max=2,
                    step=0.05,
                    tooltip="How strongly views follow the panorama and each other. 1 is as trained.",
                ),
                _sample_size_input(),
                _preset_input(),
            ],
            outputs=[io.Image.Output("views", is_output_list=True), RigType.Output("rig"), io.Image.Output("panorama")],
        )

    @classmethod
    def execute(
        cls,
        seed: int,
        batch_size: int,
        coupling: float,
        sample_size: int,
        structure: tuple[Structure, ...] = (),
        panorama_structure: tuple[Structure, ...] = (),
        weights: Weights | None = None,
        rig: Rig | None = None,
        **options: Any,
    ) -> io.NodeOutput:
        own = {name: options.pop(f"panorama_{name}", options[name]) for name in ("model", "positive", "negative")}
        views, panorama = ComfyBackend(**options), ComfyBackend(**options | own)
        joint = JointComfy(views, panorama, require_weights(weights, "pam", views.model), coupling)
        rig = rig or ring(sample_size or views.family.view_size)
        ensemble = Ensemble(views.family, rig, panorama_beside(views.family, sample_size), sample_size)
        sampler = JointSampler(joint, rig, ensemble, [panorama_structure or structure, structure])
        return io.NodeOutput(*_outputs(sampler.sample(seed, batch_size), rig))

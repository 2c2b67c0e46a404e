"""What the sampler nodes share: their common inputs, and what is made of them."""

from collections.abc import Mapping, Sequence
from typing import Any

from comfy_api.v0_0_2 import io
from torch import Tensor

from ..streetdiff_core.errors import InputError
from ..streetdiff_core.geometry.rigs import Rig, ring
from ..streetdiff_core.geometry.stops import SAME_PLACE, is_centred, spread
from ..streetdiff_core.jobs.settings import LIMITS, ViewSampling
from ..streetdiff_core.sampling.painter import NEEDS_PLACES
from ..streetdiff_core.sampling.presets import MAX_STEPS, SAMPLING_PRESETS, STANDARD, Preset
from ..streetdiff_core.sampling.views import Street360
from .choices import CUSTOM, auto_input, choice_input, chosen, custom
from .host.backend import SAMPLERS, SCHEDULERS, ComfyBackend
from .host.progress import show_text
from .sockets import RigType, StructureType, from_image, seed_input, to_batch, to_image_list

Inputs = Mapping[str, Any]
USUAL_SCHEDULER = "normal"


def sampler_inputs(seed_tip: str, *, needs_structure: bool = False) -> list[io.Input]:
    counts = ", ".join(f"{name} {each.fresh_steps} and {each.pass_steps}" for name, each in SAMPLING_PRESETS.items())
    steps = io.Int.Input("steps", default=20, min=1, max=MAX_STEPS, tooltip="In every pass, as in KSampler.")
    presets: dict[str, list[io.Input]] = {name: [] for name in (STANDARD, *SAMPLING_PRESETS)}
    return [
        io.Model.Input("model", tooltip="The diffusion model, with any LoRAs and patches."),
        io.Conditioning.Input("positive", tooltip="What to paint, with any Heading Prompts chained on."),
        io.Conditioning.Input("negative", tooltip="What to keep out of the picture."),
        io.Vae.Input("vae", tooltip="The model's VAE."),
        StructureType.Input("structure", optional=not needs_structure, tooltip="From Structure Prompt."),
        io.Sigmas.Input("sigmas", optional=True, tooltip="A model's own schedule, instead of preset and scheduler."),
        seed_input(seed_tip),
        choice_input(
            "preset",
            f"The steps from pure noise and over a picture: {counts}. Few-step checkpoints need custom.",
            presets | {CUSTOM: [steps]},
        ),
        io.Float.Input("cfg", default=6.0, min=0, max=100, step=0.1, tooltip="Guidance, as in KSampler."),
        io.Combo.Input("sampler_name", options=SAMPLERS, default="euler", tooltip="As in KSampler."),
        io.Combo.Input("scheduler", options=SCHEDULERS, default=USUAL_SCHEDULER, tooltip="As in KSampler."),
        io.Int.Input("batch_size", default=1, min=1, max=64, tooltip="How many streets. Each takes the next seed."),
    ]


def noise_level_input(auto_tip: str, default: float) -> io.Input:
    low, high = LIMITS["noise_level"]
    tip = "Each pass starts from this share of the noise range."
    level = io.Float.Input("level", default=default, min=low, max=high, step=0.01, tooltip=tip)
    return auto_input("noise_level", f"How much the picture may change. Auto is {auto_tip}.", level)


def sample_size_input() -> io.Input:
    low, high = LIMITS["sample_size"]
    side = io.Int.Input("pixels", default=512, min=low, max=high, advanced=True, tooltip="The square's side.")
    tip = "Views are sampled at the area of this square. Auto suits the model: 512, or 1024 from SDXL on."
    return auto_input("sample_size", tip, side, advanced=True)


def views_at_once_input() -> io.Input:
    low, high = LIMITS["views_at_once"]
    tip = "At most; fewer are taken if memory is short. The picture stays the same."
    return io.Int.Input(
        "views_at_once", default=ViewSampling.views_at_once, min=low, max=high, advanced=True, tooltip=tip
    )


def rig_input() -> io.Input:
    return RigType.Input("rig", optional=True, tooltip="The cameras. Default: the ring, at the model's size.")


def view_outputs() -> list[io.Output]:
    return [
        io.Image.Output("views", is_output_list=True),
        RigType.Output("rig", tooltip="The cameras, where they were painted from."),
        io.Image.Output("panorama"),
    ]


def backend_of(inputs: Inputs) -> ComfyBackend:
    preset, scheduler = _schedule_of(inputs)
    shared = {key: inputs[key] for key in ("model", "vae", "positive", "negative", "cfg", "sampler_name")}
    return ComfyBackend(**shared, preset=preset, scheduler=scheduler, tiled_decode=inputs.get("tiled_decode", False))


def _schedule_of(inputs: Inputs) -> tuple[Preset, str | Tensor]:
    name, own = chosen(inputs, "preset")
    if (sigmas := inputs.get("sigmas")) is None:
        return Preset.custom(own["steps"]) if name == CUSTOM else SAMPLING_PRESETS[name], inputs["scheduler"]
    if (name, inputs["scheduler"]) != (STANDARD, USUAL_SCHEDULER):
        raise InputError(f"sigmas set the steps. Set preset to {STANDARD} and scheduler to {USUAL_SCHEDULER}.")
    if len(sigmas) < 2 or not (sigmas.diff() <= 0).all() or sigmas[-1] != 0 or not sigmas[0] > 0:
        raise InputError("sigmas must fall from pure noise to 0. Connect a scheduler's whole output.")
    return Preset.custom(len(sigmas) - 1), sigmas


def settings_of(inputs: Inputs, *automatic: str) -> dict[str, Any]:
    """The fields that all sampling jobs have, and the values of these `auto_input`s."""
    shared = {"structures": inputs.get("structure", ()), "seed": inputs["seed"], "batch_size": inputs["batch_size"]}
    return shared | {name: custom(inputs, name) for name in automatic}


def panoramas_of(inputs: Inputs) -> Tensor | None:
    return from_image(inputs["panorama"], "panorama") if "panorama" in inputs else None


def rig_of(inputs: Inputs, backend: ComfyBackend) -> Rig:
    return inputs.get("rig") or ring(custom(inputs, "sample_size") or backend.family.view_size)


def delivered(streets: Sequence[Street360], asked: Rig, node_id: str) -> io.NodeOutput:
    """The `view_outputs`. The node says where they differ from the rig that was asked for."""
    first, notices = streets[0], []
    if is_centred(first.rig) and spread(asked) > SAME_PLACE:
        notices.append("All cameras were painted from one centre, as the rig output has them. See Paint Cameras.")
    if len(asked) > 1 and len(first.raw_views) < len(asked):
        notices.append(f"Views of the sky and the ground were not painted. {NEEDS_PLACES}.")
    if notices:
        show_text("\n".join(notices), node_id)
    views = to_image_list([view for street in streets for view in street.views])
    return io.NodeOutput(views, first.rig, to_batch([street.whole() for street in streets]))

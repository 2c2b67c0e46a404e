"""Nodes that guide the samplers."""

from collections.abc import Callable
from typing import Any

from comfy_api.v0_0_2 import io, ui
from torch import Tensor

from ..streetdiff_core.errors import InputError
from ..streetdiff_core.jobs.structure import ALL_KINDS, TRANSFORMER_END, UNET_END, Control, Guiding, make_structure
from ..streetdiff_core.plan.plan import Plan
from ..streetdiff_core.prompts.headings import FEATHER, HeadingText
from ..streetdiff_core.prompts.places import Wording
from ..streetdiff_core.prompts.structure import Structure, backdrop_for
from .choices import auto_input, choice_input, chosen, custom
from .host.conditioning import with_heading, with_places
from .host.control import ControlNet
from .host.latents import Concatenated, Reference
from .host.patches import ModelPatch
from .host.progress import show_text
from .sockets import CATEGORY, PlanType, StructureType, from_image


class StreetPrompt(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        long = {"multiline": True, "dynamic_prompts": True}
        return io.Schema(
            node_id="StreetDiffStreetPrompt",
            display_name="Street Prompt",
            category=CATEGORY,
            description="The positive prompt for a full sphere: text for the street, the sky and the ground.",
            inputs=[
                io.Clip.Input("clip", tooltip="The model's text encoder."),
                io.String.Input("street", **long, tooltip="What stands round the horizon."),
                io.String.Input("style", **long, tooltip="Light, weather and medium. It is added to all three."),
                io.String.Input("sky", default=Wording.sky, tooltip="For views of only sky."),
                io.String.Input("ground", default=Wording.ground, tooltip="For views of only ground."),
            ],
            outputs=[io.Conditioning.Output()],
        )

    @classmethod
    def execute(cls, clip: Any, **texts: str) -> io.NodeOutput:
        return io.NodeOutput(with_places(clip, Wording(**texts)))


class HeadingPrompt(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="StreetDiffHeadingPrompt",
            display_name="Heading Prompt",
            category=CATEGORY,
            description="Adds text for one direction to the positive prompt. Chain one for each direction.",
            inputs=[
                io.Conditioning.Input("conditioning", tooltip="The positive prompt, or another Heading Prompt."),
                io.Clip.Input("clip", tooltip="The text encoder of the positive prompt."),
                io.String.Input("text", multiline=True, dynamic_prompts=True, tooltip="What is seen this way."),
                io.Float.Input(
                    "heading", default=0, min=-360, max=360, step=1, tooltip="Degrees right of the panorama's centre."
                ),
                io.Float.Input(
                    "spread",
                    default=HeadingText.spread,
                    min=FEATHER,
                    max=360,
                    step=1,
                    tooltip="How many degrees across the text applies.",
                ),
            ],
            outputs=[io.Conditioning.Output()],
        )

    @classmethod
    def execute(cls, conditioning: Any, clip: Any, text: str, heading: float, spread: float) -> io.NodeOutput:
        return io.NodeOutput(with_heading(conditioning, clip, text, heading, spread))


CONTROL_MODEL, CONCATENATED, REFERENCE = "control model", "concatenated latent", "reference latent"


def _control_input() -> io.Input:
    share = {"min": 0, "max": 1, "step": 0.01}
    strength_tip = "About 0.7 suits the first hint, and 0.5 a contour that is chained to it."
    end_tip = f"When it lets go. Auto is {UNET_END} on SD, {TRANSFORMER_END} on later models, 1 for tile and inpaint."
    settings = [
        io.Float.Input("strength", default=Structure.strength, min=0, max=10, step=0.05, tooltip=strength_tip),
        io.Float.Input("start_percent", default=0, **share, tooltip="When it starts: 0 is pure noise."),
        auto_input("end_percent", end_tip, io.Float.Input("percent", default=1, **share, tooltip="1 is the end.")),
    ]
    return choice_input(
        "control",
        "How the model gets the hint: through control_net or model_patch, beside its latent (Flux Depth and Canny), "
        "or as a reference picture (Flux 2 and editing models).",
        {CONTROL_MODEL: settings, CONCATENATED: [], REFERENCE: []},
    )


def _control_of(inputs: dict[str, Any]) -> tuple[Control, dict[str, Any]]:
    """The control, and its settings."""
    way, own = chosen(inputs, "control")
    kinds: dict[str, Callable[[Any], Control]] = {"control_net": ControlNet, "model_patch": ModelPatch}
    models = [kind(inputs[name]) for name, kind in kinds.items() if name in inputs]
    if way != CONTROL_MODEL:
        if models:
            raise InputError(f"control is {way}, which needs no control_net or model_patch. Disconnect it.")
        return Concatenated() if way == CONCATENATED else Reference(), {}
    if len(models) != 1:
        raise InputError("Connect either control_net or model_patch to a Structure Prompt, or choose another control.")
    return models[0], {"strength": own["strength"], "start": own["start_percent"], "end": custom(own, "end_percent")}


class StructurePrompt(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="StreetDiffStructurePrompt",
            display_name="Structure Prompt",
            category=CATEGORY,
            description="Guides the panorama and every view with its own hint, from a plan or a panoramic image.",
            inputs=[
                io.ControlNet.Input("control_net", optional=True, tooltip="For this kind of hint, or a union model."),
                PlanType.Input("plan", optional=True, tooltip="Hints are rendered from it for each camera."),
                io.Image.Input("image", optional=True, tooltip="Instead of a plan: a 2:1 sphere or a wider band."),
                StructureType.Input("structure", optional=True, tooltip="Another Structure Prompt to apply as well."),
                io.ModelPatch.Input("model_patch", optional=True, tooltip="Instead of control_net, as for Z-Image."),
                io.Combo.Input(
                    "kind",
                    options=list(ALL_KINDS),
                    tooltip="What the image is, or what to render. Auto suits the control model, and reads an image as "
                    "a segmentation. A contour or sketch may be dark on light or light on dark. Depth is white when "
                    "near. For tile, the image is the panorama that is being refined. inpaint needs no plan or image.",
                ),
                _control_input(),
            ],
            outputs=[StructureType.Output("structure")],
            hidden=[io.Hidden.unique_id],
        )

    @classmethod
    def execute(cls, kind: str, plan: Plan | None = None, image: Tensor | None = None, **inputs: Any) -> io.NodeOutput:
        (control, settings), pictures = _control_of(inputs), None
        if image is not None:
            pictures = from_image(image, "image", backdrop_for(kind))
        added, report = make_structure(Guiding(control=control, kind=kind, plan=plan, pictures=pictures, **settings))
        if report:
            show_text(report, cls.hidden.unique_id)
        return io.NodeOutput((*inputs.get("structure", ()), added), ui=ui.PreviewText(report))

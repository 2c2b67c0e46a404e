"""Nodes that lead the samplers."""

from typing import Any

from comfy_api.v0_0_2 import io, ui
from torch import Tensor

from ..streetdiff_core.errors import InputError
from ..streetdiff_core.prompts.headings import FEATHER, HeadingText
from ..streetdiff_core.prompts.places import Wording
from ..streetdiff_core.prompts.structure import KINDS, PictureSource, PlanSource, Structure, backdrop_for
from ..streetdiff_core.scene.plan import Plan
from ..streetdiff_core.scene.render import Scene
from .host.conditioning import with_heading, with_places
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


class StructurePrompt(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        share = {"min": 0, "max": 1, "step": 0.01, "advanced": True}
        return io.Schema(
            node_id="StreetDiffStructurePrompt",
            display_name="Structure Prompt",
            category=CATEGORY,
            description="Leads the panorama and every view with a ControlNet, from a plan or a panoramic image.",
            inputs=[
                io.ControlNet.Input("control_net", tooltip="A ControlNet for this kind of hint, or a union model."),
                PlanType.Input("plan", optional=True, tooltip="Hints are rendered from it for each camera."),
                io.Image.Input("image", optional=True, tooltip="Instead of a plan: a 2:1 sphere or a wider band."),
                StructureType.Input("structure", optional=True, tooltip="Another Structure Prompt to apply as well."),
                io.Combo.Input(
                    "kind",
                    options=list(KINDS),
                    tooltip="What the image is, or what to render. A segmentation has ADE20K or Cityscapes colours. "
                    "A contour or sketch may be dark on light or light on dark. Depth is white when near. "
                    "For a tile ControlNet, the image is the panorama that is being refined.",
                ),
                io.Float.Input(
                    "strength",
                    default=Structure.strength,
                    min=0,
                    max=10,
                    step=0.05,
                    tooltip="About 0.7 suits a segmentation, and 0.5 a contour that is chained to it.",
                ),
                io.Float.Input("start_percent", default=0, **share, tooltip="When it starts: 0 is pure noise."),
                io.Float.Input("end_percent", default=1, **share, tooltip="When it stops: 1 is the clean picture."),
            ],
            outputs=[StructureType.Output("structure")],
            hidden=[io.Hidden.unique_id],
        )

    @classmethod
    def execute(
        cls,
        control_net: Any,
        kind: str,
        strength: float,
        start_percent: float,
        end_percent: float,
        plan: Plan | None = None,
        image: Tensor | None = None,
        structure: tuple[Structure, ...] = (),
    ) -> io.NodeOutput:
        if plan is not None and image is None:
            source: PlanSource | PictureSource = PlanSource(Scene(plan), kind)
        elif image is not None and plan is None:
            source = PictureSource(from_image(image, "image", backdrop_for(kind)), kind)
        else:
            raise InputError("Connect either plan or image to a Structure Prompt. To use both, chain two of them.")
        added = Structure(control_net, source, strength, start_percent, end_percent)
        if source.report:
            show_text(source.report, cls.hidden.unique_id)
        return io.NodeOutput((*structure, added), ui=ui.PreviewText(source.report))

"""Nodes that go between panoramas and views."""

from typing import Any

from comfy_api.v0_0_2 import io
from torch import Tensor

from ..streetdiff_core.errors import InputError
from ..streetdiff_core.geometry.filters import stacked
from ..streetdiff_core.geometry.rigs import Rig, ring
from ..streetdiff_core.geometry.sphere import MAX_PANORAMA_WIDTH, Sphere
from ..streetdiff_core.jobs.extract import Extraction, extract_views
from ..streetdiff_core.jobs.paste import Pasting, paste_views
from ..streetdiff_core.jobs.stitch import BLENDS, SHAPES, Stitching, stitch_views
from .choices import custom
from .sockets import CATEGORY, RigType, from_image, from_image_list, pixels_input, singles, to_image, to_image_list

LABELS_TIP = "Copy the nearest pixel instead of blending, so that segmentation colours stay exact."


def _views_inputs() -> list[io.Input]:
    return [
        io.Image.Input("views", tooltip="One picture per camera, scene after scene, as a batch or a list."),
        RigType.Input("rig", optional=True, tooltip="The cameras of these views. Default: the ring of eight."),
    ]


def _default_ring(panoramas: Tensor) -> Rig:
    return ring(Sphere.of(panoramas).width // 4)


class ExtractViews(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="StreetDiffExtractViews",
            display_name="Extract Views",
            category=CATEGORY,
            description="What each camera of a rig sees of a panorama.",
            inputs=[
                io.Image.Input("panorama", tooltip="A 2:1 sphere, or a wider band round the horizon."),
                RigType.Input("rig", optional=True, tooltip="The cameras. Default: the ring, a quarter as wide."),
                io.Boolean.Input("labels", default=False, tooltip=LABELS_TIP),
            ],
            outputs=[io.Image.Output("views", is_output_list=True), RigType.Output("rig")],
        )

    @classmethod
    def execute(cls, panorama: Tensor, labels: bool, rig: Rig | None = None) -> io.NodeOutput:
        panoramas = from_image(panorama, "panorama")
        job = Extraction(panoramas=panoramas, rig=rig or _default_ring(panoramas), labels=labels)
        return io.NodeOutput(to_image_list(extract_views(job)), job.rig)


class Stitch(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        shape_tip = (
            "band: the latitudes that are covered all the way round. sphere: 2:1, black where unseen. "
            "Auto is a band if the views fill one and show little else."
        )
        blend_tip = "Whether to even out overlapping views' brightness and colour. labels never mixes two colours."
        return io.Schema(
            node_id="StreetDiffStitch",
            display_name="Stitch",
            category=CATEGORY,
            description="Joins a rig's views into a panorama. The mask is white where a view covers it.",
            is_input_list=True,
            inputs=[
                *_views_inputs(),
                io.Combo.Input("shape", options=list(SHAPES), tooltip=shape_tip),
                pixels_input("width", "Of the panorama. Auto keeps the views' detail.", 2048, MAX_PANORAMA_WIDTH),
                io.Combo.Input("blend", options=list(BLENDS), tooltip=blend_tip),
            ],
            outputs=[io.Image.Output("panorama"), io.Mask.Output("coverage")],
        )

    @classmethod
    def execute(cls, views: list[Tensor], **lists: Any) -> io.NodeOutput:
        inputs = singles(lists)
        job = Stitching(
            views=from_image_list(views, "views"),
            rig=inputs.get("rig") or ring(),
            shape=inputs["shape"],
            width=custom(inputs, "width"),
            blend=inputs["blend"],
        )
        panoramas, covered = stitch_views(job)
        return io.NodeOutput(to_image(panoramas), covered.expand(len(panoramas), -1, -1).contiguous())


class PasteViews(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="StreetDiffPasteViews",
            display_name="Paste Views",
            category=CATEGORY,
            description="Puts edited views back into their panorama. It keeps its size, and takes only what changed.",
            is_input_list=True,
            inputs=[
                io.Image.Input("panorama", tooltip="The panorama that the views came from."),
                *_views_inputs(),
                io.Boolean.Input("labels", default=False, tooltip=LABELS_TIP),
            ],
            outputs=[io.Image.Output("panorama"), io.Mask.Output("pasted", tooltip="White where a view was pasted.")],
        )

    @classmethod
    def execute(cls, panorama: list[Tensor], views: list[Tensor], **lists: Any) -> io.NodeOutput:
        if len({image.shape[1:3] for image in panorama}) > 1:
            raise InputError("panorama got a list of different sizes. Use one node for each.")
        inputs, panoramas = singles(lists), stacked(from_image_list(panorama, "panorama"))
        rig = inputs.get("rig") or _default_ring(panoramas)
        job = Pasting(panoramas=panoramas, views=from_image_list(views, "views"), rig=rig, labels=inputs["labels"])
        pasted, taken = paste_views(job)
        return io.NodeOutput(to_image(pasted), taken)

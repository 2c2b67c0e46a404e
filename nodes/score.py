"""The node that measures a result."""

from collections.abc import Sequence
from typing import Any

from comfy_api.v0_0_2 import io, ui
from torch import Tensor

from ..streetdiff_core.metrics.summary import NAMES, summary
from .host.progress import show_text
from .sockets import CATEGORY, RigType, from_image_list, singles


class Score(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="StreetDiffScore",
            display_name="Score",
            category=CATEGORY,
            description="Measures the seam, how well views agree, their detail, and how much of the sphere is covered.",
            is_input_list=True,
            is_output_node=True,
            inputs=[
                io.Image.Input("panorama", optional=True, tooltip="Gives the seam, the coverage and the detail."),
                io.Image.Input("views", optional=True, tooltip="Give the overlap too. One picture per camera."),
                RigType.Input("rig", optional=True, tooltip="The cameras of the views. Default: the ring of eight."),
            ],
            outputs=[*(io.Float.Output(name) for name in NAMES), io.String.Output("report")],
            hidden=[io.Hidden.unique_id],
        )

    @classmethod
    def execute(cls, panorama: Sequence[Tensor] = (), views: Sequence[Tensor] = (), **lists: Any) -> io.NodeOutput:
        pictures = from_image_list(panorama, "panorama"), from_image_list(views, "views")
        figures = summary(*pictures, singles(lists).get("rig"))
        report = "\n".join(f"{name}: {value:.4g}" for name, value in figures.items())
        show_text(report, cls.hidden.unique_id)
        return io.NodeOutput(*(figures.get(name, 0.0) for name in NAMES), report, ui=ui.PreviewText(report))

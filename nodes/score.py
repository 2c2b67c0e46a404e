"""The node that measures a result."""

from collections.abc import Sequence
from typing import Any

from comfy_api.v0_0_2 import io, ui
from torch import Tensor

from ..streetdiff_core.jobs.score import FIGURES, Figure, Missing, Scoring, describe, score
from .host.progress import show_text, stopping
from .sockets import CATEGORY, RigType, from_image_list, singles


def _output(name: str, figure: Figure) -> Any:
    """A missing figure stops only the nodes that are wired to it."""
    return stopping(f"Score's {describe(name, figure)}") if isinstance(figure, Missing) else figure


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
                RigType.Input(
                    "rig",
                    optional=True,
                    tooltip="The views' cameras, or those that take a panorama's detail. Default: the ring of eight.",
                ),
            ],
            outputs=[*(io.Float.Output(name) for name in FIGURES), io.String.Output("report")],
            hidden=[io.Hidden.unique_id],
        )

    @classmethod
    def execute(cls, panorama: Sequence[Tensor] = (), views: Sequence[Tensor] = (), **lists: Any) -> io.NodeOutput:
        job = Scoring(
            panoramas=from_image_list(panorama, "panorama"),
            views=from_image_list(views, "views"),
            rig=singles(lists).get("rig"),
        )
        figures = score(job).items()
        report = "\n".join(describe(name, figure) for name, figure in figures)
        show_text(report, cls.hidden.unique_id)
        return io.NodeOutput(*(_output(name, figure) for name, figure in figures), report, ui=ui.PreviewText(report))

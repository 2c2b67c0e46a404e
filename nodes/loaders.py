"""Nodes for what comes with the pack."""

from pathlib import Path

from comfy_api.v0_0_2 import io, ui

from ..streetdiff_core.errors import require_choice
from ..streetdiff_core.pictures import read_picture
from .host.mini import load_mini_objects
from .sockets import CATEGORY, to_image

SAMPLES = {path.stem: path for path in sorted((Path(__file__).parents[1] / "workflows" / "samples").glob("*.png"))}


class MiniLoader(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="StreetDiffMiniLoader",
            display_name="Load Mini Model",
            category=CATEGORY,
            description="The bundled toy model: 128 px streets with no download. It knows only a few dozen words.",
            outputs=[
                io.Model.Output(),
                io.Clip.Output(),
                io.Vae.Output(),
                io.ControlNet.Output(tooltip="It reads both segmentations and contours."),
            ],
        )

    @classmethod
    def execute(cls) -> io.NodeOutput:
        return io.NodeOutput(*load_mini_objects())


class SampleImage(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="StreetDiffSampleImage",
            display_name="Sample Image",
            category=CATEGORY,
            description="A bundled panoramic structure image. Replace this node with Load Image to use your own.",
            inputs=[io.Combo.Input("sample", options=list(SAMPLES), tooltip="Which picture.")],
            outputs=[io.Image.Output()],
        )

    @classmethod
    def execute(cls, sample: str) -> io.NodeOutput:
        require_choice("sample", sample, SAMPLES)
        image = to_image(read_picture(SAMPLES[sample])[None])
        return io.NodeOutput(image, ui=ui.PreviewImage(image, cls=cls))

"""The node that samples a draft."""

from typing import Any

from comfy_api.v0_0_2 import io

from ..streetdiff_core.jobs.draft import TRANSFORMER_START, UNET_START, Draft, sample_draft
from ..streetdiff_core.sampling.panorama import MAX_SAMPLED_WIDTH
from .sampling import backend_of, noise_level_input, panoramas_of, sampler_inputs, settings_of
from .sockets import CATEGORY, pixels_input, to_image


class PanoBranch(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        start_tip = "A picture to start from. A plan's shaded render gives any model true 360° geometry."
        level_tip = f"pure noise, or over a panorama {UNET_START} on SD and {TRANSFORMER_START} on later models"
        height_tip = "Auto follows the panorama, or is a quarter of the width: 45° above and below the horizon."
        return io.Schema(
            node_id="StreetDiffPanoBranch",
            display_name="Pano Branch",
            category=CATEGORY,
            description="Samples a 360° panorama whose left and right edges meet.",
            inputs=[
                *sampler_inputs("Picks the picture. Try seeds here before running the later nodes."),
                io.Image.Input("panorama", optional=True, tooltip=start_tip),
                noise_level_input(level_tip, TRANSFORMER_START),
                pixels_input("width", "Auto suits the model: 2048, or 512 for the mini.", 2048, MAX_SAMPLED_WIDTH),
                pixels_input("height", height_tip, 512, MAX_SAMPLED_WIDTH),
                io.Boolean.Input("wrap", default=True, advanced=True, tooltip="Off gives KSampler's flat picture."),
                io.Boolean.Input("tiled_decode", default=False, advanced=True, tooltip="Decode with less memory."),
            ],
            outputs=[io.Image.Output("panorama")],
        )

    @classmethod
    def execute(cls, **inputs: Any) -> io.NodeOutput:
        settings = settings_of(inputs, "width", "height", "noise_level")
        job = Draft(**settings, wrap=inputs["wrap"], panoramas=panoramas_of(inputs))
        return io.NodeOutput(to_image(sample_draft(backend_of(inputs), job)))

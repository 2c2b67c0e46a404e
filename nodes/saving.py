"""The node that shows and saves panoramas."""

from typing import Any

from comfy_api.v0_0_2 import io
from torch import Tensor

from ..streetdiff_core.jobs.export import LAYOUTS, PREVIEW_ONLY, Export, export
from .choices import choice_input, chosen
from .host.saving import HostStore, workflow_texts
from .sockets import CATEGORY, from_image


class Save360(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        quality = io.Int.Input("quality", default=95, min=1, max=100, tooltip="Higher is larger and more exact.")
        formats = {"png": [], "jpeg": [quality], "webp": [quality], PREVIEW_ONLY: []}
        return io.Schema(
            node_id="StreetDiffSave360",
            display_name="View and Save 360",
            category=CATEGORY,
            description="Look round a panorama, and save it with 360° metadata or as a cubemap.",
            search_aliases=["preview 360", "panorama viewer", "cubemap", "skybox"],
            is_output_node=True,
            inputs=[
                io.Image.Input("panorama", tooltip="A 2:1 sphere, or a wider band round the horizon."),
                io.String.Input("filename_prefix", default="StreetDiff/panorama", tooltip="As in Save Image."),
                choice_input("format", "PNG and WebP hold the workflow too.", formats),
                io.Combo.Input("layout", options=list(LAYOUTS), tooltip="One picture, or a cubemap for a game engine."),
            ],
            hidden=[io.Hidden.prompt, io.Hidden.extra_pnginfo],
        )

    @classmethod
    def execute(cls, panorama: Tensor, filename_prefix: str, layout: str, **inputs: Any) -> io.NodeOutput:
        format, options = chosen(inputs, "format")
        job = Export(
            panoramas=from_image(panorama, "panorama"),
            prefix=filename_prefix,
            format=format,
            layout=layout,
            texts=workflow_texts(cls.hidden),
            **options,
        )
        done = export(job, HostStore())
        shown = [{"picture": preview, "max_pitch": job.sphere.max_pitch} for preview in done.previews]
        return io.NodeOutput(ui={"images": done.files, "streetdiff_360": shown})

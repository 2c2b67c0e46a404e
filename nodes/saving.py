"""The node that shows and saves panoramas."""

from typing import Any

from comfy_api.v0_0_2 import io
from torch import Tensor

from ..streetdiff_core.errors import InputError, require_choice
from ..streetdiff_core.formats.cubemaps import LAYOUTS
from ..streetdiff_core.formats.panoramas import gpano
from ..streetdiff_core.geometry.sphere import Sphere
from .choices import choice_input, chosen
from .host.saving import save_numbered, save_preview, workflow_texts
from .sockets import CATEGORY, from_image

PREVIEW_ONLY = "preview only"
SUFFIXES = {"png": "png", "jpeg": "jpg", "webp": "webp", PREVIEW_ONLY: ""}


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
        require_choice("layout", layout, LAYOUTS)
        if format == PREVIEW_ONLY and layout != "panorama":
            raise InputError(f"layout is {layout}, but {PREVIEW_ONLY} saves nothing. Choose a format, or panorama.")
        pictures, saved = from_image(panorama, "panorama"), []
        sphere = Sphere.of(pictures)
        options["texts"] = workflow_texts(cls.hidden)
        options["xmp"] = gpano(sphere) if layout == "panorama" else b""
        for number, picture in enumerate(pictures if format != PREVIEW_ONLY else ()):
            prefix = filename_prefix.replace("%batch_num%", str(number))
            saved += save_numbered(LAYOUTS[layout](picture), prefix, SUFFIXES[format], **options)
        shown = [{"picture": save_preview(picture), "max_pitch": sphere.max_pitch} for picture in pictures]
        return io.NodeOutput(ui={"images": saved, "streetdiff_360": shown})

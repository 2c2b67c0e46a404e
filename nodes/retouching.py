"""The nodes that work on a finished panorama."""

from typing import Any

from comfy_api.v0_0_2 import io
from torch import Tensor

from ..streetdiff_core.errors import InputError
from ..streetdiff_core.geometry.sphere import MAX_PANORAMA_WIDTH
from ..streetdiff_core.jobs.refine import Refine, refine
from ..streetdiff_core.jobs.repaint import Aimed, Masked, Region, Repaint, SeamAndPoles, around_photos, repaint
from .choices import choice_input, chosen, custom
from .sampling import (
    Inputs,
    backend_of,
    noise_level_input,
    panoramas_of,
    sample_size_input,
    sampler_inputs,
    settings_of,
    views_at_once_input,
)
from .sockets import CATEGORY, RigType, from_image, from_mask, pixels_input, to_batch

MASK, VIEW, SEAM_AND_POLES, AROUND_PHOTOS = "mask", "view", "seam and poles", "around photos"
MAX_PHOTOS = 32


def _region_input() -> io.Input:
    photo = io.Image.Input("photo", tooltip="One for each camera, in the rig's order.")
    photos = io.Autogrow.Input("photos", io.Autogrow.TemplatePrefix(photo, "photo", 1, MAX_PHOTOS))
    options: dict[str, list[io.Input]] = {
        MASK: [io.Mask.Input("mask", tooltip="White is repainted.")],
        VIEW: [RigType.Input("rig", tooltip="From Aim Camera. Chained cameras are painted in turn.")],
        SEAM_AND_POLES: [],
        AROUND_PHOTOS: [
            RigType.Input("rig", tooltip="From Aim Camera: how the photos were taken."),
            photos,
            pixels_input("width", "Of the sphere. Auto keeps the photos' detail.", 4096, MAX_PANORAMA_WIDTH),
        ],
    }
    # The front end cannot show an option that has only sockets.
    with_widgets = {name: [*own, views_at_once_input()] for name, own in options.items()}
    return choice_input("region", "What to paint. Every other pixel stays as it is.", with_widgets)


def _region_of(inputs: Inputs) -> tuple[Tensor, Region]:
    """The panoramas (B, 3, H, W), and the part of them to paint."""
    (kind, own), panoramas = chosen(inputs, "region"), panoramas_of(inputs)
    if kind == AROUND_PHOTOS:
        if panoramas is not None:
            raise InputError("panorama: around photos makes a new one. Disconnect it, or choose another region.")
        photos = [picture for name, image in own["photos"].items() for picture in from_image(image, name)]
        return around_photos(photos, own["rig"], custom(own, "width"))
    if panoramas is None:
        raise InputError(f"panorama: connect the one whose {kind} to repaint.")
    if kind == MASK:
        return panoramas, Masked(from_mask(own["mask"]))
    return panoramas, Aimed(own["rig"]) if kind == VIEW else SeamAndPoles()


class Repaint360(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="StreetDiffRepaint360",
            display_name="Repaint 360",
            category=CATEGORY,
            description="Repaints a panorama's mask, aimed view, or seam and poles. It also extends photos to 360°.",
            search_aliases=["inpaint 360", "outpaint", "photo to 360", "repair seam"],
            inputs=[
                *sampler_inputs("Picks what is painted."),
                io.Image.Input("panorama", optional=True, tooltip="The picture to change. Photos need none."),
                _region_input(),
                noise_level_input("0.64 for a view, and keeps nothing of any other region", 0.8),
                sample_size_input(),
            ],
            outputs=[io.Image.Output("panorama")],
        )

    @classmethod
    def execute(cls, **inputs: Any) -> io.NodeOutput:
        (panoramas, region), settings = _region_of(inputs), settings_of(inputs, "noise_level", "sample_size")
        job = Repaint(**settings, panoramas=panoramas, region=region, views_at_once=inputs["region"]["views_at_once"])
        return io.NodeOutput(to_batch(repaint(backend_of(inputs), job)))


class Refine360(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="StreetDiffRefine360",
            display_name="Refine 360",
            category=CATEGORY,
            description="Enlarges a panorama and paints finer detail into it, through narrow views.",
            search_aliases=["upscale 360", "8K"],
            inputs=[
                *sampler_inputs("Varies the detail."),
                io.Image.Input("panorama", tooltip="A 2:1 sphere, or a wider band round the horizon."),
                pixels_input("width", "Of the result. Auto is twice the panorama's.", 4096, MAX_PANORAMA_WIDTH),
                noise_level_input("0.35, or 0.6 under a tile Structure Prompt", 0.35),
                sample_size_input(),
                views_at_once_input(),
            ],
            outputs=[io.Image.Output("panorama")],
        )

    @classmethod
    def execute(cls, panorama: Tensor, views_at_once: int, **inputs: Any) -> io.NodeOutput:
        settings = settings_of(inputs, "width", "noise_level", "sample_size")
        job = Refine(**settings, panoramas=from_image(panorama, "panorama"), views_at_once=views_at_once)
        return io.NodeOutput(to_batch(refine(backend_of(inputs), job)))

"""Nodes for rigs, and for going between panoramas and views."""

from typing import Any

import torch
from comfy_api.v0_0_2 import io
from torch import Tensor

from ..streetdiff_core.errors import InputError
from ..streetdiff_core.geometry.cameras import MAX_VIEW_SIZE
from ..streetdiff_core.geometry.projection import extract
from ..streetdiff_core.geometry.rigs import MAX_CAMERAS, RIG_PRESETS, Rig, one_view, ring
from ..streetdiff_core.geometry.sphere import MAX_PANORAMA_WIDTH, Sphere
from ..streetdiff_core.geometry.stitching import by_camera, covered_band, natural_width, paste, stitch
from ..streetdiff_core.maps.sources import read_rig
from .host.files import input_file, input_names
from .sockets import CATEGORY, RigType, from_image, single, to_image, to_image_list

ONE_VIEW = "one view"
LABELS_TIP = "Copy the nearest pixel instead of blending, so that segmentation colours stay exact."


class CameraRig(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="StreetDiffCameraRig",
            display_name="Camera Rig",
            category=CATEGORY,
            description="Pinhole cameras: the ring of eight, the whole sphere, one view, a car's six, or your own.",
            inputs=[
                io.Combo.Input(
                    "rig",
                    options=[*RIG_PRESETS, ONE_VIEW, *input_names(".json")],
                    tooltip="A preset, or a rig or drive file in ComfyUI's input folder.",
                ),
                io.Int.Input(
                    "size",
                    default=0,
                    min=0,
                    max=MAX_VIEW_SIZE,
                    tooltip="Each view's longer side in pixels. 0 is the file's own sizes, or 512 for a preset.",
                ),
                io.Int.Input(
                    "stops",
                    default=1,
                    min=1,
                    max=MAX_CAMERAS,
                    optional=True,
                    tooltip="Repeats the cameras along a path.",
                ),
                io.Float.Input(
                    "stop_spacing",
                    default=5,
                    min=-100,
                    max=100,
                    optional=True,
                    tooltip="Metres forward from one stop to the next.",
                ),
                io.Float.Input(
                    "stop_turn",
                    default=0,
                    min=-180,
                    max=180,
                    optional=True,
                    advanced=True,
                    tooltip="Degrees to the right at each stop.",
                ),
                io.Float.Input(
                    "heading",
                    default=0,
                    min=-360,
                    max=360,
                    step=1,
                    optional=True,
                    tooltip="Of one view: degrees right of the panorama's centre.",
                ),
                io.Float.Input(
                    "pitch",
                    default=0,
                    min=-90,
                    max=90,
                    step=1,
                    optional=True,
                    tooltip="Of one view: degrees above the horizon.",
                ),
                io.Float.Input(
                    "fov",
                    default=70,
                    min=1,
                    max=150,
                    step=1,
                    optional=True,
                    tooltip="Of one view: degrees from side to side. A phone's main camera, held level, has about 70.",
                ),
                io.Image.Input("photo", optional=True, tooltip="One view takes this picture's size."),
                RigType.Input("earlier", optional=True, tooltip="Another rig, whose cameras come first."),
            ],
            outputs=[RigType.Output("rig")],
        )

    @classmethod
    def validate_inputs(cls, rig: str) -> bool:
        return True  # `execute` names a missing file better than the stock check does

    @classmethod
    def fingerprint_inputs(cls, rig: str, **_others: Any) -> Any:
        return None if rig in (*RIG_PRESETS, ONE_VIEW) else input_file("rig", rig).stat().st_mtime_ns

    @classmethod
    def execute(
        cls,
        rig: str,
        size: int,
        stops: int = 1,
        stop_spacing: float = 5,
        stop_turn: float = 0,
        heading: float = 0,
        pitch: float = 0,
        fov: float = 70,
        photo: Tensor | None = None,
        earlier: Rig | None = None,
    ) -> io.NodeOutput:
        if rig == ONE_VIEW:
            chosen = one_view(heading, pitch, fov, *(() if photo is None else (photo.shape[2], photo.shape[1])))
        elif heading or pitch or photo is not None:
            raise InputError(f"heading, pitch and photo aim a single camera. Set rig to {ONE_VIEW!r}, or clear them.")
        else:
            chosen = read_rig(rig if rig in RIG_PRESETS else str(input_file("rig", rig)))
        chosen = chosen.sized(size).along_path(stops, stop_spacing, stop_turn)
        return io.NodeOutput(chosen if earlier is None else earlier.joined(chosen))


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
        pictures = from_image(panorama)
        rig = rig or ring(Sphere.of(pictures).width // 4)
        views = extract(pictures, rig.cameras, nearest=labels, blank_outside=True)
        return io.NodeOutput(to_image_list([view for scene in zip(*views, strict=True) for view in scene]), rig)


class Stitch(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="StreetDiffStitch",
            display_name="Stitch",
            category=CATEGORY,
            description="Joins a rig's views into a panorama. The mask is white where a view covers it.",
            is_input_list=True,
            inputs=[
                io.Image.Input("views", tooltip="One picture per camera, scene after scene, as a batch or a list."),
                RigType.Input("rig", optional=True, tooltip="The cameras of these views. Default: the ring of eight."),
                io.Combo.Input(
                    "shape",
                    options=["band", "sphere"],
                    tooltip="band: the latitudes that are covered all the way round. sphere: 2:1, black where unseen.",
                ),
                io.Int.Input(
                    "width", default=0, min=0, max=MAX_PANORAMA_WIDTH, tooltip="In pixels. 0 keeps the views' detail."
                ),
                io.Boolean.Input(
                    "match_exposure", default=True, tooltip="Even out brightness and colour between overlapping views."
                ),
                io.Boolean.Input("labels", default=False, advanced=True, tooltip=LABELS_TIP),
                io.Image.Input(
                    "background",
                    optional=True,
                    tooltip="The panorama that the views came from. It keeps its size, and takes only what was edited.",
                ),
            ],
            outputs=[io.Image.Output("panorama"), io.Mask.Output("coverage")],
        )

    @classmethod
    def execute(cls, views: list[Tensor], **lists: list[Any]) -> io.NodeOutput:
        backgrounds = [from_image(image) for image in lists.pop("background", ())]
        options = {name: single(name, values) for name, values in lists.items()}
        rig = options.get("rig") or ring()
        batches = by_camera([picture for image in views for picture in from_image(image)], rig)
        if backgrounds:
            pasted, taken = paste(batches, rig, torch.cat(backgrounds), nearest=options["labels"])
            return io.NodeOutput(to_image(pasted), taken)
        width = options["width"] or natural_width(batches, rig)
        sphere = covered_band(rig, width) if options["shape"] == "band" else Sphere.spanning(width)
        panoramas, covered = stitch(
            batches, rig, sphere, match_exposure=options["match_exposure"], nearest=options["labels"]
        )
        return io.NodeOutput(to_image(panoramas), covered.repeat(len(panoramas), 1, 1))

"""The nodes that choose cameras."""

from collections.abc import Mapping
from typing import Any

from comfy_api.v0_0_2 import io
from torch import Tensor

from ..streetdiff_core.geometry.cameras import MAX_VIEW_SIZE
from ..streetdiff_core.geometry.rigs import MAX_CAMERAS, RIG_PRESETS
from ..streetdiff_core.jobs.aim import FOCAL_LENGTH, FOCAL_LIMITS, FOV_LIMITS, HORIZONTAL, LONGER_SIDE, Aim, aim_camera
from ..streetdiff_core.jobs.rig import Placement, place_rig
from ..streetdiff_core.maps.sources import read_rig
from .choices import choice_input, chosen, custom
from .host.files import input_file, input_names
from .sockets import CATEGORY, RigType, pixels_input

ONE_STOP, SEVERAL_STOPS = "one", "several"


def _placement_inputs(size_tip: str) -> list[io.Input]:
    path = [
        io.Int.Input("count", default=2, min=2, max=MAX_CAMERAS, tooltip="How many stops."),
        io.Float.Input("spacing", default=5, min=-100, max=100, tooltip="Metres forward from one stop to the next."),
        io.Float.Input("turn", default=0, min=-180, max=180, tooltip="Degrees to the right at each stop."),
    ]
    return [
        pixels_input("size", f"Each view's longer side. Auto is {size_tip}.", 512, MAX_VIEW_SIZE),
        choice_input("stops", "Several repeat the cameras along a path.", {ONE_STOP: [], SEVERAL_STOPS: path}),
        RigType.Input("earlier", optional=True, tooltip="Another rig, whose cameras come first."),
    ]


def _placement_of(inputs: Mapping[str, Any]) -> Placement:
    return Placement(size=custom(inputs, "size"), **chosen(inputs, "stops")[1], earlier=inputs.get("earlier"))


class CameraRig(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        rigs = [*RIG_PRESETS, *input_names(".json")]
        return io.Schema(
            node_id="StreetDiffCameraRig",
            display_name="Camera Rig",
            category=CATEGORY,
            description="Pinhole cameras: the ring of eight, the whole sphere, a car's six, or your own.",
            inputs=[
                io.Combo.Input(
                    "rig", options=rigs, tooltip="A built-in rig, or a rig or drive file in the input folder."
                ),
                *_placement_inputs("a file's own sizes, or 512"),
            ],
            outputs=[RigType.Output("rig")],
        )

    @classmethod
    def validate_inputs(cls, rig: str, size: Any = None, stops: Any = None) -> bool:
        """The host passes every choice. With `**others` here, it would check no input's range."""
        return True  # `execute` names a missing file better than the stock check does

    @classmethod
    def fingerprint_inputs(cls, rig: str, **_others: Any) -> Any:
        return None if rig in RIG_PRESETS else input_file("rig", rig).stat().st_mtime_ns

    @classmethod
    def execute(cls, rig: str, **inputs: Any) -> io.NodeOutput:
        cameras = read_rig(rig if rig in RIG_PRESETS else str(input_file("rig", rig)))
        return io.NodeOutput(place_rig(cameras, _placement_of(inputs)))


class AimCamera(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        def number(name: str, default: float, limits: tuple[int, int], tooltip: str) -> io.Input:
            return io.Float.Input(name, default=default, min=limits[0], max=limits[1], step=1, tooltip=tooltip)

        lenses = {
            LONGER_SIDE: [number("fov", 70, FOV_LIMITS, "Degrees across the longer side. A phone has about 70.")],
            HORIZONTAL: [number("fov", 70, FOV_LIMITS, "Degrees from side to side.")],
            FOCAL_LENGTH: [number("mm", 26, FOCAL_LIMITS, "The 35 mm equivalent. A phone has about 26.")],
        }
        return io.Schema(
            node_id="StreetDiffAimCamera",
            display_name="Aim Camera",
            category=CATEGORY,
            description="One camera, by its heading, pitch and lens. With a photo, it takes that picture's shape.",
            search_aliases=["one view", "photo camera"],
            inputs=[
                io.Image.Input("photo", optional=True, tooltip="The camera takes this picture's size."),
                number("heading", 0, (-360, 360), "Degrees right of the panorama's centre."),
                number("pitch", 0, (-90, 90), "Degrees above the horizon."),
                choice_input("lens", "How wide it sees.", lenses),
                *_placement_inputs("the photo's, or 512"),
            ],
            outputs=[RigType.Output("rig")],
        )

    @classmethod
    def execute(cls, heading: float, pitch: float, photo: Tensor | None = None, **inputs: Any) -> io.NodeOutput:
        height, width = (Aim.height, Aim.width) if photo is None else photo.shape[1:3]
        measure, lens = chosen(inputs, "lens")[0], custom(inputs, "lens")
        aim = Aim(heading=heading, pitch=pitch, measure=measure, lens=lens, width=width, height=height)
        return io.NodeOutput(place_rig(aim_camera(aim), _placement_of(inputs)))

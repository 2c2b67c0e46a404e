"""The node that reads maps."""

from typing import Any

from comfy_api.v0_0_2 import io, ui
from torch import Tensor

from ..streetdiff_core import pictures
from ..streetdiff_core.errors import InputError
from ..streetdiff_core.jobs.map_plan import MapReading, read_plan
from ..streetdiff_core.maps.sources import MAP_LIMITS, MAPS, PICTURES, MapSettings, MapSource, read_map
from ..streetdiff_core.plan.file import plan_from_json, plan_to_json
from ..streetdiff_core.plan.presets import LIMITS
from ..streetdiff_core.render.overhead import span_of, top_down
from ..streetdiff_core.render.scene import Scene
from .choices import auto_input, choice_input, chosen
from .host.files import input_file, input_names
from .sockets import CATEGORY, PlanType, driving_side_input, from_image, seed_input, to_image

NO_FILE, ON, OFF = "none", "on", "off"
TIPS = {
    "building_height": "The average in metres, for buildings whose height the map does not give.",
    "traffic": "How many vehicles and people to add, if the map has no vehicles.",
    "trees": "How many trees to add, where none are painted or mapped.",
    "map_width": "Metres across a painted map.",
    "radius": "How many metres of an OpenStreetMap file to keep round the camera.",
    "latitude": "Degrees north; south is negative.",
    "longitude": "Degrees east; west is negative.",
}
OFFSETS = {
    "camera_x": "Metres up the preview, from where the map puts the camera. Clicking the preview sets it.",
    "camera_y": "Metres to the left in the preview.",
    "camera_heading": "Degrees to the right of the way that the traffic goes.",
}


def _source(frozen_plan: str, file: str, image: Tensor | None) -> tuple[MapSource, str]:
    """The one map that the node was given, and its name."""
    given = {"frozen_plan": frozen_plan.strip(), "file": file != NO_FILE, "image": image is not None}
    if len(names := [name for name, is_given in given.items() if is_given]) > 1:
        raise InputError(
            f"{' and '.join(names)} each give a map. Clear frozen_plan, set file to none, or disconnect image."
        )
    if frozen_plan.strip():
        return MapSource.of_plan(plan_from_json(frozen_plan, "frozen_plan")), "the frozen plan"
    if file != NO_FILE:
        return read_map(input_file("file", file)), file
    if image is None:
        raise InputError("file: there is no map. Press Upload map, choose a file, or connect a painted image.")
    if len(image) > 1:
        raise InputError(f"image: got a batch of {len(image)} maps. Connect one.")
    return MapSource.of_picture(pictures.to_image(from_image(image, "image")[0]), "image"), "the image"


def _settings(inputs: dict[str, Any]) -> MapSettings:
    (dress, dressing), (_, location) = chosen(inputs, "dress"), chosen(inputs, "location")
    if location and not any(location.values()):
        raise InputError("location: type the latitude and longitude of a place on the map, or set it to auto.")
    names = "seed", "building_height", "map_width", "radius", "frame", "driving_side"
    others = {name: inputs[name] for name in names if name in inputs}
    return MapSettings(dress=dress == ON, **dressing, **location, **others)


class MapPlan(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        def control(name: str) -> io.Input:
            low, high = (LIMITS | MAP_LIMITS)[name]
            step = 1e-6 if name.endswith("itude") else 0.05
            default = getattr(MapSettings, name)
            return io.Float.Input(name, default=default, min=low, max=high, step=step, tooltip=TIPS[name])

        files = [NO_FILE, *input_names(*MAPS, *PICTURES)]
        return io.Schema(
            node_id="StreetDiffMapPlan",
            display_name="Map to Plan",
            category=CATEGORY,
            description="A street plan from a painted map, OpenStreetMap, a BEV raster or a saved plan.",
            has_intermediate_output=True,
            inputs=[
                io.Image.Input("image", optional=True, tooltip="A map painted from above, instead of a file."),
                io.Combo.Input(
                    "file", options=files, tooltip="OSM XML or JSON, GeoJSON, a BEV raster, a drive file or a plan."
                ),
                seed_input("Picks heights, and whatever is added."),
                choice_input(
                    "dress",
                    "Fill what the map leaves open. Off leaves it unlabelled.",
                    {ON: [control("traffic"), control("trees")], OFF: []},
                ),
                *map(control, ("building_height", "map_width", "radius")),
                auto_input(
                    "location",
                    "Where to stand in an OpenStreetMap file. Auto is the road nearest its centre.",
                    control("latitude"),
                    control("longitude"),
                ),
                io.Int.Input("frame", default=0, min=0, max=100_000, advanced=True, tooltip="Of a drive file."),
                *(
                    io.Float.Input(name, default=0, min=-1000, max=1000, step=0.1, tooltip=tip)
                    for name, tip in OFFSETS.items()
                ),
                io.String.Input(
                    "frozen_plan",
                    default="",
                    multiline=True,
                    tooltip="A plan's JSON, instead of a map. Freeze fills it.",
                ),
                driving_side_input("The side that traffic keeps, unless the map shows it."),
            ],
            outputs=[PlanType.Output("plan"), io.Image.Output("top_down")],
        )

    @classmethod
    def validate_inputs(cls, file: str, dress: Any = None, location: Any = None) -> bool:
        return True  # `execute` names a missing file better than the stock check does

    @classmethod
    def fingerprint_inputs(cls, file: str, **_others: Any) -> Any:
        return input_file("file", file).stat().st_mtime_ns if file in input_names(*MAPS, *PICTURES) else None

    @classmethod
    def execute(cls, file: str, frozen_plan: str, image: Tensor | None = None, **inputs: Any) -> io.NodeOutput:
        (source, name), (forward, left, turn) = _source(frozen_plan, file, image), map(inputs.__getitem__, OFFSETS)
        job = MapReading(source=source, settings=_settings(inputs), forward=forward, left=left, turn=turn)
        plan, home = read_plan(job)
        scene = Scene(plan)
        span = span_of(scene)
        preview = to_image(top_down(scene, span)[None])
        counts = f"{len(plan.buildings)} buildings, {len(plan.props)} objects."
        shown = {
            "picture": ui.PreviewImage(preview, cls=cls).values[0],
            "plan": plan_to_json(plan),
            "span": span,
            "camera_x": plan.viewpoint.x - home.x,
            "camera_y": plan.viewpoint.y - home.y,
            "report": f"From {name}: {counts} {plan.traffic_report()}".strip(),
        }
        return io.NodeOutput(scene.plan, preview, ui={"streetdiff_map": [shown]})

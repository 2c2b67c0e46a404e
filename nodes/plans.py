"""Nodes that make and render street plans."""

from typing import Any

from comfy_api.v0_0_2 import io, ui

from ..streetdiff_core.geometry.rigs import Rig
from ..streetdiff_core.geometry.sphere import MAX_PANORAMA_WIDTH, Sphere
from ..streetdiff_core.jobs.render import LAYERS, Rendering, render_layers
from ..streetdiff_core.plan.plan import Plan, Viewpoint
from ..streetdiff_core.plan.presets import LIMITS, PRESETS, PresetStreet
from ..streetdiff_core.render.overhead import top_down
from ..streetdiff_core.render.scene import Scene
from ..streetdiff_core.render.shaping import SHAPES
from .choices import auto_input, chosen
from .sockets import CATEGORY, PlanType, RigType, driving_side_input, seed_input, to_image, to_image_list

CONTROL_TIPS = {
    "road_width": "Kerb to kerb, in metres. Some street types take a share of it.",
    "pavement_width": "On each side, in metres. Some street types take a share of it.",
    "building_height": "The average, in metres. The suburb is lower, and the boulevard higher.",
    "traffic": "How many vehicles and people, from none to full.",
    "trees": "How many trees, from none to a full avenue.",
}
VIEWPOINT_INPUTS = {
    "x": (-500, 500, "Metres forward, which is up in the preview."),
    "y": (-500, 500, "Metres to the left."),
    "height": (0.1, 500, "Eye level, in metres."),
    "heading": (-360, 360, "Degrees to the right. The panorama's centre faces this way."),
}
LAYER_TIPS = {
    "segmentation": "ADE20K colours, as a segmentation ControlNet reads them.",
    "lines": "Kerbs, markings, outlines and storeys, white on black.",
    "depth": "Inverse depth for a depth ControlNet: near is white, sky is black.",
    "instances": "One colour for each building and object, the same in every view.",
    "shaded": "A plain daylight render.",
    "metres": "Distance along each ray in metres, 0 for sky. Save it as EXR.",
}


class StreetPlan(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        controls = (
            io.Float.Input(
                name, default=getattr(PresetStreet, name), min=low, max=high, step=0.05, tooltip=CONTROL_TIPS[name]
            )
            for name, (low, high) in LIMITS.items()
        )
        viewpoint = (
            io.Float.Input(f"camera_{name}", default=getattr(Viewpoint, name), min=low, max=high, step=0.1, tooltip=tip)
            for name, (low, high, tip) in VIEWPOINT_INPUTS.items()
        )
        return io.Schema(
            node_id="StreetDiffStreetPlan",
            has_intermediate_output=True,
            display_name="Street Plan",
            category=CATEGORY,
            description="A seeded street layout, shown from above with the camera in red.",
            inputs=[
                io.Combo.Input(
                    "street_type", options=list(PRESETS), default=PresetStreet.preset, tooltip="How the roads run."
                ),
                seed_input("Places the buildings, vehicles and trees."),
                *controls,
                *viewpoint,
                driving_side_input("The side of the road that traffic keeps."),
            ],
            outputs=[PlanType.Output("plan"), io.Image.Output("top_down")],
        )

    @classmethod
    def execute(cls, street_type: str, **controls: Any) -> io.NodeOutput:
        viewpoint = Viewpoint(**{name: controls.pop(f"camera_{name}") for name in VIEWPOINT_INPUTS})
        plan = PresetStreet(street_type, **controls, viewpoint=viewpoint).plan()
        preview = to_image(top_down(Scene(plan))[None])
        return io.NodeOutput(plan, preview, ui=ui.PreviewImage(preview, cls=cls))


class BEVToSeg(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        limits = {"min": 8, "max": MAX_PANORAMA_WIDTH}
        width = io.Int.Input("width", default=2048, **limits, tooltip="Of the panorama.")
        height = io.Int.Input(
            "height", default=512, **limits, tooltip="Half the width for a sphere, a quarter for ±45°."
        )
        return io.Schema(
            node_id="StreetDiffBEVToSeg",
            display_name="BEV to Seg",
            category=CATEGORY,
            description="Renders a plan as a panorama, or through each camera of a rig.",
            inputs=[
                PlanType.Input("plan", tooltip="From Street Plan or Map to Plan."),
                RigType.Input("rig", optional=True, tooltip="Render these cameras instead of a panorama."),
                auto_input("size", "Auto is a rig's own, or a panorama of 2048x512.", width, height),
                io.Combo.Input(
                    "shapes",
                    options=list(SHAPES),
                    tooltip="Vehicles as models, as boxes, or carved from boxes by the refiner (with a rig).",
                ),
            ],
            outputs=[
                *(io.Image.Output(name, tooltip=LAYER_TIPS[name], is_output_list=True) for name in LAYERS),
                io.String.Output("cameras", tooltip="The rig as JSON; empty for a panorama."),
            ],
        )

    @classmethod
    def execute(cls, plan: Plan, shapes: str, rig: Rig | None = None, **inputs: Any) -> io.NodeOutput:
        size = chosen(inputs, "size")[1]
        job = Rendering(plan=plan, rig=rig, sphere=Sphere(**size) if size else None, shapes=shapes).with_room()
        return io.NodeOutput(*map(to_image_list, render_layers(job).values()), job.rig.to_json() if job.rig else "")

"""The nodes that paint a rig's views."""

from typing import Any

from comfy_api.v0_0_2 import io

from ..streetdiff_core.jobs.cameras import Cameras, paint_cameras
from ..streetdiff_core.jobs.independent import IndependentViews, paint_independently
from ..streetdiff_core.jobs.joint import Joint, sample_jointly
from ..streetdiff_core.jobs.settings import LIMITS
from ..streetdiff_core.jobs.views import Views, paint_views
from ..streetdiff_core.sampling.joint import Ensemble
from ..streetdiff_core.sampling.panorama import panorama_beside
from .choices import auto_input, choice_input, chosen, custom
from .host.adapters import require_cameras
from .host.joint import JointComfy
from .host.weights import require_weights
from .sampling import (
    backend_of,
    delivered,
    noise_level_input,
    panoramas_of,
    rig_input,
    rig_of,
    sample_size_input,
    sampler_inputs,
    settings_of,
    view_outputs,
    views_at_once_input,
)
from .sockets import CATEGORY, RigType, StructureType, WeightsType

COUPLED, RESTYLE, TRAINED, INDEPENDENT = "coupled", "restyle", "trained weights", "independent"


def _mode_input() -> io.Input:
    low, high = LIMITS["rounds"]
    count = io.Int.Input("count", default=2, min=low, max=high, tooltip="2 straightens a flat picture's lines.")
    rounds_tip = "How often each view is painted. Auto is 1, or 2 with neither a panorama nor a structure."
    in_passes = [auto_input("rounds", rounds_tip, count), views_at_once_input()]
    weights = WeightsType.Input("weights", optional=True, tooltip="From Load StreetDiff Weights, after stage 2 or 3.")
    return choice_input(
        "mode",
        "coupled: views continue a draft and each other. restyle: nothing of the panorama's look is held. "
        "trained weights: all views at once, attending to each other. independent: each on its own.",
        {COUPLED: in_passes, RESTYLE: in_passes, TRAINED: [weights], INDEPENDENT: [views_at_once_input()]},
    )


class MultiViewSampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="StreetDiffMultiViewSampler",
            display_name="Multi-View Sampler",
            category=CATEGORY,
            description="Paints or restyles a panorama through a rig's views, so that they agree.",
            inputs=[
                *sampler_inputs("Varies the views' detail."),
                io.Image.Input("panorama", optional=True, tooltip="Any panorama. Without one, it is sampled first."),
                rig_input(),
                _mode_input(),
                noise_level_input("0.64", 0.64),
                sample_size_input(),
            ],
            outputs=view_outputs(),
            hidden=[io.Hidden.unique_id],
        )

    @classmethod
    def execute(cls, **inputs: Any) -> io.NodeOutput:
        backend, (mode, own) = backend_of(inputs), chosen(inputs, "mode")
        rig = rig_of(inputs, backend)
        require_cameras(backend.model, rig)
        settings = settings_of(inputs, "noise_level", "sample_size")
        settings["panoramas"] = panoramas_of(inputs)
        if mode == TRAINED:
            joint = JointComfy(backend, backend, require_weights(own.get("weights"), "caa", backend.model))
            ensemble = Ensemble(backend.family, rig, None, settings["sample_size"])
            streets = sample_jointly(joint, Joint(**settings, ensemble=ensemble))
        elif mode == INDEPENDENT:
            streets = paint_independently(backend, IndependentViews(**settings, **own, rig=rig))
        else:
            own |= {"rounds": custom(own, "rounds"), "restyle": mode == RESTYLE}
            streets = paint_views(backend, Views(**settings, **own, rig=rig))
        return delivered(streets, rig, cls.hidden.unique_id)


class PAMSampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        own = "The panorama branch's own. Default: the views'."
        coupling_tip = "How strongly views follow the panorama and each other. 1 is as trained."
        return io.Schema(
            node_id="StreetDiffPAMSampler",
            display_name="PAM Sampler",
            category=CATEGORY,
            description="Samples views in lockstep with a panorama that they attend to. It needs trained weights.",
            inputs=[
                *sampler_inputs("Picks the picture."),
                WeightsType.Input("weights", optional=True, tooltip="From Load StreetDiff Weights, after stage 3."),
                io.Model.Input("panorama_model", optional=True, tooltip="The same checkpoint, with the panorama LoRA."),
                io.Conditioning.Input("panorama_positive", optional=True, tooltip=own),
                io.Conditioning.Input("panorama_negative", optional=True, tooltip=own),
                StructureType.Input("panorama_structure", optional=True, tooltip=own),
                rig_input(),
                io.Float.Input("coupling", default=1, min=0, max=2, step=0.05, tooltip=coupling_tip),
                sample_size_input(),
            ],
            outputs=view_outputs(),
            hidden=[io.Hidden.unique_id],
        )

    @classmethod
    def execute(cls, **inputs: Any) -> io.NodeOutput:
        own = {name: inputs.get(f"panorama_{name}", inputs[name]) for name in ("model", "positive", "negative")}
        views, panorama = backend_of(inputs), backend_of(inputs | own)
        weights = require_weights(inputs.get("weights"), "pam", views.model)
        rig, size = rig_of(inputs, views), custom(inputs, "sample_size")
        ensemble = Ensemble(views.family, rig, panorama_beside(views.family, size), size)
        job = Joint(**settings_of(inputs), ensemble=ensemble, panorama_structures=inputs.get("panorama_structure", ()))
        streets = sample_jointly(JointComfy(views, panorama, weights, inputs["coupling"]), job)
        return delivered(streets, rig, cls.hidden.unique_id)


class PaintCameras(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        panorama_tip = "The street from the plan's viewpoint, for a first look. Without one, it is sampled first."
        return io.Schema(
            node_id="StreetDiffPaintCameras",
            display_name="Paint Cameras",
            category=CATEGORY,
            description="Paints cameras at different places in the structure's plan, so that they show one street.",
            inputs=[
                *sampler_inputs("Varies the views' detail.", needs_structure=True),
                RigType.Input("rig", tooltip="The cameras: a car's, or any at several stops."),
                io.Image.Input("panorama", optional=True, tooltip=panorama_tip),
                noise_level_input("0.64", 0.64),
                sample_size_input(),
            ],
            outputs=view_outputs(),
            hidden=[io.Hidden.unique_id],
        )

    @classmethod
    def execute(cls, **inputs: Any) -> io.NodeOutput:
        backend, rig = backend_of(inputs), inputs["rig"]
        require_cameras(backend.model, rig)
        job = Cameras(**settings_of(inputs, "noise_level", "sample_size"), rig=rig, panoramas=panoramas_of(inputs))
        return delivered(paint_cameras(backend, job), rig, cls.hidden.unique_id)

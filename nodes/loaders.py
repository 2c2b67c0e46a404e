"""Nodes that load models and bundled pictures."""

from pathlib import Path
from typing import Any

from comfy_api.v0_0_2 import io, ui

from ..streetdiff_core.errors import InputError, require_choice
from ..streetdiff_core.pictures import read_picture
from .host.adapters import with_adapter
from .host.mini import load_mini_objects
from .host.weights import Weights, load_lora, weights_file, weights_names
from .sockets import CATEGORY, WeightsType, to_image

SAMPLES = {path.stem: path for path in sorted((Path(__file__).parents[1] / "workflows" / "samples").glob("*.*g"))}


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


class WeightsLoader(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        tip = "A file ending in -coupling, from models/model_patches. Its two LoRAs go through the stock Load LoRA."
        return io.Schema(
            node_id="StreetDiffWeightsLoader",
            display_name="Load StreetDiff Weights",
            category=CATEGORY,
            description="Trained PAM, cross-view attention and structure fusion, made for one kind of model.",
            inputs=[io.Combo.Input("weights_name", options=weights_names(), tooltip=tip)],
            outputs=[WeightsType.Output("weights")],
        )

    @classmethod
    def validate_inputs(cls, weights_name: str) -> bool | str:
        try:
            return bool(weights_file(weights_name))
        except InputError as error:
            return str(error)

    @classmethod
    def fingerprint_inputs(cls, weights_name: str) -> int:
        return weights_file(weights_name).stat().st_mtime_ns

    @classmethod
    def execute(cls, weights_name: str) -> io.NodeOutput:
        return io.NodeOutput(Weights.load(weights_name))


class CameraLoRA(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="StreetDiffCameraLoRA",
            display_name="Camera LoRA",
            category=CATEGORY,
            description="A LoRA and a token that the Multi-View Sampler uses for one camera only. Chain one for each.",
            inputs=[
                io.Model.Input("model", tooltip="The model, or another Camera LoRA."),
                io.Clip.Input("clip", tooltip="The text encoder of the positive prompt."),
                io.String.Input("camera", default="CAM_FRONT", tooltip="The camera's name in the rig."),
                io.Combo.Input("lora_name", options=weights_names("loras"), tooltip="From models/loras."),
                io.Float.Input("strength", default=1, min=-10, max=10, step=0.05, tooltip="As in Load LoRA."),
                io.String.Input("token", default="cam0", tooltip="Added to this camera's prompt. It may be empty."),
            ],
            outputs=[io.Model.Output()],
        )

    @classmethod
    def execute(cls, model: Any, clip: Any, camera: str, lora_name: str, strength: float, token: str) -> io.NodeOutput:
        return io.NodeOutput(with_adapter(model, clip, camera, load_lora(lora_name, model), strength, token))


class SampleImage(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="StreetDiffSampleImage",
            has_intermediate_output=True,
            display_name="Sample Image",
            category=CATEGORY,
            description="A bundled picture to try a workflow on. Replace this node with Load Image to use your own.",
            inputs=[io.Combo.Input("sample", options=list(SAMPLES), default="segmentation", tooltip="Which picture.")],
            outputs=[io.Image.Output()],
        )

    @classmethod
    def execute(cls, sample: str) -> io.NodeOutput:
        require_choice("sample", sample, SAMPLES)
        image = to_image(read_picture(SAMPLES[sample])[None])
        return io.NodeOutput(image, ui=ui.PreviewImage(image, cls=cls))

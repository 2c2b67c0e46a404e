"""The nodes: a schema and one call each."""

from comfy_api.v0_0_2 import ComfyExtension, io

from .geometry import CameraRig, ExtractViews, Stitch
from .loaders import MiniLoader, SampleImage
from .plans import BEVToSeg, StreetPlan
from .prompts import HeadingPrompt, StructurePrompt
from .samplers import MultiViewSampler, PanoBranch


class StreetDiffExtension(ComfyExtension):
    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [
            MiniLoader,
            SampleImage,
            StreetPlan,
            BEVToSeg,
            HeadingPrompt,
            StructurePrompt,
            PanoBranch,
            MultiViewSampler,
            CameraRig,
            ExtractViews,
            Stitch,
        ]

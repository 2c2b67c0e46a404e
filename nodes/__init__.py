"""The nodes: a schema and one call each."""

from comfy_api.v0_0_2 import ComfyExtension, io

from .draft import PanoBranch
from .geometry import ExtractViews, PasteViews, Stitch
from .host.migrating import migrate_on_arrival
from .host.weights import offer_bundled
from .loaders import CameraLoRA, MiniLoader, SampleImage, WeightsLoader
from .maps import MapPlan
from .migration.prompts import migrated_prompt
from .migration.workflows import migrated_workflow
from .plans import BEVToSeg, StreetPlan
from .prompts import HeadingPrompt, StreetPrompt, StructurePrompt
from .retouching import Refine360, Repaint360
from .rigs import AimCamera, CameraRig
from .saving import Save360
from .score import Score
from .views import MultiViewSampler, PaintCameras, PAMSampler


class StreetDiffExtension(ComfyExtension):
    async def on_load(self) -> None:
        offer_bundled()
        migrate_on_arrival(migrated_prompt, migrated_workflow)

    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [
            MiniLoader,
            WeightsLoader,
            CameraLoRA,
            SampleImage,
            StreetPlan,
            MapPlan,
            BEVToSeg,
            StreetPrompt,
            HeadingPrompt,
            StructurePrompt,
            PanoBranch,
            MultiViewSampler,
            PAMSampler,
            PaintCameras,
            Repaint360,
            Refine360,
            CameraRig,
            AimCamera,
            ExtractViews,
            Stitch,
            PasteViews,
            Save360,
            Score,
        ]

"""`python -m tests.peaks CASE` prints the GB that a node holds at its peak, beyond its input and its result.

Each case calls the node's own `execute` in a fresh process. It needs Linux, and ComfyUI's source.
"""

import sys
import tempfile
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import SimpleNamespace

import torch

from tools.run import HOST, ROOT

from .backends import Copier


class Forgetful(Copier):
    def denoise(self, batch):
        self.batches.clear()
        return super().denoise(batch)


def part(name):
    return import_module(f"pack.{name}")


def image(height, width, count=1, peak=1):
    """Smooth, as photographs are: noise would fill an encoder's buffers."""
    return torch.empty(count, height, width, 3).copy_(peak * torch.linspace(0, 50, width)[:, None].sin().abs())


def rig(name, size):
    return getattr(part("streetdiff_core.geometry.rigs"), name)(size)


def rendering(width=0, cameras=None, shapes="modelled"):
    size = {"size": "custom", "width": width, "height": width // 2} if width else {"size": "auto"}
    plan = part("streetdiff_core.plan.presets").Street().plan()
    return part("nodes.plans").BEVToSeg, {"plan": plan, "shapes": shapes, "size": size, "rig": cameras}


def scoring(**inputs):
    part("nodes.score").show_text = lambda *_: None
    return part("nodes.score").Score, {name: [value] for name, value in inputs.items()}


def saving(layout, format="jpeg", width=16384):
    inputs = {"panorama": image(width // 2, width), "filename_prefix": "a", "format": {"format": format}}
    return part("nodes.saving").Save360, inputs | {"layout": layout}


def extracting(cameras, height=8192):
    return part("nodes.geometry").ExtractViews, {"panorama": image(height, 16384), "labels": False, "rig": cameras}


def stitching(width):
    settings = {"shape": ["sphere"], "width": {"width": ["custom"], "pixels": [width]}, "blend": ["match exposure"]}
    return part("nodes.geometry").Stitch, {"views": [image(4096, 4096, 10)], "rig": [rig("sphere", 4096)], **settings}


def pasting():
    inputs = {"panorama": [image(8192, 16384)], "views": [image(4096, 4096, 2)], "rig": [rig("poles", 4096)]}
    return part("nodes.geometry").PasteViews, inputs | {"labels": [False]}


def retouching(node, **inputs):
    part("nodes.retouching").backend_of = lambda _: Forgetful(places={"sky": "", "ground": "", "close-up": ""})
    automatic = {name: {name: "auto"} for name in ("width", "noise_level")}
    settings = {"seed": 0, "batch_size": 1, "sample_size": {"sample_size": "custom", "pixels": 1024}}
    return getattr(part("nodes.retouching"), node), automatic | settings | inputs


def repainting():
    mask = torch.zeros(1, 512, 1024)
    mask[:, 240:270, 500:530] = 1
    region = {"region": "mask", "mask": mask, "views_at_once": 4}
    return retouching("Repaint360", panorama=image(8192, 16384), region=region)


def guiding(kind, sky, road, between):
    picture = torch.empty(1, 8192, 16384, 3)
    picture[:, :4096], picture[:, 4096], picture[:, 4097:] = (torch.tensor(c) / 255 for c in (sky, between, road))
    control = {"control": "reference latent"}
    part("nodes.prompts").show_text = lambda *_: None
    return part("nodes.prompts").StructurePrompt, {"kind": kind, "image": picture, "control": control}


CASES = {
    "guide by a soft 16K segmentation": lambda: guiding("auto", (6, 230, 230), (140, 140, 140), (70, 185, 185)),
    "guide by 16K class ids": lambda: guiding("auto", 3, 7, 2),
    "guide by a 16K sketch": lambda: guiding("sketch", 255, 255, 0),
    "render 10K": lambda: rendering(10240),
    "render a camera of 8192": lambda: rendering(cameras=part("streetdiff_core.geometry.rigs").ring(8192, 1)),
    "score 16K": lambda: scoring(panorama=image(8192, 16384)),
    "score views of 4096": lambda: scoring(views=image(4096, 4096, 6), rig=rig("cube", 4096)),
    "save 16K": lambda: saving("panorama", "png"),
    "save 16K as WebP": lambda: saving("panorama", "webp", 16382),
    "save 16K as faces": lambda: saving("cube faces"),
    "save 16K as a cross": lambda: saving("cube cross"),
    "extract 8192": lambda: extracting(rig("poles", 8192)),
    "extract 8192 from a band": lambda: extracting(part("streetdiff_core.geometry.rigs").ring(8192, 2), 4096),
    "extract small views": lambda: extracting(rig("cube", 1024)),
    "stitch 16K": lambda: stitching(16384),
    "paste 16K": pasting,
    "refine to 16K": lambda: retouching("Refine360", panorama=image(4096, 8192, peak=2), views_at_once=4),
    "repaint 16K": repainting,
}


def load_pack(folder):
    sys.path.insert(0, str(HOST))
    import_module("comfy.cli_args").args.cpu = True
    import_module("utils.install_util")  # before the host's own folders shadow this package
    import_module("folder_paths").set_output_directory(folder)
    import_module("folder_paths").set_temp_directory(folder)
    spec = spec_from_file_location("pack", ROOT / "__init__.py", submodule_search_locations=[str(ROOT)])
    sys.modules["pack"] = module_from_spec(spec)


def resident(key):
    (line,) = (line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(key))
    return 1024 * int(line.split()[1])


def working_memory(node, inputs):
    node.hidden = SimpleNamespace(unique_id="1", prompt=None, extra_pnginfo=None)
    before = resident("VmRSS")
    with torch.inference_mode():
        outputs = node.execute(**inputs).args
    items = [item for output in outputs for item in (output if isinstance(output, list | tuple) else [output])]
    items += [item.source.maps for item in items if hasattr(item, "source")]  # a Structure Prompt's result
    return resident("VmHWM") - before - sum(item.nbytes for item in items if torch.is_tensor(item))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        load_pack(folder)
        print(f"{working_memory(*CASES[sys.argv[1]]()) / 1e9:.2f}")

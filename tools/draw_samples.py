"""Draw the workflows' sample inputs from a preset plan: `python -m tools.draw_samples`."""

import torch
from PIL import Image, ImageDraw
from torch import Tensor
from torch.nn.functional import interpolate

from streetdiff_core.geometry.cameras import Lens
from streetdiff_core.geometry.filters import cell_centres, look_up, resize
from streetdiff_core.geometry.rigs import one_view
from streetdiff_core.geometry.sphere import Sphere
from streetdiff_core.maps.bev import GRID
from streetdiff_core.maps.painted import KEY, base_map
from streetdiff_core.pictures import to_image
from streetdiff_core.plan.ground import ground_of
from streetdiff_core.plan.plan import Plan
from streetdiff_core.plan.presets import PresetStreet
from streetdiff_core.plan.things import VEHICLE_KINDS, footprints
from streetdiff_core.render.looks import Look
from streetdiff_core.render.scene import Scene
from streetdiff_core.render.shading import Shader

from .run import ROOT


def freehand(lines: Tensor, width: int, height: int) -> Tensor:
    """White lines (3, h, w) as thicker, wavering black ones (3, height, width)."""
    waver = interpolate(
        torch.randn(1, 2, 24, 96, generator=torch.Generator().manual_seed(0)), (height, width), mode="bicubic"
    )
    positions = cell_centres(height, width) + waver[0].permute(1, 2, 0) * torch.tensor([3 / width, 3 / height])
    strokes = look_up(resize(lines[None], width, height, wraps=True), positions)
    return 1 - (3 * strokes - 1).clamp(0, 1)[0]


def bev_raster(plan: Plan) -> Image.Image:
    """Roads and vehicles in the painted maps' colours."""
    image = Image.new("RGB", (200, 200))
    vehicles = [prop for prop in plan.props if prop.kind in VEHICLE_KINDS]
    kinds = ["road", *(prop.kind.replace("van", "car") for prop in vehicles)]
    for kind, shape in zip(kinds, [ground_of(plan).road, *footprints(vehicles, -0.2)], strict=True):
        image.paste(KEY[kind], mask=Image.fromarray(GRID.draw([shape])))
    return image


def main() -> None:
    folder = ROOT / "workflows" / "samples"
    junction = Scene(PresetStreet("T-junction", seed=4, traffic=0.6, trees=0.6).plan())
    to_image(junction.view(Sphere(2048, 512)).segmentation()).save(folder / "segmentation.png", optimize=True)
    bend = Scene(PresetStreet("bend", seed=2, traffic=0.3).plan())
    sketch = freehand(bend.view(Sphere(768, 192)).lines(), 2048, 512)
    to_image(sketch).convert("L").quantize(4).save(folder / "sketch.png", optimize=True)
    shader = Shader(Scene(PresetStreet("crossroads", seed=3).plan()), Look(seed=3))
    lenses: dict[str, Lens] = {"panorama": Sphere(2048, 1024), "photo": one_view(0, 0, 70, 768, 512).cameras[0]}
    for name, lens in lenses.items():
        to_image(shader.picture(lens)).save(folder / f"{name}.jpg", quality=90, subsampling=0)
    bev_raster(PresetStreet("crossroads", seed=5).plan()).save(folder / "bev raster.png", optimize=True)
    (base := base_map()).save(folder / "map - blank.png", optimize=True)
    ImageDraw.Draw(base).line([(320, 640), (320, 260), (290, 120), (220, 0)], KEY["road"], 70, "curve")
    base.save(folder / "map - one road.png", optimize=True)


if __name__ == "__main__":
    main()

"""Maps that an artist paints from above, and the base picture to paint them on."""

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont
from scipy import ndimage

from ..errors import InputError
from ..geometry.filters import nearest_known
from ..plan.plan import Plan
from .blobs import SIZES
from .grid import Grid
from .rasters import plan_of

KEY = {
    "road": "#808080",
    "marking": "#ffffff",
    "pavement": "#ffe000",
    "building": "#e02020",
    "grass": "#70e050",
    "tree": "#107020",
    "car": "#2050ff",
    "truck": "#ff8000",
    "bus": "#e020e0",
    "person": "#00e0e0",
}
KINDS = ("", *KEY)  # black is nothing
PALETTE = np.array([ImageColor.getrgb(colour) for colour in ("black", *KEY.values())])
THINGS = [KINDS.index(kind) for kind in KEY if kind in SIZES]
# Levels out of 255.
DARK, PALE, LIGHT_GREEN, GREY, FLAT = 44, 215, 170, 64, 28
WIDEST_MARKING = 1.5  # metres
MOST_CELLS = 1024  # across; a larger picture is thinned
BASE_SIDE, LEGEND_WIDTH, SWATCH = 640, 128, 40
HOW = "Paint roads in grey on black, as on Sample Image's `map - blank`"


def _swatch_centres() -> list[tuple[int, int]]:
    return [(BASE_SIDE + 8 + SWATCH // 2, 34 + 54 * index) for index in range(len(KEY))]


def base_map() -> Image.Image:
    """A black square under a faint grid, with swatches beside it."""
    image = Image.new("RGB", (BASE_SIDE + LEGEND_WIDTH, BASE_SIDE))
    pen, font, half = ImageDraw.Draw(image), ImageFont.load_default(15), SWATCH // 2
    for at in range(0, BASE_SIDE, BASE_SIDE // 10):
        shade = "#282828" if 2 * at == BASE_SIDE else "#181818"
        pen.line([at, 0, at, BASE_SIDE], shade)
        pen.line([0, at, BASE_SIDE, at], shade)
    pen.rectangle([BASE_SIDE, 0, *image.size], "#30343c")
    for (x, y), (kind, colour) in zip(_swatch_centres(), KEY.items(), strict=True):
        pen.rectangle([x - half, y - half, x + half, y + half], colour)
        pen.text((x + half + 6, y), f"{kind}\n{colour}", "white", font, "lm")
    pen.text((BASE_SIDE + 8, BASE_SIDE - 76), "Black is filled\nfor you. You stand\nnear the centre.", "white", font)
    return image


def _without_legend(image: Image.Image) -> Image.Image:
    """The swatches are known by their colours, even resized or partly painted over."""
    small = np.array(image.resize((BASE_SIDE + LEGEND_WIDTH, BASE_SIDE), Image.Resampling.NEAREST)).astype(int)
    gaps = [
        np.abs(small[y, x] - ImageColor.getrgb(c)).max()
        for (x, y), c in zip(_swatch_centres(), KEY.values(), strict=True)
    ]
    return (
        image.crop((0, 0, round(image.width * BASE_SIDE / small.shape[1]), image.height))
        if np.median(gaps) < FLAT
        else image
    )


def _snapped(image: Image.Image) -> np.ndarray:
    """Indices into KINDS. Hue decides, since it survives a rough choice of colour and a soft edge."""
    hue, saturation, value = np.array(image.convert("HSV")).astype(int).transpose(2, 0, 1)
    hues = {
        kind: Image.new("RGB", (1, 1), colour).convert("HSV").tobytes()[0] for kind, colour in list(KEY.items())[2:]
    }
    gaps = np.abs((np.arange(256)[:, None] - list(hues.values()) + 128) % 256 - 128)
    labels, index = np.array([KINDS.index(kind) for kind in hues])[gaps.argmin(1)][hue], KINDS.index
    is_green = np.isin(labels, [index("grass"), index("tree")])
    labels = np.where(is_green, np.where(value > LIGHT_GREEN, index("grass"), index("tree")), labels)
    labels = np.where(saturation < GREY, np.where(value > PALE, index("marking"), index("road")), labels)
    return np.where(value < DARK, 0, labels)


def _labels(image: Image.Image, name: str) -> np.ndarray:
    labels, levels = _snapped(image), np.array(image)
    is_flat = ndimage.morphological_gradient(levels, (3, 3, 1), mode="nearest").max(2) <= FLAT
    is_exact = (np.abs(levels - PALETTE[labels]).max(2) < 4) & (labels != KINDS.index("road"))
    if len(np.unique(levels[is_flat] // 16, axis=0)) > 200 or is_flat.mean() < 0.4:
        raise InputError(f"{name} does not look like a map in flat colours. {HOW}.")
    # A blend of two colours often looks like a third, so an edge joins the nearest sure pixel.
    labels = labels[nearest_known(is_flat | is_exact)]
    is_white = labels == KINDS.index("marking")
    return labels * ~is_white if is_white.mean() > 0.5 else labels  # paper


def _with_white_roads(labels: np.ndarray, grid: Grid) -> np.ndarray:
    """The Painter's brush starts white, so a wide white stroke is meant as a road."""
    is_white, reach = labels == KINDS.index("marking"), WIDEST_MARKING / 2
    stroke = is_white | np.isin(labels, THINGS)  # also under things
    is_wide = grid.distance_to(grid.distance_to(stroke) < -reach) < 2 * reach
    return np.where(is_white & is_wide, KINDS.index("road"), labels)


def require_key_colours(image: Image.Image, name: str) -> None:
    """Programs colour their rasters in many ways, so there a colour that is merely near proves nothing."""
    levels = np.array(image).reshape(-1, 1, 3)
    strange = levels[np.abs(levels - PALETTE).max(2).min(1) > FLAT, 0]
    if len(strange) > 0.002 * len(levels):
        colours, counts = np.unique(strange, axis=0, return_counts=True)
        raise InputError(
            f"{name} is a 200x200 raster of unknown layout: #{colours[counts.argmax()].tobytes().hex()} is not in the "
            f"key ({', '.join(map(' '.join, KEY.items()))}). Recolour it, or use the 16-bit bit-field raster."
        )


def painted_plan(image: Image.Image, metres_across: float, seed: int, building_height: float, name: str) -> Plan:
    image = _without_legend(image)
    if (shrink := max(image.size) / MOST_CELLS) > 1:
        image = image.resize(
            (max(1, round(image.width / shrink)), max(1, round(image.height / shrink))), Image.Resampling.NEAREST
        )
    labels = _labels(image, name)
    grid = Grid(labels.shape, metres_across / image.width, (image.height / 2, image.width / 2))
    labels = _with_white_roads(labels, grid)
    # The ground goes on under whatever stands or is drawn on it.
    on_top = np.isin(labels, [*THINGS, KINDS.index("marking")])
    ground = labels[nearest_known(~on_top)] if not on_top.all() else labels
    masks = {kind: (labels if kind in SIZES or kind == "marking" else ground) == KINDS.index(kind) for kind in KEY}
    plan = plan_of(masks, grid, seed, building_height)
    if not any(area.kind == "road" for area in plan.areas):
        raise InputError(f"{name} has no road. {HOW}. A 16-bit BEV raster must be chosen as a file, not as an image.")
    return plan

"""What each workflow template says and loads."""

from dataclasses import dataclass, replace
from typing import Any

from streetdiff_core.mini.architecture import BUNDLED_STAGES
from streetdiff_core.prompts.structure import PLAN_STRENGTHS
from streetdiff_core.sampling.backend import MINI as MINI_FAMILY

from .downloads import (
    FLUX,
    FLUX_2,
    QWEN_360,
    QWEN_IMAGE,
    QWEN_IMAGE_2512,
    QWEN_INPAINT,
    QWEN_UNION,
    SD15,
    SD15_INPAINT,
    SDXL,
    TILE,
    UNION,
    UPSCALER,
    Z_IMAGE,
    Z_IMAGE_UNION,
    Download,
    Model,
    sd15_control,
)

STREET = "a European city street at eye level, old stone and brick facades, shop fronts, parked cars, leafy trees"
MEDIUM = "photograph, natural colours, sharp focus, high detail"
NEGATIVE = "blurry, illustration, painting, cartoon, 3d render, frame, text, watermark, oversaturated"
TRIGGER = "equirectangular 360 image"
HOW_TO = """

1. Type your prompt. Put light and weather in `style`, which the sky and the ground share.
**Heading Prompt** adds text for one direction: 0 is the centre, 90 is to the right.
"""
IN_LOCKSTEP = "2. Press **Run**. **PAM Sampler** paints the panorama and the views together, each under its own LoRA."
OWN_WEIGHTS = (
    "Needs weights that you trained: see `docs/training.md` in the pack. Copy stage 3's `loras` and `model_patches` "
    "folders into `models`, and choose the three files under **Trained weights**. With no weights, open "
    "*SD1.5 - text to 360* instead."
)
DRAFT_FIRST = """\
2. To try seeds, change the seed of **Pano Branch**, select **Panorama draft** and press its play button.
3. Press **Run** to finish the one you like. The draft is not sampled again."""
PRESET_STEP = "\n4. Each sampler's `preset` trades time for detail, and *custom* takes your own steps."
FROM_PLAN = "The **Street Plan** gives the layout and true 360° geometry; the prompt gives the look."
USE_PAINTER = "The **Painter** needs *Nodes 2.0*, from ComfyUI's main menu, and shows the base map after one run."
OWN_PANORAMA = "Replace **Sample Image** with **Load Image** to use your own 2:1 panorama."
OWN_IMAGE = "To use your own, replace **Sample Image** with **Load Image**. It must be panoramic: 4:1 or 2:1."


Guide = tuple[str, float, Download | None]  # kind, strength and control model; None is the mini's


def _plan_guides(*files: Download | None) -> tuple[Guide, ...]:
    return tuple((*guide, file) for guide, file in zip(PLAN_STRENGTHS.items(), files, strict=True))


@dataclass(frozen=True)
class Template:
    about: str
    model: Model | None  # None is the mini
    guides: tuple[Guide, ...] = ()
    sample: str = ""  # the structure image; without one, a plan
    street: str = STREET
    style: str = f"clear afternoon light, {MEDIUM}"
    heading: str = "a corner cafe with a red awning"
    negative: str = NEGATIVE
    trained: str = ""  # the name of a set of trained weights, for the PAM Sampler
    map: str = ""  # what Map to Plan reads: `painter`, `file` or `raster`; without it, a preset plan
    weathers: tuple[str, ...] = ()  # one street is painted for each
    job: str = ""  # what is done to a given picture; see `picture_jobs`
    refine_widths: tuple[int, ...] = ()  # in turn
    extra: Download | None = None  # one more file: a tile ControlNet, an upscale model or a 360 LoRA
    inpainter: Download | None = None  # the control model that fills holes
    from_render: bool = False  # the draft starts from the plan's shaded render

    @property
    def view_size(self) -> int:
        return self.model.view_size if self.model else MINI_FAMILY.view_size

    @property
    def sampling(self) -> dict[str, Any]:
        return (self.model.sampling or {}) if self.model else {"cfg": MINI_FAMILY.cfg}

    @property
    def files(self) -> list[Download]:
        """All that it loads beside the model."""
        wanted = (*(guide[2] for guide in self.guides), self.inpainter, self.extra)
        return list({file["name"]: file for file in wanted if file}.values())


MINI = Template(
    "Runs with no download, on the bundled toy model. It knows times of day (day, sunset, night), weather "
    "(clear, overcast, rain, snow, fog) and facade colours (red, beige, white, yellow, blue ...).",
    None,
    _plan_guides(None, None),
    street="a street",
    style="clear day",
    heading="red buildings",
    negative="",
)
SD15_PLAN = Template(
    FROM_PLAN, SD15, _plan_guides(sd15_control("seg"), sd15_control("lineart")), inpainter=SD15_INPAINT
)
TEMPLATES = {
    "Mini - install check": MINI,
    "Mini - PAM Sampler": replace(MINI, trained=BUNDLED_STAGES.name),
    "Z-Image - text to 360": Template(FROM_PLAN, Z_IMAGE, (("depth", 0.7, Z_IMAGE_UNION),), inpainter=Z_IMAGE_UNION),
    "Qwen-Image - text to 360": Template(FROM_PLAN, QWEN_IMAGE, (("depth", 0.8, QWEN_UNION),), inpainter=QWEN_INPAINT),
    "Qwen-Image - 360 LoRA": Template(
        "A 360 LoRA and its trigger paint a whole 2:1 sphere in the **Pano Branch**. The views are ordinary pictures, "
        "so they get neither. Type the same street in both prompts.",
        QWEN_IMAGE_2512,
        heading="",
        extra=QWEN_360,
    ),
    "Flux 2 - text to 360": Template(
        "Needs no control model: the **Pano Branch** starts from the plan's shaded render. Raise its `noise_level` for "
        "less of the render's look, or lower it to keep more of the plan. **Flux2Scheduler** sets the steps.",
        FLUX_2,
        from_render=True,
    ),
    "SDXL - text to 360": Template(FROM_PLAN, SDXL, (("depth", 0.7, UNION), ("contour", 0.5, UNION)), inpainter=UNION),
    "SD1.5 - text to 360": SD15_PLAN,
    "SD1.5 - 8K skybox": replace(
        SD15_PLAN,
        about=f"{FROM_PLAN} The sphere is then refined to 4K and to 8K, and saved as a panorama and as a cubemap. "
        "To try the 2K sphere alone, select the first viewer and press its play button.",
        refine_widths=(4096, 8192),
        extra=TILE,
    ),
    "Flux - text to 360": Template(
        "Flux schnell paints the panorama, the views and the poles, from text alone.", FLUX, heading=""
    ),
    "SD1.5 - photo to 360": Template(
        "Replace **Sample Image** with **Load Image**, set **Aim Camera** as the photo was taken, and describe the "
        "whole street. The photo's pixels are kept. For more photos, chain Aim Cameras through `earlier`, and connect "
        "each photo to **Repaint 360** in that order.",
        SD15,
        job="photo",
        inpainter=SD15_INPAINT,
    ),
    "SD1.5 - repaint": Template(
        f"{OWN_PANORAMA} Aim the viewer at the place, copy its heading, pitch and fov to **Aim Camera**, and "
        "describe what should be there. Or paint a mask on Load Image, and set `region` to mask.",
        SD15,
        street="a flower shop with a green awning",
        job="repaint",
        inpainter=SD15_INPAINT,
    ),
    "SD1.5 - edit one view": Template(
        f"{OWN_PANORAMA} One view is cut out, edited as an ordinary picture, and pasted back. Put any nodes in the "
        "**Edit** group; only what they change is pasted.",
        SD15,
        street="a shop front covered in ivy",
        job="edit",
    ),
    "SD1.5 - restyle a panorama": Template(
        f"{OWN_PANORAMA} `noise_level` is the strength: 0.3 keeps most of the picture, and 0.8 little but its layout.",
        SD15,
        style=f"snowy winter day, {MEDIUM}",
        job="restyle",
    ),
    "SD1.5 - repair seam and poles": Template(
        f"{OWN_PANORAMA} Its seam, zenith and nadir are painted again, and the rest stays as it is.",
        SD15,
        job="repair",
        inpainter=SD15_INPAINT,
    ),
    "Upscale model to 8K": Template(
        f"{OWN_PANORAMA} Overlapping views go through an upscale model and are stitched, so no seam comes back.",
        None,
        job="upscale",
        extra=UPSCALER,
    ),
    "SD1.5 - PAM Sampler with your weights": replace(SD15_PLAN, about=OWN_WEIGHTS, trained="my-streets"),
    "SD1.5 - paint a map to 360": replace(
        SD15_PLAN,
        map="painter",
        about=f"{USE_PAINTER} Paint from above, in the swatches' colours or near them. Grey strokes are roads, and "
        "black is filled for you. The map is 100 m across.",
    ),
    "SD1.5 - OpenStreetMap to 360": replace(
        SD15_PLAN,
        map="file",
        about="Export a few blocks from openstreetmap.org, and press **Upload map**. Click the preview, or set "
        "`location`, to choose where you stand. Credit OpenStreetMap when you publish.",
    ),
    "SD1.5 - BEV to six cameras": replace(
        SD15_PLAN,
        map="raster",
        inpainter=None,
        about="Paints a car's six cameras from a 200x200 bird's-eye raster, with their labels. For a 16-bit raster of "
        "your own, press **Upload map**. Set `stops` to several to drive on.",
    ),
    "SD1.5 - one map in several weathers": replace(
        SD15_PLAN,
        map="painter",
        weathers=("clear sunny day", "rainy night, wet road", "snowy winter day"),
        style=MEDIUM,
        about=f"One map, one seed and three weathers. Upload a map, or paint roads in grey. {USE_PAINTER}",
    ),
    "SDXL - text only": Template(
        "Needs only a checkpoint. Without a plan the model paints a flat picture whose lines may bow, so the views "
        "are painted twice. An SD1.5 checkpoint works here too.",
        SDXL,
    ),
    "SD1.5 - segmentation to 360": Template(
        f"Follows a segmentation in ADE20K or Cityscapes colours. {OWN_IMAGE}",
        SD15,
        (("segmentation", 0.7, sd15_control("seg")), ("contour from segmentation", 0.4, sd15_control("lineart"))),
        "segmentation",
        inpainter=SD15_INPAINT,
    ),
    "SD1.5 - sketch to 360": Template(
        f"Follows a sketch, dark on light or light on dark. {OWN_IMAGE}",
        SD15,
        (("sketch", 0.7, sd15_control("scribble")),),
        "sketch",
        inpainter=SD15_INPAINT,
    ),
}

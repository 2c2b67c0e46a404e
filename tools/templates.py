"""What each workflow template says and loads."""

from dataclasses import dataclass, field, replace
from typing import Any

from streetdiff_core.mini.architecture import BUNDLED_STAGES
from streetdiff_core.prompts.structure import PLAN_STRENGTHS
from streetdiff_core.sampling.backend import MINI as MINI_FAMILY

STREET = "a European city street at eye level, old stone and brick facades, shop fronts, parked cars, plane trees"
MEDIUM = "photograph, natural colours, sharp focus, high detail"
NEGATIVE = "blurry, illustration, painting, cartoon, 3d render, fisheye, frame, text, watermark, oversaturated"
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
3. Press **Run** to finish the one you like. The draft is not sampled again.
4. Each sampler's `preset` trades time for detail, and *custom* takes your own steps."""
FROM_PLAN = "The **Street Plan** gives the layout and true 360° geometry; the prompt gives the look."
USE_PAINTER = "The **Painter** needs *Nodes 2.0*, from ComfyUI's main menu, and shows the base map after one run."
OWN_PANORAMA = "Replace **Sample Image** with **Load Image** to use your own 2:1 panorama."
OWN_IMAGE = "To use your own, replace **Sample Image** with **Load Image**. It must be panoramic: 4:1 or 2:1."


def _download(repository: str, name: str, directory: str) -> dict[str, str]:
    return {"name": name, "url": f"https://huggingface.co/{repository}/resolve/main/{name}", "directory": directory}


def _sd15_control(kind: str) -> dict[str, str]:
    name = f"control_v11p_sd15_{kind}_fp16.safetensors"
    return _download("comfyanonymous/ControlNet-v1-1_fp16_safetensors", name, "controlnet")


SD15 = _download("Comfy-Org/stable-diffusion-v1-5-archive", "v1-5-pruned-emaonly-fp16.safetensors", "checkpoints")
SDXL = _download("stabilityai/stable-diffusion-xl-base-1.0", "sd_xl_base_1.0.safetensors", "checkpoints")
UNION = _download("xinsir/controlnet-union-sdxl-1.0", "diffusion_pytorch_model_promax.safetensors", "controlnet")
FLUX = _download("Comfy-Org/flux1-schnell", "flux1-schnell-fp8.safetensors", "checkpoints")
TILE = _download(
    "comfyanonymous/ControlNet-v1-1_fp16_safetensors", "control_v11f1e_sd15_tile_fp16.safetensors", "controlnet"
)
UPSCALER = _download("Comfy-Org/Real-ESRGAN_repackaged", "RealESRGAN_x4plus.safetensors", "upscale_models")
Lead = tuple[str, float, dict[str, str] | None]  # kind, strength and ControlNet; None is the mini's


def _plan_leads(*files: dict[str, str] | None) -> tuple[Lead, ...]:
    return tuple((*lead, file) for lead, file in zip(PLAN_STRENGTHS.items(), files, strict=True))


@dataclass(frozen=True)
class Template:
    about: str
    checkpoint: dict[str, str] | None
    leads: tuple[Lead, ...] = ()
    sample: str = ""  # the structure image; without one, a plan
    street: str = STREET
    style: str = f"clear afternoon light, {MEDIUM}"
    heading: str = "a corner cafe with a red awning"
    negative: str = NEGATIVE
    sampling: dict[str, Any] = field(default_factory=dict)
    trained: str = ""  # the name of a set of trained weights, for the PAM Sampler
    map: str = ""  # what Map to Plan reads: `painter`, `file` or `raster`; without it, a preset plan
    weathers: tuple[str, ...] = ()  # one street is painted for each
    job: str = ""  # what is done to a given picture; see `picture_jobs`
    refine_widths: tuple[int, ...] = ()  # in turn
    extra: dict[str, str] | None = None  # one more file: a tile ControlNet for refining, or an upscale model

    @property
    def view_size(self) -> int:
        return 128 if self.checkpoint is None else 512 if self.checkpoint == SD15 else 1024


MINI = Template(
    "Runs with no download, on the bundled toy model. It knows times of day (day, sunset, night), weather "
    "(clear, overcast, rain, snow, fog) and facade colours (red, beige, white, yellow, blue ...).",
    None,
    _plan_leads(None, None),
    street="a street",
    style="clear day",
    heading="red buildings",
    negative="",
    sampling={"cfg": MINI_FAMILY.cfg},
)
SD15_PLAN = Template(FROM_PLAN, SD15, _plan_leads(_sd15_control("seg"), _sd15_control("lineart")))
TEMPLATES = {
    "Mini - install check": MINI,
    "Mini - PAM Sampler": replace(MINI, trained=BUNDLED_STAGES.name),
    "SDXL - text to 360": Template(FROM_PLAN, SDXL, _plan_leads(UNION, UNION)),
    "SD1.5 - text to 360": SD15_PLAN,
    "SD1.5 - 8K skybox": replace(
        SD15_PLAN,
        about=f"{FROM_PLAN} The sphere is then refined to 4K and to 8K, and saved as a panorama and as a cubemap. "
        "To try the 2K sphere alone, select the first viewer and press its play button.",
        refine_widths=(4096, 8192),
        extra=TILE,
    ),
    "Flux - text to 360": Template(
        "Flux paints the panorama, the views and the poles. Qwen-Image and SD3 connect in the same way.",
        FLUX,
        heading="",
        negative="",
        sampling={"preset": 4, "cfg": 1.0, "scheduler": "simple"},
    ),
    "SD1.5 - photo to 360": Template(
        "Replace **Sample Image** with **Load Image**, set **Aim Camera** as the photo was taken, and describe the "
        "whole street. The photo's pixels are kept. For more photos, chain Aim Cameras through `earlier`, and connect "
        "each photo to **Repaint 360** in that order.",
        SD15,
        job="photo",
    ),
    "SD1.5 - repaint": Template(
        f"{OWN_PANORAMA} Aim the viewer at the place, copy its heading, pitch and fov to **Aim Camera**, and "
        "describe what should be there. Or paint a mask on Load Image, and set `region` to mask.",
        SD15,
        street="a flower shop with a green awning",
        job="repaint",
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
        f"{OWN_PANORAMA} Its seam, zenith and nadir are painted again, and the rest stays as it is.", SD15, job="repair"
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
        (("segmentation", 0.7, _sd15_control("seg")), ("contour from segmentation", 0.4, _sd15_control("lineart"))),
        "segmentation",
    ),
    "SD1.5 - sketch to 360": Template(
        f"Follows a sketch, dark on light or light on dark. {OWN_IMAGE}",
        SD15,
        (("sketch", 0.7, _sd15_control("scribble")),),
        "sketch",
    ),
}

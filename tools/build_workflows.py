"""Write `workflows/*.json` from the nodes' current schemas: `python -m tools.build_workflows`."""

import json
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from streetdiff_core.mini.architecture import BUNDLED_STAGES

from .comfy_server import Server, running
from .run import ROOT
from .workflow_file import Output, Workflow

PROMPT = (
    "street-level photograph of a European city street, old stone and brick facades, shop fronts, parked cars, "
    "plane trees, clear afternoon light, natural colours, sharp focus, high detail"
)
NEGATIVE = "blurry, illustration, painting, cartoon, 3d render, fisheye, frame, text, watermark, oversaturated"
HOW_TO = """

1. Type your prompt. **Heading Prompt** adds text for one direction: 0 is the centre, 90 is to the right.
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
FROM_PLAN = "The **Street Plan** gives the layout and true 360° geometry; the prompt gives the look."
OWN_IMAGE = "To use your own, replace **Sample Image** with **Load Image**. It must be panoramic: 4:1 or 2:1."


def _download(repository: str, name: str, directory: str) -> dict[str, str]:
    return {"name": name, "url": f"https://huggingface.co/{repository}/resolve/main/{name}", "directory": directory}


def _sd15_control(kind: str) -> dict[str, str]:
    name = f"control_v11p_sd15_{kind}_fp16.safetensors"
    return _download("comfyanonymous/ControlNet-v1-1_fp16_safetensors", name, "controlnet")


SD15 = _download("Comfy-Org/stable-diffusion-v1-5-archive", "v1-5-pruned-emaonly-fp16.safetensors", "checkpoints")
SDXL = _download("stabilityai/stable-diffusion-xl-base-1.0", "sd_xl_base_1.0.safetensors", "checkpoints")
UNION = _download("xinsir/controlnet-union-sdxl-1.0", "diffusion_pytorch_model_promax.safetensors", "controlnet")
Lead = tuple[str, float, dict[str, str] | None]  # kind, strength and ControlNet; None is the mini's


@dataclass(frozen=True)
class Template:
    about: str
    checkpoint: dict[str, str] | None
    leads: tuple[Lead, ...] = ()
    sample: str = ""  # the structure image; without one, a plan
    prompts: tuple[str, str, str] = (PROMPT, NEGATIVE, "a corner cafe with a red awning")
    sampling: dict[str, Any] = field(default_factory=dict)
    trained: str = ""  # the name of a set of trained weights, for the PAM Sampler


MINI = Template(
    "Runs with no download, on the bundled toy model. It knows times of day (day, sunset, night), weather "
    "(clear, overcast, rain, snow, fog) and facade colours (red, beige, white, yellow, blue ...).",
    None,
    (("segmentation", 0.7, None), ("contour", 0.5, None)),
    prompts=("a street on a clear day", "", "red buildings"),
    sampling={"cfg": 2.0},
)
SD15_PLAN = Template(
    FROM_PLAN, SD15, (("segmentation", 0.7, _sd15_control("seg")), ("contour", 0.5, _sd15_control("lineart")))
)
TEMPLATES = {
    "Mini - install check": MINI,
    "Mini - PAM Sampler": replace(MINI, trained=BUNDLED_STAGES.name),
    "SDXL - text to 360": Template(FROM_PLAN, SDXL, (("segmentation", 0.7, UNION), ("contour", 0.5, UNION))),
    "SD1.5 - text to 360": SD15_PLAN,
    "SD1.5 - PAM Sampler with your weights": replace(SD15_PLAN, about=OWN_WEIGHTS, trained="my-streets"),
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


def _structure(flow: Workflow, template: Template, controls: dict[str, Output]) -> Output | None:
    if not template.leads:
        return None
    flow.column("Layout")
    if template.sample:
        source = {"image": flow.add("StreetDiffSampleImage", room=130, sample=template.sample)}
    else:
        source = {"plan": flow.add("StreetDiffStreetPlan", room=260, seed=3)}
    flow.column("Structure")
    structure = None
    for kind, strength, file in template.leads:
        links: dict[str, Any] = {
            "control_net": controls[file["name"] if file else "mini"],
            "structure": structure,
            **source,
        }
        structure = flow.add(
            "StreetDiffStructurePrompt", room=60 * bool(template.sample), **links, kind=kind, strength=strength
        )
    return structure


def _draft_then_views(flow: Workflow, template: Template, shared: dict[str, Any]) -> Output:
    flow.column("Panorama", 400)
    panorama = flow.add("StreetDiffPanoBranch", **shared)
    flow.add("PreviewImage", "Panorama draft", 170, images=panorama)
    flow.column("Views")
    return flow.add("StreetDiffMultiViewSampler", panorama=panorama, rounds=0 if template.leads else 2, **shared)


def _in_lockstep(flow: Workflow, template: Template, shared: dict[str, Any]) -> Output:
    flow.column("Trained weights", 400)
    file = f"{template.trained}-{{}}.safetensors".format
    links: dict[str, Any] = {
        socket: flow.add("LoraLoaderModelOnly", f"LoRA for the {kind}", model=shared["model"], lora_name=file(kind))
        for socket, kind in (("model", "views"), ("panorama_model", "panorama"))
    }
    links["weights"] = flow.add("StreetDiffWeightsLoader", weights_name=file("coupling"))
    flow.column("Views")
    return flow.add("StreetDiffPAMSampler", **shared | links)


def build(server: Server, name: str, template: Template) -> dict[str, Any]:
    flow = Workflow(server)
    flow.column("Models", 380)
    files = {file["name"]: file for file in (template.checkpoint, *(lead[2] for lead in template.leads)) if file}
    downloads = "".join(f"\n- [{f['name']}]({f['url']}) in `models/{f['directory']}`" for f in files.values())
    steps = HOW_TO + (IN_LOCKSTEP if template.trained else DRAFT_FIRST)
    flow.note(f"## {name}\n\n{template.about}{steps}" + f"\n\n**Downloads**{downloads}" * bool(files), 440)
    if checkpoint := template.checkpoint:
        model = flow.add("CheckpointLoaderSimple", download=files.pop(checkpoint["name"]), ckpt_name=checkpoint["name"])
    else:
        model = flow.add("StreetDiffMiniLoader")
    controls = {"mini": model[3]} | {
        n: flow.add("ControlNetLoader", download=f, control_net_name=n) for n, f in files.items()
    }

    flow.column("Prompts")
    positive = flow.add("CLIPTextEncode", "Prompt", 120, clip=model[1], text=template.prompts[0])
    positive = flow.add(
        "StreetDiffHeadingPrompt", room=70, conditioning=positive, clip=model[1], text=template.prompts[2], heading=45
    )
    negative = flow.add("CLIPTextEncode", "Negative", 80, clip=model[1], text=template.prompts[1])
    shared = {"model": model, "positive": positive, "negative": negative, "vae": model[2], **template.sampling}
    shared["structure"] = _structure(flow, template, controls)

    views = (_in_lockstep if template.trained else _draft_then_views)(flow, template, shared)
    stitched = flow.add("StreetDiffStitch", views=views, rig=views[1])
    flow.column("Results", 640)
    flow.add("SaveImage", "Save panorama", 210, images=stitched, filename_prefix="StreetDiff/panorama")
    flow.add("SaveImage", "Save views", 350, images=views, filename_prefix="StreetDiff/view")
    return flow.document()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, running(Path(folder)) as server:
        for name, template in TEMPLATES.items():
            text = json.dumps(build(server, name, template), indent=1)
            (ROOT / "workflows" / f"{name}.json").write_text(text + "\n")


if __name__ == "__main__":
    main()

"""Write `workflows/*.json` from the nodes' current schemas: `python -m tools.build_workflows`."""

import json
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .comfy_server import Server, running
from .picture_jobs import JOBS, save_360
from .run import ROOT
from .schemas import Choice
from .templates import DRAFT_FIRST, HOW_TO, IN_LOCKSTEP, TEMPLATES, Template
from .workflow_file import Output, Workflow

LOADERS = {
    "checkpoints": ("CheckpointLoaderSimple", "ckpt_name"),
    "controlnet": ("ControlNetLoader", "control_net_name"),
    "upscale_models": ("UpscaleModelLoader", "model_name"),
}


def _layout(flow: Workflow, template: Template) -> dict[str, Output]:
    """The Structure Prompt's input."""
    flow.column("Layout", 420 if template.map == "painter" else 330)
    if template.sample:
        return {"image": flow.add("StreetDiffSampleImage", room=130, sample=template.sample)}
    if not template.map:
        return {"plan": flow.add("StreetDiffStreetPlan", room=260, seed=3)}
    image = None
    if template.map != "file":
        sample = "bev raster" if template.map == "raster" else "map - one road"
        image = flow.add("StreetDiffSampleImage", room=230, sample=sample)
        image = flow.add("Painter", room=560, image=image) if template.map == "painter" else image
        flow.column("Plan")
    return {"plan": flow.add("StreetDiffMapPlan", room=440, image=image)}


def _structure(
    flow: Workflow, template: Template, controls: dict[str, Output], source: dict[str, Output]
) -> Output | None:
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


def _draft(flow: Workflow, shared: dict[str, Any]) -> Output:
    flow.column("Panorama", 400)
    panorama = flow.add("StreetDiffPanoBranch", **shared)
    flow.add("PreviewImage", "Panorama draft", 170, images=panorama)
    flow.column("Views")
    return panorama


def _draft_then_views(flow: Workflow, template: Template, shared: dict[str, Any]) -> Output:
    panorama, mode = _draft(flow, shared), Choice("coupled", rounds=None if template.leads else 2)
    return flow.add("StreetDiffMultiViewSampler", panorama=panorama, rig=_rig(flow, template), mode=mode, **shared)


def _rig(flow: Workflow, template: Template, rig: str = "sphere") -> Output:
    return flow.add("StreetDiffCameraRig", rig=rig, size=template.view_size)


def _cameras(flow: Workflow, plan: Output, shared: dict[str, Any]) -> None:
    panorama = _draft(flow, shared)
    rig = flow.add("StreetDiffCameraRig", rig="car", size=704)
    views = flow.add("StreetDiffPaintCameras", panorama=panorama, rig=rig, **shared)
    labels = flow.add("StreetDiffBEVToSeg", plan=plan, rig=rig)
    flow.column("Results", 640)
    flow.add("SaveImage", "Save cameras", 300, images=views, filename_prefix="StreetDiff/camera")
    flow.add("SaveImage", "Save labels", 300, images=labels, filename_prefix="StreetDiff/labels")
    flow.add("PreviewAny", "Cameras as JSON", 100, source=labels[6])


def _in_weather(
    flow: Workflow, template: Template, weather: str, clip: Output, rig: Output, shared: dict[str, Any]
) -> None:
    flow.column(weather, 420)
    own: dict[str, Any] = shared | {
        "positive": _street_prompt(flow, clip, template.street, f"{weather}, {template.style}")
    }
    views = flow.add("StreetDiffMultiViewSampler", panorama=flow.add("StreetDiffPanoBranch", **own), rig=rig, **own)
    save_360(flow, views[2], filename_prefix="StreetDiff/weather")


def _street_prompt(flow: Workflow, clip: Output, street: str, style: str) -> Output:
    return flow.add("StreetDiffStreetPrompt", room=130, clip=clip, street=street, style=style)


def _results(flow: Workflow, views: Output, panorama: Output) -> None:
    flow.column("Results", 640)
    save_360(flow, panorama)
    flow.add("SaveImage", "Save views", 300, images=views, filename_prefix="StreetDiff/view")


def _refined(flow: Workflow, widths: tuple[int, ...], tile: Output, panorama: Output, shared: dict[str, Any]) -> None:
    for width in widths:
        flow.column(f"Refine to {width}")
        lead = flow.add(
            "StreetDiffStructurePrompt",
            control_net=tile,
            image=panorama,
            kind="tile",
            strength=0.7,
            structure=shared["structure"],
        )
        own: dict[str, Any] = shared | {"structure": lead}
        panorama = flow.add("StreetDiffRefine360", panorama=panorama, width=width, **own)
    flow.column("Refined results", 640)
    save_360(flow, panorama, filename_prefix="StreetDiff/refined")
    save_360(flow, panorama, "Save cubemap", filename_prefix="StreetDiff/skybox", layout="cube faces")


def _in_lockstep(flow: Workflow, template: Template, shared: dict[str, Any]) -> None:
    flow.column("Trained weights", 400)
    file = f"{template.trained}-{{}}.safetensors".format
    links: dict[str, Any] = {
        socket: flow.add("LoraLoaderModelOnly", f"LoRA for the {kind}", model=shared["model"], lora_name=file(kind))
        for socket, kind in (("model", "views"), ("panorama_model", "panorama"))
    }
    links["weights"] = flow.add("StreetDiffWeightsLoader", weights_name=file("coupling"))
    flow.column("Views")
    views = flow.add("StreetDiffPAMSampler", **shared | links)
    band = flow.add("StreetDiffStitch", views=views, rig=views[1])
    flow.column("Sky and ground")
    whole = flow.add("StreetDiffMultiViewSampler", panorama=band, rig=_rig(flow, template, "poles"), **shared)
    _results(flow, views, whole[2])


def _load(flow: Workflow, file: dict[str, str]) -> Output:
    loader, widget = LOADERS[file["directory"]]
    chosen: dict[str, Any] = {widget: file["name"]}
    return flow.add(loader, download=file, **chosen)


def _prompts(flow: Workflow, template: Template, model: Output) -> dict[str, Any]:
    """The inputs that all samplers share."""
    flow.column("Prompts")
    positive = None
    if template.job in ("repaint", "edit"):
        positive = flow.add("CLIPTextEncode", "Prompt", 120, clip=model[1], text=f"{template.street}, {template.style}")
    elif not template.weathers:
        positive = _street_prompt(flow, model[1], template.street, template.style)
    if positive and not template.job:
        links: dict[str, Any] = {"conditioning": positive, "clip": model[1]}
        positive = flow.add("StreetDiffHeadingPrompt", room=70, **links, text=template.heading, heading=45)
    negative = flow.add("CLIPTextEncode", "Negative", 80, clip=model[1], text=template.negative)
    return {"model": model, "positive": positive, "negative": negative, "vae": model[2], **template.sampling}


def _read_me(name: str, template: Template, files: Iterable[dict[str, str]]) -> str:
    downloads = "".join(f"\n- [{f['name']}]({f['url']}) in `models/{f['directory']}`" for f in files)
    steps = "" if template.job or template.weathers else HOW_TO + (IN_LOCKSTEP if template.trained else DRAFT_FIRST)
    return f"## {name}\n\n{template.about}{steps}" + f"\n\n**Downloads**{downloads}" * bool(downloads)


def build(server: Server, name: str, template: Template) -> dict[str, Any]:
    flow = Workflow(server)
    flow.column("Models", 380)
    wanted = (template.checkpoint, *(lead[2] for lead in template.leads), template.extra)
    files = {file["name"]: file for file in wanted if file}
    flow.note(_read_me(name, template, files.values()), 440)
    loaded = {name: _load(flow, file) for name, file in files.items()}
    extra = template.extra and loaded[template.extra["name"]]
    if template.job == "upscale":
        JOBS[template.job](flow, {"upscale_model": extra})
        return flow.document()
    model = loaded[template.checkpoint["name"]] if template.checkpoint else flow.add("StreetDiffMiniLoader")
    shared = _prompts(flow, template, model)
    source = _layout(flow, template) if template.leads else {}
    if source:
        shared["structure"] = _structure(flow, template, loaded | {"mini": model[3]}, source)

    if template.job:
        JOBS[template.job](flow, shared)
    elif template.weathers:
        rig = _rig(flow, template)
        for weather in template.weathers:
            _in_weather(flow, template, weather, model[1], rig, shared)
    elif template.map == "raster":
        _cameras(flow, source["plan"], shared)
    elif template.trained:
        _in_lockstep(flow, template, shared)
    else:
        views = _draft_then_views(flow, template, shared)
        _results(flow, views, views[2])
        if extra:
            _refined(flow, template.refine_widths, extra, views[2], shared)
    return flow.document()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, running(Path(folder)) as server:
        for name, template in TEMPLATES.items():
            text = json.dumps(build(server, name, template), indent=1)
            (ROOT / "workflows" / f"{name}.json").write_text(text + "\n")


if __name__ == "__main__":
    main()

"""Write `workflows/*.json` from the nodes' current schemas: `python -m tools.build_workflows`."""

import json
import tempfile
from pathlib import Path
from typing import Any

from .comfy_server import Server, running
from .run import ROOT
from .templates import DRAFT_FIRST, HOW_TO, IN_LOCKSTEP, TEMPLATES, Template
from .workflow_file import Output, Workflow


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
    rounds = 0 if template.leads else 2
    return flow.add("StreetDiffMultiViewSampler", panorama=_draft(flow, shared), rounds=rounds, **shared)


def _cameras(flow: Workflow, plan: Output, shared: dict[str, Any]) -> None:
    panorama = _draft(flow, shared)
    rig = flow.add("StreetDiffCameraRig", rig="car", size=704)
    views = flow.add("StreetDiffMultiViewSampler", panorama=panorama, rig=rig, plan=plan, **shared)
    labels = flow.add("StreetDiffBEVToSeg", plan=plan, rig=rig)
    flow.column("Results", 640)
    flow.add("SaveImage", "Save cameras", 300, images=views, filename_prefix="StreetDiff/camera")
    flow.add("SaveImage", "Save labels", 300, images=labels, filename_prefix="StreetDiff/labels")
    flow.add("PreviewAny", "Cameras as JSON", 100, source=labels[6])


def _in_weather(flow: Workflow, weather: str, clip: Output, shared: dict[str, Any]) -> None:
    flow.column(weather, 420)
    text = flow.add("CLIPTextEncode", "Weather", 50, clip=clip, text=weather)
    own: dict[str, Any] = shared | {
        "positive": flow.add("ConditioningConcat", conditioning_to=shared["positive"], conditioning_from=text)
    }
    views = flow.add("StreetDiffMultiViewSampler", panorama=flow.add("StreetDiffPanoBranch", **own), **own)
    stitched = flow.add("StreetDiffStitch", views=views, rig=views[1])
    flow.add("SaveImage", "Save panorama", 150, images=stitched, filename_prefix="StreetDiff/weather")


def _results(flow: Workflow, views: Output) -> None:
    stitched = flow.add("StreetDiffStitch", views=views, rig=views[1])
    flow.column("Results", 640)
    flow.add("SaveImage", "Save panorama", 210, images=stitched, filename_prefix="StreetDiff/panorama")
    flow.add("SaveImage", "Save views", 350, images=views, filename_prefix="StreetDiff/view")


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
    steps = HOW_TO + (IN_LOCKSTEP if template.trained else "2. Press **Run**." if template.weathers else DRAFT_FIRST)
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
    source = _layout(flow, template) if template.leads else {}
    shared["structure"] = _structure(flow, template, controls, source) if source else None

    if template.weathers:
        for weather in template.weathers:
            _in_weather(flow, weather, model[1], shared)
    elif template.map == "raster":
        _cameras(flow, source["plan"], shared)
    else:
        _results(flow, (_in_lockstep if template.trained else _draft_then_views)(flow, template, shared))
    return flow.document()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, running(Path(folder)) as server:
        for name, template in TEMPLATES.items():
            text = json.dumps(build(server, name, template), indent=1)
            (ROOT / "workflows" / f"{name}.json").write_text(text + "\n")


if __name__ == "__main__":
    main()

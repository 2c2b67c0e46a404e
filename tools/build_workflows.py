"""Write `workflows/*.json` from the nodes' current schemas: `python -m tools.build_workflows`."""

import json
import tempfile
from pathlib import Path
from typing import Any

from .comfy_server import Server, running
from .downloads import FLUX_2, QWEN_360, TILE, Download, Model
from .picture_jobs import JOBS, save_360
from .run import ROOT
from .schemas import Choice
from .templates import DRAFT_FIRST, HOW_TO, IN_LOCKSTEP, PRESET_STEP, TEMPLATES, TRIGGER, Template
from .workflow_file import Output, Workflow

LOADERS = {
    "checkpoints": ("CheckpointLoaderSimple", "ckpt_name"),
    "diffusion_models": ("UNETLoader", "unet_name"),
    "text_encoders": ("CLIPLoader", "clip_name"),
    "vae": ("VAELoader", "vae_name"),
    "loras": ("LoraLoaderModelOnly", "lora_name"),
    "model_patches": ("ModelPatchLoader", "name"),
    "controlnet": ("ControlNetLoader", "control_net_name"),
    "upscale_models": ("UpscaleModelLoader", "model_name"),
}
SHADED = 4  # among BEV to Seg's outputs


def _layout(flow: Workflow, template: Template) -> dict[str, Any]:
    """The Structure Prompt's input."""
    flow.column("Layout", 420 if template.map == "painter" else 330)
    if template.sample:
        return {"image": flow.add("StreetDiffSampleImage", room=130, sample=template.sample)}
    if not template.map:
        return {"plan": flow.add("StreetDiffStreetPlan", room=260)}
    image = None
    if template.map != "file":
        sample = "bev raster" if template.map == "raster" else "map - one road"
        image = flow.add("StreetDiffSampleImage", room=230, sample=sample)
        image = flow.add("Painter", room=560, image=image) if template.map == "painter" else image
        flow.column("Plan")
    return {"plan": flow.add("StreetDiffMapPlan", room=440, image=image)}


def _guide(flow: Workflow, control: Output, kind: str, strength: float, room: int = 0, **links: Any) -> Output:
    socket = "model_patch" if control.node["type"] == "ModelPatchLoader" else "control_net"
    settings = Choice("control model", strength=strength)
    links[socket] = control
    return flow.add("StreetDiffStructurePrompt", room=room, **links, kind=kind, control=settings)


def _structure(
    flow: Workflow, template: Template, controls: dict[str, Output], source: dict[str, Any]
) -> Output | None:
    structure = None
    for kind, strength, file in template.guides:
        control, room = controls[file["name"] if file else "mini"], 60 * bool(template.sample)
        structure = _guide(flow, control, kind, strength, room, structure=structure, **source)
    return structure


def _draft(flow: Workflow, inputs: dict[str, Any]) -> Output:
    flow.column("Panorama", 400)
    panorama = flow.add("StreetDiffPanoBranch", **inputs)
    flow.add("PreviewImage", "Panorama draft", 170, images=panorama)
    flow.column("Views")
    return panorama


def _draft_then_views(flow: Workflow, template: Template, drafting: dict[str, Any], filling: dict[str, Any]) -> Output:
    is_flat = not (template.guides or template.from_render or template.extra == QWEN_360)
    panorama, mode = _draft(flow, drafting), Choice("coupled", rounds=2 if is_flat else None)
    return flow.add("StreetDiffMultiViewSampler", panorama=panorama, rig=_rig(flow, template), mode=mode, **filling)


def _under_360_lora(flow: Workflow, template: Template, clip: Output, model: Output) -> dict[str, Any]:
    """The Pano Branch's own inputs."""
    flow.column("360 LoRA")
    text = f"{TRIGGER}, {template.street}, {template.style}"
    positive = flow.add("CLIPTextEncode", "Panorama prompt", 120, clip=clip, text=text)
    return {"model": _load(flow, QWEN_360, model=model), "positive": positive, "width": 2048, "height": 1024}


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


def _in_weather(flow: Workflow, positive: Output, rig: Output, shared: dict[str, Any], filling: dict[str, Any]) -> None:
    shared, filling = shared | {"positive": positive}, filling | {"positive": positive}
    draft = flow.add("StreetDiffPanoBranch", **shared)
    views = flow.add("StreetDiffMultiViewSampler", panorama=draft, rig=rig, **filling)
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
        own: dict[str, Any] = shared | {"structure": _guide(flow, tile, "tile", 0.7, image=panorama)}
        panorama = flow.add("StreetDiffRefine360", panorama=panorama, width=width, **own)
    flow.column("Refined results", 640)
    save_360(flow, panorama, filename_prefix="StreetDiff/refined")
    save_360(flow, panorama, "Save cubemap", filename_prefix="StreetDiff/skybox", layout="cube faces")


def _in_lockstep(flow: Workflow, template: Template, shared: dict[str, Any], filling: dict[str, Any]) -> None:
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
    whole = flow.add("StreetDiffMultiViewSampler", panorama=band, rig=_rig(flow, template, "poles"), **filling)
    _results(flow, views, whole[2])


def _load(flow: Workflow, file: Download, **others: Any) -> Output:
    loader, widget = LOADERS[file["directory"]]
    others[widget] = file["name"]
    return flow.add(loader, download=file, **others)


def _load_model(flow: Workflow, model: Model | None) -> tuple[Output, Output, Output]:
    """MODEL, CLIP and VAE."""
    main = _load(flow, model.main) if model else flow.add("StreetDiffMiniLoader")
    if model is None or model.text_encoder is None or model.vae is None:
        return main, main[1], main[2]
    main = _load(flow, model.lora, model=main) if model.lora else main
    main = flow.add("ModelSamplingAuraFlow", model=main, shift=model.shift) if model.shift else main
    return main, _load(flow, model.text_encoder, type=model.encoder_type), _load(flow, model.vae)


def _prompts(flow: Workflow, template: Template, clip: Output) -> dict[str, Any]:
    flow.column("Prompts")
    positive = None
    if template.job in ("repaint", "edit"):
        positive = flow.add("CLIPTextEncode", "Prompt", 120, clip=clip, text=f"{template.street}, {template.style}")
    elif not template.weathers:
        positive = _street_prompt(flow, clip, template.street, template.style)
    if positive and not template.job:
        links: dict[str, Any] = {"conditioning": positive, "clip": clip}
        positive = flow.add("StreetDiffHeadingPrompt", room=70, **links, text=template.heading, heading=45)
    if template.sampling.get("cfg") == 1:  # the negative is not read
        return {"positive": positive, "negative": flow.add("ConditioningZeroOut", conditioning=positive)}
    return {
        "positive": positive,
        "negative": flow.add("CLIPTextEncode", "Negative", 80, clip=clip, text=template.negative),
    }


def _read_me(name: str, template: Template) -> str:
    files = [*(template.model.files if template.model else ()), *template.files]
    downloads = "".join(f"\n- [{f['name']}]({f['url']}) in `models/{f['directory']}`" for f in files)
    has_own_steps = "preset" in template.sampling or template.model == FLUX_2
    by_sampler = IN_LOCKSTEP if template.trained else DRAFT_FIRST + ("" if has_own_steps else PRESET_STEP)
    steps = "" if template.job or template.weathers else HOW_TO + by_sampler
    return f"## {name}\n\n{template.about}{steps}" + f"\n\n**Downloads**{downloads}" * bool(downloads)


def build(server: Server, name: str, template: Template) -> dict[str, Any]:
    flow = Workflow(server)
    flow.column("Models", 380)
    flow.note(_read_me(name, template), 440)
    if template.job == "upscale":
        JOBS[template.job](flow, {"upscale_model": _load(flow, *template.files)})
        return flow.document()
    model, clip, vae = _load_model(flow, template.model)
    loaded = {file["name"]: _load(flow, file) for file in template.files if file != QWEN_360}
    shared = {"model": model, "vae": vae, **template.sampling}
    if template.model == FLUX_2:
        shared["sigmas"] = flow.add("Flux2Scheduler")
    shared |= _prompts(flow, template, clip)
    source = _layout(flow, template) if template.guides or template.from_render else {}
    if template.guides or template.inpainter:
        flow.column("Structure")
        shared["structure"] = _structure(flow, template, loaded | {"mini": model[3]}, source)
    filling = dict(shared)  # for samplers that meet a hole, such as a pole
    if template.inpainter:
        filling["structure"] = _guide(
            flow, loaded[template.inpainter["name"]], "inpaint", 1, structure=shared["structure"]
        )

    if template.job:
        JOBS[template.job](flow, filling)
    elif template.weathers:
        rig = _rig(flow, template)
        for weather in template.weathers:
            flow.column(weather, 420)
            positive = _street_prompt(flow, clip, template.street, f"{weather}, {template.style}")
            _in_weather(flow, positive, rig, shared, filling)
    elif template.map == "raster":
        _cameras(flow, source["plan"], shared)
    elif template.trained:
        _in_lockstep(flow, template, shared, filling)
    else:
        drafting = shared | (_under_360_lora(flow, template, clip, model) if template.extra == QWEN_360 else {})
        if template.from_render:
            drafting["panorama"] = flow.add("StreetDiffBEVToSeg", **source)[SHADED]
        views = _draft_then_views(flow, template, drafting, filling)
        _results(flow, views, views[2])
        if template.refine_widths:
            _refined(flow, template.refine_widths, loaded[TILE["name"]], views[2], shared)
    return flow.document()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, running(Path(folder)) as server:
        for name, template in TEMPLATES.items():
            text = json.dumps(build(server, name, template), indent=1)
            (ROOT / "workflows" / f"{name}.json").write_text(text + "\n")


if __name__ == "__main__":
    main()

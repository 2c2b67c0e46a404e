"""Templates made quick: small models in place of their downloads, and small pictures."""

from ..towns import village

# A diffusion model's or control model's file name, by a part of it, and the small random one of its kind.
TRANSFORMERS = {"z_image": "ZImage", "qwen_image": "QwenImage", "flux-2": "Flux2", "flux1": "Flux"}
CONTROL_NETS = {"InstantX-ControlNet-Union": "QwenImage", "InstantX-ControlNet-Inpainting": "QwenImageInpainting"}
SLOTS = {"CLIPLoader": 1, "VAELoader": 2, "ControlNetLoader": 3}  # of the node that stands in for the model


def with_values(prompt, **values):
    """An API workflow with these values in every node that has such a widget. A choice becomes custom."""
    for node in prompt.values():
        for name in values.keys() & node["inputs"].keys():
            if not isinstance(node["inputs"][name], str):
                node["inputs"][name] = values[name]
            elif node["class_type"] != "StreetDiffBEVToSeg":
                node["inputs"] |= {name: "custom", f"{name}.{'steps' if name == 'preset' else 'pixels'}": values[name]}
    return prompt


def made_quick(server, prompt):
    """A template's API workflow in one step. The mini stands in for Stable Diffusion."""
    _swap_models(prompt)
    _shrink_pictures(prompt)
    for node in prompt.values():
        kind, inputs = node["class_type"], node["inputs"]
        inputs |= {name: value.replace("my-streets", "streetdiff-mini") for name, value in _texts(inputs).items()}
        if kind == "StreetDiffMapPlan" and "image" not in inputs:
            (server.folder / "input/village.osm").write_text(village(), encoding="utf-8")
            inputs["file"] = "village.osm"
        if kind == "StreetDiffPanoBranch" and inputs["width"] == "auto":
            with_values({kind: node}, width=512)
        if "sigmas" not in inputs:
            with_values({kind: node}, preset=1)
    return with_values(prompt, cfg=1, size=128, sample_size=128, steps=1)


def _texts(inputs):
    return {name: value for name, value in inputs.items() if isinstance(value, str)}


def _named(node, table):
    file = next(iter(_texts(node["inputs"]).values()))
    return next((kind for part, kind in table.items() if part in file), None)


def _swap_models(prompt):
    model = next((k for k, n in prompt.items() if n["class_type"] in ("CheckpointLoaderSimple", "UNETLoader")), None)
    for key, node in list(prompt.items()):
        match node["class_type"]:
            case "CheckpointLoaderSimple" | "UNETLoader" if family := _named(node, TRANSFORMERS):
                prompt[key] = {"class_type": "ProbeTransformer", "inputs": {"family": family}}
            case "CheckpointLoaderSimple":
                prompt[key] = {"class_type": "StreetDiffMiniLoader", "inputs": {}}
            case "ControlNetLoader" if family := _named(node, CONTROL_NETS):
                prompt[key] = {"class_type": "ProbeTinyControlNet", "inputs": {"family": family}}
            case "ModelPatchLoader":
                prompt[key] = {"class_type": "ProbeModelPatch", "inputs": {"kind": "ZImageFun2"}}
            case "UpscaleModelLoader":
                prompt[key] = {"class_type": "ProbeUpscaler", "inputs": {}}
            case "LoraLoaderModelOnly" if "my-streets" not in node["inputs"]["lora_name"]:
                _bypass(prompt, key, node["inputs"]["model"])
            case kind if kind in SLOTS:
                _bypass(prompt, key, [model, SLOTS[kind]])


def _bypass(prompt, key, source):
    del prompt[key]
    for inputs in (node["inputs"] for node in prompt.values()):
        inputs |= {name: source for name, value in inputs.items() if value == [key, 0]}


def _shrink_pictures(prompt):
    for inputs in (node["inputs"] for node in prompt.values()):
        sizes = inputs.keys() & {"width.pixels", "height.pixels", "region.width.pixels"}
        inputs |= {name: inputs[name] // 8 for name in sizes}
    for key in [key for key, node in prompt.items() if node["inputs"].get("sample") == "panorama"]:
        prompt["full"], small = prompt[key], {"width": 512, "height": 256, "upscale_method": "area", "crop": "disabled"}
        prompt[key] = {"class_type": "ImageScale", "inputs": {"image": ["full", 0], **small}}

"""Every input of every node changes the result, or is refused with a reason. The cases come from the schemas."""

from urllib.parse import quote
from uuid import uuid4

import pytest
import torch
from PIL import Image

from streetdiff_core.plan.file import plan_to_json
from streetdiff_core.plan.presets import PresetStreet
from tools.comfy_server import WorkflowError
from tools.schemas import CHOICE, Choice, is_widget, options_of, specs_of

from ..towns import village
from .browser import saved_files
from .graph import Graph


def picture(g, width, height, count=1, seed=0):
    coarse = torch.rand(count, 3, height // 4, width // 4, generator=torch.Generator().manual_seed(seed))
    return g.image(torch.nn.functional.interpolate(coarse, (height, width), mode="bilinear"))


def mask(g, x):
    blank = g.SolidMask(value=0, width=128, height=64)
    return g.MaskComposite(destination=blank, source=g.SolidMask(width=80, height=20), x=x, y=20, operation="add")


def sampling(g, **own):
    prompts = {"positive": g.street(), "negative": g.text(""), "cfg": 2, "preset": 2}
    return {"model": g.mini, "vae": g.mini[2], **prompts, **own}


def over_a_panorama(g, **own):
    return sampling(g, panorama=picture(g, 128, 64), sample_size=32, **own)


def pair(g, heading=40):
    return g.aim(90, heading=heading, size=32, earlier=g.aim(90, size=32))


def four(g):
    """Two sets of two views."""
    return g.aim(90, heading=220, size=32, earlier=g.aim(90, heading=180, size=32, earlier=pair(g)))


def views(mode):
    return lambda g: over_a_panorama(g, rig=four(g), mode=mode)


def photos(g):
    region = Choice("around photos", rig=g.aim(), width=128, **{"photos.photo0": picture(g, 32, 32)})
    return sampling(g, sample_size=32, region=region)


def saving(format):
    return lambda g: {"panorama": picture(g, 64, 32), "format": format, "filename_prefix": "first"}


# Inputs from which each node runs: one set for each option that has settings of its own.
STARTS = {
    "MiniLoader": [],
    "WeightsLoader": [lambda g: {"weights_name": "streetdiff-mini-coupling.safetensors"}],
    "CameraLoRA": [
        lambda g: {"model": g.mini, "clip": g.mini[1], "lora_name": "streetdiff-mini-views.safetensors", "camera": "00"}
    ],
    "SampleImage": [lambda g: {}],
    "StreetPlan": [lambda g: {}],
    "MapPlan": [
        lambda g: {"image": g.ImageScaleBy(image=g.SampleImage(sample="map - one road"), scale_by=0.4)},
        lambda g: {"file": "every.osm", "location": Choice("custom", latitude=VILLAGE[0], longitude=VILLAGE[1])},
        lambda g: {"frozen_plan": plan_to_json(PresetStreet().plan())},
    ],
    "BEVToSeg": [
        lambda g: {"plan": g.StreetPlan(), "size": Choice("custom", width=128, height=32)},
        lambda g: {"plan": g.StreetPlan(), "rig": four(g)},
    ],
    "StreetPrompt": [lambda g: {"clip": g.mini[1], "street": "red"}],
    "HeadingPrompt": [lambda g: {"conditioning": g.text("day"), "clip": g.mini[1], "text": "snow"}],
    "StructurePrompt": [
        lambda g: {
            "control_net": g.mini[3],
            "plan": g.StreetPlan(),
            "control": Choice("control model", end_percent=0.2),
        },
        lambda g: {"control_net": g.mini[3], "image": g.rendered(128, 32)},
    ],
    "PanoBranch": [
        lambda g: sampling(g, width=128, height=64),
        lambda g: sampling(g, width=128, panorama=picture(g, 128, 32), noise_level=0.4),
    ],
    "MultiViewSampler": [
        views(Choice("coupled", rounds=2)),
        views(Choice("restyle", rounds=2)),
        lambda g: over_a_panorama(g, rig=pair(g), mode=Choice("trained weights", weights=g.weights()), noise_level=0.5),
        views("independent"),
        lambda g: sampling(g, rig=pair(g), sample_size=32, mode="independent"),
    ],
    "PAMSampler": [lambda g: sampling(g, weights=g.weights(), rig=pair(g), sample_size=32, structure=g.planned())],
    "PaintCameras": [lambda g: over_a_panorama(g, rig=pair(g), structure=g.planned(), noise_level=0.5)],
    "Repaint360": [
        lambda g: over_a_panorama(g, region=Choice("mask", mask=mask(g, 0)), noise_level=0.45),
        lambda g: sampling(g, panorama=picture(g, 256, 32), sample_size=32, region=Choice("view", rig=g.aim(110))),
        lambda g: sampling(g, panorama=picture(g, 512, 64), sample_size=32, region="seam and poles"),
        photos,
    ],
    "Refine360": [lambda g: sampling(g, panorama=picture(g, 128, 32), sample_size=32, width=128, noise_level=0.3)],
    "CameraRig": [lambda g: {"size": 32, "stops": "several"}],
    "AimCamera": [
        lambda g: {"size": 32, "stops": "several"},
        lambda g: {"lens": "horizontal field of view", "photo": picture(g, 24, 32)},
        lambda g: {"lens": "focal length", "size": 32},
    ],
    "ExtractViews": [lambda g: {"panorama": picture(g, 64, 32)}],
    "Stitch": [lambda g: {"views": picture(g, 32, 32, 2), "rig": pair(g), "width": 64}],
    "PasteViews": [lambda g: {"panorama": picture(g, 64, 32), "views": picture(g, 32, 32, 2), "rig": pair(g)}],
    "Save360": [saving("jpeg"), saving("webp"), saving("preview only")],
    "Score": [lambda g: {"panorama": picture(g, 64, 32)}, lambda g: {"views": picture(g, 32, 32, 2), "rig": pair(g)}],
}
VILLAGE = 60.0002, 10.0004

# Another value for each link, by its input's name or else by its type.
OTHER_LINKS = {
    "MODEL": lambda g: g.loras()["panorama_model"],
    "CLIP": lambda g: g.ProbeTransformer()[1],
    "VAE": lambda g: g.ProbeTinyModel()[2],
    "CONTROL_NET": lambda g: g.ProbeTinyControlNet(),
    "CONDITIONING": lambda g: g.street("snow"),
    "MODEL_PATCH": lambda g: g.ProbeModelPatch(),
    "SIGMAS": lambda g: g.BasicScheduler(model=g.mini, steps=3),
    "MASK": lambda g: mask(g, 40),
    "STREETDIFF_PLAN": lambda g: g.StreetPlan(seed=9),
    "STREETDIFF_RIG": lambda g: pair(g, 60),
    "STREETDIFF_STRUCTURE": lambda g: g.planned(seed=9),
    "STREETDIFF_WEIGHTS": lambda g: g.weights("absent"),
    "panorama": lambda g: picture(g, 128, 64, seed=9),
    "views": lambda g: picture(g, 32, 32, 2, seed=9),
    "image": lambda g: g.rendered(128, 32, plan=g.StreetPlan(seed=9)),
    "photo": lambda g: picture(g, 48, 32),
    "photo0": lambda g: picture(g, 32, 32, seed=9),
}
# Another value for the widgets whose next one would say nothing, or cost much.
OTHER_VALUES = {
    "sampler_name": "heun",
    "scheduler": "karras",
    "views_at_once": 1,
    "start_percent": 0.1,
    "percent": 0.9,
    "latitude": VILLAGE[0] + 0.0003,
    "longitude": VILLAGE[1] + 0.0006,
    "weights_name": "absent.safetensors",
    "lora_name": "streetdiff-mini-panorama.safetensors",
    "file": "every.osm",
}
# What makes a picture of a node's output, where that is not one already.
USES = {
    "MODEL": lambda g, link: g.views(model=link, mode="independent", sample_size=32, steps=1),
    "CONDITIONING": lambda g, link: g.views(
        positive=link, mode="independent", rig=g.CameraRig(rig="cube", size=32), sample_size=32, steps=1
    ),
    "STREETDIFF_PLAN": lambda g, link: g.rendered(64, 32, plan=link)[5],
    "STREETDIFF_RIG": lambda g, link: g.BEVToSeg(plan=g.StreetPlan(), rig=link)[5],
    "STREETDIFF_STRUCTURE": lambda g, link: g.pano(structure=link, width=128),
    "STREETDIFF_WEIGHTS": lambda g, link: g.pam(weights=link, steps=1),
}


def other_values(name, spec, value):
    """A small step from a widget's value, or each other option."""
    kind, options = spec
    if OTHER_VALUES.get(name, value) != value:
        return [OTHER_VALUES[name]]
    if choices := options_of(spec):
        return [choice for choice in choices if choice != value]
    if kind in ("STRING", "BOOLEAN"):
        return [f"night {value}" if kind == "STRING" else not value]
    larger = 2 * value if value else 1 if kind == "INT" else 10
    return [larger if larger <= options["max"] else type(value)(value / 2)]


def outcome(g, kind, inputs):
    """All that a run gives. The batches that reach the UNet count too, since they set the memory that it takes."""
    name, outputs = uuid4().hex, g.server.schemas[kind]["output"]
    if "sampler_name" in inputs:
        inputs = inputs | {"model": g.ProbeRecord(model=inputs["model"], name=name)}
    node = g.add(kind, **inputs)
    if g.server.schemas[kind]["output_node"]:
        return shown(g, node)
    links = [node[slot] for slot, type in enumerate(outputs) if type == "IMAGE"]
    links += [USES[type](g, node[slot]) for slot, type in enumerate(outputs) if type in USES]
    links += [g.ProbeCalls(after=node, name=name)] if "sampler_name" in inputs else []
    return [(each.shape, each.numpy().tobytes()) for items in g.run_lists(*links) for each in items]


def shown(g, node):
    """An output node's text and files, without their running numbers."""
    prompt, g.prompt = g.prompt, {key: entry for key, entry in g.prompt.items() if key != node.node}
    run = g.server.queue(prompt)
    output, files = g.server.wait(run)["outputs"][node.node], saved_files(g.server, run)
    names = [each["picture"]["filename"].partition("_")[0] for each in output.get("streetdiff_360", ())]
    previews = [
        g.server.read(f"/view?type=temp&filename={quote(each['picture']['filename'])}")
        for each in output.get("streetdiff_360", ())
    ]
    return (
        output.get("text"),
        names,
        previews,
        [(file.name.partition("_")[0], Image.open(file).tobytes()) for file in files],
    )


def changes(g, kind, start, name):
    """The node's inputs after a change to one alone. Auto may equal custom's default, so that is changed too."""
    spec, own_name = g.server.inputs(kind, start)[name], name.rpartition(".")[2]
    if not is_widget(spec):
        yield start | {name: OTHER_LINKS.get(own_name, OTHER_LINKS.get(spec[0]))(g)}
        return
    others = {key: each for key, each in start.items() if not key.startswith(f"{name}.")}
    for value in other_values(own_name, spec, start[name]):
        yield (changed := g.server.filled(kind, others | {name: value}))
        for setting in (key for key in changed if key.startswith(f"{name}.")):
            yield from changes(g, kind, changed, setting)


def has_effect(g, kind, inputs, before):
    try:
        return outcome(g, kind, inputs) != before
    except WorkflowError as error:
        assert error.is_refusal, error
        return True


CASES = [(kind, number) for kind, starts in STARTS.items() for number in range(len(starts))]


@pytest.mark.parametrize(("kind", "number"), CASES)
def test_each_input_changes_the_result_or_is_refused(g, kind, number):
    (g.server.folder / "input/every.osm").write_text(village(), encoding="utf-8")
    node = f"StreetDiff{kind}"
    start = g.server.filled(node, STARTS[kind][number](g))
    before = outcome(g, node, start)
    for name in g.server.inputs(node, start):
        assert any(has_effect(g, node, inputs, before) for inputs in changes(g, node, start, name)), name


def all_inputs(inputs, prefix=""):
    """The full name of every input, with the option that it belongs to."""
    for name, spec in specs_of(inputs).items():
        yield prefix + name
        for option, own in options_of(spec).items() if spec[0] == CHOICE else ():
            yield from all_inputs(own, f"{prefix}{name}={option}.")


def test_the_cases_reach_every_input_of_every_node(server):
    ours = {kind: schema for kind, schema in server.schemas.items() if kind.startswith("StreetDiff")}
    assert {f"StreetDiff{kind}" for kind in STARTS} == ours.keys()
    for kind, schema in ours.items():
        reached = set()
        for make in STARTS[kind.removeprefix("StreetDiff")]:
            start = server.filled(kind, make(Graph(server)))
            for parts in (name.split(".") for name in server.inputs(kind, start)):
                chosen = [
                    f"{part}={start[key]}"
                    for n, part in enumerate(parts[:-1], 1)
                    if (key := ".".join(parts[:n])) in start
                ]
                reached.add(".".join([*chosen, parts[len(chosen)]]))
        assert set(all_inputs(schema["input"])) <= reached, kind

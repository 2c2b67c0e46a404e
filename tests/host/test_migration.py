"""What earlier releases saved, opened in the real front end and queued on the real server.

`released/0.4.0/jobs` holds, for each job of that release's Multi-View Sampler and Stitch, a workflow and an API prompt
as its front end saved them, and the pictures that they made, side by side. `street.plan.json` is the plan that their
Street Plan gave.
"""

import json
from pathlib import Path

import pytest
import torch
from PIL import Image

from streetdiff_core.metrics.consistency import psnr
from streetdiff_core.pictures import read_picture

from .browser import press_run, saved_files
from .stand_ins import made_quick

RELEASED = Path(__file__).with_name("released")
JOBS, TEMPLATES = RELEASED / "0.4.0/jobs", RELEASED / "0.4.0/templates"
NODES = {
    "draft": {"MultiViewSampler"},
    "from nothing": {"MultiViewSampler", "Stitch"},
    "one view": {"Repaint360", "AimCamera"},
    "mask": {"Repaint360"},
    "refine": {"Refine360", "ExtractViews"},
    "repair": {"Repaint360"},
    "uncoupled": {"MultiViewSampler"},
    "plan": {"PaintCameras", "AimCamera"},
    "weights": {"MultiViewSampler"},
    "photo": {"Repaint360", "AimCamera", "Stitch"},
    "paste": {"PasteViews", "AimCamera"},
}
UNCHANGED = ("uncoupled", "weights", "paste")  # the others' passes now start at exactly their noise level


def stored(path):
    return json.loads(path.read_text())


def opened(page, workflow):
    """The API prompt that the front end would queue."""
    page.evaluate("async flow => { await app.loadGraphData(flow) }", workflow)
    assert page.evaluate("app.graph.nodes.every(node => node.constructor.type === node.type)")
    return page.evaluate("async () => (await app.graphToPrompt()).output")


def pictures(server, prompt):
    return torch.cat([read_picture(file) for file in saved_files(server, server.queue(prompt))], 2)


def on_its_own_street(prompt):
    """Presets have changed, so the released plan takes Street Plan's place."""
    inputs = {"frozen_plan": (JOBS / "street.plan.json").read_text(), "file": "none", "dress": True, "seed": 0}
    frozen = {"class_type": "StreetDiffMapPlan", "inputs": inputs | {"camera_x": 0, "camera_y": 0, "camera_heading": 0}}
    return {key: frozen if node["class_type"] == "StreetDiffStreetPlan" else node for key, node in prompt.items()}


def unfolded(prompt):
    """Each output node as a tree of all that feeds it, so that ids do not matter."""

    def tree(key):
        inputs = prompt[key]["inputs"].items()
        return prompt[key]["class_type"], {k: (tree(v[0]), v[1]) if isinstance(v, list) else v for k, v in inputs}

    return [tree(key) for key, node in prompt.items() if "Save" in node["class_type"]]


@pytest.mark.parametrize("job", NODES)
def test_a_workflow_and_its_api_prompt_become_the_same_nodes_and_paint_what_they_did(server, page, job):
    prompt = stored(JOBS / f"{job}.api.json")
    migrated, from_workflow = (
        server.call("/streetdiff/migrate/prompt", prompt),
        opened(page, stored(JOBS / f"{job}.json")),
    )
    assert unfolded(from_workflow) == unfolded(migrated)
    assert {f"StreetDiff{kind}" for kind in NODES[job]} <= {node["class_type"] for node in migrated.values()}
    difference = pictures(server, on_its_own_street(prompt)) - read_picture(JOBS / f"{job}.png")
    assert psnr(difference) > (55 if job in UNCHANGED else 38)

    saved_again = page.evaluate("JSON.stringify(app.graph.serialize())")
    assert server.call("/streetdiff/migrate/workflow", json.loads(saved_again)) is None
    assert (
        opened(page, json.loads(saved_again))
        == from_workflow
        == server.call("/streetdiff/migrate/prompt", from_workflow)
    )
    page.evaluate("prompt => app.loadApiJson(prompt, 'dropped')", prompt)
    assert unfolded(page.evaluate("async () => (await app.graphToPrompt()).output")) == unfolded(migrated)


def test_nodes_in_a_subgraph_keep_their_links_and_promoted_widgets(server, page):
    workflow = stored(JOBS / "refine in a subgraph.json")
    expected = unfolded(server.call("/streetdiff/migrate/prompt", stored(JOBS / "refine.api.json")))
    assert unfolded(opened(page, workflow)) == expected

    (instance,) = (node for node in workflow["nodes"] if node["type"] == workflow["definitions"]["subgraphs"][0]["id"])
    (steps,) = (slot for slot in instance["inputs"] if slot["name"] == "steps")
    workflow["links"] = [link for link in workflow["links"] if link[0] != steps["link"]]
    steps["link"] = None
    for promoted, preset in (([0, 77], {"preset": "standard"}), ([3, 77], {"preset": "custom", "preset.steps": 3})):
        instance["widgets_values"] = promoted
        (inputs,) = (
            node["inputs"]
            for node in opened(page, workflow).values()
            if "seed" in node["inputs"] and "cfg" in node["inputs"]
        )
        assert {name: value for name, value in inputs.items() if name.startswith("preset")} == preset
        assert inputs["seed"] == 77


@pytest.mark.parametrize("file", sorted(TEMPLATES.glob("*.json")), ids=lambda file: file.stem)
def test_a_template_of_0_4_0_opens_and_runs(server, page, file):
    prompt = made_quick(server, opened(page, stored(file)))
    sizes = [Image.open(path).size for path in saved_files(server, server.queue(prompt))]
    assert sizes == 12 * [(128, 72)] if "BEV" in file.stem else any(width == 2 * height for width, height in sizes)


@pytest.mark.parametrize("file", sorted(RELEASED.glob("*.json")), ids=lambda file: file.stem)
def test_a_workflow_of_an_earlier_release_still_runs(server, page, file):
    prompt = opened(page, stored(file))
    assert [node["inputs"]["preset.steps"] for node in prompt.values() if "preset" in node["inputs"]] == [25, 16]
    sizes = sorted(Image.open(path).size for path in press_run(server, page))
    assert sizes == {"0.2.0": [(128, 128)] * 8 + [(512, 120)], "0.3.0": [(128, 128)] * 10 + [(512, 256)]}[file.stem]


def migrated_sampler(server, job, **changes):
    """The kinds and inputs of the samplers that a job's Multi-View Sampler becomes, with these inputs changed."""
    prompt = stored(JOBS / f"{job}.api.json")
    (key,) = (key for key, node in prompt.items() if node["class_type"] == "StreetDiffMultiViewSampler")
    prompt[key]["inputs"] |= changes
    prompt["zero"] = {"class_type": "PrimitiveInt", "inputs": {"value": 0}}
    nodes = server.call("/streetdiff/migrate/prompt", prompt)
    return [nodes[each] for each in nodes if each.partition("_")[0] == key and "cfg" in nodes[each]["inputs"]]


def test_a_zero_from_a_primitive_node_is_auto_too(server):
    (node,) = migrated_sampler(server, "draft", steps=["zero", 0], preset="fine", sample_size=["zero", 0])
    assert (node["inputs"]["preset"], node["inputs"]["sample_size"]) == ("fine", "auto")


def test_a_noise_level_over_a_given_panorama_restyles_and_one_over_its_own_draft_does_not(server):
    (own,) = migrated_sampler(server, "draft", noise_level=0.5)
    (given,) = migrated_sampler(server, "repair", noise_level=0.5, repair=False)
    assert (own["inputs"]["mode"], given["inputs"]["mode"]) == ("coupled", "restyle")
    assert own["inputs"]["noise_level.level"] == given["inputs"]["noise_level.level"] == 0.5


def test_two_jobs_on_one_node_become_two_nodes(server):
    nodes = migrated_sampler(server, "mask", refine_width=512)
    assert [node["class_type"] for node in nodes] == ["StreetDiffRepaint360", "StreetDiffRefine360"]

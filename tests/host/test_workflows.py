import json

import pytest
from PIL import Image

from tools.build_workflows import build
from tools.comfy_server import PACK_FOLDER
from tools.templates import TEMPLATES

from .browser import WORKFLOWS, load

MINI = "Mini - install check"


def test_the_template_browser_lists_current_workflows_with_thumbnails(server):
    assert sorted(server.call("/workflow_templates")[PACK_FOLDER]) == sorted(TEMPLATES)
    for name, path in WORKFLOWS.items():
        assert json.loads(path.read_text()) == build(server, name, TEMPLATES[name]), "run tools.build_workflows"
        assert Image.open(path.with_suffix(".jpg")).width >= 256


@pytest.mark.parametrize("name", WORKFLOWS)
def test_a_workflow_loads_with_no_missing_node_or_shifted_widget(server, page, name):
    prompt, stored = load(page, name), json.loads(WORKFLOWS[name].read_text())
    assert page.evaluate("app.graph.nodes.filter(node => !LiteGraph.registered_node_types[node.type]).length") == 0
    for node in (node for node in stored["nodes"] if node["type"] != "MarkdownNote"):
        queued = prompt[str(node["id"])]["inputs"]
        values = [value for value in node["widgets_values"] if value != "fixed"]
        assert [queued[widget] for widget in server.widget_defaults(node["type"])] == values
        assert {s["name"] for s in node["inputs"] if s["link"]} == {k for k, v in queued.items() if isinstance(v, list)}
        assert all(model["name"] in values for model in node["properties"].get("models", ()))
    boxes = page.evaluate("app.graph.nodes.map(node => [...node.pos, ...node.size])")
    for index, (x, y, width, height) in enumerate(boxes):
        assert not any(a < x + width and x < a + w and b < y + height and y < b + h for a, b, w, h in boxes[:index])


def test_the_mini_workflow_runs_from_the_run_button(server, page):
    load(page, MINI)
    with page.expect_response(
        lambda response: response.url.endswith("/prompt") and response.request.method == "POST"
    ) as queued:
        page.get_by_test_id("queue-button").click()
    outputs = server.wait(queued.value.json()["prompt_id"])["outputs"].values()
    saved = [image for output in outputs for image in output.get("images", ()) if image["type"] == "output"]
    sizes = sorted(Image.open(server.folder / "output" / i["subfolder"] / i["filename"]).size for i in saved)
    assert sizes == [(128, 128)] * 8 + [(512, 120)]


@pytest.mark.parametrize("kind", ["StreetDiffHeadingPrompt", "StreetDiffStructurePrompt"])
def test_bypassed_prompt_nodes_drop_out(server, page, kind):
    load(page, MINI)
    page.evaluate("kind => app.graph.findNodesByType(kind).forEach(node => { node.mode = 4 })", kind)
    prompt = page.evaluate("async () => (await app.graphToPrompt()).output")
    samplers = [node["inputs"] for node in prompt.values() if "sampler_name" in node["inputs"]]
    for inputs in samplers:
        inputs["steps"] = 1
    assert len(samplers) == 2 and kind not in {node["class_type"] for node in prompt.values()}
    assert "execution_success" in server.wait(server.queue(prompt))["events"]

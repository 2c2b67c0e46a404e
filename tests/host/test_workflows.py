import json

import pytest
from PIL import Image

from tools.build_workflows import build
from tools.comfy_server import PACK_FOLDER, running
from tools.graph import WORKFLOWS, widget_values
from tools.templates import TEMPLATES

from .browser import drop, load, opened, press_run, saved_files
from .stand_ins import made_quick, with_values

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
        values = widget_values(server, node)
        assert {widget: queued[widget] for widget in values} == values
        assert {s["name"] for s in node["inputs"] if s["link"]} == {k for k, v in queued.items() if isinstance(v, list)}
        assert all(model["name"] in values.values() for model in node["properties"].get("models", ()))
    boxes = page.evaluate("app.graph.nodes.map(node => [...node.pos, ...node.size])")
    for index, (x, y, width, height) in enumerate(boxes):
        assert not any(a < x + width and x < a + w and b < y + height and y < b + h for a, b, w, h in boxes[:index])


def test_the_mini_workflow_runs_and_its_png_reproduces_it_on_another_server(server, page, tmp_path):
    load(page, MINI)
    saved = {path.name.split("_")[0]: path for path in press_run(server, page)}
    assert [Image.open(saved[name]).size for name in ("view", "panorama")] == [(128, 128), (512, 256)]
    with running(tmp_path) as other, opened(page.context.browser, other) as second:
        drop(second, saved["panorama"])
        second.wait_for_function("app.graph.findNodesByType('StreetDiffSave360').length")
        (again,) = (path for path in press_run(other, second) if path.name.startswith("panorama"))
    assert Image.open(again).tobytes() == Image.open(saved["panorama"]).tobytes()


@pytest.mark.parametrize("name", [name for name in TEMPLATES if name != MINI])
def test_a_template_runs_with_small_models(server, page, name):
    template = TEMPLATES[name]
    sizes = [Image.open(path).size for path in saved_files(server, server.queue(made_quick(server, load(page, name))))]
    if template.map == "raster":
        assert sizes == 12 * [(128, 72)]
    else:
        spheres = 2 if template.refine_widths else len(template.weathers) or 1
        assert sum(width == 2 * height for width, height in sizes) == spheres


@pytest.mark.parametrize("kind", ["StreetDiffHeadingPrompt", "StreetDiffStructurePrompt"])
def test_bypassed_prompt_nodes_drop_out(server, page, kind):
    load(page, MINI)
    page.evaluate("kind => app.graph.findNodesByType(kind).forEach(node => { node.mode = 4 })", kind)
    prompt = page.evaluate("async () => (await app.graphToPrompt()).output")
    samplers = [node["inputs"] for node in prompt.values() if "sampler_name" in node["inputs"]]
    with_values(prompt, preset=1)
    assert len(samplers) == 2 and kind not in {node["class_type"] for node in prompt.values()}
    assert "execution_success" in server.wait(server.queue(prompt))["events"]

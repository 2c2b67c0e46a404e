"""Map to Plan, Camera LoRA and their workflows."""

import json

import numpy as np
import pytest
import torch
from PIL import Image

from streetdiff_core.attention.weights import save_weights
from streetdiff_core.diffusers_backend.weights import base_of
from streetdiff_core.geometry.rigs import Rig, car
from tools.comfy_server import WorkflowError
from tools.schemas import Choice
from training.lora import for_saving, lora_weights, with_lora

from ..towns import village
from .test_samplers import differs, same


def test_with_no_map_it_asks_for_one(g):
    with pytest.raises(WorkflowError, match="Press Upload map"):
        g.run(g.MapPlan()[1])


@pytest.mark.parametrize("vue_nodes", [False, True])
def test_upload_click_freeze_and_save_in_the_browser(server, page, tmp_path, vue_nodes):
    page.evaluate("on => app.extensionManager.setting.set('Comfy.VueNodes.Enabled', on)", vue_nodes)
    page.evaluate("""async () => {
        await app.extensionManager.command.execute("Comfy.NewBlankWorkflow");
        const add = kind => app.graph.add(LiteGraph.createNode(kind));
        const [map, preview] = [add("StreetDiffMapPlan"), add("PreviewImage")];
        Object.assign(map, {pos: [300, 120], size: [400, 820]});
        preview.pos = [800, 120];
        map.connect(1, preview, 0);
        Object.assign(app.canvas.ds, {scale: 1, offset: [0, 0]});
        app.canvas.setDirty(true, true);
    }""")

    def run():
        with page.expect_response(
            lambda response: response.url.endswith("/prompt") and response.request.method == "POST"
        ) as queued:
            page.get_by_test_id("queue-button").click()
        (shown,) = next(
            o for o in server.wait(queued.value.json()["prompt_id"])["outputs"].values() if "streetdiff_map" in o
        )["streetdiff_map"]
        page.locator(f".streetdiff-map[src*='{shown['picture']['filename']}']").wait_for()
        return shown, json.loads(shown["plan"])

    (file := tmp_path / f"my <b>village {vue_nodes}.osm").write_text(village(), encoding="utf-8")
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Upload map").click()
    chooser.value.set_files(file)
    page.get_by_text("Run to see the map.").wait_for()
    shown, first = run()
    assert page.get_by_text(f"From {file.name}: 3 buildings").is_visible()

    box = page.locator(".streetdiff-map").bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2 - min(box["width"], box["height"]) / 8)
    moved = run()[1]
    steps = [moved["viewpoint"][axis] - first["viewpoint"][axis] for axis in "xy"]
    assert np.allclose(steps, (shown["span"] / 8, 0), atol=1.5)

    with page.expect_download() as download:
        page.get_by_role("button", name="Save plan").click()
    page.get_by_role("button", name="Freeze").click()
    (server.folder / "input" / file.name).unlink()
    page.evaluate("async () => app.loadGraphData(JSON.parse(JSON.stringify(app.graph.serialize())))")
    assert run()[1] == moved == json.loads(download.value.path().read_text())
    page.evaluate("app.extensionManager.setting.set('Comfy.VueNodes.Enabled', false)")


def test_the_painters_strokes_reach_the_plan(g):
    strokes = Image.new("RGBA", (768, 640))
    strokes.paste("#777", (0, 290, 700, 350))  # on into the swatches
    strokes.save(g.server.folder / "input/strokes.png")
    painted = g.Painter(image=g.SampleImage(sample="map - blank"), mask="strokes.png")
    view = g.run(g.MapPlan(image=painted, dress=Choice("on", traffic=0))[1])[0]
    is_road = (view - 0.8 * 140 / 255).abs().amax(-1) < 0.01
    assert is_road[250:262].float().mean() > 0.6 and not is_road[:200].any()
    for file in ("../server.log", "absent.osm"):
        with pytest.raises(WorkflowError, match="not in ComfyUI's input folder"):
            g.run(g.MapPlan(file=file)[1])


def test_unequal_cameras_along_a_path_come_as_lists_with_their_labels(g):
    first, second = car(96).cameras[:2]
    (g.server.folder / "input/pair.json").write_text(Rig((first, second.reframed(50, 70))).to_json())
    rig, plan = g.CameraRig(rig="pair.json", stops=Choice("several", count=2)), g.StreetPlan()
    labels = g.BEVToSeg(plan=plan, rig=rig, shapes="refiner")
    for pictures in g.run_lists(g.cameras(rig=rig, structure=g.planned()), labels, labels[5]):
        assert [picture.shape[1:3] for picture in pictures] == 2 * [(54, 96), (70, 50)]
    shown = g.PreviewAny(source=labels[6])
    (text,) = g.server.wait(g.server.queue(g.prompt))["outputs"][shown.node]["text"]
    assert float(Rig.from_json(text).cameras[2].position[0]) == pytest.approx(6.7)


@pytest.fixture
def lora(server, mini):
    torch.manual_seed(0)
    weights = lora_weights(with_lora(mini, 4).unet)
    for weight in weights.values():
        weight.data.normal_(0, 0.15)
    save_weights(for_saving(weights), "camera", base_of(mini), server.folder / "models/loras/cam.safetensors")
    return "cam.safetensors"


def test_each_camera_gets_its_own_lora_and_token_on_one_load(g, lora):
    options, links = (
        {"mode": "independent", "rig": g.CameraRig(rig="car", size=64)},
        {"clip": g.mini[1], "lora_name": lora},
    )
    model = g.CameraLoRA(model=g.mini, camera="CAM_FRONT", token="cam0", **links)
    model = g.CameraLoRA(model=model, camera="CAM_BACK", token="", strength=0.5, **links)
    prompt = g.ConditioningConcat(conditioning_to=g.text("day"), conditioning_from=g.text("cam0"))
    front = g.views(model=g.LoraLoaderModelOnly(model=g.mini, lora_name=lora), positive=prompt, **options)
    back = g.views(model=g.LoraLoaderModelOnly(model=g.mini, lora_name=lora, strength_model=0.5), **options)
    front, back, plain = g.run(front, back, g.views(**options))

    log = g.server.folder / "server.log"
    loads = log.read_text().count("loaded completely")
    ours = g.run(g.views(model=model, **options))
    assert log.read_text().count("loaded completely") <= loads + 1
    assert same(ours, torch.stack([front[0], plain[1], plain[2], back[3], plain[4], plain[5]]), 5e-3)
    assert differs(ours[0], plain[0]) and differs(ours[3], plain[3]) and same(*g.run(g.stock(model=model), g.stock()))

    tiny = g.ProbeTinyModel()
    for link, message in (
        (g.views(model=model), "'CAM_FRONT', which the rig lacks. Choose one of: 00"),
        (g.pam(model=model, rig=options["rig"]), "has a Camera LoRA"),
        (g.views(model=g.CameraLoRA(model=tiny, **links)), "trained for the mini, but the model is SD1.5"),
    ):
        with pytest.raises(WorkflowError, match=message):
            g.run(link)

"""The 360 viewer in the real front end, under both node renderers."""

import io
import re
from datetime import date

import pytest
import torch
from PIL import Image

from streetdiff_core.geometry.sphere import Sphere
from streetdiff_core.pictures import read_picture, to_tensor, write_picture
from tools.comfy_server import WorkflowError

from .browser import load, press_run

FOCUS = """() => {
    const [node] = app.graph.findNodesByType("StreetDiffSave360");
    app.canvas.ds.scale = 1;
    app.canvas.ds.offset = [500 - node.pos[0], 200 - node.pos[1]];
    app.canvas.setDirty(true, true);
}"""
WATCH_STALLS = """() => {
    window.stalls = [0];
    const note = (list) => stalls.push(...list.getEntries().map((entry) => entry.duration));
    new PerformanceObserver(note).observe({ type: "longtask" });
}"""


@pytest.fixture(params=[False, True], ids=["canvas nodes", "Nodes 2.0"])
def renderer(request, page):
    switch = "on => app.extensionManager.setting.set('Comfy.VueNodes.Enabled', on)"
    page.evaluate(switch, request.param)
    yield
    page.evaluate(switch, False)


def show(server, page, g, panorama):
    g.Save360(panorama=panorama)
    page.evaluate("async prompt => { await app.loadApiJson(prompt, 'viewer') }", g.prompt)
    page.evaluate("app.graph.findNodesByType('StreetDiffSave360')[0].setSize([520, 520])")
    page.evaluate(FOCUS)
    page.wait_for_timeout(500)
    page.evaluate(WATCH_STALLS)
    press_run(server, page)
    page.get_by_text(re.compile("^heading -?[0-9]")).wait_for()
    return page.locator(".streetdiff-viewer")


def readout(page):
    page.wait_for_timeout(500)
    return [int(number) for number in re.findall(r"-?\d+", page.locator(".streetdiff-readout").inner_text())]


def seen(viewer):
    return to_tensor(Image.open(io.BytesIO(viewer.screenshot())))


def drag(page, viewer, across, down):
    box = viewer.bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + across, y + down, steps=4)
    page.wait_for_timeout(200)
    page.mouse.up()


def test_dragging_turns_the_workflows_picture(server, page, renderer):
    load(page, "Mini - install check")
    page.evaluate(FOCUS)
    press_run(server, page)
    page.get_by_text(re.compile("^heading -?[0-9]")).wait_for()
    viewer = page.locator(".streetdiff-viewer")
    before, place = seen(viewer), viewer.bounding_box()
    assert readout(page) == [0, 0, 90] and before.std() > 0.05
    drag(page, viewer, -200, 0)
    assert readout(page)[0] > 20 and (seen(viewer) - before).abs().mean() > 0.02 and viewer.bounding_box() == place

    page.evaluate("app.extensionManager.command.execute('Comfy.NewBlankWorkflow')")
    viewer.wait_for(state="detached")
    page.evaluate("app.extensionManager.command.execute('Workspace.PreviousOpenedWorkflow')")
    page.get_by_text("heading 0 pitch 0").wait_for()
    assert seen(viewer).std() > 0.05


def test_the_readout_matches_the_repaint_inputs_and_zoom_batches_and_full_screen_work(server, page, g, renderer):
    directions = 0.5 + 0.5 * Sphere.spanning(512).rays().movedim(-1, 0)
    write_picture(directions, server.folder / "input" / "directions.png")
    picture = g.LoadImage(image="directions.png")
    viewer = show(server, page, g, g.ImageBatch(image1=picture, image2=g.ImageInvert(image=picture)))
    drag(page, viewer, -170, 80)
    page.mouse.wheel(0, -400)
    heading, pitch, fov = readout(page)
    assert heading > 15 and pitch > 5 and fov < 90 and page.evaluate("app.canvas.ds.scale") == 1

    def centre():
        return seen(viewer).flatten(1).median(1).values

    rig = g.aim(heading=heading, pitch=pitch, fov=1, size=8)
    expected = g.run(g.ExtractViews(panorama=picture, rig=rig)).mean((0, 1, 2))
    assert torch.allclose(centre()[1:], expected[1:], atol=0.03)
    page.get_by_role("button", name=">", exact=True).click()
    page.get_by_text("2 / 2").wait_for()
    assert readout(page) == [heading, pitch, fov] and torch.allclose(centre()[1:], 1 - expected[1:], atol=0.03)
    page.locator(".pnlm-fullscreen-toggle-button").click()
    page.wait_for_function("document.fullscreenElement?.querySelector('canvas').clientWidth > 700")
    page.evaluate("document.exitFullscreen()")


def run_in_the_browser(server, page, g):
    page.evaluate("async prompt => { await app.loadApiJson(prompt, 'names') }", g.prompt)
    return press_run(server, page)


def test_the_date_and_other_nodes_widgets_are_filled_into_the_prefix(server, page, g):
    prefix = "%date:yyyy-MM-dd%/%EmptyImage.width% wide"
    g.Save360(panorama=g.EmptyImage(width=64, height=32), filename_prefix=prefix)
    days = {date.today()}
    (file,) = run_in_the_browser(server, page, g)
    assert date.fromisoformat(file.parent.name) in {*days, date.today()} and file.name == "64 wide_00001_.png"


def test_a_prefix_without_a_name_gets_one_and_no_file_is_hidden(server, page, g):
    picture = g.EmptyImage(width=64, height=32)
    for prefix in ("", "  ", "bare/", "dotted/.street"):
        g.Save360(panorama=picture, filename_prefix=prefix)
    files = (file.relative_to(server.folder / "output") for file in run_in_the_browser(server, page, g))
    stems = sorted(file.as_posix().partition("_")[0] for file in files)
    assert stems == ["bare/panorama", "dotted/street", "panorama", "panorama"]


def test_the_prefix_names_a_preview_which_is_unique_and_stays_in_the_temporary_folder(server, g):
    pictures = g.EmptyImage(width=64, height=32, batch_size=2)
    node = g.Save360(panorama=pictures, filename_prefix="looks/dusk", format="preview only").node
    shown = [each["picture"] for each in server.wait(server.queue(g.prompt))["outputs"][node]["streetdiff_360"]]
    files = {server.folder / each["type"] / each["subfolder"] / each["filename"] for each in shown}
    assert len(files) == 2 and files == set((server.folder / "temp/looks").glob("dusk_*.jpg"))
    g.Save360(panorama=pictures, filename_prefix="../up", format="preview only")
    with pytest.raises(WorkflowError, match="filename_prefix must be"):
        server.wait(server.queue(g.prompt))


def test_a_node_wired_to_a_figure_that_cannot_be_taken_shows_why_and_the_others_run(server, page, g):
    figures = g.Score(panorama=g.EmptyImage(width=64, height=32, color=0x808080))
    overlap, coverage = (g.PreviewAny(source=figures[number]).node for number in (1, 3))
    run_in_the_browser(server, page, g)
    page.wait_for_function("id => app.nodeOutputs[id]?.text?.[0] === '1.0'", arg=coverage)
    page.wait_for_function("app.lastExecutionError")
    error = page.evaluate("app.lastExecutionError")
    assert error["node_id"] == overlap
    assert "Score's overlap_psnr cannot be taken: there are no views" in error["exception_message"]
    page.keyboard.press("Escape")


@pytest.mark.slow
def test_an_8k_panorama_blocks_the_page_for_under_a_second(server, page, g, renderer, data):
    picture = g.image(read_picture(data / "panoramas/wide_street_01_8k.webp")[None])
    assert seen(show(server, page, g, picture)).std() > 0.05
    print("longest stall, ms:", stall := page.evaluate("Math.max(...stalls)"))
    assert stall < 1000

"""ComfyUI's real front end in headless Chromium."""

import json
import os
import shutil
from contextlib import contextmanager

import pytest

from tools.graph import WORKFLOWS

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-gpu"]
QUIET += ["--enable-unsafe-swiftshader"]  # WebGL with no GPU, on our own pages only


@contextmanager
def front_end(server):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with (
        sync_playwright() as playwright,
        opened(playwright.chromium.launch(executable_path=chromium, args=QUIET), server) as page,
    ):
        yield page


@contextmanager
def opened(browser, server):
    server.call("/settings", {"Comfy.TutorialCompleted": True})
    with browser.new_page() as page:
        page.set_viewport_size({"width": 1920, "height": 1000})
        page.set_default_timeout(90_000)
        page.route(lambda url: not url.startswith((server.url, "data:", "blob:")), lambda route: route.abort())
        page.goto(server.url)
        page.wait_for_function("window.app?.vueAppReady && window.app.extensionManager?.workflow?.activeWorkflow")
        yield page


def load(page, name):
    """Open a shipped workflow, and return the API workflow that the front end would queue."""
    script = "async flow => { await app.loadGraphData(flow); return (await app.graphToPrompt()).output }"
    return page.evaluate(script, json.loads(WORKFLOWS[name].read_text()))


def saved_files(server, prompt_id, seconds=600):
    images = [
        image for output in server.wait(prompt_id, seconds)["outputs"].values() for image in output.get("images", ())
    ]
    return [server.folder / "output" / i["subfolder"] / i["filename"] for i in images if i["type"] == "output"]


def press_run(server, page):
    """Returns the files that the run saved."""
    with page.expect_response(lambda r: r.url.endswith("/prompt") and r.request.method == "POST") as queued:
        page.get_by_test_id("queue-button").click()
    return saved_files(server, queued.value.json()["prompt_id"])


def drop(page, path):
    script = """([name, bytes]) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], name, { type: "image/" + name.split(".").pop() }));
        app.canvasEl.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
    }"""
    page.evaluate(script, [path.name, list(path.read_bytes())])

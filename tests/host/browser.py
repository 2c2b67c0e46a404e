"""ComfyUI's real front end in headless Chromium."""

import json
import os
import shutil
from contextlib import contextmanager

import pytest

from tools.run import ROOT

WORKFLOWS = {path.stem: path for path in sorted((ROOT / "workflows").glob("*.json"))}
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-gpu"]


@contextmanager
def front_end(server):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    server.call("/settings", {"Comfy.TutorialCompleted": True})
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page()
        page.set_viewport_size({"width": 1920, "height": 1000})
        page.set_default_timeout(180_000)
        page.route(lambda url: not url.startswith((server.url, "data:", "blob:")), lambda route: route.abort())
        page.goto(server.url)
        page.wait_for_function("window.app?.vueAppReady && window.app.extensionManager?.workflow?.activeWorkflow")
        yield page


def load(page, name):
    """Open a shipped workflow, and return the API workflow that the front end would queue."""
    script = "async flow => { await app.loadGraphData(flow); return (await app.graphToPrompt()).output }"
    return page.evaluate(script, json.loads(WORKFLOWS[name].read_text()))

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tools.comfy_server import running
from tools.run import ROOT

from .browser import front_end
from .graph import Graph

PROBES = [Path(__file__).with_name("probes")]


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with running(tmp_path_factory.mktemp("comfy"), PROBES, ["--preview-method", "latent2rgb"]) as server:
        (server.folder / "output").mkdir(exist_ok=True)
        yield server


@pytest.fixture
def g(server):
    return Graph(server)


@pytest.fixture(scope="module")
def page(server):
    with front_end(server) as page:
        yield page


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """12 GB of full-size models with random weights. STREETDIFF_MODELS names a folder that already has them."""
    if ready := os.environ.get("STREETDIFF_MODELS"):
        yield Path(ready)
        return
    folder = tmp_path_factory.mktemp("models")
    subprocess.run([sys.executable, "-m", "tools.random_models", folder, "SDXL"], check=True, cwd=ROOT)
    yield folder
    shutil.rmtree(folder)

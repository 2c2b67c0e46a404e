from pathlib import Path

import pytest

from tools.comfy_server import running

from .browser import front_end
from .graph import Graph


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    probes = [Path(__file__).with_name("probe_nodes.py")]
    with running(tmp_path_factory.mktemp("comfy"), probes, ["--preview-method", "latent2rgb"]) as server:
        (server.folder / "output").mkdir(exist_ok=True)
        yield server


@pytest.fixture
def g(server):
    return Graph(server)


@pytest.fixture(scope="module")
def page(server):
    with front_end(server) as page:
        yield page

"""The SD1.5 and SDXL workflows through the stock loaders. They write 12 GB, and have run in 23 GB of memory."""

import re

import pytest

from streetdiff_core.pictures import read_picture
from tools.comfy_server import running
from tools.downloads import SD15, SDXL
from tools.templates import TEMPLATES

from .browser import front_end, load
from .stand_ins import with_values

pytestmark = pytest.mark.slow
SMALL = {"preset": 2, "width": 512, "sample_size": 128}


@pytest.mark.parametrize(
    "name",
    [
        name
        for name, template in TEMPLATES.items()
        if template.model in (SD15, SDXL)
        and not (template.trained or template.job or template.extra)
        and template.map in ("", "raster")
    ],
)
def test_a_stock_workflow_runs_on_full_size_random_weights(models, tmp_path, name):
    (tmp_path / "models").symlink_to(models)
    with running(tmp_path, options=["--bf16-unet"]) as server:
        with front_end(server) as page:
            prompt = load(page, name)
        with_values({key: node for key, node in prompt.items() if "sampler_name" in node["inputs"]}, **SMALL)
        with_values({key: node for key, node in prompt.items() if node["inputs"].get("rig") == "sphere"}, size=128)
        server.wait(server.queue(prompt), seconds=3600)

    log = (tmp_path / "server.log").read_text()
    assert f"Requested to load {'SDXL' if 'SDXL' in name else 'BaseModel'}\n" in log
    assert not re.findall(r"(?:missing|leftover).*keys.*|(?:unet|clip) missing.*|invalid value.*", log, re.IGNORECASE)
    pictures = [read_picture(path) for path in sorted((tmp_path / "output/StreetDiff").glob("*.png"))]
    sizes = 12 * [(396, 704)] if TEMPLATES[name].map else [(256, 512)] + 10 * [(128, 128)]
    assert [picture.shape[1:] for picture in pictures] == sizes
    assert all(picture.std() > 0.02 for picture in pictures)

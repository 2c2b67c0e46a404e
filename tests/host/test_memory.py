"""Peaks of memory in the real server. Those on a GPU need COMFYUI_OPTIONS without --cpu. Add -s for the figures."""

import time

import pytest
import torch
from PIL import Image

from streetdiff_core.formats.cubemaps import cube_faces
from streetdiff_core.geometry.rigs import ring
from streetdiff_core.metrics.consistency import cube_edge_ratios, seam_ratio
from streetdiff_core.pictures import read_picture
from tools.comfy_server import DEVICE_OPTIONS, running
from tools.downloads import SD15
from tools.graph import api_prompt

from .browser import saved_files
from .conftest import PROBES
from .graph import Graph

pytestmark = pytest.mark.slow
on_gpu = pytest.mark.skipif("--cpu" in DEVICE_OPTIONS or not torch.cuda.is_available(), reason="the server has no GPU")
SMALL_CARD = 7.0  # GiB that an 8 GB card leaves to PyTorch


def peaks(server, cap=0.0):
    """GiB of host memory ever, and of GPU tensors since the last call."""
    g = Graph(server)
    return g.run(g.ProbePeaks(nonce=str(time.time()), cap=cap)).tolist()


def cube_edges(panorama):
    """Means over cubes cut at three headings: a roof that lies along an edge raises one cube's figure."""
    cubes = (cube_faces(panorama.roll(shift, 2)) for shift in (0, 400, 900))
    return torch.tensor([list(cube_edge_ratios(list(faces.values())).values()) for faces in cubes]).mean(0).tolist()


def test_the_mini_reaches_8k_within_6_gb(tmp_path):
    with running(tmp_path, PROBES) as server:
        (tmp_path / "output").mkdir(exist_ok=True)
        g = Graph(server)
        options = {"positive": g.street(), "structure": g.planned(seed=3), "sample_size": 128, "steps": 16}
        whole = g.views(rig=g.CameraRig(rig="sphere", size=128), **options)[2]
        g.run(whole)
        before, started = peaks(server)[0], time.perf_counter()
        g.Save360(panorama=g.refine(panorama=whole, width=8192, **options | {"steps": 3, "cfg": 1}))
        (file,) = saved_files(server, server.queue(g.prompt), seconds=3600)
        added, seconds = peaks(server)[0] - before, time.perf_counter() - started
    ratio, edges = seam_ratio(picture := read_picture(file)), cube_edges(picture)
    print(f"\n8K: {seconds:.0f} s, {added:.2f} GiB more on the host, seam {ratio:.2f}, cube {max(edges):.2f}")
    assert Image.open(file).size == (8192, 4096) and added < 6e9 / 2**30 and ratio <= 1.2 and max(edges) <= 1.5


@on_gpu
def test_24_views_need_no_more_than_6(models, tmp_path):
    (tmp_path / "models").symlink_to(models)
    found = []
    with running(tmp_path, PROBES, ["--disable-dynamic-vram"]) as server:
        (tmp_path / "output").mkdir(exist_ok=True)
        for count in (6, 24):
            (tmp_path / "input" / f"{count}.json").write_text(ring(count=count).to_json())
            g = Graph(server)
            model = g.CheckpointLoaderSimple(ckpt_name=SD15.main["name"])
            text = g.CLIPTextEncode(clip=model[1], text="a street")
            links = {"model": model, "positive": text, "negative": text, "vae": model[2], "preset": 4}
            grey = g.image(torch.full((1, 3, 512, 2048), 0.5))
            g.run(g.MultiViewSampler(panorama=grey, rig=g.CameraRig(rig=f"{count}.json"), **links))
            found.append(peaks(server)[1])
    print(f"\n6 and 24 views: {found[0]:.2f} and {found[1]:.2f} GiB")
    assert found[1] < 1.15 * found[0]


@on_gpu
@pytest.mark.parametrize("mode", ["default", "bf16", "8 GB card", "low VRAM"])
@pytest.mark.parametrize("name", ["SD1.5 - text to 360", "SDXL - text to 360", "SD1.5 - 8K skybox"])
def test_a_workflow_runs_at_its_own_settings(models, tmp_path, name, mode):
    options = {
        "default": [],
        "bf16": ["--bf16-unet"],
        "8 GB card": ["--disable-dynamic-vram"],
        "low VRAM": ["--disable-dynamic-vram", "--novram"],
    }[mode]
    (tmp_path / "models").symlink_to(models)
    with running(tmp_path, PROBES, options) as server:
        (tmp_path / "output").mkdir(exist_ok=True)
        before, started = peaks(server, SMALL_CARD * (mode == "8 GB card"))[0], time.perf_counter()
        files = saved_files(server, server.queue(api_prompt(server, name)), seconds=3600)
        seconds, (host, gpu) = time.perf_counter() - started, peaks(server)
    print(f"\n{name}, {mode}: {seconds:.0f} s, {gpu:.2f} GiB of GPU tensors, {host - before:.2f} GiB more on the host")
    assert files and "invalid value" not in (tmp_path / "server.log").read_text()
    assert all(read_picture(file).std() > 0.02 for file in files)

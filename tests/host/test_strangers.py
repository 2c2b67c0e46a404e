"""A stranger's workflow stays inside ComfyUI's folders, and the pack loads however it was installed."""

import os
import pickle
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from PIL import Image

from streetdiff_core.geometry.rigs import ring
from streetdiff_core.maps.painted import base_map
from tools.comfy_server import WorkflowError, running
from tools.graph import api_prompt
from tools.run import ROOT
from tools.schemas import Choice

from .browser import saved_files
from .stand_ins import with_values

PLAN = '{"streetdiff_plan_version": 1}'
READERS = {
    "rig": lambda g, name: g.ExtractViews(panorama=g.image(torch.rand(1, 3, 8, 16)), rig=g.CameraRig(rig=name)),
    "map": lambda g, name: g.MapPlan(file=name)[1],
    "weights": lambda g, name: g.pam(weights=g.WeightsLoader(weights_name=name)),
    "LoRA": lambda g, name: g.pano(model=g.CameraLoRA(model=g.mini, clip=g.mini[1], lora_name=name)),
    "sample": lambda g, name: g.SampleImage(sample=name),
}


@pytest.mark.parametrize("reader", READERS)
def test_no_widget_reads_outside_its_folder_even_through_a_link(g, reader):
    trained = ROOT / "streetdiff_core/mini/streetdiff-mini"
    outside = g.server.folder / f"outside.{'json' if reader in ('rig', 'map') else 'safetensors'}"
    if reader in ("rig", "map"):
        outside.write_text(ring(8, 1).to_json() if reader == "rig" else PLAN)
    else:
        shutil.copy(next(trained.rglob("*coupling*" if reader == "weights" else "*views*")), outside)
    for name in (
        str(outside),
        f"../{outside.name}",
        f"../../{outside.name}",
        f"..\\{outside.name}",
        f"{g.server.url}/x",
    ):
        for value in (name, g.ProbeFresh(value=g.PrimitiveString(value=name))):  # a link skips the host's own checks
            with pytest.raises(WorkflowError, match=r"not in|choose one of"):
                g.run(READERS[reader](g, value))


def test_a_drive_file_cannot_lead_out_by_its_own_name(g):
    base_map().save(g.server.folder / "above.png")
    (g.server.folder / "input/...json").write_text('[{"bev": "above.png"}]')
    with pytest.raises(WorkflowError, match=r"needs above\.png"):
        g.run(g.MapPlan(file="...json")[1])


def test_nothing_is_unpickled(g, tmp_path):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "unpickled"),)

    for reader, folder in (("weights", "model_patches"), ("LoRA", "loras")):
        (folder := g.server.folder / "models" / folder).mkdir(parents=True, exist_ok=True)
        for name in ("z.safetensors", "z.pt"):
            (folder / name).write_bytes(pickle.dumps(Marker()))
            with pytest.raises(WorkflowError, match=r"z\.(pt|safetensors)"):
                g.run(READERS[reader](g, name))
            (folder / name).unlink()
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize("prefix", ["../up", "a/../../up", "ELSEWHERE/up", "a\0b", "long" * 99])
def test_no_prefix_writes_outside_the_output_folder(g, tmp_path, prefix):
    g.Save360(panorama=g.image(torch.rand(1, 3, 8, 16)), filename_prefix=prefix.replace("ELSEWHERE", str(tmp_path)))
    with pytest.raises(WorkflowError, match="filename_prefix must be"):
        g.server.wait(g.server.queue(g.prompt))
    assert not [*tmp_path.iterdir(), *g.server.folder.glob("up*")]


def test_a_prompt_stays_out_of_the_xmp_and_is_text_in_the_workflow(g):
    text = '</rdf:Description><script>alert("é")</script>'
    g.Save360(panorama=g.pano(positive=g.text(text), steps=1), filename_prefix="<b>text")
    (file,) = saved_files(g.server, g.server.queue(g.prompt))
    stored = Image.open(file).text
    assert "alert" not in stored["XML:com.adobe.xmp"] and '<script>alert(\\"\\u00e9' in stored["prompt"]


@pytest.mark.parametrize(
    "build",
    [
        lambda g: g.pano(width=8192, height=4096, batch_size=64),
        lambda g: g.pano(batch_size=g.PrimitiveInt(value=10**12)),
        lambda g: g.views(rig=g.CameraRig(size=8192, stops=Choice("several", count=32, spacing=0))),
        lambda g: g.views(sample_size=4096, batch_size=64),
        lambda g: g.pam(rig=g.CameraRig(size=8192), batch_size=2),
        lambda g: g.BEVToSeg(plan=g.StreetPlan(), rig=g.CameraRig(size=8192)),
    ],
)
def test_too_many_pixels_are_refused_before_any_are_made(g, build):
    with pytest.raises(WorkflowError, match="million pixels, and 1,000 is the most"):
        g.run(build(g))


def test_a_registry_archive_runs_under_any_folder_name(tmp_path):
    def listed(*options):
        return set(subprocess.check_output(["git", "ls-files", "-z", *options], cwd=ROOT, text=True).split("\0")[:-1])

    pack = tmp_path / "packs" / "Street Diff é.v2"
    for name in listed() - listed("--cached", "--ignored", "--exclude-from=.comfyignore"):
        (pack / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, pack / name)
    with running(tmp_path / "comfy", pack=pack) as server:
        prompt = api_prompt(server, "Mini - PAM Sampler")
        with_values(prompt, preset=1)
        assert not Path(pack, "tools").exists() and len(saved_files(server, server.queue(prompt))) == 9

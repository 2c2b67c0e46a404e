import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
from PIL import Image

from streetdiff_core.cli.main import main
from streetdiff_core.metrics.consistency import psnr
from streetdiff_core.pictures import read_picture
from streetdiff_core.plan.file import plan_to_json
from streetdiff_core.plan.plan import Viewpoint
from streetdiff_core.plan.presets import PresetStreet
from tools.run import ROOT

QUICK = ["--steps", "2", "--size", "64"]


def run(*arguments):
    return main([str(argument) for argument in arguments])


def test_project_then_stitch_returns_a_real_panorama(data, tmp_path):
    source = data / "panoramas/wide_street_01_2k.jpg"
    assert run("project", source, "--out", tmp_path / "é views", "--size", 1024) == 0
    assert run("stitch", tmp_path / "é views", "--out", tmp_path / "back.png", "--width", 2048) == 0
    assert psnr((read_picture(tmp_path / "back.png") - read_picture(source))[:, 512 - 227 : 512 + 227]) >= 45


def test_generate_writes_its_files_and_follows_its_seed(tmp_path):
    sketch = ["--structure", ROOT / "workflows/samples/sketch.png", "--kind", "sketch", "--heading", -90, "red"]
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        assert run("generate", "--out", tmp_path / name, "--seed", seed, *sketch, *QUICK) == 0
    a, b, c = ((tmp_path / name / "panorama.jpg").read_bytes() for name in "abc")
    assert a == b != c and json.loads((tmp_path / "c/report.json").read_text())["seed"] == 2
    assert sorted(p.name for p in (tmp_path / "a/views").iterdir()) == [f"0{i}.png" for i in range(10)] + ["rig.json"]
    assert Image.open(tmp_path / "a/panorama.jpg").size == (256, 128)


@pytest.mark.parametrize(("north", "bearings"), [(100, [b"290.00"]), (0, [b"30.00"]), (None, [])])
def test_a_panorama_has_a_compass_bearing_where_its_plan_knows_north(tmp_path, north, bearings):
    plan = replace(PresetStreet("alley").plan(), viewpoint=Viewpoint(heading=30), north=north)
    (tmp_path / "plan.json").write_text(plan_to_json(plan))
    assert run("generate", "--plan", tmp_path / "plan.json", "--out", tmp_path / "out", "--steps", 1, "--size", 32) == 0
    xmp = Image.open(tmp_path / "out/panorama.jpg").info["xmp"]
    assert re.findall(rb"<GPano:PoseHeadingDegrees>([^<]*)", xmp) == bearings


def test_the_registrys_archive_can_train_and_holds_no_installer():
    command = "git", "ls-files", "--cached", "--ignored", "--exclude-from=.comfyignore"
    left_out = set(subprocess.check_output(command, cwd=ROOT, text=True).splitlines())
    assert "tools/run.py" in left_out and not [name for name in left_out if name.startswith("training/")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("project gone.png --out new", "Cannot read gone.png"),
        ("project views/00.png --out new", "00.png: A panorama cannot be 16x16. Make it 2:1"),
        ("project pano.png --out new --rig gone.json", "The rig gone.json is missing"),
        ("project pano.png --out views", "exists. Choose another --out"),
        ("stitch views --out pano.png", "pano.png exists"),
        ("stitch views --out new.png --rig cube", "holds 8 views .* the rig has 6 cameras"),
        ("stitch gone --out new.png", "gone holds no views"),
        ("generate --out new --model gone.safetensors", "--model: gone.safetensors is missing"),
        ("generate --out new --model pano.png", "not a safetensors file"),
        ("generate --out new --structure pano.png --contour-controlnet x", "name only --controlnet"),
        ("generate --out new --heading left bus", "--heading takes degrees"),
    ],
)
def test_mistakes_are_named_and_lose_nothing(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (64, 32), "red").save("pano.png")
    run("project", "pano.png", "--out", "views", "--size", 16)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    assert run(*arguments.split()) == 1
    assert re.search(message, capsys.readouterr().err)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_generates_outside_the_checkout(tmp_path, source):
    def call(*command, cwd=tmp_path):
        subprocess.run(command, check=True, cwd=cwd, capture_output=True)

    clone = tmp_path / "clone"
    shutil.copytree(ROOT, clone, ignore=shutil.ignore_patterns(".*", "*.egg-info", "build", "out", "runs"))
    if source == "wheel":
        call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", clone)
        requirement = next(tmp_path.glob("*.whl"))
    else:
        identity = "-c user.name=Test -c user.email=test@example.com"
        for command in ("init", "add .", f"{identity} commit -m test"):
            call("git", *command.split(), cwd=clone)
        requirement = f"git+{clone.as_uri()}"
    target = tmp_path / "installed"
    call(sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target", target, requirement)
    clone.rename(tmp_path / "moved away")

    environment = os.environ | {"PYTHONPATH": str(target), "PYTHONVERBOSE": "1"}
    command = [target / "bin" / "streetdiff", "generate", "--out", "street", *QUICK]
    log = subprocess.run(command, check=True, cwd=tmp_path, env=environment, capture_output=True, text=True).stderr
    assert str(target / "streetdiff_core") in log and str(ROOT / "streetdiff_core") not in log
    assert Image.open(tmp_path / "street/panorama.jpg").width == 256

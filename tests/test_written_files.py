"""What is written is whole, and says what it guessed and whom it owes."""

import json
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from PIL import Image

from streetdiff_core.cli.main import main
from streetdiff_core.errors import InputError
from streetdiff_core.pictures import read_picture, write_picture
from streetdiff_core.plan.file import plan_to_json
from streetdiff_core.plan.presets import PresetStreet
from tools.run import ROOT

from .test_fuzzing import OSM


@contextmanager
def full_disk(most_bytes):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError):
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)


def command(*arguments):
    """It reports a failure to write, and returns 1."""
    if main([*map(str, arguments), "--overwrite"]):
        raise OSError


def project(folder, seed):
    sample = ROOT / "workflows/samples" / ("panorama.jpg", "segmentation.png")[seed]
    command("project", sample, "--size", (8, 256)[seed], "--out", folder)


WRITERS = {
    "png": lambda folder, _: write_picture(torch.rand(3, 64, 64), folder / "a.png"),
    "webp": lambda folder, _: write_picture(torch.rand(3, 128, 128), folder / "a.webp"),
    "project": project,
    "bev": lambda folder, seed: command(
        "bev", "alley", "--seed", seed, "--size", 16, "--structure-only", "--out", folder
    ),
    "generate": lambda folder, seed: command("generate", "--seed", seed, "--size", 32, "--steps", 1, "--out", folder),
}


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", WRITERS)
def test_an_overwrite_on_a_full_disk_leaves_the_old_files(tmp_path, name):
    WRITERS[name](tmp_path, 0)
    before = contents(tmp_path)
    with full_disk(2000):
        WRITERS[name](tmp_path, 1)
    assert contents(tmp_path) == before


def test_an_overwrite_with_fewer_files_leaves_only_the_new_result_and_the_users_own(tmp_path):
    quick, sketch = ("--size", 32, "--steps", 1), ROOT / "workflows/samples/sketch.png"
    runs = {
        "project": [("project", sketch, "--size", 8, "--rig", rig) for rig in ("sphere", "cube")],
        "generate": [("generate", *quick), ("generate", *quick, "--band", "--structure", sketch, "--kind", "sketch")],
    }
    for name, (first, second) in runs.items():
        command(*first, "--out", tmp_path / name)
        (tmp_path / name / "2024.png").write_text("mine")
        for folder in (name, f"fresh {name}"):
            command(*second, "--out", tmp_path / folder)
        assert contents(tmp_path / name).keys() == {"2024.png", *contents(tmp_path / f"fresh {name}")}


def test_the_longest_name_can_be_written(tmp_path):
    write_picture(torch.ones(3, 2, 2), path := tmp_path / f"{'x' * 251}.png")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_picture_that_is_not_finite_is_refused_by_name(tmp_path, value):
    Image.fromarray(np.array([[0.5, value]], np.float32)).save(tmp_path / "depth.tif")
    with pytest.raises(InputError, match=r"depth\.tif holds NaN or infinite"):
        read_picture(tmp_path / "depth.tif")
    with pytest.raises(InputError, match=r"out\.png holds NaN or infinite"):
        write_picture(torch.full((3, 2, 2), value), tmp_path / "out.png")


def shoot(plan, out):
    assert main(["bev", str(plan), "--structure-only", "--size", "16", "--out", str(out)]) == 0
    return [json.loads((out / f"{name}.json").read_text()) for name in ("labels", "coco")]


def test_a_yaw_from_a_raster_is_marked_as_guessed_even_through_a_saved_plan(tmp_path):
    bits = np.zeros((200, 200), np.uint16)
    bits[:, 90:110] = 1
    bits[70:80, 94:98] |= 1 << 4
    Image.fromarray(bits).save(tmp_path / "bev.png")
    for plan, out in (("bev.png", "first"), ("first/plan.json", "second")):
        boxes = shoot(tmp_path / plan, tmp_path / out)[0]["boxes"]
        assert len(boxes) > 1 and [box["category"] for box in boxes if box["yaw_guessed"]] == ["car"]
    assert "guessed" not in plan_to_json(PresetStreet().plan())


def test_coco_credits_openstreetmap_only_for_its_data(tmp_path):
    (tmp_path / "map.osm").write_text(OSM)
    mapped, invented = shoot(tmp_path / "map.osm", tmp_path / "a")[1], shoot("alley", tmp_path / "b")[1]
    assert mapped["info"]["contributor"] == "© OpenStreetMap contributors, ODbL" and not invented["info"]["contributor"]

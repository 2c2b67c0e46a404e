"""Files as releases wrote them. Never make these again: add a folder for each release that changes a format."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from streetdiff_core.attention.modules import Coupling
from streetdiff_core.attention.weights import load_weights
from streetdiff_core.cli import main as command
from streetdiff_core.cli import painting
from streetdiff_core.formats.resuming import Settings
from streetdiff_core.geometry.rigs import load_rig, ring
from streetdiff_core.geometry.sphere import Sphere
from streetdiff_core.jobs.map_plan import MapReading, read_plan
from streetdiff_core.maps.sources import MapSettings, read_map
from streetdiff_core.mini.architecture import load_mini
from streetdiff_core.pictures import write_picture
from streetdiff_core.plan.things import Prop
from streetdiff_core.render.scene import Scene
from training import paint, prepare, render_streets
from training.data import read_rows
from training.evaluation.results import read_results
from training.loop import Run, train
from training.preparation.folder import Prepared, split_of
from training.scenes import Scenes

from .scripts import run
from .test_preparation import frame_at

RELEASED = Path(__file__).with_name("released")
both = pytest.mark.parametrize("release", ["0.3.0", "0.4.0"], indirect=True)
of_0_4_0 = pytest.mark.parametrize("release", ["0.4.0"], indirect=True)


@pytest.fixture
def release(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED / getattr(request, "param", "0.3.0"), tmp_path / "release [1]"))
    return Path.cwd()


def test_a_rig_a_plan_and_a_report(release):
    plan = read_map(release / "plan.json").plan(MapSettings())
    assert plan.props == (Prop(2, "car", (12, -3.5), 10, (4.4, 1.8, 1.5)),)
    (house,) = plan.buildings
    assert (house.eaves, house.height, house.roof_shape) == (14, 16, "pyramidal")
    assert (plan.north, plan.credit, load_rig("rig.json")) == (30, "a test", ring(32, 1))
    (result,) = read_results(release / "street")
    assert result.prompt == "night" and len(result.views) == len(result.labels) == 8


@of_0_4_0
@pytest.mark.parametrize("name", ["crossroads", "suburb"])
def test_a_plan_of_version_1_has_everything_where_it_was(release, name):
    source = read_map(release / f"plans/{name}.json")
    plan, _ = read_plan(MapReading(source=source, settings=MapSettings()))  # which saves it, and opens it again
    frame = Scene(plan).view(Sphere(512, 256))
    for kind, now in (("class", frame.labels()), ("instance", frame.owners)):
        assert (np.array(Image.open(release / f"plans/{name}.{kind}.png")) != now.numpy()).sum() <= 2


def test_weights(release):
    tensors, architecture = load_weights(release / "small-coupling.safetensors", "coupling")
    Coupling(architecture).load_state_dict(tensors)
    assert load_mini(release / "mini.safetensors")["unet"]["weight"].tolist() == [0, 1, 2, 3]


@both
def test_a_checkpoint_resumes(release):
    class Job(torch.nn.Linear):
        def forward(self, number):
            seen[number] = self.weight.detach().clone()
            return super().forward(torch.ones(4)).square().sum()

    seen, stored = {}, load_file(release / "run/checkpoint.safetensors")["job/0.weight"].clone()
    train(torch.nn.Sequential(Job(4, 4)), Run(release / "run", 3, 1e-3, settings=Settings({"seed": 0})))
    assert list(seen) == [2] and torch.equal(seen[2], stored)


def test_a_prepared_data_set(release, mini):
    prepared = Prepared(release / "set", Settings({"size": 32, "test_share": 0}))
    assert [record.source for record in prepared.kept] == ["a.png"]
    assert Scenes(release / "set", mini, 32).latents(0).views.shape == (8, 4, 8, 8)


@pytest.mark.parametrize(("release", "preset"), [("0.3.0", "fine"), ("0.4.0", "draft")], indirect=["release"])
def test_a_set_of_frames_is_extended_as_it_was_begun(release, preset, monkeypatch, capsys):
    presets = []
    monkeypatch.setattr(painting, "camera_painter", lambda args: presets.append(args.preset))
    line = ["bev", "plan.json", "--rig", "rig.json", "--frames", "2", "--independent", "--out", "bev"]
    assert command.main([*line, "--bare", "--preset", "standard"]) == 1
    said = capsys.readouterr().err
    assert f"--preset {preset}" in said and "no --bare" in said
    assert command.main([*line, "--lora", "mini.safetensors"]) == 1 and "no --lora" in capsys.readouterr().err
    assert command.main(line) == command.main([*line, "--preset", preset]) == 0
    assert presets == [preset] and (release / "bev/coco.json").read_text().count('"file_name"') == 2


@of_0_4_0
def test_a_drive_goes_on_in_the_split_where_it_was_begun(release, labellers):
    line = ["panoramas", "--out", "set", "--size", 32, "--test-share", 0.5, "--segmenter", labellers / "oneformer"]
    (shard,) = (release / "set").glob("test-*.parquet")
    before = shard.read_bytes()
    with pytest.raises(SystemExit, match="begun with --captioner none"):
        run(prepare, *line, "--captioner", labellers / "captioner")
    name = next(name for number in range(99) if split_of(name := f"drive/{number}.png", 0.5) == "train")
    plan = read_map(release / "plans/crossroads.json").plan(MapSettings())
    write_picture(frame_at(3, plan=plan), release / "panoramas" / name)
    run(prepare, *line, "--captioner", "none")
    assert [path.name[:4] for path in (release / "set").glob("*.parquet")] == ["test"] * 2
    assert shard.read_bytes() == before


@of_0_4_0
def test_rendered_streets_are_extended(release):
    line = ["--out", "streets", "--scenes", 0, "--test-scenes", 2, "--workers", 1]
    with pytest.raises(SystemExit, match=r"begun with --size 32; --ring\."):
        run(render_streets, *line)
    run(render_streets, *line, "--size", 32, "--ring")
    assert list(read_rows(release / "streets", "test")["scene"]) == 9 * ["0"] + 9 * ["1"]


@of_0_4_0
def test_painting_resumes_until_its_data_changes(release):
    line = ["--data", "streets", "--out", "painted", "--size", 32, "--steps", 1]
    before = (release / "painted/00000/00.png").stat().st_mtime_ns
    with pytest.raises(SystemExit, match="begun with --seed 0"):
        run(paint, *line, "--seed", 1)
    run(paint, *line)
    assert (release / "painted/00000/00.png").stat().st_mtime_ns == before
    shutil.copy(next((release / "set").glob("*.parquet")), release / "streets/test-00000.parquet")
    with pytest.raises(SystemExit, match="--data streets, whose contents were different"):
        run(paint, *line)

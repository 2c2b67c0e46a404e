"""Files as releases wrote them. Never make these again: add a folder for each release that changes a format."""

import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from streetdiff_core.attention.modules import Coupling
from streetdiff_core.attention.weights import load_weights
from streetdiff_core.cli import main as command
from streetdiff_core.cli import painting
from streetdiff_core.geometry.rigs import load_rig, ring
from streetdiff_core.maps.sources import MapSettings, read_map
from streetdiff_core.mini.architecture import load_mini
from streetdiff_core.scene.plan import Prop
from training.evaluation.results import read_results
from training.loop import Run, train
from training.preparation.folder import Prepared
from training.scenes import Scenes


@pytest.fixture(params=sorted(Path(__file__).with_name("released").iterdir()), ids=lambda folder: folder.name)
def release(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "release [1]"))
    return Path.cwd()


def test_a_rig_a_plan_and_a_report(release):
    plan = read_map(release / "plan.json").plan(MapSettings())
    assert plan.props == (Prop(2, "car", (12, -3.5), 10, (4.4, 1.8, 1.5)),) and plan.buildings[0].roof_height == 2
    assert (plan.north, plan.credit, load_rig("rig.json")) == (30, "a test", ring(32, 1))
    (result,) = read_results(release / "street")
    assert result.prompt == "night" and len(result.views) == len(result.labels) == 8


def test_weights(release):
    tensors, architecture = load_weights(release / "small-coupling.safetensors", "coupling")
    Coupling(architecture).load_state_dict(tensors)
    assert load_mini(release / "mini.safetensors")["unet"]["weight"].tolist() == [0, 1, 2, 3]


def test_a_checkpoint_resumes(release):
    class Job(torch.nn.Linear):
        def forward(self, number):
            seen[number] = self.weight.detach().clone()
            return super().forward(torch.ones(4)).square().sum()

    seen, stored = {}, load_file(release / "run/checkpoint.safetensors")["job/0.weight"].clone()
    train(torch.nn.Sequential(Job(4, 4)), Run(release / "run", 3, 1e-3))
    assert list(seen) == [2] and torch.equal(seen[2], stored)


def test_a_prepared_data_set(release, mini):
    assert [record.source for record in Prepared(release / "set", {"size": 32, "test_share": 0}).kept] == ["a.png"]
    assert Scenes(release / "set", mini, 32).latents(0).views.shape == (8, 4, 8, 8)


def test_a_set_of_frames_is_extended_as_it_was_begun(release, monkeypatch):
    presets = []
    monkeypatch.setattr(painting, "camera_painter", lambda args: presets.append(args.preset))
    assert (
        command.main(["bev", "plan.json", "--rig", "rig.json", "--frames", "2", "--independent", "--out", "bev"]) == 0
    )
    assert presets == ["fine"] and (release / "bev/coco.json").read_text().count('"file_name"') == 2

import os
import subprocess
import sys

import datasets
import pytest
import torch
from safetensors.torch import load_file

from streetdiff_core.diffusers_backend.models import load_model
from streetdiff_core.geometry.rigs import Rig
from streetdiff_core.mini.architecture import BUNDLED
from streetdiff_core.mini.words import known_tokens
from tools.run import ROOT
from training import optimisers, render_streets, train_autoencoder, train_mini
from training.loop import Run, train

from .scripts import run


@pytest.fixture(scope="module")
def streets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("streets")
    run(render_streets, "--out", folder, "--scenes", 2, "--size", 64, "--workers", 1)
    return folder


def test_each_pass_after_the_first_finds_its_pictures_already_read(streets, tmp_path):
    job = train_autoencoder.Reconstruction(streets, 2)
    train(job, Run(tmp_path, steps=4, rate=1e-3))
    assert job.pictures.draw.cache_info().hits == 3


def test_the_datasets_library_streams_the_format(streets):
    rows = list(datasets.load_dataset("parquet", data_files=str(streets / "*.parquet"), split="train", streaming=True))
    assert [row["image"].size for row in rows] == 2 * ([(256, 64)] + 5 * [(64, 64)])
    assert rows[0]["camera"] is None and Rig.from_json(rows[1]["camera"]).cameras[0].width == 64
    assert all(len(known_tokens(phrase)) == 1 for row in rows for phrase in row["caption"].split(", "))


def test_an_interrupted_run_resumes_to_the_same_weights_and_they_load(streets, tmp_path, monkeypatch):
    run(train_autoencoder, "--data", streets, "--out", tmp_path / "codec", "--steps", 2, "--batch", 2)
    common = ["--data", streets, "--autoencoder", tmp_path / "codec/autoencoder.safetensors"]
    common += ["--steps", 4, "--batch", 2, "--save-every", 2]
    run(train_mini, *common, "--out", tmp_path / "whole")

    real_step, steps = optimisers.Optimiser.step, []

    def step_or_die(self, rate_scale, scaler):
        steps.append(rate_scale)
        if len(steps) == 4:
            raise KeyboardInterrupt
        real_step(self, rate_scale, scaler)

    monkeypatch.setattr(optimisers.Optimiser, "step", step_or_die)
    with pytest.raises(KeyboardInterrupt):
        run(train_mini, *common, "--out", tmp_path / "broken")
    run(train_mini, *common, "--out", tmp_path / "broken")

    whole, resumed = (load_file(tmp_path / name / "checkpoint.safetensors") for name in ("whole", "broken"))
    assert len(steps) == 6 and whole.keys() == resumed.keys()
    assert all(torch.equal(whole[key], resumed[key]) for key in whole)
    assert load_model(str(tmp_path / "whole/mini.safetensors")).unet.conv_out.weight.any()


def test_two_processes_share_one_run_and_train_every_weight(streets, tmp_path):
    options = ["--data", streets, "--steps", "2", "--batch", "2"]
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--rdzv-backend", "c10d"]
    launch += ["--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1", "-m", "training.train_autoencoder"]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([*launch, *options, "--out", tmp_path / "pair"], check=True, cwd=ROOT, env=environment)
    run(train_autoencoder, *options, "--out", tmp_path / "alone")
    run(train_autoencoder, *options, "--out", tmp_path / "untrained", "--rate", 0)

    pair, *others = (load_file(tmp_path / name / "checkpoint.safetensors") for name in ("pair", "alone", "untrained"))
    assert not any(torch.equal(pair[key], other[key]) for other in others for key in pair if key.startswith("job/"))


def test_the_bundled_weights_stay_small():
    assert sum(path.stat().st_size for path in BUNDLED.parent.rglob("*.safetensors")) <= 20e6
